import itertools
import json
import os
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from lineage import LineageError, Recorder
from lineage.cleanup import collect_checkpoints, collecting, remove_runs
from lineage.provenance.digests import data_digest
from lineage.query import tag_run, trace_checkpoint, verify_run, verify_runs
from lineage.run import Artifact, Code
from tests.cleanup.worlds import files_in, killed_at, recorded, saved, series
from tests.reproducing.projects import lineage


def left(folder):
    return sorted(path.name for path in Path(folder).glob("*.ckpt"))


def reasons(base="runs", **options):
    return {Path(each.path).name: each.kept for each in collect_checkpoints(base, **options).checkpoints}


def test_it_deletes_only_with_yes_and_afterwards_verify_passes_and_trace_knows_a_copy():
    recorded("runs/a", series("out", 4), [{"accuracy": each} for each in (0.1, 0.9, 0.5, 0.7)])
    shutil.copy("out/net-1.ckpt", "copy")
    before = files_in()
    assert "Could delete 2 of 4 checkpoints" in lineage("gc")
    assert files_in() == before
    result = json.loads(lineage("gc", "--yes", "--format", "json"))
    assert (result["size"], result["freed"], left("out")) == (20, 10, ["net-2.ckpt", "net-4.ckpt"])
    verification = verify_run("runs/a")
    assert verification.ok
    assert [each.state for each in verification.findings] == ["removed", "same", "removed", "same"]
    assert [match.run.name for match in trace_checkpoint("copy", "runs").writers] == ["a"]


def test_the_best_goes_by_each_metrics_direction_and_by_both_where_the_name_tells_none():
    values = [(5, 5), (1, 5), (9, 5), (5, 1), (5, 9), (5, 5)]
    recorded("runs/a", series("out", 6), [{"mae": mae, "mine": mine} for mae, mine in values])
    expected = [None, "best by mae", None, "best by mine", "best by mine", "last"]
    assert list(reasons().values()) == expected


def test_what_was_saved_with_the_last_or_is_called_best_stays():
    names = {"net-1": 1, "best": 1, "optimizer-1": 1, "net-2": 2, "optimizer-2": 2}
    recorded("runs/a", [saved(f"out/{name}.ckpt", name.encode(), epoch) for name, epoch in names.items()])
    collect_checkpoints(delete=True)
    assert left("out") == ["best.ckpt", "net-2.ckpt", "optimizer-2.ckpt"]


def trained(names, scores=(), log=Recorder.log_metrics):
    """Records four epochs, each of which saves `names(epoch)` below `out`."""
    with Recorder("runs/a") as run:
        for epoch in (1, 2, 3, 4):
            run.log_step(1 / epoch)
            for score in scores[epoch - 1 : epoch]:
                log(run, {"val_accuracy": score})
            run.log_epoch()
            for name in names(epoch):
                run.log_checkpoint(saved(f"out/{name}.ckpt", name.encode()).path)
        for score in scores[4:]:
            log(run, {"val_accuracy": score})


@pytest.mark.parametrize("log", [Recorder.log_metrics, Recorder.log_scalars])
def test_every_shard_of_the_last_and_the_best_stays(log):
    trained(lambda epoch: [f"e{epoch}-r0", f"e{epoch}-r1"], [0.5, 0.9, 0.6, 0.7], log)
    collect_checkpoints(delete=True)
    assert left("out") == ["e2-r0.ckpt", "e2-r1.ckpt", "e4-r0.ckpt", "e4-r1.ckpt"]


def test_the_last_of_each_series_stays_whatever_its_step():
    trained(lambda epoch: [f"G{epoch}", *[f"D{epoch}"] * (epoch % 2)])
    collect_checkpoints(delete=True)
    assert left("out") == ["D3.ckpt", "G4.ckpt"]


def test_all_stay_where_they_were_scored_after_the_training():
    trained(lambda epoch: [f"m{epoch}"], [0.1, 0.2, 0.3, 0.4, 0.9, 0.5])
    assert all(reasons().values())


def test_a_link_keeps_a_folder_unless_that_holds_all_checkpoints():
    trained(lambda epoch: [f"epoch{epoch}/rank0/m"])
    os.symlink("epoch2", "out/production")
    os.symlink("out", "disk")
    collect_checkpoints(delete=True)
    assert sorted(path.parts[1] for path in Path("out").glob("epoch*/*/*")) == ["epoch2", "epoch4"]


def test_nothing_goes_until_a_damaged_record_is_removed():
    first, *_ = checkpoints = series("out")
    recorded("runs/a", checkpoints)
    recorded("runs/child", parent=first)
    os.truncate(next(Path("runs/child").glob("*_lineage")), 20)
    assert "child may have read it" in reasons(delete=True)["net-1.ckpt"]
    assert len(left("out")) == 3
    remove_runs(["runs/child"])
    assert reasons()["net-2.ckpt"] is None


@pytest.mark.parametrize("word", ["out", "--from=out/a/", "out/a/net-*.ckpt"])
def test_a_live_run_keeps_the_folder_that_it_names(word):
    recorded("runs/a", series("out/a"))
    recorded("runs/b", series("other"))
    recorded("runs/c", live=True, code=Code(("t.py", word, ".", "/"), working_folder=os.getcwd()))
    collect_checkpoints(delete=True)
    assert (len(left("out/a")), len(left("other"))) == (3, 1)


def test_a_tag_keeps_the_earlier_runs_of_its_folder():
    trained(lambda epoch: [f"first{epoch}"])
    trained(lambda epoch: [f"second{epoch}"])
    tag_run("runs/a", "paper")
    assert list(reasons().values()) == ["the run is tagged"] * 8


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"out ?")])
def test_where_the_last_is_gone_or_replaced_the_one_before_it_stays(harm):
    recorded("runs/a", series("out"), updated=os.path.getmtime("out/net-1.ckpt"))
    harm(Path("out/net-3.ckpt"))
    collect_checkpoints(delete=True)
    assert left("out")[0] == "net-2.ckpt"


def test_a_file_whose_bytes_changed_stays_even_with_its_old_size_and_time():
    recorded("runs/a", series("out"))
    assert reasons()["net-1.ckpt"] is None
    saved("out/net-1.ckpt", b"other")
    assert reasons(delete=True)["net-1.ckpt"] == "it has changed since the run wrote it"
    assert left("out") == ["net-1.ckpt", "net-3.ckpt"]


def test_of_a_folder_only_the_recorded_members_go():
    models = [
        saved(f"out/step-{n}", {"config.json": b"{}", "w.safetensors": b"%d" % n}, n) for n in (1, 2, 3)
    ]
    recorded("runs/a", models)
    Path("out/step-2/notes.txt").write_text("mine")
    collect_checkpoints(delete=True)
    names = sorted(os.path.relpath(path, "out") for path in files_in("out"))
    assert names == ["step-2/notes.txt", "step-3/config.json", "step-3/w.safetensors"]
    assert not Path("out/step-1").exists()
    assert verify_run("runs/a").ok


@pytest.mark.parametrize("base", ["runs/sweep/a", "runs/sweep"])
def test_a_child_outside_the_folder_or_in_the_trash_counts(base):
    first, second, *_ = checkpoints = series("out", 4)
    recorded("runs/sweep/a", checkpoints)
    recorded("runs/b", series("b"), parent=first)
    recorded("runs/c", parent=second)
    remove_runs(["runs/c"])
    collect_checkpoints(base, delete=True)
    assert (left("out"), len(left("b"))) == (["net-1.ckpt", "net-2.ckpt", "net-4.ckpt"], 3)


def test_a_copy_of_a_run_never_deletes_the_originals_files():
    for name, out in (("inside", "runs/inside"), ("apart", "out")):
        with Recorder(f"runs/{name}") as run:
            os.makedirs(out, exist_ok=True)
            for epoch in (1, 2, 3):
                run.log_step(1 / epoch)
                run.log_epoch()
                Path(f"{out}/net-{epoch}.ckpt").write_text(f"{name} {epoch}")
                run.log_checkpoint(f"{out}/net-{epoch}.ckpt")
    shutil.copytree("runs", "../backup")
    os.chdir("..")
    collect_checkpoints("backup", delete=True)
    assert (len(left("project/runs/inside")), len(left("project/out"))) == (3, 3)
    assert left("backup/inside") == ["net-3.ckpt"]


def test_a_live_run_keeps_what_its_command_names_and_what_it_may_have_written_again():
    recorded("runs/a", series("out", 4), updated=os.path.getmtime("out/net-1.ckpt"))
    recorded("runs/b", live=True, code=Code(("t.py", "--start=out/net-1.ckpt"), working_folder=os.getcwd()))
    Path("out/net-2.ckpt").write_bytes(b"out 2")
    collect_checkpoints(delete=True)
    assert left("out") == ["net-1.ckpt", "net-2.ckpt", "net-4.ckpt"]


def test_unknown_reads_are_said_before_anything_is_deleted(monkeypatch, caplog):
    recorded("runs/a", series("out"))
    recorded("runs/b", unseen=("it ran tar",))
    said, unlink = [], os.unlink
    monkeypatch.setattr(os, "unlink", lambda path: (said.append(caplog.text), unlink(path)))
    assert collect_checkpoints(delete=True).unknown == {"b": ("it ran tar",)}
    assert "the reads of b are not fully known (it ran tar)" in said[0]


def test_a_file_stays_if_its_removal_cannot_be_recorded(monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    recorded("runs/a", series("out"))
    monkeypatch.setattr(collecting, "write_removals", refuse)
    assert "No space left" in lineage("gc", "--yes", code=1)
    assert len(left("out")) == 3


@pytest.mark.parametrize(
    ("base", "cause"), [("s3://b/runs", "bucket"), ("no", "no folder"), (".", "no lineage")]
)
def test_what_is_no_local_folder_of_runs_is_refused(base, cause):
    with pytest.raises(LineageError, match=cause):
        collect_checkpoints(base, delete=True)


class World:
    """Random runs. It notes what must stay as it makes them, by the rules and not by the code."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.checkpoints, self.needed = [], set()
        for _ in range(self.random.randint(2, 6)):
            self.add_run()

    def add_run(self, *, late=False):
        chance, name = self.random, f"runs/{self.random.choice(['r', 'sweep/r'])}{next(self.numbers)}"
        parent, inputs = self.used(), tuple(Artifact(e.path, digest=e.digest) for e in [self.used()] if e)
        count, folder = chance.randint(1, 5), name if late else chance.choice([name, "shared", f"out/{name}"])
        # Runs with one seed write the same bytes.
        seed = chance.choice(["seeded", name])
        if chance.random() < 0.2:
            own = [
                saved(f"{folder}/m-{n}", {"c.json": b"{}", "w": f"{seed}{n}".encode()}, n)
                for n in range(1, 6)
            ]
        else:
            own = series(folder, count, seed)
        scores, kind = [chance.random() for _ in own], chance.choice(["live", "tagged", *["ended"] * 4])
        recorded(name, own, [{"acc": e} for e in scores], parent=parent, inputs=inputs, live=kind == "live")
        if kind == "tagged":
            tag_run(name, "paper")
        self.need(*[own[-1], own[scores.index(max(scores))]] if kind == "ended" else own)
        self.checkpoints += own
        if not late and chance.random() < 0.4:
            self.need(target := chance.choice(own))
            link = os.symlink if target.members else chance.choice([os.symlink, os.link])
            link(target.path, f"runs/link-{next(self.numbers)}")

    def used(self):
        """Returns a checkpoint as a child records it: at its place, or as a copy or through a link."""
        whole = [e for e in self.checkpoints if os.path.exists(e.path) and data_digest(e.path) == e.digest]
        if not whole or self.random.random() < 0.5:
            return None
        self.need(checkpoint := self.random.choice(whole))
        other = os.path.abspath(f"../elsewhere-{next(self.numbers)}")
        if way := self.random.choice(
            [None, os.symlink, shutil.copytree if checkpoint.members else shutil.copy]
        ):
            way(checkpoint.path, other)
        return replace(checkpoint, path=other if way else checkpoint.path)

    def need(self, *checkpoints):
        self.needed.update(
            os.path.join(e.path, name).rstrip("/") for e in checkpoints for name in e.members or [""]
        )

    def must_stay(self, path):
        is_checkpoint = any(path == e.path or os.path.dirname(path) == e.path for e in self.checkpoints)
        return path in self.needed or not is_checkpoint


def test_no_random_graph_loses_a_file_that_must_stay(tmp_path, monkeypatch):
    deleted, look = 0, collecting._Survey.reason_now
    for seed in range(40):
        (tmp_path / f"{seed}/project").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / f"{seed}/project")
        world = World(seed)
        passing, before = {each.run for each in verify_runs("runs") if each.ok}, files_in()

        def after_a_start(survey, planned, world=world):
            if world.random.random() < 0.3:
                world.add_run(late=True)
            return look(survey, planned)

        monkeypatch.setattr(collecting._Survey, "reason_now", after_a_start)
        collect_checkpoints("runs", delete=True)
        after = files_in()
        gone = {path for path in before if after.get(path) != before[path]}
        assert not list(filter(world.must_stay, gone)), seed
        assert all(map(os.path.exists, world.needed)), seed
        assert passing <= {each.run for each in verify_runs("runs") if each.ok}, seed
        deleted += len(gone)
    assert deleted > 40


def test_a_kill_at_any_moment_loses_nothing_else_and_the_next_gc_finishes(tmp_path, monkeypatch):
    for moment in itertools.count():
        (tmp_path / str(moment)).mkdir()
        monkeypatch.chdir(tmp_path / str(moment))
        recorded("runs/a", series("a"))
        recorded("runs/b", [saved(f"b/m-{n}", {"c.json": b"{}", "w": b"%d" % n}, n) for n in (1, 2)])
        staying = {
            p: e for p, e in files_in().items() if not p.endswith(("1.ckpt", "2.ckpt", "1/w", "1/c.json"))
        }
        was_killed = killed_at(moment, lambda: collect_checkpoints(delete=True))
        assert staying.items() <= files_in().items()
        assert all(each.ok for each in verify_runs("runs"))
        collect_checkpoints(delete=True)
        assert {**files_in("a"), **files_in("b")}.items() <= staying.items()
        if not was_killed:
            break
    assert moment >= 7
