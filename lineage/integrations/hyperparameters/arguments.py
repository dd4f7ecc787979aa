"""Keeps what argparse, click, Fire and Hydra have given to the script."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Hashable, Sequence
from types import FrameType
from typing import Any, NamedTuple

from lineage.integrations.patching import Hook

_MAX_RESULTS = 1000


class Parsed(NamedTuple):
    values: Any
    """A dict, or the object that the script got and may change."""
    asked_by: str | None
    """The file that called the parser, where that may be a library which has options of its own."""
    is_partial: bool
    """It is one of several commands in a row, which need not have the same options."""


results: dict[Hashable, list[Parsed]] = {}
"""By the place where they were parsed. A sweep has several results of one place."""
options: list[tuple[Sequence[str], Any]] = []
"""All names of each option, with its value. One of them may show that the value is a secret."""
defaults: dict[str, Any] = {}
"""The default of each option of argparse's, which the script may have taken from a config file."""


def in_argparse(hook: Hook) -> None:
    """Keeps what argparse returned."""

    def parse(original: Any, parser: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(parser, *args, **kwargs)
        hook.guarded(_store_argparse_namespace)(parser, result[0], sys._getframe(2))
        return result

    hook.wrap(sys.modules["argparse"].ArgumentParser, "parse_known_args", parse)


def _store_argparse_namespace(parser: Any, namespace: Any, caller: FrameType) -> None:
    for action in parser._actions:
        _add_option([*action.option_strings, action.dest], getattr(namespace, action.dest, None))
    for name in getattr(namespace, "__dict__", ()):
        default = parser.get_default(name)
        defaults[name] = list(default) if type(default) is list else default
    while caller.f_globals.get("__name__") == "argparse" and caller.f_back:
        caller = caller.f_back
    if hasattr(parser, "dataclass_types") and caller.f_code.co_name == "parse_args_into_dataclasses":
        # Hugging Face's parser is about to empty the namespace, and a Trainer logs its own arguments.
        logged = _training_argument_names(parser.dataclass_types)
        namespace = {name: value for name, value in vars(namespace).items() if name not in logged}
        caller = caller.f_back or caller
    if caller.f_globals is not globals():  # A subcommand's parser gives its results to the outer one.
        _add_result((caller.f_code.co_filename, caller.f_lineno), namespace, caller.f_code.co_filename)


def _training_argument_names(kinds: Sequence[type]) -> set[str]:
    """Returns the fields that these dataclasses have from a library's `TrainingArguments`."""
    bases = {each.__name__: each for kind in kinds for each in kind.__mro__}  # The most basic one wins.
    return set(getattr(bases.get("TrainingArguments"), "__dataclass_fields__", ()))


def in_click(hook: Hook) -> None:
    """Keeps what click gives to a command, and to the groups above it."""
    click = sys.modules["click"]

    def enter(original: Any, context: Any) -> Any:
        """Click enters a context to parse, when it is empty, and again around the command's function."""
        if context.params or not context.command.params:
            hook.guarded(_store_click_params)(context)
        return original(context)

    def invoke(original: Any, context: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(context, *args, **kwargs)
        finally:
            if args and isinstance(args[0], click.Command):  # The calling command's options hold again.
                hook.guarded(_store_click_params)(context)

    hook.wrap(click.Context, "__enter__", enter)
    hook.wrap(click.Context, "invoke", invoke)


def _store_click_params(context: Any) -> None:
    values: dict[str, Any] = {}
    while context:
        values = context.params | values
        for option in context.command.params:
            names = [*option.opts, *["password"] * getattr(option, "hide_input", False)]
            _add_option(names, context.params.get(option.name))
        context = context.parent
    _add_result("click", values, is_partial=True)


def in_fire(hook: Hook) -> None:
    """Keeps the arguments, and the defaults, with which Fire calls a function or makes an object."""

    def make_parser(original: Any, function: Any, metadata: Any) -> Any:
        def parse(words: list[str]) -> Any:
            result = original(function, metadata)(words)
            hook.guarded(_store_fire_arguments)(function, *result[0])
            return result

        return parse

    hook.wrap(sys.modules["fire.core"], "_MakeParseFn", make_parser)


def _store_fire_arguments(function: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    if inspect.isbuiltin(function):  # Fire also calls methods of a result, as in `train - upper`.
        return
    signature = inspect.signature(function)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    values: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        values |= value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    _add_result(("fire", inspect.isclass(function)), values, is_partial=True)


def in_hydra(hook: Hook) -> None:
    """Keeps the config that Hydra has composed for a job."""

    def on_job_start(original: Any, callbacks: Any, config: Any, **others: Any) -> Any:
        hook.guarded(_store_hydra_config)(config)
        return original(callbacks, config, **others)

    hook.wrap(sys.modules["hydra._internal.callbacks"].Callbacks, "on_job_start", on_job_start)


def _store_hydra_config(config: Any) -> None:
    from lineage.integrations.hyperparameters.config_files import ignore_files_read_so_far
    from lineage.settings_objects import members_of
    from lineage.values import plain

    values = {name: value for name, value in (members_of(config) or {}).items() if name != "hydra"}
    _add_result("hydra", plain(values, paths=True))
    ignore_files_read_so_far()  # They are parts of this config, or of another job's.


def _add_result(
    place: Hashable, values: Any, asked_by: str | None = None, *, is_partial: bool = False
) -> None:
    """Stores what a parser returned, after the earlier results of the same place."""
    results[place] = [*results.pop(place, [])[-_MAX_RESULTS:], Parsed(values, asked_by, is_partial)]


def _add_option(names: Sequence[str], value: Any) -> None:
    """Stores an option's names and value, so that a secret can be recognised by any of the names."""
    options[:] = [*options[-_MAX_RESULTS:], (names, value)]
