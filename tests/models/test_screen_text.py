from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from videoprose.models.reading_order import Line, in_reading_order
from videoprose.models.screen_text import ScreenReader

DEJAVU = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")  # which has Cyrillic, Greek, Hebrew and Arabic
NOTO = Path("/usr/share/fonts/truetype/noto")


def page(layout):
    """Lines from a drawing of a page, in which two spaces or more part them."""
    lines = []
    for row, text in enumerate(layout.strip("\n").split("\n")):
        for words in filter(None, map(str.strip, text.split("  "))):
            left = text.index(words)
            lines.append(Line(words, 10 * left, 30 * row, 10 * (left + len(words)), 30 * row + 20))
    return lines[::-1]


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("Title\n\nleft one    right one\nleft two    right two", "Title/left one/left two/right one/right two"),
        (
            "A title across both columns\naa aa       bb bb\ncc cc       dd dd",
            "A title across both columns/aa aa/cc cc/bb bb/dd dd",
        ),
        ("aa    bb    cc\ndd    ee    ff\ngg", "aa/dd/gg/bb/ee/cc/ff"),
        ("aa aa    bb bb\ncc cc    dd dd\n\n\n\nfoot", "aa aa/cc cc/bb bb/dd dd/foot"),
        ("aa aa    bb bb\ncc cc    dd dd\nthe last line is long", "aa aa/cc cc/bb bb/dd dd/the last line is long"),
        ("Tea       2.50\nCoffee    3.10\nCake      4.00", "Tea/2.50/Coffee/3.10/Cake/4.00"),
        ("A point\n    under it\nAnother", "A point/under it/Another"),
    ],
)
def test_columns_are_read_down_and_tables_across(layout, expected):
    assert "/".join(line.text for line in in_reading_order(page(layout))) == expected


@pytest.fixture(scope="module")
def reader():
    return ScreenReader(1)


@pytest.mark.skipif(not DEJAVU.exists(), reason="needs DejaVu Sans")
@pytest.mark.parametrize(
    "foreign", ["Касса работает до вечера", "Το τρένο φεύγει αργά", "הקופה פתוחה עד הערב", "جدول القطارات اليوم", ""]
)
def test_a_script_that_cannot_be_read_is_reported_and_not_garbled(reader, foreign):
    image = Image.new("RGB", (640, 320), "white")
    for top, text in ((40, "Opening hours"), (160, foreign)):
        ImageDraw.Draw(image).text((40, top), text, "black", ImageFont.truetype(DEJAVU, 30))
    found = reader.read(np.array(image))
    assert (found.text, found.has_unreadable_text) == ("Opening hours", bool(foreign))


@pytest.mark.parametrize(("script", "text"), [("Thai", "ห้องขายตั๋วเปิดถึงตอนเย็น"), ("Devanagari", "टिकट घर शाम तक खुला है")])
def test_a_script_with_stacked_marks_is_reported(reader, script, text):
    font = NOTO / f"NotoSans{script}-Regular.ttf"
    if not font.exists():
        pytest.skip(f"needs {font.name}")
    image = Image.new("RGB", (640, 320), "white")
    ImageDraw.Draw(image).text((40, 120), text, "black", ImageFont.truetype(font, 30))
    assert reader.read(np.array(image)) == ("", False, True)
