"""Splitting the runs that agree in their hyperparameters by the files that they read."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from lineage.errors import LineageError
from lineage.provenance.snapshot import read_snapshot
from lineage.query.compare.comparable import all_same, is_output
from lineage.query.compare.inputs import CONFIG, INPUT_COLUMNS, compared_inputs, with_subsets
from lineage.query.compare.seeds import PER_RUN_KEY, finished, is_seed
from lineage.query.compare.selection import Selection, columns_in, rows_of
from lineage.query.graph.files import EVALUATION, input_files
from lineage.run import Artifact, Run

_PART_OF_DATA = re.compile("fold|part|shard|subset|chunk", re.IGNORECASE)
_NUMBER = re.compile(
    rf"((?:{_PART_OF_DATA.pattern}|seed|split|perm|shuffle|init|trial|"
    r"(?<![a-z])(?:s|rs|rng|run|rep))[_=-]?)?([0-9]+)",
    re.IGNORECASE,
)
_CONFIG_ENTRY = re.compile(r"""["']?([\w.-]{1,100})["']?[ \t]*[:=][ \t]*["']?([^\s"',{}\[\]]+)""")


@dataclass
class _Repeat:
    """One run of a group whose hyperparameters agree."""

    row: int
    run: Run
    seeds: set[str]
    is_complete: bool
    """It finished, and its reads were recorded. Otherwise it may lack files that its repeats have."""
    files: dict[str, Artifact] = field(default_factory=dict)


def split_by_inputs(selection: Selection, groups: list[list[int]]) -> tuple[list[list[int]], list[str]]:
    """Returns the groups of rows whose runs read the same files, and the names of files that split any."""
    repeated = [row for group in groups if len(group) > 1 for row in group]
    columns, places = columns_in(selection, repeated), dict(zip(repeated, itertools.count()))
    listed = [columns[name] for name in (*INPUT_COLUMNS, "input_subsets") if name in columns]
    # Runs from before files were recorded have theirs in their snapshots.
    facts = zip(columns["unseen"], columns["synthetic"], columns["code_folder"])
    is_older = [unseen is None and not synthetic and bool(code) for unseen, synthetic, code in facts]

    def may_differ(group: list[int]) -> bool:
        own = [places[row] for row in group]
        cells = [[values[place] for place in own] for values in listed]
        # A file without a digest is listed by its path.
        lacks_digests = any("/" in str(each[0]) for each in cells)
        return lacks_digests or any(is_older[place] for place in own) or not all(map(all_same, cells))

    doubtful = [group for group in groups if len(group) > 1 and may_differ(group)]
    members = _load_repeats(selection, [row for group in doubtful for row in group])
    result, names = [group for group in groups if group[0] not in members], set[str]()
    for group in doubtful:
        parts, differing = _split_group([members[row] for row in group])
        result += parts
        names.update(differing)
    return sorted(result), sorted(names)


def _load_repeats(selection: Selection, rows: list[int]) -> dict[int, _Repeat]:
    """Reads the runs in these rows, each with its seeds."""
    chosen = rows_of(selection, rows)
    columns, runs = columns_in(chosen), {run.name: run for run in chosen.runs()}
    seeds = [columns[name] for name in filter(is_seed, columns)]
    members = {}
    for place, (row, name, is_finished) in enumerate(zip(rows, chosen.names, finished(columns))):
        run = runs.get(name) or Run()
        run = replace(run, inputs=input_files(run))
        own = {str(values[place]) for values in seeds if values[place] is not None}
        is_watched = run.unseen is not None or bool(run.inputs)
        members[row] = _Repeat(row, run, own, is_finished and is_watched)
    return members


def _split_group(members: list[_Repeat]) -> tuple[list[list[int]], set[str]]:
    """Splits a group by its runs' inputs. Returns each part's rows, and the files that differ.

    A run whose inputs are partly unknown joins a part only if that is the only one that it agrees with.
    """
    for member, run in zip(members, with_subsets([each.run for each in members])):
        member.files = compared_inputs(run)
    _replace_caches_by_sources(members)
    contents = _input_digests(members)
    optional = {name for each in contents for name in each if name.endswith(f"({EVALUATION})")}
    alike: dict[object, tuple[dict[str, str | None], bool, list[int]]] = {}
    for member, own in zip(members, contents):
        key = frozenset(own.items()), member.is_complete
        alike.setdefault(key, (own, member.is_complete, []))[2].append(member.row)

    def fits(own: Mapping[str, str | None], is_complete: bool, part: Mapping[str, str | None]) -> bool:
        lacking = own.keys() ^ part.keys() if is_complete else own.keys() - part.keys()
        shared = ((own[name], part[name]) for name in own.keys() & part.keys())
        return lacking <= optional and all(
            mine == theirs or None in (mine, theirs) for mine, theirs in shared
        )

    parts: list[tuple[dict[str, str | None], list[int]]] = []
    for own, is_complete, rows in sorted(
        alike.values(), key=lambda each: (not each[1], -sum(map(bool, each[0].values())))
    ):
        is_exact = is_complete and all(own.values()) and not optional
        fitting = [] if is_exact else [part for part in parts if fits(own, is_complete, part[0])]
        if len(fitting) == 1:
            fitting[0][0].update({name: content for name, content in own.items() if content})
            fitting[0][1].extend(rows)
        else:
            parts.append((dict(own), rows))
    names = {name for own, _ in parts for name in own}
    versions = {
        name: {own.get(name, None if name in optional else "") for own, _ in parts} - {None} for name in names
    }
    return [sorted(rows) for _, rows in parts], {name for name in names if len(versions[name]) > 1}


def _replace_caches_by_sources(members: list[_Repeat]) -> None:
    """Replaces an input that another seed's run wrote, such as a cache, by the inputs of that run."""
    writers = {
        each.digest: member
        for member in members
        for each in member.run.artifacts
        if each.digest and all(each.digest != file.digest for file in member.files.values())  # No mere copy.
    }
    for member in members:
        for name, file in list(member.files.items()):
            writer = writers.get(file.digest or "")
            if writer and writer.seeds != member.seeds:
                del member.files[name]
                member.files = {**writer.files, **member.files}


def _input_digests(members: list[_Repeat]) -> list[dict[str, str | None]]:
    """Returns each run's digests by file name, with what follows from its seed masked. None is unknown."""
    readers: dict[str, list[_Repeat]] = {}
    for member in members:
        for name in member.files:
            readers.setdefault(name, []).append(member)
    contents: dict[int, dict[str, str | None]] = {member.row: {} for member in members}
    first_names: dict[str, str] = {}
    for name, its_readers in readers.items():
        is_common = len(its_readers) == len(members)
        has_sizes = len({each.files[name].size for each in its_readers} - {None}) > 1
        has_versions = has_sizes or len({each.files[name].digest for each in its_readers} - {None}) > 1
        is_of_one_seed = all(each.seeds == its_readers[0].seeds for each in its_readers)
        key = name
        if is_of_one_seed and not is_common and not has_versions:
            key = _mask_seed(name, its_readers[0].seeds)
        for member in its_readers:
            file = member.files[name]
            # Without a digest, the size may still tell two versions apart.
            content = key if key != name else file.digest or (f"{file.size} bytes" if has_sizes else None)
            if file.role == CONFIG and (has_versions or not is_common):
                content = _masked_config_text(member, file) or content
            may_have_moved = not is_common and file.role != EVALUATION
            contents[member.row][
                first_names.setdefault(content, key) if content and may_have_moved else key
            ] = content
    return list(contents.values())


def _mask_seed(text: str, seeds: Collection[str]) -> str:
    """Masks the seed in `split_s1` and `data_42`, but not in `data_1` or `fold1`, which may be other data."""

    def masked(found: re.Match[str]) -> str:
        marker, number = found[1] or "", found[2].lstrip("0") or "0"
        is_seeds = number in seeds and (marker or len(number) > 1) and not _PART_OF_DATA.match(marker)
        return f"{marker}<seed>" if is_seeds else found[0]

    return _NUMBER.sub(masked, text)


def _masked_config_text(member: _Repeat, file: Artifact) -> str | None:
    """Returns a config file's text from the snapshot, without the seed, the run's name and its outputs."""

    def masked(found: re.Match[str]) -> str:
        key, value = found.groups()
        if PER_RUN_KEY.fullmatch(key) or is_output(value, key, member.run):
            return key
        return found[0] if value.replace(".", "").isdigit() else f"{key}={_mask_seed(value, member.seeds)}"

    with contextlib.suppress(LineageError, OSError):
        if snapshot := read_snapshot(member.run):
            for each in snapshot.files:
                if os.path.normpath(os.path.join(snapshot.folder, each.name)) == file.path:
                    return _CONFIG_ENTRY.sub(masked, each.text)
    return None
