"""What the local vision-language model does on the executors: write its own sentences, and score other people's."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from videoprose.common.devices import choose_device
from videoprose.common.errors import UserError, VideoError
from videoprose.common.files import digest
from videoprose.common.hub import weight_files
from videoprose.extract.video import Pixels
from videoprose.models.bundle import Bundle
from videoprose.models.pretrained.base_model import base_folder
from videoprose.models.pretrained.batches import Queues
from videoprose.models.pretrained.grounding import reference_weights
from videoprose.models.pretrained.model import Model
from videoprose.models.pretrained.writer import Writer
from videoprose.models.settings import PretrainedSettings
from videoprose.models.text.prose import as_answer, as_sentence
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources, Server, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus, FrameWorker, SegmentStep
from videoprose.pipeline.families.follow_ups import Host, WorkerMaker
from videoprose.pipeline.families.matching import QUEUE, Matcher, embedding_batches
from videoprose.pipeline.families.narration import Narration, NarrationWorker, conversation_about
from videoprose.pipeline.inputs.frames import FOLDER, FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.settings.common import CommonSettings

DECODED = "decoded.jsonl"
SEGMENTS_PER_CHUNK = 8  # a CPU's batch. A GPU's is made of many workers' chunks


@dataclass(frozen=True)
class Loader:
    """What a worker needs to run the model."""

    settings: PretrainedSettings
    frames: FrameStore
    grounding: str  # the image-text model
    bundle: Path | None = None  # with adapters

    @property
    def token_store(self) -> Path | None:
        """Among the frames, and so within their size."""
        return self.frames.folder / f"tokens-{digest(self.settings.revision)}" if self.frames.bytes else None

    def job(self, label: str, make_worker: Callable[["Loader", Resources], Worker]) -> Job:
        # Weights may be stored in half the bytes that they take on a CPU.
        gigabytes = 2 + 2 * sum(file.stat().st_size for file in weight_files(base_folder(self.settings))) / 2**30
        job = Job(label, partial(make_worker, self), 3 * SEGMENTS_PER_CHUNK, SEGMENTS_PER_CHUNK, gigabytes=gigabytes)
        return replace(job, uses_gpu=True, make_server=self.server, feeder_gigabytes=1.5)

    def server(self, resources: Resources) -> Server:
        from videoprose.models.pretrained.adapters import read_adapters
        from videoprose.models.pretrained.loading import load_network
        from videoprose.models.pretrained.local import batches_for

        adapters = read_adapters(Bundle.read(self.bundle), self.bundle)[0] if self.bundle else {}
        network = load_network(self.settings, choose_device(resources.device), self.token_store, adapters)
        return Queues(batches_for(network), {QUEUE: embedding_batches(self.grounding, resources.device)})

    def model(self, resources: Resources) -> Model:
        from videoprose.models.pretrained.loading import load_prompter
        from videoprose.models.pretrained.local import LocalModel

        assert resources.server is not None
        return LocalModel(load_prompter(self.settings), resources.server.submit)

    def matcher(self, resources: Resources) -> Matcher:
        assert resources.server is not None
        return Matcher(self.grounding, self.frames, resources.server.submit)

    def writer(self) -> Writer:
        from videoprose.models.pretrained.adapters import read_adapters

        return Writer.of(
            self.settings, read_adapters(Bundle.read(self.bundle), self.bundle)[1] if self.bundle else None
        )


@dataclass(frozen=True)
class LocalHost(Host):
    loader: Loader

    def job(self, label: str, make_worker: WorkerMaker, requests: int, frames: int) -> Job:
        return self.loader.job(label, partial(_with_model, make_worker))


def _with_model(make_worker: WorkerMaker, loader: Loader, resources: Resources) -> Worker:
    return make_worker(loader.model(resources), loader.frames)


class LocalNarration(Narration):
    def __init__(
        self, journal: Path, corpus: Corpus, author: str, host: Host, config: CommonSettings, loader: Loader
    ) -> None:
        super().__init__(journal, corpus, author, host, config)
        self._loader = loader

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        return self._loader.job("captions", narration_worker), pending


def narration_worker(loader: Loader, resources: Resources) -> Worker:
    matcher = loader.matcher(resources) if (writer := loader.writer()).is_grounded else None
    return NarrationWorker(loader.model(resources), writer, loader.frames, matcher)


def training_frames(corpus: Corpus) -> FrameStore:
    """Every epoch reads them all, perhaps on a machine without the videos. So they are kept, as features are."""
    return replace(corpus.frames, folder=corpus.folder.absolute() / FOLDER, bytes=math.inf)


class Decoding(SegmentStep):
    """Training's frames, decoded on many cores before one process reads them."""

    def __init__(self, corpus: Corpus, segments: Iterable[Segment]) -> None:
        super().__init__(corpus.folder / DECODED, segments)
        self._store = training_frames(corpus)

    def still_holds(self, item: Segment, record: Record) -> bool:
        return self._store.holds(item) if record.get("stored") else super().still_holds(item, record)

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        return Job("frames", partial(DecodingWorker, self._store), 200, SEGMENTS_PER_CHUNK, gigabytes=0.5), pending


class DecodingWorker(FrameWorker):
    def __init__(self, store: FrameStore, _: Resources) -> None:
        super().__init__(store)
        self._store = store

    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]:
        if not all(map(self._store.holds, segments)):
            raise UserError(f"Can't write frames to {self._store.folder}. Make room there, and run again.")
        return [{"stored": True} for _ in segments]


Doubt = tuple[Segment, tuple[str, ...]]  # a segment, and the sentences that may be about it


class Scoring(Step[Doubt]):
    """How likely the published model is to say each sentence."""

    unit, fields = "segment", frozenset({"likelihoods"})

    def __init__(self, journal: Path, doubts: Mapping[str, Doubt], loader: Loader) -> None:
        super().__init__(journal, doubts)
        self._loader = loader

    def key(self, item: Doubt) -> str:
        segment, sentences = item
        return digest([segment.key, segment.told.speech, sentences])

    def plan(self, pending: dict[str, Doubt]) -> tuple[Job, dict[str, Doubt]]:
        return self._loader.job("alignment", ScoringWorker), pending

    def likelihoods(self) -> dict[str, dict[str, float]]:
        results = self.results().items()
        return {name: dict(zip(self.items[name][1], record["likelihoods"], strict=True)) for name, record in results}


class ScoringWorker(Worker):
    def __init__(self, loader: Loader, resources: Resources) -> None:
        self._model, self._reader = loader.model(resources), FrameReader(loader.frames)
        self._writer = replace(loader.writer(), opening="")

    def run(self, chunk: Sequence[Doubt]) -> list[Record]:
        conversations = [conversation_about(each, frames_of(each, self._reader), self._writer) for each, _ in chunk]
        scores = self._model.score(conversations, [list(map(as_answer, sentences)) for _, sentences in chunk])
        return [{"likelihoods": [round(each, 2) for each in some]} for some in scores]

    def close(self) -> None:
        self._reader.close()


class Weighting(Scoring):
    """How well a segment's frames bear out each of its references."""

    fields = frozenset({"supports"})

    def plan(self, pending: dict[str, Doubt]) -> tuple[Job, dict[str, Doubt]]:
        worker = partial(WeightingWorker, self._loader)
        return Job("references", worker, 100, SEGMENTS_PER_CHUNK, uses_gpu=True, gigabytes=2), pending

    def weights(self) -> dict[Segment, list[float]]:
        found = ((*self.items[name], record["supports"]) for name, record in self.results().items())
        return {each: reference_weights(said, supports, bool(each.told.speech)) for each, said, supports in found}


class WeightingWorker(ItemWorker):
    def __init__(self, loader: Loader, resources: Resources) -> None:
        batches = embedding_batches(loader.grounding, resources.device)
        self._matcher, self._reader = loader.matcher(replace(resources, server=batches)), FrameReader(loader.frames)

    def process(self, item: Doubt) -> Record:
        segment, sentences = item
        evidence = self._matcher.evidence(segment, frames_of(segment, self._reader))
        return {"supports": [round(each, 4) for each in evidence.supports(list(map(as_sentence, sentences)))]}

    def close(self) -> None:
        self._reader.close()


def frames_of(segment: Segment, reader: FrameReader) -> list[Pixels]:
    """Of one that `Decoding` has passed, so that a failure now is no longer this video's alone."""
    try:
        return reader.frames(segment.video, segment.frames)
    except VideoError as error:
        raise UserError(
            f"Training needs the frames of {segment.video.id} again, and it {error}. "
            "Put the videos back, or run from raw_videos."
        ) from error
