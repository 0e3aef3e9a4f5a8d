"""`pipeline mcp`, through the SDK's own client."""

import base64
import io
import json
import os
import shutil
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import anyio
import numpy as np
import pytest
from mcp import Client, StdioServerParameters
from PIL import Image
from support.projects import pipeline
from support.releases import unpack
from support.videos import frame_number, write_video

from videoprose.models.objects.tracking import TrackSummary
from videoprose.pipeline.assistant import tools
from videoprose.pipeline.assistant.archive import Archive
from videoprose.pipeline.assistant.server import tool_server
from videoprose.pipeline.inputs.clock import ClockStart
from videoprose.pipeline.inputs.video import fingerprint
from videoprose.pipeline.outputs.caption import Caption, Observation
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.settings.last_run import LastRun

DOG, ZONE = "Is there a dog?", "Pacific/Kiritimati"  # where the date is seldom this machine's
TODAY = datetime.now(ZoneInfo(ZONE)).date()


def recording(name, day, time, sentences, answers=(), **fields):
    """A minute of a camera, with a sentence and an answer for each equal part."""
    part = 60 / len(sentences)
    seen = tuple(Observation(at * part, (at + 1) * part, ((DOG, answer, 0.5),)) for at, answer in enumerate(answers))
    start = ClockStart(f"{day}T{time}+14:00", "name", ZONE) if day else None
    camera = name.partition("/")[0] if day else ""
    blank = Caption(name, duration=60, model="toy", camera=camera, clock_start=start, observations=seen, **fields)
    return blank.with_sentences(sentences)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("cameras")
    write_video(root / "videos/clip.mp4", range(60))
    tracks = [("car", 5, 15), ("bicycle", 20, 25), ("car", 40, 50), ("person", 41, 55), ("truck", 0, 60)]
    captions = [
        recording(
            "gate/morning",
            TODAY,
            "09:15:00",
            ["A red car arrives.", "A dog runs by.", "Ingeborg waves."],
            ["no", "yes", "unsure"],
            object_tracks=tuple(TrackSummary(*each) for each in tracks),
            speech=(("Good morning", 42, 44), ("Come in", 50, 51)),
        ),
        recording(
            "gate/evening", TODAY, "18:00:00", ["A car leaves."], ["yes"], object_tracks=(TrackSummary("car", 5, 9),)
        ),
        recording("door/morning", TODAY, "08:00:00", ["A van stops."]),
        recording("door/yesterday", TODAY - timedelta(1), "08:00:00", ["A dog waits."], ["yes"], object_tracks=()),
        Caption("clip", (), 2, 0, "toy", "clip.mp4", fingerprint(root / "videos/clip.mp4")).with_sentences(["A wall."]),
    ]
    LastRun(videos=[str(root / "videos")]).write(root / "captions" / WORK_FOLDER)
    CaptionFolder(root / "captions").write(captions)
    return root


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy") / "captions"


class Assistant:
    """Calls tools in this process, through the protocol."""

    def __init__(self, out, **options):
        self.server = tool_server(Archive(out), **options)

    def result(self, tool, **arguments):
        async def call():
            async with Client(self.server) as client:
                return await client.call_tool(tool, arguments)

        return anyio.run(call)

    def __call__(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def error(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error
        return result.content[0].text


def state_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


def texts(page, kind="events"):
    return [each["text"] for each in page[kind]]


def test_the_overview_gives_the_cameras_date_and_what_is_covered(out):
    overview = Assistant(out)("overview")
    assert (overview["now"][:10], overview["now"][-6:], overview["time_zone"]) == (str(TODAY), "+14:00", ZONE)
    gate = {"camera": "gate", "recordings": 2, "first": f"{TODAY}T09:15:00+14:00", "last": f"{TODAY}T18:01:00+14:00"}
    assert (overview["videos"], overview["cameras"][-1], overview["fields"][DOG]) == (5, gate, "yes, no or unsure")
    assert "1 video has no clock time" in overview["notes"][0]


def test_how_many_cars_came_this_morning(out):
    ask, morning = Assistant(out), ["date=today", "time=00:00..12:00"]
    cars = ask("count_objects", kind="car", where=morning)
    assert (cars["total"], cars["by_label"]) == (2, {"car": 2, "bicycle": 1})  # and not the truck that is parked
    assert [each["clock_time"] for each in cars["appearances"]] == [f"{TODAY}T09:15:{at}+14:00" for at in ("05", "40")]
    assert {each["camera"]: each["count"] for each in cars["cameras"]} == {"door": None, "gate": 2}
    assert ("'door/morning'" in cars["notes"][0], "'clip'" in cars["notes"][1]) == (True, True)
    vehicles = ask("count_objects", kind="vehicles", where=morning, limit=1)
    summary = json.loads(pipeline("summary", out, "--json", *(f"--where={each}" for each in morning)).out)
    assert (vehicles["total"], vehicles["next_offset"]) == (summary["cameras"][1]["vehicles"], 1) == (3, 1)


def test_a_period_that_was_not_recorded_or_not_counted_is_not_a_zero(out):
    ask = Assistant(out)
    periods = (["date=yesterday"], ["date=today", "camera=door"], ["time=01:00..02:00"])
    assert [ask("count_objects", kind="car", where=where)["total"] for where in periods] == [0, None, None]
    for tool, arguments in {"count_objects": {"kind": "car"}, "list_events": {}, "search": {"query": "car"}}.items():
        assert "No footage" in str(ask(tool, where=periods[2], **arguments)["notes"])
        assert "No footage" not in str(ask(tool, where=periods[0], **arguments)["notes"])
    assert ask("count_events", where=["date=today"])["footage_seconds"] == 180
    assert "These are: people, vehicles" in ask.error("count_objects", kind="parcel")


def test_events_are_counted_and_listed_with_those_that_cannot_be_told(out):
    ask, where = Assistant(out), [f"{DOG}=yes", "date=today"]
    first, second = (ask("list_events", where=where, limit=1, offset=offset) for offset in (0, 1))
    assert [(texts(page), page["total"], page["next_offset"]) for page in (first, second)] == [
        (["A dog runs by."], 2, 1),
        (["A car leaves."], 2, None),
    ]
    assert (first["events"][0]["clock_time"], first["events"][0]["start"]) == (f"{TODAY}T09:15:20+14:00", 20)
    assert first["left_out"] == {"unsure": 1, "unanswered": 1, "without_clock_time": 1, "rejected": 0}
    counted = ask("count_events", where=where, group_by="hour")
    assert counted["groups"] == [{"group": f"{TODAY}T{hour}:00", "events": 1} for hour in ("09", "18")]
    assert (counted["total"], counted["left_out"]) == (2, first["left_out"])
    assert "only with the answer `unsure`" in str(ask("count_events", where=[f"{DOG}!=no"])["notes"])


def test_a_page_of_long_texts_is_cut_short_and_skips_nothing(out, monkeypatch):
    monkeypatch.setattr(tools, "PAGE_CHARACTERS", 1)
    ask = Assistant(out)
    for tool, arguments, total in [
        ("list_events", {}, 7),
        ("search", {"query": "dog"}, 2),
        ("get_sentences", {"video": "gate/morning"}, 3),
        ("get_transcript", {"video": "gate/morning"}, 2),
    ]:
        pages = [ask(tool, offset=offset, **arguments) for offset in (0, total - 1, total)]
        assert [(page["total"], page["next_offset"]) for page in pages] == [(total, 1), (total, None), (total, None)]


def test_a_transcript_has_times_and_no_transcript_is_not_silence(out):
    ask = Assistant(out)
    (line,) = ask("get_transcript", video="gate/morning", start=45)["lines"]
    assert line == {"text": "Come in", "start": 50, "end": 51, "clock_time": f"{TODAY}T09:15:50+14:00"}
    assert "was not transcribed" in ask("get_transcript", video="clip")["notes"][0]
    assert texts(ask("get_sentences", video="gate/morning", start=20, end=40), "sentences") == ["A dog runs by."]


def test_a_wrong_call_is_told_the_way_out(out):
    ask = Assistant(out)
    assert "This folder has:" in ask.error("list_events", where=["colour=red"])
    assert "'door', 'gate'" in ask.error("count_events", where=["camera=garage"])
    assert "no caption for '../secret'" in ask.error("get_frames", video="../secret", seconds=[0])
    assert "runs from 0 to 2 s" in ask.error("get_frames", video="clip", seconds=[5])
    assert "less than or equal to 100" in ask.error("list_videos", limit=5000)
    assert "Unknown tool" in Assistant(out, with_frames=False).error("get_frames", video="clip", seconds=[0])


def test_it_follows_rejections_table_edits_and_redactions_and_writes_nothing(out):
    ask, folder, table = Assistant(out), CaptionFolder(out), out / "captions.csv"

    def morning():
        before = state_of(out)
        listed = texts(ask("list_events", where=["video=gate/morning"]))
        assert texts(ask("get_sentences", video="gate/morning"), "sentences") == listed
        assert state_of(out) == before
        return listed

    dog = folder.captions()["gate/morning"].rows[1]
    folder.correct("gate/morning", dog, dog._replace(rejected=True))
    assert morning() == ["A red car arrives.", "Ingeborg waves."]
    assert ask("count_events", where=[f"{DOG}=yes"])["left_out"]["rejected"] == 1
    assert ask("search", query="runs")["total"] == 0
    for old, new in [(b"A red car", b"A blue car"), (b"arrives", b"parks")]:
        table.write_bytes(table.read_bytes().replace(old, new))
        assert new.decode() in morning()[0]
    assert pipeline("redact", "Ingeborg", "--with", "someone", "--out", out).status == 0
    assert morning() == ["A blue car parks.", "someone waves."]
    assert ask("search", query="Ingeborg")["total"] == 0
    CaptionFolder(out).write([recording("gate/night", TODAY, "23:00:00", ["A fox."])])
    assert ask("list_videos", containing="gate")["total"] == 3


def test_a_catalog_that_is_lost_is_not_made_again_in_the_folder(out):
    ask = Assistant(out)
    (out / WORK_FOLDER / "catalog.sqlite").write_text("damaged " * 100)
    before = state_of(out)
    assert (ask("count_events")["total"], state_of(out)) == (7, before)


@pytest.mark.parametrize("release", ["format_1", "format_2", "format_3"])
def test_an_earlier_releases_folder_is_read_and_not_migrated(release, tmp_path):
    folder = unpack(release, tmp_path, ["caption_folders"]) / "corrected"
    before = state_of(folder)
    listed = texts(Assistant(folder)("list_events"))
    assert state_of(folder) == before
    migrated = CaptionFolder(folder).captions().values()
    assert (len(listed), listed) == (8, [text for caption in migrated for text in caption.sentences])


def test_frames_are_of_the_captioned_recording_even_after_its_file_is_overwritten(tmp_path, server):
    write_video(tmp_path / "videos/clip.mp4", range(60))
    assert pipeline("caption", "videos", *server.flags, cwd=tmp_path).status == 0
    ask = Assistant(tmp_path / "captions")

    def frames(seconds):
        content = ask.result("get_frames", video="clip", seconds=seconds).content
        pictures = (np.array(Image.open(io.BytesIO(base64.b64decode(each.data)))) for each in content[1::2])
        return [json.loads(each.text) for each in content[::2]], list(map(frame_number, pictures))

    labels, numbers = frames([1.5, 0.5, 2])
    assert ([each["seconds"] for each in labels], numbers) == ([0.5, 1.5, 2], [15, 45, 59])
    write_video(tmp_path / "videos/clip.mp4", range(30), colour=(0, 0, 200))
    (label,), (number,) = frames([1.5])
    assert ("nearest frame" in label["note"], number) == (True, pytest.approx(30 * label["seconds"], abs=1))
    shutil.rmtree(tmp_path / "captions" / WORK_FOLDER / ".frames")
    assert "moved, deleted or overwritten" in ask.error("get_frames", video="clip", seconds=[1])


def test_no_call_is_reported_to_opentelemetry(out):
    assert not [each for each in Assistant(out).server.middleware if "otel" in type(each).__module__]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_stdio_every_tool_answers_and_the_folder_stays_as_it_was(out, mode):
    calls = {
        "overview": {},
        "count_objects": {"kind": "car"},
        "count_events": {},
        "list_events": {},
        "search": {"query": "a red car"},
        "list_videos": {},
        "get_sentences": {"video": "clip"},
        "get_transcript": {"video": "gate/morning"},
        "get_frames": {"video": "clip", "seconds": [1]},
    }
    arguments, before, strays = ["-P", "-m", "videoprose.pipeline", "mcp", str(out)], state_of(out), []

    async def note(message):
        strays.append(message)  # such as the error for a line that isn't the protocol's

    async def talk():
        command = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with Client(command, mode=mode, message_handler=note) as client:
            listed = (await client.list_tools()).tools
            return listed, {name: await client.call_tool(name, given) for name, given in calls.items()}

    listed, results = anyio.run(talk)
    assert {tool.name: tool.annotations.read_only_hint for tool in listed} == dict.fromkeys(calls, True)
    assert all(each.get("description") for tool in listed for each in tool.input_schema["properties"].values())
    assert [name for name, result in results.items() if result.is_error] == []
    assert results["search"].structured_content["hits"][0]["clock_time"] == f"{TODAY}T09:15:00+14:00"
    assert results["get_frames"].content[1].mime_type == "image/jpeg"
    assert (strays, state_of(out)) == ([], before)
