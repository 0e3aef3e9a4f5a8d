"""What a server's errors cost, against a mock on loopback that speaks plain HTTP and enough of S3."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import s3fs

from videoprose.common.errors import UserError, VideoError
from videoprose.pipeline.inputs import buckets
from videoprose.pipeline.inputs.refusals import refusal
from videoprose.pipeline.inputs.source import Cache
from videoprose.pipeline.inputs.sources import source_at

CONTENT = b"pixels"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, code = self.server.answer(self.command)
        body = CONTENT if status == 200 else f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def mock(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    made_up = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "made-up")
    endpoints = dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"], url)
    for name, value in (made_up | endpoints | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)

    def fetch(protocol):
        bucket = source_at(f"{url if protocol == 'http' else 's3://archive'}/videos", Cache(1e6, tmp_path))
        bucket.file_signature("v.mp4")
        with bucket.local_path("v.mp4") as path:
            return path.read_bytes()

    server.fetch = fetch
    s3fs.S3FileSystem.clear_instance_cache()
    yield server
    s3fs.S3FileSystem.clear_instance_cache()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("protocol", "head", "get", "message"),
    [
        ("s3", 200, (403, "InvalidObjectState"), "Glacier; restore it"),
        ("s3", 400, (400, "InvalidRequest"), "customer-provided encryption key"),
        ("s3", 200, (400, "KMS.DisabledException"), "KMS.DisabledException"),
        ("s3", 200, (403, "AccessDenied"), "credentials"),
        ("http", 403, (403, ""), "credentials"),
        ("http", 404, (404, ""), "not in the bucket"),
    ],
)
def test_an_object_that_is_refused_fails_alone_and_at_once(protocol, head, get, message, mock, monkeypatch):
    monkeypatch.setattr(buckets, "PATIENCE_SECONDS", 0)
    mock.answer = lambda method: (head, "") if method == "HEAD" else get
    with pytest.raises(VideoError, match=message):
        mock.fetch(protocol)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_waited_for(status, mock):
    statuses = iter([status] * 4)
    mock.answer = lambda _: (next(statuses, 200), "")
    assert mock.fetch("http") == CONTENT


def test_a_server_that_is_down_is_blamed_on_no_video(mock, monkeypatch):
    monkeypatch.setattr(buckets, "PATIENCE_SECONDS", 0)
    mock.shutdown()
    mock.server_close()
    with pytest.raises(UserError, match="Check the address") as raised:
        mock.fetch("http")
    assert not isinstance(raised.value, VideoError)


def test_googles_forbidden_is_a_refusal_and_its_other_plain_errors_are_not():
    assert "credentials" in str(refusal(OSError("Forbidden: b/archive/o/v.mp4\nThe caller has no access.")))
    assert refusal(OSError("Connection reset by peer")) is None


def test_an_address_keeps_its_host():
    assert source_at("webhdfs://127.0.0.1:9871/videos")._files.url.startswith("http://127.0.0.1:9871/")
