"""captions.csv as people edit it in a spreadsheet. A sentence's words, its times and its mark change apart."""

import pytest
from support.folders import FIRST, SECOND, Folder, caption

from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.inputs.documents import Reading

OTHER = [caption(name, ["One.", "Two."], model="N") for name in "ab"]


@pytest.fixture
def folder(tmp_path):
    (folder := Folder(tmp_path)).write()
    return folder


@pytest.mark.parametrize("second_row", [dict, lambda row: {"video": row["video"]}], ids=["copied", "typed"])
def test_a_row_that_is_split_shares_its_time(folder, second_row):
    sheet = folder.sheet()
    sheet.rows[:1] = [
        sheet.rows[0] | {"caption": "A man paints."},
        second_row(sheet.rows[0]) | {"caption": "It is a wall."},
    ]
    for _ in range(2):
        sheet.save()
        folder.write()
        assert folder.said() == [("A man paints.", 0, 3), ("It is a wall.", 3, 6), (SECOND, 6, 12)]


@pytest.mark.parametrize("is_deleted", [True, False])
def test_rows_that_are_joined_take_both_their_times(folder, is_deleted):
    sheet, both = folder.sheet(), "A man paints a wall, then he sweeps the floor."
    sheet.rows[:2] = [sheet.rows[0] | {"caption": both}, *([] if is_deleted else [sheet.rows[1] | {"caption": ""}])]
    sheet.save()
    folder.write()
    assert folder.said() == [(both, 0, 12)]


def test_retyped_in_lower_case_with_no_stops_each_keeps_its_times(folder):
    sheet = folder.sheet()
    sheet.save([row | {"caption": row["caption"].lower().strip(".")} for row in sheet.rows])
    folder.write()
    assert folder.said() == [("a man paints a wall", 0, 6), ("then he sweeps the floor", 6, 12)]


def test_what_is_too_long_for_a_cell_is_not_cut(tmp_path):
    sentences = ["Word " * 8000 + "end.", *(f"Sentence {at} goes on for a while." for at in range(2000))]
    (folder := Folder(tmp_path)).write(long := caption("a", sentences, duration=2001))
    sheet = folder.sheet()
    sheet.rows[-1]["caption"] = sentences[-1] = "The end."
    sheet.save()
    folder.write(long)
    assert folder.texts() == sentences


def test_a_sheet_that_stays_open_does_not_conflict_with_itself(folder, caplog):
    sheet = folder.sheet()
    sheet.rows.append({"video": "a", "start": "10", "end": "0:12"})
    for animal in ("fox", "wolf"):
        sheet.rows[0]["caption"], sheet.rows[-1]["caption"] = f"A {animal}.", f"The {animal} leaves the room."
        sheet.save()
        folder.write()
    assert folder.said() == [("A wolf.", 0, 6), (SECOND, 6, 12), ("The wolf leaves the room.", 10, 12)]
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("file", "old", "new"), [("subtitles/a.srt", "00,000", "01,000"), ("captions.csv", '"0.0"', "1")]
)
def test_a_better_model_replaces_the_words_of_a_sentence_that_was_only_retimed(folder, file, old, new):
    folder.edit(file, old, new)
    folder.write()
    assert (folder.said()[0], folder.cells("provenance")[0]) == ((FIRST, 1, 6), "model-labelled by M")
    folder.write(*OTHER)
    assert folder.said() == [("One.", 1, 6), ("Two.", 6, 12)]


def test_a_filtered_table_drops_nothing(folder):
    sheet = folder.sheet()
    sheet.save([*sheet.rows, {"video": "a", "caption": "He leaves."}, {"video": "later", "caption": "Not yet here."}])
    folder.write()
    sheet = folder.sheet()
    sheet.save([row | {"caption": "Changed."} for row in sheet.rows if row["video"] == "b"][:1])
    folder.write()
    assert (folder.texts(), folder.texts("b")) == ([FIRST, SECOND, "He leaves."], ["Changed.", SECOND])
    assert folder.cells("caption", "later") == ["Not yet here."]


@pytest.mark.parametrize("mark", [{"checked": "x"}, {"checked": "TRUE"}, {"provenance": ""}])
def test_a_checked_sentence_outlasts_its_model_until_it_is_unchecked(folder, mark):
    sheet = folder.sheet()
    sheet.rows[0] |= mark
    sheet.save()
    folder.write(*OTHER)
    assert folder.texts() == [FIRST, "Two."]
    assert folder.cells("provenance") == ["checked by a person; written by M", "model-labelled by N"]
    folder.edit("captions.csv", '"yes"', "no")
    folder.write(*OTHER)
    assert folder.texts() == ["One.", "Two."]


def test_a_users_column_survives_sorting_and_another_model(folder):
    sheet = folder.sheet()
    sheet.rows = [row | {"note": f"n{at}"} for at, row in enumerate(sheet.rows)][::-1]
    sheet.save()
    folder.write(*OTHER)
    assert [(row["caption"], row["note"]) for row in folder.sheet().rows] == [
        ("One.", "n0"),
        ("Two.", "n1"),
        ("One.", "n2"),
        ("Two.", "n3"),
    ]


def test_training_can_take_only_what_people_wrote_or_confirmed(folder):
    def read(name="captions.csv", **more):
        found = read_annotations([folder.path / name], Reading(**more))
        return [(each.video, each.caption, each.model_labelled, len(each.events)) for each in found]

    sheet = folder.sheet()
    sheet.rows[0]["caption"], sheet.rows[1]["checked"], sheet.rows[3]["checked"] = "a door", "yes", "yes"
    sheet.save()
    folder.write()
    mine = ("a", f"a door. {SECOND}", False, 2)
    assert read() == read("captions.json") == [mine, ("b", f"{FIRST} {SECOND}", True, 2)]
    assert read(only_reviewed=True) == [mine, ("b", SECOND, False, 1)]
    assert [each[0] for name in ("captions.json", "paragraphs.csv") for each in read(name, only_reviewed=True)] == [
        "a",
        "a",
    ]
