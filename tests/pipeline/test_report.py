"""report.html, in a real browser."""

import json
import re
from dataclasses import replace

import h5py
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from support.browser import offline_chromium
from support.projects import SPLITS

from videoprose.eval.report.content import Card, Report, sample
from videoprose.eval.report.page import render, reworded
from videoprose.pipeline.outputs.triplet_marks import with_triplets

MARKUP = '</script><img src=x onerror="document.title=1">{{ 7 * 7 }} &amp; \'"'


@pytest.fixture(scope="module")
def browser():
    with offline_chromium("--window-size=1200,2400") as driver:
        yield driver


def open_page(browser, path):
    """Returns a function that finds elements."""
    browser.get(path.as_uri())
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
    assert [len(find(part, card)) for part in (".anchors .start", ".singled-out img")] == [2, 2]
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
    assert "4 of 12 are shown" in find("body")[0].text


@pytest.mark.slow
def test_names_captions_and_reasons_stay_text(browser, tmp_path):
    steps = [
        {"word": MARKUP, "groups": [{"weight": 100, "words": [100] * number, "frames": [100]}]} for number in (0, 1)
    ]
    card = Card(MARKUP, [(MARKUP, (0, 1))], 5, [MARKUP], 1.0, json.dumps({"steps": steps}))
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
        ".references p",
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
    assert sampling.startswith("200 of 10,000 are shown")


@pytest.mark.slow
def test_the_least_confident_videos_can_be_put_first(browser, tmp_path):
    two = [("One.", (0, 0.5)), ("Two.", (0.5, 1))]
    confidences = {"a": (0.5, 0.6), "b": (0.9, 0.0), "c": (), "d": (None, 0.3)}
    cards = [Card(name, two, 10, confidences=each) for name, each in confidences.items()]
    (tmp_path / "report.html").write_text(render(Report("vlm", cards, {}, {}, {})))
    find = open_page(browser, tmp_path / "report.html")
    Select(find("#order")[0]).select_by_visible_text("Least confident first")
    assert shown(find) == ["b", "d", "a", "c"]
    assert find(".sentence")[0].get_attribute("title") == "0:00 to 0:05, confidence 0.90"


def test_a_sample_without_scores_keeps_the_least_confident():
    cards = [Card(f"v{number}", [("One.", (0, 1))], confidences=[number * 7 % 100 / 100]) for number in range(100)]
    chosen, note = sample(cards, 12)
    assert [card.least_confidence for card in chosen[-3:]] == [0.02, 0.01, 0]
    assert "the 3 with the lowest confidence" in note


def long_card(count=40):
    sentences = [(f"Sentence {at}.", (at / count, (at + 1) / count)) for at in range(count)]
    card = Card("a_very_long_name_" * 4, sentences, 600, cider=1, confidences=[0.5] * count, factuality=80)
    card = replace(
        card, provenance="corrected by a person, revision 2; the rest by some maker's model with a long name"
    )
    places = [*card.pictured_places(), *card.sentence_places()]
    return replace(card, pictures={place: f"data:image/svg+xml,{place}" for place in places})


def test_each_sentence_has_a_frame_of_its_own_stretch_even_after_a_correction():
    def frames(page):
        return [
            (float(place), int(number))
            for place, number in re.findall(r'<li [^>]*><img [^>]*data-place="([^"]*)".*?Sentence (\d+)', page)
        ]

    card = long_card()
    page = render(Report("vlm", [card], {}, {}, {}))
    assert [int(place * 40) for place, _ in frames(page)] == [number for _, number in frames(page)] == list(range(40))
    corrected = reworded(page, {card.id: replace(card, sentences=card.sentences[1:], pictures={})})
    assert (frames(corrected), "Sentence 0." in corrected) == (frames(page)[1:], False)


@pytest.mark.slow
def test_it_fits_a_phone_shows_what_shift_tab_reaches_and_keeps_its_order_after_back(browser, tmp_path):
    cards = [replace(long_card(6), id=f"{'long_name_' * 5}{at}", cider=at, pictures={}) for at in range(12)]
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
