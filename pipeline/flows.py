"""The two flows, `run` and `caption`, as lists of the same stages; running them, and saying where each stands."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError
from videoprose.common.files import PARTIAL_SUFFIX, digest, read_json
from videoprose.common.settings import flatten
from videoprose.extract.store import DamagedFeaturesError
from videoprose.pipeline import migrations
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.runner import check_stages, only_run_in, run_stages, stage_states
from videoprose.pipeline.engine.stage import Stage, State
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families import family_named
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.settings.common import NAMED
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import NAME_OR_PATH
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.stages import STAGE_NAMES
from videoprose.pipeline.stages.captions import HeldOutCaptions, NewCaptions
from videoprose.pipeline.stages.evaluate import Evaluate
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.raw_videos import LabelledVideos, NewFeatures, NewVideos
from videoprose.pipeline.stages.report import FolderReport
from videoprose.pipeline.stages.train import Train
from videoprose.pipeline.stages.triplets import Triplets
from videoprose.pipeline.stages.waves import run_waves
from videoprose.pipeline.stamps import Stamps

CAPTION_STAGES = ("raw_videos", "features", "captions", "report")
READ_BY_WORKERS = set(NAME_OR_PATH) - {"train.word_vectors", "evaluate.text_encoder"}


@dataclass(frozen=True)
class Outcome:
    worked: list[str]  # the stages that had something to do
    failures: dict[str, str]  # by video
    metrics: dict[str, Any] | None  # if evaluate was among the stages


def build_stages(config: Config) -> list[Stage]:
    """Of `run`."""
    config = config.without_requests()
    folders = {name: config.out / f"{number:02d}_{name}" for number, name in enumerate(STAGE_NAMES, 1)}
    raw_videos = LabelledVideos(folders["raw_videos"], family_named(config.model)(config))
    features, triplets = Features(folders["features"], raw_videos), Triplets(folders["triplets"], raw_videos)
    train = Train(folders["train"], features, triplets)
    captions = HeldOutCaptions(folders["captions"], raw_videos, features, train)
    evaluate = Evaluate(folders["evaluate"], captions)
    for stage in (train, captions, evaluate):
        stage.shown = config.results / stage.folder.name
    return [raw_videos, features, triplets, train, captions, evaluate]


def caption_stages(
    config: Config, addresses: Sequence[str | Path], bundle: Path | None, folder: CaptionFolder, prune: bool = False
) -> tuple[NewVideos, Features, NewCaptions, FolderReport]:
    """Of `caption`. They work in a hidden folder, which leaves `config.out` to the captions."""
    work = config.out / WORK_FOLDER
    kind = NewFeatures if config.imported_features else NewVideos
    raw_videos = kind(work / "raw_videos", family_named(config.model)(config, bundle), addresses)
    features = Features(work / "features", raw_videos)
    captions = NewCaptions(work / "captions", features, bundle, folder, prune)
    return raw_videos, features, captions, FolderReport(work / "report", raw_videos, captions, folder.catalog)


def run(
    config: Config,
    first: str = STAGE_NAMES[0],
    last: str = STAGE_NAMES[-1],
    force: bool = False,
    retry_failed: bool = False,
    asked_as: LastRun | None = None,
) -> Outcome:
    """Bring the stages from `first` to `last` up to date. `force` redoes each of them.

    `asked_as` says how the settings were given, for the next command to carry on from.
    """
    if not (chosen := range(STAGE_NAMES.index(first), STAGE_NAMES.index(last) + 1)):
        raise UsageError(f"--from {first} comes after --to {last}. The order is {', '.join(STAGE_NAMES)}.")
    # A cluster's GPUs may all be on other nodes, but training runs on this one.
    if config.device in ("cuda", "mps") and (not config.ray_address or STAGE_NAMES.index("train") in chosen):
        choose_device(config.device)
    migrations.on_opening(config.out)
    with only_run_in(config.out):
        asked_as = asked_as or LastRun.of(config)
        stamps = Stamps(config.out, config, [config.videos]) if len(chosen) == len(STAGE_NAMES) else None
        if stamps and not (force or retry_failed) and (finished := stamps.recall()):
            finished.announce()
            asked_as.write(config.results)
            return Outcome([], finished.failures, read_json(config.results / "06_evaluate/metrics.json"))
        migrations.before_work(stages := build_stages(config))
        check_stages(stages := stages[chosen.start : chosen.stop])
        asked_as.write(config.results)
        _remove_scratch_files(config.out)
        outcome = drive(stages, config, [*(config.imported_features or [config.videos])], force, retry_failed)
        if stamps:
            stamps.note(stages, outcome.failures)
        return outcome


def drive(
    stages: Sequence[Stage], config: Config, reads: Sequence[str | Path], force: bool, retry_failed: bool
) -> Outcome:
    """For either flow, with its folder locked and its stages checked. `reads` are what a cluster's nodes must see."""
    policy, features = Policy(retry_failed, config.max_failure_share), config.features
    with Executor(config) as executor:
        models = [Path(name) for key, name in flatten(config.model_dump()).items() if key in READ_BY_WORKERS and name]
        weights = filter(None, map(features.weights_of, features.backbones))
        executor.check_nodes(
            [*(Path(each) for each in reads if not is_url(each)), *models, *weights],
            [stages[0].folder.parent, *filter(None, [features.store])],
        )
        try:
            if not force:  # which would do their work again
                run_waves(stages, executor, policy)
            worked = run_stages(stages, executor, policy, digest(list(map(str, reads))) if force else None)
        except DamagedFeaturesError as error:
            stage = next(each for each in (*stages[-1].upstream(), *stages) if isinstance(each, Features))
            if not stage.forget_damaged():
                raise
            log.warning("%s It is made again.", str(error).partition(" Delete")[0])
            worked = run_stages([stage], executor, policy) + run_stages(stages, executor, policy)
        finally:
            config.frame_store(stages[0].folder.parent).trim()
    failures = {video: why for stage in stages if not stage.skipped for video, why in stage.failures().items()}
    return Outcome(worked, failures, stages[-1].metrics() if isinstance(stages[-1], Evaluate) else None)


def status(config: Config) -> dict[str, State]:
    """What `run` would find. It opens no video."""
    migrations.on_opening(config.out)
    finished = Stamps(config.out, config, [config.videos], glances=True).recall()
    return finished.states if finished else stage_states(build_stages(config))


def _remove_scratch_files(out: Path) -> None:
    """What a kill left half-written. The feature store may be shared with a live run, so it is left alone."""
    for pattern in ("0[13-6]_*", "0[4-6]_*/runs/*", f"{NAMED}/*/0[4-6]_*"):
        for path in out.glob(f"{pattern}/.*{PARTIAL_SUFFIX}"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
