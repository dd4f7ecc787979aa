"""What it costs to record a command and its files: `python -m benchmarks.files`."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measuring import LINEAGE, measure, peer, report
from lineage import read_run
from lineage.provenance.digests import data_digest

# A hook cannot be taken out of a process, so the bare time comes from another. Each takes its best round.
OPENING = """
import glob, time
paths, rounds = sorted(glob.glob("rows/*")), []
for path in paths[:1000]:
    open(path, "rb").close()
for start in range(1000, len(paths), 500):
    began = time.thread_time()
    for path in paths[start : start + 500]:
        with open(path, "rb") as file:
            file.read()
    rounds.append((time.thread_time() - began) / 500)
print(min(rounds))
"""
TINY = "open('copy.csv', 'w').write(open('raw.csv').read())"
MANY = """
import os, sys
for number in range(int(sys.argv[1])):
    os.close(os.open(f"images/{number:07}.jpg", os.O_RDONLY))
"""
RUN = (*LINEAGE, "run", "--")


def opening() -> None:
    os.mkdir("rows")
    for number in range(11_000):
        Path(f"rows/{number:05}").write_bytes(bytes(1000))
    commands = ([*start, sys.executable, "-c", OPENING] for _ in range(3) for start in ((), RUN))
    times = [json.loads(subprocess.check_output(each, stderr=subprocess.DEVNULL)) for each in commands]
    bare, watched = min(times[::2]), min(times[1::2])
    figures = f"{watched / bare - 1:.0%} on top of {bare * 1e6:.1f} microseconds"
    report("opening and reading a file of a known folder", figures, "at most 20%", watched <= 1.2 * bare)


def tiny_step(with_peer: bool) -> None:
    os.mkdir("tiny")
    os.chdir("tiny")
    for name, text in {"raw.csv": "1", "step.py": TINY, ".gitignore": "copy.csv\nruns\n.roar\n"}.items():
        Path(name).write_text(text)
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "First"]):
        subprocess.run(["git", *words], check=True)

    def seconds(start: tuple[str, ...], rounds: int) -> float:
        return statistics.median(measure([*start, sys.executable, "step.py"]).seconds for _ in range(rounds))

    bare = seconds((), 5)
    ours = seconds(RUN, 5) - bare
    report("a tiny step", f"{ours:.2f} s more", "at most 0.5 s", ours <= 0.5)
    if with_peer:
        os.environ["DO_NOT_TRACK"] = "1"
        for words in (["init", "-n"], ["tracer", "use", "preload"]):
            subprocess.run([peer("roar"), *words], check=True, stdout=subprocess.DEVNULL)
        theirs = seconds((peer("roar"), "run"), 1) - bare
        figures = f"roar takes {theirs:.1f} s more, {theirs / ours:.0f} times ours"
        report("a tiny step beside roar", figures, "10 times", theirs >= 10 * ours)
    os.chdir("..")


def hashing(megabytes: int) -> None:
    os.mkdir("shards")
    for number in range(4):
        Path(f"shards/{number}").write_bytes(os.urandom(1 << 20) * (megabytes // 4))
    times: dict[bool, list[float]] = {True: [], False: []}
    digests = set()
    with ThreadPoolExecutor(1) as background:  # There, as beside a training, one thread hashes.
        for is_parallel in (False, True) * 3:
            began = time.perf_counter()
            digests.add(
                data_digest("shards") if is_parallel else background.submit(data_digest, "shards").result()
            )
            times[is_parallel].append(time.perf_counter() - began)
    ratio = min(times[False]) / min(times[True])
    figures = f"{ratio:.2f} times as fast on {os.cpu_count()} cores, {len(digests)} digest"
    report(f"hashing {megabytes} MB in four files", figures, "1.7 times", ratio >= 1.7 and len(digests) == 1)
    hashing_beside_a_training()


def hashing_beside_a_training(rounds: int = 5, steps: int = 100) -> None:
    """Eager LeNet steps on one image are mostly Python, so they would feel a thread that held the GIL."""
    from benchmarks.autolog import stepper

    step, ratios = stepper(1, 2 * rounds * steps), []
    with ThreadPoolExecutor(1) as background:
        for _ in range(rounds):
            alone = statistics.median(step() for _ in range(steps))
            digest, beside = background.submit(data_digest, "shards"), []
            while len(beside) < steps and not digest.done():
                beside.append(step())
            digest.result()
            ratios.append(statistics.median(beside) / alone)
    ratio = statistics.median(ratios)
    report("a step while one thread hashes", f"{ratio:.2f} times as long", "at most 1.05", ratio <= 1.05)


def many_files(count: int) -> None:
    """The files lie in one folder, which is the worst case for listing them."""
    os.mkdir("images")
    for number in range(count):
        os.close(os.open(f"images/{number:07}.jpg", os.O_CREAT))
    few, many = (
        measure([*LINEAGE, "run", "--name", name, sys.executable, "-c", MANY, files])
        for name, files in (("few", 1), ("many", count))
    )
    (entry,) = read_run("runs/many").inputs
    assert (entry.files, bool(entry.digest)) == (count, True)
    more = many.megabytes - few.megabytes
    kilobytes = sum(each.stat().st_size for each in Path("runs/many").iterdir()) / 1000
    what = f"reading and hashing {count:,} files, in {many.seconds:.0f} s"
    report(what, f"{more:.0f} MB more in the largest process", "under 50 MB", more < 50)
    report("its run's folder", f"{kilobytes:.0f} kB", "under 100 kB", kilobytes < 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--no-peer", action="store_true", help="leave out roar")
    parser.add_argument("--only", choices=["opening", "step", "hashing", "many"])
    options = parser.parse_args()
    parts = {
        "opening": opening,
        "step": lambda: tiny_step(not options.no_peer),
        "hashing": lambda: hashing(options.megabytes),
        "many": lambda: many_files(options.files),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LINEAGE_CACHE_DIR"] = os.path.join(folder, "cache")
        os.chdir(folder)
        for name, part in parts.items():
            if options.only in (None, name):
                part()


if __name__ == "__main__":
    main()
