"""captions.csv as people edit it in a spreadsheet. A sentence's words, its times and its mark change apart."""

import pytest
from support.folders import FIRST, SECOND, Folder, caption

from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.inputs.documents import Reading

OTHER = [caption(name, ["One.", "Two."], model="N") for name in "ab"]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.write()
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
    folder = Folder(tmp_path)
    long = caption("a", sentences, duration=2001)
    folder.write(long)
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


@pytest.mark.parametrize("mark", [{"checked": "x"}, {"checked": "TRUE"}])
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


def saved(folder, sheet, *captions, rows=None):
    sheet.save(rows)
    folder.write(*captions)
    return folder.said()


@pytest.mark.parametrize(
    "new", ["A man is cutting a red onion on a board.", "A man is cutting an onion, then he rests."]
)
def test_a_neighbour_that_is_filtered_out_is_not_taken_for_joined(tmp_path, new):
    folder = Folder(tmp_path)
    said = caption("a", ["A man is cutting an onion.", "Then he is cutting a tomato."])
    folder.write(said)
    sheet = folder.sheet()
    assert saved(folder, sheet, said, rows=[sheet.rows[0] | {"caption": new}]) == [
        (new, 0, 6),
        (said.sentences[1], 6, 12),
    ]


def test_three_rows_are_joined_in_words_of_ones_own(tmp_path):
    folder = Folder(tmp_path)
    said = caption("a", [FIRST, SECOND, "A dog runs in."])
    folder.write(said)
    sheet, whole = folder.sheet(), "A man paints a wall and sweeps the floor as a dog runs in."
    assert saved(folder, sheet, said, rows=[sheet.rows[0] | {"caption": whole}]) == [(whole, 0, 12)]


def test_the_parts_of_a_split_keep_their_order_and_can_be_changed_in_the_open_sheet(folder):
    sheet, parts = folder.sheet(), ["A man holds a brush.", "He paints a wall.", "It turns blue."]
    sheet.rows[:1] = [sheet.rows[0] | {"caption": each} for each in parts]
    sheet.rows.insert(4, {"video": "a", "caption": "Birds sing."})
    before = saved(folder, sheet)
    assert ([text for text, *_ in before], before[0][2], before[2][2]) == (
        [*parts, SECOND, "Birds sing."],
        before[1][1],
        6,
    )
    sheet.rows[0]["caption"], sheet.rows[2]["caption"], sheet.rows[4]["caption"] = "Someone arrives.", "", "It rains."
    assert saved(folder, sheet) == [
        ("Someone arrives.", 0, 2.909),
        (parts[1], 2.909, 6),
        before[3],
        ("It rains.", 6, 12),
    ]


def test_a_row_that_waits_for_its_video_can_be_reworded_in_the_open_sheet(folder):
    sheet = folder.sheet()
    sheet.rows.append({"video": "later"})
    for words in ("A fox.", "A wolf."):
        sheet.rows[-1]["caption"] = words
        saved(folder, sheet)
    assert folder.cells("caption", "later") == ["A wolf."]


@pytest.mark.parametrize("change", [{"end": "3"}, {"checked": "x"}, {"note": "dark"}])
def test_what_an_older_copy_would_undo_is_kept_with_a_warning(folder, change, caplog):
    sheet = folder.sheet()
    first = sheet.rows[0] = sheet.rows[0] | {"note": ""}
    for row, words in ((first | change, "A fox."), (first, "A wolf.")):
        sheet.rows[0], sheet.rows[2]["caption"] = row, words
        saved(folder, sheet)
    assert (folder.texts("b"), "older copy" in caplog.text) == (["A fox.", "A wolf.", SECOND], True)
    assert folder.cells(*change)[0] in ("3.0", "yes", "dark")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: [lines[1], lines[0], *lines[2:]], "above its header"),
        (lambda lines: [line.replace('"6.0"', '"1,200"', 1) for line in lines], "decimals or thousands"),
    ],
)
def test_a_table_that_would_be_misread_is_left_with_the_cause(folder, spoil, cause, caplog):
    text = "\n".join(spoil(folder.read("captions.csv")[1:].splitlines()))
    folder.save("captions.csv", text)
    folder.write()
    assert (cause in caplog.text, folder.read("captions.csv")) == (True, text)
