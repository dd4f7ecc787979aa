import http.server
import os
import threading
import time
from pathlib import Path

import pytest

from lineage import LineageError
from lineage.staging import ResultUploader, copy_file, copy_folder, origin_of, stage_job
from lineage.storage import backend
from lineage.storage.listing import list_files
from tests.support.programs import free_port, unavailable
from tests.support.s3 import S3Server, point_at
from tests.support.s3_relay import Relay
from tests.support.trees import read_tree, write_tree

SMALL = {f"{index}.bin": bytes([index]) * 50_000 for index in range(40)}
LARGE = {"large.bin": bytes(range(256)) * 80_000}


@pytest.fixture
def endpoint(monkeypatch):
    try:
        from lineage.storage.s3_client import Endpoint
    except ImportError:
        unavailable("boto3 is not installed")
    point_at(monkeypatch, free_port())
    return Endpoint


@pytest.fixture
def canned(endpoint, monkeypatch):
    """A server that gives one answer to every request, for what SeaweedFS cannot be made to do."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response_only(server.status)
            self.send_header("Date", self.date_time_string(time.time() - server.seconds_behind))
            self.send_header("Content-Length", str(len(server.answer)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else server.answer)

        do_HEAD = do_PUT = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer, server.status, server.seconds_behind = [], b"", 200, 0
        point_at(monkeypatch, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def listing(sizes, truncated="false"):
    date = "<LastModified>2024-01-01T00:00:00Z</LastModified>"
    items = "".join(f"<Contents><Key>{key}</Key><Size>{sizes[key]}</Size>{date}</Contents>" for key in sizes)
    return f"<ListBucketResult><IsTruncated>{truncated}</IsTruncated>{items}</ListBucketResult>".encode()


@pytest.mark.parametrize(
    ("variables", "url", "addressing"),
    [
        ({"S3_ENDPOINT": "obs.example.invalid"}, "https://obs.example.invalid", "virtual"),
        (
            {"S3_ENDPOINT": "obs.example.invalid", "S3_USE_HTTPS": "0"},
            "http://obs.example.invalid",
            "virtual",
        ),
        ({"S3_ENDPOINT": "127.0.0.1:9", "S3_USE_HTTPS": "1"}, "https://127.0.0.1:9", "path"),
        ({"S3_ENDPOINT": "http://[::1]:9"}, "http://[::1]:9", "path"),
        ({"S3_ENDPOINT": "", "AWS_ENDPOINT_URL": "http://localhost:9"}, "http://localhost:9", "path"),
        ({"S3_ENDPOINT": "s3.invalid", "LINEAGE_S3_ADDRESSING": "path"}, "https://s3.invalid", "path"),
    ],
)
def test_the_endpoint_and_its_addressing_come_from_the_environment(
    endpoint, monkeypatch, variables, url, addressing
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert endpoint.from_environment() == endpoint(url, addressing)


def test_an_obs_url_without_an_endpoint_gets_no_client(endpoint, monkeypatch):
    monkeypatch.delenv("S3_ENDPOINT")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr(endpoint, "client", lambda *_, **__: pytest.fail("made a client"))
    with pytest.raises(LineageError, match=r"obs://bucket/data/: no back end .* set S3_ENDPOINT"):
        copy_folder("obs://bucket/data/", "local")


def test_a_server_that_repeats_a_page_is_an_error_and_not_a_loop(canned):
    canned.answer = listing({"data/a": 1}, truncated="true")
    with pytest.raises(LineageError, match="s3://bucket/data: the server repeats a page"):
        copy_folder("s3://bucket/data", "local")
    paths = [path for path, _ in canned.requests]
    assert len(paths) == 2
    assert all("prefix=data%2F" in path and "list-type" not in path for path in paths)


@pytest.mark.parametrize("copy", [copy_file, copy_folder])
@pytest.mark.parametrize(
    ("status", "code", "seconds_behind", "cause"),
    [
        (403, "RequestTimeTooSkewed", 0, "this machine's clock is wrong"),
        (403, "SignatureDoesNotMatch", 7200, "clock is wrong .* 120 minutes ahead of the server's"),
        (403, "AccessDenied", -3600, "clock is wrong .* 60 minutes behind"),
        (400, "ExpiredToken", 0, "the security token has expired"),
        (400, "InvalidToken", 0, "the security token is not valid"),
        (403, "SignatureDoesNotMatch", 60, r"the credentials were refused \(SignatureDoesNotMatch"),
    ],
)
def test_a_refusal_is_reported_with_its_cause(canned, copy, status, code, seconds_behind, cause):
    canned.status, canned.seconds_behind = status, seconds_behind
    canned.answer = f"<Error><Code>{code}</Code></Error>".encode()
    with pytest.raises(LineageError, match=cause):
        copy("s3://bucket/data", "local")


def test_a_listing_has_each_files_size_and_time(canned):
    canned.answer = listing({"data/a": 7})
    assert [(file.name, file.size, file.modified) for file in list_files("s3://bucket/data")] == [
        ("a", 7, 1704067200)
    ]


def test_uploads_carry_no_checksum_that_obs_would_refuse(canned):
    copy_folder(write_tree("local", {"a": b"abc"}), "obs://bucket/up")
    [(path, headers)] = canned.requests
    assert path == "/bucket/up/a"
    assert not [name for name in headers if "checksum" in name.lower() or "trailer" in name.lower()]


def test_an_empty_file_goes_up_without_asking_leave_to_continue(canned):
    copy_folder(write_tree("local", {"empty": b""}), "s3://bucket/up")
    [(_, headers)] = canned.requests
    assert "Expect" not in headers


def test_a_key_that_climbs_out_is_refused_before_any_download(canned):
    canned.answer = listing({"data/a": 1, "data/../../escaped": 1})
    with pytest.raises(LineageError, match="would land outside its folder"):
        copy_folder("s3://bucket/data/", "a/b/local")
    assert len(canned.requests) == 1


def test_an_object_with_a_folders_name_is_its_marker_only_if_empty(canned):
    canned.answer = listing({"data/sub": 0, "data/sub/a": 1})
    copy_folder("s3://bucket/data/", "local")
    assert list(read_tree("local")) == ["sub/a"]
    canned.answer = listing({"data/sub": 5, "data/sub/a": 1})
    with pytest.raises(LineageError, match="'sub' is both a file and a folder"):
        copy_folder("s3://bucket/data/", "other")


def test_missing_credentials_say_which_variables_to_set(canned, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(LineageError, match="s3://bucket/data/: there are no credentials; set AWS_"):
        copy_folder("s3://bucket/data/", "local")


@pytest.mark.system
@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_refused_credentials_are_named_as_the_cause_and_not_shown(s3, monkeypatch, delays, variable):
    s3.put("data/a", b"a")
    write_tree("mine", {"small": b"a", **LARGE})
    monkeypatch.setenv(variable, "wrong-dummy-key")
    for copy, source, destination in [
        (copy_folder, s3.url("data/"), "local"),
        (copy_file, s3.url("data/a"), "local"),
        (copy_file, "mine/small", s3.url("up")),
        (copy_file, "mine/large.bin", s3.url("up")),
    ]:
        with pytest.raises(LineageError, match=rf"{s3.url()}\S+: the credentials were refused") as caught:
            copy(source, destination)
        assert "wrong-dummy-key" not in str(caught.value)
    assert not delays
    assert not os.path.exists("local")


@pytest.mark.system
def test_a_missing_bucket_is_named(s3):
    with pytest.raises(LineageError, match=r"s3://absent/data/.* does not exist"):
        copy_folder("s3://absent/data/", "local")


@pytest.mark.system
@pytest.mark.parametrize("files", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("direction", ["down", "up"])
def test_a_transfer_outlasts_a_server_that_comes_back(s3, monkeypatch, files, direction):
    s3.put_folder("down", write_tree("mine", files))
    with Relay(s3.port, allowance=500_000) as relay:
        point_at(monkeypatch, relay.port)
        monkeypatch.setattr(backend, "sleep", lambda seconds: relay.mend())
        if direction == "down":
            copy_folder(s3.url("down/"), "arrived")
        else:
            copy_folder("mine", s3.url("up/"))
            s3.download("up/", "arrived")
    assert relay.outages
    assert read_tree("arrived") == files


@pytest.mark.system
def test_a_server_killed_mid_transfer_leaves_nothing_and_the_next_start_succeeds(s3, tmp_path, monkeypatch):
    flags = {"data_url": s3.put_folder("data", write_tree("mine", SMALL))}
    with S3Server(tmp_path / "doomed") as doomed, Relay(doomed.port, 500_000, doomed.stop) as relay:
        doomed.new_bucket(s3.name).put_folder("data", "mine")
        point_at(monkeypatch, relay.port)
        with pytest.raises(LineageError, match=r"/data/\d+.bin: the connection failed .*6 times"):
            stage_job(flags)
    assert read_tree("scratch") == {}
    point_at(monkeypatch, s3.port)
    job = stage_job(flags)
    assert read_tree(job.data) == SMALL
    assert origin_of(job.data) == s3.url("data/")


@pytest.mark.system
def test_a_server_that_goes_away_during_the_final_upload_gets_no_half_file(s3, monkeypatch):
    write_tree("out", LARGE)
    monkeypatch.setenv("LINEAGE_STORAGE_RETRIES", "0")
    with Relay(s3.port, allowance=10 << 20) as relay:
        point_at(monkeypatch, relay.port)
        uploader = ResultUploader("out", s3.url("results/"))
        with pytest.raises(LineageError, match=f"results are still in {Path('out').absolute()}"):
            uploader.upload()
        assert s3.keys() == []
        relay.mend()
        uploader.upload()
    assert s3.get("results/large.bin") == LARGE["large.bin"]
