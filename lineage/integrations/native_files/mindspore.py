"""MindRecord, MindSpore's own dataset readers, and the few other files that it opens in C++."""

from __future__ import annotations

import os
from typing import Any

from lineage.integrations.mindspore.describe.datasets import other_shards, sources_of
from lineage.integrations.native_files import reporting
from lineage.integrations.native_files.reporting import (
    READ,
    UPDATE,
    WRITE,
    Argument,
    report_all_as_read,
    watch,
)
from lineage.integrations.patching import Hook


def install(hook: Hook) -> None:
    from mindspore.dataset import text

    pipelines = {"Dataset.parse_tree": _report_pipeline_sources, "Dataset.save": _report_dataset_save}
    watch(hook, "mindspore.dataset", pipelines)
    records: dict[str, Any] = {
        "FileWriter.write_raw_data": _report_mindrecord_write,
        "FileWriter.commit": _report_mindrecord_write,
        "FileWriter.init_append": _report_mindrecord_append,
        "FileReader.__init__": _report_mindrecord_read,
        "MindPage.__init__": _report_mindrecord_read,
    }
    watch(hook, "mindspore.mindrecord", records)
    for name in ("Vocab", "Vectors", "GloVe", "FastText", "CharNGram", "SentencePieceVocab"):
        _watch_from_file(hook, getattr(text, name))
    for name in ("JiebaTokenizer", "SentencePieceTokenizer"):
        watch(hook, "mindspore.dataset.text", {f"{name}.__init__": report_all_as_read})
    readers = dict.fromkeys(("read_file", "read_image", "read_video"), Argument(0, "filename"))
    writers = dict.fromkeys(("write_file", "write_jpeg", "write_png"), Argument(0, "filename", WRITE))
    watch(hook, "mindspore.dataset.vision.utils", {**readers, **writers})
    loaders = dict.fromkeys(("load_mindir", "_decrypt"), Argument(0, "file_name"))
    watch(hook, "mindspore.train.serialization", {**loaders, "_save_air": _report_air_export})
    reporting.mark_as_covered(hook, "mindspore")


def _report_pipeline_sources(node: Any, *_: Any, **__: Any) -> None:
    """Reports a source stage's files. MindSpore parses each stage when it is about to run."""
    if node.children or hasattr(node, "source"):  # A generator opens its files in Python.
        return
    for source in sources_of(node):
        if os.path.isdir(source.path):
            reporting.report_folder(source.path)
        elif type(node).__name__ == "MindDataset":
            _report_shards([source.path], READ)
        else:
            reporting.report(source.path, READ)
    reporting.report(getattr(node, "schema", None), READ)


def _report_dataset_save(node: Any, file_name: Any = None, num_files: Any = 1, *_: Any, **__: Any) -> None:
    if isinstance(file_name, str) and isinstance(num_files, int) and num_files <= 1000:
        numbered = [f"{file_name}{number}" for number in range(num_files)]
        _report_shards([file_name] if num_files == 1 else numbered, WRITE)


def _report_mindrecord_write(writer: Any, *_: Any, **__: Any) -> None:
    _report_shards(writer._paths, WRITE)


def _report_mindrecord_append(writer: Any, file_name: str, *_: Any, **__: Any) -> None:
    _report_shards(other_shards(file_name) or [file_name], UPDATE)


def _report_mindrecord_read(reader: Any, file_name: Any = None, *_: Any, **__: Any) -> None:
    if isinstance(file_name, (str, list)):
        _report_shards(other_shards(file_name) if isinstance(file_name, str) else file_name, READ)


def _report_shards(paths: list[str], flags: int) -> None:
    """Reports MindRecord files, each with the index beside it."""
    for path in paths:
        reporting.report(path, flags)
        reporting.report(f"{path}.db", flags)


def _watch_from_file(hook: Hook, kind: Any) -> None:
    """Reports the path that a vocabulary's class method `from_file` is given."""
    load, report = kind.from_file.__func__, hook.guarded(report_all_as_read)

    def from_file(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        report(*args[:1], kwargs.get("file_path"))
        return load(cls, *args, **kwargs)

    hook.set(kind, "from_file", classmethod(from_file))


def _report_air_export(network: Any, file_name: str, *_: Any, **__: Any) -> None:
    reporting.report(f"{file_name.removesuffix('.air')}.air", WRITE)
