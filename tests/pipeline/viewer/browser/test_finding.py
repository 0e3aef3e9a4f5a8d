"""The lists say what is so."""

import base64
import io

import pytest
from PIL import Image
from selenium.webdriver import Keys
from support.archives import wall
from support.review_folder import LONG, QUESTION, TALK, WAVES, WRITES

pytestmark = pytest.mark.slow

DROP_FILE = """
    const [target, name, encoded] = arguments;
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(encoded), (each) => each.charCodeAt(0))], name));
    target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
"""


def test_a_mistyped_condition_keeps_its_error_and_fields_are_offered_as_filters(page, server):
    page.click(".filter")
    page.type("[name=condition]", "lenght>3", Keys.ENTER)
    page.says(".browse .problem", "Can't filter by 'lenght'")
    polls = server.calls.count("status")
    page.until(lambda: server.calls.count("status") > polls)
    page.click(".filter")
    assert (len(page.all(".browse .problem")), page.texts(".count")) == (1, [""])
    page.press(Keys.ESCAPE)
    page.click(".terms button")

    page.click(".filter")
    page.select("[name=field]", QUESTION)
    page.select("[name=value]", "no")
    page.click(".built button")
    page.shows(".count", "4 moments")
    page.click(".filter")
    page.select("[name=field]", "length")
    page.select("[name=comparison]", "under")
    page.type("[name=value]", "4", Keys.ENTER)
    page.shows(".count, .item .text", "1 moment", WRITES)


def test_every_one_of_1200_hits_is_counted_and_can_be_reached(page):
    page.search("kite")
    page.shows(".count", "1,200 moments")
    page.type("[name=page]", "24", Keys.ENTER)
    page.shows(".item .name", "zoo/23")
    assert (len(page.all(".item")), page["[name=next]"].is_enabled()) == (50, False)
    page.click(".item button")
    page.says(".trouble", "is not where it was captioned")
    page.press("p")  # to the page before
    page.shows(".item[aria-current=true] .when, .title-bar h2", "1:38.0–1:40.0", "zoo/22")


def test_a_hit_shows_what_matched_and_a_weak_one_is_marked(page):
    page.search("amelia's")
    page.shows(".item .when, .item .text, .item .speech mark", "0:30.0–0:32.0", WAVES, "Amelia")
    page.until(lambda: page.all(".item img.loaded"))
    page.search("quarterly result")
    page.shows(".item .screen_text mark", "Quarterly", "results")
    assert (page.texts(".count"), page.all(".item.weak")) == (["1 moment"], [])
    page.click(".weak-toggle input")
    page.shows(".item:nth-child(2) .tag", "weak match")
    assert page.all(".item:first-child .tag") == []


def test_the_name_filter_ignores_accents_and_takes_a_files_name(page):
    for typed, count in [("TALK.mp4", "1 video"), ("zoo/1", "10 videos"), ("cafe", "1 video")]:
        page.type(".named", typed)
        page.shows(".count", count)
    page.shows(".item .name", TALK)
    page.until(lambda: page.all(".item img.loaded"))


def test_back_and_a_reload_return_to_the_query_and_the_chosen_sentence(page):
    page.search("green slide")
    page.click_text(".item .text", "Slide 3 appears.")
    page.shows(".sentence.chosen .text", "Slide 3 appears.")
    page.press("j", "j")
    page.reload()
    page.shows(".item[aria-current=true] .text, .sentence.chosen .text", "Slide 3 appears.", "Slide 5 appears.")
    page.until(lambda: page.video("currentTime") == 10)
    page.press("/")
    page.press("amelia", Keys.ENTER)
    page.shows(".item .name", TALK)
    page.browser.back()
    page.shows(".item .name", LONG)
    assert page.value("#query") == "green slide"


def test_a_dropped_picture_is_searched_by(page):
    picture = io.BytesIO()
    Image.fromarray(wall("blue")).save(picture, "png")
    page.run(DROP_FILE, page["#query"], "notes.txt", base64.b64encode(b"no picture").decode())
    page.says(".notice", "notes.txt is not a picture")
    page.run(DROP_FILE, page["#query"], "sky.png", base64.b64encode(picture.getvalue()).decode())
    for _ in range(2):
        page.shows(".terms span", "sky.png")
        page.until(lambda: sorted(page.texts(".item .text")[:2]) == ["A flash.", "Its end."])
        page.reload()
    page.until(lambda: "0:27.00–0:27.03" in page.texts(".item .when"))
