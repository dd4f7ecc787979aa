"""The hooks on saving, loading and exporting, and which run the weights in a file come from."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, cast

import mindspore
from mindspore.train import serialization

from lineage.integrations.mindspore.describe.networks import cells_in, is_optimizer
from lineage.integrations.mindspore.describe.training import evaluated
from lineage.integrations.mindspore.hooks.loads import Loads
from lineage.integrations.mindspore.hooks.networks import parameter_ids
from lineage.integrations.mindspore.hooks.trainings import DetectedRun, Trainings
from lineage.integrations.mindspore.hooks.untrained import Bystanders
from lineage.integrations.patching import Hook
from lineage.integrations.saving import NetworkRun, run_of
from lineage.recording.active import active
from lineage.recording.events import Event, flag, thread
from lineage.recording.folders import writer_of
from lineage.recording.run_context import Recording

Arguments = dict[str, Any]
_LEFT_OUT = "a file of a network that no run trained is not among the {}s"


class Files:
    def __init__(self, hook: Hook, trainings: Trainings) -> None:
        self._hook, self._trainings, self._loads = hook, trainings, Loads(trainings)
        trainings.find_parent = hook.guarded(self._loads.parent_of)
        hook.on(Event.RUN_STARTED, self._loads.give_inputs)
        hook.on(Event.OPTIMIZER_JOINED, self._loads.correct_helpers)
        with hook.installing():
            self._bystanders = Bystanders(hook)
            export = self._patch_with(self._log_pending_first, self._after_export, is_muted=True)
            hook.wrap_functions(
                serialization,
                {
                    "save_checkpoint": self._patch_with(self._before_save, self._after_save),
                    "load_checkpoint": self._patch_with(self._log_pending_first, self._after_load),
                    "load_param_into_net": self._patch_with(
                        self._before_load_into_net, self._after_load_into_net
                    ),
                    "export": export,
                },
            )
            distributed = self._patch_with(
                self._before_load_into_net, self._after_distributed_load, is_muted=True
            )
            for name in ("mindspore.parallel.checkpoint_transform", serialization.__name__):
                if hasattr(module := sys.modules.get(name), "load_distributed_checkpoint"):
                    hook.wrap_functions(module, {"load_distributed_checkpoint": distributed})
            # Older versions lack these two.
            if hasattr(mindspore.nn.Cell, "load_state_dict"):
                hook.wrap(
                    mindspore.nn.Cell,
                    "load_state_dict",
                    self._patch_with(self._before_load_into_net, self._after_load_into_net),
                )
            if hasattr(mindspore, "onnx"):
                hook.wrap_functions(mindspore.onnx, {"export": export})

    def _patch_with(
        self, before: Callable[[Arguments], None], after: Callable[..., None], *, is_muted: bool = False
    ) -> Callable[..., Any]:
        """Returns a patch that calls `before` with a call's arguments, and `after` with its result too."""
        before, after = self._hook.guarded(before), self._hook.guarded(after)

        def around(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            given = None
            with contextlib.suppress(TypeError):  # MindSpore says what is wrong with the call.
                given = (
                    None if thread.is_muted else inspect.signature(original).bind(*args, **kwargs).arguments
                )
            if given is None:
                return original(*args, **kwargs)
            before(given)
            with flag("is_muted") if is_muted else contextlib.nullcontext():
                result = original(*args, **kwargs)
            after(given, result)
            return result

        return around

    def _log_pending_first(self, given: Arguments) -> None:
        self._trainings.flush()

    def _before_save(self, given: Arguments) -> None:
        """Finds the owner first, since saving initialises the weights that were never used."""
        self._trainings.flush()
        if loop := self._trainings.loop_of_this_thread():
            loop.check_for_manual_updates()
        given["owner"] = self._owner_of(given["save_obj"], join=False)

    def _after_save(self, given: Arguments, _: Any) -> None:
        path, ending = os.path.abspath(given["ckpt_file_name"]), given.get("format", "ckpt")
        if not (path.endswith(f".{ending}") or (os.path.isfile(path) and path.endswith(ending))):
            path = f"{path}.{ending}"
        training = given.get("owner")
        self._loads.writers.pop(os.path.realpath(path), None)
        if training and (isinstance(training, NetworkRun) or training.has_trained):
            if isinstance(training, DetectedRun):
                self._loads.writers[os.path.realpath(path)] = training
            training.recording.log_checkpoint(path, is_here=_is_of_last_step(given, training))

    def _after_load(self, given: Arguments, tensors: dict[str, Any]) -> None:
        if isinstance(name := given["ckpt_file_name"], (str, os.PathLike)):  # It may be a BytesIO.
            path = os.path.abspath(name)
            load = self._loads.add(
                path if os.path.exists(path) else f"{path}.{given.get('format', 'ckpt')}", tensors
            )
            if given.get("net") is not None:
                self._loads.went_into(given["net"], [load])

    def _after_distributed_load(self, given: Arguments, _: Any) -> None:
        names = given.get("checkpoint_filenames") or [given.get("unified_safetensors_dir")]
        loads = [self._loads.add(os.path.abspath(name), {}) for name in filter(None, names)]
        if given["network"] is not None:
            self._loads.went_into(given["network"], loads)

    def _before_load_into_net(self, given: Arguments) -> None:
        self._trainings.flush()
        self._trainings.weight_loads += 1
        self._trainings.here.run_since_load.clear()
        if loop := self._trainings.loop_of_this_thread():
            loop.check_for_manual_updates()
            loop.manual_updates.note_load()

    def _after_load_into_net(self, given: Arguments, result: Any) -> None:
        network, tensors, *_ = given.values()
        self._loads.given(network, tensors, result[0] if isinstance(result, tuple) else result or ())

    def _after_export(self, given: Arguments, _: Any) -> None:
        path, ending = os.path.abspath(given["file_name"]), f".{given.get('file_format', 'onnx').lower()}"
        stem = path.removesuffix(ending)
        # Past 1 GB, a MindIR is a graph with a folder of tensors beside it.
        parts = (
            [stem + ending]
            if os.path.isfile(stem + ending)
            else [f"{stem}_graph{ending}", f"{stem}_variables"]
        )
        if training := self._owner_of(given["net"], join=True):
            is_cell = hasattr(given["net"], "get_parameters")
            weights = evaluated(training.recording.faults, given["net"], None)[1] if is_cell else ()
            for each in filter(os.path.exists, parts):
                training.recording.log_artifact(each, weights=weights)
            if training.is_joined and not training.activity:
                active.announce(training)

    def _owner_of(self, saved: Any, *, join: bool) -> DetectedRun | None:
        """Returns the run behind a network, an optimizer, or a dict or list of tensors."""
        trainings = self._trainings
        if is_optimizer(saved):
            return trainings.training_of([saved])
        if not hasattr(saved, "get_parameters"):
            tensors = _tensors_in(saved)
            if (saved := self._bystanders.layers_with(tensors)) is None:
                # They are those of another file, or copies such as the best weights so far.
                loads = self._loads.holding(tensors)
                return loads[-1].writer if loads else trainings.current
        training = self.training_behind(saved, join=join)
        if isinstance(training, DetectedRun) and self._is_unrelated_network(saved, training):
            kind = "artifact" if join else "checkpoint"
            active.hint(_LEFT_OUT.format(kind), f"log_{kind}(path)")
            return None
        return training

    def _is_unrelated_network(self, network: Any, training: DetectedRun) -> bool:
        """Returns whether it has no weights of this run, as another fold's network has none."""
        if training.is_joined or training.is_in_model or not training.has_trained or training.holds(network):
            return False
        if load := self._loads.last_into(network):
            got_ours = load.writer is training
        else:
            got_ours = not parameter_ids([network]).isdisjoint(parameter_ids(self._loads.filled))
        is_later = network.create_time > training.stepped_at * 1e9
        return not got_ours and (is_later or self._bystanders.is_unchanged(network))

    def training_behind(self, network: Any, *, join: bool = True) -> DetectedRun | None:
        """Returns the training that made a network's weights. With `join`, it may be another process's."""
        trainings = self._trainings
        has_weights = network is not None and bool(parameter_ids([network]))
        if has_weights and isinstance(run := run_of(network), NetworkRun):
            return cast(DetectedRun, run)  # A Trainer's, which takes metrics and files in the same way.
        trained = trainings.holder_of(network) if has_weights else None
        load = self._loads.last_into(network) if has_weights else next(reversed(self._loads.all), None)
        if (
            load
            and not (load.is_claimed and (trained or not has_weights))
            and not (trained and not load.writer)
        ):
            if load.writer is None and join and load.is_unchanged:
                load.writer = self._join_run_that_wrote(load.path)
            if load.writer and (join or not load.writer.is_joined):
                return load.writer
        current = trainings.current
        if current and has_weights and not trained and self._bystanders.is_about_to_train(network, current):
            return None
        return trained or (current if current and not current.is_joined else None)

    def loaded_network_around(self, cell: Any) -> Any:
        """Returns the network that was loaded as a whole, where a script calls only its decoder or so."""
        load = None if cell is None else self._loads.last_into(cell)
        wholes = (each for each in (load.into if load else ()) if any(it is cell for it in cells_in(each)))
        return next(wholes, cell)

    def _join_run_that_wrote(self, path: str) -> DetectedRun | None:
        """Returns another process's run that wrote this checkpoint, for metrics and exports to join."""
        folder = writer_of(path, active.request.base) if active.may_write() else None
        if folder is None:
            return None
        known = next((each for each in self._trainings.all if str(each.recording.folder) == folder), None)
        if known is None:
            active.runs.append(known := DetectedRun(Recording(folder), is_joined=True))
        return known

    @property
    def last_loaded(self) -> str | None:
        return self._loads.all[-1].path if self._loads.all else None


def _tensors_in(saved: Any) -> list[Any]:
    items = saved.values() if isinstance(saved, dict) else saved if isinstance(saved, list) else ()
    return [each.get("data") if isinstance(each, dict) else each for each in items]


def _is_of_last_step(given: Arguments, training: DetectedRun) -> bool:
    """Returns False where the file's weights must tell the step: the best are often saved at the end."""
    saved = given["save_obj"]
    # In `Model` it is as our callbacks have it, also for `ModelCheckpoint`'s `saved_network`.
    if given.get("async_save") or getattr(training, "is_in_model", False) or is_optimizer(saved):
        return True
    ids = parameter_ids([saved]) if hasattr(saved, "get_parameters") else set(map(id, _tensors_in(saved)))
    networks = list(training.networks)
    if ids.isdisjoint(parameter_ids([*networks, *getattr(training, "optimizers", ())])):
        return False
    is_whole = parameter_ids(networks) <= ids and not (given.get("enc_key") or given.get("choice_func"))
    return not (is_whole and evaluated(training.recording.faults, networks, None)[1])
