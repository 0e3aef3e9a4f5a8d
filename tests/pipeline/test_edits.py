"""The four rules of people's work: an edit stays on its span, is applied or reported, is published, and is typed."""

import json
import shutil
from dataclasses import replace

import pytest
from support.folders import FIRST, SECOND, Folder, caption, cut
from support.projects import read_lines
from support.scenes import ffmpeg
from support.videos import write_video

from videoprose.common.errors import UserError
from videoprose.extract.probe import probe
from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption import BUILT, SPEECH
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.withholding import withheld_rows
from videoprose.pipeline.search.index import SearchIndex

DOG, WHO = "Is there a dog?", "Who is it?"
ANSWERS = ((DOG, "no", 0.2), (WHO, "Zbigniew.", None))
THIRDS = [(0, 4), (4, 8), (8, 12)]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def type_in(folder, row, cells):
    sheet = folder.sheet()
    sheet.rows[row] |= cells
    sheet.save()


def spans(folder):
    return [(float(row["start"]), float(row["end"])) for row in folder.sheet().rows]


def withheld(folder, shot_lengths=None):
    shown = CaptionFolder(folder.path).captions()["a"]
    reasons = withheld_rows(shown, shot_lengths)
    return {row.span: reasons[row.key] for row in shown.rows if row.key in reasons}


def found(folder, query="", **options):
    return [hit.timestamp for hit in SearchIndex(folder.path).search(query, by="words", **options)]


# An edit belongs to one field of one span of one video's pictures.


@pytest.mark.parametrize("later", [[(0, 4), (8, 12)], [(8, 12)], [(0, 12)], [(1, 3)]])
def test_a_new_span_inherits_no_cell_and_no_answer(folder, later):
    folder.write(cut("a", [(0, 4)], as_clips=True, answers=ANSWERS))
    type_in(folder, 0, {"consent": "x", DOG: "yes"})
    folder.write(cut("a", later, as_clips=True, answers=ANSWERS))
    assert spans(folder) == sorted({(0, 4), *later}, key=lambda span: (span[0], span == (0, 4)))
    assert found(folder, where=["consent=x"]) == found(folder, where=[DOG]) == [(0, 4)]


def test_a_row_gets_no_answer_or_duplicate_from_a_clip_that_barely_overlaps_it(folder):
    folder.write(cut("a", [(0, 4), (4, 8), (8, 12)], as_clips=True, answers=ANSWERS))
    type_in(folder, 1, {"checked": "x"})
    folder.write(cut("a", [(0, 4), (4, 8), (8, 12)], as_clips=True, answers=ANSWERS))
    type_in(folder, 2, {DOG: "yes"})
    folder.write(cut("a", [(0, 5)], as_clips=True, answers=ANSWERS))
    assert (folder.cells(DOG), folder.cells("duplicates")) == (["no", "", "yes"], ["", "", ""])
    assert found(folder, where=[f"{DOG}=no"]) == [(0, 5)]
    assert folder.results()["a"][2]["answers"] == {DOG: {"answer": "yes"}}


def test_a_span_that_is_cut_to_another_frame_keeps_its_edits(folder):
    folder.write(cut("a", [(0, 4)], as_clips=True))
    type_in(folder, 0, {"consent": "x"})
    folder.write(cut("a", [(0, 4.04)], model="N", as_clips=True))
    assert (folder.cells("caption"), folder.cells("consent")) == (["N sees 0 to 4.04."], ["x"])


@pytest.mark.parametrize("as_clips", [True, False])
def test_a_checked_sentence_hides_no_footage_of_a_longer_one(folder, as_clips):
    folder.write(cut("a", THIRDS))
    type_in(folder, 1, {"checked": "x"})
    folder.write(cut("a", [(0, 12)], as_clips=as_clips))
    assert (spans(folder), folder.cells("checked"), withheld(folder)) == ([(0, 12), (4, 8)], ["", "yes"], {})


def test_a_deleted_sentence_takes_no_longer_shot_with_it(folder):
    folder.write(cut("a", [(0, 3), (3, 12)]))
    type_in(folder, 0, {"caption": ""})
    folder.write(cut("a", [(0, 9)], as_clips=True))
    assert spans(folder) == [(0, 9)]
    folder.write(cut("a", [(0, 3), (3, 12)]))
    assert spans(folder) == [(3, 12)]


def test_a_checked_sentence_that_is_too_long_for_the_shots_stays_but_is_not_exported(folder):
    folder.write(cut("a", [(0, 12)]))
    type_in(folder, 0, {"checked": "x"})
    folder.write(cut("a", THIRDS, as_clips=True))
    assert sorted(spans(folder)) == sorted([(0, 12), *THIRDS])
    assert withheld(folder, (3, 5)) == {(0, 12): "from an earlier cut and outside --shots 3-5"}


def test_rejected_footage_is_not_exported_as_part_of_a_new_cut_until_that_is_checked(folder):
    folder.write(cut("a", [(0, 6), (6, 12)]))
    type_in(folder, 0, {"checked": "rejected"})
    folder.write(cut("a", THIRDS, as_clips=True))
    assert withheld(folder).keys() == {(0, 6), (0, 4), (4, 8)}
    type_in(folder, 2, {"checked": "x"})
    folder.write(cut("a", THIRDS, as_clips=True))
    assert withheld(folder).keys() == {(0, 6), (0, 4)}


def test_rejected_footage_is_not_exported_in_a_clip_that_overlaps_it_in_the_same_cut(folder):
    folder.write(cut("a", [(0, 6)], as_clips=True))
    type_in(folder, 0, {"checked": "rejected"})
    folder.write(cut("a", [(0, 6), (2, 4), (6, 12)], as_clips=True))
    assert withheld(folder) == {(0, 6): "rejected", (2, 4): "unchecked and overlapping a rejected sentence"}


def test_a_remux_keeps_the_edits_and_other_pictures_do_not_get_them(folder, caplog):
    folder.write(caption("a", pictures="first"))
    folder.edit("captions.csv", "wall", "door")
    folder.write(caption("a", content="retagged", pictures="first"))
    assert (folder.texts()[0], "WARNING" in caplog.text) == ("A man paints a door.", False)
    folder.edit("captions.csv", "floor", "yard")
    folder.write(caption("a", content="refilmed", pictures="second"))
    assert folder.texts() == [FIRST, SECOND]
    folder.write(caption("a", content="slowed", pictures="first", duration=24))
    assert folder.texts() == [FIRST, SECOND]
    folder.write(caption("a", pictures="first"))
    assert folder.texts() == ["A man paints a door.", "Then he sweeps the yard."]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg4"])
def test_the_digest_of_a_videos_pictures_outlasts_a_remux(tmp_path, codec):
    for name, colour in (("a", (200, 0, 0)), ("b", (0, 0, 200))):
        ffmpeg("-i", write_video(tmp_path / "source.mp4", colour=colour), "-c:v", codec, tmp_path / f"{name}.mp4")
    copies = [tmp_path / f"copy.{suffix}" for suffix in ("mp4", "mkv", "mov", *(["ts"] if "x26" in codec else []))]
    for copy in copies:
        ffmpeg("-i", tmp_path / "a.mp4", "-c", "copy", "-metadata", "title=Retagged", copy)
    assert {probe(each).pictures for each in copies} == {probe(tmp_path / "a.mp4").pictures}
    assert probe(tmp_path / "b.mp4").pictures != probe(tmp_path / "a.mp4").pictures


# A saved edit is applied exactly, or reported and kept.


@pytest.mark.parametrize("name", ["captions.json", "paragraphs.csv"])
def test_a_persons_paragraph_stays_when_a_sentence_or_the_model_changes(folder, name):
    first = caption("a", ["A dog runs.", "A cat sleeps."], style=BUILT)
    folder.write(first)
    folder.edit(name, "A dog runs. Then a cat sleeps.", "Rex runs while Tom sleeps.")
    folder.write(first)
    folder.edit("captions.csv", "A cat sleeps.", "A cat sleeps!")
    folder.write(caption("a", ["One.", "Two."], model="N", style=BUILT))
    assert folder.paragraphs() == json.loads(folder.read("captions.json"))["paragraphs"]
    assert folder.paragraphs() == {"a": "Rex runs while Tom sleeps."}


def test_the_paragraphs_table_is_kept_up_to_date_after_a_spreadsheet_has_saved_it(folder, caplog):
    folder.write()
    resaved = folder.read("paragraphs.csv").replace('"', "").replace("video,caption", "Video,Caption")
    for word in ("door", "gate"):
        folder.save("paragraphs.csv", resaved)
        type_in(folder, 0, {"caption": f"A {word}."})
        folder.write()
        assert folder.paragraphs()["a"] == f"A {word}. {SECOND}"
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("through", ["captions.json", "their own files"])
def test_answers_speech_and_text_on_screen_are_edited_and_stay_so(folder, through):
    cues = {"speech": (("I am Zbigniew.", 1.0, 2.0),), "screen_text": (ScreenText("Zbigniew", 0.0, 4.0, True),)}
    predicted = cut("a", [(0, 4)], answers=ANSWERS, **cues)
    folder.write(predicted)
    names = (
        ["captions.json"] if through == "captions.json" else ["captions.csv", "transcripts/a.vtt", "screen_text/a.vtt"]
    )
    for name in names:
        folder.save(name, folder.read(name).replace("Zbigniew", "Somebody"))
    for model in (predicted, cut("a", [(0, 4)], model="N", answers=ANSWERS, **cues)):
        folder.write(model)
        outputs = [path for path in folder.path.rglob("*.*") if ".videoprose" not in path.parts]
        assert [path.name for path in outputs if "Zbigniew" in path.read_text()] == []
        assert (found(folder, "Zbigniew"), folder.read("captions.json").count("Somebody")) == ([], 3)
    assert CaptionFolder(folder.path).captions()["a"].screen_text == (ScreenText("Somebody", 0, 4, True),)


def test_an_emptied_answer_stays_empty_until_the_models_is_typed_back(folder):
    predicted = cut("a", [(0, 4)], answers=ANSWERS)
    folder.write(predicted)
    type_in(folder, 0, {WHO: "", DOG: "TRUE"})
    folder.write(predicted)
    assert folder.results()["a"][0]["answers"] == {DOG: {"answer": "yes"}}
    type_in(folder, 0, {WHO: "Zbigniew.", DOG: "no"})
    folder.write(predicted)
    assert folder.results()["a"][0]["answers"] == {
        DOG: {"answer": "no", "probability": 0.2},
        WHO: {"answer": "Zbigniew."},
    }


@pytest.mark.parametrize(
    ("in_viewer", "in_table", "field"),
    [
        ({"end": 5}, {"end": "4"}, "times"),
        ({"start": 1}, {"end": "4"}, "times"),
        ({"checked": True}, {"checked": "wrong"}, "review"),
        ({"cells": (("consent", "x"),)}, {"consent": "no"}, "consent"),
    ],
)
def test_two_edits_of_any_field_conflict_until_one_is_removed(folder, in_viewer, in_table, field, caplog):
    folder.write()
    first = CaptionFolder(folder.path).captions()["a"].timed_sentences[0]
    CaptionFolder(folder.path).correct("a", first, first._replace(**in_viewer))
    type_in(folder, 0, in_table)
    folder.write()
    (line,) = read_lines(folder.path / "conflicts.jsonl")
    assert (line["differ in"], "Edits conflict" in caplog.text) == ([field], True)
    assert folder.cells("caption") == [FIRST, FIRST, SECOND]
    assert len(withheld_rows(CaptionFolder(folder.path).captions()["a"], None)) == 2
    type_in(folder, 0, {"caption": ""})
    folder.write()
    assert (folder.cells("caption"), (folder.path / "conflicts.jsonl").exists()) == ([FIRST, SECOND], False)


def test_a_subtitle_that_stays_open_undoes_nothing_that_was_corrected_meanwhile(folder):
    predicted = cut("a", THIRDS)
    folder.write(predicted)
    opened = folder.read("subtitles/a.srt")
    folder.edit("captions.csv", "8 to 12", "the end")
    for old, new in (("0 to 4", "the start"), ("4 to 8", "the middle")):
        folder.write(predicted)
        opened = opened.replace(old, new)
        folder.save("subtitles/a.srt", opened)
    folder.write(predicted)
    assert folder.texts() == ["M sees the start.", "M sees the middle.", "M sees the end."]


@pytest.mark.parametrize(
    ("name", "old", "new", "reported"),
    [
        ("captions.csv", '"0.1"', '"0.7"', "the motion of a"),
        ("captions.json", '"probability": 0.2', '"probability": 0.9', "probability of a"),
        ("captions.json", '"sentence"', '"note": "mine", "sentence"', "the note of a"),
        ("paragraphs.csv", "provenance", "provenance,note", "the column note"),
    ],
)
def test_what_cannot_be_edited_is_reported_and_kept(folder, name, old, new, reported, caplog):
    predicted = cut("a", [(0, 4)], as_clips=True, answers=ANSWERS)
    folder.write(predicted)
    folder.edit(name, old, new)
    folder.write(predicted)
    (copy,) = folder.path.glob(f".videoprose/edited/*/{name}")
    assert (reported in caplog.text, str(copy) in caplog.text, new in copy.read_text()) == (True, True, True)


def test_headings_in_another_case_are_the_same_columns(folder):
    predicted = cut("a", [(0, 4)], as_clips=True, answers=ANSWERS)
    folder.write(predicted)
    type_in(folder, 0, {"consent": "x"})
    folder.write(predicted)
    before = folder.sheet().rows[0]
    header, rows = folder.read("captions.csv").split("\n", 1)
    folder.save("captions.csv", f"{header.upper()}\n{rows.replace('Zbigniew', 'Nobody')}")
    folder.write(predicted)
    after = folder.sheet().rows[0]
    assert after == before | {WHO: "Nobody.", "key": after["key"]}


# Whatever publishes first takes in the edits.


def test_a_rejected_sentence_stays_in_the_table_and_in_no_other_output(folder):
    folder.write()
    type_in(folder, 0, {"checked": "wrong"})
    for _ in range(2):
        assert read_annotations([folder.path / "captions.csv"])[0].caption == SECOND
        folder.write()
    assert (folder.cells("caption"), folder.cells("checked")) == ([FIRST, SECOND], ["rejected", ""])
    assert ([each["sentence"] for each in folder.results()["a"]], folder.paragraphs()["a"]) == ([SECOND], SECOND)
    assert (FIRST in folder.read("subtitles/a.srt"), found(folder, "wall")) == (False, [(0, 6)])  # which is b's
    assert found(folder, where=["checked=rejected"]) == [(0, 6)]
    type_in(folder, 0, {"checked": ""})
    folder.write()
    assert folder.texts() == [FIRST, SECOND]


def test_an_untick_in_a_sheet_that_stayed_open_stops_the_next_export(folder):
    folder.write()
    sheet = folder.sheet()
    sheet.save([sheet.rows[0] | {"checked": "x"}, *sheet.rows[1:]])
    CaptionFolder(folder.path).require_edits()
    sheet.save()
    with pytest.raises(UserError, match="may be an older copy"):
        CaptionFolder(folder.path).require_edits()
    CaptionFolder(folder.path).require_edits()
    assert folder.cells("checked") == ["yes", ""]


def test_a_typed_no_takes_back_a_tick_in_a_sheet_that_stayed_open(folder):
    folder.write()
    sheet = folder.sheet()
    for typed, kept in [("x", "yes"), ("no", ""), ("not yet", ""), ("", ""), ("yes", "yes"), ("wrong", "rejected")]:
        sheet.save([sheet.rows[0] | {"checked": typed}, *sheet.rows[1:]])
        CaptionFolder(folder.path).require_edits()
        CaptionFolder(folder.path).write()
        assert folder.cells("checked") == [kept, ""], typed


def test_training_takes_in_the_edits_first_and_stops_if_it_cannot(fresh):
    folder = Folder(fresh / "labels")
    folder.write(*(caption(f"v{number:02d}", duration=2) for number in range(12)))
    first, second = CaptionFolder(folder.path).captions()["v00"].timed_sentences
    CaptionFolder(folder.path).correct("v00", first, first._replace(rejected=True))
    folder.edit("subtitles/v00.srt", second.text, "From a subtitle.")
    command = ("run", "--annotations", "labels/captions.csv", "--to", "raw_videos")
    assert fresh.pipeline(*command).status == 0
    assert read_lines(fresh / "artifacts/01_raw_videos/manifest.jsonl")[0]["captions"] == ["From a subtitle."]
    folder.edit("subtitles/v01.srt", "-->", "->")
    result = fresh.pipeline(*command)
    assert (result.status, "v01.srt" in result.err) == (1, True)


def test_files_beside_the_videos_follow_every_edit_until_they_are_deleted(fresh, server):
    command = ("caption", "raw_videos/v00.mp4", "raw_videos/v01.mp4", *server.flags, "--shots", "0-9")
    assert fresh.pipeline(*command, "--beside", "txt").status == fresh.pipeline(*command, "--beside").status == 0
    (fresh / "raw_videos/v01.srt").unlink()
    folder = Folder(fresh / "captions")
    folder.save("captions.csv", folder.read("captions.csv").replace("Thing", "Dog"))
    assert fresh.pipeline("search", "dog", "--by", "words").status == 0
    beside = sorted(path for path in (fresh / "raw_videos").iterdir() if path.suffix != ".mp4")
    assert [path.name for path in beside if "Dog" in path.read_text()] == ["v00.srt", "v00.txt", "v01.txt"]
    folder.edit("captions.csv", '"0.0"', "soon")
    assert fresh.pipeline(*command, "--beside").status == 1


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_retagging_a_video_keeps_a_correction_that_no_command_had_read(fresh, server):
    command = ("caption", "raw_videos/v00.mp4", *server.flags, "--shots", "0-9")
    assert fresh.pipeline(*command).status == 0
    Folder(fresh / "captions").edit("captions.csv", "Thing 1", "Mine")
    ffmpeg("-i", fresh / command[1], "-c", "copy", "-metadata", "title=New", fresh / "retagged.mp4")
    (fresh / "retagged.mp4").replace(fresh / command[1])
    result = fresh.pipeline(*command)
    assert (result.out, "new content" in result.err) == ("v00: Mine happens.\n", False)


# A value is parsed by its field's type.


@pytest.mark.parametrize(("cells", "cause"), [({"checked": "later"}, "line 2: under checked"), ({DOG: "yse"}, "'yse'")])
def test_an_unknown_value_is_reported_and_changes_nothing(folder, cells, cause, caplog):
    predicted = cut("a", [(0, 4)], answers=ANSWERS)
    folder.write(predicted)
    type_in(folder, 0, cells)
    saved = folder.read("captions.csv")
    folder.write(predicted)
    assert (cause in caplog.text, folder.read("captions.csv")) == (True, saved)
    assert CaptionFolder(folder.path).corrections() == []


def test_training_refuses_an_unknown_mark_and_takes_no_blank_provenance_for_a_persons(folder):
    folder.write()
    sheet = folder.sheet()
    sheet.save([row | {"provenance": ""} for row in sheet.rows])
    assert [each.model_labelled for each in read_annotations([sheet.path])] == [True, True]
    type_in(folder, 1, {"checked": "later"})
    with pytest.raises(UserError, match="line 3: under checked"):
        read_annotations([sheet.path])


def test_a_program_is_refused_a_value_of_the_wrong_type(folder):
    folder.write(replace(cut("a", [(0, 4)], answers=ANSWERS), speech=(("Hello.", 1.0, 2.0),)))
    opened = CaptionFolder(folder.path)
    (first,), (cue,) = opened.captions()["a"].timed_sentences, opened.captions()["a"].track(SPEECH)
    for cells in (((DOG, "yse"),), ((f"{DOG} probability", "1"),), (("key", "x"),)):
        with pytest.raises(UserError, match="can't be saved"):
            opened.correct("a", first, first._replace(cells=cells))
    opened.correct("a", first, first._replace(cells=((DOG, "True"),)))
    opened.correct("a", cue, cue._replace(text="Hi."), SPEECH)
    shown = opened.captions()["a"]
    assert (shown.timed_sentences[0].cells, shown.speech) == (((DOG, "yes"),), (("Hi.", 1, 2),))


# Its cost.


@pytest.mark.parametrize("change", [{"checked": True}, {"rejected": True}, {"text": "New."}, {"cells": (("a", "b"),)}])
def test_a_save_in_a_long_video_appends_a_line_and_does_not_read_the_caption(folder, change, monkeypatch):
    folder.write(caption("a", [f"Sentence {number}." for number in range(500)], duration=500))
    opened = CaptionFolder(folder.path)
    sentence = opened.captions()["a"].timed_sentences[250]
    before = sum(path.stat().st_size for path in opened.work.glob("*.jsonl"))
    with monkeypatch.context() as patch:
        patch.setattr("videoprose.pipeline.outputs.caption.Caption.from_record", None)
        opened.correct("a", sentence, sentence._replace(**change))
    opened.write()
    assert 0 < sum(path.stat().st_size for path in opened.work.glob("*.jsonl")) - before < 4000
