"""Caption with a pretrained model: cut each video into events, and then have each described."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from videoprose.common.devices import choose_device
from videoprose.common.errors import VideoError
from videoprose.common.files import content_digest, digest
from videoprose.common.hub import model_folder, weight_files
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.models.insight import Stretch
from videoprose.models.pretrained.events import cut_events, frame_times
from videoprose.models.pretrained.prose import without_repeats
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.console import log
from videoprose.pipeline.datasets.feature_reader import FeatureReader
from videoprose.pipeline.datasets.manifest import Video
from videoprose.pipeline.executors.job import Job, Resources, VideoWorker, usable_cores
from videoprose.pipeline.journal import Record
from videoprose.pipeline.steps.describing import caption_from
from videoprose.pipeline.steps.extraction import Footage
from videoprose.pipeline.steps.step import Step
from videoprose.pipeline.writers import Caption

FORMAT_VERSION = 1
FRAME_SIZE = 512
CPU_SECONDS_PER_FRAME = 5  # of the default model


def pretrained_folder(settings: PretrainedSettings) -> Path:
    return Path(settings.model) if Path(settings.model).is_dir() else model_folder(settings.model, "pretrained.model")


class CutWorker(VideoWorker):
    def __init__(self, features: FeatureReader, settings: PretrainedSettings, _: Resources) -> None:
        self._features, self._settings = features, settings

    def process(self, item: Video) -> Record:
        assert item.duration is not None
        return {"events": cut_events(self._features.streams(item), item.duration, self._settings)}


class Cutting(Step[Video]):
    def __init__(
        self, folder: Path, videos: Iterable[Video], features: FeatureReader, settings: PretrainedSettings
    ) -> None:
        self._make_worker = partial(CutWorker, features, settings)
        used = settings.model_dump(include={"event_price", "max_frames", "frames_per_event"})
        name = digest([FORMAT_VERSION, features.recipe_keys, used])
        super().__init__(folder / f"{name}.jsonl", {video.id: video for video in videos})

    def key(self, item: Video) -> str:
        return item.fingerprint

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        return Job("events", self._make_worker, handful=2000, chunk_size=16, gigabytes=0.5), pending

    def events(self) -> dict[str, list[Stretch]]:
        return {name: list(map(tuple, record["events"])) for name, record in self.results().items()}


@dataclass(frozen=True)
class Story:
    footage: Footage
    events: list[Stretch]
    times: list[list[float]]  # of each event's frames


class NarrateWorker(VideoWorker):
    def __init__(self, settings: PretrainedSettings, deadline: float, resources: Resources) -> None:
        from videoprose.models.pretrained.narrator import Narrator

        self._narrator = Narrator(pretrained_folder(settings), settings, choose_device(resources.device))
        self._decoder = DecoderProcess(deadline)

    def process(self, item: Story) -> Record:
        video, times = item.footage, [time for event in item.times for time in event]
        with closing(self._decoder.frames(video.path, video.info, times, FRAME_SIZE)) as decoded:
            frames = iter(list(decoded))
        said = [self._narrator.describe(list(islice(frames, len(event)))) for event in item.times]
        if not (told := without_repeats(zip(said, item.events, strict=True))):
            raise VideoError("got no words from the model; try another pretrained.prompt")
        sentences, stretches = zip(*told, strict=True)
        seen = [round(time / video.info.duration, 6) for time in times]
        return {"sentences": sentences, "stretches": stretches, "insight": {"seen": seen}}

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
        self._settings, self._deadline, self._folder = settings, deadline, pretrained_folder(settings)
        # A hub model's folder is named after its revision.
        model = content_digest(self._folder) if Path(settings.model).is_dir() else self._folder.name
        name = digest([FORMAT_VERSION, model, settings.prompt, settings.max_tokens])
        stories = {
            video: Story(
                footage[video], cuts, [frame_times(cut, footage[video].info.duration, settings) for cut in cuts]
            )
            for video, cuts in events.items()
        }
        super().__init__(folder / f"{name}.jsonl", stories)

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

    def captions(self) -> list[Caption]:
        model = Path(self._settings.model).name if Path(self._settings.model).is_dir() else self._settings.model
        return [
            caption_from(record, name, self.items[name].footage.info.duration, model)
            for name, record in self.results().items()
        ]
