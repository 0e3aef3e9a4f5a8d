"""The speech stream of features, for SFG and SGN: embeddings of the words that are said at each time."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from videoprose.common.devices import one_torch_thread
from videoprose.common.files import digest
from videoprose.common.hub import model_folder
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import SPEECH
from videoprose.extract.store import DamagedFeaturesError, Features, StreamStore
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Transcript, Video
from videoprose.pipeline.ops.processing import one_by_one

if TYPE_CHECKING:
    from videoprose.models.speech import TranscriptEncoder


def embed_speech(run: Run, corpus: Corpus) -> Corpus:
    """If `features.speech` is set, add that stream to the feature store."""
    store = next((store for store in corpus.recipes.stores() if store.recipe.stream == SPEECH), None)
    if store is None:
        return corpus

    def is_stored(video: Video, _: Record) -> bool:
        with suppress(DamagedFeaturesError):
            return bool(store.read(video.fingerprint))
        return False

    weights = corpus.config.features.weights_of(SPEECH)
    op: Op[Video] = Op(
        label="speech features",
        journal=corpus.folder / "journals" / f"{store.recipe.key}.jsonl",
        key=lambda video: digest([video.fingerprint, corpus.transcripts[video.id]]),
        name=lambda video: video.id,
        process=one_by_one(_embed, store, weights and weights.absolute()),
        needs=Needs("speech features", chunk_size=16, ray_above=2000),
        is_valid=is_stored,
        to_task=lambda video: (video.unlabelled(), corpus.transcripts[video.id]),
    )
    return corpus.without(run.map(op, corpus.videos).incomplete)


def _embed(store: StreamStore, weights: Path | None, worker: Worker, task: tuple[Video, Transcript]) -> Record:
    video, transcript = task
    assert video.info is not None
    encoder = worker.load(_load_encoder, store.recipe.backbone, weights)
    times = sample_times(video.info.duration, store.recipe.rate, store.recipe.count)
    with one_torch_thread():
        vectors = encoder.features(transcript.cues, times + video.info.start)
    store.write(video.fingerprint, Features(vectors, times))
    return {}


def _load_encoder(name: str, weights: Path | None) -> "TranscriptEncoder":
    from videoprose.models.speech import TranscriptEncoder

    return TranscriptEncoder(weights or model_folder(name, "features.speech_weights"))
