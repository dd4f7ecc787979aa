"""The boot file for ModelArts and OpenI: `lineage train` from a checkout, with flags only."""

import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    # Python adds this folder itself, but not where a platform runs the file through a wrapper of its own.
    sys.path.insert(0, here)
    try:
        from lineage.commands import main

        main(["train", *sys.argv[1:]], prog_name="lineage")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}: pip install -r {os.path.join(here, 'pip-requirements.txt')}")
