/* A stand-in for NVML with the signatures of nvml.h. Its cards are an A100, a GeForce that has no power
   sensor, and a card in MIG mode, which reports no use. This process computes on the last two. */
#include <stdlib.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned pid; unsigned long long usedGpuMemory; } ProcessInfo;
typedef struct { int use, milliwatts; unsigned long long total, used; } Device;

static Device devices[] = {{100, 312450, 81920, 70011}, {43, -1, 4096, 1536}, {-1, 88000, 40960, 9216}};

int nvmlInit_v2(void) { return getenv("NVML_NO_DRIVER") ? DRIVER_NOT_LOADED : SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) {
  if (getenv("NVML_HANGS")) sleep(600);
  *count = 3;
  return SUCCESS;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **device) {
  *device = &devices[index];
  return SUCCESS;
}
int nvmlDeviceGetUtilizationRates(Device *device, Utilization *rates) {
  if (device->use < 0) return NOT_SUPPORTED;
  *rates = (Utilization){device->use, 7};
  return SUCCESS;
}
int nvmlDeviceGetMemoryInfo(Device *device, Memory *memory) {
  *memory = (Memory){device->total << 20, (device->total - device->used) << 20, device->used << 20};
  return SUCCESS;
}
int nvmlDeviceGetPowerUsage(Device *device, unsigned *milliwatts) {
  if (device->milliwatts < 0) return NOT_SUPPORTED;
  *milliwatts = device->milliwatts;
  return SUCCESS;
}
int nvmlDeviceGetComputeRunningProcesses(Device *device, unsigned *count, ProcessInfo *processes) {
  if (*count < 2) return INSUFFICIENT_SIZE;
  processes[0] = (ProcessInfo){4194001, 1 << 20};
  processes[1] = (ProcessInfo){getpid(), 1 << 30};
  *count = device == devices ? 1 : 2;
  return SUCCESS;
}
