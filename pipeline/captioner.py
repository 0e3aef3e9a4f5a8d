"""Captioning new videos, with a trained bundle or with a model that needs none."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from videoprose.common.errors import UserError
from videoprose.common.files import replacing_folder
from videoprose.models.bundle import DECODING, DESCRIPTION, WEIGHTS
from videoprose.pipeline import runner
from videoprose.pipeline.config import build_config
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.runner import check_stages, only_run_in, stage_states
from videoprose.pipeline.engine.stage import State
from videoprose.pipeline.estimate import Estimate, estimate
from videoprose.pipeline.families import UNTRAINED_DEFAULT, family_named
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.last_run import recall, recall_addresses, remember
from videoprose.pipeline.model_choice import choose_model
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.search import Hit
from videoprose.pipeline.settings import Config
from videoprose.pipeline.standing import Standing

AnyPath = str | PathLike[str]


class Captioner:
    """
    >>> for caption in Captioner.load("artifacts/04_train/model").caption(["new_videos"]):
    ...     print(caption.id, caption.failure or caption.text)
    """

    def __init__(self, bundle: Path | None, config: Config) -> None:
        if bundle is None and family_named(config.model).needs_bundle:
            config = config.model_copy(update={"model": UNTRAINED_DEFAULT})
        self._config = config
        self._bundle = _files_of(bundle)  # so that retraining it changes nothing here

    @classmethod
    def load(cls, bundle: AnyPath | None = None, settings: Mapping[str, Any] | None = None) -> Self:
        """`bundle` may also name a pretrained model, on the hub or in a folder. None is the default one.

        `settings` are as in pipeline.yaml, such as {"executor": "local", "captions.beam_width": 5}.
        """
        before = _files_of(None if bundle is None else Path(bundle))
        captioner = cls(*choose_model(None if bundle is None else os.fspath(bundle), settings or {}))
        if captioner._bundle not in ({}, before):
            raise UserError(f"{bundle} was replaced while it was being read. Run again.")
        return captioner

    def caption(
        self,
        paths: AnyPath | Iterable[AnyPath],
        out: AnyPath | None = None,
        retry_failed: bool = False,
        force: bool = False,
    ) -> list[Caption]:
        """A caption for each video in these files, folders and buckets, by id. An unreadable one has its `failure` set.

        With `out`, the captions, subtitles and report are also written there, and a later call repeats no work
        unless it has `force`.
        """
        addresses = _addresses(paths)
        with ExitStack() as stack:
            folder = Path(out if out is not None else stack.enter_context(tempfile.TemporaryDirectory()))
            config = self._config.model_copy(update={"out": folder, "imported_features": ()})
            work = folder / WORK_FOLDER
            bundle = work / BUNDLE if self._bundle else None
            stack.enter_context(only_run_in(work))
            stages = raw_videos, _, captions, _ = runner.caption_stages(config, addresses, bundle, out is not None)
            standing = Standing(work, config, addresses)
            check_stages(stages)
            if _files_of(work / BUNDLE) != self._bundle:
                with replacing_folder(work / BUNDLE) as copy:  # which is what the workers load
                    for name, data in self._bundle.items():
                        (copy / name).write_bytes(data)
            remember(config, work, addresses)
            wanted = stages[:-1] if out is None else stages
            failures = runner.drive(wanted, config, addresses, force, retry_failed).failures
            if out is not None:
                standing.note(stages, failures)
            written = {caption.id: caption for caption in captions.captions()}
            return [
                replace(written.get(video) or Caption(video), failure=failures.get(video))
                for video in raw_videos.step.items
            ]

    def estimate(self, paths: AnyPath | Iterable[AnyPath]) -> Estimate:
        """How much `caption` would have to do, and about how long it would take."""
        return estimate(family_named(self._config.model)(self._config), _addresses(paths))

    def search(
        self, query: str, out: AnyPath = "captions", top: int = 10, by: str = "both", model: AnyPath | None = None
    ) -> list[Hit]:
        """The best moments in a folder of captions, by "pictures", "words" or "both". Its index is updated first.

        `model` is a SigLIP or CLIP model, which the folder remembers.
        """
        from videoprose.pipeline.search.archive import search

        return search(query, Path(out), self._config, top, by, None if model is None else os.fspath(model))


def caption_status(out: Path) -> dict[str, State]:
    """What the last `caption` into this folder would find if it were run again."""
    work = out / WORK_FOLDER
    if (addresses := recall_addresses(work)) is None:
        return _released_status(out)
    config = build_config(recall(work), {"out": out})
    bundle = work / BUNDLE if (work / BUNDLE / DESCRIPTION).is_file() else None
    if finished := Standing(work, config, addresses).recall():
        return finished.states
    return stage_states(runner.caption_stages(config, addresses, bundle, publishes=False))


def _released_status(out: Path) -> dict[str, State]:
    """The first release kept no record of where the videos were, so only what it finished can be told."""
    work = out / WORK_FOLDER
    probed = {record.get("fingerprint") for record in Journal(work / "probes.jsonl").records.values()} - {None}

    def state(journals: Iterable[Path]) -> State:
        latest = max(journals, key=os.path.getmtime, default=None)
        done = min(len(Journal(latest).records), len(probed)) if latest else 0
        return State("done" if done == len(probed) else "partial", f"{done} videos") if done else State("not started")

    states = {
        "raw_videos": State("done", f"{len(probed)} videos, as an earlier release found them"),
        "features": state(work.glob("features/journals/*.jsonl")),
        "captions": state(work.glob("captions/*.jsonl")),
    }
    return states | {"report": State("done" if (out / "report.html").exists() else "not started")}


def _addresses(paths: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]


def _files_of(bundle: Path | None) -> dict[str, bytes]:
    paths = [bundle / name for name in (DESCRIPTION, WEIGHTS, DECODING)] if bundle else []
    return {path.name: path.read_bytes() for path in paths if path.is_file()}
