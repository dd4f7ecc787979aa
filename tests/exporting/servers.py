"""The real MLflow and TensorBoard on loopback, from an environment apart from MindSpore's."""

import contextlib
import json
import os
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

from tests.support.programs import ROOT, free_port, unavailable

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(url, body=None):
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with _direct.open(request, timeout=60) as answer:
        return json.load(answer)


@contextlib.contextmanager
def serving(program, arguments, folder, ready, **variables):
    """Yields the server's URL, once `ready` of that is true."""
    path = Path(os.environ.get("LINEAGE_PEERS", ROOT / ".venv-peers"), "bin", program)
    if not path.exists():
        unavailable(f"{path} is missing: `make test` installs it")
    port, log = free_port(), folder / f"{program}.log"
    env = {
        **os.environ,
        "PATH": f"{path.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
        **variables,
    }
    command = [path, *map(str, arguments), "--host", "127.0.0.1", "--port", str(port)]
    with open(log, "wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 200
        while not _answers(ready, url):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
        yield url
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(ready, url):
    try:
        return ready(url)
    except OSError:
        return False
