"""Captioning with a trained SFG or SGN: decoding sentences from each segment's features."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from videoprose.common.devices import choose_device, one_torch_thread
from videoprose.common.files import digest
from videoprose.models.bundle import Bundle
from videoprose.models.rows import Rows, thinned
from videoprose.models.settings import VIDEOS_PER_BATCH, DecodingSettings
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.assembly import Described, assemble, join_sentences, record_key
from videoprose.pipeline.ops.processing import segment_op
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.settings.keys import keyed

if TYPE_CHECKING:
    from videoprose.models.caption_model import CaptionModel

VERSION = 3  # raised when the same inputs would give other sentences


@dataclass(frozen=True)
class _Weights:
    """A copy of a bundle has the same ones, so a worker needn't load it again."""

    bundle: Path = field(compare=False)
    checksum: str


class _SegmentFeatures:
    """Reads a video's features once for all of its segments, which come one after another."""

    def __init__(self, reader: FeatureReader) -> None:
        self._reader = reader
        self._latest: tuple[Video, Rows] | None = None

    def of(self, segment: Segment) -> Rows:
        if self._latest is None or self._latest[0] != segment.video:
            self._latest = segment.video, self._reader.rows(segment.video)
        _, vectors = self._latest
        first = min(round(segment.share_of_video(0) * len(vectors)), len(vectors) - 1)
        return vectors[first : max(first + 1, round(segment.share_of_video(1) * len(vectors)))]


def decode_captions(run: Run, corpus: Corpus, bundle: Path, journals: Path, style: str) -> list[Caption]:
    """Caption the corpus with an SFG or SGN bundle. `style` says how a video's sentences become its paragraph."""
    description, settings, features = Bundle.read(bundle), corpus.config.captions, corpus.feature_reader()
    name = digest([VERSION, description.weights_checksum, features.recipe_keys, keyed("captions", settings)])
    # Beam search takes videos together, and quickly. Consensus takes a second or so over each.
    ray_above, chunk_size = (2000, VIDEOS_PER_BATCH) if settings.search == "beam" else (50, 1)
    op = segment_op(
        "captions",
        journals / f"{name}.jsonl",
        partial(
            decode, _Weights(bundle.absolute(), description.weights_checksum), _SegmentFeatures(features), settings
        ),
        key=record_key,
        needs=Needs("captioner", gpu="per worker", chunk_size=chunk_size, ray_above=ray_above),
        fields=frozenset({"sentences"}),
    )

    def join(video: Video, described: Described) -> Caption:
        return replace(join_sentences(description.model.upper(), video, described), style=style)

    return assemble(corpus, run.map(op, corpus.all_segments()), join)


def decode(
    weights: _Weights, features: _SegmentFeatures, settings: DecodingSettings, worker: Worker, chunk: Sequence[Segment]
) -> list[Record]:
    from videoprose.models.decoding.describe import describe
    from videoprose.models.decoding.explain import explain

    model, vocabulary = worker.load(_load_model, weights, worker.device.name)
    inputs = [thinned(features.of(segment), model.max_frames) for segment in chunk]
    records = []
    with one_torch_thread():
        for vectors, sentences in zip(inputs, describe(model, vocabulary, inputs, settings), strict=True):
            stretches, insight = explain(model, vocabulary, vectors, sentences)
            records.append({"sentences": sentences, "stretches": stretches, "insight": json.dumps(insight)})
    return records


def _load_model(weights: _Weights, device: str) -> tuple["CaptionModel", Vocabulary]:
    bundle = Bundle.read(weights.bundle)
    return bundle.load_model(weights.bundle, choose_device(device)), Vocabulary(bundle.vocabulary)
