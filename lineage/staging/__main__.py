"""`python -m lineage.staging FOLDER URL`: the command that a failed upload prints.

It uses no click, which a platform's image may lack.
"""

import argparse
import sys

from lineage.errors import LineageError
from lineage.staging.uploads import upload_folder

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m lineage.staging", description="Send a job's results again.")
    parser.add_argument("folder", help="the local folder of results")
    parser.add_argument("url", help="the bucket URL or folder that they go to")
    parser.add_argument("--all", action="store_true", help="also those that were sent once and then deleted")
    flags = parser.parse_args()
    try:
        upload_folder(flags.folder, flags.url, everything=flags.all)
    except LineageError as error:
        sys.exit(f"Error: {error}")
