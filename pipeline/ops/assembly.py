"""From the records of a video's segments to its `Caption`, whichever model wrote them."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from videoprose.common.files import digest
from videoprose.models.insight import Stretch
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Results
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import AS_WRITTEN, Caption

Described = Sequence[tuple[Segment, Record]]


def record_key(segment: Segment) -> str:
    """Return the cache key of a segment's sentences, which depend on what the model is told too."""
    return digest([segment.key, *segment.context.key]) if any(segment.context) else segment.key


def assemble(corpus: Corpus, results: Results[Segment], join: Callable[[Video, Described], Caption]) -> list[Caption]:
    """Return the caption of each video that has nothing left to do, and did not fail throughout.

    `join` makes a video's sentences of its records. Its speech, on-screen text, objects and measures are added here.
    """
    described = defaultdict(list)
    for segment, record in results.done:
        described[segment.video.id].append((segment, record))
    left_out = results.unfinished | (results.failures.keys() - described.keys())
    videos = (video for video in corpus.videos if video.id not in left_out)
    return [_completed(corpus, video, join(video, described[video.id])) for video in videos]


def join_sentences(author: str, video: Video, described: Described) -> Caption:
    """Put the records' sentences one after another.

    A record has `sentences`, and may have `stretches` (each sentence's start and end, as shares of the segment),
    `confidences`, and an `insight` for the report (see models/insight.py).
    """
    sentences: list[str] = []
    stretches: list[Stretch] = []
    confidences: list[float | None] = []
    for segment, record in described:
        count = len(record["sentences"])
        shares = record.get("stretches") or [(number / count, (number + 1) / count) for number in range(count)]
        sentences += record["sentences"]
        stretches += [(segment.share_of_video(start), segment.share_of_video(end)) for start, end in shares]
        confidences += record.get("confidences") or [None] * count
    return Caption.for_video(video, author, insight_of(video, described)).with_sentences(
        sentences, stretches, confidences
    )


def insight_of(video: Video, described: Described) -> str:
    """Return what the report shows of the model's workings: its own account of a whole video, or the frames it saw."""
    if len(described) == 1:
        segment, record = described[0]
        if segment.is_whole and record.get("insight"):
            return str(record["insight"])
    seen = [round(time / (video.duration or 1), 6) for segment, _ in described for time in segment.frame_times]
    return json.dumps({"seen": seen})


def _completed(corpus: Corpus, video: Video, caption: Caption) -> Caption:
    if video.id in corpus.transcripts:
        transcript = corpus.transcripts[video.id]
        caption = replace(caption, speech=transcript.cues, language=transcript.language)
    if corpus.screen_texts:
        caption = replace(caption, screen_text=corpus.screen_texts.get(video.id, ()))
    if video.id in corpus.objects:
        caption = caption.with_objects(corpus.objects[video.id], [each.span for each in corpus.segments_of(video)])
    if len(caption.timed_sentences) < 2 and not caption.is_told_from_tracks:
        caption = replace(caption, style=AS_WRITTEN)
    return caption.with_measures((corpus.shots or {}).get(video.id, ()))
