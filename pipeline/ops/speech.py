"""Speech recognition: a transcript of each video, from its subtitle track or from Whisper."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from videoprose.common.devices import choose_device, one_torch_thread
from videoprose.common.files import digest
from videoprose.common.hub import folder_of
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import SAMPLE_RATE, Samples
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Segment, Transcript, Video
from videoprose.pipeline.ops.processing import one_by_one, segment_op
from videoprose.pipeline.settings.common import SpeechSettings

if TYPE_CHECKING:
    from videoprose.models.speech import Transcriber

VERSION = 1  # raised when the same inputs would give other words
PART_SECONDS = 600
SEAM_SECONDS = 2  # two parts meet at the quietest moment within this of their edge


def transcribe(run: Run, corpus: Corpus) -> Corpus:
    """With --speech, add each video's transcript. One whose sound can't be read is still captioned, with a warning."""
    if not corpus.recipes.transcriber:
        return corpus
    op = segment_op(
        "speech",
        corpus.folder / "speech" / f"{digest([VERSION, corpus.recipes.transcriber])}.jsonl",
        one_by_one(transcribe_part, corpus.config.speech, corpus.config.features.decode_deadline),
        needs=Needs("speech", gpu="per worker", gigabytes=2, ray_above=4),
        unit="part",
        fields=frozenset({"cues", "language"}),
        is_optional=True,
    )
    results = run.map(op, (part for video in corpus.videos for part in _parts(video.unlabelled())))
    for video, reason in results.failures.items():
        run.warn(video, f"has sound that {reason}")
    records: dict[str, list[Record]] = {video.id: [] for video in corpus.videos}
    for part, record in results.done:
        records[part.video.id].append(record)
    transcripts = {video: _joined(parts) for video, parts in records.items()}
    return replace(corpus, transcripts=transcripts).without(results.unfinished)


def load_transcriber(settings: SpeechSettings, device: str) -> "Transcriber":
    from videoprose.models.speech import Transcriber

    return Transcriber(folder_of(settings.model, "speech.model"), settings.language, choose_device(device))


def transcribe_part(settings: SpeechSettings, deadline: float, worker: Worker, part: Segment) -> Record:
    decoder = worker.load(DecoderProcess, deadline)
    start, end = max(0, part.start - SEAM_SECONDS), part.end or part.start + 2 * PART_SECONDS
    with part.video.opened() as (path, info):
        subtitles = decoder.subtitles(path, part.start, end)
        if subtitles is not None:
            return {"cues": subtitles[0], "language": subtitles[1]}
        for samples in decoder.sounds(path, info, start, end + SEAM_SECONDS):
            transcriber = worker.load(load_transcriber, settings, worker.device.name)
            first = _seam(samples, part.start - start) if part.start else 0
            with one_torch_thread():
                cues, language = transcriber.transcribe(samples[first : _seam(samples, end - start)])
            if cues:
                origin = start + first / SAMPLE_RATE
                timed = [(text, round(origin + a, 3), round(origin + b, 3)) for text, a, b in cues]
                return {"cues": timed, "language": language}
    return {"cues": [], "language": None}


def _parts(video: Video) -> list[Segment]:
    """Divide a video on a player's clock. The last part has no end, since sound may outlast the picture."""
    assert video.info is not None
    count = math.ceil((video.info.start + video.info.duration) / PART_SECONDS)
    edges = [float(part * PART_SECONDS) for part in range(count)]
    return [*(Segment(video, start, end) for start, end in pairwise(edges)), Segment(video, edges[-1])]


def _joined(parts: Sequence[Record]) -> Transcript:
    """Join the parts of a transcript. Its language is that of most of its cues."""
    cues = tuple(tuple(cue) for part in parts for cue in part["cues"])
    languages = Counter(part["language"] for part in parts for _ in part["cues"])
    return Transcript(cues, languages.most_common(1)[0][0] if languages else None)


def _seam(samples: Samples, seconds: float) -> int:
    """Return the sample at the quietest moment near this time."""
    first, width = round((seconds - SEAM_SECONDS) * SAMPLE_RATE), SAMPLE_RATE // 5
    near = np.abs(samples[first : first + 2 * SEAM_SECONDS * SAMPLE_RATE].astype(np.int32))
    loudness = near[: len(near) // width * width].reshape(-1, width).sum(1)
    return first + width * int(loudness.argmin()) + width // 2 if len(loudness) else len(samples)
