"""`lineage-uploads-<tag>.json`: which of a run's checkpoints and artifacts its uploader has put in a bucket.

It is a file of its own because the uploader may be another process than the recorder, and ends after it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Optional, TypeVar, Union

from lineage.run import Artifact, Checkpoint, Run
from lineage.summary.typed_json import load_entries

Output = Union[Checkpoint, Artifact]
_Output = TypeVar("_Output", Checkpoint, Artifact)


@dataclass(frozen=True)
class Upload:
    path: str
    url: str
    version: str
    """Tells the file from others that had its path before or after it."""
    run: Optional[str] = None
    stamp: str = ""
    """The uploader's own name for the version."""


def outputs_of(run: Run) -> Iterator[Output]:
    """Yields the run's checkpoints and then its artifacts, oldest first."""
    yield from run.training.checkpoints if run.training else ()
    yield from run.artifacts


def version_of(output: Output) -> str:
    """Tells apart the files that had one path. A digest would not do: it comes later, or never."""
    if isinstance(output, Checkpoint):
        return f"{output.size} bytes at epoch {output.epoch}, step {output.step}"
    return f"{output.size} bytes at {output.time}"


def with_uploads(run: Run, content: bytes) -> Run:
    """Returns the run with the `url` of each output that the file lists. Raises DamageError."""
    uploads = load_entries(Upload, content)
    urls = {(each.path, each.version): each.url for each in uploads if each.run == run.id}
    if not urls:
        return run

    def located(outputs: tuple[_Output, ...]) -> tuple[_Output, ...]:
        # A resumed job may write the same step to the same path again.
        latest = {(each.path, version_of(each)): index for index, each in enumerate(outputs)}
        found = {index: urls[key] for key, index in latest.items() if key in urls}
        return tuple(
            replace(each, url=found[index]) if index in found else each for index, each in enumerate(outputs)
        )

    training = run.training and replace(run.training, checkpoints=located(run.training.checkpoints))
    return replace(run, training=training, artifacts=located(run.artifacts))
