"""A pretrained vision-language model, which is shown a few frames of each segment."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError, VideoError
from videoprose.common.files import content_digest, digest, replacing_folder, write_json_lines
from videoprose.common.hub import folder_of, weight_files
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.models.bundle import DESCRIPTION
from videoprose.models.pretrained.prose import without_repeats
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import BUNDLE, LOG, Corpus, Describer, Family
from videoprose.pipeline.families.cutting import cut, cutting_inputs
from videoprose.pipeline.families.released_captions import ReleasedCaptions
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.keys import cached_revision
from videoprose.pipeline.outputs.caption import Caption

VERSION = 2  # raised when the same inputs would give other sentences
FRAME_SIZE = 512
SHOWN_EARLY = 3


class VisionLanguage(Family):
    purpose = "starts from a pretrained vision-language model"
    group, settings = "pretrained", PretrainedSettings
    # Appearance alone finds the events nearly as well as both streams, for a third of the cost.
    defaults: ClassVar = {"features.motion": None}
    needs_bundle, needs_event_times = False, True
    own: PretrainedSettings

    @classmethod
    def claim(cls, name: str) -> dict[str, Any] | None:
        path = Path(name)
        # "artifacts/model" has the form of a hub name too, but beside a folder artifacts it is a mistyped path.
        on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.parent.exists()
        in_folder = (path / "config.json").is_file() and not (path / DESCRIPTION).exists()
        return {"pretrained.model": name} if on_hub or in_folder else None

    def check_training(self) -> None:
        if self.config.imported_features:
            raise UsageError(f"{self.config.model} looks at frames, so it needs --videos in place of --features.")
        if self.config.train.epochs:
            raise UsageError("The pretrained model can't be trained. Pass --set train.epochs=0.")

    def fetch(self) -> None:
        self.check_model(None)

    def check_model(self, bundle: Path | None) -> None:
        from videoprose.models.pretrained.narrator import check_model

        check_model(folder_of(self.own.model, "pretrained.model"), self.own)

    def prepare(self, corpus: Corpus) -> Generator[Step[Any], None, Corpus]:
        yield (released := ReleasedCaptions(corpus, self.own))
        captioned = released.captions(self.author)
        wanted = [video for video in corpus.videos if video.id not in captioned and video.split != "train"]
        segments = yield from cut(corpus, wanted, self.own)
        return replace(corpus, segments=segments | dict.fromkeys(captioned, ()), captioned=captioned)

    def feature_inputs(self) -> dict[str, Any]:
        return {"pretrained": cutting_inputs(self.own)}

    def training_inputs(self, corpus: Corpus) -> dict[str, Any]:
        return self.caption_inputs(None)

    def caption_inputs(self, bundle: Path | None) -> dict[str, Any]:
        return {"pretrained": {**self.own.model_dump(), "model": self.author, "revision": self.revision}}

    def train(self, corpus: Corpus, run: Path) -> str:
        with replacing_folder(run / BUNDLE) as folder:
            self.bundle_of(corpus, {}).write(folder, {})
        write_json_lines(run / LOG, [])
        return f"{self.author}, as it was published"

    def load(self, bundle: Path | None, corpus: Corpus, journals: Path) -> Describer:
        name = digest([VERSION, self.revision, self.own.prompt, self.own.max_tokens])
        return Narrating(journals / f"{name}.jsonl", corpus, self)

    @property
    def author(self) -> str:
        return Path(self.own.model).name if Path(self.own.model).is_dir() else self.own.model

    @cached_property
    def revision(self) -> str | None:
        model = self.own.model
        return content_digest(Path(model)) if Path(model).is_dir() else cached_revision(model)


class Narrating(Describer):
    def __init__(self, journal: Path, corpus: Corpus, family: VisionLanguage) -> None:
        super().__init__(journal, corpus, family.author)
        self._settings, self._deadline = family.own, family.config.features.decode_deadline
        self._shown = count()

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        # Weights may be stored in half the bytes that they take on a CPU.
        weights = weight_files(folder_of(self._settings.model, "pretrained.model"))
        gigabytes = 1 + 2 * sum(file.stat().st_size for file in weights) / 2**30
        make_worker = partial(NarratingWorker, self._settings, self._deadline)
        return Job("captions", make_worker, most_in_process=8, uses_gpu=True, gigabytes=gigabytes), pending

    def finished(self, record: Record) -> None:
        """The first few are shown, so that a poor prompt is noticed before hours have gone by."""
        if "sentences" in record and next(self._shown) < SHOWN_EARLY:
            log.info("For example: %s", " ".join(record["sentences"]))

    def caption(self, video: Video, said: Sequence[tuple[Segment, Record]]) -> Caption:
        caption = super().caption(video, said)
        kept = without_repeats(zip(caption.sentences, caption.stretches, strict=True))
        return replace(caption, sentences=tuple(text for text, _ in kept), stretches=tuple(span for _, span in kept))


class NarratingWorker(ItemWorker):
    def __init__(self, settings: PretrainedSettings, deadline: float, resources: Resources) -> None:
        from videoprose.models.pretrained.narrator import Narrator

        folder = folder_of(settings.model, "pretrained.model")
        self._narrator = Narrator(folder, settings, choose_device(resources.device))
        self._decoder = DecoderProcess(deadline)

    def failure(self, item: Segment, error: VideoError) -> Record:
        return item.video.failure(error)

    def process(self, item: Segment) -> Record:
        with item.video.opened() as file, closing(self._decoder.frames(*file, item.frames, FRAME_SIZE)) as frames:
            shown = list(frames)
        if not (sentence := self._narrator.describe(shown)):
            raise VideoError("got no words from the model; try another pretrained.prompt")
        return {"sentences": [sentence]}

    def close(self) -> None:
        self._decoder.close()
