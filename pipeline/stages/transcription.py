"""The features stage's steps for speech: a transcript of each video, and the stream of its words' embeddings."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from videoprose.common.devices import choose_device, one_torch_thread
from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.common.hub import folder_of, model_folder
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.sampling import sample_times
from videoprose.extract.store import DamagedFeaturesError, Features, StreamStore
from videoprose.extract.video import SAMPLE_RATE, Samples
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import SegmentStep
from videoprose.pipeline.inputs.video import Segment, Transcript, Video
from videoprose.pipeline.settings.common import CommonSettings, SpeechSettings

VERSION = 1  # raised when the same inputs would give other words
PART_SECONDS = 600
SEAM_SECONDS = 2  # two parts meet at the quietest moment within this of their edge

Heard = tuple[Video, Transcript]


def check_transcriber(settings: SpeechSettings) -> None:
    """And download it here, where the user sees it."""
    from videoprose.models.speech import Transcriber

    Transcriber(folder_of(settings.model, "speech.model"), settings.language, choose_device("cpu"))


class Transcription(SegmentStep):
    """Its parts are on a player's clock. A video whose sound can't be read is still captioned, with a warning."""

    unit, fields, stops_early = "part", frozenset({"cues", "language"}), False

    def __init__(self, folder: Path, videos: Iterable[Video], config: CommonSettings, transcriber: str) -> None:
        parts = (part for video in videos for part in _parts(video.unlabelled()))
        super().__init__(folder / "speech" / f"{digest([VERSION, transcriber])}.jsonl", parts)
        self._settings, self._deadline = config.speech, config.features.decode_deadline

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        make_worker = partial(TranscriptionWorker, self._settings, self._deadline)
        return Job("speech", make_worker, most_in_process=4, uses_gpu=True, gigabytes=2), pending

    def failures(self) -> dict[str, str]:
        return {}

    def warnings(self) -> dict[str, str]:
        return {video: f"has sound that {why}" for video, why in super().failures().items()}

    def transcripts(self) -> dict[str, Transcript]:
        records: dict[str, list[Record]] = {part.video.id: [] for part in self.items.values()}
        for name, record in self.results().items():
            records[self.items[name].video.id].append(record)
        return {
            video: Transcript(
                tuple(tuple(cue) for record in parts for cue in record["cues"]),
                next(iter(Counter(each["language"] for each in parts for _ in each["cues"]).most_common()), [None])[0],
            )
            for video, parts in records.items()
        }


class TranscriptionWorker(ItemWorker):
    def __init__(self, settings: SpeechSettings, deadline: float, resources: Resources) -> None:
        from videoprose.models.speech import Transcriber

        folder, device = folder_of(settings.model, "speech.model"), choose_device(resources.device)
        self._transcriber, self._decoder = Transcriber(folder, settings.language, device), DecoderProcess(deadline)

    def failure(self, item: Segment, error: VideoError) -> Record:
        return item.video.failure(error)

    def process(self, item: Segment) -> Record:
        start, end = max(0, item.start - SEAM_SECONDS), item.end or item.start + 2 * PART_SECONDS
        with item.video.opened() as (path, info):
            if (subtitles := self._decoder.subtitles(path, item.start, end)) is not None:
                return {"cues": subtitles[0], "language": subtitles[1]}
            for samples in self._decoder.sounds(path, info, start, end + SEAM_SECONDS):
                first = _seam(samples, item.start - start) if item.start else 0
                with one_torch_thread():
                    cues, language = self._transcriber.transcribe(samples[first : _seam(samples, end - start)])
                if cues:
                    origin = start + first / SAMPLE_RATE
                    timed = [(text, round(origin + a, 3), round(origin + b, 3)) for text, a, b in cues]
                    return {"cues": timed, "language": language}
        return {"cues": [], "language": None}

    def close(self) -> None:
        self._decoder.close()


class SpeechEmbedding(Step[Heard]):
    def __init__(self, folder: Path, heard: Mapping[str, Heard], store: StreamStore, weights: Path | None) -> None:
        super().__init__(folder / "journals" / f"{store.recipe.key}.jsonl", heard)
        self._store, self._weights = store, weights and weights.absolute()

    def key(self, item: Heard) -> str:
        return digest([item[0].fingerprint, item[1]])

    def still_holds(self, item: Heard, record: Record) -> bool:
        with suppress(DamagedFeaturesError):
            return bool(self._store.read(item[0].fingerprint))
        return False

    def plan(self, pending: dict[str, Heard]) -> tuple[Job, dict[str, Heard]]:
        make_worker = partial(EmbeddingWorker, self._store, self._weights)
        return Job("speech rows", make_worker, most_in_process=2000, chunk_size=16), pending


class EmbeddingWorker(ItemWorker):
    def __init__(self, store: StreamStore, weights: Path | None, _: Resources) -> None:
        from videoprose.models.speech import TextEncoder

        self._store = store
        self._encoder = TextEncoder(weights or model_folder(store.recipe.backbone, "features.speech_weights"))

    def process(self, item: Heard) -> Record:
        (video, transcript), recipe = item, self._store.recipe
        assert video.info is not None
        times = sample_times(video.info.duration, recipe.rate, recipe.count)
        with one_torch_thread():
            rows = self._encoder.rows(transcript.cues, times + video.info.start)
        self._store.write(video.fingerprint, Features(rows, times))
        return {}


def _parts(video: Video) -> list[Segment]:
    """The last has no end, since sound may outlast the picture."""
    assert video.info is not None
    count = math.ceil((video.info.start + video.info.duration) / PART_SECONDS)
    edges = [float(part * PART_SECONDS) for part in range(count)]
    return [*(Segment(video, start, end) for start, end in pairwise(edges)), Segment(video, edges[-1])]


def _seam(samples: Samples, seconds: float) -> int:
    first, width = round((seconds - SEAM_SECONDS) * SAMPLE_RATE), SAMPLE_RATE // 5
    near = np.abs(samples[first : first + 2 * SEAM_SECONDS * SAMPLE_RATE].astype(np.int32))
    loudness = near[: len(near) // width * width].reshape(-1, width).sum(1)
    return first + width * int(loudness.argmin()) + width // 2 if len(loudness) else len(samples)
