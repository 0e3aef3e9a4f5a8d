"""`Captioner`: captioning new videos from Python, and for `pipeline caption`."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Self

from videoprose.common.errors import UsageError
from videoprose.common.settings import flatten
from videoprose.pipeline import migrations
from videoprose.pipeline.caption_job import CaptionJob
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.estimate import CaptionEstimate, estimate_captioning
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.live_folder import LiveFolder
from videoprose.pipeline.outputs.beside import KINDS
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.search import Hit
from videoprose.pipeline.settings.layers import Layer, build_config, checked_layer, read_config_file
from videoprose.pipeline.settings.model_choice import ModelChoice, choose_for_folder, read_model
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.trials import Trial, run_trial

AnyPath = str | PathLike[str]
AnyVideo = AnyPath | bytes | BinaryIO


class Captioner:
    """Captions videos, and keeps its models loaded from one call to the next until it is closed.

    >>> with Captioner.load() as captioner:
    ...     for caption in captioner.caption(["new_videos"]):
    ...         print(caption.id, caption.failure or caption.text)

    Threads may share one. Their calls take turns.
    """

    def __init__(
        self, model: str | None, settings: Layer, settings_file: Path | None = None, keeps_models: bool = True
    ) -> None:
        """Keep the settings. Each call merges them with those that its folder remembers, and checks the result."""
        self._settings, self._settings_file = settings, settings_file
        given = (read_config_file(settings_file) if settings_file else {}) | settings
        self._model = read_model(model, given)
        self._config = build_config(given)
        self._executor = Executor(self._config, keeps_models)
        self._checked: list[object] = []
        self._lock = threading.RLock()
        self._scratch = Path(tempfile.mkdtemp(prefix="videoprose-"))  # one path, so that workers see no change
        weakref.finalize(self, _release, self._executor, self._scratch)

    @classmethod
    def load(cls, bundle: AnyPath | None = None, settings: Mapping[str, Any] | None = None) -> Self:
        """Return a captioner for a trained bundle, or for a pretrained model on the hub or in a folder.

        None is the model that the folder of captions has used, or in a new one the default.
        `settings` are as in pipeline.yaml, such as {"executor": "local", "captions.search": "beam"}.
        """
        model = None if bundle is None else os.fspath(bundle)
        captioner = cls(model, checked_layer(flatten(settings or {}), "settings"))
        if model is not None:
            captioner._check(captioner._choose(None))
        return captioner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Unload the models and stop the workers. A later call would start them again."""
        with self._lock:
            _release(self._executor, self._scratch)

    def caption(
        self,
        paths: AnyVideo | Iterable[AnyVideo] = (),
        out: AnyPath | None = None,
        retry_failed: bool = False,
        force: bool = False,
        prune: bool = False,
        reset: bool = False,
        features: AnyPath | Iterable[AnyPath] = (),
        beside: str | None = None,
        limit: int | None = None,
    ) -> list[Caption]:
        """Return a caption for each video in these files, folders and buckets. One that failed has its `failure` set.

        With `out`, they are also added to that folder's captions, subtitles and report, and a later call repeats no
        work unless it has `force`. Without `out`, a video may also be given as bytes or as an open file.
        `prune` removes the folder's other videos, and `reset` forgets its settings. `features` take the place of
        videos, with a path for each stream. `beside` is "srt", "vtt" or "txt", for a file next to each video.
        With `limit`, it returns the failures and at most that many captions, which saves reading a large folder.
        """
        with self._lock, self._job(paths, out, reset, features) as job:
            if beside and (beside not in KINDS or out is None or not job.addresses or any(map(is_url, job.addresses))):
                raise UsageError(
                    f"--beside takes one of {', '.join(KINDS)}. It needs --out, and local videos rather than a bucket."
                )
            if out is None:
                return job.caption_unpublished(job.list_videos())
            return job.update_folder(force, retry_failed, prune, beside, limit)

    def stream(
        self, paths: AnyPath | Iterable[AnyPath], out: AnyPath | None = None, batch_size: int = 1, reset: bool = False
    ) -> Iterator[Caption]:
        """Yield each video's caption as soon as it is finished.

        Videos are taken `batch_size` at a time. A GPU or a server is kept busier by more, such as 32.
        With `out`, the folder's files are written when the last caption has been taken.
        """
        if batch_size < 1:
            raise UsageError(f"batch_size is {batch_size}, but it should be at least 1.")
        with self._lock, self._job(paths, out, reset) as job:
            yield from job.stream(batch_size, publishes=out is not None)

    @contextmanager
    def open_folder(
        self,
        out: AnyPath,
        reset: bool = False,
        roots: Sequence[AnyPath] = (),
        check: Callable[[Config], object] = lambda config: None,
    ) -> Iterator[LiveFolder]:
        """Keep a folder of captions open for a `with` block, to `add` videos to it as they come.

        No other command can caption into it meanwhile. It can be searched, viewed and corrected.
        `roots` are the folders that the videos will be in, which it remembers for `status` and `search`.
        `check` may refuse the settings, as merged with the folder's, before any model is downloaded.
        """
        with self._lock, self._job(roots, out, reset) as job:
            check(job.config)
            job.check_model()
        with LiveFolder.open(job, self._lock) as folder:
            yield folder

    def try_sample(
        self, paths: Iterable[AnyPath], out: AnyPath, size: int, reset: bool = False, retry_failed: bool = False
    ) -> Trial:
        """Caption a few of the videos, and estimate the rest. The folder's captions and settings stay as they are."""
        with self._lock, self._job(paths, out, reset) as job:
            return run_trial(job, size, retry_failed)

    def estimate(
        self, paths: AnyPath | Iterable[AnyPath], out: AnyPath | None = None, reset: bool = False
    ) -> CaptionEstimate:
        """Return how much `caption` would have to do, and about how long it would take. It loads no model."""
        choice = self._choose(None if out is None else Path(out), reset, is_dry_run=True)
        choice.check_inputs(())
        config = choice.config.model_copy(update={"out": Path(out or self._scratch)})
        return estimate_captioning(config, choice.bundle, [os.fspath(path) for path in _as_list(paths)])

    def search(
        self,
        query: str = "",
        out: AnyPath = "captions",
        top: int = 10,
        by: str = "both",
        model: AnyPath | None = None,
        weak: bool = False,
        where: Sequence[str] = (),
        image: AnyPath | bytes | None = None,
    ) -> list[Hit]:
        """Return the best moments in a folder of captions, by "pictures", "words" or "both". It updates the index.

        `model` is a SigLIP or CLIP model, which the folder remembers. `weak` adds those that match poorly.
        `where` are conditions, such as "Is there a dog?=yes". `image` is a picture to find, in place of a query.
        """
        from videoprose.pipeline.search.index import SearchIndex, check_query

        if image is None:
            check_query(query, top, by, where)
        elif query.strip() or by == "words":
            raise UsageError("An image takes the place of words. Drop the query and `by`, or narrow it with `where`.")
        archive = SearchIndex(Path(out), None if model is None else os.fspath(model), cache=self._config.video_cache)
        archive.library.take_edits()
        if by != "words" and (query.strip() or image is not None):
            with self._lock:
                archive.update_pictures(self._config, executor=self._executor)
        if image is None:
            hits = archive.search(query, top, by, where)
        else:
            hits = archive.search_by_picture(image if isinstance(image, bytes) else Path(image), top, where)
        return [hit for hit in hits if weak or not hit.is_weak]

    @contextmanager
    def _job(
        self,
        videos: AnyVideo | Iterable[AnyVideo],
        out: AnyPath | None,
        reset: bool,
        features: AnyPath | Iterable[AnyPath] = (),
    ) -> Iterator[CaptionJob]:
        imported = tuple(map(Path, _as_list(features)))
        try:
            addresses = self._addresses(_as_list(videos), may_be_data=out is None)
            if addresses and imported:
                raise UsageError("--features takes the place of videos. Remove one of them.")
            choice = self._choose(None if out is None else Path(out), reset)
            folder = self._scratch / "captions" if out is None else Path(out)
            choice = replace(
                choice, config=choice.config.model_copy(update={"out": folder, "imported_features": imported})
            )
            yield CaptionJob(self._executor, choice, addresses, check_model=partial(self._check, choice))
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _addresses(self, videos: Sequence[Any], may_be_data: bool) -> list[str]:
        """Return a path or an address for each. Bytes and open files are copied to files first."""
        addresses = []
        for number, video in enumerate(videos, 1):
            if isinstance(video, str | PathLike):
                addresses.append(os.fspath(video))
            elif not (isinstance(video, bytes | bytearray | memoryview) or hasattr(video, "read")):
                raise UsageError(
                    f"A video is a path, an address, bytes or an open file, and not {type(video).__name__}."
                )
            elif not may_be_data:
                raise UsageError(
                    "`out` can't be used with bytes or an open file, because a folder of captions records its "
                    "videos' paths. Save the video and pass its path, or omit `out`."
                )
            else:
                addresses.append(str(_save(video, self._scratch / "videos", number)))
        return addresses

    def _choose(self, out: Path | None, reset: bool = False, is_dry_run: bool = False) -> ModelChoice:
        if out is not None:
            migrations.on_opening(out / WORK_FOLDER)
        return choose_for_folder(
            self._model, self._settings, self._settings_file, out, reset, self._executor, is_dry_run
        )

    def _check(self, choice: ModelChoice) -> None:
        """Check a model's files once, since a bundle's folder may be gone by the next call."""
        model = choice.trained or choice.config.model_dump(include={"model", "pretrained", "served"})
        if model not in self._checked:
            choice.check()
            self._checked.append(model)


def _as_list(given: Any) -> list[Any]:
    is_one = isinstance(given, str | PathLike | bytes | bytearray | memoryview) or hasattr(given, "read")
    return list(given) if isinstance(given, Iterable) and not is_one else [given]


def _save(video: Any, folder: Path, number: int) -> Path:
    """Copy bytes or an open file into the folder, under the file's own name if it has one that is free."""
    name = getattr(video, "name", None)
    path = folder / (Path(name).name if isinstance(name, str) and Path(name).name else f"video-{number}")
    if path.exists():
        path = path.with_stem(f"{path.stem}-{number}")
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        if not hasattr(video, "read"):
            file.write(video)
        elif isinstance(video.read(0), bytes):
            if hasattr(video, "seekable") and video.seekable():
                video.seek(0)  # one that was just written or read stands at its end
            shutil.copyfileobj(video, file)
        else:
            raise UsageError(f'{path.name} is open as text. Open it with "rb".')
    return path


def _release(executor: Executor, scratch: Path) -> None:
    executor.release()
    shutil.rmtree(scratch, ignore_errors=True)
