"""What is searched and reviewed: the stretch of a video that a sentence covers, with its words."""

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import Caption, Sentence, Span

FRAMES = 4  # whose embeddings are averaged
SAME_SECONDS = 1


class Moment(NamedTuple):
    timestamp: Span | None
    sentence: Sentence | None  # None for speech or on-screen text that no sentence has to itself
    speech: str = ""
    segment: Segment | None = None  # None where there are no frames to look at
    screen_text: str = ""


def moments_of(caption: Caption) -> list[Moment]:
    if (spans := caption.timestamps) is None:
        return [Moment(None, each) for each in caption.timed_sentences]
    spoken, alone = defaultdict(list), []
    for words, start, end in caption.speech or ():
        at = bisect_right(spans, middle := (start + end) / 2, key=lambda span: span[0]) - 1
        if at >= 0 and middle < spans[at][1]:
            spoken[at].append(words)
        else:
            alone.append(Moment((start, end), None, words))
    shown: dict[int, str] = {}
    for words, start, end, _ in caption.screen_text or ():
        at = bisect_right(spans, (start + end) / 2, key=lambda span: span[0]) - 1
        if at >= 0 and max(abs(start - spans[at][0]), abs(end - spans[at][1])) < SAME_SECONDS and at not in shown:
            shown[at] = words
        else:  # so that it is found at its own time
            alone.append(Moment((start, end), None, screen_text=words))
    written = enumerate(zip(spans, caption.timed_sentences, strict=True))
    return [
        Moment(span, each, " ".join(spoken[at]), _segment(caption, span), shown.get(at, ""))
        for at, (span, each) in written
    ] + alone


def _segment(caption: Caption, span: Span) -> Segment | None:
    if not (caption.fingerprint and caption.duration):
        return None
    start, end = (round(min(max(time - caption.start, 0), caption.duration), 3) for time in span)
    frames = tuple(round(start + (end - start) * (part + 0.5) / FRAMES, 3) for part in range(FRAMES))
    return Segment(Video(caption.id, caption.fingerprint), start, end, frames)
