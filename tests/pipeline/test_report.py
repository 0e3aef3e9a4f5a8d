"""report.html, in a real browser."""

import base64
import io
import json
import re
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from support.browser import offline_chromium, offline_firefox, set_screen
from support.projects import SPLITS
from support.videos import write_video

from videoprose.eval.report.content import STRIP, Card, Fact, Report
from videoprose.eval.report.page import render, reworded
from videoprose.eval.report.selection import BUDGET_KILOBYTES, DETAILS, detail_for, note_on_frames, sample
from videoprose.pipeline.inputs.clock import ClockStart
from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption import Caption, Observation
from videoprose.pipeline.outputs.report_page import card_for
from videoprose.pipeline.outputs.triplet_marks import with_triplets

MARKUP = '</script><img src=x onerror="document.title=1">{{ 7 * 7 }} &amp; \'"'


@pytest.fixture(scope="module")
def browser():
    with offline_chromium("--window-size=1200,2400") as driver:
        yield driver


@pytest.fixture(scope="module", params=[offline_chromium, offline_firefox], ids=["chromium", "firefox"])
def any_browser(request):
    with request.param() as driver:
        yield driver


def open_page(browser, path):
    """Returns a function that finds elements."""
    browser.get(path.as_uri())
    if browser.name != "firefox":  # whose driver keeps no log
        assert browser.get_log("browser") == []  # an error, or anything that the page tried to load
    return lambda selector, inside=browser: inside.find_elements("css selector", selector)


def shown(find):
    return [card.get_attribute("data-id") for card in find("article:not([hidden])")]


@pytest.mark.slow
def test_the_report_of_a_run(finished, browser, without_java):
    (finished / "raw_videos/bad.mp4").write_text("<html>")
    finished.add_caption("bad")
    finished.add_video("odd", "red", "test")
    finished.add_caption("odd", "Nothing that the model has ever seen.", "test")
    assert finished.pipeline("run").status == 3
    find = open_page(browser, finished / "artifacts/06_evaluate/report.html")
    assert "paragraph protocol on 4 videos" in find("header")[0].text
    assert " to " in find("#scores > div")[0].text
    assert [len(find("circle", curve)) for curve in find("svg")] == [3, 3, 3]
    assert [row.text.split()[0] for row in find("#times div")] == [
        "raw_videos",
        "features",
        "triplets",
        "train",
        "captions",
    ]
    assert "bad is not a video that can be opened" in find(".troubles")[0].text

    card = find("article")[0]
    assert "wall" in [word.text for word in find(".sentence mark", card)]
    assert [picture.get_property("naturalHeight") for picture in find(".strip img", card)] == [90] * 8
    assert [len(find(part, card)) for part in (".anchors .start", ".picks img")] == [2, 2]
    (light,), (strip,) = find(".light", card), find(".strip", card)
    assert not light.is_displayed()
    webdriver.ActionChains(browser).move_to_element(find(".sentence", card)[1]).perform()
    start, end = finished.captions()[card.get_attribute("data-id")][1]["timestamp"]
    assert light.is_displayed()
    assert (light.rect["x"] - strip.rect["x"]) / strip.rect["width"] == pytest.approx(start / end, abs=0.01)

    Select(find("#order")[0]).select_by_value("worst")
    assert shown(find)[0] == "odd"
    find("#search")[0].send_keys("GREEN wall")
    assert shown(find) == ["v10"]


@pytest.mark.slow
def test_sgn_on_imported_features_shows_its_phrases_without_thumbnails(fresh, browser, without_java):
    with h5py.File(fresh / "rows.h5", "w") as file:
        for number in range(len(SPLITS)):
            file[f"v{number:02d}"] = np.eye(3)[[number % 3] * 5] + number / 100
    flags = ("--features", "rows.h5", "--model", "sgn", "--set", "evaluate.protocol=paragraph")
    assert fresh.pipeline("run", *flags).status == 0
    find = open_page(browser, fresh / "artifacts/06_evaluate/report.html")
    card = find("article")[0]
    assert not find("img")
    assert find(".phrase b", card)[0].text == find(".sentence", card)[0].text.split()[0].lower()
    assert all("gradient" in lane.value_of_css_property("background-image") for lane in find(".heat", card))


@pytest.mark.slow
def test_the_report_of_caption_can_leave_the_pictures_out(finished, browser):
    command = ("caption", "raw_videos", "--model", "artifacts/04_train/model", "--set", "report.videos=4")
    for flags, pictures in ((), 4 * 8), (("--set", "report.thumbnails=false"), 0):
        assert finished.pipeline(*command, *flags).status == 0
        find = open_page(browser, finished / "captions/report.html")
        assert (shown(find), len(find(".strip img"))) == (["v00", "v03", "v06", "v09"], pictures)
    assert "4 of 12 videos are shown" in find("body")[0].text


@pytest.mark.slow
def test_names_captions_and_reasons_stay_text(browser, tmp_path):
    steps = [
        {"word": MARKUP, "groups": [{"weight": 100, "words": [100] * number, "frames": [100]}]} for number in (0, 1)
    ]
    card = Card(MARKUP, [(MARKUP, (0, 1))], 5, [MARKUP], 1.0, json.dumps({"steps": steps}))
    card = replace(card, facts=[[Fact(MARKUP, MARKUP, None, MARKUP)]], file=MARKUP, camera=MARKUP)
    card = replace(card, speech=[(MARKUP, 0)], screen_text=[(MARKUP, 0)], paragraph=MARKUP)
    (tmp_path / "a.html").write_text(render(Report(MARKUP, [card], {}, {MARKUP: MARKUP}, {}, notes=[MARKUP])))
    find = open_page(browser, tmp_path / "a.html")
    assert not find("img")
    for part in (
        "h1 span",
        ".note",
        ".troubles th",
        ".troubles td",
        "h3 bdi",
        ".sentence",
        ".references:last-child p",
        ".fact b",
        ".paragraph",
        ".phrase b",
    ):
        assert find(part)[0].text == MARKUP
    assert shown(find) == [MARKUP]


def test_triplets_are_highlighted_in_the_models_sentences_and_the_open_references():
    references = ["The guitar is taken by a man & a boy. He picks up a hat.", "People dance.", "A dog barks."]
    card = Card("a", [("A man is riding a horse.", (0, 1))], references=references, unsupported=[["horse"]])
    page = render(Report("sfg", with_triplets([card], 200, "en_core_web_sm"), {}, {}, {}))
    article = page[page.index("<article") :]
    assert [f"{role}: {word}" for role, word in re.findall(r'<mark class="(\w+)">(.*?)</mark>', article)] == [
        *("subject: man", "verb: riding", "object: <u>horse</u>"),
        *("object: guitar", "verb: taken", "subject: man", "subject: He", "verb: picks", "verb: up", "object: hat"),
        *("subject: People", "verb: dance"),
    ]
    assert "&amp; a boy" in article


def test_without_the_parser_a_report_only_lacks_its_highlights(tmp_path, caplog):
    cards = [Card("a", [("A man is riding a horse.", (0, 1))])]
    assert with_triplets(cards, 200, str(tmp_path)) == cards
    assert "no triplets" in caplog.text


def test_of_ten_thousand_videos_a_stated_sample_holds_the_best_and_all_the_worst():
    cards, sampling = sample([Card(str(number), [], cider=float(number)) for number in range(10_000)], 200)
    scores = [card.cider for card in cards]
    assert (len(set(scores)), scores[0], scores[-50:]) == (200, 9999, list(range(49, -1, -1)))
    assert sampling.startswith("200 of 10,000 videos are shown")


@pytest.mark.slow
def test_the_least_confident_videos_can_be_put_first(browser, tmp_path):
    two = [("One.", (0, 0.5)), ("Two.", (0.5, 1))]
    confidences = {"a": (0.5, 0.6), "b": (0.9, 0.0), "c": (), "d": (None, 0.3)}
    cards = [Card(name, two, 10, confidences=each) for name, each in confidences.items()]
    (tmp_path / "report.html").write_text(render(Report("vlm", cards, {}, {}, {})))
    find = open_page(browser, tmp_path / "report.html")
    Select(find("#order")[0]).select_by_visible_text("Least confident first")
    assert shown(find) == ["b", "d", "a", "c"]
    assert [each.text.split() for each in find(".about")[:2]] == [
        ["0:00–0:05", "confidence", "0.90"],
        ["0:05–0:10", "low", "confidence", "0.00"],
    ]


def test_a_sample_without_scores_keeps_the_least_confident():
    cards = [Card(f"v{number}", [("One.", (0, 1))], confidences=[number * 7 % 100 / 100]) for number in range(100)]
    chosen, note = sample(cards, 12)
    assert [card.least_confidence for card in chosen[-3:]] == [0.02, 0.01, 0]
    assert "the 3 with the lowest confidence" in note


def picture(side=90, kilobytes=None):
    buffer = io.BytesIO()
    Image.new("RGB", (side * 16 // 9, side), "teal").save(buffer, "webp")
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode().ljust(1000 * (kilobytes or 0), "A")


def seen_in(count):
    """An insight of four frames for each of so many sentences."""
    return json.dumps({"seen": [round((at + 0.5) / (4 * count), 6) for at in range(4 * count)]})


def with_pictures(card, frame, most_per_sentence=None):
    frames = dict.fromkeys(card.frame_places(most_per_sentence), frame)
    return replace(card, thumbnails=dict.fromkeys(STRIP, picture()), frames=frames)


def long_card(count=40):
    sentences = [(f"Sentence {at}.", (at / count, (at + 1) / count)) for at in range(count)]
    card = Card("a_very_long_name_" * 4, sentences, 600, cider=1, confidences=[0.5] * count, factuality=80)
    provenance = "corrected by a person, revision 2; the rest by some maker's model with a long name"
    return replace(card, provenance=provenance, insight_json=seen_in(count))


def places_by_sentence(page):
    return {
        int(re.search(r"Sentence (\d+)", row)[1]): list(map(float, re.findall(r'data-place="([^"]*)"', row)))
        for row in re.findall(r"<li .*?</li>", page, re.S)
    }


def test_each_sentence_has_all_the_frames_that_the_model_saw_even_after_a_correction():
    card = with_pictures(long_card(), picture())
    page = render(Report("vlm", [card], {}, {}, {}))
    places = places_by_sentence(page)
    assert {number: [int(place * 40) for place in own] for number, own in places.items()} == {
        number: [number] * 4 for number in range(40)
    }
    corrected = reworded(page, {card.id: Card(card.id, card.sentences[1:], 600)})
    del places[0]
    assert (places_by_sentence(corrected), "Sentence 0." in corrected) == (places, False)


def test_a_long_videos_last_sentence_has_frames_that_are_larger_than_thumbnails(fresh, server):
    write_video(fresh / "long.mp4", range(120), rate=2, size=(320, 200))
    (fresh / "spans.csv").write_text("video,start,end\n" + "".join(f"long,{at},{at + 10}\n" for at in range(0, 60, 10)))
    flags = ("--config", "pipeline.yaml", "--segments", "spans.csv", "--set=features.rate=0.1", *server.flags)
    assert fresh.pipeline("caption", "long.mp4", *flags).status == 0
    rows = re.findall(r"<li .*?</li>", (fresh / "captions/report.html").read_text(), re.S)
    frames = [re.findall(r'alt="0:(\d+)"[^>]*base64,([^"]*)"', row) for row in rows]
    assert [[int(time) // 10 for time, _ in own] for own in frames] == [[number] * 4 for number in range(6)]
    assert Image.open(io.BytesIO(base64.b64decode(frames[-1][-1][1]))).size == (320, 200)
    again = fresh.pipeline("caption", "long.mp4", *flags, "--set=report.videos=50")
    assert ("report: done" in again.err, "report frames:" in again.err) == (True, False)


@pytest.mark.parametrize(
    ("videos", "sentences", "level", "all_shown"),
    [(200, 1, 0, True), (100, 5, 1, True), (1, 1000, 2, True), (100, 40, 3, True), (200, 300, 3, False)],
)
def test_the_page_keeps_to_its_size_with_smaller_frames_then_fewer_and_then_fewer_videos(
    videos, sentences, level, all_shown
):
    card = long_card(sentences)
    cards, note = sample([replace(card, id=str(number)) for number in range(videos)], 200)
    detail = detail_for(cards, 200)
    assert (DETAILS.index(detail), len(cards) == videos, f"of {videos}" in note) == (level, all_shown, not all_shown)
    assert ("only one of the frames" in note_on_frames(cards, detail)) == (level >= 2)
    one = with_pictures(cards[0], picture(kilobytes=detail.kilobytes), detail.most_per_sentence)
    page = render(Report("vlm", [one], {}, {}, {}))
    assert all(places_by_sentence(page).values())
    assert len(cards) * (page.index("</article>") - page.index("<article")) < 1000 * BUDGET_KILOBYTES


def test_times_are_a_players_and_a_short_sentence_has_its_length():
    card = Card("a", [("One.", (0, 0.04)), ("Two.", (0.04, 1))], 10, start=60)
    page = render(Report("vlm", [card], {}, {}, {}))
    assert re.findall(r'class="about"><b>(.*?)</b>', page) == ["1:00, for 0.4 s", "1:00–1:10"]


def test_the_page_of_an_earlier_release_is_reworded_too():
    old = '<article data-id="a"><p class="searched">Ann.</p><ol class="moments"><li>Ann.</li></ol></article>'
    page = reworded(old, {"a": Card("a", [("Someone.", (0, 1))])})
    assert ("Ann" in page, page.count("Someone.")) == (False, 1)


def camera_page(folder):
    """A report of two videos, of which the first has everything that `caption` can write, late in its 20 sentences."""
    texts = [f"Sentence {at}." for at in range(20)]
    gate = Caption("gate", duration=200, model="vlm", file="gate.mp4").with_sentences(texts, confidences=[0.75] * 20)
    gate = replace(
        gate,
        speech=tuple((f"Amelia’s line {at}", at, at + 1) for at in range(150)),
        screen_text=(ScreenText("Café Olympia", 190, 200),),
        observations=(Observation(180, 190, (("Is there a car?", "yes", 0.9),), objects=(("people", 2),)),),
        written_paragraph="A quiet morning.",
        camera="north",
        clock_start=ClockStart("2026-03-14T09:12:00", "name"),
    )
    yard = Caption("yard", duration=10, observations=(Observation(0, 10, (("Is there a car?", "no", 0.1),)),))
    cards = [replace(card_for(gate), insight_json=seen_in(20)), card_for(yard.with_sentences(["A wall."]))]
    page = render(Report("vlm", [with_pictures(card, picture(360)) for card in cards], {"captions": 3}, {}, {}))
    (folder / "report.html").write_text(page)
    return folder / "report.html"


def test_a_correction_reaches_the_on_screen_text_and_the_answers(tmp_path):
    page = camera_page(tmp_path).read_text()
    corrected = reworded(page, {"gate": Card("gate", [("Sentence 0.", (0, 1))], 200)})
    words = ("Olympia", "Amelia", "quiet", "90% yes", "2026-03-14 09:15:00")
    assert [(word in page, word in corrected) for word in words] == [(True, False)] * len(words)


@pytest.mark.slow
def test_search_finds_on_screen_text_speech_answers_and_the_paragraph(any_browser, tmp_path):
    find = open_page(any_browser, camera_page(tmp_path))

    def search(words):
        find("#search")[0].clear()
        find("#search")[0].send_keys(words)
        return shown(find)

    for words in ("cafe olympia", "quiet morning", "gate.mp4", "north", "09:15", "people", "car"):
        assert search(words) == ["gate"], words
    (row,) = find("article:not([hidden]) li:not([hidden])")
    assert row.get_property("innerText").split() == [
        *("3:00–3:10", "2026-03-14", "09:15:00", "confidence", "0.75", "Sentence", "18."),
        *("Is", "there", "a", "car?", "yes", "(90%", "yes)", "people", "2"),
    ]
    assert search("amelia's 149") == ["gate"]
    assert [cue.get_property("textContent") for cue in find(".speech p:not([hidden])")] == ["2:29 Amelia’s line 149"]
    assert (search("zebra"), find("#nothing")[0].is_displayed()) == ([], True)


@pytest.mark.slow
@pytest.mark.parametrize("screen", [(1366, 650), (390, 720), (844, 390)], ids=str)
def test_on_any_screen_the_last_sentence_is_reached_and_its_frames_enlarge(any_browser, screen, tmp_path):
    def is_in_sight(element):
        box = any_browser.execute_script("return arguments[0].getBoundingClientRect().toJSON()", element)
        return box["left"] >= 0 and box["right"] <= screen[0] and box["top"] >= 0 and box["bottom"] <= screen[1] + 1

    def press(key):
        webdriver.ActionChains(any_browser).send_keys(key).perform()

    set_screen(any_browser, *screen)
    find = open_page(any_browser, camera_page(tmp_path))
    assert any_browser.execute_script("return document.documentElement.scrollWidth") <= screen[0]
    assert find("#search")[0].rect["width"] > 300
    assert find(".more")[0].get_property("textContent") == "Show all 20"
    find(".stretches i")[19].click()
    sentence = any_browser.switch_to.active_element
    assert (sentence.text, is_in_sight(sentence)) == ("Sentence 19.", True)

    frame = find("figure", find("li")[19])[0]
    any_browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", frame)
    frame.click()
    (large,) = find("#picture img")
    assert large.rect["width"] > 2.5 * frame.rect["width"]
    assert all(map(is_in_sight, [large, *find("dialog button"), *find("#caption")]))
    assert find("dialog p")[0].text == "gate at 3:11, frame 77 of 80\nSentence 19."
    press(Keys.ARROW_LEFT)
    assert find("dialog p")[0].text == "gate at 3:09, frame 76 of 80\nSentence 18."
    press(Keys.ESCAPE)
    assert not find("dialog")[0].is_displayed()
    press(Keys.ENTER)
    assert find("dialog")[0].is_displayed()


@pytest.mark.slow
def test_it_fits_a_phone_shows_what_shift_tab_reaches_and_keeps_its_order_after_back(browser, tmp_path):
    cards = [replace(long_card(6), id=f"{'long_name_' * 5}{at}", cider=at) for at in range(12)]
    (tmp_path / "a.html").write_text(render(Report("vlm", cards, {"captions": 3}, {}, {})))
    phone = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        find = open_page(browser, tmp_path / "a.html")
        assert (
            browser.execute_script(
                "return Math.max(...[...document.querySelectorAll('html, article')].map(each => each.scrollWidth))"
            )
            <= 360
        )
        browser.execute_script("arguments[0].focus()", find(".sentence")[-1])
        for _ in range(40):
            webdriver.ActionChains(browser).key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
            focused, controls = browser.switch_to.active_element.rect, find("#controls")[0].rect
            assert focused["y"] >= controls["y"] + controls["height"]
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    Select(find("#order")[0]).select_by_value("doubtful")
    find("#search")[0].send_keys("name_1")
    before = shown(find)
    browser.get("about:blank")
    browser.back()
    browser.refresh()
    assert (len(before), sorted(shown(find)), find("#order")[0].get_property("value")) == (
        3,
        sorted(before),
        "doubtful",
    )
