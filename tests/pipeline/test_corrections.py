"""Whichever output a person edits, every output shows it from then on."""

import csv
import io
import json
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from support.folders import FIRST, SECOND, Folder, caption
from support.projects import read_lines

from videoprose.pipeline.outputs.caption import Sentence
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

EDITABLE = ["captions.csv", "captions.json", "subtitles/a.srt", "subtitles/a.vtt"]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.write()
    return folder


@pytest.mark.parametrize("name", EDITABLE)
def test_an_edit_reaches_every_output_with_its_author_and_can_be_edited_again_and_undone(folder, name, caplog):
    folder.edit(name, "wall", "door")
    folder.write()
    assert folder.said() == [("A man paints a door.", 0, 6), (SECOND, 6, 12)]
    assert [each["author"] for each in folder.results()["a"]] == ["person", "M"]
    assert folder.cells("provenance") == ["corrected by a person", "model-labelled by M"]
    assert "Cues by a person: 1\n" in folder.read("subtitles/a.vtt")
    folder.edit(name, "A man paints a door.", "Nobody is here.")
    folder.write()
    assert folder.texts() == ["Nobody is here.", SECOND]
    folder.edit("captions.csv", "Nobody is here.", FIRST)
    folder.write()
    assert (folder.texts(), folder.cells("provenance")) == ([FIRST, SECOND], ["model-labelled by M"] * 2)
    assert "warning" not in caplog.text.lower()


@pytest.mark.parametrize("name", EDITABLE)
def test_a_second_thought_that_is_nearer_to_the_models_words_is_no_conflict(folder, name):
    for old, new in (("a wall", "a fence"), ("a fence", "a red wall")):
        folder.edit(name, old, new)
        folder.write()
    assert folder.texts() == ["A man paints a red wall.", SECOND]


def test_new_times_from_one_file_and_new_words_from_another_make_one_sentence(folder):
    old_subtitle = folder.read("subtitles/b.srt")
    folder.edit("subtitles/a.srt", "00:00:00,000", "00:00:01,500")
    folder.save("captions.csv", folder.read("captions.csv").replace("wall", "door"))
    folder.write()
    folder.save("subtitles/b.srt", old_subtitle.replace("00:00:00,000", "00:00:01,500"))
    folder.write()
    assert folder.said("a") == folder.said("b") == [("A man paints a door.", 1.5, 6), (SECOND, 6, 12)]


def test_two_edits_of_a_sentence_are_both_kept_and_reported_until_one_is_removed(folder, caplog):
    folder.edit("captions.csv", "wall", "door")
    folder.edit("subtitles/a.srt", "wall", "fence")
    folder.edit("subtitles/a.vtt", "wall", "fence")
    both = ["A man paints a door.", "A man paints a fence."]
    for _ in range(2):
        caplog.clear()
        folder.write()
        assert folder.texts() == [*both, SECOND]
        assert "Edits conflict in 'a'" in caplog.text
        assert [line["sentences"] for line in read_lines(folder.path / "conflicts.jsonl")] == [both]
    folder.edit("captions.csv", both[0], "")
    folder.write()
    assert folder.texts() == [both[1], SECOND]
    assert not (folder.path / "conflicts.jsonl").exists()


def test_a_table_that_stayed_open_loses_no_video_and_no_correction(folder):
    opened = folder.read("captions.csv")
    folder.edit("subtitles/a.srt", "floor", "stairs")
    folder.write(*"abcd")
    for word in ("dor", "door"):
        folder.save("captions.csv", opened.replace("wall", word, 1))
        folder.write(*"abcd")
    assert list(folder.paragraphs()) == list("abcd")
    assert folder.texts() == ["A man paints a door.", "Then he sweeps the stairs."]


@pytest.mark.parametrize("name", EDITABLE[1:])
def test_a_stale_copy_of_a_file_without_keys_undoes_nothing(folder, name, caplog):
    stale = folder.read(name)
    folder.edit("captions.csv", "wall", "door")
    folder.write()
    folder.save(name, stale)
    folder.write()
    assert (folder.texts()[0], "older copy" in caplog.text) == ("A man paints a door.", True)


def test_a_copy_that_lacks_another_copys_edits_conflicts_with_it(folder):
    opened = folder.read("captions.csv")
    for saved in (opened.replace("wall", "door", 1).replace("floor", "yard", 1), opened.replace("wall", "fence", 1)):
        folder.save("captions.csv", saved)
        folder.write()
    assert folder.texts() == ["A man paints a door.", "A man paints a fence.", "Then he sweeps the yard."]


def test_a_correction_follows_the_content_and_not_the_name(folder, caplog):
    folder.edit("subtitles/a.srt", "wall", "door")
    folder.write(caption("a.mp4", content="a"), caption("a.mov"))
    assert [folder.texts(name)[0] for name in ("a.mp4", "a.mov")] == ["A man paints a door.", FIRST]
    assert not (folder.path / "subtitles/a.srt").exists()
    folder.write(caption("a.mp4", ["A dog barks."], content="new"))
    assert (folder.texts("a.mp4"), "were for a video that has been replaced" in caplog.text) == (["A dog barks."], True)
    assert "A man paints a door." in folder.read("conflicts.jsonl")
    folder.write(caption("found", content="a"))
    assert folder.texts("found")[0] == "A man paints a door."
    folder.write("c")
    assert (list(folder.paragraphs()), folder.texts("found")[0]) == (["c", "found"], "A man paints a door.")


def test_another_model_writes_around_a_correction_and_an_interruption_shrinks_nothing(folder):
    folder.edit("captions.csv", "wall", "door")
    folder.write(caption("a", ["One.", "Two.", "Three.", "Four."], model="N"), prune=False)
    assert folder.texts() == ["A man paints a door.", "Three.", "Four."]
    assert folder.cells("provenance", "b")[0] == "model-labelled by M"


def test_a_correction_moves_with_the_players_clock(folder):
    folder.edit("subtitles/a.srt", "wall", "door")
    folder.write(caption("a", start=5))
    assert folder.said() == [("A man paints a door.", 5, 11), (SECOND, 11, 17)]


def test_a_spreadsheets_export_changes_only_what_was_typed(tmp_path):
    names, folder = ["007", "#REF!", " a", "=b"], Folder(tmp_path)
    captions = [caption(name, ["-5 °C, 寒い.", SECOND]) for name in names]
    folder.write(*captions)
    rows = [{**row, 'who, "when"': "Ann" * (at == 1), "todo": ""} for at, row in enumerate(folder.sheet().rows)]
    rows[1]["caption"] = rows[1]["caption"].replace("floor", "yard")
    rows[6]["caption"] = "#NAME?"
    saved = io.StringIO()
    writer = csv.DictWriter(saved, list(reversed(rows[0])), delimiter=";")
    writer.writeheader()
    writer.writerows([*reversed(rows), {"video": "lost", "caption": "Typed by hand."}])
    (tmp_path / "captions.csv").write_bytes(saved.getvalue().encode("ascii", "replace"))
    for _ in range(2):
        folder.write(*captions)
    assert [(each.id, each.text) for each in CaptionFolder(tmp_path).corrections()] == [
        (" a", "-5 °C, 寒い. Then he sweeps the yard.")
    ]
    assert [(row['who, "when"'], row["todo"]) for row in folder.sheet().rows][:2] == [("", ""), ("Ann", "")]
    folder.write(*captions, "lost")
    assert (folder.texts("lost").count("Typed by hand."), folder.read("captions.csv").count("Typed by hand.")) == (1, 1)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("captions.csv", b"wall", b"caf\xe9"),
        ("captions.csv", b"wall", b'"wall'),
        ("captions.csv", b"caption,", b"text,"),
        ("captions.csv", b'"6.0"', b'"1e308"'),
        ("captions.csv", b",key", b",lock"),
        ("paragraphs.csv", b"wall", b"caf\xe9"),
        ("captions.json", b"6.0", b"1e308"),
        ("captions.json", b"wall.", b'wall"'),
        ("subtitles/a.srt", b"06,000 -->", b"06,000 ->"),
        ("subtitles/a.vtt", b"00:00:12.000", b"00:00:02.000"),
    ],
)
def test_a_file_that_cant_be_read_is_left_as_it_is_and_named(folder, name, old, new, caplog):
    broken = (folder.path / name).read_bytes().replace(old, new, 1)
    (folder.path / name).write_bytes(broken)
    folder.write(*"abc")
    assert (folder.path / name).read_bytes() == broken
    assert f"{name} is left as it is" in caplog.text
    assert (folder.path / "subtitles/c.srt").exists()
    assert CaptionFolder(folder.path).corrections() == []


def test_styling_is_no_edit_and_the_file_that_had_it_is_kept(folder):
    styled = folder.read("subtitles/a.srt").replace("a wall", "\n<i>a wall</i>").replace("\n", "\r\n")
    folder.save("subtitles/a.srt", styled)
    folder.write()
    assert folder.cells("provenance")[0] == "model-labelled by M"
    assert [path.read_bytes() for path in folder.path.glob(".videoprose/edited/*/*/a.srt")] == [styled.encode()]


@pytest.mark.parametrize("file", ["transcripts/a.vtt", "captions.json"])
def test_an_edited_transcript_is_kept_too(folder, file):
    heard = replace(caption("a"), speech=(("Hello their.", 1.0, 2.0),), language="en")
    folder.write(heard)
    folder.edit(file, "their", "there")
    folder.write(heard)
    assert json.loads(folder.read("captions.json"))["speech"] == {"a": [{"text": "Hello there.", "timestamp": [1, 2]}]}


def test_a_damaged_journal_of_corrections_is_mended_from_its_copy(folder):
    folder.edit("captions.csv", "wall", "door")
    folder.write()
    folder.edit(".videoprose/corrections.jsonl", "door", "doer")
    (folder.path / ".videoprose/catalog.sqlite").unlink()
    folder.write()
    assert folder.texts()[0] == "A man paints a door."


def test_a_program_reads_and_corrects_a_folder_without_a_model(folder):
    first, second = CaptionFolder(folder.path).captions()["a"].timed_sentences
    CaptionFolder(folder.path).correct("a", first, first._replace(text="A door.", end=4))
    CaptionFolder(folder.path).correct("a", second, None)
    CaptionFolder(folder.path).correct("a", None, Sentence("He leaves.", 10, 12))
    CaptionFolder(folder.path).correct("a", first, first._replace(text="A gate."))
    assert CaptionFolder(folder.path).captions()["a"].sentences == ("A door.", "A gate.", "He leaves.")
    CaptionFolder(folder.path).write()
    assert folder.said() == [("A door.", 0, 4), ("A gate.", 0, 4), ("He leaves.", 10, 12)]


def released(path, part):
    with tarfile.open(Path(__file__).parents[1] / f"released/format_1/{part}.tar.xz") as archive:
        archive.extractall(path, filter="data")


def test_a_released_folder_is_taken_in_whole_even_without_its_model(tmp_path):
    released(tmp_path, "caption_folders")
    folder = Folder(tmp_path / "corrected")
    CaptionFolder(folder.path).write()
    assert sorted(path.name for path in folder.path.glob("*.csv")) == ["captions.csv", "paragraphs.csv"]
    assert folder.said("v09") == [
        ("A red wall fills the view.", 0, 1.44),
        ("A cloud crosses the red floor.", 1.44, 2.4),
    ]
    written = {
        video: [each.text for each in found.timed_sentences if each.author == "person"]
        for video, found in CaptionFolder(folder.path).captions().items()
    }
    assert written == {
        "v08": ["A blue curtain fills the view."],
        "v09": ["A cloud crosses the red floor."],
        "v10": ["A shadow crosses the green carpet."],
        "v11": [],
    }


def test_a_run_keeps_an_edit_shows_it_in_the_report_and_scores_the_model(finished, without_java):
    assert finished.pipeline("run").status == 0
    scores = (finished / "artifacts/06_evaluate/metrics.json").read_text()
    folder = Folder(finished / "artifacts/05_captions")
    for flags, word in ((), "curtain"), (("--only", "evaluate"), "hedge"), (("--set", "captions.search=beam"), "gate"):
        folder.edit("captions.csv", " wall", f" {word}")
        assert finished.pipeline("run", *flags).status == 0
        for name in ("captions.csv", "captions.json", "../06_evaluate/report.html"):
            assert word in folder.read(name)
            assert "curtain" in folder.read(name)
        if word != "gate":
            assert (finished / "artifacts/06_evaluate/metrics.json").read_text() == scores
        assert all(state.startswith("done") for state in finished.status().values())


def test_caption_prints_an_edit_and_shows_it_in_the_report(finished):
    command = ("caption", "raw_videos/v10.mp4", "--model", "artifacts/04_train/model")
    assert finished.pipeline(*command).status == 0
    Folder(finished / "captions").edit("subtitles/v10.srt", "wall", "curtain")
    (finished / "raw_videos/v10.mp4").rename(finished / "raw_videos/new.mp4")
    assert "curtain" in finished.pipeline("caption", "raw_videos/new.mp4", *command[2:]).out
    assert "curtain" in (finished / "captions/report.html").read_text()
    assert all(state.startswith("done") for state in finished.status("--out", "captions").values())


def test_an_edit_to_a_released_run_is_taken_in_though_other_captions_replace_it(tmp_path):
    released(tmp_path, "sfg")
    folder = Folder(tmp_path / "sfg/05_captions")
    contents = {each["id"]: each["fingerprint"] for each in read_lines(tmp_path / "sfg/01_raw_videos/manifest.jsonl")}
    captions = [caption(each, ["One.", "Two."], contents[each], duration=2.4) for each in folder.results()]
    folder.edit("captions.csv", "wall", "door")
    CaptionFolder(folder.path, of_run=True).write(captions)
    assert list(folder.paragraphs().values()) == ["A red door fills the view. Two.", *["One. Two."] * 2]


def test_an_earlier_models_rows_in_a_released_table_dont_pass_for_a_persons(tmp_path):
    released(tmp_path, "caption_folders")
    folder = Folder(tmp_path / "corrected")
    (probe,) = (each for key, each in read_lines(folder.path / ".videoprose/probes.jsonl") if key.startswith("v11"))
    earlier = [probe["fingerprint"], {"sentences": ["An older model's words."]}]
    folder.save(".videoprose/captions/earlier.jsonl", json.dumps(earlier) + "\n")
    folder.edit(
        "captions-2.csv", "A blue wall fills the view. A shadow crosses the blue floor.", earlier[1]["sentences"][0]
    )
    CaptionFolder(folder.path).write()
    assert [each.id for each in CaptionFolder(folder.path).corrections()] == ["v08", "v09", "v10"]


@pytest.mark.parametrize("file", EDITABLE)
def test_a_whole_answer_is_still_json_after_a_correction(tmp_path, file):
    folder, answer = Folder(tmp_path), json.dumps({"note": "Two men. Both sit.", "people": 2}, indent=1)
    folder.write(caption("a", [answer]))
    folder.edit(file, "sit", "stand")
    folder.write(caption("a", [answer]))
    (corrected,) = CaptionFolder(tmp_path).captions()["a"].sentences
    assert json.loads(corrected) == {"note": "Two men. Both stand.", "people": 2}
    assert "subtitles" in file or corrected == answer.replace("sit", "stand")
