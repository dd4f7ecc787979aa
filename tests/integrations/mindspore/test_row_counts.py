import random

import pytest

from lineage import Recorder, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import ds, np, source, train

pytestmark = pytest.mark.mindspore


def unsized(**options):
    return ds.GeneratorDataset(lambda: iter(tiny.rows()), ["x", "y"], **options)


def zipped():
    return ds.zip((source(10).project(["x"]), source(7).project(["y"])))


def bucketed():
    return source().bucket_batch_by_length(["y"], [1], [3, 2], element_length_function=lambda y: int(y))


# Each with its size, batch size, and the samples of one epoch.
PIPELINES = {
    "short last batch": (lambda: source().batch(4), 10, 4, 10),
    "dropped last batch": (lambda: source().batch(4, drop_remainder=True), 10, 4, 8),
    "take": (lambda: source().take(7).batch(4), 7, 4, 7),
    "take of batches": (lambda: source().batch(4).take(2), 8, 4, 8),
    "skip": (lambda: source().skip(3).batch(4), 7, 4, 7),
    "split": (lambda: source().split([0.7, 0.3], randomize=False)[1].batch(2), 3, 2, 3),
    "concat": (lambda: (source(10) + source(5)).batch(4), 15, 4, 15),
    "concat of batches": (lambda: source(10).batch(4) + source(5).batch(4), 15, 4, 15),
    "zip": (lambda: zipped().batch(4), 7, 4, 7),
    "repeat before batch": (lambda: source().repeat(3).batch(4), 10, 4, 30),
    "repeat after batch": (lambda: source().batch(4).repeat(2), 10, 4, 20),
    "padded": (lambda: source().padded_batch(4, pad_info={"x": ([4], 0)}), 10, 4, 10),
    "bucketed": (bucketed, 10, None, 10),
    "batch size by function": (lambda: source().batch(lambda info: info.get_batch_num() + 1), 10, None, 10),
    "one of four padded shards": (lambda: source(70, num_shards=4, shard_id=3).batch(8), 70, 8, 18),
    "filter, counted as it passes": (lambda: source().filter(lambda y: y > 0, ["y"]).batch(4), 6, 4, 6),
    "unsized, counted as it passes": (lambda: unsized().batch(4), 10, 4, 10),
    "unsized with a dropped batch": (lambda: unsized().batch(4, drop_remainder=True), None, 4, 8),
    "unsized and repeated": (lambda: unsized().repeat(2).batch(4), None, 4, 20),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_the_true_row_count_is_recorded_or_none(tmp_path, name):
    tiny.ms.set_context(mode=tiny.ms.PYNATIVE_MODE)  # Each new batch shape would compile a graph.
    build, *expected = PIPELINES[name]
    training = train(tmp_path, dataset=build()).training
    assert [training.dataset.size, training.batch_size, training.samples] == expected


class Loader:
    def __init__(self, batches):
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


@pytest.mark.parametrize("giving", [list, Loader, lambda batches: lambda: (yield from batches)])
def test_a_generator_of_ready_batches_has_their_sizes(tmp_path, giving):
    batches = [(np.ones((rows, 4), np.float32), np.zeros(rows, np.int32)) for rows in (4, 4, 2)]
    dataset = ds.GeneratorDataset(giving(batches), ["x", "y"], shuffle=False)
    training = train(tmp_path, dataset=dataset).training
    assert (training.dataset.size, training.batch_size, training.samples, training.steps) == (10, 4, 10, 3)


def test_samples_that_only_look_like_batches_have_no_size(tmp_path):
    for shapes in (((3, 8, 8), (3, 8, 8)), ((1, 8, 8), (1,)), ((4,), (4,))):
        with Recorder(tmp_path, raise_exception=True) as run:
            run.describe(
                tiny.Tiny(), dataset=ds.GeneratorDataset([tuple(map(np.ones, shapes))] * 5, ["x", "y"])
            )
        training = read_run(tmp_path).training
        assert (training.dataset.size, training.batch_size) == (None, None)


X, Y = np.ones((10, 4), np.float32), np.zeros(10, np.int32)


@pytest.mark.parametrize(
    ("data", "size"),
    [
        ((X, Y), 10),
        ({"x": X, "y": Y[:, None]}, 10),
        ([{"x": X[:6], "y": Y[:6]}, {"x": X[6:], "y": Y[6:]}], 10),
        ((X, Y[:9]), None),
        ((X.reshape(2, 5, 4), Y.reshape(2, 5)), None),
    ],
)
def test_arrays_have_a_size_where_their_rows_are_certain(tmp_path, data, size):
    with Recorder(tmp_path, raise_exception=True) as run:
        run.describe(tiny.Tiny(), dataset=data)
        run.log_step()
        run.log_metrics({"accuracy": 1}, data)
    run = read_run(tmp_path)
    assert (run.training.dataset.size, run.evaluation.dataset.size) == (size, size)


def test_an_evaluation_of_a_shard_has_the_rows_that_the_shard_delivers(tmp_path):
    recorded, delivered = {}, {}
    for name, dataset in {
        "even": source(64, num_shards=4, shard_id=0),
        "padded": source(70, num_shards=4, shard_id=3),
        "limited": source(70, num_shards=4, shard_id=1, num_samples=5),
        "skipping": source(70, num_shards=3, shard_id=2).skip(2),
    }.items():
        Recorder(tmp_path / name, raise_exception=True).log_metrics({"accuracy": 1}, dataset.batch(4))
        recorded[name] = read_run(tmp_path / name).evaluation.dataset.size
        delivered[name] = sum(1 for _ in dataset.create_tuple_iterator(num_epochs=1))
    assert recorded == delivered == {"even": 16, "padded": 18, "limited": 5, "skipping": 22}


def test_every_branch_of_the_graph_is_recorded(tmp_path):
    pipeline = train(tmp_path, dataset=(zipped() + source(5)).batch(4)).training.dataset.pipeline
    names = [stage.name.removesuffix("Dataset") for stage in pipeline.walk()]
    assert names == ["Generator", "Project", "Generator", "Project", "Zip", "Generator", "Concat", "Batch"]


def test_the_shard_does_not_make_pipelines_differ(tmp_path):
    first, second = (
        train(tmp_path / str(shard), dataset=source(num_shards=2, shard_id=shard).batch(5))
        for shard in (0, 1)
    )
    assert first.training.dataset == second.training.dataset


def random_pipeline(chance):
    """A function from a shard's id to its dataset, and the number of shards."""
    shards, limit = chance.randint(1, 3), chance.choice([None, chance.randint(3, 40)])
    # Shards of one length: after a skip, a shard's padding would stand in for rows that are gone.
    rows = [(np.array([index]),) for index in range(shards * chance.randint(8, 20))]
    before, after = (chance.choices(["take", "skip", "repeat"], k=chance.randint(0, most)) for most in (2, 1))
    stages = [(stage, chance.randint(2, 9)) for stage in (*before, "batch", *after)]

    def build(shard):
        sharding = {"num_shards": shards, "shard_id": shard} if shards > 1 else {}
        dataset = ds.GeneratorDataset(rows, ["id"], shuffle=False, num_samples=limit, **sharding)
        for stage, number in stages:
            dataset = getattr(dataset, stage)(number)
        return dataset

    return build, shards


# Not through Hypothesis, which holds on to every module: MindSpore 2.0 then crashes as Python exits.
def test_a_recorded_size_is_the_number_of_distinct_rows_that_all_shards_deliver(tmp_path):
    recorded, delivered = {}, {}
    for seed in range(80):
        build, shards = random_pipeline(random.Random(seed))
        with Recorder(tmp_path / str(seed), raise_exception=True) as run:
            run.describe(tiny.Tiny(), dataset=build(0))
        if size := read_run(tmp_path / str(seed)).training.dataset.size:
            batches = (
                ids for shard in range(shards) for (ids,) in build(shard).create_tuple_iterator(num_epochs=1)
            )
            recorded[seed], delivered[seed] = (
                size,
                len({int(each) for ids in batches for each in ids.asnumpy().ravel()}),
            )
    assert recorded == delivered
    assert len(recorded) > 50


@pytest.mark.parametrize("last_step", [37, 101, 140])
def test_steps_that_were_only_counted_down_are_all_on_record(tmp_path, last_step):
    losses, callback = tiny.Losses(), tiny.TrainLineage(tmp_path, True)

    def save_and_fail(run_context):
        callback.recorder.log_checkpoint(__file__)
        raise MemoryError

    callbacks = [callback, losses, tiny.saver(tmp_path, every=30), tiny.at(step=last_step, do=save_and_fail)]
    with pytest.raises(MemoryError):
        tiny.model().train(2, tiny.data(401), callbacks, dataset_sink_mode=False)
    training = read_run(tmp_path).training
    assert (training.steps, training.samples) == (last_step, 4 * last_step - 3 * (last_step >= 101))
    assert [each.step for each in training.checkpoints] == [*range(30, last_step, 30), last_step]
    assert np.float32(training.loss) == np.float32(losses.seen[-1])
