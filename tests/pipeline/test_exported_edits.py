"""An export holds what people approved, and what they edit in a dataset is never lost."""

import json
import os
import shutil
import time
from contextlib import suppress
from itertools import count

import pytest
from support.folders import Folder
from support.footage import scene, write
from support.projects import Project, read_lines

from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.video import fingerprint
from videoprose.pipeline.outputs.caption import Caption, Observation
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder, require_edits_in
from videoprose.pipeline.settings.last_run import LastRun

EXPORT = ("export", "captions", "--out", "dataset", "--executor", "local")
SENTENCES = ["A ball rolls.", "A café opens.", "A ball stops."]
FIRST_CLIP, BALL = "film_00000000-00001000", "Is there a ball?"


def model_caption(project, sentences=SENTENCES):
    answers = tuple(Observation(start, start + 1, ((BALL, "yes", 0.9),)) for start in range(3))
    content = fingerprint(project / "footage/film.mp4")
    return Caption("film", (), 3.0, 0, "M", "film.mp4", content, observations=answers).with_sentences(sentences)


@pytest.fixture(scope="module")
def exported_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("exported"))
    write(project / "footage/film.mp4", scene(0, 10) + scene(1, 10) + scene(2, 10), rate=10, size=(64, 48))
    LastRun(videos=[str(project / "footage")]).write(project / "captions" / WORK_FOLDER)
    CaptionFolder(project / "captions").write([model_caption(project)])
    assert project.pipeline(*EXPORT).out == "dataset has 3 clips; left out: none.\n"
    return project


@pytest.fixture
def project(exported_once, tmp_path):
    return exported_once.copy(tmp_path / "project")


@pytest.fixture
def folder(project):
    return Folder(project / "captions")


def exported(project, column="caption"):
    """A column of the metadata, once the clips and their texts are found to agree with it."""
    rows = read_lines(project / "dataset/metadata.jsonl")
    texts = {path.with_suffix(".mp4").name: path.read_text().strip() for path in (project / "dataset").glob("*.txt")}
    assert texts == {row["file_name"]: row["caption"] for row in rows}
    assert {path.name for path in (project / "dataset").glob("*.mp4")} == texts.keys()
    return [row.get(column) for row in rows]


def edit_metadata(project, change):
    rows = read_lines(project / "dataset/metadata.jsonl")
    change(rows)
    (project / "dataset/metadata.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_an_edit_to_the_metadata_becomes_a_correction(project, folder):
    def change(rows):
        rows[0] |= {"caption": "A white ball rolls.", "style": "plain"}
        rows[1] |= {BALL: "No", "source_start": 1.5}
        rows[2] |= {"checked": "rejected"}

    edit_metadata(project, change)
    for _ in range(2):
        assert project.pipeline(*EXPORT).out == "dataset has 2 clips; left out: 1 rejected.\n"
        assert exported(project) == ["A white ball rolls.", SENTENCES[1]]
        assert [exported(project, name) for name in ("style", BALL, "source_start")] == [
            ["plain", None],
            ["yes", "no"],
            [0, 1.5],
        ]
    assert folder.cells("caption", "film")[0] == "A white ball rolls."


@pytest.mark.parametrize("trigger", ["", "sks, "])
def test_an_edited_text_follows_its_sentence_when_that_is_retimed(project, folder, trigger):
    command = (*EXPORT, "--trigger", trigger)
    project.pipeline(*command)
    (project / f"dataset/{FIRST_CLIP}.txt").write_text(f"{trigger}My own words.")
    folder.edit("captions.csv", '"0.0"', "0.2")
    assert project.pipeline(*command).status == 0
    assert (exported(project)[0], exported(project, "source_start")[0]) == (f"{trigger}My own words.", 0.2)
    assert folder.cells("caption", "film")[0] == "My own words."


def test_what_cannot_be_applied_is_reported_and_kept(project):
    edit_metadata(project, lambda rows: (rows.pop(), rows[0].update(frames=3)))
    saved = (project / "dataset/metadata.jsonl").read_bytes()
    result = project.pipeline(*EXPORT)
    assert ("the removal of film_00002000" in result.err, "the frames of film_00000000" in result.err) == (True, True)
    assert [path.read_bytes() for path in (project / "dataset").glob(".*/edited/*/metadata.jsonl")] == [saved]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"no"', '"perhaps"', "is not yes, no or rejected"), ("}", "", "line 1"), ('"yes"', '"yse"', "'yse' is not")],
)
def test_metadata_that_cannot_be_read_stops_the_export_and_stays(project, old, new, cause):
    path = project / "dataset/metadata.jsonl"
    saved = path.read_text().replace(old, new, 1)
    path.write_text(saved)
    result = project.pipeline(*EXPORT)
    assert (result.status, cause in result.err, path.read_text()) == (1, True, saved)


def test_an_export_that_is_killed_at_any_write_makes_no_models_words_a_persons(project, tmp_path, monkeypatch):
    newer = ["One.", "Two.", "Three."]
    CaptionFolder(project / "captions").write([model_caption(project, newer)])
    for writes in count():
        copy, left = project.copy(tmp_path / f"copy{writes}"), iter(range(writes))

        def fsync(_, left=left):
            if next(left, None) is None:
                raise SystemExit

        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(os, "fsync", fsync)
            copy.pipeline(*EXPORT)
        assert "warning" not in copy.pipeline(*EXPORT).err
        assert (exported(copy), CaptionFolder(copy / "captions").corrections()) == (newer, [])
        if next(left, None) is not None:
            break
    assert writes > 4


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.encode("cp1252"),
        lambda text: text.encode("utf-16")[:-1],
        lambda text: text.replace('"2.0"', "2:xx", 1).encode(),
        lambda text: text.replace('stops.",""', 'stops.","perhaps"').encode(),
    ],
    ids=["cp1252", "broken utf-16", "a bad time", "an unknown mark"],
)
@pytest.mark.parametrize("command", [EXPORT, ("search", "ball", "--by", "words", "--clips", "hits")])
def test_nothing_is_published_while_the_table_cannot_be_read(project, folder, spoil, command):
    (folder.path / "captions.csv").write_bytes(spoil(folder.read("captions.csv")[1:].replace("rolls", "flies")))
    shutil.rmtree(project / "dataset")
    result = project.pipeline(*command)
    assert (result.status, "captions.csv is left as it is" in result.err) == (1, True)
    assert [path.parent.name for path in project.root.rglob("*.mp4")] == ["footage"]


def test_a_table_that_is_saved_as_unicode_text_is_read(project, folder):
    table = folder.read("captions.csv")[1:].replace(",", "\t").replace("rolls", "flies")
    (folder.path / "captions.csv").write_bytes(table.encode("utf-16"))
    assert project.pipeline(*EXPORT).status == 0
    assert exported(project) == ["A ball flies.", *SENTENCES[1:]]


@pytest.mark.parametrize("name", ["captions.xlsx", "captions.ods", "paragraphs.numbers"])
def test_a_review_that_was_saved_only_as_a_workbook_stops_the_export(project, folder, name):
    table = name.split(".")[0] + ".csv"
    folder.edit(table, "opens", "closes")
    os.utime(folder.path / table, (time.time() - 20,) * 2)
    folder.save(name, "a workbook")
    require_edits_in([folder.path / name])  # as training on the workbook itself does
    os.utime(folder.path / name, (time.time() - 10,) * 2)
    for _ in range(2):
        result = project.pipeline(*EXPORT)
        assert (result.status, name in result.err, "CSV UTF-8" in result.err) == (1, True, True)
    folder.edit(table, "rolls", "flies")
    assert project.pipeline(*EXPORT).status == 0


def test_a_tick_that_is_taken_back_in_an_open_sheet_stops_the_export_whoever_read_it_first(project, folder):
    sheet = folder.sheet()
    for mark in ("yes", ""):
        sheet.rows[0]["checked"] = mark
        sheet.save()
        CaptionFolder(folder.path).write()  # as `caption`, `search` and the viewer do
    result = project.pipeline(*EXPORT, "--where", "checked")
    assert (result.status, "may be an older copy" in result.err, SENTENCES[0] in result.err) == (1, True, True)
    assert project.pipeline(*EXPORT).status == 0


def test_a_read_only_folder_is_exported_unless_it_has_unread_edits(project, folder, monkeypatch):
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda path, mode: not (mode & os.W_OK and "captions" in str(path)) and access(path, mode)
    )
    assert project.pipeline(*EXPORT).status == 0
    folder.edit("subtitles/film.srt", "rolls", "flies")
    result = project.pipeline(*EXPORT)
    assert (result.status, "read-only" in result.err, "film.srt" in result.err) == (1, True, True)


@pytest.mark.parametrize(
    ("mark", "reason"), [("wrong", "rejected"), ("❌", "rejected"), ("not yet", None), ("нет", None)]
)
def test_only_a_yes_confirms_and_a_rejected_row_is_left_out(project, folder, mark, reason):
    sheet = folder.sheet()
    sheet.rows[0]["checked"], sheet.rows[1]["checked"], sheet.rows[2]["provenance"] = mark, "x", ""
    sheet.save()
    assert project.pipeline(*EXPORT, "--where", "checked").status == 0
    assert (exported(project), folder.cells("checked", "film")) == ([SENTENCES[1]], [reason or "", "yes", ""])
    assert project.pipeline(*EXPORT).out.endswith(f"left out: {'1 rejected' if reason else 'none'}.\n")


@pytest.mark.parametrize("flags", [(), ("--keep", "all")])
def test_two_sentences_on_one_span_are_both_exported(project, folder, flags):
    sheet = folder.sheet()
    sheet.save([*sheet.rows, {"video": "film", "start": "0", "end": "1", "caption": "A second view of it."}])
    assert project.pipeline(*EXPORT, *flags).out == "dataset has 4 clips; left out: none.\n"
    assert sorted(exported(project)) == sorted([*SENTENCES, "A second view of it."])


def test_our_own_clips_are_input_only_if_they_are_named(project):
    assert project.pipeline("search", "ball", "--by", "words", "--clips", "hits").status == 0
    assert list(find_videos([project.root])) == ["footage/film"]
    assert (len(find_videos([project / "dataset"])), len(find_videos([project.root, project / "hits"]))) == (3, 3)
