from pathlib import Path

from lineage import Recorder
from tests.cleanup.worlds import saved
from tests.reproducing.projects import lineage
from tests.support.manual import blocks_of, commands_of

PAGE = "docs/cleaning-up.md"


def train(name, accuracies, parent=None):
    with Recorder(f"runs/{name}", parent=parent) as run:
        for epoch, accuracy in enumerate(accuracies, 1):
            run.log_step(1 / epoch)
            run.log_epoch()
            run.log_checkpoint(saved(f"out/{name}-{epoch}.ckpt", f"{name[:4]}{epoch}".encode() * 50_000).path)
            run.log_metrics({"accuracy": accuracy})


def test_the_commands_of_the_guide_print_what_it_shows():
    train("base", [0.5, 0.7, 0.9, 0.8])
    train("tuned", [0.6, 0.9], parent="out/base-1.ckpt")
    printed = [lineage(*command.split()[1:]) for command in commands_of(PAGE)]
    for shown in blocks_of(PAGE, "text"):
        assert any(output.endswith(shown) for output in printed), "\n".join(printed)
    exec(blocks_of(PAGE, "python")[0], {})
    assert len(list(Path("out").iterdir())) == 4
