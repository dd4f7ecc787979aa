"""A real S3 server on loopback: SeaweedFS."""

import contextlib
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.programs import free_port, require_program, unavailable

KEY = "test"
READER = "reader"
SECRET = "dummy-secret-key"


def variables_for(port):
    """All that a client needs to reach a loopback server, and to look nowhere else."""
    return {
        "S3_ENDPOINT": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def point_at(monkeypatch, port):
    for name in list(os.environ):
        if name.startswith(("AWS_", "S3_")):
            monkeypatch.delenv(name)
    for name, value in variables_for(port).items():
        monkeypatch.setenv(name, value)


class S3Server:
    """A context manager. It takes about 20 s to start, nearly all of it idle."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._program = require_program("weed")
        ports = set()
        while len(ports) < 8:
            ports.add(free_port())
        names = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        self._ports = dict(zip(names, ports))
        self.port = self._ports["s3.port"]
        self.environment = variables_for(self.port)
        self.client = _client(self.port)

    def __enter__(self):
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        reader = {"name": "reader", "credentials": [{"accessKey": READER, "secretKey": SECRET}]}
        identities = [identity, {**reader, "actions": ["Read", "List"]}]
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        options = {
            **self._ports,
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 1000,
        }
        command = [self._program, "server", *(f"-{name}={value}" for name, value in options.items())]
        # Otherwise each bucket takes seven volumes.
        variables = {**os.environ, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with open(self.folder / "log.txt", "ab") as log:
            self._process = subprocess.Popen(command, cwd=self.folder, env=variables, stdout=log, stderr=log)
        try:
            self._wait_until_writable()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._process.kill()
        self._process.wait()
        for name, port in self._ports.items():
            if name.endswith(".grpc"):
                Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    @contextlib.contextmanager
    def frozen(self):
        """It takes connections, and answers nothing."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def new_bucket(self, name=None):
        name = name or f"bucket-{os.urandom(6).hex()}"
        self.client.create_bucket(Bucket=name)
        return Bucket(self, name)

    def _wait_until_writable(self):
        from botocore.exceptions import BotoCoreError, ClientError

        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(BotoCoreError, ClientError):
                # It takes one write at once, and then stalls or fails the others until it has warmed up.
                for _ in range(2):
                    self.new_bucket().put("probe", b"ready")
                return
            time.sleep(0.2)
        raise RuntimeError("SeaweedFS did not start:\n" + (self.folder / "log.txt").read_text()[-2000:])


class Bucket:
    """What a test sees of a bucket, through a client that is not the one under test."""

    def __init__(self, server, name):
        self.client, self.environment, self.port = server.client, server.environment, server.port
        self.name = name

    def url(self, key=""):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return self.url(key)

    def put_all(self, contents):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.put, contents, contents.values()))

    def put_folder(self, prefix, folder):
        prefix = prefix.rstrip("/") + "/"
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        self.put_all({prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in files})
        return self.url(prefix)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        keys = (item["Key"] for page in pages for item in page.get("Contents", []))
        return sorted(key for key in keys if not key.endswith("/"))

    def open_uploads(self):
        return [
            each["Key"] for each in self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])
        ]

    def download(self, prefix, folder):
        for key in self.keys(prefix):
            path = Path(folder, key[len(prefix) :].lstrip("/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.get(key))


def _expect_nothing(request, **_):
    request.headers.pop("Expect", None)


def _client(port):
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        unavailable("boto3 is not installed")
    session = boto3.session.Session(KEY, SECRET, region_name="us-east-1")
    # With this header, older botocore hangs on the request that follows an empty file.
    session.events.register("before-send.s3", _expect_nothing)
    return session.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{port}",
        config=Config(s3={"addressing_style": "path"}, retries={"total_max_attempts": 1}, proxies={}),
    )


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A new bucket. The environment, which child processes inherit, points at its server."""
    point_at(monkeypatch, s3_server.port)
    return s3_server.new_bucket()
