"""Fill the feature store with whatever streams each video lacks."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from videoprose.common.devices import choose_device
from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.extract.extractor import ALL_ROWS, Alongside, Extractor
from videoprose.extract.row_maker import RowMaker
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import FeatureSettings, Recipe, Stream
from videoprose.extract.store import FORMAT_VERSION, DamagedFeaturesError, Features, StreamStore
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import REDO, Step
from videoprose.pipeline.inputs.video import Segment, Video

ROWS_PER_PART = 480  # a multiple of the backbones' windows and batches, so that parts give the rows of the whole


class Task(NamedTuple):
    video: Video
    lacking: tuple[Stream, ...]
    part: int | None = None  # of a long video
    surveyed: Segment | None = None  # the part of it whose survey makes these rows

    @property
    def name(self) -> str:
        """In the store."""
        if self.surveyed:
            return f"{self.video.fingerprint}-{self.surveyed.key}"
        return self.video.fingerprint + ("" if self.part is None else f"-{self.part}")


def fetch_backbones(settings: FeatureSettings, recipes: Sequence[Recipe]) -> None:
    """Download once, here, where the user sees it, and not on every worker."""
    from videoprose.extract.backbones import locate_weights

    for recipe in recipes:
        locate_weights(recipe.stream, recipe.backbone, settings.weights_of(recipe.stream))


def _sizes(stores: Sequence[StreamStore], video: str) -> list[int]:
    return [os.stat(store.file(video)).st_size for store in stores]  # noqa: PTH116 - a Path would take longer


def _receipt(stores: Sequence[StreamStore], video: str) -> Record:
    """Made by reading the files back. Afterwards their sizes are enough to notice one that was cut or deleted."""
    warnings = [store.read(video).warning for store in stores]
    return {"bytes": _sizes(stores, video), "warning": next(filter(None, warnings), None)}


def load_backbones(settings: FeatureSettings, recipes: Sequence[Recipe], resources: Resources) -> RowMaker:
    from videoprose.extract.backbones import load_backbone
    from videoprose.extract.inference import start_inference

    backbones = {
        str(recipe.stream): load_backbone(recipe.stream, recipe.backbone, settings.weights_of(recipe.stream))
        for recipe in recipes
    }
    return start_inference(backbones, choose_device(resources.device), settings.precision, resources.threads)


class ExtractWorker(ItemWorker):
    """Decodes, and writes the rows. The backbones are its own on a CPU, and shared with other workers on a GPU."""

    def __init__(self, settings: FeatureSettings, stores: Sequence[StreamStore], resources: Resources) -> None:
        assert resources.server is not None
        self._stores = {store.recipe.stream: store for store in stores}
        self.extractor = Extractor(settings, cast(RowMaker, resources.server))

    def failure(self, item: Task, error: VideoError) -> Record:
        return item.video.failure(error)

    def process(self, item: Task) -> Record:
        rows = ALL_ROWS if item.part is None else slice(item.part * ROWS_PER_PART, (item.part + 1) * ROWS_PER_PART)
        self.write_rows(item, rows)
        return _receipt(list(self._stores.values()), item.name) if item.part is None else {}

    def write_rows(self, task: Task, rows: slice, alongside: Alongside | None = None) -> None:
        with task.video.opened() as (path, info):
            for stream, features in self.extractor.extract(path, info, task.lacking, rows, alongside).items():
                self._stores[stream].write(task.name, features)

    def close(self) -> None:
        self.extractor.close()


class Extraction(Step[Video]):
    fields = frozenset({"bytes", "warning"})

    def __init__(
        self, folder: Path, videos: Iterable[Video], settings: FeatureSettings, recipes: Sequence[Recipe]
    ) -> None:
        weights = {f"{recipe.stream}_weights": settings.weights_of(recipe.stream) for recipe in recipes}
        self._settings = settings.model_copy(update={key: path and path.absolute() for key, path in weights.items()})
        self.stores = [StreamStore((settings.store or folder).absolute(), recipe) for recipe in recipes]
        name = digest([FORMAT_VERSION, *(recipe.key for recipe in recipes)])
        super().__init__(folder / "journals" / f"{name}.jsonl", {video.id: video for video in videos})

    def key(self, item: Video) -> str:
        return item.fingerprint

    def still_holds(self, item: Video, record: Record) -> bool:
        if "failure" in record:
            return item.still_fails(record)
        with suppress(OSError):
            return _sizes(self.stores, item.fingerprint) == record["bytes"]
        return False

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Task]]:
        lacking = {key: self.settle(video, self.parts(video)) for key, video in pending.items()}
        tasks = {key: Task(pending[key].unlabelled(), streams) for key, streams in lacking.items() if streams}
        return self.job(tasks.values(), most_in_process=16), tasks

    def settle(self, video: Video, parts: Sequence[Task]) -> tuple[Stream, ...]:
        """Joins its parts where they are all there. Returns the streams that it still lacks."""
        names = [task.name for task in parts]
        if not (lacking := tuple(each for each in self.lacking(video) if not self._join(video, each, names))):
            # Made in parts, by another run, or just before a kill.
            self.journal.add({video.fingerprint: _receipt(self.stores, video.fingerprint)})
            self._pending = None
        return lacking

    def lacking(self, video: Video) -> tuple[Stream, ...]:
        force = self.journal.records.get(video.fingerprint) == REDO
        return tuple(store.recipe.stream for store in self.stores if force or not _stored(store, video.fingerprint))

    def parts(self, video: Video) -> list[Task]:
        """None for a video that is short enough to be done at once."""
        rows = len(sample_times(video.duration or 0, self._settings.rate, self._settings.count))
        if rows <= ROWS_PER_PART:
            return []
        lacking = self.lacking(video)
        return [Task(video.unlabelled(), lacking, part) for part in range(-(-rows // ROWS_PER_PART)) if lacking]

    def job(self, tasks: Iterable[Task], most_in_process: int, worker: type[ExtractWorker] = ExtractWorker) -> Job:
        streams = {stream for task in tasks for stream in task.lacking}
        needed = [store.recipe for store in self.stores if store.recipe.stream in streams]
        if needed:
            fetch_backbones(self._settings, needed)
        return Job(
            "features",
            partial(worker, self._settings, self.stores),
            most_in_process,
            uses_gpu=self._settings.precision != "int8",
            gigabytes=2.5,
            make_server=partial(load_backbones, self._settings, needed),
        )

    def _join(self, video: Video, stream: Stream, names: Sequence[str]) -> bool:
        store = next(store for store in self.stores if store.recipe.stream == stream)
        parts = [part for name in names if (part := _stored(store, name))]  # a short stretch may have no rows
        times = sample_times(video.duration or 0, self._settings.rate, self._settings.count)
        if is_whole := bool(parts) and np.array_equal(np.concatenate([each.times for each in parts]), times):
            warning = next(filter(None, (each.warning for each in parts)), None)
            store.write(video.fingerprint, Features(np.concatenate([each.rows for each in parts]), times, warning))
        for name in names:
            store.path(name).unlink(missing_ok=True)
        return is_whole

    def warnings(self) -> dict[str, str]:
        probed = {name: video.info.warning for name, video in self.items.items() if video.info and video.info.warning}
        return super().warnings() | {name: probed[name] for name in probed.keys() & self.results().keys()}

    def forget_damaged(self) -> bool:
        keys = {self.keys[name] for name in self.results()}
        damaged = [key for key in keys if not all(_stored(store, key) for store in self.stores)]
        self.journal.add({key: {"bytes": None, "warning": None} for key in damaged})
        return bool(damaged)


class Parts(Step[Task]):
    """Long videos a few minutes at a time, so that one is spread over the workers and resumes. `Extraction` joins them.

    If a part fails, `Extraction` tries the video whole, and reports on it.
    """

    unit, stops_early = "part", False

    def __init__(self, extraction: Extraction) -> None:
        tasks = {task.name: task for video in extraction.pending().values() for task in extraction.parts(video)}
        super().__init__(extraction.journal.path.parent.with_name("parts") / extraction.journal.path.name, tasks)
        self._extraction = extraction

    def key(self, item: Task) -> str:
        return item.name

    def still_holds(self, item: Task, record: Record) -> bool:
        stores = (store for store in self._extraction.stores if store.recipe.stream in item.lacking)
        is_joined = not self._extraction.is_pending(item.video.fingerprint)
        return is_joined or "failure" in record or all(store.path(item.name).exists() for store in stores)

    def group(self, item: Task) -> str:
        return item.video.fingerprint

    def plan(self, pending: dict[str, Task]) -> tuple[Job, dict[str, Task]]:
        return self._extraction.job(pending.values(), most_in_process=2), pending

    def failures(self) -> dict[str, str]:
        return {}


def _stored(store: StreamStore, video: str) -> Features | None:
    if store.path(video).exists():
        with suppress(DamagedFeaturesError):
            return store.read(video)
    return None
