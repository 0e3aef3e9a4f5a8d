"""During a review, the page shows what is being judged, and what would be stored."""

from urllib.parse import quote

import pytest
from selenium.webdriver import Keys
from support.review_folder import LEAVES, QUESTION, TALK, WALKS, WAVES, WRITES
from support.viewers import stored

from videoprose.pipeline.outputs.caption_folder import CaptionFolder

pytestmark = pytest.mark.slow


def sentence_of(other_tab, place):
    return other_tab.json(f"/api/caption?video={quote(TALK)}")["sentences"][place]


def change_elsewhere(other_tab, old, new):
    assert other_tab.correct({"old": old, "new": new}, video=TALK).status == 200


def test_a_review_after_a_search_starts_at_the_top_under_an_empty_search_box(page):
    page.search("leaves")
    page.click_text(".item .text", LEAVES)
    page.shows(".sentence.chosen .text", LEAVES)
    page.show_list()
    page.click("[data-list=doubts]")
    page.shows(".item .confidence", "10%")
    assert page.value("#query") == ""
    page.press("n")
    page.shows(".sentence.chosen .text", WALKS)
    page.show_list()
    page.click("[data-list=search]")
    page.until(lambda: page.value("#query") == "leaves")


def test_a_sentence_under_review_pauses_at_its_end_and_can_be_played_again(page):
    def wait_for_the_pause():
        page.until(lambda: page.video("paused") and page.video("currentTime") == pytest.approx(32.96, abs=0.02))

    page.click("[data-list=doubts]")
    page.click_text(".item .text", WAVES)
    wait_for_the_pause()
    page.pause_at(5)
    page.press("b")
    wait_for_the_pause()
    assert page.texts(".sentence.playing .text") == [WAVES]
    page.press("a")
    assert (page.value("[name=start]"), page.value("[name=end]")) == ("0:33.0", "0:36.0")
    page.press(Keys.ESCAPE, Keys.SPACE)
    page.until(lambda: page.video("currentTime") > 33.2)


def test_a_reload_names_the_edit_that_undo_would_take_back_and_goes_to_the_moved_start(page):
    page.click("[data-list=doubts]")
    page.click_text(".item .text", WALKS)
    page.until_playable()
    page.pause_at(12)
    page.press("[")
    page.done("Moved the start")
    page.reload()
    page.done(f"Last edit: Moved the start of “{WALKS}”")
    page.shows(".controls .time", "0:12.0 / 0:40.0")


def test_after_a_conflict_the_form_holds_what_would_be_saved(page, folder, other_tab):
    page.open(TALK)
    page.press("e")
    page.type("[name=text]", "Mine.")
    old = sentence_of(other_tab, 0)
    change_elsewhere(other_tab, old, old | {"text": "Theirs.", "end": 20, "cells": [[QUESTION, "yes"]]})
    page.press(Keys.ENTER)
    page.says("[name=save]", "Save mine")
    assert [page.value(each) for each in ("[name=text]", "[name=end]", ".editor select")] == ["Mine.", "0:20.0", "yes"]
    page.type("[name=end]", "0:29.0", Keys.ENTER)  # the value that the form began with
    page.done("Edited “Mine.”")
    saved = CaptionFolder(folder.out).captions()[TALK].rows[0]
    assert (saved.text, saved.end, saved.cells) == ("Mine.", 29, ((QUESTION, "yes"),))


def test_a_split_keeps_an_end_that_was_moved_elsewhere(page, folder, other_tab):
    page.open(TALK)
    page.press("s")
    page.type("[name=at]", "10")
    old = sentence_of(other_tab, 0)
    change_elsewhere(other_tab, old, old | {"end": 20})
    page.press(Keys.ENTER)
    page.says("[name=save]", "Save mine")
    page.press(Keys.ENTER)
    page.done("Split")
    assert [row[1:] for row in stored(folder, TALK)[:2]] == [(0, 10), (10, 20)]


def test_overlapping_sentences_can_each_be_reached_and_a_boundary_stops_at_a_gap_s_far_side(page, folder, other_tab):
    change_elsewhere(other_tab, None, {"text": "A phone rings.", "start": 5, "end": 15})
    change_elsewhere(other_tab, sentence_of(other_tab, 3), None)
    page.open(TALK)
    page.click_at(".lane", (10 / 40, 0.75))
    page.shows(".sentence.chosen .text", "A phone rings.")
    page.click_at(".lane", (10 / 40, 0.25))
    page.shows(".sentence.chosen .text", WALKS)
    page.drag(".lane", (29 / 40, 0.5), (0.5, 0.5))
    page.done("Moved the end of “A man walks")
    page.drag(".lane", (33 / 40, 0.5), (0.99, 0.5))
    page.done(f"Moved the end of “{WAVES}” to 0:36.0")
    spans = {text: (start, end) for text, start, end in stored(folder, TALK)}
    assert spans[WALKS][1] == spans[WAVES][0] == pytest.approx(20, abs=0.3)
    assert (spans[WAVES][1], WRITES in spans) == (36, False)


def test_a_note_moves_no_button(page, server):
    page.open(TALK)
    before = page["[data-command=confirm]"].rect
    server.session.note = "Pictures are being indexed."
    page.says(".note", "Pictures")
    assert page["[data-command=confirm]"].rect["y"] == before["y"]
