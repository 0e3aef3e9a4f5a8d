"""Videos in a bucket, on a real server on loopback."""

import json
import shutil
import threading

import fsspec
import pytest
import s3fs
from aiobotocore.signers import AioRequestSigner as RequestSigner
from support.projects import read_lines
from support.s3_server import SECRET, S3Server

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs import buckets
from videoprose.pipeline.inputs.buckets import Bucket
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.source import Cache

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")]
ODD_NAMES = ["a b+c%20d.mp4", "deep/er/[1]*?#&.MP4", "zürich 東京.mp4"]
LAST_STAGE = ("run", "--to", "captions", "--executor", "local")


@pytest.fixture(scope="module")
def s3(tmp_path_factory, untouched_project):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    videos = {path.name: path.read_bytes() for path in sorted((untouched_project / "raw_videos").iterdir())}
    videos |= dict(zip(ODD_NAMES, videos.values(), strict=False))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        try:
            server.start()
            server.files.pipe({f"archive/videos/notes/{number}.txt": b"" for number in range(1010)})  # a second page
            for name, data in videos.items():
                server.files.pipe_file(f"archive/videos/{name}", data)
            server.videos = videos
            yield server
        finally:
            server.kill()


@pytest.fixture
def downloads(monkeypatch):
    paths, download = [], Bucket._download
    monkeypatch.setattr(
        Bucket, "_download", lambda self, path, *rest: (download(self, path, *rest), paths.append(path))
    )
    return paths


def caption(project, *arguments):
    flags = ("--model", "artifacts/04_train/model", "--executor", "local", "--set", "cache.folder=cache")
    return project.pipeline("caption", *arguments, *flags)


def results(project, out="captions"):
    return json.loads((project / out / "captions.json").read_text())["results"]


def on_disk(project, s3):
    for name, data in s3.videos.items():
        path = project / "copies" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    assert caption(project, "copies", "--out", "local").status == 0
    return results(project, "local")


def test_a_bucket_larger_than_the_cache_is_downloaded_once_and_a_rerun_only_lists_it(
    finished, s3, downloads, monkeypatch
):
    room = 0.7 * sum(map(len, s3.videos.values()))
    flags = ("s3://archive/videos", "--set", f"cache.gigabytes={room / 1e9}", "--set", "report.thumbnails=false")
    result = caption(finished, *flags)
    assert (result.status, "Batch 2 of" in result.err) == (0, True), result.err
    assert results(finished) == on_disk(finished, s3)
    assert len(downloads) == len(set(downloads)) == 15
    assert sum(path.stat().st_size for path in (finished / "cache").iterdir()) <= room
    assert not any(SECRET.encode() in path.read_bytes() for path in (finished / "captions").rglob("*.json*"))

    asked, call = [], s3fs.S3FileSystem._call_s3
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", lambda self, *a, **k: asked.append(a[0]) or call(self, *a, **k))
    assert caption(finished, *flags).status == 0
    assert "get_object" not in asked
    assert len(asked) < 6
    assert all(state.startswith("done") for state in finished.status("--out", "captions").values())


def test_run_recognises_what_it_did_from_local_copies(finished, s3):
    before = finished.feature_files()
    result = finished.pipeline(*LAST_STAGE, "--videos", "s3://archive/videos/", "--set", "cache.folder=cache")
    assert (result.status, "captions: up to date" in result.err) == (0, True), result.err
    assert finished.feature_files() == before


def test_a_denied_or_vanished_object_fails_alone_until_it_is_retried(finished, s3):
    s3.files.pipe_file("archive/private/v.mp4", s3.videos["v01.mp4"])
    lines = ["s3://archive/videos/v00.mp4", "", '"raw_videos/v02.mp4"', "s3://archive/private/v.mp4"]
    (finished / "list.txt").write_text("\r\n".join([*lines, "s3://archive/videos/late.mp4"]), "utf-8-sig")
    assert caption(finished, "--list", "list.txt").status == 3
    failures = {line["id"]: line["reason"] for line in read_lines(finished / "captions/failures.jsonl")}
    assert ("credentials" in failures["v"], "not in the bucket" in failures["late"]) == (True, True)
    s3.files.pipe_file("archive/videos/late.mp4", s3.videos["v03.mp4"])
    try:
        assert caption(finished, "--list", "list.txt", "--retry-failed").status == 3
    finally:
        s3.files.rm_file("archive/videos/late.mp4")
    assert list(results(finished)) == ["late", "v00", "v02"]


def test_a_wrong_address_is_named_and_a_password_in_one_is_not(finished, s3):
    assert "s3://archive/videos/nothing does not exist" in caption(finished, "s3://archive/videos/nothing").err
    assert "not a URL that fsspec can open" in caption(finished, "nonsense://archive").err
    result = caption(finished, f"s3://me:{SECRET}@archive/videos")
    assert (result.status, SECRET in result.err) == (2, False)


def test_throttling_and_a_server_killed_mid_run_cost_no_video(finished, s3, monkeypatch):
    opened, open_object, restart = [], s3fs.S3FileSystem._open, threading.Timer(2, s3.start)

    def troubled(files, *arguments, **options):
        me = object()
        opened.append(me)
        if opened.index(me) == 1:
            raise OSError(16, "SlowDown")
        if opened.index(me) == 6:
            s3.kill()
            restart.start()
        return open_object(files, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_open", troubled)
    result = caption(finished, "s3://archive/videos")
    restart.join()
    assert result.status == 0, result.err
    assert results(finished) == on_disk(finished, s3)


def read_through(address, tmp_path):
    (video,) = find_videos([address], Cache(1e9, tmp_path)).values()
    with video.source.local_path(video.file) as path:
        return path.read_bytes()


def test_a_public_bucket_is_read_by_someone_who_has_no_credentials(s3, monkeypatch, tmp_path):
    s3.files.mkdir("public")
    s3.files.pipe_file("public/a.mp4", b"open to all")
    monkeypatch.setattr(buckets, "_has_s3_credentials", lambda: False)  # so that nothing looks for any
    assert read_through("s3://public", tmp_path) == b"open to all"
    with pytest.raises(UserError, match="credentials"):
        read_through("s3://archive/videos/deep", tmp_path)


@pytest.mark.parametrize("pays", [False, True])
def test_a_reader_pays_for_every_request_or_for_none(s3, monkeypatch, tmp_path, pays):
    monkeypatch.setitem(fsspec.config.conf, "s3", {})
    fsspec.config.set_conf_env(fsspec.config.conf, {"FSSPEC_S3_REQUESTER_PAYS": "true"} if pays else {})
    payers, sign = [], RequestSigner.sign

    def signed(signer, operation, request, *rest, **options):
        payers.append(request.headers.get("x-amz-request-payer"))
        return sign(signer, operation, request, *rest, **options)

    monkeypatch.setattr(RequestSigner, "sign", signed)
    assert read_through("s3://archive/videos/deep", tmp_path) == s3.videos[ODD_NAMES[1]]
    assert set(payers) == {"requester" if pays else None}
