"""A loopback relay in front of the test server, which counts requests, and goes away or stalls on cue."""

import contextlib
import re
import select
import socket
import socketserver
import threading

_REQUEST = re.compile(rb"([A-Z]+ /\S*) HTTP/1.1\r\n")


class Relay(socketserver.ThreadingTCPServer):
    """Passes `allowance` bytes, calls `on_outage`, and drops every connection until `mend` is called."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, server_port, allowance=float("inf"), on_outage=lambda: None):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.server_port = self.server_address[1], server_port
        self.outages = 0
        self.requests = []
        self.on_request = lambda request: None
        """Gets the method and path of each request, which waits until it returns."""
        self._allowance, self._on_outage = allowance, on_outage
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def cut(self):
        self._allowance = 0

    def mend(self):
        self._allowance = float("inf")

    def lets_through(self, count):
        with self._lock:
            self._allowance -= count
            if self._allowance >= 0:
                return True
            if not self.outages:
                self._on_outage()
            self.outages += 1
            return False


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        address = ("127.0.0.1", self.server.server_port)
        with contextlib.suppress(OSError), socket.create_connection(address) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    chunk = end.recv(1 << 16)
                    if not chunk or not self.server.lets_through(len(chunk)):
                        return
                    if end is self.request and (found := _REQUEST.match(chunk)):
                        self.server.requests.append(found[1].decode())
                        self.server.on_request(found[1].decode())
                    other[end].sendall(chunk)
