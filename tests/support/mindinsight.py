"""The real MindInsight, on a folder exactly as it is.

    with serve(folder) as mindinsight:          # A few seconds: share one in a module.
        rows = mindinsight.rows()               # {"./run": {"model_lineage": ..., "dataset_graph": ...}}
        mindinsight.curve("./run", "loss")      # [(step, value), ...]

    filter_summary_lineage(folder)              # The REST answer, with no server.
    filter_each([first, second])                # The same for many folders, with one import.

It is LINEAGE_MINDINSIGHT if that is set, and otherwise installed once in the user's cache.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from lineage import LineageError
from lineage.viewing.installation import isolated_variables, mindinsight_python
from lineage.viewing.server import listen, serving
from tests.support.programs import unavailable

_FILTER = """
import json, sys
from mindinsight.lineagemgr.model import filter_summary_lineage
answers = []
for folder, condition in json.load(sys.stdin):
    try:
        answer = filter_summary_lineage(summary_base_dir=folder, search_condition=condition)
        answers.append(json.loads(json.dumps(answer)))
    except Exception as error:
        answers.append({"error": repr(error)})
print()
print(json.dumps(answers))
"""
_LOAD = """
import contextlib, json, sys
from mindinsight.datavisual.data_transform.data_manager import DataManager
from mindinsight.lineagemgr.cache_item_updater import LineageCacheItemUpdater
from mindinsight.lineagemgr.model import filter_summary_lineage
answers = []
for folder in json.load(sys.stdin):
    manager = DataManager(folder)
    manager.register_brief_cache_item_updater(LineageCacheItemUpdater())
    with contextlib.suppress(Exception):
        manager.get_brief_cache().update_cache()
    answers.append([row["summary_dir"] for row in filter_summary_lineage(manager)["object"]])
print()
print(json.dumps(answers))
"""


@functools.cache
def python():
    """MindInsight's Python. It is also a good value for LINEAGE_MINDINSIGHT in a child process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LINEAGE_CACHE_DIR", raising=False)  # The tests' own cache ends with the session.
        try:
            return mindinsight_python()
        except LineageError as error:
            return unavailable(str(error))


def filter_each(folders, condition=None):
    """One answer for each base folder. Where MindInsight raised, it is `{"error": ...}`."""
    return _run(_FILTER, [(os.path.abspath(folder), condition) for folder in folders])


def loaded_in_each(folders):
    """For each base folder, the rows that a server would have, from its own loader but with no server."""
    return _run(_LOAD, [os.path.abspath(folder) for folder in folders])


def _run(script, argument):
    with tempfile.TemporaryDirectory() as workspace:
        done = subprocess.run(
            [python(), "-c", script],
            input=json.dumps(argument),
            capture_output=True,
            text=True,
            cwd=workspace,
            env={**isolated_variables(), "MINDINSIGHT_WORKSPACE": workspace},
            timeout=200,
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def filter_summary_lineage(folder, condition=None):
    """`{"count": ..., "object": [...], "customized": ...}`, as the REST call returns."""
    (answer,) = filter_each([folder], condition)
    assert "error" not in answer, answer["error"]
    return answer


def by_run(answer):
    """An answer's rows by their `summary_dir`, such as "./run"."""
    return {row["summary_dir"]: row for row in answer["object"]}


def eventually(probe, timeout=30):
    """The first true result of `probe`. A running MindInsight looks at its folder every 3 s."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.1)
    return result


class MindInsight:
    """The REST interface of the server at `url`. A status of 400 or above raises HTTPError."""

    def __init__(self, url):
        self.url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path, **query):
        return self._call(f"{path}?{urllib.parse.urlencode(query, quote_via=urllib.parse.quote)}", None)

    def post(self, path, body):
        return self._call(path, json.dumps(body).encode())

    def _call(self, path, body):
        request = urllib.request.Request(
            f"{self.url}/v1/mindinsight{path}", body, {"Content-Type": "application/json"}
        )
        with self._opener.open(request, timeout=60) as response:
            return json.load(response)

    def lineages(self, condition=None):
        return self.post("/lineagemgr/lineages", condition or {})

    def rows(self, condition=None):
        return by_run(self.lineages(condition))

    def dataset_graph(self, train_id):
        return self.get("/datasets/dataset_graph", train_id=train_id).get("dataset_graph")

    def importance(self):
        return self.post("/optimizer/targets/search", {})

    def curve_tags(self, train_id):
        """The tags loaded so far, as we wrote them. The first call starts the loading."""
        (job,) = self.get("/datavisual/single-job", plugin_name="scalar", train_id=train_id)["train_jobs"]
        return [tag.removesuffix("/scalar") for tag in job["tags"]]

    def curve(self, train_id, tag):
        """(step, value) pairs, after waiting for the tag to load."""
        eventually(lambda: tag in self.curve_tags(train_id))
        points = self.get("/datavisual/scalar/metadata", train_id=train_id, tag=f"{tag}/scalar")
        return [(point["step"], point["value"]) for point in points["metadatas"]]


@contextlib.contextmanager
def serve(folder):
    """Enters once every run that is in the folder has been loaded, or has failed to."""
    with listen(0) as listener, serving(Path(folder), python(), listener) as server:
        yield MindInsight(server.url)


@contextlib.contextmanager
def view_command(command, **options):
    """A `lineage view` as a terminal starts it, and the server that it announces. `options` are Popen's."""
    with subprocess.Popen(
        [*command, "--port", "0", "--mindinsight", python()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        **options,
    ) as process:
        try:
            url = process.stdout.readline()
            assert url, process.stderr.read()
            yield process, MindInsight(url.partition("/#")[0])
        finally:
            process.terminate()
