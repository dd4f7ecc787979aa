"""The `lineage_runs` fixture. pytest imports this at every start, so the generator loads only when used."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest


@pytest.fixture(scope="session")
def lineage_runs(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., tuple[Path, dict[str, Any]]]:
    """Makes fake runs: `folder, manifest = lineage_runs(50, scenario="sweep")`.

    Takes the options of `lineage.synthetic.generate`. The seed is 0 unless given. Each call has a new folder.
    """
    from lineage.synthetic.generation import generate

    def make(runs: int | None = None, *, seed: int = 0, **options: Any) -> tuple[Path, dict[str, Any]]:
        folder = tmp_path_factory.mktemp("lineage-runs")
        return folder, json.loads(generate(folder, runs, seed=seed, **options).read_bytes())

    return make
