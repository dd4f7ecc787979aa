"""Runs in MindInsight's Python, where `lineage` cannot be imported, and serves its web application.

`mindinsight start` sleeps for seconds and leaves daemons behind. This is the same application in a process
that says when it has loaded, and that ends with all its workers when its standard input closes.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import types
from importlib import import_module


def _end_with_the_launcher() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)


def _restore_removed_names() -> None:
    """Restores what the importance chart needs. No pandas that has it has a wheel for Python 3.12."""
    frame = import_module("pandas").DataFrame
    frame.iteritems = frame.items
    vars(import_module("numpy")).update(NINF=float("-inf"), PINF=float("inf"))


def main(listener: int) -> None:
    """Serves on the socket with this descriptor, and prints `loaded` once the runs are."""
    threading.Thread(target=_end_with_the_launcher, daemon=True).start()
    ready, sys.stdout = sys.stdout, sys.stderr
    loader = import_module("mindinsight.backend.data_manager")
    vars(loader)["time"] = types.SimpleNamespace(sleep=lambda seconds: None)  # Skips its wait for gunicorn.
    _restore_removed_names()
    # With marshmallow 4 it would start without complaint, and then fail the queries that its pages make.
    query = import_module("mindinsight.lineagemgr.model").filter_summary_lineage
    query(summary_base_dir=os.getcwd(), search_condition={"lineage_type": {"eq": "model"}})
    application = import_module("mindinsight.backend.application").APP
    server = import_module("werkzeug.serving").make_server(
        "127.0.0.1", 0, application, threaded=True, fd=listener
    )
    data = loader.DATA_MANAGER
    while data.status == "INIT" or data.get_brief_cache().status != "loaded":
        time.sleep(0.02)
    print("loaded", file=ready, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(int(sys.argv[1]))
