"""Submitting videos to `pipeline serve`, and what becomes of their jobs."""

import json
import os
import signal
import socket
import threading
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.api_client import TOKEN, ApiClient
from support.chat_server import refused, said
from support.projects import Project, wait_for

from videoprose.common.errors import NewerFormatError, UserError
from videoprose.pipeline.api import job_routes, jobs, uploads, worker
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.live_folder import LiveFolder


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(jobs, "LONGEST_PAUSE", 0)


def stored_uploads(root):
    folder = root / "captions/uploads"
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_upload_and_a_path_become_timed_sentences_with_their_camera_and_time(start_api, clips, server, tmp_path):
    server.answer = lambda number, body: said("A gate opens.")
    (tmp_path / "videos/yard").mkdir()
    (tmp_path / "videos/yard/cat #1.mp4").write_bytes(clips[1])
    with start_api() as api:
        assert api.get("/v1/search", q="gate")["total"] == 0
        uploaded, named = api.upload(clips[0], name="carpark_20261230_091500.mp4"), api.submit("yard/cat #1.mp4")
        assert (api.job(uploaded)["state"], api.get("/v1/status")["queued"]) == ("queued", 2)
        api.work()
        api.work()
        assert [api.job(each)["video"] for each in (uploaded, named)] == ["carpark_20261230_091500", "yard/cat #1"]
        (sentence,) = api.video("carpark_20261230_091500")["sentences"]
        wanted = {
            "text": "A gate opens.",
            "start": 0,
            "end": 1,
            "camera": "carpark",
            "clock_time": "2026-12-30T09:15:00",
        }
        assert sentence.items() >= wanted.items()
        assert api.video("yard/cat #1")["clock_time"] is None
        assert [hit["video"] for hit in api.get("/v1/search", q="gate", where="video=yard/*")["hits"]] == [
            "yard/cat #1"
        ]
        page = api.get("/v1/jobs", state="done", limit=1)
        assert (page["total"], page["next_offset"], page["jobs"][0]["file"]) == (2, 1, "yard/cat #1.mp4")
    assert (tmp_path / "captions/captions.csv").read_text().count("A gate opens.") == 2


def test_namesakes_stay_apart_and_a_repeated_upload_is_the_same_video(api, clips, server, tmp_path):
    accepted = [api.upload(clips[number], name="door_20261230_091500.mp4") for number in (0, 1, 0, 1)]
    api.work()
    first, second, *repeated = [api.job(each) for each in accepted]
    assert stored_uploads(tmp_path) == {first["file"]: clips[0], second["file"]: clips[1]}
    assert [each["video"] for each in repeated] == [first["video"], second["video"]]
    listed = api.get("/v1/videos")["videos"]
    assert [(each["camera"], each["clock_time"]) for each in listed] == [("door", "2026-12-30T09:15:00")] * 2
    assert len(server.requests) == 2


def test_a_name_is_only_data(api, tmp_path):
    wanted = {
        ("../../outside.mp4", ""): "outside.mp4",
        ("C:\\Users\\me\\Café.MOV", ""): "Café.MOV",
        ("-i $(id)\n\0.mkv", ""): "i $(id)__.mkv",
        ("captions.csv", ""): "captions.csv.mp4",
        ("..", ""): "video.mp4",
        ("é" * 2000 + ".avi", ""): "é" * 60 + ".avi",
        ("a.mp4", "../.."): "_/a.mp4",
        ("a.mp4", "outside.mp4"): "outside_mp4/a.mp4",
        ("a.mp4", ".incoming"): "incoming/a.mp4",
    }
    assert {key: api.upload(b"x", name=key[0], camera=key[1]).json["file"] for key in wanted} == wanted
    assert stored_uploads(tmp_path).keys() == set(wanted.values())


def test_a_path_must_lead_to_a_file_in_an_allowed_folder(api, clips, tmp_path):
    videos, secret = tmp_path / "videos", tmp_path / "videos-private/secret.mp4"
    secret.parent.mkdir()
    for path in (secret, videos / "own.mp4"):
        path.write_bytes(clips[0])
    for name, target in {"link.mp4": secret, "folder": secret.parent, "alias.mp4": "own.mp4", "loop": "loop"}.items():
        (videos / name).symlink_to(target)
    os.mkfifo(videos / "pipe.mp4")
    outside = [secret, secret.with_name("absent.mp4"), "../videos-private/secret.mp4", "link.mp4", "folder/secret.mp4"]
    assert {api.submit(path).status for path in [*outside, f"{api.address}/a.mp4", f"file://{secret}"]} == {403}
    assert {api.submit(path).status for path in ("absent.mp4", ".", "pipe.mp4", "x" * 4000, "loop/../link.mp4")} == {
        404
    }
    assert {api.submit(path).status for path in ("", "own\0.mp4", "\ud800")} == {422}
    assert api.get("/v1/jobs")["total"] == 0
    assert [api.submit(path).json["file"] for path in ("alias.mp4", videos / "own.mp4")] == ["own.mp4"] * 2


def test_a_file_that_becomes_a_link_to_the_outside_is_neither_captioned_nor_played(api, clips, tmp_path):
    def swap(name):
        (tmp_path / "videos" / name).unlink()
        (tmp_path / "videos" / name).symlink_to(tmp_path / "secret.mp4")

    for name, data in zip(("videos/early.mp4", "videos/late.mp4", "secret.mp4"), clips, strict=True):
        (tmp_path / name).write_bytes(data)
    early, late = api.submit("early.mp4"), api.submit("late.mp4")
    swap("early.mp4")
    api.work()
    assert ("outside" in api.job(early)["error"], api.job(late)["state"]) == (True, "done")
    assert api.ask("GET", "/video", video="late", token="for-the-viewer").body == clips[1]
    swap("late.mp4")
    assert api.ask("GET", "/video", video="late", token="for-the-viewer").status == 404


def test_a_bad_video_or_a_playlist_fails_its_own_job_and_opens_nothing_else(api, clips, server, tmp_path):
    (tmp_path / "secret.mp4").write_bytes(clips[1])
    with socket.create_server(("127.0.0.1", 0)) as bait:
        bait.setblocking(False)
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        bad = {
            "remote.m3u8": playlist.format(f"http://127.0.0.1:{bait.getsockname()[1]}/a.ts"),
            "local.mp4": playlist.format(tmp_path / "secret.mp4"),
            "concat.mp4": "ffconcat version 1.0\nfile good.mp4\n",
            "page.mp4": "<html>Not found</html>",
        }
        good = api.upload(clips[0], name="good.mp4")
        accepted = [api.upload(text.encode(), name=name) for name, text in bad.items()]
        api.work()
        with pytest.raises(BlockingIOError):
            bait.accept()
    assert (api.job(good)["state"], len(server.requests)) == ("done", 1)
    for job in map(api.job, accepted):
        assert (job["state"], job["video"], "is not a video that can be opened" in job["error"]) == (
            "failed",
            None,
            True,
        )


def begin_upload(api, headers, first_bytes=b""):
    connection = api.connect()
    connection.putrequest("POST", "/v1/uploads")
    for name, value in {"Authorization": f"Bearer {TOKEN}", **headers}.items():
        connection.putheader(name, value)
    connection.endheaders(first_bytes)
    return connection


def test_what_is_past_a_limit_is_refused_before_its_end_arrives(start_api, tmp_path):
    with start_api(max_upload_bytes=1000, max_jobs=2) as api:
        declared = begin_upload(api, {"Content-Length": 1001}).getresponse()
        chunked = begin_upload(api, {"Transfer-Encoding": "chunked"}, b"3e9\r\n" + bytes(1001) + b"\r\n").getresponse()
        for response in (declared, chunked):
            assert (response.status, "1,000 bytes" in json.load(response)["error"]) == (413, True)
        assert api.submit("x" * 10**6).status == 413
        assert api.upload(b"").status == 400
        assert api.upload(b"x", headers={"Content-Type": "multipart/form-data; boundary=a"}).status == 415
        assert stored_uploads(tmp_path) == {}

        first, arriving = api.upload(bytes(1000)), begin_upload(api, {"Content-Length": 10}, b"half")
        wait_for(lambda: len(stored_uploads(tmp_path)) == 2)
        full = begin_upload(api, {"Content-Length": 10}).getresponse()
        assert (full.status, full.headers["Retry-After"]) == (429, "5")
        arriving.close()
        wait_for(lambda: api.upload(b"x").status == 202)
        assert (api.upload(b"x").status, len(stored_uploads(tmp_path))) == (429, 2)
        assert api.ask("POST", f"{first.headers['Location']}/cancel").json["state"] == "cancelled"
        assert api.upload(b"x").status == 202


def test_a_stalled_upload_and_a_full_disk_leave_nothing_behind(start_api, tmp_path, monkeypatch):
    with start_api(max_jobs=1) as api:
        with monkeypatch.context() as patch:
            patch.setattr(job_routes, "STALL_SECONDS", 0.05)
            assert begin_upload(api, {"Content-Length": 10}, b"half").getresponse().status == 408
            patch.setattr(uploads.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
            assert api.upload(b"x").status == 507
        assert (stored_uploads(tmp_path), api.upload(b"x").status) == ({}, 202)


def test_jobs_wait_for_a_model_server_that_is_down_or_busy(start_api, clips, server, no_pauses):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with start_api(endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}/v1") as api:
            accepted = api.upload(clips[0])
            api.work()
            job = api.job(accepted)
            assert (job["state"], "can't be used" in job["error"]) == ("queued", True)
            assert api.get("/v1/status")["trouble"] == job["error"]
    with start_api() as api:
        server.answer = lambda number, body: refused(503, "loading") if number == 1 else said("A wall.")
        api.work()
        assert (api.job(accepted)["state"], "loading" in api.job(accepted)["error"]) == ("queued", True)
        api.work()
        job = api.job(accepted)
        assert (job["state"], job["error"], api.get("/v1/status")["trouble"]) == ("done", None, None)
        assert api.ask("POST", f"{accepted.headers['Location']}/cancel").status == 409


def test_a_video_that_a_working_model_server_always_fails_is_given_up(api, clips, server, no_pauses):
    server.answer = lambda number, body: refused(500, "out of memory")
    accepted = api.upload(clips[0])
    assert accepted.json["next_try"] is None
    api.work()
    job = api.job(accepted)
    assert (job["state"], job["next_try"] is not None) == ("queued", True)
    assert ("out of memory" in job["error"], "try 1 of 5" in job["error"]) == (True, True)
    assert api.get("/v1/status")["trouble"] is None
    for _ in range(worker.MOST_REFUSALS - 1):
        api.work()
    job = api.job(accepted)
    assert (job["state"], job["next_try"], "out of memory" in job["error"]) == ("failed", None, True)
    assert "--retry-failed" not in job["error"]

    server.answer = lambda number, body: said("A wall.")
    again = api.upload(clips[0])
    api.work()
    assert api.job(again)["state"] == "done"


@pytest.mark.parametrize(("status", "trial"), [(503, refused(503, "loading")), (429, said("OK"))])
def test_an_outage_or_a_rate_limit_fails_no_job(api, clips, server, no_pauses, monkeypatch, status, trial):
    monkeypatch.setattr(worker, "MOST_REFUSALS", 1)
    server.answer, server.probed = lambda number, body: refused(status, "later"), lambda body: trial
    accepted = api.upload(clips[0])
    api.work()
    job = api.job(accepted)
    assert (job["state"], "later" in job["error"], api.get("/v1/status")["trouble"]) == ("queued", True, job["error"])


def test_delayed_jobs_take_turns_with_new_ones(tmp_path, no_pauses):
    queue = jobs.JobQueue(tmp_path, 10)
    for _ in range(3):
        queue.add(None, "old")
    for job in queue.start(8):
        queue.delay(job, "busy")
    for _ in range(2):
        queue.add(None, "new")
    assert [job.file for _ in range(5) for job in queue.start(1)] == ["old", "new", "old", "new", "old"]


def test_a_missing_path_is_answered_with_the_folder_that_paths_start_in(api, tmp_path):
    assert f"inside {(tmp_path / 'videos').resolve()}," in api.submit("videos/a.mp4").json["error"]


def test_jobs_wait_for_another_command_and_a_second_server_is_refused(start_api, clips, tmp_path, no_pauses):
    other_command = only_run_in(tmp_path / "captions/.videoprose")
    other_command.__enter__()
    with start_api() as api:
        accepted = api.upload(clips[0])
        api.work()
        assert "Another run" in api.job(accepted)["error"]
        with pytest.raises(UserError, match="Another server"), start_api():
            pass
        other_command.__exit__(None, None, None)
        with ThreadPoolExecutor() as pool:
            followed = pool.submit(api.job, accepted, wait=60)
            api.work()
        assert followed.result()["state"] == "done"


def test_a_fault_of_ours_fails_only_the_video_that_causes_it(api, clips, monkeypatch, no_pauses):
    def add(self, paths, *others, add=LiveFolder.add, **named):
        if any(path.name == "cursed.mp4" for path in paths):
            raise KeyError("oops")
        return add(self, paths, *others, **named)

    monkeypatch.setattr(LiveFolder, "add", add)
    cursed, plain = api.upload(clips[0], name="cursed.mp4"), api.upload(clips[1])
    for _ in range(3):
        api.work()
    assert ("KeyError" in api.job(cursed)["error"], api.job(plain)["state"]) == (True, "done")


def test_a_job_that_keeps_killing_the_server_is_given_up(tmp_path):
    queue = jobs.JobQueue(tmp_path, 10)
    heavy, other = queue.add(None, "heavy.mp4"), queue.add(None, "other.mp4")
    batches = []
    for _ in range(jobs.MOST_CRASHES):
        batches.append([job.file for job in queue.start(8)])
        queue.close()
        queue = jobs.JobQueue(tmp_path, 10)
    assert batches == [["heavy.mp4", "other.mp4"]] + [["heavy.mp4"]] * (jobs.MOST_CRASHES - 1)
    assert (queue.get(heavy.id).state, queue.get(other.id).state) == ("failed", "queued")


def test_a_delayed_job_waits_its_turn_and_holds_back_no_other(tmp_path, monkeypatch):
    queue, now = jobs.JobQueue(tmp_path, 10), time.time()
    queue.add(None, "first.mp4")
    queue.delay(*queue.start(8), "busy")
    queue.add(None, "second.mp4")
    monkeypatch.setattr(jobs.time, "time", lambda: now)
    assert [[job.file for job in queue.start(8)] for _ in range(2)] == [["second.mp4"], []]
    now += 600
    assert [job.file for job in queue.start(8)] == ["first.mp4"]


def test_a_queue_that_is_damaged_or_newer_is_named(tmp_path):
    jobs.JobQueue(tmp_path, 1)._connection.execute("PRAGMA user_version = 2")
    with pytest.raises(NewerFormatError):
        jobs.JobQueue(tmp_path, 1)
    (tmp_path / jobs.FILE).write_text("not a database " * 20)
    with pytest.raises(UserError, match=r"jobs\.sqlite.*The captions are kept"):
        jobs.JobQueue(tmp_path, 1)


@pytest.mark.slow
def test_accepted_jobs_survive_a_kill_and_the_token_is_written_nowhere(tmp_path, clips, server, monkeypatch):
    monkeypatch.setenv("VIDEOPROSE_TOKEN", TOKEN)
    project, may_answer = Project(tmp_path), threading.Event()
    command = ("serve", "--port", "0", "--no-index", *server.flags)
    server.answer = lambda number, body: (may_answer.wait(120), said("A wall."))[1]
    with project.running(*command) as process:
        api = ApiClient.of_command(tmp_path, TOKEN)
        accepted = [api.upload(clips[0])]
        wait_for(lambda: server.requests)
        accepted += [api.upload(clip) for clip in clips[1:]]
        half_sent = begin_upload(api, {"Content-Length": 10}, b"half")
        wait_for(lambda: len(stored_uploads(tmp_path)) == 4)
        process.kill()
    half_sent.close()
    may_answer.set()
    with project.running(*command) as process:
        api = ApiClient.of_command(tmp_path, TOKEN)
        assert [api.job(each, wait=60)["state"] for each in accepted] == ["done"] * 3
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert sorted(stored_uploads(tmp_path).values()) == sorted(clips)
    assert (tmp_path / "captions/captions.csv").read_text().count("A wall.") == 3
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
