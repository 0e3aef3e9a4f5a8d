"""No edit goes wrong or is lost."""

from urllib.parse import quote

import pytest
from selenium.webdriver import Keys
from support.archives import MARKUP
from support.review_folder import LEAVES, LONG, QUESTION, TALK, WALKS, WAVES, WRITES
from support.viewers import stored

from videoprose.pipeline.outputs.caption import BUILT, Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

pytestmark = pytest.mark.slow


def talk(folder):
    return CaptionFolder(folder.out).captions()[TALK]


def correct_elsewhere(other_tab, place, **fields):
    old = other_tab.json(f"/api/caption?video={quote(TALK)}")["sentences"][place]
    assert other_tab.correct({"old": old, "new": old | fields}, video=TALK).status == 200


def test_a_split_shows_its_time_first_and_uses_the_playhead_only_when_paused(page, folder):
    page.open(TALK)
    page.click(".sentence button")
    page.until(lambda: page.video("currentTime") > 0.5)
    page.press("s")
    page.shows(
        ".editor label span", "First part: 0:00.0–0:18.0 (18.0 s)", "Split at", "Second part: 0:18.0–0:29.0 (11.0 s)"
    )
    assert (page.value("[name=at]"), len(page.all(".block.proposed")), len(stored(folder, TALK))) == ("0:18.03", 2, 4)
    page.press(Keys.ESCAPE)
    page.pause_at(10)
    page.press("s")
    assert page.value("[name=at]") == "0:10.0"
    page.type("[name=at]", "31", Keys.ENTER)
    page.says(".editor .problem", "must last at least")
    page.type("[name=at]", "12,5", Keys.ENTER)
    page.done("Split “A man walks")
    assert stored(folder, TALK)[:2] == [("A man walks to the desk", 0, 12.5), ("and sits down.", 12.5, 29)]


def test_no_sentence_gets_zero_length_and_delete_takes_the_one_just_added(page, folder):
    before = stored(folder, TALK)
    page.open(TALK)
    page.click("[data-command=end]")
    page.done("Not saved: A sentence must last at least 0.1 s")
    page.pause_at(40)
    page.click("[data-command=add]")
    page.type("[name=text]", MARKUP, Keys.ENTER)
    page.done("Added “</script>")
    page.shows(".sentence.chosen .text", MARKUP)
    assert ((MARKUP, 35, 40) in stored(folder, TALK), page.all("img[src=x]")) == (True, [])
    page.click("[data-command=delete]")
    page.done("Deleted “</script>")
    assert stored(folder, TALK) == before


def test_a_double_click_or_space_acts_on_no_second_sentence(page, folder, server):
    page.open(TALK)
    page.double_click("[data-command=confirm]")
    page.done(f"Confirmed “{WALKS}”")
    page.shows(".sentence.chosen .text", WAVES)
    page.until(lambda: not page.video("paused"))
    page.press(Keys.SPACE)
    page.until(lambda: page.video("paused"))
    page.double_click("[data-command=delete]")
    page.done(f"Deleted “{WAVES}”")
    assert [(each.text, each.checked) for each in talk(folder).rows] == [
        (WALKS, True),
        (WRITES, False),
        (LEAVES, False),
    ]

    saving = server.hold("correct")
    page.press("r", "r", "d")  # typed ahead of a slow save
    saving.set()
    page.done(f"Rejected “{WRITES}”")
    assert [each.text for each in talk(folder).timed_sentences] == [WALKS, LEAVES]
    assert page.is_in_sight("[data-command=undo]")
    page.click("[data-command=undo]")
    page.done(f"Undone: Rejected “{WRITES}”")
    assert ([each.text for each in talk(folder).timed_sentences], server.calls.count("correct")) == (
        [WALKS, WRITES, LEAVES],
        4,
    )


def test_save_mine_keeps_an_answer_that_was_corrected_in_the_table(page, folder):
    page.open(TALK)
    page.press("e")
    page.type("[name=text]", "Mine.")
    table = folder.out / "captions.csv"
    lines = table.read_text("utf-8", "surrogateescape").splitlines(keepends=True)
    edited = [each.replace(WALKS, "Theirs.").replace("Ann.", "Bob.") if WALKS in each else each for each in lines]
    table.write_text("".join(edited), "utf-8", "surrogateescape")
    page.press(Keys.ENTER)
    page.shows(".conflict span", "Theirs. (0:00.0–0:29.0) · Who? Bob.", "Mine. (0:00.0–0:29.0) · Who? Bob.")
    page.says("[name=save]", "Save mine")
    page.double_click("[name=save]")
    page.done("Edited “Mine.”")
    first = talk(folder).rows[0]
    assert (first.text, first.cells, talk(folder).conflicts, page.all(".conflict")) == (
        "Mine.",
        (("Who?", "Bob."),),
        (),
        [],
    )


def test_unsaved_text_outlasts_keys_a_conflict_and_a_reload(page, folder, other_tab):
    page.open(TALK)
    page.press("e")
    page.type("[name=text]", "Mine.")
    correct_elsewhere(other_tab, 0, text="Theirs.")
    page.press(Keys.ENTER)
    page.says("[name=cancel]", "Keep theirs")
    page.click(".title-bar h2")
    for key in "cne":
        page.press(key)
        page.answer(is_yes=False)
    page.reload()
    assert (page.value("[name=text]"), page.texts(".theirs span")) == ("Mine.", ["Theirs. (0:00.0–0:29.0)"])
    assert page.run("return !dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    page.click(".title-bar h2")
    page.press("j")
    page.answer(is_yes=True)
    page.shows(".sentence .text", "Theirs.", WAVES)
    assert not talk(folder).rows[0].checked


def test_a_double_click_on_save_saves_once(page, folder, server):
    page.open(TALK)
    page.press("e")
    page.type("[name=text]", "Mine.")
    saving = server.hold("correct")
    page.double_click("[name=save]")
    page.press(Keys.ENTER)
    saving.set()
    page.done("Edited “Mine.”")
    assert (server.calls.count("correct"), page.all(".conflict"), stored(folder, TALK)[0]) == (1, [], ("Mine.", 0, 29))


def test_an_undo_that_fails_stays_the_next_to_be_undone(page, folder, server, other_tab):
    page.open(TALK)
    for key, notice in [("c", "Confirmed"), ("r", f"Rejected “{WAVES}”"), ("c", f"Confirmed “{WRITES}”")]:
        page.press(key)
        page.done(notice)
    server.failing.add("correct")
    page.press("u")
    page.done("Not undone: The disk is busy.")
    server.failing.clear()
    page.press("u")
    page.done(f"Undone: Confirmed “{WRITES}”")
    assert [each.review for each in talk(folder).rows] == ["yes", "rejected", "no", "no"]

    correct_elsewhere(other_tab, 1, text="Theirs.")
    page.press("u")
    page.done("changed elsewhere")
    page.click(".status-bar .skip")
    page.press("u")
    page.done(f"Undone: Confirmed “{WALKS}”")
    assert [each.review for each in talk(folder).rows] == ["no", "rejected", "no", "no"]


def test_answers_speech_screen_text_and_the_paragraph_are_edited_and_undone(page, folder):
    before = talk(folder)
    page.open(TALK)
    page.press("j", "e")
    page.shows(".editor label span", "Sentence", "From", "To", QUESTION, "Who?", "Said at 0:30.0")
    page.select(".editor select", "yes")
    page.type("[name^=speech]", "I am here.", Keys.ENTER)
    page.done("Edited")
    page.shows(".chosen .speech span, .chosen .answer", "I am here.", f"{QUESTION} yes", "Who? Ann.")
    page.press("j")
    page.shows(".chosen .screen_text span", f"Quarterly results · {MARKUP}")
    page.press("e")
    page.type("[name^=screen_text]", Keys.DELETE, Keys.ENTER)
    page.done(f"Edited “{WRITES}”")
    page.press("g")
    page.type("[name=text]", "A talk.", Keys.ENTER)
    page.done("Wrote the paragraph")
    page.shows(".paragraph", "A talk.")
    edited = talk(folder)
    assert (edited.speech[0][0], edited.screen_text, edited.written_paragraph) == ("I am here.", (), "A talk.")
    for notice in ("Wrote the paragraph", f"Edited “{WRITES}”", f"Edited “{WAVES}”"):
        page.press("u")
        page.done(f"Undone: {notice}")
    undone = talk(folder)
    assert (undone.speech, undone.screen_text, undone.paragraph) == (
        before.speech,
        before.screen_text,
        before.paragraph,
    )
    assert undone.rows == before.rows


def test_two_standing_versions_are_both_shown_until_one_is_kept(page, folder, other_tab):
    table = folder.out / "captions.csv"
    sheet = table.read_bytes()
    correct_elsewhere(other_tab, 0, text="The tab's.")
    table.write_bytes(sheet.replace(WALKS.encode(), b"The table's."))
    page.open(TALK)
    page.shows(".conflict span", "The tab's. (0:00.0–0:29.0)", "The table's. (0:00.0–0:29.0)")
    page.click(".conflict button:last-child")
    page.done("Kept “The table's.”")
    page.lacks(".conflict")
    assert [text for text, *_ in stored(folder, TALK)] == ["The table's.", WAVES, WRITES, LEAVES]


def test_a_boundary_is_dragged_on_the_timeline_and_a_click_seeks(page, folder):
    page.open(TALK)
    page.click_at(".lane", (29 / 40, 0.5))  # on the boundary, which doesn't move
    page.drag(".lane", (29 / 40, 0.5), (0.5, 0.5))
    page.done("Moved the end of “A man walks")
    (_, _, end), (_, start, _) = stored(folder, TALK)[:2]
    assert end == start == pytest.approx(20, abs=0.3)
    page.drag(".lane", (33 / 40, 0.5), (0.99, 0.5))  # past the next boundary
    page.done(f"Moved the end of “{WAVES}” to 0:35.9")
    page.click_at(".lane", (0.6, 0.5))
    page.shows(".sentence.chosen .text", WAVES)
    assert page.video("currentTime") == pytest.approx(24, abs=0.3)
    page.press("]")
    page.done(f"Moved the end of “{WAVES}” to 0:2")
    assert stored(folder, TALK)[1][2] == pytest.approx(24, abs=0.3)


def test_a_review_works_down_the_least_confident_and_undo_returns_to_its_place(page):
    page.click("[data-list=doubts]")
    page.shows(".item .confidence", "10%", "20%", "30%", "40%", "50%")
    page.click_text(".item .text", "Slide 20 appears.")
    page.shows(".sentence.chosen .text", "Slide 20 appears.")
    page.press("c")
    page.done("Confirmed")
    page.shows(".item[aria-current=true] .text, .sentence.chosen .text", *["Slide 21 appears."] * 2)
    page.press("u")
    page.done("Undone")
    page.shows(".item[aria-current=true] .text, .sentence.chosen .text", *["Slide 20 appears."] * 2)
    page.press("n")
    page.shows(".title-bar h2, .sentence.chosen .text", LONG, "Slide 21 appears.")
    page.show_list()
    page.until(lambda: page.is_in_sight(".item[aria-current=true]"))


def test_a_caption_without_times_or_a_video_is_reviewed_too(page, folder):
    untimed = Caption("a features only", model="toy", style=BUILT).with_sentences([WALKS, *[WAVES] * 7])
    CaptionFolder(folder.out).write([untimed])
    page.click_text(".item .name", untimed.id)  # once the page has noticed it
    page.click("[data-command=split]")
    page.click("[name=save]")
    page.done(f"Split “{WALKS}”")
    page.click("[data-command=confirm]")
    page.done("Confirmed “A man walks to the desk”")
    page.run("document.querySelector('[data-command=confirm]').focus()")
    page.press(Keys.SPACE, "r")
    page.done("Rejected “and sits down.”")
    assert (page.texts(".sentence .when")[0], page.all(".timeline")) == ("", [])
    assert [each.review for each in CaptionFolder(folder.out).captions()[untimed.id].rows[:3]] == [
        "yes",
        "rejected",
        "no",
    ]


def test_chapters_play_from_their_start(page, folder):
    told = Caption("a farm", duration=900, style=BUILT).with_sentences(["A dog runs.", "A cat sleeps.", "A cow eats."])
    CaptionFolder(folder.out).write([told])
    page.click_text(".item .name", told.id)
    page.show_details()
    page.shows(".chapters button", "0:00 A dog runs", "5:00 A cat sleeps", "10:00 A cow eats")
    page.click(".chapters button:last-child")
    page.shows(".controls .time", "10:00.0 / 15:00.0")
    page.press("c")
    page.done("Confirmed “A cow eats.”")
