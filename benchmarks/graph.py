"""`impact` and `trace` among many runs beside a top-20 `ls`, and the index beside SQLite and DuckDB.

`python -m benchmarks.graph [RUNS]`. It compares CPU time too, which other work on the machine disturbs less.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.measuring import LINEAGE, Cost, report
from benchmarks.query import MANY, TOP_20, Bench, Job, in_turns
from lineage import read_run
from lineage.query.table.index import blocks
from lineage.query.table.rows import cells_of
from lineage.query.table.scanning import read_runs
from lineage.run import Artifact, Run, Status
from lineage.summary.run_file import RunFile

STEPS = 20
_ASKED = ("run", "learning_rate", "loss", "user.schedule.warmup", "status")


def add_chain(runs: Path, result: Path) -> None:
    """Adds steps of which each reads the last one's file, and writes the last file to `result`."""

    def file(number: int) -> Artifact:
        digest = hashlib.sha256(str(number).encode()).hexdigest()
        return Artifact(f"/project/{number}.csv", digest=f"sha256:{digest}", time=1.7e9 + number)

    for number in range(STEPS):
        files: dict[str, Any] = {"inputs": (file(number),), "artifacts": (file(number + 1),), "unseen": ()}
        run = Run(f"step{number}", Status.COMPLETED, 1.7e9 + number, is_step=True, **files)
        RunFile(runs / f"step_{number}").write(run)
    result.write_text(str(STEPS))
    time.sleep(2.5)  # The index takes no file that may still change.


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def with_cpu(job: Job, seconds: list[float]) -> Job:
    def timed() -> Cost:
        start, cost = cpu_seconds(), job()
        seconds.append(cpu_seconds() - start)
        return cost

    return timed


def questions(bench: Bench, count: int) -> None:
    runs, result = bench.runs(count), bench.scratch / "result.csv"
    add_chain(runs, result)
    training = read_run(runs / "train_100").training
    assert training
    commands: dict[str, Sequence[object]] = {
        "a top-20 ls": ["ls", runs, *TOP_20],
        "impact of a dataset that half of them read": ["impact", training.dataset.path, runs],
        f"trace through {STEPS} steps": ["trace", result, runs],
    }
    cpu: dict[str, list[float]] = {name: [] for name in commands}
    jobs = [with_cpu(bench.ours([*LINEAGE, *commands[name]], indexed=True), cpu[name]) for name in commands]
    top, *costs = in_turns(*jobs)
    top_cpu, *cpus = map(min, cpu.values())
    for name, cost, seconds in zip(list(commands)[1:], costs, cpus):
        ratio = cost.seconds / top.seconds
        figures = (
            f"{cost.seconds:.2f} s and {top.seconds:.2f} s, {ratio:.1f} times; of CPU {seconds / top_cpu:.1f}"
        )
        report(f"{name}, among {count:,} runs, beside a top-20 ls", figures, "at most 2 times", ratio <= 2)
        report("its memory", f"{cost.megabytes:.0f} MB", "under 300 MB", cost.megabytes < 300)


def storages(bench: Bench, count: int) -> None:
    """Each stores the same rows, and gives five columns back. SQLite holds JSON, and DuckDB typed columns."""
    os.environ["LINEAGE_CACHE_DIR"] = str(bench.scratch / "storages")
    rows = [cells_of(run) for run in read_runs(bench.runs(count))]
    paths = [f'$."{name}"' for name in _ASKED]
    took: dict[str, float] = {}

    @contextlib.contextmanager
    def timing(name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        took[name] = time.process_time() - start

    def texts() -> Iterator[str]:
        encode: Callable[[Any], str] = json.JSONEncoder().encode
        return (encode({name: value for name, value in zip(*row) if value == value}) for row in rows)

    with timing("ours write"):
        blocks.save_index("base", list(blocks.pack_all(rows)))
    with timing("ours read"):
        for block in blocks.load_index("base"):
            for name in _ASKED:
                blocks.unpack_column(block, name)
    with contextlib.closing(sqlite3.connect(bench.scratch / "index.sqlite")) as lite:
        with timing("SQLite write"), lite:
            lite.execute("CREATE TABLE runs (row TEXT)")
            lite.executemany("INSERT INTO runs VALUES (?)", zip(texts()))
        with timing("SQLite read"):
            lite.execute(
                f"SELECT {', '.join(['json_extract(row, ?)'] * len(paths))} FROM runs", paths
            ).fetchall()
    with timing("DuckDB write"), duckdb.connect(bench.scratch / "index.duckdb") as duck:
        (lines := bench.scratch / "rows.json").write_text("\n".join(texts()))
        options = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"
        duck.execute(f"CREATE TABLE runs AS FROM read_json(?, {options})", [str(lines)])
    with timing("DuckDB read"), duckdb.connect(bench.scratch / "index.duckdb") as duck:
        duck.execute(f"SELECT {', '.join(map(json.dumps, _ASKED))} FROM runs").fetchall()
    for other in ("SQLite", "DuckDB"):
        ratios = [took[f"{other} {job}"] / took[f"ours {job}"] for job in ("write", "read")]
        figures = f"{ratios[0]:.1f} times our CPU time to write, and {ratios[1]:.1f} times to read"
        report(
            f"{count:,} rows in {other}", figures, "slower than ours, or it replaces ours", min(ratios) > 1
        )


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else MANY
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        questions(bench, count)
        storages(bench, min(count, MANY // 5))


if __name__ == "__main__":
    main()
