"""A stand-in for `npu-smi`. The layouts are those that users have published for each kind of card."""

import os

HEAD = "| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|"
RULE = "+===========================+===============+====================================================+"
PROCESSES = (
    "| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |"
)

TABLES = {
    # Driver 23.0: a container that was given the cards 3 and 4. Five digits leave no room before the slash.
    "910B": f"""
| npu-smi 23.0.2.1                 Version: 23.0.2.1                                             |
{HEAD}
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
{RULE}
| 3     910B2C              | OK            | 88.6        51                0    / 0             |
| 0                         | 0000:5A:00.0  | 0           0    / 0          3396 / 65536         |
{RULE}
| 4     910B4-1             | OK            | 301.4       46                0    / 0             |
| 0                         | 0000:19:00.0  | 87          0    / 0          20687/ 65536         |
{RULE}
{PROCESSES}
{RULE}
| No running processes found in NPU 3                                                            |
{RULE}
| 4       0                 | PID           | python3.8                | 17400                   |
""",
    # It has DDR memory beside its HBM, and this driver prints no table of processes.
    "910A": f"""
{HEAD}
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
{RULE}
| 2     910A                | Warning       | 70.8        37                0    / 0             |
| 0                         | 0000:41:00.0  | 64          1667 / 15137      30750/ 32768         |
{RULE}
""",
    # Atlas A3: two chips on a board, and the board's power in the first one's row. Driver 26 adds a column.
    "910C": f"""
{HEAD}
| Chip  Phy-ID              | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
{RULE}
| 1     Ascend910           | OK            | 186.3       36                0    / 0             |
| 0     2                   | 0000:99:00.0  | 12          0    / 0          3415 / 65536         |
+------------------------------------------------------------------------------------------------+
| 1     Ascend910           | OK            | -           36                0    / 0             |
| 1     3                   | 0000:9B:00.0  | 95          0    / 0          49207/ 65536         |
{RULE}
| NPU     Chip              | Process id    | Process name  | Process memory(MB) | Process id in container |
{RULE}
| 1       0                 | 4194001       | python        | 112                | NA                      |
| 1       1                 | 4194002       | python        | 46000              | PID                     |
""",
    # Atlas 300I Duo: no HBM, no power, and a board's number that is not the device's.
    "310P": f"""
| NPU     Name                  | Health          | Power(W)     Temp(C)           Hugepages-Usage(page) |
| Chip    Device                | Bus-Id          | AICore(%)    Memory-Usage(MB)                        |
{RULE}
| 1536    310P3                 | OK              | NA           55                0     / 0             |
| 0       0                     | 0000:83:00.0    | 0            1175 / 44280                            |
+-------------------------------+-----------------+------------------------------------------------------+
| 1536    310P3                 | OK              | NA           52                3262  / 3262          |
| 1       1                     | 0000:83:00.0    | 12           8322 / 43693                            |
{RULE}
{PROCESSES}
{RULE}
| 1536    1                     | PID             | python                   | 300                       |
""",
    "310B": f"""
| NPU     Name                  | Health          | Power(W)     Temp(C)           Hugepages-Usage(page) |
| Chip    Device                | Bus-Id          | AICore(%)    Memory-Usage(MB)                        |
{RULE}
| 0       310B4                 | Alarm           | 0.0          65                15    / 15            |
| 0       0                     | NA              | 0            3628 / 15609                            |
{RULE}
""",
    "950": """
| NPU ID | Name        | Health | Power(W)     Temp(C)           Hugepages-Usage(page) |
|        |             | Bus-Id | NPU Util(%)  Memory-Usage(MB)  HBM-Usage(MB)         |
| 3      | Ascend950DT | OK     | 420.5        45                0 / 0                 |
|        |             | NA     | 71           0 / 0             2048 / 98304          |
| NPU ID | Process id | Process name | Process memory(MB) | Process id in container |
| 3      | PID        | python       | 256                | NA                      |
""",
}


def table(kind, pid=None):
    return TABLES[kind].replace("PID", str(pid or os.getpid()))


def install(folder, script):
    """Writes the program, and returns a PATH that finds it."""
    program = folder / "npu-smi"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def printing(kind):
    return f"cat <<'END'\n{table(kind)}\nEND"
