"""From captioned videos to what fine-tuning needs: segments, and the sentences about each."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from videoprose.models.pretrained.alignment import align, possible_events
from videoprose.models.pretrained.model import Example
from videoprose.models.settings import PretrainedSettings
from videoprose.models.text.prose import split_sentences
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus
from videoprose.pipeline.families.cutting import cut, cut_unless_clips, evenly_shown, is_clip
from videoprose.pipeline.families.matching import revision
from videoprose.pipeline.families.vlm_steps import Decoding, Loader, Scoring, Weighting
from videoprose.pipeline.inputs.video import Segment, Video

Result = TypeVar("Result")
Steps = Generator[Step[Any], None, Result]
Said = dict[Segment, list[str]]

CLIP_SHARE = 0.9  # if so many captions are one sentence, the videos are clips
CLIP_MARGIN = 1.25
PRICE_FACTORS = (1, 1.4, 0.7, 2, 0.5, 2.8, 4)  # a tie goes to the earlier
PRICING_VIDEOS = 100


@dataclass(frozen=True)
class Examples:
    """Of the training videos."""

    timed: Said
    untimed: Sequence[tuple[Video, Sequence[Segment]]]  # whose sentences have yet to find their segments


def with_clips(videos: Sequence[Video], settings: PretrainedSettings) -> PretrainedSettings:
    """Where these training videos' captions are single sentences, a video of their length is one segment."""
    is_single = [count == 1 for video in videos for count in _sentence_counts(video)]
    if settings.clip_seconds is not None or not is_single or fmean(is_single) < CLIP_SHARE:
        return settings
    clips = [video.duration or 0 for video in videos if video.captions and not _has_parts(video)]
    return settings.model_copy(update={"clip_seconds": round(CLIP_MARGIN * max(clips, default=0), 1)})


def needs_cutting(video: Video, settings: PretrainedSettings) -> bool:
    return not (is_clip(video, settings) or (video.split == "train" and _has_times(video)))


def settled(corpus: Corpus, settings: PretrainedSettings) -> Steps[PretrainedSettings]:
    """Have videos cut into as many events as their captions have sentences, unless the user has changed the price."""
    videos = [video for video in corpus.split("train") if video.captions]
    counts, settings = {video.id: _sentence_counts(video) for video in videos}, with_clips(videos, settings)
    sample = [video for video in videos if not is_clip(video, settings)]
    sample = sorted(sample, key=lambda video: video.fingerprint)[:PRICING_VIDEOS]
    if settings.event_price != PretrainedSettings().event_price or not sample:
        return settings
    misses = {}
    for factor in PRICE_FACTORS:
        priced = settings.model_copy(update={"event_price": round(factor * settings.event_price, 3)})
        segments = yield from cut(corpus, sample, priced)
        misses[priced] = sum(abs(len(found) - fmean(counts[name])) for name, found in segments.items())
    return min(misses, key=misses.__getitem__)


def gather_examples(corpus: Corpus, settings: PretrainedSettings) -> Steps[Examples]:
    """`corpus` has the segments of the other splits, of which validation's are decoded here too."""
    videos, said = corpus.split("train"), defaultdict[Segment, list[str]](list)
    for video in filter(_has_times, videos):
        for start, end, sentence in (event for caption in video.events for event in caption):
            clock = video.info.start if video.info else 0  # annotations follow a player's
            if (start := max(0, start - clock)) < (end := min(end - clock, video.duration or end)):
                said[corpus.briefed(evenly_shown(video, start, end, settings))].append(sentence)
    untimed = [video for video in videos if not _has_times(video)]
    segments = yield from cut_unless_clips(corpus, untimed, settings)
    held_out = (corpus.segments.get(video.id, ()) for video in corpus.split("val"))
    yield (decoding := Decoding(corpus, [*said, *(each for some in (*segments.values(), *held_out) for each in some)]))
    failed = decoding.failures()
    usable = [video for video in untimed if segments.get(video.id) and video.id not in failed]
    return Examples(
        {segment: sentences for segment, sentences in said.items() if segment.video.id not in failed},
        [(video, list(map(corpus.briefed, segments[video.id]))) for video in usable],
    )


def aligned(videos: Sequence[tuple[Video, Sequence[Segment]]], loader: Loader, journal: Path) -> Steps[Said]:
    """A clip takes each of its captions whole."""
    paragraphs = {
        video.id: [[each] if is_clip(video, loader.settings) else split_sentences(each) for each in video.captions]
        for video, _ in videos
    }
    doubts = defaultdict[Segment, dict[str, None]](dict)
    for video, segments in videos:
        for sentences in paragraphs[video.id]:
            for number, sentence in enumerate(sentences):
                possible = possible_events(number, len(sentences), len(segments))
                for event in possible if len(possible) > 1 else ():
                    doubts[segments[event]][sentence] = None
    yield (scoring := Scoring(journal, {each.key: (each, tuple(some)) for each, some in doubts.items()}, loader))
    likelihoods, said = scoring.likelihoods(), defaultdict[Segment, list[str]](list)
    for video, segments in videos:
        columns = [likelihoods.get(segment.key, {}) for segment in segments]
        for sentences in filter(None, paragraphs[video.id]):
            scores = np.array([[column.get(sentence, 0) for column in columns] for sentence in sentences])
            for sentence, event in zip(sentences, align(scores), strict=True):
                said[segments[event]].append(sentence)
    return said


def weighted(said: Said, loader: Loader, journals: Path) -> Steps[list[Example]]:
    """A lone sentence has nothing to be weighed against."""
    several = {each.key: (each, tuple(sentences)) for each, sentences in said.items() if len(sentences) > 1}
    weights = {}
    if several:
        yield (weighting := Weighting(journals / f"{revision(loader.grounding)}.jsonl", several, loader))
        weights = weighting.weights()
    return [Example(segment, sentences, weights.get(segment, ())) for segment, sentences in said.items()]


def _has_times(video: Video) -> bool:
    return bool(video.events)


def _has_parts(video: Video) -> bool:
    events = (event for caption in video.events for event in caption)
    return any(CLIP_MARGIN * (event.end - event.start) < (video.duration or 0) for event in events)


def _sentence_counts(video: Video) -> list[int]:
    return list(map(len, video.events or map(split_sentences, video.captions)))
