"""`pipeline view`, over HTTP."""

import io
import json
import re
import shutil
import signal
import socket
from contextlib import closing
from urllib.parse import quote, urlsplit

import av
import psutil
import pytest
from support.projects import Project, pipeline, wait_for
from support.scenes import ffmpeg
from support.viewers import Client, stored

from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.outputs.caption import Caption, Observation
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.media import Media
from videoprose.pipeline.viewer.server import application
from videoprose.pipeline.viewer.session import Session

DOOR = {"text": "A door opens.", "start": 0, "end": 2}
EDIT = {"old": DOOR, "new": DOOR | {"text": "Ingeborg enters."}}


def test_only_the_folders_own_videos_are_served(viewer, folder):
    part = viewer.ask(f"/video?video={quote('trips/lawn #1')}", Range="bytes=10-19")
    assert (part.status, part.body) == (206, (folder.root / "videos/trips/lawn #1.mp4").read_bytes()[10:20])
    assert part.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    folder.add_video("private.mp4", "red")
    for name in ("private", "../captions/captions.csv", str(folder.root / "videos/private.mp4"), "hall.mp4", ""):
        assert {viewer.ask(f"/{route}?video={quote(name)}").status for route in ("video", "still", "piece")} == {404}
    assert {viewer.ask(path).status for path in ("/captions.csv", "/server.py", "/../viewer.js")} == {404}
    assert viewer.ask("/api/videos", Host="rebound.example").status == 400
    (folder.root / "videos/hall.mp4").unlink()
    assert (viewer.ask("/video?video=hall").status, viewer.json("/api/caption?video=hall")["reachable"]) == (404, False)


def test_the_options_of_a_choice_are_offered_as_filters(viewer, folder):
    seen = (Observation(0, 9, (("Is it indoors or outdoors?", "indoors", None),)),)
    CaptionFolder(folder.out).write([Caption("farm", duration=9, observations=seen).with_sentences(["A cow."])])
    offered = viewer.json("/api/status")["filters"]
    assert offered == ["Is it indoors or outdoors?=indoors", "Is it indoors or outdoors?=outdoors"]


@pytest.mark.parametrize("secret", ["", "token=", "token=guess", "token=%C3%A9"])
def test_without_the_secret_every_route_is_refused(viewer, folder, secret):
    stranger, before = Client(f"{viewer.address.partition('?')[0]}?{secret}"), stored(folder)
    paths = [f"{route.path}?video=hall&q=door&kind=mp4" for route in application(None, "").routes]
    answers = [*map(stranger.ask, [*paths, "/unknown"]), stranger.correct(EDIT)]
    assert (len(paths), {each.status for each in answers}, stored(folder)) == (16, {403}, before)
    assert not any(urlsplit(viewer.address).query[6:].encode() in each.body for each in answers)
    assert {viewer.ask(path).status for path in paths} == {200, 405}


def test_edits_are_taken_only_from_its_own_page(viewer, folder):
    before = stored(folder)
    for headers in [{}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}]:
        assert viewer.correct(EDIT, headers).status == 403
    assert stored(folder) == before
    assert viewer.correct(EDIT).status == 200
    assert stored(folder) == [("Ingeborg enters.", 0, 2), before[1]]


def test_a_wrong_or_late_edit_is_refused_with_its_reason(viewer, folder):
    def refusal(edit):
        response = viewer.correct(edit)
        return response.status, json.loads(response.body)["error"]

    before = stored(folder)
    for wrong in (
        {"text": " "},
        {"start": 3},
        {"start": -1},
        {"end": float("nan")},
        {"start": 9, "end": 10},
        {"end": 1e308},
    ):
        assert refusal({"old": DOOR, "new": DOOR | wrong})[0] == 400
    assert stored(folder) == before
    table = folder.out / "captions.csv"
    table.write_text(table.read_text().replace("A door opens", "A gate opens"))
    assert "changed elsewhere" in refusal(EDIT)[1]
    assert viewer.json("/api/search?q=gate")["items"][0]["sentence"] == "A gate opens."


def test_an_edit_is_saved_while_a_run_works_in_the_folder(viewer, folder):
    with only_run_in(folder.out / ".videoprose"):
        assert viewer.correct(EDIT).status == 200
        folder.publish(folder.usual())
    assert "Ingeborg" in (folder.out / "subtitles/hall.srt").read_text()


@pytest.mark.parametrize("kind", ["mp4", "webm"])
def test_a_piece_has_the_pictures_and_the_sound_of_its_time(tmp_path, kind):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    late = (
        "color=black:101x75:d=6,drawbox=c=white:t=fill:enable='gte(t,5)'[out0];sine=d=6,volume=0:enable='lt(t,5)'[out1]"
    )
    ffmpeg("-f", "lavfi", "-i", late, tmp_path / "a.avi")
    with closing(Media(60)) as media:
        data = media.piece(tmp_path / "a.avi", 1, kind)
    pictures = [frame.to_ndarray(format="gray").mean() > 128 for frame in av.open(io.BytesIO(data)).decode(video=0)]
    loud = [frame.time for frame in av.open(io.BytesIO(data)).decode(audio=0) if abs(frame.to_ndarray()).max() > 0.05]
    assert (len(pictures), sum(pictures), loud[0]) == (
        pytest.approx(30, abs=1),
        pytest.approx(15, abs=1),
        pytest.approx(1, abs=0.15),
    )


def test_an_edit_does_not_read_the_folder_again(viewer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Catalog, "captions", None)
        assert viewer.correct(EDIT).status == 200
    assert viewer.json("/api/search?q=ingeborg")["items"][0]["video"] == "hall"


def test_an_edit_that_a_killed_viewer_saved_reaches_the_files_after_a_restart(viewer, folder):
    assert viewer.correct(EDIT).status == 200
    names = ("captions.csv", "captions.json", "subtitles/hall.vtt")
    assert not any("Ingeborg" in (folder.out / name).read_text() for name in names)  # as a kill leaves them
    Session(SearchIndex(folder.out), Config()).write_edits()
    assert all("Ingeborg" in (folder.out / name).read_text() for name in names)


@pytest.mark.parametrize("ending", [signal.SIGINT, pytest.param(signal.SIGHUP, marks=pytest.mark.slow)])
def test_the_command_listens_on_loopback_and_leaves_its_edits_in_the_files(folder, ending):
    with Project(folder.root).running("view", "--port", "0", "--no-index") as process:
        (listener,) = wait_for(
            lambda: [c for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]
        )
        assert listener.laddr.ip == "127.0.0.1"
        address = wait_for(lambda: re.search(r"http://\S+", (folder.root / "stdout.txt").read_text()))[0]
        assert Client(address).correct(EDIT).status == 200
        process.send_signal(ending)
        assert process.wait(60) == 0
    for name in ("captions.csv", "captions.json", "subtitles/hall.vtt"):
        assert "Ingeborg enters." in (folder.out / name).read_text()


def test_a_taken_port_is_named(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = pipeline("view", "--port", taken.getsockname()[1], cwd=folder.root)
    assert (result.status, "Choose another --port" in result.err) == (2, True)
