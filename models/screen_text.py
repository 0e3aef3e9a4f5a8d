"""The words that a frame shows, by RapidOCR."""

import os
import re
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from videoprose.common.arrays import Pixels
from videoprose.common.errors import missing_extra

LEAST_SCORE = 0.8
MOST_CHARACTERS = 2000  # of a frame
SEARCHED_SIDE = 320  # the shorter one, at which lines are looked for. They are read at the frame's own size
CELL, CELL_CHANGE = 8, 12  # pixels a side, and levels of grey
CARD_WORDS, CARD_HEIGHT, CARD_PLAINNESS = 8, 0.05, 0.6

# Such as "CAM 2  2024-05-06 Mon 10:42:07 PM".
_CLOCK = re.compile(r"\d\d?:\d\d:\d\d|^\W*\d\d?:\d\d\W*(?:[ap]m)?$|^\W*\d+([-/.])\d\d?\1\d+\W*\w{0,3}$", re.I)


class Page(NamedTuple):
    text: str  # a line for each, from the top
    is_title_card: bool  # a few large words amid a plain picture


class ScreenReader:
    def __init__(self, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to its maker as soon as it is loaded
        with missing_extra("text"):
            import onnxruntime  # noqa: F401
            from rapidocr import RapidOCR
        settings = {"Global.log_level": "critical", "Global.use_cls": False, "Global.text_score": LEAST_SCORE}
        settings |= {"EngineConfig.onnxruntime.intra_op_num_threads": threads, "Rec.rec_batch_num": 1}
        self._engine: Any = RapidOCR(params=settings | {"Det.limit_type": "min", "Det.limit_side_len": SEARCHED_SIDE})
        self._last: tuple[Any, Any, Page] | None = None  # a frame's cells, which of them are no clock's, and its page

    def read(self, frame: Pixels) -> Page:
        """A frame that differs from the last one only in a clock isn't read again."""
        cells = np.asarray(Image.fromarray(frame).convert("L").reduce(CELL), np.int16)
        if self._last and self._last[0].shape == cells.shape:
            before, watched, page = self._last
            if not (np.abs(cells - before)[watched] > CELL_CHANGE).any():
                return page
        found, watched, lines = self._engine(np.ascontiguousarray(frame[..., ::-1])), np.ones(cells.shape, bool), []
        for text, corners in zip(found.txts, found.boxes, strict=True) if getattr(found, "txts", None) else ():
            (left, top), (right, bottom) = corners.min(0), corners.max(0)
            if _CLOCK.search(text):
                watched[int(top) // CELL : int(bottom) // CELL + 1, int(left) // CELL : int(right) // CELL + 1] = False
            elif sum(map(str.isalnum, text)) > 1:
                lines.append((text.strip(), top / len(frame), bottom / len(frame)))
        page = Page("\n".join(text for text, _, _ in lines)[:MOST_CHARACTERS], _is_title_card(lines, cells))
        self._last = cells, watched, page
        return page


def _is_title_card(lines: list[tuple[str, float, float]], cells: Any) -> bool:
    if not 0 < sum(len(text.split()) for text, _, _ in lines) <= CARD_WORDS:
        return False
    _, top, bottom = max(lines, key=lambda line: line[2] - line[1])
    plainness = (np.abs(cells - np.median(cells)) < CELL_CHANGE).mean()
    return bool(bottom - top >= CARD_HEIGHT and 0.25 < (top + bottom) / 2 < 0.75 and plainness >= CARD_PLAINNESS)
