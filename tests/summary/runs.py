"""A strategy for any run that a writer can make."""

from pathlib import Path

from hypothesis import strategies as st

from lineage import run as types


def maybe(strategy):
    return st.none() | strategy


def few(strategy, most=2):
    return st.lists(strategy, max_size=most).map(tuple)


texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=6)
counts = st.integers(0, 2**70)
times = st.floats(1, 4e9)
scalars = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | texts


def mappings(leaves):
    nested = st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
        max_leaves=4,
    )
    return st.dictionaries(texts, nested, max_size=3)


values = mappings(scalars)
operations = st.builds(types.Operation, texts, values)
stage_names = st.sampled_from(["MapDataset", "BatchDataset", "ZipDataset"])
stages = st.recursive(
    st.builds(types.Stage, stage_names, values, sampler=maybe(operations)),
    lambda inner: st.builds(types.Stage, stage_names, values, few(operations), children=few(inner)),
    max_leaves=2,
)
sources = st.builds(types.Source, texts, maybe(texts), maybe(texts), maybe(texts))
datasets = st.builds(types.Dataset, maybe(counts), few(sources), maybe(stages))
checkpoints = st.builds(
    types.Checkpoint,
    texts,
    maybe(counts),
    maybe(texts),
    weights=few(texts),
    rotated=st.booleans(),
    members=st.dictionaries(texts, texts, max_size=2),
    hub_name=maybe(texts),
    revision=maybe(texts),
)
artifacts = st.builds(types.Artifact, texts, maybe(texts), files=maybe(counts), weights=few(texts))
trainings = st.builds(
    types.Training,
    network=maybe(texts),
    optimizer=maybe(texts),
    learning_rate=maybe(st.floats()),
    optimizer_settings=values,
    parameter_groups=few(st.builds(types.ParameterGroup, maybe(st.floats()), maybe(texts))),
    epoch=maybe(counts),
    loss=maybe(st.floats()),
    batch_size=maybe(counts),
    sink_mode=maybe(st.booleans()),
    dataset=datasets,
    model_path=maybe(texts),
    model_size=maybe(counts),
    checkpoints=few(checkpoints),
    parent=maybe(checkpoints),
    initial_weights=few(texts),
    model_epochs=maybe(counts),
)
evaluations = st.builds(
    types.Evaluation, values, datasets, maybe(times), maybe(counts), other_weights=st.booleans()
)
runs = st.builds(
    types.Run,
    id=st.just("a1"),
    status=st.sampled_from([each for each in types.Status if each != "running"]),
    started=times,
    updated=times,
    host=maybe(texts),
    synthetic=st.booleans(),
    training=maybe(trainings),
    evaluations=few(evaluations),
    user=mappings(scalars | st.sampled_from([Path("a/b"), Path("/")])),
    code=maybe(
        st.builds(
            types.Code,
            few(texts),
            files=st.dictionaries(texts, texts, max_size=2),
            dirty=maybe(st.booleans()),
        )
    ),
    environment=maybe(st.builds(types.Environment, maybe(texts))),
    inputs=few(artifacts),
    artifacts=few(artifacts),
    is_step=st.booleans(),
    unseen=maybe(few(texts)),
    resources=maybe(
        st.builds(
            types.Resources,
            maybe(counts),
            maybe(counts),
            maybe(counts),
            maybe(st.floats()),
            maybe(counts),
            maybe(st.floats()),
            maybe(st.floats()),
        )
    ),
    failures=few(st.builds(types.Failure, texts, texts, maybe(counts))),
)
