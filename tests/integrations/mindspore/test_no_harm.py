import contextlib
import tempfile

import pytest

from lineage import LineageError, read_run
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import at, ds, nn, np

from lineage import TrainLineage  # isort: skip

pytestmark = pytest.mark.mindspore

# Everything here draws random numbers or counts its calls, so that one extra call changes the weights.
SEEDED = """
    import hashlib, random
    from PIL import Image
    from mindspore.dataset import vision
    from lineage import EvalLineage, TrainLineage

    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(7)
    random.seed(7)

    class Counting(nn.learning_rate_schedule.LearningRateSchedule):
        def __init__(self):
            super().__init__()
            self.calls = ms.Parameter(ms.Tensor([1.0], ms.float32), requires_grad=False)
        def construct(self, step):
            ms.ops.assign_add(self.calls, ms.Tensor([1.0], ms.float32))
            return 0.1 / self.calls

    def generate():
        for _ in range(12):
            yield np.random.rand(4).astype(np.float32), np.array(random.randrange(3), np.int32)

    seen = []
    def keep(y):
        seen.append(int(y))
        return y > 0

    for index in range(8):
        os.makedirs(f"images/{index % 2}", exist_ok=True)
        pixels = np.random.randint(0, 255, (6, 6, 3), np.uint8)
        Image.fromarray(pixels).save(f"images/{index % 2}/{index}.png")
    images = ds.ImageFolderDataset("images", decode=True, num_parallel_workers=1)
    steps = [vision.RandomCrop(2), vision.Rescale(0.01, 0), lambda image: image[:, :, 0].ravel()]
    images = images.map(steps, "image", num_parallel_workers=1).batch(4)
    generated = ds.GeneratorDataset(generate, ["x", "y"]).filter(keep, ["y"], num_parallel_workers=1).batch(3)

    net = nn.SequentialCell(nn.Dense(4, 6), nn.Dropout(p=0.5), nn.Dense(6, 3))
    groups = [{"params": net[0].trainable_params(), "lr": Counting()}, {"params": net[2].trainable_params()}]
    model = tiny.model(net, nn.Momentum(groups, nn.CosineDecayLR(0.01, 0.1, 10), 0.9))
    recording = sys.argv[1:] == ["record"]
    for dataset in (images, generated):
        model.train(2, dataset, [TrainLineage("run", True)] * recording, dataset_sink_mode=False)
        model.eval(images, [EvalLineage("run", True)] * recording, dataset_sink_mode=False)
    weights = b"".join(each.asnumpy().tobytes() for each in net.get_parameters())
    print("result", hashlib.sha256(weights).hexdigest(), len(seen), random.random(), np.random.rand())
"""


def test_a_seeded_training_ends_with_the_same_bits_with_and_without_the_callbacks(tmp_path):
    results = []
    for arguments in ([], ["record"]):
        done = tiny.run_script(tmp_path, SEEDED, *arguments)
        assert done.returncode == 0, done.stderr
        results.append([line for line in done.stdout.splitlines() if line.startswith("result")])
    assert results[0] == results[1] != []
    assert read_run(tmp_path / "run").training.epoch == 4


def test_digests_and_the_record_survive_forked_data_workers(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/blob").write_bytes(bytes(1 << 24))
    done = tiny.run_script(
        tmp_path,
        """
        class Loader(list):
            pass
        loader = Loader(tiny.rows())
        loader.dataset_dir = "data"
        for _ in range(2):
            rows = ds.GeneratorDataset(loader, ["x", "y"], num_parallel_workers=2)
            tiny.train("run", dataset=rows.batch(4), epochs=2)
        """,
    )
    assert done.returncode == 0, done.stderr
    run = read_run(tmp_path / "run")
    assert [(each.status, each.training.epoch) for each in (*run.earlier, run)] == [("completed", 2)] * 2
    assert run.training.dataset.sources[0].digest


def train_with(callback, *others, dataset=None, model=None):
    losses = tiny.Losses()
    (model or tiny.model()).train(
        3, dataset or tiny.data(), [callback, losses, *others], dataset_sink_mode=False
    )
    return len(losses.seen)


def take_away(folder):
    """In one move, since the recorder's threads may be adding files to it."""
    folder.rename(tempfile.mkdtemp(dir=folder.parent))


def blocking(folder):
    """Puts a file where the folder was, so that no write can succeed, even for root."""

    def do(run_context):
        while not folder.is_file():
            take_away(folder)
            with contextlib.suppress(FileExistsError):  # The recorder has made it again.
                folder.touch(exist_ok=False)

    return at(step=1, do=do)


def test_a_removed_folder_is_made_again(tmp_path, warnings):
    train_with(TrainLineage(tmp_path / "run"), at(step=4, do=lambda _: take_away(tmp_path / "run")))
    assert (read_run(tmp_path / "run").training.epoch, warnings()) == (3, [])


def test_a_folder_that_cannot_be_written_warns_once_and_the_training_goes_on(tmp_path, warnings):
    assert train_with(TrainLineage(tmp_path / "run"), blocking(tmp_path / "run")) == 9
    assert ["cannot record the run's files" in each for each in warnings()] == [True]


def test_raise_exception_makes_a_fault_end_the_training(tmp_path):
    with pytest.raises(LineageError, match="cannot record the run's files"):
        train_with(TrainLineage(tmp_path / "run", raise_exception=True), blocking(tmp_path / "run"))


def test_a_fault_never_takes_the_place_of_the_users_exception(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train_with(
            TrainLineage(tmp_path / "run", True), blocking(tmp_path / "run"), at(step=1, do=lambda _: 1 / 0)
        )


def test_an_object_that_cannot_be_described_costs_only_its_part(tmp_path, warnings):
    class Secretive(nn.Momentum):
        @property
        def defaults(self):
            raise RuntimeError("not telling")

    net = tiny.Tiny()
    model = tiny.model(net, Secretive(net.trainable_params(), 0.1, 0.9))
    train_with(TrainLineage(tmp_path), model=model)
    training = read_run(tmp_path).training
    assert (training.optimizer, training.learning_rate, training.optimizer_settings) == ("Secretive", 0.1, {})
    assert (training.epoch, training.dataset.size) == (3, 10)
    assert ["not telling" in each for each in warnings()] == [True]


def test_describing_a_dataset_runs_none_of_the_users_code(tmp_path):
    calls = []

    def generate():
        calls.append("generator")
        yield (np.zeros(4),)

    def note(x):
        calls.append("function")
        return x

    dataset = ds.GeneratorDataset(generate, ["x"]).map(note).filter(note).batch(lambda info: note(2))
    with TrainLineage(tmp_path, True).recorder as run:
        run.describe(tiny.Tiny(), dataset=dataset)
    assert (calls, read_run(tmp_path).training.dataset.pipeline.name) == ([], "BatchDataset")
