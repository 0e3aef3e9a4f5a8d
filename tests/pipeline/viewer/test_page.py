"""`pipeline view` in a real browser, as a reviewer uses it."""

from dataclasses import replace

import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait
from support.archives import MARKUP
from support.browser import offline_chromium
from support.projects import COLOURS
from support.viewers import stored

from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption import BUILT, Caption, Observation
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.server import serving
from videoprose.pipeline.viewer.session import Session

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with offline_chromium("--mute-audio", loopback=True) as driver:
        yield driver


class Page:
    def __init__(self, browser, address, width=1200):
        self.browser = browser
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get("about:blank")
        browser.get_log("browser")
        browser.get(address)

    def until(self, condition):
        return WebDriverWait(self.browser, 60, 0.05, [StaleElementReferenceException]).until(lambda _: condition())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def __getitem__(self, selector):
        return self.until(lambda: [each for each in self.all(selector) if each.is_displayed()])[0]

    def shows(self, selector, *texts):
        """Waits until the first matches read so."""
        self.until(lambda: tuple(each.text for each in self.all(selector)[: len(texts)]) == texts)

    def type(self, selector, *keys):
        self[selector].send_keys(Keys.CONTROL, "a")
        self[selector].send_keys(*keys)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def time(self):
        return self["#player"].get_property("currentTime")

    def seek(self, seconds):
        self.until(lambda: self["#player"].get_property("readyState") > 1)
        self.browser.execute_script(f"player.pause(); player.currentTime = {seconds}")


@pytest.mark.parametrize("width", [1200, 360])
def test_search_then_play_then_correct(browser, viewer, folder, width):
    page = Page(browser, viewer.address, width)
    page.type("#search input", "red shadow", Keys.ENTER)
    page.shows("#items .text", "A shadow crosses the floor.", "A door opens.")
    page.until(lambda: page["#items img"].get_property("naturalWidth"))
    page["#items button"].click()
    page.until(lambda: page.time() > 2)
    assert browser.execute_script("return player.played.start(0)") == pytest.approx(2, abs=0.1)

    page["#sentences .jump"].click()
    page.shows("#sentences [aria-current=true] .text", "A door opens.")
    page.shows("#sentences [aria-current=true] .text", "A shadow crosses the floor.")

    page["[data-action=edit]"].click()
    page.type(".editor [name=end]", "soon", Keys.ENTER)
    assert "is not a time" in page[".editor .error"].text
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    page.type(".editor [name=end]", "0:01,5")
    page.type(".editor textarea", "Ingeborg enters.", Keys.ENTER)
    page.shows("#sentences .figure", "corrected", "20%")
    assert stored(folder)[0] == ("Ingeborg enters.", 0, 1.5)
    page.type("#search input", "Ingeborg", Keys.ENTER)
    page.shows("#items .when", "0:00.0–0:01.5")
    assert browser.get_log("browser") == []


def test_a_paragraph_chapters_and_answers_show_as_text_and_answers_filter(browser, viewer, folder):
    question, told = f"Is there {MARKUP}?", ["A dog runs.", "A cat sleeps.", "A cow eats."]
    seen = (Observation(0, 300, ((question, "no", 0.1),)), Observation(300, 600, ((question, "yes", 0.8),)))
    long = Caption("farm", duration=900, observations=seen, style=BUILT, screen_text=(ScreenText(MARKUP, 310, 320),))
    CaptionFolder(folder.out).write([long.with_sentences(told)])
    page = Page(browser, viewer.address)
    page.until(lambda: page.all("#filters option"))
    page.type("[name=where]", page.all("#filters option")[0].get_property("value"), Keys.ENTER)
    page.shows("#items .text", "A cat sleeps.")
    page["#items button"].click()
    page.shows("#paragraph", "A dog runs. Later, a cat sleeps. A cow eats.")
    page.shows(".chosen .shown, .chosen .answers", f"On screen: {MARKUP}", f"{question} yes (80% yes)")
    page.shows("#chapters button", "0:00 A dog runs", "5:00 A cat sleeps", "10:00 A cow eats")
    page.all("#chapters button")[2].click()
    page.shows(".chosen .text", "A cow eats.")
    assert (len(page.all("#items li")), browser.get_log("browser")) == (1, [])


def test_answers_cues_and_the_paragraph_are_edited_and_undone(browser, viewer, folder):
    seen = (Observation(0, 9, (("Is it Ann?", "no", 0.1), ("Who?", "Ann.", None))),)
    cues = {"speech": (("I am Ann.", 1.0, 2.0),), "screen_text": (ScreenText("Ann\nFarmer", 3, 4),)}
    CaptionFolder(folder.out).write([Caption("farm", duration=9, observations=seen, **cues).with_sentences(["A cow."])])
    page = Page(browser, viewer.address)
    page["#items button"].click()
    page.shows("#title", "farm")
    page.press("e")
    page.shows(".fields span", "Is it Ann?", "Who?", "Said", "On screen")
    for place, text in enumerate(["yse", "A farmer.", "I am here.", Keys.DELETE], 1):
        page.type(f".fields label:nth-child({place}) textarea", text)
    page.press(Keys.ENTER)
    assert "'yse' is not yes, no or unsure" in page[".editor .error"].text
    page.type(".fields textarea", "TRUE", Keys.ENTER)
    page.shows("#sentences q, #sentences .answers", "I am here.", "Is it Ann? yes\nWho? A farmer.")
    page.press("g")
    page.type(".editor textarea", "A farmer and a cow.", Keys.ENTER)
    page.shows("#paragraph", "A farmer and a cow.")
    edited = CaptionFolder(folder.out).captions()["farm"]
    assert (edited.screen_text, edited.written_paragraph) == ((), "A farmer and a cow.")
    page.press("u", "u")
    page.shows("#sentences q", "I am Ann.")
    undone = CaptionFolder(folder.out).captions()["farm"]
    assert (undone.screen_text, undone.written_paragraph, undone.rows[0].cells) == (cues["screen_text"], "", ())


def test_back_and_reload_return_to_the_query_the_hits_and_the_video(browser, viewer):
    page = Page(browser, viewer.address)
    page.type("#search input", "red shadow", Keys.ENTER)
    page.shows("#items .name", "hall")
    page["#items button"].click()
    page.shows("#title", "hall")
    page.type("#search input", "blue", Keys.ENTER)
    page.shows("#items .name", "sea")
    page["#items button"].click()
    page.shows("#title", "sea")
    for action in (lambda: [browser.back(), browser.back()], browser.refresh):
        action()
        page.shows("#title", "hall")
        page.shows("#items [aria-current=true] .text, #sentences .chosen .text", *["A shadow crosses the floor."] * 2)
        assert page["#search input"].get_property("value") == "red shadow"


def test_a_review_by_keys_works_down_the_least_confident_and_can_be_undone(browser, viewer, folder):
    page, before = Page(browser, viewer.address), CaptionFolder(folder.out).captions()
    page["[data-list=doubts]"].click()
    page.shows("#items .figure", "10%", "20%", "50%", "70%", "80%", "90%")
    page.press("n")
    page.shows("#sentences .text", "Waves break.", MARKUP)
    assert page["#sentences q"].text == "Welcome to Zanzibar"
    page.press("c", "c", "d")  # typed ahead
    page.shows("[data-list=doubts] span", "3")
    page.shows("#sentences .chosen .text", "It lies down.")
    now = CaptionFolder(folder.out).captions()
    assert [each.text for video in now.values() for each in video.timed_sentences if each.checked] == [
        "A shadow crosses the floor.",
        "Waves break.",
    ]
    assert stored(folder, "trips/lawn #1") == [("It lies down.", 2, 4)]
    page.press("u", "u", "u")
    page.shows("[data-list=doubts] span", "6")
    page.shows("#sentences .chosen .text", "Waves break.")
    assert [each.timed_sentences for each in CaptionFolder(folder.out).captions().values()] == [
        each.timed_sentences for each in before.values()
    ]
    assert browser.get_log("browser") == []


def test_keys_retime_split_and_add_and_text_stays_text(browser, viewer, folder):
    page = Page(browser, viewer.address)
    page["#items button"].click()
    page.seek(0.5)
    page.press("[")
    page.shows("#sentences .when", "0:00.5–0:02.0")
    page.shows("#sentences .figure", "90%")
    page.press("j")
    page.seek(3)
    page.press("s")
    assert page[".editor textarea"].get_property("value") == "A shadow crosses\nthe floor."
    page.press(Keys.ENTER)
    page.shows("#sentences .when", "0:00.5–0:02.0", "0:02.0–0:03.0", "0:03.0–0:04.0")
    page.seek(3.5)
    page.press("a")
    page.type(".editor textarea", MARKUP, Keys.ENTER)
    page.shows("#sentences .text", "A door opens.", "A shadow crosses", "the floor.", MARKUP)
    assert (page.all("img[src=x]"), browser.title, stored(folder)[3]) == ([], "captions · videoprose", (MARKUP, 3.5, 4))


def test_a_conflict_with_another_tab_or_with_the_table_shows_both_texts(browser, viewer, folder):
    page, table = Page(browser, viewer.address), folder.out / "captions.csv"
    page["#items button"].click()
    page["[data-action=edit]"].click()
    door = {"text": "A door opens.", "start": 0, "end": 2}
    page.type(".editor textarea", "Mine.")
    assert viewer.correct({"old": door, "new": door | {"text": "The other tab's."}}).status == 200
    page.press(Keys.ENTER)
    page.shows(".conflict span", "The other tab's. (0:00.0–0:02.0)", "Mine. (0:00.0–0:02.0)")
    page.all(".conflict button")[1].click()
    page.shows("#sentences .text", "Mine.", "A shadow crosses the floor.")

    table.write_text(table.read_text().replace("A door opens.", "The table's."))
    browser.refresh()
    page.shows(".conflict span", "Mine.", "The table's.")
    page.shows("[data-list=conflicts] span", "1")
    page.all(".conflict button")[1].click()
    page.shows("#sentences .text", "The table's.", "A shadow crosses the floor.")
    assert page.all(".conflict") == []


def test_paging_odd_names_and_a_format_that_browsers_lack(browser, folder):
    odd = "<i>caf\udce9 & co"
    folder.add_video(f"{odd}.avi", "green", "blue", "red", codec="mpeg4", seconds=30)
    many = [
        Caption(f"clip{number:03d}", duration=5, model="toy").with_sentences([f"Scene {number}."])
        for number in range(120)
    ]
    film = replace(folder.caption(odd, [], suffix="avi"), duration=30).with_sentences(
        ["An old film.", "Its end."], [(0, 0.9), (0.9, 1)]
    )
    folder.publish([film, *many])
    session = Session(SearchIndex(folder.out), Config())
    with serving(session, 0) as address:
        page = Page(browser, address)
        page.shows("#count", "121 videos")
        page["#items button"].click()
        page.until(lambda: "converted as it plays" in page["#trouble"].text)
        browser.refresh()
        page["#sentences .jump"].click()
        page.until(lambda: 4.5 < page.time() < 20)  # into its second piece
        page.press("j")
        page.until(lambda: page["#player"].get_property("ended"))
        colour = """const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(player, 0, 0, 1, 1); return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)]"""
        assert (page.time(), browser.execute_script(colour)) == (
            pytest.approx(30, abs=0.3),
            pytest.approx(COLOURS["red"], abs=25),
        )
        assert browser.execute_script("return player.buffered.length") == 2  # the middle was never converted
        page["[name=next]"].click()
        page.until(lambda: page["[name=page]"].get_property("value") == "2")
        page.shows("#items .name", "clip049")
        page.type("[name=page]", "3", Keys.ENTER)
        page.shows("#items .name", "clip099")
        assert (len(page.all("#items li")), page["[name=next]"].is_enabled()) == (21, False)
        page.type("#named", "P11")
        page.shows("#count", "10 videos")
        page["#items button"].click()
        page.until(lambda: "is not where it was captioned" in page["#trouble"].text)
    session.close()
