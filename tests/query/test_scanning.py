import errno
import os

import pytest

from lineage import read_runs
from lineage.query.graph import candidates as relatives
from lineage.summary import reader
from tests.query.making import as_json, file_of, lineage, write


def names(base):
    return [run.name for run in read_runs(base)]


def test_runs_are_found_at_any_depth_and_come_in_natural_order(tmp_path):
    expected = [".", "a/b/c/d", "run_2", "run_2/inner", "run_10"]
    for name in expected:
        write(tmp_path / name)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "rank_0.json").write_text("[1, 2]")
    assert names(tmp_path) == expected
    assert [run["run"] for run in as_json("ls", f"{tmp_path}/")] == expected


def test_links_are_followed_once_and_loops_end(tmp_path):
    base = tmp_path / "base"
    write(base / "run")
    write(tmp_path / "elsewhere" / "far")
    write(tmp_path / "sibling")
    links = {"a_latest": "run", "run/up": "..", "top": "..", "self": "self", "gone": "nowhere"}
    links |= {"link": "../elsewhere", "link2": "../elsewhere/far", "../elsewhere/back": "../base"}
    for name, target in {**links, "../elsewhere/round": "."}.items():
        (base / name).symlink_to(target)
    assert names(base) == ["link/far", "run"]


def test_each_damaged_file_is_named_every_time_and_hides_no_run(lineage_runs):
    folder, manifest = lineage_runs(scenario="damaged")
    damaged = [run for run in manifest["runs"] if run["damage"] and not run["damage"]["readable"]]
    for _ in range(2):
        warnings = lineage("ls", folder).stderr.splitlines()
        assert len(warnings) == len(damaged) > 0
        for warning, run in zip(warnings, damaged):
            assert f"{run['run']}/{os.path.basename(run['damage']['file'])}" in warning
    listed = as_json("ls", folder)
    assert [run["run"] for run in listed] == [run["run"] for run in manifest["runs"]]
    for run, truth in zip(listed, manifest["runs"]):
        assert run["loss"] == truth["loss"] or (truth in damaged and run["loss"] is None)


@pytest.mark.parametrize(
    "make",
    [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path.name), lambda path: path.symlink_to("nowhere")],
    ids=["pipe", "folder", "loop", "dangling link"],
)
def test_something_else_with_a_lineage_files_name_is_a_warning(tmp_path, make):
    write(tmp_path / "good")
    (tmp_path / "odd").mkdir()
    make(tmp_path / "odd" / "events.summary.1_lineage")
    result = lineage("ls", tmp_path)
    assert "odd/events.summary.1_lineage" in result.stderr
    assert "good" in result.stdout


def test_an_unreadable_file_and_folder_warn_and_hide_no_other(tmp_path, monkeypatch):
    for name in ("closed", "good", "secret"):
        write(tmp_path / name, training={"loss": 1.0})

    # Permissions do not stop root, as which the tests may run.
    def refusing(function, path):
        def call(given, *rest):
            if given == str(path):
                raise PermissionError(errno.EACCES, "Permission denied")
            return function(given, *rest)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing(os.scandir, tmp_path / "closed"))
        patch.setattr(reader, "read_file", refusing(reader.read_file, file_of(tmp_path / "secret")))
        result = lineage("ls", tmp_path, "--where", "loss = 1", "--columns", "run")
    assert result.stdout.split() == ["run", "good"]
    assert f"{tmp_path}/closed: cannot be listed" in result.stderr
    assert f"{file_of(tmp_path / 'secret')}: cannot be read" in result.stderr
    assert [run["loss"] for run in as_json("ls", tmp_path)] == [1.0, 1.0, 1.0]


def test_among_many_runs_show_and_diff_read_only_their_own(sweep, monkeypatch):
    folder, _ = sweep
    monkeypatch.setattr(relatives, "_FOLDERS_UNASKED", 10)
    monkeypatch.setattr(relatives, "_folder_of_runs", lambda run: str(folder))
    touched = []
    for name in ("open", "listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(
            os, name, lambda path, *rest, real=real: touched.append(str(path)) or real(path, *rest)
        )
    assert f"parents were not looked for in {folder}" in lineage("show", folder / "train_1").stderr
    lineage("diff", folder / "train_2", folder / "train_3")
    inside = {os.path.relpath(path, folder).split("/")[0] for path in touched if path.startswith(str(folder))}
    assert inside == {".", "train_1", "train_2", "train_3"}
