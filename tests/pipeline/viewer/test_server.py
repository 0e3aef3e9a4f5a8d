"""`pipeline view`, over HTTP."""

import hashlib
import io
import json
import re
import shutil
import signal
import socket
from contextlib import closing
from urllib.parse import quote, urljoin, urlsplit

import av
import psutil
import pytest
from support.projects import Project, pipeline, wait_for
from support.scenes import ffmpeg
from support.viewers import Client, stored

from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.inputs.clock import ClockStart
from videoprose.pipeline.outputs.caption import Caption, Observation
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.report_page import card_for
from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.highlights import matched_parts
from videoprose.pipeline.viewer.media import Media
from videoprose.pipeline.viewer.routes import PAGE_FOLDER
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
    assert {viewer.ask(path).status for path in ("/captions.csv", "/page/../server.py", "/page/views")} == {404}
    assert viewer.ask("/api/videos", Host="rebound.example").status == 400
    (folder.root / "videos/hall.mp4").unlink()
    assert (viewer.ask("/video?video=hall").status, viewer.json("/api/caption?video=hall")["reachable"]) == (404, False)


def test_the_page_names_only_its_own_files_each_with_the_secret(viewer):
    found, waiting = set(), ["/"]
    while waiting:
        path = waiting.pop()
        response = viewer.ask(path)
        assert (response.status, "default-src 'self'" in response.headers["Content-Security-Policy"]) == (200, True)
        for name, query in re.findall(r'(?:from |src=|href=)"(?!data:)([^"?]*)\??([^"]*)"', response.body.decode()):
            assert (name[0], query) == (".", urlsplit(viewer.address).query)
            if urljoin(path, name) not in found:
                found.add(urljoin(path, name))
                waiting.append(urljoin(path, name))
    files = (each for each in PAGE_FOLDER.rglob("*") if each.suffix in (".js", ".css"))
    assert found == {f"/page/{each.relative_to(PAGE_FOLDER)}" for each in files}


def test_the_vendored_library_is_as_its_note_says():
    digest = hashlib.sha256((PAGE_FOLDER / "vendor/htm-preact.js").read_bytes()).hexdigest()
    assert digest in (PAGE_FOLDER / "vendor/README.txt").read_text()


def test_every_field_that_is_offered_makes_a_condition(viewer, folder):
    assert [each["name"] for each in viewer.json("/api/status")["fields"]] == [
        "checked",
        "confidence",
        "length",
        "video",
    ]
    answers = (
        ("Is it indoors or outdoors?", "indoors", None),
        ("Is it a cow?", "yes", 0.9),
        ("How many cows?", "1", None),
    )
    seen = (Observation(0, 9, answers, (("motion", 1), ("camera", "still")), objects=(("people", 1),)),)
    clock = {"camera": "barn", "clock_start": ClockStart("2026-03-14T09:00:00", "name")}
    CaptionFolder(folder.out).write(
        [Caption("farm", duration=9, observations=seen, **clock).with_sentences(["A cow."])]
    )
    fields = {each["name"]: each for each in viewer.json("/api/status")["fields"]}
    assert fields["Is it indoors or outdoors?"]["options"] == ["indoors", "outdoors"]
    assert {"Is it a cow?", "How many cows?", "people", "motion", "camera", "camera_name", "date", "time"} < set(fields)
    examples = {"number": "<=1", "text": "=farm", "date": "=2026-03-14", "time": "<=09:30"}
    for name, field in fields.items():
        condition = name + (examples.get(field["kind"]) or f"={field['options'][0]}")
        assert viewer.ask(f"/api/search?where={quote(condition)}").status == 200, condition


def test_long_speech_is_cut_to_the_words_around_the_match():
    speech = f"{'so ' * 50}the Cafés opened {'and ' * 50}closed"
    before, match, after = matched_parts("cafe", Hit("a", None, 0, "A street.", speech))["speech"]
    assert (before[:4], before[-4:], match, after[-4:]) == ("…so ", "the ", "Cafés", "and…")
    assert len(before + after) < 150


@pytest.mark.parametrize("secret", ["", "token=", "token=guess", "token=%C3%A9"])
def test_without_the_secret_every_route_is_refused(viewer, folder, secret):
    stranger, before = Client(f"{viewer.address.partition('?')[0]}?{secret}"), stored(folder)
    routes = [route.path.replace("{name:path}", "main.js") for route in application(None, "").routes]
    paths = [f"{route}?video=hall&q=door&kind=mp4" for route in routes]
    answers = [*map(stranger.ask, [*paths, "/unknown"]), stranger.correct(EDIT)]
    assert (len(paths), {each.status for each in answers}, stored(folder)) == (14, {403}, before)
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


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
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


def test_the_report_says_which_sentences_a_person_wrote_or_confirmed(viewer, folder):
    first, second, *_ = viewer.json("/api/caption?video=hall")["sentences"]
    assert viewer.correct({"old": first, "new": first | {"checked": True}}).status == 200
    assert viewer.correct({"old": second, "new": second | {"text": "Mine."}}).status == 200
    card = card_for(CaptionFolder(folder.out).captions()["hall"])
    assert card.authors[:2] == [f"{first['author']}, confirmed by a person", "a person"]
