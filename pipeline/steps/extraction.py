"""Fill the feature store with whatever streams each video lacks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from videoprose.common.devices import choose_device
from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.extract.extractor import Extractor
from videoprose.extract.row_maker import RowMaker
from videoprose.extract.settings import FeatureSettings, Recipe
from videoprose.extract.store import FORMAT_VERSION, DamagedFeaturesError, StreamStore
from videoprose.pipeline.engine.executors.job import Job, Resources, VideoWorker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import REDO, Step
from videoprose.pipeline.inputs.footage import Footage


def fetch_backbones(settings: FeatureSettings, recipes: Sequence[Recipe]) -> None:
    """Download once, here, where the user sees it, and not on every worker."""
    from videoprose.extract.backbones import locate_weights

    for recipe in recipes:
        locate_weights(recipe.stream, recipe.backbone, settings.weights_of(recipe.stream))


def _sizes(stores: Sequence[StreamStore], video: str) -> list[int]:
    return [store.path(video).stat().st_size for store in stores]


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


class ExtractWorker(VideoWorker):
    """Decodes, and writes the rows. The backbones are its own on a CPU, and shared with other workers on a GPU."""

    def __init__(self, settings: FeatureSettings, stores: Sequence[StreamStore], resources: Resources) -> None:
        assert resources.row_maker is not None
        self._stores = {store.recipe.stream: store for store in stores}
        self._extractor = Extractor(settings, resources.row_maker)

    def failure(self, item: Footage, error: VideoError) -> Record:
        return item.failure(error)

    def process(self, item: Footage) -> Record:
        item.check_unchanged()
        for stream, features in self._extractor.extract(item.path, item.info, item.lacking).items():
            self._stores[stream].write(item.fingerprint, features)
        return _receipt(list(self._stores.values()), item.fingerprint)

    def close(self) -> None:
        self._extractor.close()


class Extraction(Step[Footage]):
    def __init__(
        self, folder: Path, videos: Mapping[str, Footage], settings: FeatureSettings, recipes: Sequence[Recipe]
    ) -> None:
        weights = {f"{recipe.stream}_weights": settings.weights_of(recipe.stream) for recipe in recipes}
        self._settings = settings.model_copy(update={key: path and path.absolute() for key, path in weights.items()})
        self.stores = [StreamStore((settings.store or folder).absolute(), recipe) for recipe in recipes]
        name = digest([FORMAT_VERSION, *(recipe.key for recipe in recipes)])
        super().__init__(folder / "journals" / f"{name}.jsonl", videos)

    def key(self, item: Footage) -> str:
        return item.fingerprint

    def still_holds(self, item: Footage, record: Record) -> bool:
        if "failure" in record:
            return item.still_fails(record)
        with suppress(OSError):
            return _sizes(self.stores, item.fingerprint) == record["bytes"]
        return False

    def plan(self, pending: dict[str, Footage]) -> tuple[Job, dict[str, Footage]]:
        tasks = {}
        for key, footage in pending.items():
            force = self.journal.records.get(key) == REDO
            lacking = tuple(store.recipe.stream for store in self.stores if force or not _holds(store, key))
            if lacking:
                tasks[key] = replace(footage, lacking=lacking)
            else:  # made by another run, or just before a kill
                self.journal.add({key: _receipt(self.stores, key)})
        streams = {stream for task in tasks.values() for stream in task.lacking}
        needed = [store.recipe for store in self.stores if store.recipe.stream in streams]
        if needed:
            fetch_backbones(self._settings, needed)
        job = Job(
            "features",
            partial(ExtractWorker, self._settings, self.stores),
            handful=16,
            uses_gpu=self._settings.precision != "int8",
            gigabytes=2.5,
            make_row_maker=partial(load_backbones, self._settings, needed),
        )
        return job, tasks

    def warnings(self) -> dict[str, str]:
        found = {name: self.items[name].info.warning or record["warning"] for name, record in self.results().items()}
        return {name: warning for name, warning in found.items() if warning}


def _holds(store: StreamStore, video: str) -> bool:
    if store.path(video).exists():
        with suppress(DamagedFeaturesError):
            return bool(store.read(video))
    return False
