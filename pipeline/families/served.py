"""A model on a server. We cut the segments and pick the frames, and it writes the sentences."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

from videoprose.common.errors import UsageError
from videoprose.common.files import digest, replacing_folder, write_json_lines
from videoprose.extract.video import Pixels
from videoprose.models.served import Key, ServedModel, ServedSettings
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import BUNDLE, LOG, Corpus, Describer, Family
from videoprose.pipeline.families.cutting import cut
from videoprose.pipeline.families.follow_ups import Host, WorkerMaker, is_small, only_english
from videoprose.pipeline.families.matching import Matcher, embedding_batches, folder_of_model, grounding_inputs
from videoprose.pipeline.families.narration import Narration, NarrationWorker
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.settings.common import CommonSettings

CUTTING = {"frames_per_event", "max_frames", "event_price"}
ASKING = {"model", "prompt", "frame_size"}


_shared_batches = lru_cache(1)(embedding_batches)  # by the threads that wait on the server


def _deciding(settings: ServedSettings, names: set[str]) -> dict[str, Any]:
    return settings.model_dump(include=names) | settings.model_dump(
        include={"fields", "samples"}, exclude_defaults=True
    )


def answers_journal(settings: ServedSettings, grounding: Mapping[str, Any] = {}) -> str:
    """With the endpoint, since two servers may have one name for two models."""
    return f"{digest(['served', _deciding(settings, ASKING | {'endpoint'}) | dict(grounding)])}.jsonl"


class Served(Family):
    purpose = "asks a model on a server"
    group, settings = "served", ServedSettings
    defaults: ClassVar = {"features.motion": None}
    needs_bundle, reads_rows, seconds_per_segment = False, False, 0.1
    ignores = ("train.*", "triplets.*", "captions.*")
    own: ServedSettings

    @classmethod
    def claim(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any] | None:
        return {"served.model": name} if chosen.get("served.endpoint") else None

    def check_training(self) -> None:
        if self.config.imported_features:
            raise UsageError("A served model looks at frames, so it needs --videos in place of --features.")
        if self.config.train.start_from:
            raise UsageError("train.start_from is for SFG and SGN. A served model isn't trained here.")
        self.check_model(None)

    def check_model(self, bundle: Path | None) -> None:
        if not (self.own.endpoint and self.own.model):
            raise UsageError("A served model needs both --model NAME and --endpoint URL. There is no default address.")

    def check_language(self) -> None:
        if self.config.language and is_small(str(self.own.model)):
            raise only_english(str(self.own.model), self.config.language)

    def check_new_model(self) -> None:
        with closing(ServedModel(self.own, Key.of(self.own))) as model:
            model.check()
        if self.own.writer.is_grounded:
            folder_of_model(self.config.grounding.model)

    def to_cut(self, videos: Sequence[Video]) -> list[Video]:
        return [video for video in videos if video.split != "train"]

    def prepare(self, corpus: Corpus) -> Generator[Step[Any], None, Corpus]:
        cutting = PretrainedSettings(**self.own.model_dump(include=CUTTING))
        return replace(corpus, segments=(yield from cut(corpus, self.to_cut(corpus.videos), cutting)))

    def feature_inputs(self) -> dict[str, Any]:
        return {"served": self.own.model_dump(include=CUTTING)}

    def training_inputs(self, corpus: Corpus) -> dict[str, Any]:
        return {"served": _deciding(self.own, CUTTING | ASKING)}

    def caption_inputs(self, bundle: Path | None) -> dict[str, Any]:
        return {"served": _deciding(self.own, CUTTING | ASKING | {"endpoint"}), **self._grounding}

    def train(self, corpus: Corpus, run: Path) -> str:
        # Without the endpoint: frames go only to a server that the user of the bundle names.
        bundle = self.bundle_of(corpus, {}, settings=_deciding(self.own, CUTTING | ASKING))
        with replacing_folder(run / BUNDLE) as folder:
            bundle.write(folder, {})
        write_json_lines(run / LOG, [])
        return f"{self.own.model}, as it is served"

    def load(self, bundle: Path | None, corpus: Corpus, journals: Path) -> Describer:
        journal = journals / answers_journal(self.own, self._grounding)
        identity = _deciding(self.own, {"model", "frame_size", "endpoint"})
        frames = replace(corpus.frames, side=max(corpus.frames.side, self.own.frame_size))
        server = Server(identity, self.own.max_tokens, is_small(str(self.own.model)), self.own, frames)
        return Asking(journal, corpus, server, self.config)

    @property
    def _grounding(self) -> dict[str, Any]:
        return grounding_inputs(self.config) if self.own.writer.is_grounded else {}


@dataclass(frozen=True)
class Server(Host):
    settings: ServedSettings
    frames: FrameStore

    def job(self, label: str, make_worker: WorkerMaker, requests: int, frames: int) -> Job:
        # Under another prompt, "I can't see a dog" is an answer and no refusal.
        settings = self.settings.model_copy(update={"prompt": label})
        return self.paid_job(
            label, partial(MeteredWorker, make_worker, settings, Key.of(settings), self.frames), requests, frames
        )

    def paid_job(self, label: str, make_worker: Callable[[Resources], Worker], requests: int, frames: int) -> Job:
        what, at_once = f"{frames} frames" if frames else "Sentences, speech and on-screen text", self.settings.requests
        if requests:
            log.warning("%s will leave this machine for %s, in %d requests.", what, self.settings.endpoint, requests)
        return Job(
            label, make_worker, requests, gigabytes=0.5, waiting_workers=at_once, most_workers=at_once, is_paid=True
        )


class MeteredWorker(Worker):
    def __init__(
        self, make_worker: WorkerMaker, settings: ServedSettings, key: Key, store: FrameStore, _: Resources
    ) -> None:
        self._served = ServedModel(settings, key)
        self._worker = make_worker(self._served, store)

    def run(self, chunk: Sequence[Any]) -> list[Record]:
        (record,) = self._worker.run(chunk)
        return [record | self._served.account()]

    def close(self) -> None:
        self._worker.close()
        self._served.close()


class Asking(Narration):
    def __init__(self, journal: Path, corpus: Corpus, server: Server, config: CommonSettings) -> None:
        super().__init__(journal, corpus, str(server.settings.model), server, config)
        self._server, self._grounding, self.usual_part = server, config.grounding.model, server.settings.writer.part

    def still_holds(self, item: Segment, record: Record) -> bool:
        limit = self._server.max_tokens
        return super().still_holds(item, record) and record.get("max_tokens", limit) >= limit

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        frames, settings = sum(len(segment.frames) for segment in pending.values()), self._server.settings
        make_worker = partial(AskingWorker, settings, Key.of(settings), self._server.frames, self._grounding)
        job = self._server.paid_job("captions", make_worker, len(pending) * settings.samples, frames * settings.samples)
        return replace(job, gigabytes=2) if settings.writer.is_grounded else job, pending


class AskingWorker(NarrationWorker):
    def __init__(
        self, settings: ServedSettings, key: Key, store: FrameStore, grounding: str, resources: Resources
    ) -> None:
        self._served, self._limit = ServedModel(settings, key), settings.max_tokens
        matcher = None
        if settings.writer.is_grounded:
            matcher = Matcher(grounding, store, _shared_batches(grounding, resources.device).submit)
        super().__init__(self._served, settings.writer, store, matcher)

    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]:
        (record,) = super().process(segments, frames)
        if "failure" in record:  # and tried again if the limit is raised
            record["max_tokens"] = self._limit
        return [record | self._served.account()]
