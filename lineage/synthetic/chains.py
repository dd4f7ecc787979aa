"""The `pipeline` scenario: steps and trainings that are joined by files, from raw data to predictions."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lineage.run import Artifact, Checkpoint, Code, Dataset, Failure, Source, Status
from lineage.synthetic.recipe import Recipe
from lineage.synthetic.seeding import SeededRandom, Slot, digest
from lineage.synthetic.simulation import Fake, blank_run, simulate

ROUND_SIZE = 10
_STEP_SECONDS = 40
_RECORD_FILES = 4


def make_chain(recipe: Recipe, slots: Sequence[Slot]) -> Iterator[Fake]:
    """Yields one project's runs, in the order in which they ran."""
    waiting, project = iter(slots), f"/home/user/project-{slots[0].number}"

    def step(case: str, command: str, reads: Sequence[Artifact], writes: Sequence[str], **facts: Any) -> Fake:
        return _fake_step(next(waiting), project, command, reads, writes, facts).with_answers(case=case)

    def training(case: str) -> Fake:
        fake = simulate(recipe, next(waiting), status=Status.COMPLETED, checkpoints=3)
        return _with_datasets(fake, records, test).with_answers(case=case)

    path = f"{project}/raw/survey.csv"
    raw = Artifact(path, size=len(path), digest=digest(path))
    yield (clean := step("clean", "python clean.py raw/survey.csv", [raw], ["data/clean.csv"]))
    splits = ["data/train.npy", "data/test.npy"]
    yield (split := step("split", "python split.py --test 0.2", clean.run.artifacts, splits))
    train, test = split.run.artifacts
    yield (written := step("folder", "python records.py", [train], ["data/records"], files=_RECORD_FILES))
    (records,) = written.run.artifacts
    yield (trained := training("training"))

    saved = trained.training.checkpoints[0]
    command, reads = f"python export.py {saved.path}", [_as_artifact(saved)]
    yield (export := step("export", command, reads, ["out/model.mindir"], weights=saved.weights))
    command = "converter_lite --fmk=MINDIR --modelFile=out/model.mindir --outputFile=out/model"
    converted = step("not-python", command, export.run.artifacts, ["out/model.ms"])
    yield converted.with_run(unseen=("converter_lite is not a Python program",))
    copy = replace(converted.run.artifacts[0], path=f"{project}/deploy/v1.ms")
    yield step("renamed-input", "python predict.py deploy/v1.ms", [copy, test], ["out/predictions.csv"])

    sibling = training("own-export")
    weights = sibling.training.checkpoints[0].weights
    own = _output_artifact(sibling, f"/output/{sibling.run.name}/model.mindir", weights=weights)
    yield sibling.with_run(artifacts=(own,))
    command = "python deduplicate.py data/clean.csv"
    yield (edited := step("edit-in-place", command, clean.run.artifacts, ["data/clean.csv"]))
    failed = step("failed-step", "python split.py --test 20", edited.run.artifacts, [])
    yield failed.with_run(status=Status.FAILED, failures=(Failure("ValueError", "--test must be below 1"),))


def _fake_step(
    slot: Slot, project: str, command: str, reads: Sequence[Artifact], writes: Sequence[str], facts: Any
) -> Fake:
    run, words = blank_run(slot, SeededRandom(slot.key)), tuple(command.split())
    script, started = words[1] if words[0] == "python" else None, run.started or 0
    files = {script: digest(f"{slot.seed}/{script}")} if script else {}
    fake = Fake(run).with_run(
        status=Status.COMPLETED,
        updated=started + _STEP_SECONDS,
        is_step=True,
        unseen=(),
        code=Code(words, project, script, files, working_folder=project),
        inputs=tuple(replace(each, time=started + 1, weights=()) for each in reads),
    )
    return fake.with_run(
        artifacts=tuple(_output_artifact(fake, f"{project}/{name}", **facts) for name in writes)
    )


def _output_artifact(fake: Fake, path: str, **facts: Any) -> Artifact:
    content = f"{fake.run.id}:{posixpath.basename(path)}"
    return Artifact(path, size=len(content), digest=digest(content), time=fake.run.updated, **facts)


def _as_artifact(file: Checkpoint | Source) -> Artifact:
    return Artifact(file.path, size=getattr(file, "size", None), digest=file.digest)


def _with_datasets(fake: Fake, train: Artifact, test: Artifact) -> Fake:
    def dataset(old: Dataset, file: Artifact) -> Dataset:
        return Dataset(old.size, (Source(file.path, digest=file.digest),))

    evaluations = tuple(replace(each, dataset=dataset(each.dataset, test)) for each in fake.run.evaluations)
    fake = fake.with_training(dataset=dataset(fake.training.dataset, train)).with_answers(pipeline=None)
    return fake.with_run(evaluations=evaluations, unseen=())


def with_links(fakes: Sequence[Fake]) -> Iterator[Fake]:
    """Adds each run's ancestors and each file's impact, among these runs of one round.

    Each content is written once, so equal digests tell all. No code that answers queries is used.
    """
    reads = {fake.run.name: _files_read(fake) for fake in fakes}
    writers = {file.digest: fake.run.name for fake in fakes for file in fake.run.artifacts}
    writers.update((file.digest, fake.run.name) for fake in fakes for file in fake.training.checkpoints)
    upstream: dict[str, list[Artifact]] = {}
    for name, files in reads.items():
        inherited = [each for file in files for each in upstream.get(writers.get(file.digest, ""), ())]
        upstream[name] = [*inherited, *files]

    def described(file: Artifact) -> dict[str, Any]:
        impact = [name for name, files in upstream.items() if file.digest in {each.digest for each in files}]
        return {"path": file.path, "digest": file.digest, "impact": impact}

    for fake in fakes:
        files = upstream[fake.run.name]
        yield fake.with_answers(
            kind="step" if fake.run.is_step else "training",
            inputs=[
                {"role": each.role, **described(each), "run": writers.get(each.digest)}
                for each in reads[fake.run.name]
            ],
            artifacts=list(map(described, fake.run.artifacts)),
            ancestors=[name for name in reads if name in {writers.get(each.digest) for each in files}],
            sources=sorted({each.path for each in files if each.digest not in writers}),
        )


def _files_read(fake: Fake) -> list[Artifact]:
    datasets = [
        ("data", fake.training.dataset),
        *(("evaluation", each.dataset) for each in fake.run.evaluations),
    ]
    data = [replace(_as_artifact(each), role=role) for role, dataset in datasets for each in dataset.sources]
    return [*data, *fake.run.inputs]
