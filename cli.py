"""Runs the `lineage` command from a checkout: `python cli.py --help`."""

from lineage.commands import main

if __name__ == "__main__":
    main(prog_name="lineage")
