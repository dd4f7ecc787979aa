"""Which runs a dataset, a checkpoint or a source file has touched, directly or through their ancestors."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lineage.disk import StrPath
from lineage.errors import LineageError
from lineage.notebook import table_html
from lineage.process.forks import map_on_cores
from lineage.query.graph.candidates import Relatives
from lineage.query.graph.link_keys import DATA, places_in
from lineage.query.graph.parents import Family, Link, trainings_of, written_by
from lineage.query.graph.path_usage import Subject, Use, subject_of
from lineage.query.graph.relocation import BucketFiles
from lineage.query.graph.trace import writers_among
from lineage.query.table.index.table import Table
from lineage.query.table.scanning import collector_paused, default_base, natural_key
from lineage.run import Run, Training
from lineage.storage.mirror import mirror_of
from lineage.storage.urls import is_bucket_url, location

_ROWS_PER_TASK = 250
_Key = tuple[str, "str | None", "float | None"]


@dataclass(frozen=True)
class Hop:
    """One run on the way from the path to an affected run."""

    run: str
    id: str | None
    how: str
    """What it did with `path`, such as `trained on`, `started from` or `read as teacher`."""
    path: str | None
    """None for final weights that are in no recorded file."""


@dataclass(frozen=True)
class Affected:
    run: str
    id: str | None
    earlier: bool
    """It is not the latest training in its folder."""
    status: str
    by: str
    """How the first run on the way was found: by `digest`, `weights` or `path`."""
    certain: bool
    uses: tuple[str, ...]
    """All that it did with the path itself. Empty for a mere descendant."""
    way: tuple[Hop, ...]
    """From the run that used the path to this one."""
    checkpoints: tuple[str, ...]
    artifacts: tuple[str, ...]

    @property
    def label(self) -> str:
        """As a RUN on the command line."""
        return f"{self.run}@{self.id}" if self.earlier and self.id else self.run

    @property
    def way_text(self) -> str:
        first, *rest = self.way
        if rest:
            return f"{rest[-1].how} {self.way[-2].run}: {' > '.join(each.run for each in self.way)}"
        more = "".join(f"; also {how} it" for how in self.uses if how != first.how)
        return f"{first.how} {first.path}{' (by its path)' * (self.by == 'path')}{more}"


@dataclass(frozen=True)
class Impact:
    path: str
    digest: str | None
    runs: tuple[Affected, ...]
    """Those that used it, in the order of their names, and then their descendants, nearest first."""
    other_versions: tuple[Affected, ...]
    """Runs that read the same path while it held something else."""

    def __repr__(self) -> str:
        direct = sum(bool(each.uses) for each in self.runs)
        return f"<Impact of {self.path}: used by {direct}, with descendants {len(self.runs)}>"

    def _repr_html_(self) -> str:
        rows = [
            [
                each.label,
                each.way_text,
                "yes" if each.certain else "no",
                "".join(each.checkpoints[-1:]),
                ", ".join(each.artifacts),
            ]
            for each in self.runs
        ]
        return table_html(
            ["run", "way", "certain", "last checkpoint", "artifacts"], rows, f"Impact of {self.path}"
        )


def impact_of(path: StrPath, base: StrPath | None = None) -> Impact:
    """`path` is a dataset, a file of one, a checkpoint, a source file or a digest. It need not exist now."""
    given, source = location(path), location(default_base() if base is None else base)
    with collector_paused():
        table = Table(mirror_of(source))
        index, bucket = Relatives(table), BucketFiles(source) if is_bucket_url(source) else None
        cells = {cell for stretch in table.stretches(DATA) for cell in stretch}
        subject = subject_of(given, {each for cell in cells for each in places_in(cell)}, source)
        table.column("run")  # Unpacked once, before the workers are forked.
        rows = sorted(_candidates(subject, cells, table, index))
        tasks = [rows[start : start + _ROWS_PER_TASK] for start in range(0, len(rows), _ROWS_PER_TASK)]
        # A popular dataset leads to most runs, so they are not kept. Those with relatives are read again.
        parts = map_on_cores(functools.partial(_direct_users, subject, table, bucket), tasks)
        found = sorted((each for part in parts for each in part), key=lambda each: natural_key(each[1][0]))
        others = tuple(each for _, _, each in found if each.by == "other content")
        runs = _with_descendants(
            [each for each in found if each[2].by != "other content"], subject, index, bucket
        )
    if not (subject.file.digest or runs):
        raise LineageError(f"{given}: there is no such file, and no run in {source} read that path")
    return Impact(given, subject.file.digest, runs, others)


def _candidates(subject: Subject, cells: set[str], table: Table, index: Relatives) -> set[int]:
    file = subject.file
    if file.weights:
        writers, similar = writers_among(file, index.runs(index.making([file.digest or "", *file.weights])))
        for match in writers or similar:
            subject.untrained.update((match.run.training or Training()).initial_weights)
        if file.size is None:  # In a folder, one checkpoint may be what another's writer began with.
            for match in writers:
                training = match.run.training or Training()
                saved = {tensor for each in training.checkpoints for tensor in each.weights}
                subject.untrained -= saved.intersection(file.weights).difference(training.initial_weights)
    rows = index.reading([*subject.digests, *subject.places, *set(file.weights) - subject.untrained])
    wanted = {
        cell for cell in cells if any(not subject.places.keys().isdisjoint(each) for each in places_in(cell))
    }
    every = (cell for stretch in table.stretches(DATA) for cell in stretch) if wanted else ()
    # A resumed run read its own checkpoint.
    return rows | index.making(subject.digests) | {row for row, cell in enumerate(every) if cell in wanted}


def _direct_users(
    subject: Subject, table: Table, bucket: BucketFiles | None, rows: list[int]
) -> list[tuple[int, _Key, Affected]]:
    found = []
    for row in rows:
        if folder := table.run(row):
            for run in (*folder.earlier, folder):
                if uses := subject.uses_by(run):
                    found.append((row, _key(run), _user(run, run is not folder, uses, bucket)))
    return found


def _user(run: Run, earlier: bool, uses: list[Use], bucket: BucketFiles | None) -> Affected:
    uses = [each for each in uses if each.by != "other content"] or uses
    first = max(uses, key=lambda each: each.certain)
    hows = tuple(dict.fromkeys(each.how for each in uses))
    way = (Hop(run.name, run.id, first.how, first.path),)
    return Affected(
        run.name,
        run.id,
        earlier,
        run.status.value,
        first.by,
        first.certain,
        hows,
        way,
        *_outputs(run, bucket),
    )


def _outputs(run: Run, bucket: BucketFiles | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    files = bucket.with_urls(run, written_by(run)) if bucket else written_by(run)
    places = [(bucket and each.url) or each.path for each in files]
    count = len(places) - len(run.artifacts)
    return tuple(dict.fromkeys(places[:count])), tuple(dict.fromkeys(places[count:]))


def _key(run: Run) -> _Key:
    return run.name, run.id, run.started or run.updated


def _with_descendants(
    users: list[tuple[int, _Key, Affected]], subject: Subject, index: Relatives, bucket: BucketFiles | None
) -> tuple[Affected, ...]:
    by_weights = {row for row, _, each in users if each.by == "weights"}
    rows = {row for row, _, _ in users}
    # A run that used the path itself needs no way through its parents.
    folders = index.runs(
        index.with_parents(by_weights | index.descendants(rows) - index.with_one_training(rows))
    )
    family, runs = Family(folders), {_key(run): run for run, _ in trainings_of(folders)}
    earlier = {id(each) for folder in folders for each in folder.earlier}
    found = {key: each for _, key, each in users}
    for key, run in runs.items():
        if key in found and found[key].uses == ("started from",) and found[key].by == "weights":
            shared = len(set(subject.file.weights).intersection((run.training or Training()).initial_weights))
            starts = [link for link in family.parents(run) if link.parent and not link.role]
            if any(link.matched > shared for link in starts):
                # Another checkpoint holds more of its start, so these two only have a backbone in common.
                del found[key]
            elif any(len(link.checkpoints) > 1 or link.tied for link in starts):
                found[key] = replace(found[key], certain=False)
    links = family.descendants(*(run for key, run in runs.items() if key in found))
    for link, parent in _ways(links, found):
        child = link.child
        how = f"read as {link.role} a file of" if link.role else "started from"
        hop = Hop(child.name, child.id, how, link.checkpoints[-1].path if link.checkpoints else None)
        found[_key(child)] = Affected(
            *(child.name, child.id, id(child) in earlier, child.status.value, parent.by),
            *(parent.certain and link.certain, (), (*parent.way, hop), *_outputs(child, bucket)),
        )
    return tuple(found.values())


def _ways(links: list[Link], found: dict[_Key, Affected]) -> Iterator[tuple[Link, Affected]]:
    """Each link to a run that the caller has not added yet, with its parent's entry. Certain ones first."""
    for only_certain in (True, False):
        count = -1
        while count < len(found):
            count = len(found)
            for link in links:
                parent = link.parent and found.get(_key(link.parent))
                if (
                    parent
                    and _key(link.child) not in found
                    and (not only_certain or (parent.certain and link.certain))
                ):
                    yield link, parent
