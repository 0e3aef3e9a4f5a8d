"""Captioning new videos, with a trained bundle or with a model that needs none."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from videoprose.common.errors import UsageError
from videoprose.common.files import replacing_folder
from videoprose.common.settings import flatten
from videoprose.pipeline import migrations, runner
from videoprose.pipeline.config import Layer, build_config, checked_layer
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.runner import check_stages, only_run_in, stage_states
from videoprose.pipeline.engine.stage import State, read_mark
from videoprose.pipeline.estimate import Estimate, estimate
from videoprose.pipeline.families import family_named
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.last_run import LastRun
from videoprose.pipeline.model_choice import Choice, choose, files_of, read_model
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.search import Hit
from videoprose.pipeline.standing import Standing
from videoprose.pipeline.unused import ONLY_FOR_RUN, check_use, matching, tell_recalled

AnyPath = str | PathLike[str]


class Captioner:
    """
    >>> for caption in Captioner.load("artifacts/04_train/model").caption(["new_videos"]):
    ...     print(caption.id, caption.failure or caption.text)
    """

    def __init__(self, model: str | None, settings: Layer, in_file: Layer | None = None) -> None:
        """The settings are completed by those of the folder that it writes to, and are checked then."""
        self._named, self._in_file = settings, in_file or {}
        self._model = read_model(model, self._in_file | settings)
        self._checked: list[object] = []

    @classmethod
    def load(cls, bundle: AnyPath | None = None, settings: Mapping[str, Any] | None = None) -> Self:
        """`bundle` may also name a pretrained model, on the hub or in a folder.

        None is the model that the folder of captions has used, or in a new one the default.
        `settings` are as in pipeline.yaml, such as {"executor": "local", "captions.search": "beam"}.
        """
        captioner = cls(
            None if bundle is None else os.fspath(bundle), checked_layer(flatten(settings or {}), "settings")
        )
        if bundle is None:
            build_config(captioner._named)
        else:
            captioner._check(captioner._choose(None))
        return captioner

    def caption(
        self,
        paths: AnyPath | Iterable[AnyPath] = (),
        out: AnyPath | None = None,
        retry_failed: bool = False,
        force: bool = False,
        prune: bool = False,
        reset: bool = False,
        features: AnyPath | Iterable[AnyPath] = (),
    ) -> list[Caption]:
        """A caption for each video in these files, folders and buckets, by id. An unreadable one has its `failure` set.

        With `out`, they are also added to that folder's captions, subtitles and report, and a later call repeats no
        work unless it has `force`. `prune` removes the folder's other videos, and `reset` forgets its settings.
        `features` take the place of videos, with a path for each stream.
        """
        addresses, imported = _addresses(paths), tuple(map(Path, _addresses(features)))
        if addresses and imported:
            raise UsageError("--features takes the place of videos. Drop one of them.")
        with ExitStack() as stack:
            folder = Path(out if out is not None else stack.enter_context(tempfile.TemporaryDirectory()))
            work = folder / WORK_FOLDER
            self._check(choice := self._choose(folder, reset))
            choice.check_inputs(imported)
            stack.enter_context(only_run_in(work))
            config = choice.config.model_copy(update={"out": folder, "imported_features": imported})
            files = choice.trained.files if choice.trained else {}
            bundle = work / BUNDLE if files else None
            stages = videos, _, captions, _ = runner.caption_stages(config, addresses, bundle, out is not None, prune)
            standing = Standing(work, config, addresses)
            migrations.before_work(stages)
            check_stages(stages)
            if files_of(work / BUNDLE) != files:
                with replacing_folder(work / BUNDLE) as copy:  # which is what the workers load
                    for name, data in files.items():
                        (copy / name).write_bytes(data)
            of_run = matching(choice.settings, ONLY_FOR_RUN)
            settings = {key: value for key, value in choice.settings.items() if key not in of_run}
            LastRun(settings, config.endpoint, videos=addresses).write(work)
            wanted = stages[:-1] if out is None else stages
            failures = runner.drive(wanted, config, [*addresses, *imported], force, retry_failed).failures
            if out is not None:
                standing.note(stages, failures)
            written = {caption.id: caption for caption in captions.captions()}
            return [
                replace(written.get(video) or Caption(video), failure=failures.get(video))
                for video in videos.step.items
            ]

    def estimate(self, paths: AnyPath | Iterable[AnyPath], out: AnyPath | None = None, reset: bool = False) -> Estimate:
        """How much `caption` would have to do, and about how long it would take."""
        choice = self._choose(None if out is None else Path(out), reset)
        choice.check_inputs(())
        return estimate(family_named(choice.config.model)(choice.config, choice.bundle), _addresses(paths))

    def search(
        self, query: str, out: AnyPath = "captions", top: int = 10, by: str = "both", model: AnyPath | None = None
    ) -> list[Hit]:
        """The best moments in a folder of captions, by "pictures", "words" or "both". Its index is updated first.

        `model` is a SigLIP or CLIP model, which the folder remembers.
        """
        from videoprose.pipeline.search.archive import search

        config = build_config(self._in_file, self._named)
        return search(query, Path(out), config, top, by, None if model is None else os.fspath(model))

    def _choose(self, out: Path | None, reset: bool = False) -> Choice:
        chosen, last = self._in_file | self._named, None
        if out is not None:
            migrations.on_opening(out / WORK_FOLDER)
            last = None if reset else LastRun.read(out / WORK_FOLDER)
        choice = choose(self._model, chosen, last, out / WORK_FOLDER / BUNDLE if out and last else None)
        check_use(choice.config, self._named, self._in_file, trains=False)
        if out is not None:
            tell_recalled(choice.config, choice.recalled, out, trains=False)
        return choice

    def _check(self, choice: Choice) -> None:
        """Once, since a bundle's folder may be gone by the next time."""
        if (model := choice.trained or choice.config) not in self._checked:
            choice.check()
            self._checked.append(model)


def caption_status(out: Path) -> dict[str, State]:
    """What the last `caption` into this folder would find if it were run again."""
    migrations.on_opening(work := out / WORK_FOLDER)
    last = LastRun.read(work)
    if not (last.videos and all(source_at(each).exists() for each in last.videos)):
        log.info("The last command's videos aren't all here, so this is how it left the folder.")
        return {name: _as_left(work / name, last) for name in runner.CAPTION_STAGES}
    choice = choose({}, {"out": out, "served.endpoint": last.endpoint}, last, work / BUNDLE)
    if finished := Standing(work, choice.config, last.videos).recall():
        return finished.states
    return stage_states(runner.caption_stages(choice.config, last.videos, choice.bundle, publishes=False))


def _as_left(stage: Path, last: LastRun) -> State:
    mark = read_mark(stage)
    kind: Any = ["done", mark["summary"]] if mark else last.states.get(stage.name, ["not started"])
    return State(*kind)


def _addresses(paths: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
