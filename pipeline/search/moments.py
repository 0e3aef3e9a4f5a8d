"""What is searched: the stretch of a video that a sentence covers, with its words."""

from collections import defaultdict
from dataclasses import dataclass

from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import Caption

FRAMES = 4  # whose embeddings are averaged

Span = tuple[float, float]


@dataclass(frozen=True)
class Moment:
    video: str
    timestamp: Span | None
    sentence: str
    speech: str
    segment: Segment | None  # None where there are no frames to look at


def moments_of(caption: Caption) -> list[Moment]:
    """Sentences with the same times are one moment. So is speech that no sentence covers, which is shown in quotes."""
    if (spans := caption.timestamps) is None:
        return [Moment(caption.id, None, sentence, "", None) for sentence in dict.fromkeys(caption.sentences)]
    written, spoken = defaultdict(list), defaultdict(list)
    for sentence, span in zip(caption.sentences, spans, strict=True):
        written[span].append(sentence)
    waiting = sorted(written, reverse=True)
    for words, start, end in sorted(caption.speech or (), key=lambda cue: cue[1] + cue[2]):
        middle = (start + end) / 2
        while waiting and waiting[-1][1] <= middle:
            waiting.pop()
        spoken[waiting[-1] if waiting and waiting[-1][0] <= middle else (start, end)].append(words)
    moments = []
    for span in sorted({*written, *spoken}):
        sentence, speech = " ".join(written[span]), " ".join(spoken[span])
        segment = _segment(caption, span) if sentence else None
        moments.append(Moment(caption.id, span, sentence or f'"{speech}"', speech, segment))
    return moments


def _segment(caption: Caption, span: Span) -> Segment | None:
    if not (caption.fingerprint and caption.duration):
        return None
    start, end = (round(min(max(time - caption.start, 0), caption.duration), 3) for time in span)
    frames = tuple(round(start + (end - start) * (part + 0.5) / FRAMES, 3) for part in range(FRAMES))
    return Segment(Video(caption.id, caption.fingerprint), start, end, frames)
