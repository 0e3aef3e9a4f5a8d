"""Captioning new videos, with a trained bundle or with a model that needs none."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from videoprose.common.errors import UsageError
from videoprose.common.files import replacing_folder
from videoprose.common.settings import flatten
from videoprose.pipeline import flows, migrations
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.runner import check_stages, only_run_in, stage_states
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, State, read_mark
from videoprose.pipeline.estimate import Estimate, estimate
from videoprose.pipeline.families import family_named
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.outputs.beside import KINDS, write_beside
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.search import Hit
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import Layer, build_config, checked_layer
from videoprose.pipeline.settings.model_choice import Choice, choose, files_of, read_model
from videoprose.pipeline.settings.unused import ONLY_FOR_RUN, check_use, matching, tell_recalled
from videoprose.pipeline.stamps import FIRST_VIDEOS, Finished, Stamps
from videoprose.pipeline.trials import LARGEST_SAMPLE, note_trial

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
        self.estimate_of_rest = ""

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
        briefly: bool = False,
        beside: str | None = None,
        sample: int | None = None,
    ) -> list[Caption]:
        """A caption for each video in these files, folders and buckets, by id. An unreadable one has its `failure` set.

        With `out`, they are also added to that folder's captions, subtitles and report, and a later call repeats no
        work unless it has `force`. `prune` removes the folder's other videos, and `reset` forgets its settings.
        `features` take the place of videos, with a path for each stream. With `briefly` only the first captions and
        the failures are returned, which spares a large folder being read. `beside` is "srt", "vtt" or "txt", for a file
        next to each video. With `sample` only so many are captioned, and `estimate_of_rest` says what the others cost.
        """
        addresses, imported = _addresses(paths), tuple(map(Path, _addresses(features)))
        if addresses and imported:
            raise UsageError("--features takes the place of videos. Drop one of them.")
        _check_extras(addresses, out, beside, sample, prune)
        with ExitStack() as stack:
            path = Path(out if out is not None else stack.enter_context(tempfile.TemporaryDirectory()))
            choice, work = self._choose(path, reset), path / WORK_FOLDER
            config = choice.config.model_copy(update={"out": path, "imported_features": imported})
            files, stamps = choice.trained.files if choice.trained else {}, Stamps(work, config, addresses)
            may_skip = (
                briefly
                and not (force or retry_failed or prune or beside or sample)
                and files_of(work / BUNDLE) == files
            )
            if not (finished := stamps.recall() if may_skip else None):
                self._check(choice)
                choice.check_inputs(imported)
            stack.enter_context(only_run_in(work))
            folder = CaptionFolder(path)
            if finished and _is_up_to_date(folder, finished):
                finished.announce()
                _remember(choice, work, addresses)
                return _captions(folder, finished.videos, finished.failures)
            stages = flows.caption_stages(config, addresses, work / BUNDLE if files else None, folder, prune)
            stages[0].sample = sample
            migrations.before_work(stages)
            check_stages(stages)
            _copy_bundle(files, work / BUNDLE)
            _remember(choice, work, addresses)
            wanted = stages if out is not None else stages[:-1]
            failures = flows.drive(wanted, config, [*addresses, *imported], force, retry_failed).failures
            videos = list(stages[0].step.items)
            if beside:
                write_beside(folder.catalog, stages[0].videos, beside)
            if sample:
                self.estimate_of_rest = note_trial(stages[0], stages[2])
            elif out is not None:
                stamps.note(stages, failures, videos, folder.catalog.edition)
            if briefly:
                videos = [each for each in videos if each not in failures][:FIRST_VIDEOS]
            return _captions(folder, videos, failures)

    def estimate(self, paths: AnyPath | Iterable[AnyPath], out: AnyPath | None = None, reset: bool = False) -> Estimate:
        """How much `caption` would have to do, and about how long it would take."""
        choice = self._choose(None if out is None else Path(out), reset)
        choice.check_inputs(())
        return estimate(family_named(choice.config.model)(choice.config, choice.bundle), _addresses(paths))

    def search(
        self,
        query: str,
        out: AnyPath = "captions",
        top: int = 10,
        by: str = "both",
        model: AnyPath | None = None,
        weak: bool = False,
        where: Sequence[str] = (),
    ) -> list[Hit]:
        """The best moments in a folder of captions, by "pictures", "words" or "both". Its index is updated first.

        `model` is a SigLIP or CLIP model, which the folder remembers. `weak` adds those that match poorly.
        `where` are conditions, such as "Is there a dog?=yes".
        """
        from videoprose.pipeline.search.archive import Archive, check_query

        check_query(query, top, by, where)
        config = build_config(self._in_file, self._named)
        archive = Archive(Path(out), None if model is None else os.fspath(model), cache=config.video_cache)
        archive.library.take_edits()
        if by != "words" and query.strip():
            archive.update_pictures(config)
        return [hit for hit in archive.search(query, top, by, where) if weak or not hit.is_weak]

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
        return {name: _as_left(work / name, last) for name in flows.CAPTION_STAGES}
    choice = choose({}, {"out": out, "served.endpoint": last.endpoint}, last, work / BUNDLE)
    folder = CaptionFolder(out)
    if finished := Stamps(work, choice.config, last.videos, glances=True).recall():
        is_behind = finished.edition != folder.catalog.edition
        return finished.states | ({"report": State("stale", "the captions changed")} if is_behind else {})
    return stage_states(flows.caption_stages(choice.config, last.videos, choice.bundle, folder))


def _check_extras(
    addresses: Sequence[str], out: AnyPath | None, beside: str | None, sample: int | None, prune: bool
) -> None:
    if beside and (beside not in KINDS or out is None or not addresses or any(map(is_url, addresses))):
        raise UsageError(
            f"--beside writes one of {', '.join(KINDS)}. It needs --out, and videos that are in no bucket."
        )
    if sample is not None and not (1 <= sample <= LARGEST_SAMPLE and addresses and not prune):
        raise UsageError(
            f"--sample takes from 1 to {LARGEST_SAMPLE} videos, and goes with neither --prune nor --features."
        )


def _is_up_to_date(folder: CaptionFolder, finished: Finished) -> bool:
    folder.write()
    has_report = all((folder.path / name).exists() for name in (REPORT, FAILURES, WARNINGS))
    return has_report and folder.catalog.edition == finished.edition


def _remember(choice: Choice, work: Path, addresses: Sequence[str]) -> None:
    of_run = matching(choice.settings, ONLY_FOR_RUN)
    settings = {key: value for key, value in choice.settings.items() if key not in of_run}
    LastRun(settings, choice.config.endpoint, videos=addresses).write(work)


def _copy_bundle(files: Mapping[str, bytes], bundle: Path) -> None:
    """The copy is what the workers load."""
    if files_of(bundle) != files:
        with replacing_folder(bundle) as copy:
            for name, data in files.items():
                (copy / name).write_bytes(data)


def _captions(folder: CaptionFolder, videos: Sequence[str], failures: Mapping[str, str]) -> list[Caption]:
    with folder.catalog.connected():
        shown = (folder.catalog.shown(video) or Caption(video) for video in sorted({*videos, *failures}))
        return [replace(each, failure=failures.get(each.id)) for each in shown]


def _as_left(stage: Path, last: LastRun) -> State:
    mark = read_mark(stage)
    kind: Any = ["done", mark["summary"]] if mark else last.states.get(stage.name, ["not started"])
    return State(*kind)


def _addresses(paths: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
