"""The MindSpore integration: puts all its hooks in place."""

from __future__ import annotations

from lineage.integrations.mindspore.hooks.checkpoints import Files
from lineage.integrations.mindspore.hooks.metrics import Metrics
from lineage.integrations.mindspore.hooks.models import Models
from lineage.integrations.mindspore.hooks.passes import Iterators
from lineage.integrations.mindspore.hooks.trainings import Trainings
from lineage.integrations.mindspore.hooks.updates import Updates
from lineage.integrations.mindspore.hooks.user_calls import UserCalls
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    trainings = Trainings(hook.part("the end of a step"))
    Updates(hook.part("hand-written loops"), trainings)
    Iterators(hook.part("epochs and data"), trainings.passes, trainings.fetching, trainings.ran_out)
    files = Files(hook.part("checkpoints and exported files"), trainings)
    metrics = Metrics(hook.part("the results of Metric objects"), trainings, files)
    user_calls = UserCalls(hook.part("what the script's own Recorder left out"), trainings, metrics)
    Models(hook.part("what Model does"), trainings, metrics, user_calls)
