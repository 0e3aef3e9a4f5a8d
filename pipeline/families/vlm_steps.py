"""What the vision-language model does on the executors: look at segments, weigh sentences, and write its own."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from videoprose.common.devices import choose_device
from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.common.hub import weight_files
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import Pixels
from videoprose.models.bundle import Bundle
from videoprose.models.pretrained.base_model import base_folder, is_tunable
from videoprose.models.pretrained.prose import Choice, paragraph
from videoprose.models.pretrained.token_files import Shown
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.common_settings import CommonSettings
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus, Describer, SegmentStep
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import Caption

if TYPE_CHECKING:
    from videoprose.models.pretrained.split_model import SplitModel

VERSION = 3  # raised when the same inputs would give other tokens or sentences
FRAME_SIZE = 512
SHOWN_EARLY = 3
RUNNERS_UP = 7
SEGMENTS_AT_ONCE = {"cpu": 8, "cuda": 64}


@dataclass(frozen=True)
class Model:
    """What a worker needs to load it."""

    settings: PretrainedSettings
    store: Path  # of its tower's tokens
    journals: Path
    config: CommonSettings
    bundle: Path | None = None  # with adapters

    def load(self, resources: Resources) -> "SplitModel":
        from videoprose.models.pretrained.adapters import read_adapters
        from videoprose.models.pretrained.split_model import SplitModel

        tuned = () if self.bundle is None else read_adapters(Bundle.read(self.bundle), self.bundle)
        return SplitModel(
            base_folder(self.settings), self.settings, choose_device(resources.device), self.store, *tuned
        )

    def job(self, label: str, worker: Callable[["Model", Resources], Worker], batched: bool = True) -> Job:
        # Weights may be stored in half the bytes that they take on a CPU.
        gigabytes = 1 + 2 * sum(file.stat().st_size for file in weight_files(base_folder(self.settings))) / 2**30
        device = self.config.device if self.config.device != "auto" else choose_device("auto").type
        size = SEGMENTS_AT_ONCE[device] if batched else 1
        return Job(label, partial(worker, self), 24 if batched else 8, size, uses_gpu=True, gigabytes=gigabytes)

    def shown(self, segment: Segment, names: Iterable[str]) -> Shown:
        return Shown(tuple(self.store / name for name in names), segment.speech)


class FrameWorker(Worker):
    """Decodes a chunk's frames, and hands over all that it could read at once."""

    def __init__(self, model: Model, _: Resources) -> None:
        self._decoder = DecoderProcess(model.config.features.decode_deadline)

    @abstractmethod
    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]: ...

    def run(self, chunk: Sequence[Segment]) -> list[Record]:
        records, frames = {}, {}
        for number, segment in enumerate(chunk):
            try:
                frames[number] = self._frames(segment)
            except VideoError as error:
                records[number] = segment.video.failure(error)
        records |= zip(frames, self.process([chunk[number] for number in frames], list(frames.values())), strict=True)
        return [records[number] for number in range(len(chunk))]

    def _frames(self, segment: Segment) -> list[Pixels]:
        with segment.video.opened() as file, closing(self._decoder.frames(*file, segment.frames, FRAME_SIZE)) as frames:
            return list(frames)

    def close(self) -> None:
        self._decoder.close()


class Looking(SegmentStep):
    """The frozen tower's tokens, which every epoch and every later run share."""

    fields = frozenset({"tokens"})

    def __init__(self, segments: Iterable[Segment], model: Model) -> None:
        settings, self._model = model.settings, model
        super().__init__(model.journals / f"{settings.precision}-{settings.frames_per_picture}.jsonl", segments)

    def still_holds(self, item: Segment, record: Record) -> bool:
        files = (self._model.store / name for name in record.get("tokens", ()))
        return super().still_holds(item, record) and all(map(Path.exists, files))

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        return self._model.job("vision tower", LookingWorker), pending

    def shown(self) -> dict[Segment, Shown]:
        results = ((self.items[name], record) for name, record in self.results().items())
        return {segment: self._model.shown(segment, record["tokens"]) for segment, record in results}


class LookingWorker(FrameWorker):
    def __init__(self, model: Model, resources: Resources) -> None:
        super().__init__(model, resources)
        self._network = model.load(resources)

    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]:
        return [{"tokens": names} for names in self._network.look(frames)]


Question = tuple[Shown, tuple[str, ...]]  # a segment, and the sentences that may be about it


class Weighing(Step[Question]):
    """How likely the published model is to say each sentence."""

    unit, fields = "segment", frozenset({"likelihoods"})

    def __init__(self, questions: Mapping[str, Question], model: Model) -> None:
        self._model = model
        name = digest(model.settings.model_dump(include={"prompt", "max_tokens", "precision"}))
        super().__init__(model.journals / f"alignment-{name}.jsonl", questions)

    def key(self, item: Question) -> str:
        shown, sentences = item
        return digest([[path.name for path in shown.files], shown.speech, sentences])

    def plan(self, pending: dict[str, Question]) -> tuple[Job, dict[str, Question]]:
        return self._model.job("alignment", WeighingWorker), pending

    def likelihoods(self) -> dict[str, dict[str, float]]:
        results = self.results().items()
        return {name: dict(zip(self.items[name][1], record["likelihoods"], strict=True)) for name, record in results}


class WeighingWorker(ItemWorker):
    def __init__(self, model: Model, resources: Resources) -> None:
        self._network = model.load(resources)

    def process(self, item: Question) -> Record:
        return {"likelihoods": [round(each, 2) for each in self._network.likelihoods(*item)]}


class Narrating(Describer):
    def __init__(self, journal: Path, corpus: Corpus, author: str, model: Model) -> None:
        super().__init__(journal, corpus, author)
        self._model, self._shown = model, count()

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        if is_tunable(base_folder(self._model.settings)):
            return self._model.job("captions", WritingWorker), pending
        return self._model.job("captions", NarratingWorker, batched=False), pending

    def finished(self, record: Record) -> None:
        """The first few are shown, so that a poor prompt is noticed before hours have gone by."""
        if "sentences" in record and next(self._shown) < SHOWN_EARLY:
            log.info("For example: %s", " ".join(record["sentences"]))

    def caption(self, video: Video, said: Sequence[tuple[Segment, Record]]) -> Caption:
        caption = super().caption(video, said)
        choices = ([Choice(*each) for each in record["choices"]] for _, record in said)
        kept = paragraph(zip(choices, caption.stretches, strict=True))
        return replace(
            caption,
            sentences=tuple(choice.text for choice, _ in kept),
            stretches=tuple(stretch for _, stretch in kept),
            confidences=tuple(choice.confidence for choice, _ in kept),
        )


def _record(choices: Sequence[Choice]) -> Record:
    if not choices:
        return {"failure": "got no words from the model; try another pretrained.prompt"}
    kept: list[Any] = [(text, round(confidence, 3)) for text, confidence in choices[: 1 + RUNNERS_UP]]
    return {"sentences": [choices[0].text], "choices": kept}


class WritingWorker(FrameWorker):
    def __init__(self, model: Model, resources: Resources) -> None:
        super().__init__(model, resources)
        self._model, self._network = model, model.load(resources)

    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]:
        shown = list(map(self._model.shown, segments, self._network.look(frames)))
        return list(map(_record, self._network.write(shown)))


class NarratingWorker(FrameWorker):
    """For any other architecture, through its own `generate`."""

    def __init__(self, model: Model, resources: Resources) -> None:
        from videoprose.models.pretrained.narrator import Narrator

        super().__init__(model, resources)
        self._narrator = Narrator(base_folder(model.settings), model.settings, choose_device(resources.device))

    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]:
        choices = map(self._narrator.choose, frames, (segment.speech for segment in segments))
        return [_record([choice] if choice.text else []) for choice in choices]
