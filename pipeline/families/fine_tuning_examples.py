"""From captioned videos to what fine-tuning needs: segments, and the sentences about each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from videoprose.models.pretrained.alignment import align, possible_events
from videoprose.models.pretrained.grounding import reference_weights
from videoprose.models.pretrained.model import TrainingExample
from videoprose.models.settings import PretrainedSettings
from videoprose.models.text.prose import split_sentences
from videoprose.pipeline.backends.local import LocalBackend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.reference_scoring import score_likelihoods, score_supports
from videoprose.pipeline.ops.segmentation import cut_into_events, cut_unless_clips, evenly_sampled, is_clip
from videoprose.pipeline.ops.training_frames import decode_training_frames

Sentences = dict[Segment, list[str]]
UntimedVideos = Sequence[tuple[Video, Sequence[Segment]]]

CLIP_SHARE = 0.9  # if so many captions are one sentence, the videos are clips
CLIP_MARGIN = 1.25
PRICE_FACTORS = (1, 1.4, 0.7, 2, 0.5, 2.8, 4)  # a tie goes to the earlier
PRICING_VIDEOS = 100


@dataclass(frozen=True)
class TrainingSegments:
    timed: Sentences
    untimed: UntimedVideos  # whose sentences have yet to be aligned with their segments


def with_clip_length(videos: Sequence[Video], settings: PretrainedSettings) -> PretrainedSettings:
    """If these training videos' captions are single sentences, make a video of their length one segment."""
    is_single = [count == 1 for video in videos for count in _sentence_counts(video)]
    if settings.clip_seconds is not None or not is_single or fmean(is_single) < CLIP_SHARE:
        return settings
    clips = [video.duration or 0 for video in videos if video.captions and not _has_parts(video)]
    return settings.model_copy(update={"clip_seconds": round(CLIP_MARGIN * max(clips, default=0), 1)})


def needs_cutting(video: Video, settings: PretrainedSettings) -> bool:
    return not (is_clip(video, settings) or (video.split == "train" and video.events))


def fit_segmentation(run: Run, corpus: Corpus, settings: PretrainedSettings) -> PretrainedSettings:
    """Return the settings that cut videos into as many events as their captions have sentences.

    An `event_price` that the user has changed is left alone.
    """
    videos = [video for video in corpus.split("train") if video.captions]
    settings = with_clip_length(videos, settings)
    sample = [video for video in videos if not is_clip(video, settings)]
    sample = sorted(sample, key=lambda video: video.fingerprint)[:PRICING_VIDEOS]
    if settings.event_price != PretrainedSettings().event_price or not sample:
        return settings
    wanted = {video.id: fmean(_sentence_counts(video)) for video in sample}
    errors = {}
    for factor in PRICE_FACTORS:
        priced = settings.model_copy(update={"event_price": round(factor * settings.event_price, 3)})
        segments = cut_into_events(run, corpus, sample, priced)
        errors[priced] = sum(abs(len(found) - wanted[video]) for video, found in segments.items())
    return min(errors, key=errors.__getitem__)


def gather_examples(run: Run, corpus: Corpus, settings: PretrainedSettings) -> TrainingSegments:
    """Cut the training videos, and decode their frames and those of the validation segments in `corpus`."""
    videos, timed = corpus.split("train"), defaultdict[Segment, list[str]](list)
    for video in videos:
        clock = video.info.start if video.info else 0  # annotations follow a player's
        for event in (event for caption in video.events for event in caption):
            start, end = max(0, event.start - clock), min(event.end - clock, video.duration or event.end)
            if start < end:
                timed[corpus.with_context(evenly_sampled(video, start, end, settings))].append(event.sentence)
    untimed = [video for video in videos if not video.events]
    segments = cut_unless_clips(run, corpus, untimed, settings)
    to_decode = [*timed, *(segment for of_video in segments.values() for segment in of_video)]
    to_decode += (segment for video in corpus.split("val") for segment in corpus.segments.get(video.id, ()))
    failed = decode_training_frames(run, corpus, to_decode)
    usable = [video for video in untimed if segments.get(video.id) and video.id not in failed]
    return TrainingSegments(
        {segment: sentences for segment, sentences in timed.items() if segment.video.id not in failed},
        [(video, [corpus.with_context(segment) for segment in segments[video.id]]) for video in usable],
    )


def align_sentences(
    run: Run, corpus: Corpus, videos: UntimedVideos, backend: LocalBackend, journal_name: str
) -> Sentences:
    """Give each sentence of an untimed paragraph the segment that it is likeliest about, keeping their order."""
    paragraphs = {
        video.id: [[text] if is_clip(video, backend.settings) else split_sentences(text) for text in video.captions]
        for video, _ in videos
    }
    to_score = defaultdict[Segment, list[str]](list)
    for video, segments in videos:
        for sentences in paragraphs[video.id]:
            for number, sentence in enumerate(sentences):
                possible = possible_events(number, len(sentences), len(segments))
                for event in possible if len(possible) > 1 else ():
                    if sentence not in to_score[segments[event]]:
                        to_score[segments[event]].append(sentence)
    scored = score_likelihoods(run, corpus, backend, journal_name, to_score)
    likelihoods = {segment: dict(zip(to_score[segment], scores, strict=True)) for segment, scores in scored.items()}

    aligned = defaultdict[Segment, list[str]](list)
    for video, segments in videos:
        columns = [likelihoods.get(segment, {}) for segment in segments]
        for sentences in filter(None, paragraphs[video.id]):
            matrix = np.array([[column.get(sentence, 0) for column in columns] for sentence in sentences])
            for sentence, event in zip(sentences, align(matrix), strict=True):
                aligned[segments[event]].append(sentence)
    return aligned


def weigh_sentences(run: Run, corpus: Corpus, sentences: Sentences) -> list[TrainingExample]:
    """Weigh each segment's sentences by how well its frames support them. A lone sentence needs no weight."""
    supports = score_supports(run, corpus, {segment: texts for segment, texts in sentences.items() if len(texts) > 1})
    examples = []
    for segment, texts in sentences.items():
        hears = bool(segment.context.speech)
        weights = reference_weights(texts, supports[segment], hears) if segment in supports else ()
        examples.append(TrainingExample(segment, texts, weights))
    return examples


def _has_parts(video: Video) -> bool:
    events = (event for caption in video.events for event in caption)
    return any(CLIP_MARGIN * (event.end - event.start) < (video.duration or 0) for event in events)


def _sentence_counts(video: Video) -> list[int]:
    if video.events:
        return [len(events) for events in video.events]
    return [len(split_sentences(caption)) for caption in video.captions]
