"""The protobuf messages, built at run time.

Generated `_pb2` files are tied to one protobuf version, and we run beside 3.20 and 7 alike. The pool is
private, so MindSpore's own classes are not disturbed. Maps are declared as the repeated entries that they
are on the wire, because protobuf orders real maps differently in each process. Text is declared as bytes,
because versions disagree on what to do with invalid UTF-8.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import google.protobuf

_IMPLEMENTATION = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"


def _mindspore_needs_pure_python() -> bool:
    """Detects MindSpore up to 2.7, whose generated code needs protobuf's pure Python backend from 4 on."""
    if "mindspore" in sys.modules or _IMPLEMENTATION in os.environ or google.protobuf.__version__[:2] == "3.":
        return False
    spec = importlib.util.find_spec("mindspore")
    generated = Path(spec.origin).parent / "train/checkpoint_pb2.py" if spec and spec.origin else None
    return bool(generated and generated.is_file() and b".FieldDescriptor(" in generated.read_bytes())


# The first import chooses for the whole process, so we choose as MindSpore would if it came first.
if _mindspore_needs_pure_python():
    os.environ[_IMPLEMENTATION] = "python"
    importlib.import_module("google.protobuf.internal.api_implementation")
    del os.environ[_IMPLEMENTATION]

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # noqa: E402

# Field name: (number, type). A type that ends in [] is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "LineageEvent": {
        "wall_time": (1, "double"),
        "version": (3, "bytes"),
        "train_lineage": (6, "TrainLineage"),
        "evaluation_lineage": (7, "EvaluationLineage"),
        "dataset_graph": (9, "DatasetGraph"),
        "user_defined_info": (10, "UserDefinedInfo"),
        "extension": (1000, "bytes"),
        "padding": (1001, "bytes"),
    },
    "ExtensionOnly": {"extension": (1000, "bytes")},
    "TrainLineage": {
        "hyper_parameters": (1, "HyperParameters"),
        "train_dataset": (2, "Dataset"),
        "algorithm": (3, "Algorithm"),
        "model": (4, "Model"),
    },
    "HyperParameters": {
        "optimizer": (1, "bytes"),
        "learning_rate": (2, "float"),
        "loss_function": (3, "bytes"),
        "epoch": (4, "int32"),
        "parallel_mode": (5, "bytes"),
        "device_num": (6, "int32"),
        "batch_size": (8, "int32"),
    },
    "Dataset": {"path": (1, "bytes"), "size": (2, "int32")},
    "Algorithm": {"network": (1, "bytes"), "loss": (2, "float")},
    "Model": {"path": (3, "bytes"), "size": (4, "int64")},
    "EvaluationLineage": {"metric": (2, "bytes"), "valid_dataset": (3, "Dataset")},
    "UserDefinedInfo": {
        "user_info": (1, "UserDefinedInfo[]"),
        "map_dict": (2, "DictEntry[]"),
        "map_int32": (3, "IntEntry[]"),
        "map_str": (4, "TextEntry[]"),
        "map_double": (5, "DoubleEntry[]"),
    },
    "DatasetGraph": {
        "children": (1, "DatasetGraph[]"),
        "parameter": (2, "Parameters"),
        "operations": (3, "Operation[]"),
        "sampler": (4, "Operation"),
    },
    "Operation": {"parameter": (1, "Parameters"), "size": (2, "int32[]"), "weights": (3, "float[]")},
    "Parameters": {
        "texts": (1, "TextEntry[]"),
        "lists": (2, "ListEntry[]"),
        "bools": (3, "BoolEntry[]"),
        "ints": (4, "IntEntry[]"),
        "doubles": (5, "DoubleEntry[]"),
    },
    "TextList": {"items": (1, "bytes[]")},
    "TextEntry": {"key": (1, "bytes"), "value": (2, "bytes")},
    "ListEntry": {"key": (1, "bytes"), "value": (2, "TextList")},
    "BoolEntry": {"key": (1, "bytes"), "value": (2, "bool")},
    "IntEntry": {"key": (1, "bytes"), "value": (2, "int32")},
    "DoubleEntry": {"key": (1, "bytes"), "value": (2, "double")},
    "DictEntry": {"key": (1, "bytes"), "value": (2, "UserDefinedInfo")},
    "CurveEvent": {
        "wall_time": (1, "double"),
        "step": (2, "int64"),
        "version": (3, "bytes"),
        "summary": (5, "Summary"),
        "not_finite": (1000, "Scalar[]"),
    },
    "Summary": {"value": (1, "Scalar[]")},
    "Scalar": {"tag": (1, "bytes"), "scalar_value": (3, "float")},
}


def message_classes(messages: dict[str, dict[str, tuple[int, str]]], *names: str) -> list[Any]:
    """Builds the named message classes from a table like `_MESSAGES`, in a pool of their own."""
    file = descriptor_pb2.FileDescriptorProto(name="mindlineage.proto", package="mindlineage")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            if kind in messages:
                field.type, field.type_name = field.TYPE_MESSAGE, f".mindlineage.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    factory: Any = message_factory
    class_of = getattr(factory, "GetMessageClass", None) or factory.MessageFactory(pool).GetPrototype
    return [class_of(pool.FindMessageTypeByName(f"mindlineage.{name}")) for name in names]


LineageEvent, ExtensionOnly, CurveEvent = message_classes(
    _MESSAGES, "LineageEvent", "ExtensionOnly", "CurveEvent"
)


def to_wire(text: str) -> bytes:
    """Encodes text for a bytes field, replacing what UTF-8 cannot hold."""
    return text.encode("utf-8", "replace")


def from_wire(data: bytes) -> str:
    """Decodes a bytes field, replacing invalid UTF-8."""
    return data.decode("utf-8", "replace")
