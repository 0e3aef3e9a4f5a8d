"""`caption --describe detailed` and `--fields`, with a mock server."""

import json

import pytest
from support import chat_server
from support.chat_server import refused, said
from support.folders import Sheet
from support.footage import scene, write
from support.projects import read_lines

CAPTION = ("caption", "footage", "--executor", "local", "--set=paragraphs.drafted=false")
SHOTS = (*CAPTION, "--shots", "1-5")
FIELDS = ("--fields", "mood, light: day|night", "--fields", "guests: number")
PARAGRAPH = "The video shows a red ball on a lawn. It rolls. The camera tilts up."


def prompt_of(body):
    return body["messages"][0]["content"][-1]["text"]


def answer(_, body):
    if "JSON object" in prompt_of(body):
        return said(json.dumps({"mood": "calm", "light": "day", "guests": 2}))
    return said(PARAGRAPH if "one paragraph" in prompt_of(body) else "A ball rolls.")


@pytest.fixture
def project(fresh, server):
    """A still shot, and then a pan."""
    server.answer = answer
    write(fresh / "footage/film.mp4", scene(0, 40) + scene(1, 40, pan=1))
    return fresh


def column(project, *names):
    return [[row[name] for name in names] for row in Sheet(project / "captions/captions.csv").rows]


def test_a_detailed_caption_has_the_measured_camera_and_is_paid_for_once(project, server):
    assert project.pipeline(*SHOTS, *server.flags).status == 0
    assert project.pipeline(*SHOTS, *server.flags, "--describe", "detailed").status == 0
    assert column(project, "caption", "confidence") == [
        ["A red ball on a lawn. It rolls. The camera is still.", ""],
        ["A red ball on a lawn. It rolls. The camera pans right.", ""],
    ]
    assert project.pipeline(*SHOTS, *server.flags, "--describe", "sentence").status == 0
    assert (column(project, "caption"), len(server.requests)) == ([["A ball rolls."]] * 2, 4)


def test_a_segment_that_is_no_shot_is_measured_for_its_camera(fresh, server):
    server.answer = answer
    write(fresh / "footage/film.mp4", scene(1, 40, pan=1))
    assert fresh.pipeline(*CAPTION, *server.flags, "--describe", "detailed").status == 0
    assert column(fresh, "caption") == [["A red ball on a lawn. It rolls. The camera pans right."]]


def test_in_another_language_the_model_is_told_the_cameras_movement(project, server):
    assert project.pipeline(*SHOTS, *server.flags, "--describe", "detailed", "--language", "de").status == 0
    assert sum('"The camera pans right."\nAnswer in German.' in prompt_of(body) for _, body in server.requests) == 1
    assert not any("pans" in caption for (caption,) in column(project, "caption"))


def test_a_refused_paragraph_is_reported_and_leaves_the_sentence(project, server):
    server.answer = lambda _, body: said(
        "I can't help with that." if "paragraph" in prompt_of(body) else "A ball rolls."
    )
    result = project.pipeline(*SHOTS, *server.flags, "--describe", "detailed")
    assert (result.status != 0, "refused" in result.err) == (True, True)
    assert column(project, "caption")[0] == ["A ball rolls. The camera is still."]


def test_the_small_model_is_asked_for_no_paragraph_and_no_fields(project, server, monkeypatch):
    monkeypatch.setattr(chat_server, "MODEL", "SmolVLM2")
    command = (*SHOTS, "--model", "SmolVLM2", *server.flags[2:])
    assert "limited to one checked sentence" in project.pipeline(*command, "--describe", "detailed").err
    assert (column(project, "caption")[1], len(server.requests)) == (["A ball rolls. The camera pans right."], 2)
    assert "too small for --fields" in project.pipeline(*command, *FIELDS).err
    assert project.pipeline(*command, "--set", "fields=[]").status == 0


def test_fields_become_columns_beside_answers_and_reach_conditions_and_the_dataset(project, server):
    assert project.pipeline(*SHOTS, *server.flags, *FIELDS, "--ask", "What rolls?").status == 0
    assert column(project, "mood", "light", "guests", "What rolls?") == [["calm", "day", "2", "A ball rolls."]] * 2
    schemas = [body["response_format"]["json_schema"] for _, body in server.requests if "response_format" in body]
    assert [each["schema"]["required"] for each in schemas] == [["mood", "light", "guests"]] * 2

    sheet = Sheet(project / "captions/captions.csv")
    sheet.rows[0]["guests"] = "unsure"
    sheet.save()
    export = ("export", "captions", "--out", "dataset", "--executor", "local", "--where", "guests>1 and light=day")
    assert project.pipeline(*export).status == 0
    assert [(row["mood"], row["camera"]) for row in read_lines(project / "dataset/metadata.jsonl")] == [("calm", "pan")]


def test_a_server_without_schemas_is_asked_without_and_an_invalid_answer_once_more(project, server):
    def without_schemas(number, body):
        if "response_format" in body:
            return refused(400, "This response_format type is unavailable now")
        is_first_try = "JSON object" in prompt_of(body) and "and not one of day, night" not in prompt_of(body)
        return said('{"mood": "calm", "light": "dusk", "guests": 2}') if is_first_try else answer(number, body)

    server.answer = without_schemas
    result = project.pipeline(*SHOTS, *server.flags, *FIELDS)
    assert (result.status, "doesn't support response_format" in result.err) == (0, True)
    assert column(project, "light") == [["day"]] * 2


def test_an_answer_that_stays_invalid_fills_no_cell(project, server):
    server.answer = lambda *_: said("A ball rolls.")
    result = project.pipeline(*SHOTS, *server.flags, *FIELDS)
    assert (result.status != 0, "no valid answer for --fields" in result.err) == (True, True)
    assert "mood" not in Sheet(project / "captions/captions.csv").rows[0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--fields", "subject,Camera"), 'already has a column "Camera"'),
        (("--fields", "mood: calm, tense"), "Put | between choices"),
        (("--fields", "mood,Mood"), "a name of its own"),
        (("--fields", "=1+1"), "should be a name"),
        (("--describe", "detailed", "--set", "served.prompt=Why?"), "your own prompt"),
    ],
)
def test_what_cannot_be_meant_is_refused_and_not_remembered(project, server, flags, cause):
    result = project.pipeline(*SHOTS, *server.flags, *flags)
    assert (result.status, cause in result.err, server.requests) == (2, True, [])
    assert project.pipeline(*SHOTS, *server.flags).status == 0
