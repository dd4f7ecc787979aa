"""Which runs repeat one experiment: they differ only in their seed, and in what follows from it."""

from __future__ import annotations

import functools
import itertools
import re
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from lineage.query.compare.comparable import is_output
from lineage.query.compare.inputs import INPUT_COLUMNS
from lineage.query.compare.selection import Selection, columns_in
from lineage.query.table.columns import hashable
from lineage.query.table.fields import Group, Kind, field_of
from lineage.query.table.metrics import Columns
from lineage.run import Run, Training

_SEED = (
    r"(?!(?:.*[_.-])?(?:n|num)[_-]?seeds$)"  # The number of seeds is a hyperparameter.
    r"(?:[\w.-]*[_.-])?(?:(?:rand|random|manual|global|rng|\w+(?-i:(?=Seed)))?seeds?"
    r"(?:[_-]?(?:value|val|id|everything))?|random[_-]?state)"
)
_OUTPUT_OR_DEVICE = (
    r"(?:[\w.-]*[_.-])?(?:(?:out|output|save|log|logging|summary|result|work)s?[_-]?(?:dir|folder|root|path|url)"
    r"|train[_-]url|(?:run|job)[_-]?(?:name|id)|(?:device|gpu)[_-]?id|master[_-]port|timestamp)"
    r"|(?:[\w.-]*\.)?gpu"
)
_SEED_KEY = re.compile(_SEED, re.IGNORECASE)
_OUTPUT_OR_DEVICE_KEY = re.compile(_OUTPUT_OR_DEVICE, re.IGNORECASE)
PER_RUN_KEY = re.compile(rf"[-+]*(?:{_SEED}|{_OUTPUT_OR_DEVICE})", re.IGNORECASE)
"""Matches a flag or a key whose value may differ between the repeats of one experiment."""
_WORD = re.compile(r" ?(?:(-[\w.-]+ (?!-)|\+*[\w.-]+=)?((?:'[^']*'|[^ '])+))")
# A flag's number is one piece with it, so that `--layers 2` is never taken for seed 2. `-s 2` may be.
_NUMBER = re.compile(r"((?<!\S)-(?!s )[\w.-]+[= ][0-9.]+(?!\S)|[0-9]+)")
_LEARNING_RATE_BOUND = re.compile(r"\b(min|max)_learning_rate$")
_IDENTITIES = ("kind", "architecture", "inputs", "script", "command")


def is_seed(column: str) -> bool:
    """Tells whether the column holds a random seed."""
    field = field_of(column)
    return field.kind is Kind.SETTING and (field.name == "seeds" or bool(_SEED_KEY.fullmatch(column)))


def tells_apart(column: str) -> bool:
    """Tells whether a difference in this column makes another experiment, unless it is due to the seed."""
    field = field_of(column)
    if field.kind is not Kind.SETTING:
        return field.name in _IDENTITIES
    if field.group is Group.PIPELINE and column.rpartition(".")[2].startswith("dataset_"):
        return False  # Data is compared by its digest, not by its path.
    return (
        field.group is not Group.CODE and not is_seed(column) and not _OUTPUT_OR_DEVICE_KEY.fullmatch(column)
    )


def finished(columns: Columns) -> list[bool]:
    """Returns for each run whether it reached its planned epochs, as far as is known."""
    return [
        status in ("completed", "unknown") and not (planned and (epoch or 0) < planned)
        for status, epoch, planned in zip(columns["status"], columns["epoch"], columns["planned_epochs"])
    ]


def seed_groups(selection: Selection) -> list[list[int]]:
    """Returns the rows of the runs of each experiment, as far as their columns tell.

    `split_by_inputs` adds the files that they read.
    """
    runs = _CodedRuns(selection)
    by_key: dict[Hashable, list[int]] = {}
    for position, key in itertools.compress(enumerate(zip(*runs.codes.values())), runs.finished):
        by_key.setdefault(key, []).append(position)
    groups = list(by_key.values())
    _assign_unfinished_runs(groups, runs)
    repeated = [position for group in groups if len(group) > 1 for position in group]
    # Finding the parents of all runs would be slow.
    parents = dict(zip(repeated, runs.parent_versions(columns_in(selection, repeated), repeated)))
    if len(set(parents.values())) > 1:
        by_key = {}
        for number, group in enumerate(groups):
            for position in group:
                by_key.setdefault((number, parents.get(position)), []).append(position)
        groups = list(by_key.values())
    return sorted(map(sorted, groups))


class _CodedRuns:
    """Numbers the distinct values of each field that repeats must agree in. 0 stands for unknown."""

    def __init__(self, selection: Selection) -> None:
        self._columns = columns = columns_in(selection)
        self._base, self._cached_column = selection._table.mirror.source, functools.cache(columns.__getitem__)
        self.finished, self.epochs = finished(columns), columns["epoch"]
        self.peaks = (
            columns["max_learning_rate"] if "max_learning_rate" in columns else [None] * len(selection)
        )
        digests = (columns[name] for name in columns if name.startswith("files."))
        self.files = list(filter(_has_several_values, digests))
        self.codes: dict[str, Sequence[int]] = {"run": array("I", [0]) * len(self.finished)}
        for field, members in itertools.groupby(self._compared_columns(), key=lambda each: each[0]):
            varied = [hashable(values) for _, values in members if _has_several_values(values)]
            if varied:
                self.codes[field] = _factorize(varied)

    def _compared_columns(self) -> Iterator[tuple[str, Sequence[Any]]]:
        """Yields the columns that repeats must agree in, each under the name of its field."""
        columns = self._columns
        for name in filter(tells_apart, columns):
            field = field_of(name)
            if name in ("epoch", "planned_epochs", *INPUT_COLUMNS) or _LEARNING_RATE_BOUND.search(name):
                continue
            values = columns[name]
            if (field.group is Group.USER or name == "command") and _has_several_values(values):
                values = self._mask_outputs_and_seeds(name, values)
            yield field.name, values
        # These grow while a run trains, so only a finished run's are final.
        facts = zip(self.epochs, columns["planned_epochs"], self.finished)
        yield "epochs", [planned or (epoch if done else None) for epoch, planned, done in facts]
        # A learning rate that the script assigns may follow the loss, and so the seed.
        lows = zip(columns["min_learning_rate"], columns["schedule"])
        yield "final", [low if schedule != "assigned" else None for low, schedule in lows]
        yield from (("final", values) for values in (self.peaks, *self.files))
        if not any(name.startswith("files.") for name in columns):
            yield "git_commit", columns["git_commit"]
        for data in ("train_dataset", "valid_dataset"):
            digests = hashable(columns[f"{data}_digest"])
            if None in digests:
                urls, paths = hashable(columns[f"{data}_url"]), hashable(columns[f"{data}_path"])
                places = [(digest, url or path) for digest, url, path in zip(digests, urls, paths)]
                known = {place: digest for digest, place in places if digest and place}
                digests = [digest or known.get(place, place) for digest, place in places]
            yield data, digests

    def _mask_outputs_and_seeds(self, column: str, values: Sequence[Any]) -> Sequence[Any]:
        """Returns the values without what differs between repeats: output paths, data paths and seeds."""
        if str not in map(type, values):
            return values
        texts = {value: position for position, value in enumerate(values) if type(value) is str}
        key, flags = column.rpartition(".")[2], dict[str, bool]()

        def word(flag: str, value: str, position: int) -> str:
            if flag not in flags:
                flags[flag] = bool(PER_RUN_KEY.fullmatch(flag[:-1]))
            if flags[flag]:
                return ""
            is_path = self._is_output_or_data_path(value.strip("'"), flag, position)
            return f" {flag}" if is_path else f" {flag}{value}"

        def cleaned(text: str, position: int) -> str:
            if column == "command":
                return "".join([word(flag, value, position) for flag, value in _WORD.findall(text)])
            return "/" if self._is_output_or_data_path(text, key, position) else text

        clean = {text: cleaned(text, position) for text, position in texts.items()}
        values = [clean[value] if type(value) is str else value for value in values]
        return self._mask_seeds(values, range(len(values)))

    def _is_output_or_data_path(self, text: str, key: str, position: int) -> bool:
        """Tells whether the text names the run's own folder, or its data, which is compared by content."""
        name = self._cached_column("run")[position]
        if "/" not in text and text not in name:
            return False
        if key.strip("-= ") == "name" and text == name.rpartition("/")[2]:
            return True
        data = self._cached_column("train_dataset_path")[position]
        if "/" in text and isinstance(data, str) and f"{data}/".startswith(f"{text.rstrip('/')}/"):
            return True
        training = Training(model_path=self._cached_column("model_path")[position])
        return is_output(text, key, Run(folder=f"{self._base}/{name}", training=training))

    def parent_versions(self, columns: Columns, positions: list[int]) -> list[Hashable]:
        """Returns each parent's path without the seed, and its digest if that path has held several.

        `columns` are those of the runs at `positions`. Where no file is known, the parent run stands for it.
        """
        paths, digests = columns["parent"], columns["parent_digest"]
        if None in paths:
            paths = [path or run for path, run in zip(paths, columns["parent_run"])]
        versions = Counter(path for path, digest in set(zip(paths, digests)) if digest)
        changed = [digest if versions[path] > 1 else None for path, digest in zip(paths, digests)]
        return list(zip(self._mask_seeds(paths, positions), changed))

    def _mask_seeds(self, values: Sequence[Any], positions: Sequence[int]) -> Sequence[Any]:
        """Masks a number that is the run's seed in all texts of one form, as in `lr0.1_s1` and `lr0.1_s2`."""
        texts = {value for value in values if type(value) is str and _NUMBER.search(value)}
        names = list(filter(is_seed, self._columns))
        if len(texts) < 2 or not names:
            return values
        pieces = {text: _NUMBER.split(text) for text in texts}
        seeds = zip(*(map(hashable(self._cached_column(name)).__getitem__, positions) for name in names))
        forms: dict[tuple[str, ...], list[tuple[str, set[str]]]] = {}
        for text, own in {pair for pair in zip(hashable(values), seeds) if pair[0] in texts}:
            if known := {str(seed) for seed in own if seed is not None}:
                forms.setdefault(tuple(pieces[text][::2]), []).append((text, known))
        clean: dict[str, list[int]] = {}
        for form, members in forms.items():
            for place in range(1, 2 * len(form) - 1, 2):
                if all((pieces[text][place].lstrip("0") or "0") in own for text, own in members):
                    clean.update({text: [*clean.get(text, ()), place] for text, _ in members})
        for text, places in clean.items():
            for place in places:
                pieces[text][place] = "\0"
        return [
            "".join(pieces[value]) if type(value) is str and value in clean else value for value in values
        ]


def _assign_unfinished_runs(groups: list[list[int]], runs: _CodedRuns) -> None:
    """Adds each unfinished run to the only group that agrees with its known values, or to a new group."""
    fields = [name for name in runs.codes if name != "final"]
    exact = {name for name in fields if name in ("run", "user", "inputs")}
    by_known: dict[tuple[str, ...], list[int]] = {}
    for position in (position for position, done in enumerate(runs.finished) if not done):
        known = tuple(name for name in fields if name in exact or runs.codes[name][position])
        by_known.setdefault(known, []).append(position)

    def fits(run: int, other: int) -> bool:
        reached = [(values[run], values[other]) for values in (runs.epochs, runs.peaks)]
        return all(values[run] in (None, values[other]) for values in runs.files) and all(
            mine <= theirs for mine, theirs in reached if mine and theirs and runs.finished[other]
        )

    for known in sorted(by_known, key=len, reverse=True):
        codes = [runs.codes[name] for name in known]
        firsts = [group[0] for group in groups]
        alike: dict[Hashable, list[list[int]]] = {
            tuple(each[position] for each in codes): [] for position in by_known[known]
        }
        for key, group in zip(zip(*(map(each.__getitem__, firsts) for each in codes)), groups):
            if key in alike:
                alike[key].append(group)
        new_groups: dict[Hashable, list[int]] = {}
        for position in by_known[known]:
            key = tuple(each[position] for each in codes)
            fitting = [group for group in alike[key] if fits(position, group[0])]
            if len(fitting) > 1:
                fitting = [group for group in fitting if runs.peaks[group[0]] == runs.peaks[position]]
            if len(fitting) == 1:
                fitting[0].append(position)
            else:
                own = (key, runs.peaks[position], *(values[position] for values in runs.files))
                new_groups.setdefault(own, []).append(position)
        groups += new_groups.values()


def _has_several_values(values: Sequence[Any]) -> bool:
    return bool(values) and values.count(values[0]) < len(values)


def _factorize(columns: Iterable[Sequence[Any]]) -> Sequence[int]:
    """Returns a number for each row, the same for equal rows. A row of unknown values gets 0."""
    listed = list(columns)
    codes: dict[Hashable, int] = {(None,) * len(listed) if len(listed) > 1 else None: 0}
    keys = zip(*listed) if len(listed) > 1 else listed[0]
    return array("I", map(codes.setdefault, keys, itertools.count(1)))
