"""OCR: the text on screen, read in the frames that the model is shown."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise

from videoprose.extract.sampling import middles
from videoprose.models.screen_text import ScreenReader
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import ScreenText, Segment
from videoprose.pipeline.ops.processing import Frames, segment_op, with_frames

# It keeps its name when reading improves, since a model that is told other words would have to caption again.
JOURNAL = "screen_text/1.jsonl"
UNREADABLE = (
    "shows text that can't be read: it is too blurred, or in another script than Latin, Chinese or Japanese, "
    "such as Cyrillic or Arabic"
)
FRAMES = 4  # of a segment whose model is shown none
SAME_TEXT = 0.97  # one page is read a little differently from frame to frame


def read_screen_text(run: Run, corpus: Corpus) -> Corpus:
    """With --read-text, add each video's text on screen, with its times."""
    if not corpus.config.screen_text.read:
        return corpus
    op = segment_op(
        "screen text",
        corpus.folder / JOURNAL,
        with_frames(corpus.frame_store, read_frames),
        needs=Needs("ocr", chunk_size=8, ray_above=40),
        fields=frozenset({"pages"}),
    )
    segments = [_with_frames(segment) for segment in corpus.all_segments() if segment.video.info]
    results = run.map(op, segments)
    found: dict[str, list[ScreenText]] = {segment.video.id: [] for segment in segments}
    for segment, record in results.done:
        found[segment.video.id] += _timed(segment, record["pages"])
    texts = {video: _joined(page for page in pages if page.text) for video, pages in found.items()}
    return replace(corpus, screen_texts=texts).without(results.incomplete)


def read_frames(worker: Worker, _: Sequence[Segment], frames: Sequence[Frames]) -> list[Record]:
    reader = worker.load(ScreenReader, worker.device.threads)
    records: list[Record] = []
    for of_segment in frames:
        pages = [reader.read(frame) for frame in of_segment]
        warning = UNREADABLE if any(page.has_unreadable_text for page in pages) else None
        records.append({"pages": [(page.text, page.is_title_card) for page in pages], "warning": warning})
    return records


def _timed(segment: Segment, pages: Sequence[tuple[str, bool]]) -> list[ScreenText]:
    """Give each frame's text a span, from halfway after the frame before to halfway to the next."""
    clock = segment.video.info.start if segment.video.info else 0
    edges = [segment.start, *(sum(pair) / 2 for pair in pairwise(segment.frame_times)), segment.end or 0]
    # Rounded inwards, or a page would count for the next segment too.
    spans = [(math.ceil(1000 * (clock + a)) / 1000, int(1000 * (clock + b)) / 1000) for a, b in pairwise(edges)]
    return [ScreenText(text, *span, is_title) for (text, is_title), span in zip(pages, spans, strict=True)]


def _with_frames(segment: Segment) -> Segment:
    end = segment.end or segment.video.duration or 0
    return (
        segment if segment.frame_times else replace(segment, end=end, frame_times=middles(segment.start, end, FRAMES))
    )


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
