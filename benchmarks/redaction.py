"""Both error rates of the scanner: `python -m benchmarks.redaction FOLDER...`, one project a folder."""

from __future__ import annotations

import argparse
import random
import string
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.secret_places import HELD_OUT, TUNING, Place
from lineage.provenance.snapshot import SnapshotFile
from lineage.provenance.snapshot.redacting import without_secrets
from lineage.redaction import forget_secrets, redact, redact_run, remember_credentials, remember_secrets
from lineage.redaction.credential_files import is_credential_file
from lineage.run import Code, Run

_SUFFIXES = (".py", ".yaml", ".yml", ".sh")
_LETTERS = {
    "A": string.ascii_uppercase + string.digits,
    "a": string.ascii_lowercase,
    "h": "0123456789abcdef",
    "m": string.ascii_letters + string.digits,
    "9": string.digits,
}


def made_up(form: str, generator: random.Random) -> str:
    """Fill in a form such as `SEC h64`: a literal prefix, then a kind of letters and how many."""
    prefix, _, letters = form.rpartition(" ")
    return prefix + "".join(generator.choices(_LETTERS[letters[0]], k=int(letters[1:])))


def gets_out(place: Place, secret: str) -> bool:
    """Scan a job's parts as a recording does, and search all that would be stored."""

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: filled(each) for name, each in value.items()}
        return value.replace("§", secret) if isinstance(value, str) else value

    forget_secrets()
    words, files = ["train.py", *filled(place.command).split()], filled(place.files)
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(sys, "argv", words):
        remember_secrets([filled(place.variables), words, filled(place.params)])
        for name in filter(is_credential_file, list(files)):
            Path(folder, name).write_text(files.pop(name), "utf-8")
            remember_credentials(str(Path(folder, name)))
        kept, _ = without_secrets(
            [SnapshotFile(name, "module", text.encode()) for name, text in files.items()]
        )
    run = redact_run(Run(user=filled(place.params), code=Code(tuple(words), launcher=("msrun", *words))))
    return secret in str([run.user, run.code, redact(filled(place.console)), [each.text for each in kept]])


def report_misses(title: str, places: list[Place], draws: int) -> None:
    generator = random.Random(0)
    misses = [sum(gets_out(each, made_up(each.form, generator)) for _ in range(draws)) for each in places]
    print(f"{title}: {sum(misses)} of {len(places) * draws} secrets got out, in {len(places)} places")
    for place, count in zip(places, misses):
        if count:
            print(f"  {count} of {draws}: {place}")


def report_hidden_lines(folder: Path) -> None:
    """Scan a project as one snapshot, so that a secret of one file is hidden in all."""
    forget_secrets()
    paths = sorted(each for each in folder.rglob("*") if each.suffix in _SUFFIXES and each.is_file())
    files = [SnapshotFile(str(each.relative_to(folder)), "module", each.read_bytes()) for each in paths]
    began = time.process_time()
    with mock.patch.object(sys, "frozen", True, create=True):  # Keeps the search in this process.
        kept, _ = without_secrets(files)
    seconds, size = time.process_time() - began, sum(len(each.content) for each in files)
    changed = [
        (old.name, number, line.strip())
        for old, new in zip(files, kept)
        if new.redacted
        for number, (line, after) in enumerate(zip(old.text.splitlines(), new.text.splitlines()), 1)
        if line != after
    ]
    lines = sum(each.content.count(b"\n") for each in files)
    print(
        f"{folder.name}: {len(changed)} of {lines:,} lines changed, in {sum(each.redacted for each in kept)}"
        f" of {len(files)} files; {size / 1e6:.1f} MB in {seconds:.1f} s of CPU"
    )
    for name, number, line in changed:
        print(f"  {name}:{number}: {line[:120]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--draws", type=int, default=20, help="Secrets to make up for each place.")
    arguments = parser.parse_args()
    report_misses("Places used for tuning", TUNING, arguments.draws)
    report_misses("Places held out", HELD_OUT, arguments.draws)
    for folder in arguments.folders:
        report_hidden_lines(folder)


if __name__ == "__main__":
    main()
