"""Staging 2,000 small files and a checkpoint beside `aws s3 sync`, against SeaweedFS on loopback.

An argument below 1, such as 0.1, scales the sizes down.
"""

from __future__ import annotations

import filecmp
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import ROOT, measure, peer, report
from tests.support.s3 import S3Server

SCALE = float(sys.argv[1]) if sys.argv[1:] else 1
FILES, CHECKPOINT_MB = int(2000 * SCALE), int(300 * SCALE)
ROUNDS = 3
STAGE = "import sys; from lineage.staging.openi import openi_dataset_to_Env as run; run(*sys.argv[1:])"
UPLOAD = "import sys; from lineage.staging.openi import env_to_openi as run; run(*sys.argv[1:])"


def main() -> None:
    aws = peer("aws")
    with tempfile.TemporaryDirectory() as name, S3Server(Path(name, "server")) as server:
        folder, bucket = Path(name), server.new_bucket()
        names = write_dataset(folder / "source")
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "S3_"))}
        env = {**inherited, **server.environment, "PYTHONPATH": str(ROOT)}
        url = bucket.put_folder("data", folder / "source")

        def compare(what: str, script: str, source: object, destinations: str) -> None:
            """Whole processes, in turns, so that both meet the same load."""
            commands = {"ours": [sys.executable, "-c", script], "aws": [aws, "s3", "sync", "--quiet"]}
            seconds: dict[str, list[float]] = {who: [] for who in commands}
            for turn in range(ROUNDS):
                for who in sorted(commands, reverse=turn % 2 == 1):
                    command = [*commands[who], source, f"{destinations}/{who}-{turn}"]
                    seconds[who].append(measure(command, env).seconds)
            ours, theirs = (statistics.median(seconds[who]) for who in commands)
            figures = f"{ours:.2f} s, aws s3 sync {theirs:.2f} s, ratio {ours / theirs:.2f}"
            report(what, figures, "ratio at most 1", ours <= theirs)

        compare(f"stage {FILES:,} files", STAGE, url, f"{folder}/down")
        for copy in (folder / "down").glob("[!.]*"):
            if filecmp.cmpfiles(folder / "source", copy, names, shallow=False)[0] != names:
                sys.exit(f"{copy} differs from its source")
        compare("start again with a complete copy", STAGE, url, f"{folder}/down")
        compare(f"upload {FILES:,} files", UPLOAD, folder / "source", bucket.url("up"))
        if len(bucket.keys("up/")) != FILES * ROUNDS * 2:
            sys.exit("some files did not go up")

        (folder / "large").mkdir()
        with open(folder / "large/net.ckpt", "wb") as file:
            file.writelines(os.urandom(10**6) for _ in range(CHECKPOINT_MB))
        compare(f"upload {CHECKPOINT_MB} MB in one file", UPLOAD, folder / "large", bucket.url("large"))
        compare(f"stage {CHECKPOINT_MB} MB in one file", STAGE, bucket.url("large/ours-0/"), f"{folder}/back")
        if not filecmp.cmp(folder / "large/net.ckpt", folder / "back/ours-0/net.ckpt", shallow=False):
            sys.exit("the large file differs from its source")


def write_dataset(folder: Path) -> list[str]:
    draw = random.Random(0)
    names = [f"class_{index % 10}/{index}.png" for index in range(FILES)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(draw.randbytes(draw.randint(1000, 8000)))
    return names


if __name__ == "__main__":
    main()
