"""The features stage's step for on-screen text, which it reads in the frames that the model is shown."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from itertools import pairwise

from videoprose.extract.sampling import middles
from videoprose.extract.video import Pixels
from videoprose.models.screen_text import ScreenReader
from videoprose.pipeline.engine.executors.job import Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.families.base import Corpus, FrameWorker, SegmentStep
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import ScreenText, Segment

VERSION = 1  # raised when the same frames would give other words
FRAMES = 4  # of a segment whose model is shown none
SAME_TEXT = 0.97  # one page is read a little differently from frame to frame


class ScreenReading(SegmentStep):
    fields = frozenset({"pages"})

    def __init__(self, corpus: Corpus) -> None:
        segments = (each for video in corpus.videos if video.info for each in corpus.segments_of(video))
        super().__init__(corpus.folder / f"screen_text/{VERSION}.jsonl", map(_with_frames, segments))
        self._make_worker = partial(ReadingWorker, corpus.frames)

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        return Job("screen text", self._make_worker, most_in_process=40, chunk_size=8), pending

    def texts(self) -> dict[str, tuple[ScreenText, ...]]:
        """By video. A frame's words last from halfway after the frame before to halfway to the next."""
        found: dict[str, list[ScreenText]] = {each.video.id: [] for each in self.items.values()}
        for name, record in self.results().items():
            segment = self.items[name]
            clock, times = segment.video.info.start if segment.video.info else 0, segment.frames
            edges = [segment.start, *(sum(pair) / 2 for pair in pairwise(times)), segment.end or 0]
            # Rounded inwards, or a page would count for the next segment too.
            spans = [(math.ceil(1000 * (clock + a)) / 1000, int(1000 * (clock + b)) / 1000) for a, b in pairwise(edges)]
            found[segment.video.id] += (
                ScreenText(text, *span, card) for (text, card), span in zip(record["pages"], spans, strict=True)
            )
        return {video: _joined(each for each in texts if each.text) for video, texts in found.items()}


class ReadingWorker(FrameWorker):
    def __init__(self, store: FrameStore, resources: Resources) -> None:
        super().__init__(store)
        self._screen = ScreenReader(resources.threads)

    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]:
        return [{"pages": list(map(self._screen.read, some))} for some in frames]


def _with_frames(segment: Segment) -> Segment:
    end = segment.end or segment.video.duration or 0
    return segment if segment.frames else replace(segment, end=end, frames=middles(segment.start, end, FRAMES))


def _joined(texts: Iterable[ScreenText]) -> tuple[ScreenText, ...]:
    kept: list[ScreenText] = []
    for each in texts:
        if kept and each.start < kept[-1].end + 0.01 and _is_same(kept[-1].text, each.text):
            kept[-1] = kept[-1]._replace(end=each.end)
        else:
            kept.append(each)
    return tuple(kept)


def _is_same(first: str, second: str) -> bool:
    digits = [list(filter(str.isdigit, each)) for each in (first, second)]
    return first == second or (digits[0] == digits[1] and SequenceMatcher(None, first, second).ratio() >= SAME_TEXT)
