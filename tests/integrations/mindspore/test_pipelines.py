import functools
import hashlib
import shutil
import struct

import google_crc32c
import pytest
from mindspore.dataset import transforms, vision
from mindspore.mindrecord import FileWriter
from PIL import Image

from lineage import Recorder, read_run
from lineage.recording import datasets
from lineage.run import Operation
from tests.integrations.mindspore import tiny
from tests.integrations.mindspore.tiny import ds, ms, np, train

pytestmark = pytest.mark.mindspore


def operations(run):
    return [operation for stage in run.training.dataset.pipeline.walk() for operation in stage.operations]


def sha256(path):
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


def flat(image):
    return image.reshape(-1)[:4]


@pytest.fixture
def images(tmp_path):
    for index in range(6):
        path = tmp_path / "images" / f"class{index % 2}" / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (5, 5), (index, 9, 9)).save(path)
    return tmp_path / "images"


def from_images(folder, **options):
    steps = [vision.Decode(), transforms.Compose([vision.Resize((3, 2)), vision.Rescale(0.5, -1)]), flat]
    return ds.ImageFolderDataset(str(folder), **options).map(steps, "image").shuffle(5).batch(3)


def test_an_image_folder_is_recorded_with_each_operations_parameters(tmp_path, images):
    run = train(tmp_path / "run", dataset=from_images(images, num_shards=2, shard_id=1))
    dataset = run.training.dataset
    source, mapping, shuffle, batch = dataset.pipeline.walk()
    assert (dataset.size, dataset.path) == (6, str(images))
    assert (source.name, source.params["dataset_dir"]) == ("ImageFolderDataset", str(images))
    assert (source.sampler.name, source.sampler.params["num_shards"]) == ("DistributedSampler", 2)
    assert mapping.params["input_columns"] == ["image"]
    assert [each.name for each in mapping.operations] == ["Decode", "Resize", "Rescale", "flat"]
    assert mapping.operations[1].params["size"] == [3, 2]
    assert mapping.operations[2] == Operation("Rescale", {"rescale": 0.5, "shift": -1})
    assert shuffle.params["buffer_size"] == 5
    assert batch.params == {"batch_size": 3, "drop_remainder": False}


def test_a_source_that_cannot_be_indexed_is_not_said_to_be_shuffled(tmp_path):
    def rows():
        return ((np.full(4, number, np.float32), np.int32(0)) for number in range(6))

    stream, indexed = (ds.GeneratorDataset(each, ["x", "y"]) for each in (rows, list(rows())))
    assert [int(x.asnumpy()[0]) for x, _ in stream] == list(range(6))
    stream, indexed = (
        next(iter(train(tmp_path / "run", dataset=each.batch(3)).training.dataset.pipeline.walk()))
        for each in (stream, indexed)
    )
    assert (stream.sampler, indexed.sampler.name) == (None, "RandomSampler")
    assert not [name for name in stream.params if "shuffle" in name]


def test_a_copy_of_the_data_has_the_same_digest_and_a_moved_image_another(tmp_path, images):
    def digest(folder):
        return train(tmp_path / "run", dataset=from_images(folder)).training.dataset.sources[0].digest

    copy = shutil.copytree(images, tmp_path / "elsewhere")
    original = digest(images)
    assert original.startswith("sha256:")
    assert digest(copy) == original
    (copy / "class0/0.png").rename(copy / "class1/0.png")
    assert digest(copy) not in (original, None)


def test_one_mindrecord_file_stands_for_all_that_were_written_with_it(tmp_path):
    writer = FileWriter(str(tmp_path / "set.mindrecord"), shard_num=2)
    writer.add_schema({"x": {"type": "float32", "shape": [4]}, "y": {"type": "int32"}})
    writer.write_raw_data([{"x": x, "y": int(y)} for x, y in tiny.rows()])
    writer.commit()
    files = [tmp_path / f"set.mindrecord{index}" for index in (0, 1)]
    rows = ds.MindDataset(str(files[0]), ["x", "y"], num_shards=3, shard_id=0)
    dataset = train(tmp_path / "run", dataset=rows.batch(4)).training.dataset
    assert dataset.size == 10
    assert [(each.path, each.digest) for each in dataset.sources] == [
        (str(each), sha256(each)) for each in files
    ]


def write_tfrecord(path, rows):
    def sized(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def checked(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    with open(path, "wb") as file:
        for x, y in rows:
            floats, integers = sized(2, sized(1, x.tobytes())), sized(3, sized(1, bytes([int(y)])))
            features = [
                sized(1, sized(1, name) + sized(2, each)) for name, each in ((b"x", floats), (b"y", integers))
            ]
            example = sized(1, b"".join(features))
            file.write(checked(struct.pack("<Q", len(example))) + checked(example))


def test_tfrecord_files_are_counted_whole_though_their_shards_are_uneven(tmp_path):
    files = [tmp_path / "a.tfrecord", tmp_path / "b.tfrecord"]
    write_tfrecord(files[0], tiny.rows(8))
    write_tfrecord(files[1], tiny.rows(3))
    rows = ds.TFRecordDataset(
        [str(each) for each in files], columns_list=["x", "y"], num_shards=2, shard_id=0, shuffle=False
    )
    rows = rows.map(lambda y: y.reshape(()).astype(np.int32), "y")
    training = train(tmp_path / "run", dataset=rows.batch(4)).training
    assert (training.dataset.size, training.samples) == (11, 8)
    assert [(each.path, each.digest) for each in training.dataset.sources] == [
        (str(each), sha256(each)) for each in files
    ]


def test_a_generator_is_recorded_by_name_with_the_folder_that_it_says_it_reads(tmp_path, images):
    class Loader:
        def __init__(self, folder, scale):
            self.dataset_dir, self.scale, self.calls = folder, scale, 0

        def __len__(self):
            return 4

        def __getitem__(self, index):
            self.calls += 1
            return tiny.rows()[index]

    dataset = train(
        tmp_path, dataset=ds.GeneratorDataset(Loader(images, 2), ["x", "y"]).batch(4)
    ).training.dataset
    source = dataset.pipeline.children[0].params["source"]
    assert (source["name"], source["scale"], source.keys()) == ("Loader", 2, {"name", "scale", "digest"})
    assert dataset.path == str(images)
    assert dataset.sources[0].digest


def test_a_python_function_is_told_by_its_name_its_source_and_what_it_is_bound_to(tmp_path):
    def scaled_by(factor):
        def scale(x):
            return x * factor

        return scale

    def scale(x, factor=1):
        return x / factor

    steps = [
        scaled_by(2.0),
        scaled_by(3.0),
        functools.partial(scale, factor=4.0),
        lambda x: x + 1,
        lambda x: x + 2,
    ]
    found = operations(train(tmp_path, dataset=tiny.source().map(steps, "x").batch(4)))
    assert [(each.name, each.params.get("factor")) for each in found] == [
        ("scale", 2.0),
        ("scale", 3.0),
        ("scale", 4.0),
        ("<lambda>", None),
        ("<lambda>", None),
    ]
    digests = [each.params["digest"] for each in found]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 4


def test_a_filters_predicate_is_the_users_function(tmp_path):
    def is_positive(y):
        return y > 0

    run = train(tmp_path, dataset=tiny.source().filter(is_positive, ["y"]).batch(3))
    assert run.training.dataset.pipeline.children[0].params["predicate"]["name"] == "is_positive"


def test_arrays_in_memory_are_told_apart_by_their_content(tmp_path):
    def recorded(value):
        arrays = np.full((4, 4), value, np.float32), np.zeros((4, 1), np.int32)
        rows = ds.NumpySlicesDataset(arrays, ["x", "y"]).map(lambda y: y.reshape(()), "y")
        return train(tmp_path, dataset=rows.map(transforms.TypeCast(ms.int32), "y").batch(4)).training.dataset

    assert recorded(1) == recorded(1) != recorded(2)


@pytest.mark.parametrize(
    "holding",
    [
        lambda x, y: ds.GeneratorDataset(list(zip(x, y)), ["x", "y"]).batch(2),
        lambda x, y: ds.NumpySlicesDataset({"x": list(x), "y": y.tolist()}).batch(2),
        lambda x, y: [(ms.Tensor(x), ms.Tensor(y))],
        lambda x, y: (x, y),
    ],
)
def test_lists_of_arrays_have_a_digest_of_their_content(tmp_path, holding):
    def digest(last_label):
        with Recorder(tmp_path, raise_exception=True) as run:
            run.describe(
                tiny.Tiny(), dataset=holding(np.ones((3, 4), np.float32), np.array([0, 1, last_label]))
            )
            run.log_step()
        return next(read_run(tmp_path).training.dataset.pipeline.walk()).params["digest"]

    assert digest(1) == digest(1) != digest(2)


def test_default_arguments_are_parameters_and_a_known_secret_among_them_is_hidden(tmp_path):
    steps = [lambda x, factor=factor, login="hunter22": x * factor for factor in (2.0, 3.0)]
    with Recorder(tmp_path, {"password": "hunter22"}) as run:
        run.describe(tiny.Tiny(), dataset=tiny.source().map(steps, "x"))
    found = [(each.params["factor"], each.params["login"]) for each in operations(read_run(tmp_path))]
    assert found == [(2.0, "***"), (3.0, "***")]


def test_a_loop_over_one_dataset_hashes_it_once(tmp_path, images, monkeypatch):
    hashed = []
    monkeypatch.setattr(datasets, "data_digest", lambda path, cached: hashed.append(path) or "digest")
    model, dataset = tiny.model(), from_images(images)
    digests = [train(tmp_path, model, dataset).training.dataset.sources[0].digest for _ in range(3)]
    assert (digests, hashed) == (["digest"] * 3, [str(images)])
