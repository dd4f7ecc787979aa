"""Queries beside MindInsight, MLflow and a bare walk over the same files, all as whole processes."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.measuring import LINEAGE, ROOT, Cost, measure, peer, report
from benchmarks.query_resnet_runs import write_resnet_runs
from lineage import read_run
from lineage.viewing.installation import isolated_variables, mindinsight_python

ROUNDS = 3
TOP_20 = (
    "--where",
    "learning_rate < 0.01 and loss < 1 and user.schedule.warmup",
    "--sort",
    "loss",
    "--limit",
    20,
)
MANY, RESNETS = 100_000, 2_000
_MLFLOW = ROOT / "benchmarks" / "query_mlflow.py"

_MINDINSIGHT = """
import sys
from mindinsight.lineagemgr.model import filter_summary_lineage
assert filter_summary_lineage(summary_base_dir=sys.argv[1])["count"] == 999
"""
_BARE_WALK = """
import os, sys
for run in os.scandir(sys.argv[1]):
    if run.is_dir():
        for file in os.scandir(run.path):
            file.stat()
"""
# The least that rows "straight from the stored JSON" could cost: it checks no type, and makes no row.
_ONLY_PARSING = """
import gc, sys, msgspec
from lineage.query.table.scanning import scan_in_parts
from lineage.summary.reader import read_file
from lineage.summary.records import bodies
from lineage.summary.schema import ExtensionOnly

def parse(listings):
    for listing in listings:
        for body in bodies(read_file(f"{listing.folder}/{listing.files[0]}")):
            name, _, text = ExtensionOnly.FromString(body).extension.partition(b":")
            if name in (b"run", b"training", b"evaluations", b"user"):
                msgspec.json.decode(text)

gc.disable()
list(scan_in_parts(sys.argv[1], parse))
"""
_PANDAS = "import sys, lineage.query as q; assert len(q.select_runs(sys.argv[1]).to_pandas()) == 10_000"
_READ_RUNS = "import sys, lineage; assert len(lineage.read_runs(sys.argv[1])) == 10_000"

Job = Callable[[], Cost]


def in_turns(*jobs: Job, rounds: int = ROUNDS) -> list[Cost]:
    """Each job's best time. They take turns, so that a busy moment costs them all alike."""
    costs = [[job() for job in jobs] for _ in range(rounds)]
    return [min(each, key=lambda cost: cost.seconds) for each in zip(*costs)]


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        # Some installers compile nothing. This way no side pays for compiling after its first round.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")

    def runs(self, count: int) -> Path:
        folder = self.scratch / f"runs-{count}"
        if not folder.exists():
            measure([*LINEAGE, "fake", folder, "--runs", count, "--seed", 1])
            _settle()
        return folder

    def resnet_runs(self) -> Path:
        folder = self.scratch / "resnets"
        write_resnet_runs(self.runs(RESNETS // 5), folder)
        _settle()
        return folder

    def ours(self, command: Sequence[object], *, indexed: bool) -> Job:
        cache = self.scratch / ("cache" if indexed else "empty-cache")
        variables = {**os.environ, "LINEAGE_CACHE_DIR": str(cache), "PYTHONPATH": str(ROOT)}

        def job() -> Cost:
            shutil.rmtree(self.scratch / "empty-cache", ignore_errors=True)
            return measure(command, variables)

        if indexed:
            job()
        return job

    def beside_mindinsight(self) -> None:
        runs, home = self.runs(999), str(self.scratch)
        variables = {**isolated_variables(), "HOME": home, "MINDINSIGHT_WORKSPACE": home}
        command = [mindinsight_python(), "-W", "ignore", "-c", _MINDINSIGHT, runs]
        theirs, ours = in_turns(
            lambda: measure(command, variables), self.ours([*LINEAGE, "ls", runs], indexed=False), rounds=5
        )
        faster("ls of 999 runs with no index, beside MindInsight's filter_summary_lineage", ours, theirs, 5)

    def beside_mlflow(self) -> None:
        runs, database = self.runs(10_000), self.scratch / "mlflow.db"
        variables = {**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_LOGGING_LEVEL": "ERROR"}
        measure([peer("python"), _MLFLOW, "fill", database, *runs.glob("manifest-*.json")], variables)
        as_json, as_frame = [*LINEAGE, "ls", runs, "--format", "json"], [sys.executable, "-c", _PANDAS, runs]
        jobs = {
            "ls --format json with no index": self.ours(as_json, indexed=False),
            "ls --format json with the index": self.ours(as_json, indexed=True),
            "to_pandas with no index": self.ours(as_frame, indexed=False),
            "to_pandas with the index": self.ours(as_frame, indexed=True),
            "read_runs, which uses no index": self.ours(
                [sys.executable, "-c", _READ_RUNS, runs], indexed=False
            ),
        }
        theirs, *costs = in_turns(
            lambda: measure([peer("python"), _MLFLOW, "search", database], variables), *jobs.values()
        )
        for name, ours in zip(jobs, costs):
            target = 12 if "json" in name else 10
            faster(f"10,000 runs by {name}, beside MLflow's search_runs", ours, theirs, target)

    def at_scale(self, runs: Path, what: str, targets: Sequence[float | None]) -> tuple[Cost, Cost]:
        """Gives the cost of a top 20 with the index, and without. `targets` are theirs, in bare walks."""
        top = [*LINEAGE, "ls", runs, *TOP_20]

        def walk() -> Cost:
            return measure([sys.executable, "-c", _BARE_WALK, runs])

        indexed = self.ours(top, indexed=True)
        bare, ours, alone = in_turns(walk, indexed, _on_one_core(indexed), rounds=5)
        slower(
            f"a filtered top 20 of {what}, indexed, beside a bare scandir and stat", ours, bare, targets[0]
        )
        slower("the same on one core", alone, bare)
        parsing = self.ours([sys.executable, "-c", _ONLY_PARSING, runs], indexed=False)
        bare, first, parsed = in_turns(walk, self.ours(top, indexed=False), parsing, rounds=2)
        slower(f"the first ls of {what}, which builds the index, beside that walk", first, bare, targets[1])
        slower("only checking and parsing their records, beside that walk", parsed, bare)
        report(
            "their memory",
            f"{ours.megabytes:.0f} MB, and {first.megabytes:.0f} MB while it builds the index",
            "under 1 GB",
            max(ours.megabytes, first.megabytes) < 1024,
        )
        self.questions(runs, what, indexed)
        return ours, first

    def questions(self, runs: Path, what: str, top_20: Job) -> None:
        # In a fake sweep, one run in ten is fine-tuned.
        some = (read_run(runs / f"train_{number}") for number in range(100, 200))
        run = max(some, key=lambda each: bool(each.training and each.training.parent))
        assert run.training
        checkpoint = self.scratch / "model.ckpt"
        checkpoint.write_text(f"{run.id}:{run.training.epoch}")
        commands = {
            "trace": ["trace", checkpoint, runs],
            "impact of a checkpoint": ["impact", checkpoint, runs],
            "impact of a dataset that half of them read": ["impact", run.training.dataset.path, runs],
            "the top 20 across seeds": ["ls", runs, "--across-seeds", "--sort", "loss", "--limit", 20],
        }
        jobs = [self.ours([*LINEAGE, *words], indexed=True) for words in commands.values()]
        top, *costs = in_turns(top_20, *jobs)
        for name, cost in zip(commands, costs):
            slower(f"{name} among {what}, beside the top 20", cost, top, 2)
            report("its memory", f"{cost.megabytes:.0f} MB", "under 300 MB", cost.megabytes < 300)

    def growth(self, *at_scale: Cost) -> None:
        top = [*LINEAGE, "ls", self.runs(MANY // 10), *TOP_20]
        fewer = in_turns(self.ours(top, indexed=True), self.ours(top, indexed=False))
        for what, few, many in zip(("with the index", "with no index"), fewer, at_scale):
            report(
                f"from {MANY // 10:,} to {MANY:,} runs, {what}",
                f"{few.seconds:.2f} s to {many.seconds:.2f} s, {many.seconds / few.seconds:.1f} times",
                "linear: at most 12 times",
                many.seconds <= 12 * few.seconds,
            )

    def single_runs(self) -> None:
        for command, names in (("show", ["train_1"]), ("diff", ["train_1", "train_2"])):
            words = [
                [*LINEAGE, command, *(self.runs(count) / name for name in names)] for count in (999, MANY)
            ]
            few, many = in_turns(*(self.ours(each, indexed=False) for each in words), rounds=5)
            report(
                f"{command} among 999 and among {MANY:,} runs",
                f"{few.seconds:.2f} s and {many.seconds:.2f} s",
                "no slower, within a quarter",
                many.seconds <= 1.25 * few.seconds,
            )
        (usage,) = in_turns(self.ours([*LINEAGE, "--help"], indexed=False), rounds=5)
        report("lineage --help", f"{usage.seconds:.3f} s", "under 0.2 s", usage.seconds < 0.2)


def _settle() -> None:
    os.sync()
    time.sleep(3)  # The index leaves out files that have only just changed.


def _on_one_core(job: Job) -> Job:
    """The bare walk uses one core, and ours all. Where the others are busy, this is what remains."""

    def confined() -> Cost:
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        try:
            return job()
        finally:
            os.sched_setaffinity(0, cores)

    return confined


def slower(what: str, ours: Cost, theirs: Cost, target: float | None = None) -> None:
    ratio = ours.seconds / theirs.seconds
    figures = f"{ours.seconds:.2f} s and {theirs.seconds:.2f} s, {ratio:.2f} times as long"
    if target:
        report(what, figures, f"at most {target} times", ratio <= target)
    else:
        print(f"       {what}: {figures}", flush=True)


def faster(what: str, ours: Cost, theirs: Cost, target: int) -> None:
    ratio = theirs.seconds / ours.seconds
    figures = f"{ours.seconds:.2f} s and {theirs.seconds:.2f} s, {ratio:.1f} times faster"
    report(what, figures, f"at least {target} times", ratio >= target)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        bench.beside_mindinsight()
        bench.beside_mlflow()
        bench.growth(*bench.at_scale(bench.runs(MANY), f"{MANY:,} fake runs", (1.5, 6)))
        # A walk over so few takes less time than the imports, so it sets no target.
        bench.at_scale(bench.resnet_runs(), f"{RESNETS:,} ResNet runs", (None, None))
        bench.single_runs()


if __name__ == "__main__":
    main()
