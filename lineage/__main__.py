"""`python -m lineage` is the `lineage` command."""

from lineage.commands import main

main(prog_name="lineage")
