"""What is needed is in sight, on every screen."""

import pytest
from selenium.webdriver import Keys
from support.review_folder import LONG, TALK

pytestmark = pytest.mark.slow

OVERFLOWS = (
    "return document.documentElement.scrollWidth > innerWidth || document.documentElement.scrollHeight > innerHeight"
)


def test_the_player_the_sentences_and_save_with_its_error_are_in_sight(page):
    page.open(TALK)
    assert (page[".sentences"].size["height"] > 180, page["video"].size["height"] > 170) == (True, True)
    for selector in (".timeline", "[data-command=fullScreen]", "[data-command=delete]", ".sentence"):
        assert page.is_in_sight(selector), selector
    page.press("j", "e")
    page.type("[name=end]", "soon", Keys.ENTER)
    page.says(".editor .problem", "is not a time")
    assert (page.is_in_sight("[name=save]"), page.run(OVERFLOWS)) == (True, False)


def test_new_hits_land_in_sight_under_a_wide_search_box(page):
    page.open(TALK)
    page.press("/")
    assert page["#query"].size["width"] > 240
    page.press("kite", Keys.ENTER)
    page.click(".item:last-child button")
    page.show_list()
    page.search("slide")
    page.says(".item:first-child", "Slide")
    assert not page.run(OVERFLOWS)


def test_the_playing_sentence_and_the_open_item_stay_in_sight(page):
    page.click("[data-list=doubts]")
    page.click_text(".item .text", "Slide 0 appears.")
    page.shows(".title-bar h2", LONG)
    page.until_playable()
    page.pause_at(61)
    page.says(".sentence.playing", "Slide 30 appears.")
    page.press("n" * 15)
    page.says(".sentence.chosen", "Slide 15 appears.")
    page.show_list()
    page.says(".item[aria-current=true]", "Slide 15 appears.")
