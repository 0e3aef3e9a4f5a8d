"""What is searched and reviewed: the stretch of a video that a sentence covers, with its words."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from videoprose.common.spans import Span
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import Caption, Sentence, as_tuples

FRAMES = 4  # whose embeddings are averaged
SAME_SECONDS = 1
REJECTED_LABEL = "(rejected) "


class Moment(NamedTuple):
    timestamp: Span | None
    sentence: Sentence | None  # None for speech or on-screen text that no sentence has to itself
    speech: str = ""
    segment: Segment | None = None  # None where there are no frames to look at
    screen_text: str = ""

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> "Moment":
        timestamp, sentence, speech, screen_text = record
        return cls(as_tuples(timestamp), sentence and Sentence.from_record(sentence), speech, None, screen_text)

    def record(self) -> list[Any]:
        """Return it as it is indexed, which is without its segment."""
        return [self.timestamp, self.sentence and self.sentence.record(), self.speech, self.screen_text]

    @property
    def label(self) -> str:
        """What a list shows for it."""
        if self.sentence is None:
            return '"{}"'.format(self.speech or self.screen_text.partition("\n")[0])
        return REJECTED_LABEL + self.sentence.text if self.sentence.rejected else self.sentence.text

    @property
    def words(self) -> str:
        """What it is found by. A rejected sentence is no evidence."""
        text = self.sentence.text if self.sentence and not self.sentence.rejected else ""
        return f"{text} {self.speech} {self.screen_text}"


def moments_of(caption: Caption) -> list[Moment]:
    """Return a moment for each row, and then one for each cue of speech or on-screen text that belongs to none."""
    if caption.duration is None:
        return [Moment(None, each) for each in caption.rows]
    spans = [caption.timestamp_of(each) for each in caption.rows]

    def row_at(time: float) -> int:
        return bisect_right(spans, time, key=lambda span: span[0]) - 1

    speech, alone = defaultdict(list), []
    for words, start, end in caption.speech or ():
        middle = (start + end) / 2
        at = row_at(middle)
        if at >= 0 and middle < spans[at][1]:
            speech[at].append(words)
        else:
            alone.append(Moment((start, end), None, words))
    screen_text: dict[int, str] = {}
    for words, start, end, _ in caption.screen_text or ():
        at = row_at((start + end) / 2)
        lasts_as_long = at >= 0 and max(abs(start - spans[at][0]), abs(end - spans[at][1])) < SAME_SECONDS
        if lasts_as_long and at not in screen_text:
            screen_text[at] = words
        else:  # so that it is found at its own time
            alone.append(Moment((start, end), None, screen_text=words))
    return [
        Moment(span, sentence, " ".join(speech[at]), _segment(caption, span), screen_text.get(at, ""))
        for at, (span, sentence) in enumerate(zip(spans, caption.rows, strict=True))
    ] + alone


def _segment(caption: Caption, span: Span) -> Segment | None:
    if not (caption.fingerprint and caption.duration):
        return None
    start, end = (round(min(max(time - caption.start, 0), caption.duration), 3) for time in span)
    frames = tuple(round(start + (end - start) * (part + 0.5) / FRAMES, 3) for part in range(FRAMES))
    return Segment(Video(caption.id, caption.fingerprint), start, end, frames)
