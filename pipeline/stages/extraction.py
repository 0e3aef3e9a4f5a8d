"""Fill the feature store with whatever streams each video lacks."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

from videoprose.common.devices import choose_device
from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.extract.extractor import Extractor
from videoprose.extract.row_maker import RowMaker
from videoprose.extract.settings import FeatureSettings, Recipe, Stream
from videoprose.extract.store import FORMAT_VERSION, DamagedFeaturesError, StreamStore
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import REDO, Step
from videoprose.pipeline.inputs.video import Video

Task = tuple[Video, tuple[Stream, ...]]  # with the streams that it lacks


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
        self._extractor = Extractor(settings, cast(RowMaker, resources.server))

    def failure(self, item: Task, error: VideoError) -> Record:
        return item[0].failure(error)

    def process(self, item: Task) -> Record:
        video, lacking = item
        with video.opened() as (path, info):
            for stream, features in self._extractor.extract(path, info, lacking).items():
                self._stores[stream].write(video.fingerprint, features)
        return _receipt(list(self._stores.values()), video.fingerprint)

    def close(self) -> None:
        self._extractor.close()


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
        tasks = {}
        for key, video in pending.items():
            force = self.journal.records.get(key) == REDO
            lacking = tuple(store.recipe.stream for store in self.stores if force or not _holds(store, key))
            if lacking:
                tasks[key] = video.unlabelled(), lacking
            else:  # made by another run, or just before a kill
                self.journal.add({key: _receipt(self.stores, key)})
        streams = {stream for _, lacking in tasks.values() for stream in lacking}
        needed = [store.recipe for store in self.stores if store.recipe.stream in streams]
        if needed:
            fetch_backbones(self._settings, needed)
        job = Job(
            "features",
            partial(ExtractWorker, self._settings, self.stores),
            most_in_process=16,
            uses_gpu=self._settings.precision != "int8",
            gigabytes=2.5,
            make_server=partial(load_backbones, self._settings, needed),
        )
        return job, tasks

    def warnings(self) -> dict[str, str]:
        probed = {name: video.info.warning for name, video in self.items.items() if video.info and video.info.warning}
        return super().warnings() | {name: probed[name] for name in probed.keys() & self.results().keys()}

    def forget_damaged(self) -> bool:
        keys = {self.keys[name] for name in self.results()}
        damaged = [key for key in keys if not all(_holds(store, key) for store in self.stores)]
        self.journal.add({key: {"bytes": None, "warning": None} for key in damaged})
        return bool(damaged)


def _holds(store: StreamStore, video: str) -> bool:
    if store.path(video).exists():
        with suppress(DamagedFeaturesError):
            return bool(store.read(video))
    return False
