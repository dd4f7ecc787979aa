"""Running the `console` blocks of a guide, each command beside the output that the guide shows."""

import os
import re
import shlex

from tests.query.making import lineage
from tests.support.manual import blocks_of


def examples_of(page):
    """Pairs of the words after `lineage` and the output, as it is in the current folder."""
    found = re.findall(r"(?m)^\$ lineage (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks_of(page, "console")))
    assert found
    return [(shlex.split(command), shown.replace("/home/you", os.getcwd())) for command, shown in found]


def check_examples(page):
    for words, shown in examples_of(page):
        assert lineage(*words).stdout == shown, words
