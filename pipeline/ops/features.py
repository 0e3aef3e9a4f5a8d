"""Feature extraction: fill the feature store with whatever streams each video lacks."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from videoprose.common.devices import choose_device
from videoprose.common.files import digest
from videoprose.extract.backbone_runner import BackboneRunner
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.extractor import ALL_ROWS, Alongside, Extractor
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import SPEECH, FeatureSettings, Recipe, Stream
from videoprose.extract.store import FORMAT_VERSION, DamagedFeaturesError, Features, StreamStore
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import REDO, Run
from videoprose.pipeline.engine.worker import Device, Worker
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.processing import one_by_one

VECTORS_PER_PART = 480  # a multiple of the backbones' windows and batches, so that the parts add up to the whole


class ExtractionTask(NamedTuple):
    video: Video
    streams: tuple[Stream, ...]  # that it lacks
    name: str  # in the store: the video's fingerprint, or a name for one of its parts
    part: slice = ALL_ROWS


def extract_features(run: Run, corpus: Corpus) -> Corpus:
    """Return the corpus without the videos that gave no features."""
    extraction = Extraction(run, corpus)
    pending = extraction.pending()
    extraction.extract_long_videos_in_parts(pending)
    if run.computes:
        for video in pending:
            extraction.join(video, [task.name for task in extraction.parts(video)])
    results = run.map(extraction.op(extraction.backbones_for(pending)), extraction.videos)
    for video, _ in results.done:
        if video.info and video.info.warning:
            run.warn(video.id, video.info.warning)
    return corpus.without(results.incomplete)


class Backbones(NamedTuple):
    """What a worker needs to compute some streams and store them."""

    settings: FeatureSettings
    recipes: tuple[Recipe, ...]  # of the backbones to load
    stores: Sequence[StreamStore]  # of every stream

    def download(self, _items: object = ()) -> None:
        download_backbones(self.settings, self.recipes)

    def needs(self, ray_above: float) -> Needs:
        gpu_is_of_use = self.settings.precision != "int8"
        return Needs("backbones", "shared" if gpu_is_of_use else "unused", gigabytes=2.5, ray_above=ray_above)

    def extractor(self, worker: Worker) -> Extractor:
        runner = worker.load_shared(load_backbones, self.settings, self.recipes)
        return Extractor(self.settings, runner, worker.load(DecoderProcess, self.settings.decode_deadline))

    def extract(self, worker: Worker, task: ExtractionTask, alongside: Alongside | None = None) -> None:
        stores = {store.recipe.stream: store for store in self.stores}
        extractor = self.extractor(worker)
        with task.video.opened() as (path, info):
            for stream, features in extractor.extract(path, info, task.streams, task.part, alongside).items():
                stores[stream].write(task.name, features)


class Extraction:
    """The feature store of a corpus, and the journal that says which of its videos are complete."""

    def __init__(self, run: Run, corpus: Corpus) -> None:
        self._run, self._folder = run, corpus.folder
        self.videos = [video for video in corpus.videos if video.info]  # imported features need no extraction
        self._stores = [store for store in corpus.recipes.stores() if store.recipe.stream != SPEECH]
        settings = corpus.config.features
        weights = {f"{store.recipe.stream}_weights": settings.weights_of(store.recipe.stream) for store in self._stores}
        self._settings = settings.model_copy(update={key: path and path.absolute() for key, path in weights.items()})
        name = digest([FORMAT_VERSION, *(store.recipe.key for store in self._stores)])
        self._journal = run.journal(corpus.folder / "journals" / f"{name}.jsonl")

    def op(self, backbones: Backbones) -> Op[Video]:
        return Op(
            label="features",
            journal=self._journal.path,
            key=lambda video: video.fingerprint,
            name=lambda video: video.id,
            process=one_by_one(extract_video, backbones),
            needs=backbones.needs(ray_above=16),
            fields=frozenset({"bytes", "warning"}),
            is_valid=self._is_valid,
            before_work=backbones.download,
            to_task=lambda video: ExtractionTask(video.unlabelled(), self.lacking(video), video.fingerprint),
        )

    def pending(self) -> list[Video]:
        return self._run.pending(self.op(self.backbones_for(())), self.videos)

    def backbones_for(self, videos: Iterable[Video]) -> Backbones:
        """Return the backbones whose features these videos lack. The others' weights may no longer be at hand."""
        streams = {stream for video in videos for stream in self.lacking(video)} if self._run.computes else set()
        recipes = tuple(store.recipe for store in self._stores if store.recipe.stream in streams)
        return Backbones(self._settings, recipes, self._stores)

    def lacking(self, video: Video) -> tuple[Stream, ...]:
        is_forced = self._journal.records.get(video.fingerprint) == REDO
        stores = (store for store in self._stores if is_forced or not _read(store, video.fingerprint))
        return tuple(store.recipe.stream for store in stores)

    def parts(self, video: Video) -> list[ExtractionTask]:
        """Return the parts of a long video, or none for one that is short enough to be done at once."""
        count = math.ceil(len(self._times(video)) / VECTORS_PER_PART)
        streams = self.lacking(video) if count > 1 else ()
        return [
            ExtractionTask(
                video.unlabelled(),
                streams,
                f"{video.fingerprint}-{number}",
                slice(number * VECTORS_PER_PART, (number + 1) * VECTORS_PER_PART),
            )
            for number in range(count if streams else 0)
        ]

    def extract_long_videos_in_parts(self, videos: Sequence[Video]) -> None:
        """Extract long videos in parts, which spread over the workers and resume. If one fails, the video is tried
        whole.
        """
        tasks = [task for video in videos for task in self.parts(video)]
        backbones = self.backbones_for(videos if tasks else ())

        def is_valid(task: ExtractionTask, record: Record) -> bool:
            stores = (store for store in self._stores if store.recipe.stream in task.streams)
            return "failure" in record or all(store.path(task.name).exists() for store in stores)

        op: Op[ExtractionTask] = Op(
            label="features",
            journal=self._folder / "parts" / self._journal.path.name,
            key=lambda task: task.name,
            name=lambda task: task.video.id,
            group=lambda task: task.video.fingerprint,
            process=one_by_one(extract_part, backbones),
            needs=backbones.needs(ray_above=2),
            unit="part",
            is_valid=is_valid,
            is_optional=True,
            before_work=backbones.download,
        )
        self._run.map(op, tasks)

    def join(self, video: Video, parts: Sequence[str]) -> None:
        """Join a video's parts where they are all there, and record it as done if it then lacks nothing.

        That also records features which another run made, or this one just before a kill.
        """
        lacking = self.lacking(video)
        joined = [self._join(video, store, parts) for store in self._stores if store.recipe.stream in lacking]
        if all(joined):
            self._journal.add({video.fingerprint: _receipt(self._stores, video.fingerprint)})

    def invalidate_damaged(self) -> bool:
        """Read every file back, and have those that are damaged made again. Returns whether there are any."""
        complete = (key for key, record in self._journal.records.items() if record.get("bytes"))
        damaged = [key for key in complete if not all(_read(store, key) for store in self._stores)]
        self._journal.add({key: {"bytes": None, "warning": None} for key in damaged})
        return bool(damaged)

    def _is_valid(self, video: Video, record: Record) -> bool:
        if "failure" in record:
            return video.still_fails(record)
        with suppress(OSError):
            return _sizes(self._stores, video.fingerprint) == record["bytes"]
        return False

    def _join(self, video: Video, store: StreamStore, names: Sequence[str]) -> bool:
        parts = list(filter(None, (_read(store, name) for name in names)))  # a short stretch may have no features
        times = self._times(video)
        is_whole = bool(parts) and np.array_equal(np.concatenate([part.times for part in parts]), times)
        if is_whole:
            warning = next(filter(None, (part.warning for part in parts)), None)
            store.write(video.fingerprint, Features(np.concatenate([part.rows for part in parts]), times, warning))
        for name in names:
            store.path(name).unlink(missing_ok=True)
        return is_whole

    def _times(self, video: Video) -> np.typing.NDArray[np.float64]:
        return sample_times(video.duration or 0, self._settings.rate, self._settings.count)


def extract_video(backbones: Backbones, worker: Worker, task: ExtractionTask) -> Record:
    backbones.extract(worker, task)
    return _receipt(backbones.stores, task.name)


def extract_part(backbones: Backbones, worker: Worker, task: ExtractionTask) -> Record:
    backbones.extract(worker, task)
    return {}


def download_backbones(settings: FeatureSettings, recipes: Iterable[Recipe]) -> None:
    """Download once, in the main process, where the user sees it."""
    for recipe in recipes:
        from videoprose.extract.backbones import locate_weights

        locate_weights(recipe.stream, recipe.backbone, settings.weights_of(recipe.stream))


def load_backbones(settings: FeatureSettings, recipes: Sequence[Recipe], device: Device) -> BackboneRunner:
    from videoprose.extract.backbones import load_backbone
    from videoprose.extract.inference import start_inference

    backbones = {
        str(recipe.stream): load_backbone(recipe.stream, recipe.backbone, settings.weights_of(recipe.stream))
        for recipe in recipes
    }
    return start_inference(backbones, choose_device(device.name), settings.precision, device.threads)


def _receipt(stores: Sequence[StreamStore], name: str) -> Record:
    """Read the files back, and return their sizes, which are enough to notice later that one was cut or deleted."""
    warnings = [store.read(name).warning for store in stores]
    return {"bytes": _sizes(stores, name), "warning": next(filter(None, warnings), None)}


def _sizes(stores: Sequence[StreamStore], name: str) -> list[int]:
    return [os.stat(store.file(name)).st_size for store in stores]  # noqa: PTH116 - a Path would take longer


def _read(store: StreamStore, name: str) -> Features | None:
    if store.path(name).exists():
        with suppress(DamagedFeaturesError):
            return store.read(name)
    return None
