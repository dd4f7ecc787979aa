"""Runs each case under `autolog`, in a folder of its own, and keeps what the case saw for itself."""

import json
import os
import sys

import lineage

CASES = []
case = CASES.append


def run_all():
    facts, home = {}, os.getcwd()
    for each in [each for each in CASES if each.__name__ in sys.argv] or CASES:
        os.makedirs(folder := os.path.join(home, each.__name__))
        os.chdir(folder)
        if not each.__name__.startswith("unhooked"):
            lineage.autolog(os.path.join(home, "runs", each.__name__), snapshot=False)
        facts[each.__name__] = each()
    with open(os.path.join(home, "facts.json"), "w") as file:
        json.dump(facts, file)
