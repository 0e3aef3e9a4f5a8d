"""The player and its keys."""

import pytest
from selenium.webdriver import Keys
from support.projects import COLOURS
from support.review_folder import WAVES

pytestmark = pytest.mark.slow

COLOUR = """
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(document.querySelector("video"), 0, 0, 1, 1);
    return [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
"""


def test_space_pauses_a_hit_and_keys_seek(page):
    page.search("amelia")
    page.click_text(".item .text", WAVES)
    page.until(lambda: page.video("currentTime") > 30.2)
    assert page.run("return document.querySelector('video').played.start(0)") == pytest.approx(30, abs=0.15)
    page.press(Keys.SPACE)
    page.until(lambda: page.video("paused"))
    assert page.video("currentTime") > 30.2
    page.pause_at(20)
    page.press(Keys.LEFT, Keys.LEFT, Keys.RIGHT, ".", ".", ",")
    page.shows(".controls .time", "0:15.1 / 0:40.0")
    page.press("+", "+")
    page.shows(".ruler span", "0:10", "0:12")
    page.press("?")
    page.says("dialog h2", "Keys")
    assert {"Forward 5 s", "Reject"} <= set(page.texts("dialog dd"))
    page.press(Keys.ESCAPE)
    page.lacks("dialog")
    assert page.video("paused")


def test_a_converted_video_says_when_a_request_fails_and_carries_on(page, server):
    server.failing.add("piece")
    page.click(".item button")  # the first, whose name is markup and isn't UTF-8
    page.says(".trouble", "didn't load, and is being tried again. The disk is busy.")
    server.failing.clear()
    page.lacks(".trouble")
    page.until_playable()
    page.pause_at(3.5)
    page.press(Keys.SPACE)
    page.until(lambda: page.video("currentTime") > 4.3)  # into its second piece
    page.pause_at(29.5)
    page.press(Keys.SPACE)
    page.until(lambda: page.video("ended"))
    assert (page.texts(".converted"), page.run(COLOUR)) == (["converted"], pytest.approx(COLOURS["blue"], abs=30))
