"""`pipeline run` and `pipeline status` on a project: the work around `flows.run_flow`."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError
from videoprose.common.files import PARTIAL_SUFFIX, read_json
from videoprose.pipeline import driver, flows, migrations
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.engine.stage import State
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.probing import probe, probed_videos
from videoprose.pipeline.outputs.caption_folder import require_edits_in
from videoprose.pipeline.prefetch import process_in_batches
from videoprose.pipeline.settings.common import NAMED
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.stages import STAGE_NAMES, features, manifest
from videoprose.pipeline.stages.layout import METRICS, run_stages
from videoprose.pipeline.up_to_date import FileSignatures


@dataclass(frozen=True)
class Outcome:
    worked: list[str]  # the stages that had something to do
    failures: dict[str, str]  # by video
    metrics: dict[str, Any] | None  # if evaluate was among the stages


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
    chosen = STAGE_NAMES[STAGE_NAMES.index(first) : STAGE_NAMES.index(last) + 1]
    if not chosen:
        raise UsageError(f"--from {first} comes after --to {last}. The order is {', '.join(STAGE_NAMES)}.")
    # A cluster's GPUs may all be on other nodes, but training runs on this one.
    if config.device in ("cuda", "mps") and (not config.ray_address or "train" in chosen):
        choose_device(config.device)
    migrations.on_opening(config.out)
    if "raw_videos" in chosen:
        require_edits_in(config.annotations)
    with only_run_in(config.out):
        asked_as = asked_as or LastRun.of(config)
        signatures = FileSignatures(config.out, config, [config.videos]) if chosen == STAGE_NAMES else None
        finished = signatures.recall() if signatures and not (force or retry_failed) else None
        if finished:
            finished.announce()
            asked_as.write(config.results)
            return Outcome([], finished.failures, _metrics(config))

        with Executor(config) as executor:
            ended = _execute(executor, config, chosen, force, retry_failed, partial(asked_as.write, config.results))
        if signatures:
            signatures.record(ended.states(), ended.failures())
        worked = [name for name, stage in ended.entered.items() if stage.did_work]
        return Outcome(worked, ended.failures(), _metrics(config) if last == "evaluate" else None)


def status(config: Config) -> dict[str, State]:
    """Return what `run` would find. It opens no video."""
    migrations.on_opening(config.out)
    finished = FileSignatures(config.out, config, [config.videos], is_quick=True).recall()
    return finished.states if finished else inspect(config).states()


def inspect(config: Config, last: str | None = None) -> Run:
    """Go through the flow as far as `last`, computing nothing."""
    inspection = Run(None, run_stages(config), tracks_stages=True, last=last)
    inspection.execute(_flow(config))
    return inspection


def train_alone(config: Config) -> None:
    """Run the train stage without locking the folder, for a caller that holds the lock and trains several at once."""
    with Executor(config) as executor:
        Run(executor, run_stages(config), tracks_stages=True, first="train", last="train").execute(_flow(config))


def _flow(config: Config, annotate: Callable[[], manifest.Annotated] | None = None) -> Callable[[Run], None]:
    family = load_family(config.without_requests())
    return partial(flows.run_flow, family=family, annotate=annotate or partial(manifest.match_annotations, config))


def _execute(
    executor: Executor, config: Config, chosen: tuple[str, ...], force: bool, retry: bool, remember: Callable[[], None]
) -> Run:
    family, stages = load_family(config.without_requests()), run_stages(config)
    inputs = config.imported_features or [config.videos]
    annotate = cache(partial(manifest.match_annotations, config))
    probes = stages[0].folder / manifest.JOURNAL

    def before_first_stage() -> None:
        if "raw_videos" in chosen:
            annotate()  # a wrong path or table is reported before any model is downloaded
        driver.check_stages([stage for stage in stages if stage.name in chosen], family)
        remember()
        _remove_scratch_files(config.out)
        driver.check_cluster(executor, config, inputs, config.out)
        migrations.before_captioning(executor, family, config.out)
        if chosen[:2] == STAGE_NAMES[:2] and not config.imported_features:
            process_in_batches(command, config, probes, annotate().videos, partial(_read_batch, family, probes))

    if config.has_inputs and not config.imported_features:
        migrations.before_probing(executor, config, probes, lambda: annotate().videos)
    command = Run(
        executor,
        stages,
        tracks_stages=True,
        first=chosen[0],
        last=chosen[-1],
        force_id=driver.force_id(force, inputs),
        retry_failed=retry,
        max_failure_share=config.max_failure_share,
        before_first_stage=before_first_stage,
    )
    ended, _ = driver.execute(command, family, _flow(config, annotate))
    return ended


def _read_batch(family: Family, probes: Path, run: Run, batch: list[Video]) -> None:
    videos = probed_videos(probe(run, probes, batch, family.config.features.decode_deadline))
    flows.analyse_videos(run, features.new_corpus(run, run.stage_named("features").folder, family, videos), family)


def _metrics(config: Config) -> dict[str, Any]:
    return dict(read_json(config.results / "06_evaluate" / METRICS))


def _remove_scratch_files(out: Path) -> None:
    """Remove what a kill left half-written. The feature store may be shared with a live run, so it is left alone."""
    for pattern in ("0[13-6]_*", "0[4-6]_*/runs/*", f"{NAMED}/*/0[4-6]_*"):
        for path in out.glob(f"{pattern}/.*{PARTIAL_SUFFIX}"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
