"""What a job takes of its machine: memory, CPU, step time, and Ascend and NVIDIA cards."""
