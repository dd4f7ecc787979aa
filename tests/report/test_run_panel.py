"""What the page tells of one run: its name, damage, failures, families and code."""

import pytest

from lineage.provenance.snapshot import Snapshot, SnapshotArchive, SnapshotFile
from lineage.run import Artifact, Attempt, Checkpoint, Code, Evaluation, Failure, Status
from lineage.summary.curves import encode_point
from lineage.summary.names import curves_name, snapshot_name
from tests.query.making import file_of, write

pytestmark = pytest.mark.system

POINTS = [encode_point(1.7e9 + step, step, {"loss": 0.93171 / step**0.5}) for step in (7, 14, 21)]


def with_curves(folder, content):
    write(folder, training={"steps": 21, "loss": 0.2})
    (folder / curves_name(1.7e9, "a1", None)).write_bytes(content)


def with_code(folder, **texts):
    files = tuple(SnapshotFile(f"{name}.py", "script", text.encode()) for name, text in texts.items())
    write(folder, code=Code(files={each.name: f"sha256:{hash(each.text)}" for each in files}))
    (folder / snapshot_name("a1")).write_bytes(SnapshotArchive().holding(Snapshot("/p", "/p", (), files, {})))


def test_a_run_whose_curve_file_is_cut_or_damaged_is_marked(open_report, tmp_path):
    whole = b"".join(POINTS)
    cases = {
        "cut": (whole[:-5], "record 3 is cut off"),
        "flipped": (whole[:-8] + b"?" + whole[-7:], "record 3 fails its checksum"),
        "short": (b"".join(POINTS[:2]), "end at step 14 of 21"),
        "void": (b"", "is empty"),
    }
    with_curves(tmp_path / "whole", whole)
    for name, (content, _) in cases.items():
        with_curves(tmp_path / name, content)
    reader = open_report(tmp_path, "#status=damaged")
    assert reader.names() == list(cases)
    for name, (_, cause) in cases.items():
        assert cause in reader.open(name).locator(".damage").inner_text()
        reader.page.keyboard.press("Escape")


def test_a_run_whose_curve_file_was_deleted_is_marked(open_report, tmp_path):
    trained = {"steps": 21, "loss": 0.2}
    write(tmp_path / "deleted", training=trained)
    write(tmp_path / "resumed", training=trained, attempts=(Attempt(steps=14), Attempt(steps=21)))
    (tmp_path / "resumed" / curves_name(1.7e9, "a1", None)).write_bytes(POINTS[-1])
    write(tmp_path / "no_loss", training={"steps": 21})
    write(tmp_path / "fake", training=trained, synthetic=True)
    reader = open_report(tmp_path, "#status=damaged")
    assert reader.names() == ["deleted", "resumed"]
    for name, cause in (("deleted", "its curve file is missing"), ("resumed", "1 of its 2 curve files")):
        assert cause in reader.open(name).locator(".damage").inner_text()
        reader.page.keyboard.press("Escape")


def test_an_overwritten_checkpoint_is_not_named_for_a_metric(open_report, tmp_path):
    saved = (
        Checkpoint("/out/best.ckpt", epoch=1, step=1, weights=("early",), rotated=True),
        Checkpoint("/out/best.ckpt", epoch=2, step=2, weights=("late",)),
    )
    test = Evaluation(
        {"accuracy": 0.91}, name="test", step=1, weights=("early",), checkpoint="/out/best.ckpt"
    )
    write(tmp_path / "a", training={"checkpoints": saved}, evaluations=(test,))
    reader = open_report(tmp_path)
    assert "best.ckpt" not in reader.page.inner_text(".scored")
    assert [row[-2:] for row in reader.rows(".checkpoints")] == [
        ["test.accuracy 0.91", "overwritten"],
        ["", ""],
    ]


def test_a_short_curve_has_round_ticks(open_report, tmp_path):
    with_curves(tmp_path / "a", b"".join(POINTS))
    reader = open_report(tmp_path)
    assert reader.texts("figure .up") == ["0.2", "0.25", "0.3", "0.35"]
    assert reader.texts("#only figure .across") == ["10", "15", "20", "step"]


@pytest.mark.parametrize(
    "ends",
    [("lr0.1_s0", "lr0.5_s0"), ("lr_1e-3", "lr_1e-4"), ("on_2026-01-05", "on_2026-01-06"), ("v1", "v1_b")],
)
def test_a_long_name_is_not_cut_inside_a_number(open_report, tmp_path, ends):
    for end in ends:
        write(tmp_path / f"resnet50_imagenet_cosine_warmup_{end}")
    own_part = (
        "all => all.map(link => link.textContent.slice(link.querySelector('.shared').textContent.length))"
    )
    assert open_report(tmp_path).page.locator("#table .link").evaluate_all(own_part) == list(ends)


def test_the_reason_why_an_attempt_failed_can_be_read_whole(open_report, tmp_path):
    reason = (
        "Launch kernel failed: Default/network/backbone/Conv2D-op1834, " * 6 + "device memory is exhausted"
    )
    facts = {"started": 1.7e9, "updated": 1.7e9 + 9, "host": "ma-job-0f6c1b7e-worker-0", "epoch": 3}
    attempts = (
        Attempt(Status.FAILED, failures=(Failure("RuntimeError", reason, rank=5),), **facts),
        Attempt(Status.COMPLETED, resumed_from="/out/resnet50-3_5004.ckpt", **facts),
    )
    write(tmp_path / "a", attempts=attempts)
    write(tmp_path / "b")
    notice = open_report(tmp_path).open("a").get_by_label("Attempts").locator(".failure")
    assert notice.inner_text() == f"Attempt 1 rank 5: RuntimeError: {reason}"
    assert notice.evaluate(
        "n => n.scrollWidth <= n.clientWidth && n.getBoundingClientRect().right <= innerWidth"
    )


def test_a_run_with_an_empty_file_gives_that_as_the_only_cause(open_report, tmp_path):
    file_of(write(tmp_path / "a")).write_bytes(b"")
    write(tmp_path / "b")
    (notice,) = open_report(tmp_path).open("a").locator(".notice").all_text_contents()
    assert notice.endswith("the file is empty")


def test_a_run_with_a_parent_and_a_teacher_shows_both_families(open_report, tmp_path):
    saved = {
        name: Checkpoint(f"/out/{name}.ckpt", 9, f"sha256:{name}") for name in ("base", "big", "teacher")
    }
    write(tmp_path / "base", training={"checkpoints": (saved["base"],)}, id="1", started=1)
    write(tmp_path / "big", training={"checkpoints": (saved["big"],)}, id="2", started=1)
    training = {"checkpoints": (saved["teacher"],), "parent": saved["big"]}
    write(tmp_path / "teacher", training=training, id="3", started=2)
    taught = Artifact("/out/teacher.ckpt", "teacher", 9, "sha256:teacher")
    write(tmp_path / "student", training={"parent": saved["base"]}, inputs=(taught,))
    trees = open_report(tmp_path).open("student").locator(".family").all()
    assert [tree.locator(".link").all_text_contents() for tree in trees] == [
        ["base", "student"],
        ["big", "teacher", "student"],
    ]


def test_compared_runs_show_the_lines_of_code_that_differ(open_report, tmp_path):
    lines = [f"line_{number} = '<b>'\n" for number in range(1, 41)]
    changed = [*lines[:4], "rate = 0.5\n", *lines[5:30], *lines[31:], "done()\n"]
    with_code(tmp_path / "a", train="".join(lines), same="pass\n")
    with_code(tmp_path / "b", train="".join(changed), same="pass\n", new="import os\n")
    write(tmp_path / "old")
    assert "--code" in open_report(tmp_path, "#pick=a&pick=b").page.inner_text("#differences")
    reader = open_report(tmp_path, "#pick=a&pick=b&pick=old", code=True)
    assert reader.texts("#code summary") == ["train.py from a to b", "new.py from a to b"]
    assert reader.texts("#code :is(ins, del)") == [
        *(f"- {lines[4]}", "+ rate = 0.5\n", f"- {lines[30]}", "+ done()\n", "+ import os\n"),
    ]
    assert reader.texts("#code pre .note") == ["line 3\n", "line 29\n", "line 38\n", "line 1\n"]
    assert reader.texts("#code > p") == ["old has no snapshot of its code to compare."]
