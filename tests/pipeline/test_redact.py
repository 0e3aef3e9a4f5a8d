"""`pipeline redact` leaves a word in no file of a folder, and loses nothing else."""

import json
import shutil
import zipfile
from dataclasses import replace

import pytest
from support.chat_server import said
from support.folders import Folder, caption, cut
from support.projects import pipeline
from support.releases import unpack
from support.workbooks import write_workbook

from videoprose.models.objects.tracking import TrackSummary
from videoprose.pipeline import redaction
from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

NAME, WHO = "Zbigniew", "Who is it?"


def holding(word, *folders):
    """Every file that has these bytes, hidden ones and the catalog included."""
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path.name for path in files if word.lower().encode() in path.read_bytes().lower()}


def with_the_name_in_every_field():
    cues = {"speech": ((f"I am {NAME}.", 1.0, 2.0),), "screen_text": (ScreenText(f"Dr\n{NAME.upper()}", 0.0, 4.0),)}
    tracks = (TrackSummary("person", 0, 8, zones=((f"{NAME}'s desk", 8),)),)
    written = cut("a", [(0, 4), (4, 8)], answers=[(WHO, f"{NAME}.", None)], object_tracks=tracks, **cues)
    in_zone = ((f"seconds in {NAME}'s desk", 4),)
    return replace(written, observations=tuple(each._replace(objects=in_zone) for each in written.observations))


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path / "captions")
    folder.write(with_the_name_in_every_field(), "b")
    sheet = folder.sheet()
    sheet.rows[0] |= {"caption": f"{NAME}'s dog runs.", "note": f"ask {NAME}"}
    sheet.rows[1] |= {"checked": "x"}
    sheet.save()
    folder.edit("paragraphs.csv", "M sees 0 to 4. M sees 4 to 8.", f"A day with {NAME}.")
    return folder


def check_redacted(folder):
    assert holding(NAME, folder.path) == set()
    assert folder.cells("caption") == ["[removed]'s dog runs.", "M sees 4 to 8."]
    assert (folder.cells("note"), folder.cells("checked")) == (["ask [removed]", ""], ["", "yes"])
    assert (folder.paragraphs()["a"], folder.cells(WHO)) == ("A day with [removed].", ["[removed]."] * 2)
    assert "I am [removed]." in folder.read("transcripts/a.vtt")


def test_a_name_leaves_every_field_and_the_history_and_other_edits_stay(folder):
    result = pipeline("redact", "zbigniew", "--out", folder.path)
    assert (result.status, "Removed from" in result.out) == (0, True), result.err
    check_redacted(folder)


def test_neither_a_model_nor_a_sheet_that_stayed_open_brings_it_back(folder, caplog):
    sheet = folder.sheet()
    pipeline("redact", NAME, "--out", folder.path)
    sheet.save()
    folder.write(with_the_name_in_every_field(), "b")
    check_redacted(folder)
    assert not (folder.path / "conflicts.jsonl").exists()
    first = CaptionFolder(folder.path).captions()["b"].timed_sentences[0]
    CaptionFolder(folder.path).correct("b", first, first._replace(text=f"{NAME} paints."))
    assert holding(NAME, folder.path) == set()


@pytest.mark.parametrize("files_done", range(4))
def test_one_that_was_interrupted_is_finished_by_the_next(folder, files_done, monkeypatch):
    scrub, turns = redaction.Scrubber.scrub_file, iter(range(files_done))

    def scrub_until_interrupted(scrubber, path):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        scrub(scrubber, path)

    with monkeypatch.context() as patch:
        patch.setattr(redaction.Scrubber, "scrub_file", scrub_until_interrupted)
        assert pipeline("redact", NAME, "--out", folder.path).status == 130
    assert pipeline("redact", NAME, "--out", folder.path).status == 0
    check_redacted(folder)


@pytest.mark.parametrize(
    ("word", "text", "expected"),
    [
        ("Ann", "Ann and ANN plan an annual dinner.", "X and X plan an annual dinner."),
        ("Ann Lee", "Ann-Lee meets Ann, Lee and Ann.", "X meets Ann, Lee and Ann."),
        ("Zoe", "Zoë waves.", "X waves."),
        ("Иван", "ИВАН машет.", "X машет."),
        ("小明", "我是小明。", "我是X。"),
    ],
)
def test_whole_words_go_in_any_case_and_script(tmp_path, word, text, expected):
    folder = Folder(tmp_path)
    folder.write(caption("a", [text]))
    assert pipeline("redact", word, "--with", "X", "--out", tmp_path).status == 0
    history = [json.loads(line) for line in folder.read(".videoprose/published.jsonl").splitlines()]
    assert (folder.texts(), text in str(history), expected in str(history)) == ([expected], False, True)


def test_what_still_has_it_is_named_and_left_as_it_is(tmp_path):
    folder = Folder(tmp_path)
    folder.write(caption(NAME, [f"{NAME} waves."]))
    folder.save("notes.txt", f"Call {NAME}.")
    result = pipeline("redact", NAME, "--out", tmp_path)
    assert (result.status, "notes.txt" in result.err, "captions.csv" in result.err) == (3, True, True)
    assert (folder.texts(NAME), folder.read("notes.txt")) == (["[removed] waves."], f"Call {NAME}.")


def test_a_users_own_file_is_searched_whatever_its_kind_and_encoding(tmp_path):
    folder = Folder(tmp_path)
    folder.write(caption("a", ["Zoë waves."]))
    table = folder.read("captions.csv")[1:]
    copies = {"western.csv": "cp1252", "unicode.txt": "utf-16", "captions.csv.bak": "utf-8", "notes.md": "utf-8"}
    for name, encoding in copies.items():
        (tmp_path / name).write_bytes(table.encode(encoding))
    with zipfile.ZipFile(tmp_path / "release.docx", "w", zipfile.ZIP_DEFLATED) as document:
        document.writestr("word/document.xml", "<w:p><w:t>By</w:t></w:p><w:p><w:t>Z</w:t><w:t>oë</w:t></w:p>")
    write_workbook(tmp_path / "consent.xlsx", {"Sheet1": [["Zoë", "yes"]]})
    (tmp_path / "film.mp4").write_bytes(b"\0\0 zoe ")
    result = pipeline("redact", "Zoë", "--out", tmp_path)
    named = {path.name for path in tmp_path.iterdir() if f"{path}'" in result.err}
    assert (result.status, named) == (3, {*copies, "release.docx", "consent.xlsx"})


def test_the_copy_of_a_table_in_utf_16_keeps_no_redacted_word(folder):
    sheet = folder.read("captions.csv")
    pipeline("redact", NAME, "--out", folder.path)
    (folder.path / "captions.csv").write_bytes(sheet.encode("utf-16"))
    CaptionFolder(folder.path).write()
    check_redacted(folder)
    assert holding("\0".join(NAME), folder.path) == set()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["?!"], "has no letter or digit"),
        ([NAME, "--with", '"x", y'], "a few plain words"),
        ([NAME, "--with", f"not {NAME}"], "holds a word that is to be removed"),
        (["captions", NAME], "Name it with --out"),
    ],
)
def test_what_cannot_be_meant_is_refused_and_changes_nothing(folder, arguments, cause):
    before = folder.read("captions.csv")
    result = pipeline("redact", *arguments, cwd=folder.path.parent)
    assert (result.status, cause in result.err, folder.read("captions.csv")) == (2, True, before)


def test_stored_answers_trials_and_files_beside_the_videos_lose_it_and_nothing_is_asked_again(fresh, server):
    server.answer = lambda _, body: said(json.dumps({"id": NAME}) if "response_format" in body else f"{NAME} waves.")
    (fresh / "one").mkdir()
    shutil.copy(fresh / "raw_videos/v00.mp4", fresh / "one")
    command = ("caption", "one", *server.flags, "--shots", "0-9", "--ask", WHO, "--fields", "id")
    export = ("export", "captions", "--out", "dataset", "--keep", "all", "--executor", "local")
    for arguments in ((*command, "--sample", "1"), (*command, "--beside"), export):
        assert fresh.pipeline(*arguments).status == 0
    assert holding(NAME, fresh.root) >= {"sample.html", "report.html", "v00.srt", "catalog.sqlite", "metadata.jsonl"}
    asked, result = len(server.requests), fresh.pipeline("redact", NAME)
    assert (result.status, holding(NAME, fresh / "captions", fresh / "one")) == (0, set()), result.err
    assert (fresh.pipeline(*command).out, len(server.requests)) == ("v00: [removed] waves.\n", asked)
    assert (fresh.pipeline(*export).status, holding(NAME, fresh.root)) == (0, set())


def test_a_runs_captions_and_report_lose_it(finished, without_java):
    finished.pipeline("run")
    folder = Folder(finished / "artifacts/05_captions")
    folder.edit("captions.csv", "A shadow", NAME)
    finished.pipeline("run")
    assert "report.html" in holding(NAME, finished / "artifacts")
    assert finished.pipeline("redact", NAME, "--out", "artifacts").status == 0
    assert holding(NAME, finished / "artifacts") == set()
    assert [stage for stage, state in finished.status().items() if not state.startswith("done")] == ["evaluate"]


@pytest.mark.parametrize(
    ("release", "name", "word"),
    [("format_1", "corrected", "curtain"), ("format_2", "searched", NAME), ("format_3", "edited", "beekeeper")],
)
def test_an_earlier_releases_history_loses_it_too(tmp_path, release, name, word):
    project = unpack(release, tmp_path)
    assert holding(word, project / name)
    result = project.pipeline("redact", word, "--out", name)
    assert (result.status, holding(word, project / name)) == (0, set()), result.err
