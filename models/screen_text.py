"""Reading the text that a frame shows, with RapidOCR. Its models know Latin letters, Chinese and Japanese."""

import os
import re
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from videoprose.common.arrays import Pixels
from videoprose.common.errors import missing_extra
from videoprose.models.reading_order import Line, in_reading_order
from videoprose.models.series import Series

LEAST_SCORE = 0.8
MOST_CHARACTERS = 2000  # of a frame
DETECTION_SIDE = 320  # the shorter one, at which lines are looked for. They are read at the frame's own size
CELL, CELL_CHANGE = 8, 12  # pixels a side, and levels of grey
CARD_WORDS, CARD_HEIGHT, CARD_PLAINNESS = 8, 0.05, 0.6
# What is surely a line of text: its detection's score, its height in pixels, and its width in heights.
SURE_SCORE, SURE_HEIGHT, SURE_LENGTH = 0.7, 16, 2.0
LONG_LINE = 4.5  # one of so many heights needs no such score, which Thai's stacked marks lower
FEWEST_CHARACTERS = 0.6  # for each height of a line's width. Letters that the model lacks are left out in silence

# Such as "CAM 2  2024-05-06 Mon 10:42:07 PM".
_CLOCK = re.compile(r"\d\d?:\d\d:\d\d|^\W*\d\d?:\d\d\W*(?:[ap]m)?$|^\W*\d+([-/.])\d\d?\1\d+\W*\w{0,3}$", re.I)
_GREEK_WORD = re.compile("[α-ω]{3}")  # the model has some Greek letters, for formulas, and makes nonsense of words


class Page(NamedTuple):
    text: str  # its lines, in reading order
    is_title_card: bool  # a few large words amid a plain picture
    has_unreadable_text: bool


class _LastFrame(NamedTuple):
    cells: Series
    is_watched: Series  # which of the cells are no clock's
    page: Page


class ScreenReader:
    def __init__(self, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to its maker as soon as it is loaded
        with missing_extra("text"):
            import onnxruntime  # noqa: F401
            from rapidocr import RapidOCR
        settings = {
            "Global.log_level": "critical",
            "Global.use_cls": False,
            "Global.text_score": LEAST_SCORE,
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            "Rec.rec_batch_num": 1,
            "Det.limit_type": "min",
            "Det.limit_side_len": DETECTION_SIDE,
        }
        self._engine: Any = RapidOCR(params=settings)
        self._last: _LastFrame | None = None

    def read(self, frame: Pixels) -> Page:
        """Read a frame, unless it differs from the last one only in a clock."""
        cells = np.asarray(Image.fromarray(frame).convert("L").reduce(CELL), np.int16)
        if self._last and self._last.cells.shape == cells.shape:
            has_changed = np.abs(cells - self._last.cells) > CELL_CHANGE
            if not has_changed[self._last.is_watched].any():
                return self._last.page
        found, has_unreadable_text = self._recognise(frame)
        is_watched, lines = np.ones(cells.shape, bool), []
        for line in found:
            if _CLOCK.search(line.text):
                left, top, right, bottom = (int(edge) // CELL for edge in line[1:])
                is_watched[top : bottom + 1, left : right + 1] = False
            elif sum(map(str.isalnum, line.text)) > 1:
                lines.append(line)
        text = "\n".join(line.text for line in in_reading_order(lines))
        page = Page(text[:MOST_CHARACTERS], _is_title_card(lines, cells, len(frame)), has_unreadable_text)
        self._last = _LastFrame(cells, is_watched, page)
        return page

    def _recognise(self, frame: Pixels) -> tuple[list[Line], bool]:
        """Return the lines that were read, and whether there is one that could not be."""
        # The engine's steps are called one by one, since its result has no trace of the lines that it gave up on.
        image = np.ascontiguousarray(frame[..., ::-1])
        resized, resizing = self._engine.preprocess_img(image)
        detected, turned, recognised, crops = self._engine.run_ocr_steps(resized, resizing)
        if recognised.txts is None:
            return [], False
        garbled = set()
        for crop, sureness, text, score in zip(crops, detected.scores, recognised.txts, recognised.scores, strict=True):
            height, width = crop.shape[:2]
            shortest = SURE_LENGTH if sureness >= SURE_SCORE else LONG_LINE
            is_surely_text = height >= SURE_HEIGHT and width >= shortest * height
            has_holes = len("".join(text.split())) < FEWEST_CHARACTERS * width / height
            if is_surely_text and (score < LEAST_SCORE or has_holes or _GREEK_WORD.search(text)):
                garbled.add(text)
        result = self._engine.build_final_output(image, detected, turned, recognised, crops, resizing)
        if not getattr(result, "txts", None):
            return [], bool(garbled)
        read = zip(result.txts, result.boxes, strict=True)
        lines = [Line(text.strip(), *corners.min(0), *corners.max(0)) for text, corners in read if text not in garbled]
        return lines, bool(garbled)


def _is_title_card(lines: list[Line], cells: Series, frame_height: int) -> bool:
    if not 0 < sum(len(line.text.split()) for line in lines) <= CARD_WORDS:
        return False
    largest = max(lines, key=lambda line: line.height)
    is_large = largest.height / frame_height >= CARD_HEIGHT
    is_central = 0.25 < (largest.top + largest.bottom) / 2 / frame_height < 0.75
    plainness = (np.abs(cells - np.median(cells)) < CELL_CHANGE).mean()
    return bool(is_large and is_central and plainness >= CARD_PLAINNESS)
