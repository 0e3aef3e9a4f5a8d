"""A still camera's tracks and zones, and a day's timeline."""

import pytest
from selenium.webdriver import Keys
from support.review_folder import DOOR

from videoprose.pipeline.inputs.zones import read_zones
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.settings.last_run import LastRun

pytestmark = pytest.mark.slow


def place_in(page, inner, outer):
    """Return the left and right of one element, in shares of another's width."""
    inner, outer = page[inner].rect, page[outer].rect
    return [(inner["x"] + offset - outer["x"]) / outer["width"] for offset in (0, inner["width"])]


def test_tracks_are_drawn_on_the_video_and_counted(page):
    page.open(DOOR)
    assert (page.all(".box"), page.texts(".sentence .count")) == ([], ["1 person"])
    page.pause_at(4)
    page.shows(".controls .clock", "09:00:04")
    assert place_in(page, ".box", "video") == pytest.approx([0.3, 0.5], abs=0.01)
    assert page["video"].size["width"] / page["video"].size["height"] == pytest.approx(128 / 96, abs=0.02)
    page.press("t")
    page.lacks(".box")
    page.show_details()
    page.says(".counts", "people 1 track, at most 1 at once")


def test_a_drawn_zone_is_saved_where_caption_reads_it_and_is_not_counted_yet(page, folder):
    def saved():
        path = LastRun.read(folder.out / WORK_FOLDER).settings.get("objects.zones")
        zones = read_zones(path, "utf-8") if path else []
        return {name: [number for corner in corners for number in corner] for name, corners in zones}

    page.open(DOOR)
    page.click(".controls [data-command=zone]")
    page.type("[name=name]", "door", Keys.ENTER)
    page.says(".editor .problem", "Draw the zone")
    page.drag(".overlay", (0.1, 0.5), (0.4, 0.9))
    page.press(Keys.ENTER)
    page.done("Added the zone “door”")
    page.press("z")
    for corner in [(0.5, 0.5), (0.9, 0.5), (0.7, 0.9)]:
        page.click_at(".overlay", corner)
    page.press("no", Keys.ENTER)
    page.done("Added the zone “no”")
    assert saved() == {
        "door": pytest.approx([0.1, 0.5, 0.4, 0.5, 0.4, 0.9, 0.1, 0.9], abs=0.01),
        "no": pytest.approx([0.5, 0.5, 0.9, 0.5, 0.7, 0.9], abs=0.01),
    }
    page.show_details()
    page.shows(".counts .zone span", "occupied for 2 s", "occupied for 0 s")
    page.says(".stale p", "don't reflect these zones yet")
    assert page.texts(".stale code")[0].startswith("pipeline caption ")
    page.click(".counts .zone button")
    page.done("Deleted the zone “door”")
    for notice, names in [
        ("Deleted", ["no", "door"]),
        ("Added the zone “no”", ["door"]),
        ("Added the zone “door”", []),
    ]:
        page.press("u")
        page.done(f"Undone: {notice}")
        assert list(saved()) == names
    page.lacks(".stale")


def test_a_days_timeline_has_each_cameras_recordings(page):
    page.click("[data-list=days]")
    page.shows(".day .camera", "lobby", "yard")
    assert page.value(".day-picker input") == "2026-03-14"
    assert place_in(page, ".recording", ".day .row")[0] == pytest.approx(9 / 24, abs=0.005)
    assert place_in(page, ".row:last-of-type .event", ".day .row")[0] == pytest.approx(0.5 / 24, abs=0.005)
    page.click(".hours button:nth-child(10)")
    page.shows(".count, .hours button", "1 recording", "09:00")
    page.click(".recording")
    page.shows(".title-bar h2", DOOR)
    page.show_list()
    page.click(".day-picker button")
    page.shows(".count, .day .camera", "1 recording", "yard")
