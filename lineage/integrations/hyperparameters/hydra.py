"""Keeps the config that Hydra has composed for a job."""

from __future__ import annotations

import sys
from typing import Any

from lineage.integrations.hyperparameters.arguments import add_result
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    def on_job_start(original: Any, callbacks: Any, config: Any, **others: Any) -> Any:
        hook.guarded(_store_config)(config)
        return original(callbacks, config, **others)

    hook.wrap(sys.modules["hydra._internal.callbacks"].Callbacks, "on_job_start", on_job_start)


def _store_config(config: Any) -> None:
    from lineage.integrations.hyperparameters.config_files import ignore_files_read_so_far
    from lineage.settings_objects import members_of
    from lineage.values import plain

    values = {name: value for name, value in (members_of(config) or {}).items() if name != "hydra"}
    add_result("hydra", plain(values, paths=True))
    ignore_files_read_so_far()  # They are parts of this config, or of another job's.
