"""Objects, tracks and zones, as `caption` gives them. The detector is a stand-in, except for the real videos."""

import json

import numpy as np
import pytest
from support.chat_server import said
from support.folders import Sheet
from support.scenes import RATE, backdrop, scene, with_visitor, write_frames

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.zones import read_zones
from videoprose.pipeline.ops import objects

CAPTION = ("caption", "--config", "pipeline.yaml", "--executor", "local")
ROOM = backdrop(3)
CROSSING = [with_visitor(ROOM, place) for place in np.linspace(0, 1, 6 * RATE)]
TWO_VISITS = [ROOM] * 4 * RATE + CROSSING + [ROOM] * 4 * RATE + CROSSING[::-1] + [ROOM] * 4 * RATE


@pytest.fixture
def captioned(fresh, server):
    server.answer = lambda *_: said("Someone is walking.")

    def caption(frames, *flags):
        if frames:
            write_frames(fresh / "door.mp4", frames)
        result = fresh.pipeline(*CAPTION, "door.mp4", *server.flags, *flags)
        assert result.status == 0, result.err
        return result, json.loads((fresh / "captions/captions.json").read_text())

    return caption


def test_a_still_camera_is_tracked_unasked_and_told_as_visits(captioned, fresh):
    result, written = captioned(TWO_VISITS)
    first, second = written["tracks"]["door"]
    assert [(each["from"], each["to"]) for each in (first, second)] == [("left", "right"), ("right", "left")]
    np.testing.assert_allclose([first["timestamp"], second["timestamp"]], [(4, 10), (14, 20)], atol=1)
    assert result.out.startswith("door: There are two visits, by one person each. At 0:04, one person comes in from")
    assert "  0:04-0:10  Someone is walking.  (people: 1)\n" in result.err
    assert [each["objects"] for each in written["results"]["door"]] == [{"people": 1, "vehicles": 0, "animals": 0}] * 2
    for condition, count in {"people>=1": 2, "people>=2": 0, "vehicles=0": 2}.items():
        assert len(json.loads(fresh.pipeline("search", "--where", condition, "--json").out)) == count


def test_zones_are_timed_and_a_changed_file_detects_nothing_again(captioned, fresh, monkeypatch):
    (fresh / "zones.yaml").write_text("left half: [0, 0, 0.5, 1]\nceiling: [0, 0, 96, 10]\n")
    _, written = captioned(TWO_VISITS, "--zones", "zones.yaml")
    assert written["tracks"]["door"][0]["zones"] == pytest.approx({"left half": 3, "ceiling": 0}, abs=1)
    sheet = Sheet(fresh / "captions/captions.csv")
    assert float(sheet.rows[0]["seconds in left half"]) == written["tracks"]["door"][0]["zones"]["left half"]
    assert len(json.loads(fresh.pipeline("search", "--where", "seconds in left half>2s", "--json").out)) == 2
    sheet.rows[0]["caption"] = "Ingeborg is walking."
    sheet.save()
    (fresh / "zones.yaml").write_text("all: [0, 0, 1, 1]\n")
    monkeypatch.delattr(objects, "load_detector")
    result, written = captioned(None)
    (first, _) = written["tracks"]["door"]
    assert (first["zones"], "Ingeborg is walking." in result.out) == ({"all": first["seconds"]}, True)
    assert [name for name in Sheet(fresh / "captions/captions.csv").rows[0] if "seconds" in name] == ["seconds in all"]


def test_zones_make_no_visits_of_an_edited_videos_shots(captioned, fresh):
    (fresh / "zones.yaml").write_text("all: [0, 0, 1, 1]\n")
    shots = [with_visitor(backdrop(seed), place) for seed in (3, 4, 5) for place in np.linspace(0.4, 0.6, 4 * RATE)]
    result, written = captioned(shots, "--zones", "zones.yaml")
    assert (result.out, written.get("tracks")) == ("door: Someone is walking.\n", None)
    assert sum(each["objects"]["seconds in all"] for each in written["results"]["door"]) == pytest.approx(12, abs=1)


def test_someone_who_falls_and_lies_still_is_there_to_the_end(captioned):
    lying = ROOM.copy()
    lying[44:56, 30:60] = 10
    result, written = captioned([ROOM] * 4 * RATE + CROSSING[:15] + [lying] * 30 * RATE)
    last = written["results"]["door"][-1]
    assert (last["timestamp"][1], last["objects"]["people"]) == (37, 1)
    assert "comes in from the left, and is still there at the end." in result.out


def test_an_empty_recording_gets_no_event_unless_detection_is_turned_off(captioned):
    result, written = captioned([ROOM] * 35 * RATE)
    assert (result.out, written["results"]) == ("door: Nothing moves, and nobody is seen.\n", {"door": []})
    assert len(captioned(None, "--set", "objects.detect=false")[1]["results"]["door"]) == 1


def test_other_videos_are_looked_at_only_when_that_is_asked_for(captioned):
    _, written = captioned([with_visitor(frame, 0.5) for frame in scene(1, 4)])
    assert "objects" not in written["results"]["door"][0]
    _, written = captioned(None, "--objects")
    assert (written["results"]["door"][0]["objects"]["people"], "tracks" in written) == (1, False)


def test_without_the_detector_a_still_camera_is_captioned_as_before(captioned, fresh, server, monkeypatch):
    def offline(*_):
        raise UserError("Can't download the model")

    with monkeypatch.context() as patch:
        patch.setattr(objects, "folder_of", offline)
        result, written = captioned(TWO_VISITS)
        assert ("no tracks" in result.err, "tracks" in written, len(written["results"]["door"])) == (True, False, 2)
        assert fresh.pipeline(*CAPTION, "door.mp4", *server.flags, "--objects").status == 1
    assert len(captioned(None, "--objects")[1]["tracks"]["door"]) == 2


def test_counts_and_choices_can_be_compared_corrected_and_are_printed(captioned, fresh, server):
    count, choice = "How many dogs are there?", "Is it indoors or outdoors?"
    replies = {count: iter(["Three.", "I can't tell."]), choice: iter(["Indoors.", "Yes."])}

    def reply(_, body):
        text = body["messages"][0]["content"][-1]["text"]
        return said(next((next(each) for question, each in replies.items() if question in text), "Dogs run."))

    def found(condition):
        return len(json.loads(fresh.pipeline("search", "--where", condition, "--json").out))

    server.answer = reply
    result, _ = captioned(TWO_VISITS, "--ask", count, "--ask", choice, "--set=served.requests=1")
    assert f"{count}  3 (1), unsure (1)\n  door  0:04-0:10  3\n" in result.err
    assert (f"{choice}  indoors (1), unsure (1)" in result.err, "--model medium" in result.err) == (True, True)
    assert [found(count + each) for each in (">=2", "<3", "=3", "!=3", "=unsure", "!=unsure")] == [1, 0, 1, 0, 1, 1]
    sheet = Sheet(fresh / "captions/captions.csv")
    sheet.rows[1][count] = "12.0"
    sheet.save()
    assert (found(f"{count}>=2"), Sheet(fresh / "captions/captions.csv").rows[1][count]) == (2, "12")


@pytest.mark.parametrize(
    "text",
    [
        "no: [0, 0.5, 0.25, 1]",
        "\ufeff# by the lift\r\nno:\t0, 0.5, 0.25, 1\r\n",
        '{\n\t"no": [[0, 0.5], [0.25, 0.5], [0.25, 1], [0, 1]]\n}',
    ],
)
def test_zones_are_read_as_people_write_them(tmp_path, text):
    (tmp_path / "zones").write_text(text)
    assert read_zones(tmp_path / "zones", "utf-8") == [("no", [(0, 0.5), (0.25, 0.5), (0.25, 1), (0, 1)])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no zones"),
        ("door: [0, 0", "neither YAML nor JSON"),
        ("door: [0.5, 0, 0.2, 1]", "line 1: the rectangle is empty"),
        ("door: [0, 0, 1, 1]\nDoor: [0, 0, 1, 1]", "line 2: 'Door' is named twice"),
        ("door: {left: 0, top: 0, right: 1, bottom: 1}", "expected 4 numbers"),
        ("door: [[0, 0], [1, 1]]", "from 3 to"),
    ],
)
def test_a_wrong_file_of_zones_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "zones").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_zones(tmp_path / "zones", "utf-8")


@pytest.mark.slow
def test_six_people_visit_a_table_one_at_a_time(fresh, server, real_data):
    result = fresh.pipeline("caption", real_data / "fixed_camera/people.mp4", *server.flags, "--executor", "local")
    assert result.out.startswith("people: There are six visits, by one person each.")
    tracks = json.loads((fresh / "captions/captions.json").read_text())["tracks"]["people"]
    labelled = json.loads((real_data / "fixed_camera/events.json").read_text())["people"]["timestamps"]
    np.testing.assert_allclose([each["timestamp"] for each in tracks], labelled, atol=2.5)
