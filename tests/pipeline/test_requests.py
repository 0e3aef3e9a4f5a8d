"""Paragraphs, questions, on-screen text, context and language, as `caption` gives them."""

import json
import math
import os

import pysubs2
import pytest
from support.chat_server import refused, said
from support.folders import Folder, Sheet, caption
from support.footage import scene, slide, write
from support.narrators import save_narrator

from videoprose.common.errors import UserError
from videoprose.models.screen_text import ScreenReader
from videoprose.pipeline.inputs.source import Folder as Source
from videoprose.pipeline.outputs.caption import BUILT

CAPTION = ("caption", "--config", "pipeline.yaml", "--executor", "local")
TWO = ("raw_videos/v00.mp4", "raw_videos/v01.mp4")
FALL = "Does a person fall?"


def words(body):
    return body["messages"][0]["content"][-1]["text"]


def prompts(server):
    return [words(body) for _, body in server.requests]


def written(project):
    return json.loads((project / "captions/captions.json").read_text())


def odds(yes):
    status, reply, headers = said("Yes")
    likeliest = [{"token": token, "logprob": math.log(share)} for token, share in (("Yes", yes), (" no", 1 - yes))]
    reply["choices"][0]["logprobs"] = {"content": [{**likeliest[0], "top_logprobs": likeliest}]}
    return status, reply, headers


@pytest.fixture
def asked(fresh, server):
    """Two videos, of which the first to be asked about shows a fall."""
    chances = iter([0.9, 0.2])
    server.answer = lambda _, body: odds(next(chances)) if FALL in words(body) else said("A red wall.")
    assert fresh.pipeline(*CAPTION, *TWO, *server.flags, "--ask", FALL).status == 0
    return fresh


def test_answers_reach_the_json_the_table_and_search(asked):
    answers = {video: each["answers"][FALL] for video, (each,) in written(asked)["results"].items()}
    no, yes = sorted(answers, key=lambda video: answers[video]["probability"])
    assert [answers[no], answers[yes]] == [{"answer": "no", "probability": 0.2}, {"answer": "yes", "probability": 0.9}]
    rows = {
        row["video"]: (row[FALL], row[f"{FALL} probability"]) for row in Sheet(asked / "captions/captions.csv").rows
    }
    assert rows == {no: ("no", "0.2"), yes: ("yes", "0.9")}
    for query, videos in {
        ("--where", FALL): [yes],
        ("wall", "--by", "words", "--where", "does a person fall = NO"): [no],
        ("--where", f"{FALL}>0.1"): [yes, no],
    }.items():
        assert [hit["video"] for hit in json.loads(asked.pipeline("search", *query, "--json").out)] == videos
    wrong = asked.pipeline("search", "--where", "Is it red?=yes")
    assert (wrong.status, FALL in wrong.err) == (2, True)


def test_a_new_question_opens_no_video_asks_only_itself_and_keeps_the_others(asked, server, monkeypatch):
    monkeypatch.delattr(Source, "local_path")
    server.requests.clear()
    server.answer = lambda *_: said("=Red <b>paint</b>")
    (asked / "more.txt").write_text('Questions\r\n\r\n"@What colour, <image>?"\r\n')
    assert asked.pipeline(*CAPTION, *TWO, *server.flags, "--ask", "more.txt").status == 0
    assert prompts(server) == ["@What colour,  image ? Give a very brief answer."] * 2
    answers = written(asked)["results"]["v00"][0]["answers"]
    assert (FALL in answers, answers["@What colour, <image>?"]) == (True, {"answer": "=Red <b>paint</b>"})
    assert Sheet(asked / "captions/captions.csv").rows[0]["'@What colour, <image>?"] == "'=Red <b>paint</b>"


def test_a_saved_table_corrects_an_answer_and_makes_no_other_cell_a_persons(asked, server):
    sheet = Sheet(asked / "captions/captions.csv")
    row = next(row for row in sheet.rows if row[FALL] == "no")
    row |= {FALL: "TRUE", f"{FALL} probability": "0,20"}
    sheet.save()
    for condition in (FALL, f"{FALL}>0.8", f"{FALL}=Y"):
        assert len(json.loads(asked.pipeline("search", "--where", condition, "--json").out)) == 2
    assert written(asked)["results"][row["video"]][0]["answers"] == {FALL: {"answer": "yes"}}
    assert asked.pipeline(*CAPTION, *TWO, *server.flags, "--set", "questions=").status == 0
    rows = Sheet(asked / "captions/captions.csv").rows
    assert (sorted(each[FALL] for each in rows), f"{FALL} probability" in rows[0]) == (["", "yes"], False)


def test_a_server_without_probabilities_gives_the_answer_alone_and_is_not_asked_twice_for_each(fresh, server):
    server.answer = lambda *_: said("**No**, nobody falls.")
    result = fresh.pipeline(*CAPTION, "raw_videos", *server.flags, "--ask", FALL)
    assert (result.status, result.err.count("in 12 requests"), len(server.requests)) == (0, 2, 24)
    assert [each["answers"] for (each,) in written(fresh)["results"].values()] == [{FALL: {"answer": "no"}}] * 12
    assert sum(FALL in each for each in prompts(server)) == 12


def test_a_question_that_fails_costs_no_sentence(fresh, server):
    server.answer = lambda _, body: refused(400, "no") if FALL in words(body) else said("A red wall.")
    result = fresh.pipeline(*CAPTION, TWO[0], *server.flags, "--ask", FALL)
    assert (result.status, written(fresh)["paragraphs"]) == (3, {"v00": "A red wall."})


def test_the_local_model_answers_and_is_refused_a_language_that_it_lacks(fresh):
    model = ("--model", save_narrator(fresh / "tiny"), "--set=pretrained.samples=1", "--set=pretrained.max_tokens=4")
    refusal = fresh.pipeline(*CAPTION, TWO[0], *model, "--language", "de")
    assert (refusal.status, "For German, pass --model medium" in refusal.err, fresh.feature_files("captions")) == (
        2,
        True,
        {},
    )
    assert fresh.pipeline(*CAPTION, TWO[0], *model, "--ask", FALL, "--ask", "Who", "--language", "EN").status == 0
    answers = written(fresh)["results"]["v00"][0]["answers"]
    assert (0 <= answers[FALL]["probability"] <= 1, answers["Who?"]) == (True, {"answer": "unsure"})


@pytest.mark.parametrize(
    "table",
    [
        "video,title,place\nv00.mp4,Tea <b>,Oslo\n",
        "My videos\n\nVideo;title;place\r\n;;\r\nV00;Tea <b>;Oslo\r\n",
    ],
)
def test_context_and_language_reach_the_model(fresh, server, table):
    (fresh / "about.csv").write_text(table)
    result = fresh.pipeline(*CAPTION, *TWO, *server.flags, "--context", "about.csv", "--language", "DE")
    assert (result.status, "no row for 1 of the videos" in result.err) == (0, True)
    told, plain = sorted(prompts(server))
    assert (told, plain.splitlines()[-1]) == (
        f'About the video: "title: Tea  b ; place: Oslo"\n{plain}',
        "Answer in German.",
    )
    assert fresh.pipeline(*CAPTION, *TWO, *server.flags, "--context", "A wedding").status == 0
    assert prompts(server)[2:] == [f'About the video: "A wedding"\n{plain}'] * 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--ask", "Is it " + "very " * 60), "at most 300 characters"),
        ([each for number in range(51) for each in ("--ask", f"Is it {number}?")], "limit is 50 questions"),
        (("--context", "x" * 5000), "at most 600 characters"),
        (("--context", "abuot.csv"), "Can't read abuot.csv"),
        (("--context", "captions.csv", "--ask", "qestions.txt"), "Can't read qestions.txt"),
        (("--language", "elvish"), "such as de or German"),
        (("--shots", "10-3"), "MIN-MAX"),
        (("--sample", "0"), "from 1 to 200"),
    ],
)
def test_what_is_past_a_limit_or_mistyped_is_refused_before_any_work(fresh, server, flags, cause):
    result = fresh.pipeline(*CAPTION, TWO[0], *server.flags, *flags)
    assert (result.status in (1, 2), cause in result.err, len(result.err) < 600) == (True, True, True), result.err
    assert (server.requests, fresh.feature_files("captions")) == ([], {})


def test_sfg_is_refused_a_question_and_its_paragraph_is_as_it_wrote_it(finished):
    flags = (*CAPTION[:1], TWO[0], "--model", "artifacts/04_train/model")
    assert finished.pipeline(*flags, "--ask", FALL).status == 2
    assert finished.pipeline(*flags).status == 0
    sentences = [each["sentence"] for each in written(finished)["results"]["v00"]]
    assert (len(sentences), written(finished)["paragraphs"]["v00"]) == (2, " ".join(sentences))


@pytest.mark.parametrize(
    ("draft", "paragraph"),
    [
        ("A dog runs, until a cat sleeps.", "A dog runs, until a cat sleeps."),
        ("A dog runs to a lake, and a cat sleeps.", "A dog is running. Then a cat is sleeping."),
    ],
)
def test_a_served_model_drafts_the_paragraph_and_a_correction_rewrites_it(fresh, server, draft, paragraph):
    write(fresh / "two.mp4", scene(0, 30) + scene(1, 30))
    server.answer = lambda number, _: said(["A dog is running.", "A cat is sleeping.", draft][number - 1])
    command = (*CAPTION, "two.mp4", *server.flags, "--shots", "1-9", "--set=served.requests=1")
    assert fresh.pipeline(*command).out == f"two: {paragraph}\n"
    folder = Folder(fresh / "captions")
    assert folder.paragraphs() == written(fresh)["paragraphs"] == {"two": paragraph}
    assert paragraph in folder.read("report.html")
    folder.edit("captions.csv", "A cat is", "A fox is")
    assert fresh.pipeline(*command).out == "two: A dog is running. Then a fox is sleeping.\n"
    assert (len(server.requests), " cat " in folder.read("report.html")) == (3, False)


def test_without_a_parser_to_check_it_no_draft_is_paid_for_and_the_command_succeeds(fresh, server, monkeypatch):
    def offline(_):
        raise UserError("Can't download spaCy's model")

    monkeypatch.setattr("videoprose.models.text.spacy_model.locate", offline)
    write(fresh / "two.mp4", scene(0, 30) + scene(1, 30))
    result = fresh.pipeline(*CAPTION, "two.mp4", *server.flags, "--shots", "1-9")
    assert (result.status, len(server.requests), "paragraphs are built" in result.err) == (0, 2, True)


def test_a_paragraph_that_is_rewritten_in_the_json_holds_until_it_is_emptied(tmp_path):
    folder = Folder(tmp_path)
    model_said = caption("a", ["A dog runs.", "A cat sleeps."], style=BUILT)
    folder.write(model_said)
    stale = folder.read("captions.json")
    folder.edit("captions.json", "A dog runs. Then a cat sleeps.", "Rex runs while Tom sleeps.")
    folder.write(model_said)
    folder.save("captions.json", stale)
    folder.write(model_said)
    assert (folder.paragraphs()["a"], folder.cells("caption")[0]) == ("Rex runs while Tom sleeps.", "A dog runs.")
    folder.edit("captions.csv", "A cat", "A fox")
    folder.write(model_said)
    assert folder.paragraphs()["a"] == "Rex runs while Tom sleeps."
    folder.edit("paragraphs.csv", "Rex runs while Tom sleeps.", "")
    folder.write(model_said)
    assert folder.paragraphs()["a"] == "A dog runs. Then a fox sleeps."


def test_a_long_video_gets_chapters_that_follow_corrections_and_an_edited_file_is_kept(tmp_path, caplog):
    sentences = [f"A {name} is <playing>." for name in ("monk", "clown", "sailor") for _ in range(10)]
    folder = Folder(tmp_path)
    folder.write(caption("a", sentences, duration=720, style=BUILT), caption("b", duration=600))
    assert folder.read("chapters/a.txt").splitlines()[2:] == [
        "00:00 A monk is <playing>",
        "04:00 A clown is <playing>",
        "08:00 A sailor is <playing>",
    ]
    assert [cue.start for cue in pysubs2.load(str(tmp_path / "chapters/a.vtt"))] == [0, 240_000, 480_000]
    assert (
        "&lt;playing" in folder.read("chapters/a.vtt"),
        list(json.loads(folder.read("captions.json"))["summaries"]),
    ) == (True, ["a"])
    folder.edit("chapters/a.vtt", "monk", "friar")
    folder.save("captions.csv", folder.read("captions.csv").replace("clown", "judge"))
    folder.write(caption("b", duration=600), prune=False)
    (copy,) = tmp_path.glob(".videoprose/edited/*/chapters/a.vtt")
    assert ("judge" in folder.read("chapters/a.vtt"), "friar" in copy.read_text()) == (True, True)
    assert f"Your file is kept as {copy}" in caplog.text
    assert "friar" not in folder.read("captions.json")


def test_a_slide_is_read_once_whatever_its_clock_shows_and_the_runtime_reports_to_nobody(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    reader, reads = ScreenReader(1), []
    recognise, reader._recognise = reader._recognise, lambda frame: reads.append(1) or recognise(frame)
    frames = [slide("Keeping bees", "Queens and swarms", clock=f"10:42:{at}") for at in (17, 28, 50)]
    pages = [reader.read(each) for each in (*frames, slide("Harvest", clock="10:43:00"))]
    assert pages == [("Keeping bees\nQueens and swarms", False, False)] * 3 + [("Harvest", True, False)]
    assert (len(reads), os.environ["ORT_DISABLE_TELEMETRY"]) == (2, "1")


def test_on_screen_text_has_times_is_told_to_the_model_and_is_found(fresh, server):
    write(fresh / "talk.mp4", [slide("Keeping bees", "Queens and swarms")] * 20 + [slide("Harvest")] * 20, rate=2)
    server.answer = lambda *_: said("A slide.")
    assert fresh.pipeline(*CAPTION, "talk.mp4", *server.flags, "--read-text").status == 0
    assert written(fresh)["screen_text"]["talk"] == [
        {"text": "Keeping bees\nQueens and swarms", "timestamp": [0, 10]},
        {"text": "Harvest", "timestamp": [10, 20]},
    ]
    assert sorted(each.splitlines()[0] for each in prompts(server)) == [
        'Written on screen: "Harvest"',
        'Written on screen: "Keeping bees Queens and swarms"',
    ]
    (hit,) = json.loads(fresh.pipeline("search", "harvest", "--by", "words", "--json").out)
    assert hit["timestamp"] == [10, 20]
