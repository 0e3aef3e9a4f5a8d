"""Running a stretch of the stages, and saying where each stands."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import PARTIAL_SUFFIX, read_json, write_json
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.lock import only_run_in
from videoprose.pipeline.engine.stage import Stage, State, read_mark
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.last_run import remember
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages import STAGE_NAMES
from videoprose.pipeline.stages.captions import Captions
from videoprose.pipeline.stages.evaluate import Evaluate
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.raw_videos import RawVideos
from videoprose.pipeline.stages.train import Train
from videoprose.pipeline.stages.triplets import Triplets

FORCING = ".forcing.json"


@dataclass(frozen=True)
class Outcome:
    worked: list[str]  # the stages that had something to do
    failures: dict[str, str]  # by video
    metrics: dict[str, Any] | None  # if evaluate was among the stages


def build_stages(config: Config) -> list[Stage]:
    raw_videos = RawVideos(config)
    features, triplets = Features(config, raw_videos), Triplets(config, raw_videos)
    train = Train(config, features, triplets)
    captions = Captions(config, raw_videos, features, train)
    return [raw_videos, features, triplets, train, captions, Evaluate(config, features, train, captions)]


def run(
    config: Config,
    first: str = STAGE_NAMES[0],
    last: str = STAGE_NAMES[-1],
    force: bool = False,
    retry_failed: bool = False,
) -> Outcome:
    """Bring the stages from `first` to `last` up to date. `force` redoes each of them."""
    stages = build_stages(config)[STAGE_NAMES.index(first) : STAGE_NAMES.index(last) + 1]
    if not stages:
        raise UsageError(f"--from {first} comes after --to {last}. The order is {', '.join(STAGE_NAMES)}.")
    # A cluster's GPUs may all be on other nodes, but training runs on this one.
    if config.device == "cuda" and (not config.ray_address or any(isinstance(stage, Train) for stage in stages)):
        choose_device(config.device)
    policy = Policy(retry_failed, config.max_failure_share)
    with only_run_in(config.out), Executor(config) as executor:
        _require_earlier_stages(stages)
        for stage in stages:
            stage.check()
        sources = [*(config.imported_features or [config.videos]), Path(config.triplets.spacy_model)]
        executor.check_nodes(reads=sources, out=config.out)
        remember(config)
        _remove_scratch_files(config)
        worked: list[str] = []
        failures: dict[str, str] = {}
        forcing = config.out / FORCING
        for stage in stages:
            if force:
                _forget_once(stage, forcing, f"{first} to {last}")
            if did_work := stage.run(executor, policy):
                worked.append(stage.name)
            mark = read_mark(stage.home) or {}
            log.info(
                "%s: %s (%s)", stage.name, f"done in {mark['seconds']} s" if did_work else "up to date", mark["summary"]
            )
            failures |= stage.failures()
        forcing.unlink(missing_ok=True)
        return Outcome(worked, failures, stages[-1].metrics() if isinstance(stages[-1], Evaluate) else None)


def status(config: Config) -> dict[str, State]:
    """What `run` would find. It writes nothing, and opens no video."""
    states: dict[str, State] = {}
    for stage in build_stages(config):
        waits_for = next((need.name for need in stage.needs if states[need.name].kind != "done"), None)
        started = read_mark(stage.folder) is not None
        if waits_for is not None:
            states[stage.name] = State("stale", f"{waits_for} isn't done") if started else State("not started")
        else:
            states[stage.name] = stage.state() if stage.folder.exists() else State("not started")
    return states


def _forget_once(stage: Stage, record: Path, stretch: str) -> None:
    """So that a forced run which was interrupted carries on, like any other, when its command is repeated."""
    forgotten = read_json(record).get(stretch, []) if record.exists() else []
    if stage.name not in forgotten:
        stage.forget()
        write_json(record, {stretch: [*forgotten, stage.name]})


def _require_earlier_stages(stages: list[Stage]) -> None:
    """Whatever these stages build on, directly or not, must be up to date."""
    earlier = {need for stage in stages for need in stage.upstream()} - set(stages)
    for stage in sorted(earlier, key=lambda stage: stage.number):
        state = stage.manifest_state() if isinstance(stage, RawVideos) else stage.state()
        if state.kind != "done":
            raise UserError(
                f"{stages[0].name} needs {stage.name}, which in {stage.config.out} is {state}. "
                f"Run with --from {stage.name}, or with the settings that made it."
            )


def _remove_scratch_files(config: Config) -> None:
    """What a kill left half-written. The feature store may be shared with a live run, so it is left alone."""
    for pattern in ("0[13-6]_*", "0[4-6]_*/runs/*"):
        for path in config.out.glob(f"{pattern}/.*{PARTIAL_SUFFIX}"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
