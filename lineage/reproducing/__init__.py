"""Getting a run's code back, and proving its record by running it again.

print(restore_run("runs/first", "first-again").command)
print(reproduce_run("runs/first", epochs=2).verdict)
print(reproduce_file("net.mindir").first_different_step)
"""

from lineage.reproducing.chain import ChainReproduction, reproduce_file
from lineage.reproducing.planning import InputCheck, Plan
from lineage.reproducing.repetition import reproduce_run
from lineage.reproducing.restoring import Restoration, restore_run
from lineage.reproducing.verdict import Cause, OutputCheck, Reproduction

__all__ = [
    "Cause",
    "ChainReproduction",
    "InputCheck",
    "OutputCheck",
    "Plan",
    "Reproduction",
    "Restoration",
    "reproduce_file",
    "reproduce_run",
    "restore_run",
]
