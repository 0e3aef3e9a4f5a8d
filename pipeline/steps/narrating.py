"""Have a pretrained model describe each video's events."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from pathlib import Path

from videoprose.common.devices import choose_device
from videoprose.common.errors import VideoError
from videoprose.common.files import content_digest, digest
from videoprose.common.hub import folder_of, weight_files
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.models.insight import Insight, Stretch
from videoprose.models.pretrained.events import frame_times
from videoprose.models.pretrained.prose import without_repeats
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors.job import Job, Resources, VideoWorker, usable_cores
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.footage import Footage
from videoprose.pipeline.outputs.caption import Caption

VERSION = 1  # raised when the same inputs would give another result
FRAME_SIZE = 512
SHOWN_EARLY = 3
CPU_SECONDS_PER_FRAME = 5  # of the default model


@dataclass(frozen=True)
class Story:
    footage: Footage
    events: list[Stretch]
    times: list[list[float]]  # of each event's frames


class NarrateWorker(VideoWorker):
    def __init__(self, settings: PretrainedSettings, deadline: float, resources: Resources) -> None:
        from videoprose.models.pretrained.narrator import Narrator

        self._narrator = Narrator(
            folder_of(settings.model, "pretrained.model"), settings, choose_device(resources.device)
        )
        self._decoder = DecoderProcess(deadline)

    def failure(self, item: Story, error: VideoError) -> Record:
        return item.footage.failure(error)

    def process(self, item: Story) -> Record:
        video, times = item.footage, [time for event in item.times for time in event]
        video.check_unchanged()
        with closing(self._decoder.frames(video.path, video.info, times, FRAME_SIZE)) as decoded:
            frames = iter(list(decoded))
        said = [self._narrator.describe(list(islice(frames, len(event)))) for event in item.times]
        if not any(said):
            raise VideoError("got no words from the model; try another pretrained.prompt")
        return {"said": said}

    def close(self) -> None:
        self._decoder.close()


class Narrating(Step[Story]):
    unit = "frame"

    def __init__(
        self,
        folder: Path,
        footage: Mapping[str, Footage],
        events: Mapping[str, list[Stretch]],
        settings: PretrainedSettings,
        deadline: float,
    ) -> None:
        self._settings, self._deadline, self._folder = settings, deadline, folder_of(settings.model, "pretrained.model")
        # A hub model's folder is named after its revision.
        model = content_digest(self._folder) if Path(settings.model).is_dir() else self._folder.name
        name = digest([VERSION, model, settings.prompt, settings.max_tokens])
        stories = {
            video: Story(
                footage[video], cuts, [frame_times(cut, footage[video].info.duration, settings) for cut in cuts]
            )
            for video, cuts in events.items()
        }
        super().__init__(folder / f"{name}.jsonl", stories)
        self._shown = count()

    def key(self, item: Story) -> str:
        return digest([item.footage.fingerprint, item.events, item.times])

    def amount(self, item: Story) -> int:
        return sum(map(len, item.times))

    def plan(self, pending: dict[str, Story]) -> tuple[Job, dict[str, Story]]:
        frames = sum(map(self.amount, pending.values()))
        log.info(
            "%d frames of %d videos are to be described. Without a GPU, the default model takes about %.0f min on "
            "this machine's cores.",
            frames,
            len(pending),
            max(1, frames * CPU_SECONDS_PER_FRAME / usable_cores() / 60),
        )
        # Weights may be stored in half the bytes that they take on a CPU.
        gigabytes = 1 + 2 * sum(file.stat().st_size for file in weight_files(self._folder)) / 2**30
        make_worker = partial(NarrateWorker, self._settings, self._deadline)
        return Job("captions", make_worker, handful=8, uses_gpu=True, gigabytes=gigabytes), pending

    def still_holds(self, item: Story, record: Record) -> bool:
        return "failure" not in record or item.footage.still_fails(record)

    def finished(self, record: Record) -> None:
        """The first few are shown, so that a poor prompt is noticed before hours have gone by."""
        if "said" in record and next(self._shown) < SHOWN_EARLY:
            log.info("For example: %s", " ".join(record["said"]))

    def captions(self) -> list[Caption]:
        model = Path(self._settings.model).name if Path(self._settings.model).is_dir() else self._settings.model
        captions = []
        for name, record in self.results().items():
            story, duration = self.items[name], self.items[name].footage.info.duration
            sentences, stretches = zip(*without_repeats(zip(record["said"], story.events, strict=True)), strict=True)
            insight = Insight(seen=[round(time / duration, 6) for event in story.times for time in event])
            captions.append(Caption(name, sentences, duration, None, stretches, model, insight=json.dumps(insight)))
        return captions
