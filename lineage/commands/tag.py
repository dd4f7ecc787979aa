"""`lineage tag`."""

from __future__ import annotations

import itertools
import os
import re

import click

from lineage.commands.options import format_option
from lineage.commands.render.output import warn, write_result


@click.command("tag")
@click.argument("run", metavar="RUN...")
@click.argument("words", metavar="[NAME]...", nargs=-1)
@click.option("--tag", "tags", metavar="NAME", multiple=True, help="A tag, even if a run has this name.")
@click.option("--remove", is_flag=True, help="Take these tags away.")
@format_option
def command(
    run: str, words: tuple[str, ...], tags: tuple[str, ...], remove: bool, output_format: str
) -> None:
    """Tag runs, and print their tags.

    The first words that name runs are the runs, and the others are tags. Tags are kept in the run's folder or
    bucket, and are the column `tags` of `lineage ls`. A tag that one run holds can stand for that run.
    For several runs, the JSON is a list.
    """
    from lineage.query.table.scanning import load_run, names_a_run
    from lineage.query.table.tagging import tag_runs

    first = load_run(run)

    def is_run(word: str) -> bool:
        is_tag = word == os.path.basename(first.folder) or (remove and word in first.tags)
        return not is_tag and names_a_run(word)

    others = list(itertools.takewhile(is_run, words))
    names = words[len(others) :]
    if doubtful := next(filter(is_run, names if names or tags else others[-1:]), None):
        raise click.UsageError(f"{doubtful} is a run: put a tag after the runs, or write --tag {doubtful}")
    if remove and not (names or tags):
        raise click.UsageError("name the tags to remove")
    given = [*names, *tags]
    tagged = tag_runs([first, *others], add=() if remove else given, remove=given if remove else ())
    for name in () if remove else names:
        if _resembles_run_name(name, run):
            warn(f"no run is called {name}, so it was taken for a tag; --remove takes it away")
    documents = [{"run": each.name, "id": each.id, "tags": each.tags} for each in tagged]
    if others:
        write_result(output_format, documents, (f"{each.name}: {', '.join(each.tags)}" for each in tagged))
    else:
        write_result(output_format, documents[0], tagged[0].tags)


def _resembles_run_name(word: str, run: str) -> bool:
    """Tells whether a word may be a mistyped name of a sibling run, as `s33` is beside `runs/s1`."""
    import difflib

    if word == os.path.basename(run.rstrip("/")):
        return False
    typed, name = (re.sub("[0-9]+", "0", os.path.basename(each.rstrip("/"))) for each in (word, run))
    return difflib.SequenceMatcher(None, typed, name).ratio() >= 0.8
