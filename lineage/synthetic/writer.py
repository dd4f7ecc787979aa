"""`LineageWriter`: fake runs through the API of MindInsight's old test tools."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineage.disk import StrPath, replace_file
from lineage.errors import LineageError
from lineage.run import Run
from lineage.summary.encode import encode_run
from lineage.summary.reader import read_folder
from lineage.summary.run_file import writable_folder
from lineage.synthetic.generation import held_signals, require_free_names, write_runs
from lineage.synthetic.overrides import MODES, Override, overridden, read_override
from lineage.synthetic.plan import chosen_seed, folder_name, make_plan
from lineage.synthetic.recipe import built_in_recipe
from lineage.synthetic.run_files import explain_write_errors, lineage_file, write_folder
from lineage.synthetic.seeding import SeededRandom, Slot
from lineage.synthetic.simulation import evaluate, simulate
from lineage.synthetic.user_files import Entry

_NUMBER_AT_END = re.compile(r"[0-9]{1,15}$")


class LineageWriter:
    """Writes fake runs below `base_dir`, one folder each.

        LineageWriter("runs", seed=1).create_summaries(train_job_num=20)

    `summary_type` lists what `create_summaries` writes, out of "train" and "eval". Overrides are `Metadata`
    keys, "user_defined_info" and "dataset_graph". `seed` holds the seed, also if it was chosen for you.
    """

    def __init__(
        self, base_dir: StrPath, summary_type: Sequence[str] | None = None, *, seed: int | None = None
    ) -> None:
        given = MODES if summary_type is None else summary_type
        entry = Entry(list(given) if isinstance(given, (list, tuple, set)) else [given], "summary_type")
        modes = {each.text(MODES) for each in entry.items()}
        if not modes:
            raise entry.type_error("a list out of 'train' and 'eval'")
        self._mode = modes.pop() if len(modes) == 1 else "both"
        self.seed = chosen_seed(seed)
        self._base = writable_folder(base_dir)

    def create_summaries(
        self,
        train_id_prefix: str = "train_",
        start_id: int = 1,
        train_job_num: int = 1,
        random_mode: bool = True,
        params: Mapping[str, Any] | None = None,
        *,
        scenario: str = "sweep",
        recipe: StrPath | None = None,
        curves: bool = False,
    ) -> None:
        """Writes numbered runs. Raises `LineageError` for a bad option, and if a name is taken.

        `params` looks like `{"./train_1": {"train": {Metadata.loss: 0.3}, "eval": {...}}}`.
        `scenario`, `recipe` and `curves` are as in `lineage fake`.
        """
        plan = make_plan(
            train_job_num,
            seed=self.seed,
            prefix=train_id_prefix,
            start_id=start_id,
            mode=self._mode,
            random=random_mode,
            params=params,
            scenario=scenario,
            recipe=recipe,
            curves=curves,
        )
        with held_signals() as signals, explain_write_errors(writable_folder(self._base)):
            require_free_names(self._base, plan)
            write_runs(self._base, plan, lambda line: None, signals)

    def create_summary_for_one_train(
        self,
        train_id: str,
        mode: str = "train",
        random_mode: bool = True,
        user_defined_params: Mapping[str, Any] | None = None,
    ) -> None:
        """Writes half of a run: "train" or "eval", in either order. Raises `LineageError` if it exists."""
        name = folder_name(str(train_id))
        args = Entry({} if user_defined_params is None else user_defined_params, "user_defined_params")
        override = read_override(Entry(mode, "mode").text(MODES), args)
        half = self._make_half(name, mode, random_mode, override)
        folder = self._base / name
        with held_signals(), explain_write_errors(writable_folder(self._base)):
            try:
                write_folder(folder, [lineage_file(half)])
            except FileExistsError:
                self._add_half(folder, half, mode, random_mode, override)

    def _add_half(self, folder: Path, half: Run, mode: str, random_mode: bool, override: Override) -> None:
        """Joins a training or an evaluation with the other half of its run, which is on disk."""
        other = _read_other_half(folder, mode)
        if other.training and random_mode:  # The metrics follow from it, whichever seed made it.
            rng = SeededRandom(f"{self.seed}/{other.id}/evaluation")
            evaluation = evaluate(built_in_recipe(), other.training, other.updated, rng)
            half = overridden(replace(half, evaluations=(evaluation,)), {mode: override})
        whole = replace(
            other,
            training=other.training or half.training,
            evaluations=other.evaluations or half.evaluations,
            user={**half.user, **other.user, **(override.user or {})},
        )
        replace_file(folder / other.files[0], encode_run(whole))

    def _make_half(self, name: str, mode: str, random_mode: bool, override: Override) -> Run:
        plan = make_plan(0, seed=self.seed, mode=mode, random=random_mode)
        plan = replace(plan, overrides={name: {mode: override}})
        number = _NUMBER_AT_END.search(name)
        slot = Slot(self.seed, name, int(number[0]) if number else 0)
        fake = simulate(plan.recipe, slot) if random_mode else plan.fixed(slot)
        return plan.with_options(fake).run


def _read_other_half(folder: Path, mode: str) -> Run:
    run = read_folder(str(folder), folder.name) if folder.is_dir() else None
    if not run or not run.synthetic or run.warnings or len(run.files) != 1:
        raise LineageError(f"{folder} already exists, and is not half of a fake run; choose another train_id")
    if run.training if mode == "train" else run.evaluations:
        raise LineageError(
            f"{folder} already has mode {mode!r}, which is never overwritten; use another train_id"
        )
    return run
