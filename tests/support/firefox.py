"""The Firefox on PATH, driven through its own Marionette protocol, since Playwright needs a patched build."""

import contextlib
import json
import os
import signal
import socket
import subprocess

from tests.support.mindinsight import eventually
from tests.support.programs import require_program

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.call("NewSession", timeouts={"implicit": 30_000})
        self.call("SetWindowRect", width=1280, height=1000)

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value", result)

    def find(self, selector):
        return self.call("FindElement", using="css selector", value=selector)

    def click(self, selector):
        self.call("ElementClick", id=next(iter(self.find(selector).values())))

    def evaluate(self, script, *arguments):
        return self.call("ExecuteScript", script=f"return {script}", args=arguments)

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def drag(self, selector, start, end):
        """Between two heights, in pixels below the element's middle."""
        first, last = (
            {"type": "pointerMove", "origin": self.find(selector), "x": 0, "y": y} for y in (start, end)
        )
        actions = [first, {"type": "pointerDown", "button": 0}, last, {"type": "pointerUp", "button": 0}]
        self.call("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])


@contextlib.contextmanager
def firefox(profile):
    """`profile` is an empty folder."""
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [require_program("firefox-esr", "firefox"), "--headless", "--marionette", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, env={**os.environ, "HOME": str(profile)}, start_new_session=True, **quiet
    ) as process:
        try:
            announced = profile / "MarionetteActivePort"
            port = eventually(lambda: announced.exists() and announced.read_text(), timeout=120)
            with socket.create_connection(("127.0.0.1", int(port)), 120) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
