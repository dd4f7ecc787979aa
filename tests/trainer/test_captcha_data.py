import importlib.util
import re
import sys

import pytest
from click.testing import CliRunner
from PIL import Image

from lineage import LineageError
from tests.support.programs import unavailable
from tests.trainer.inputs import write_captchas
from trainer.captchas import main
from trainer.warpctc.data import load


def test_labels_come_from_names_and_keep_their_leading_zeros(tmp_path):
    write_captchas(tmp_path / "train", ["007", "12345678"])
    write_captchas(tmp_path / "test", ["9"])
    data = load([tmp_path])
    assert data.train.labels.tolist() == [[0, 0, 7, 10, 10, 10, 10, 10], [1, 2, 3, 4, 5, 6, 7, 8]]
    assert data.test.images.shape == (1, 32, 80, 1)


def test_a_single_folder_holds_out_every_tenth_image(tmp_path):
    data = load([write_captchas(tmp_path, [f"{number:02}" for number in range(30)])])
    train, test = ({tuple(label) for label in rows.labels.tolist()} for rows in (data.train, data.test))
    assert (len(train), len(test), train & test) == (27, 3, set())


def test_a_transparent_background_reads_as_white(tmp_path):
    write_captchas(tmp_path / "train", ["1"])
    (tmp_path / "test").mkdir()
    Image.new("RGBA", (100, 40), (0, 0, 0, 0)).save(tmp_path / "test" / "0-1.PNG")
    assert load([tmp_path]).test.images.min() == 255


def test_misnamed_images_are_skipped_with_a_warning(tmp_path, caplog):
    data = load([write_captchas(tmp_path, [*"0123456789", "ab"])])
    assert len(data.train) + len(data.test) == 10
    assert "skipping 1 of 11 images, such as 10-ab.png" in caplog.text


@pytest.mark.parametrize("kept", [0, 20, 2000])
def test_a_cut_off_image_is_named(tmp_path, kept):
    image = write_captchas(tmp_path, "0123456789") / "3-3.png"
    image.write_bytes(image.read_bytes()[:kept])
    with pytest.raises(LineageError, match=r"3-3\.png is cut off or no image"):
        load([tmp_path])


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["1", "2"], "too few captchas"), (["123456789"] * 10, "more than 8 digits"), ([], "holds nothing")],
)
def test_data_that_cannot_be_trained_on_is_refused(tmp_path, labels, cause):
    with pytest.raises(LineageError, match=cause):
        load([write_captchas(tmp_path, labels)])


def test_drawn_captchas_load_and_are_never_overwritten(tmp_path):
    if importlib.util.find_spec("captcha") is None:
        unavailable("captcha is not installed")
    arguments = [str(tmp_path), "--train_size=12", "--test_size=3", "--max_digits=2"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    drawn = sorted(tmp_path.rglob("*.png"))
    assert all(re.fullmatch(r"\d+-\d\d?\.png", path.name) for path in drawn)
    data = load([tmp_path])
    assert (len(data.train), len(data.test)) == (12, 3)

    again = CliRunner().invoke(main, arguments)
    assert (again.exit_code, sorted(tmp_path.rglob("*.png"))) == (1, drawn)
    assert "train exists" in again.output


def test_without_the_captcha_package_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "captcha.image", None)
    result = CliRunner().invoke(main, [str(tmp_path)])
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "pip install captcha" in result.output
