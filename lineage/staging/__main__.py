"""`python -m lineage.staging FOLDER URL`: the command that a failed upload prints.

It uses no click, which a platform's image may lack.
"""

import argparse
import sys

from lineage.errors import LineageError
from lineage.staging.uploads import ResultUploader
from lineage.storage.listing import Expected, survey
from lineage.storage.urls import location

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m lineage.staging", description="Send a job's results again.")
    parser.add_argument("folder", help="the local folder of results")
    parser.add_argument("url", help="the bucket URL or folder that they go to")
    parser.add_argument("--all", action="store_true", help="also those that were sent once and then deleted")
    flags = parser.parse_args()
    try:
        uploader = ResultUploader(flags.folder, location(flags.url))
        survey(location(flags.folder), Expected.FOLDER)
        uploader._upload(everything=flags.all)
    except LineageError as error:
        sys.exit(f"Error: {error}")
