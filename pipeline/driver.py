"""What surrounds a flow in either command: the checks before it, and the recovery from a damaged feature file."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from videoprose.common.files import digest
from videoprose.common.settings import flatten
from videoprose.extract.store import DamagedFeaturesError
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.run import Result, Run
from videoprose.pipeline.engine.stage import Stage
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.ops.features import Extraction
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.layers import NAME_OR_PATH
from videoprose.pipeline.stages import captions, features, triplets

READ_BY_WORKERS = set(NAME_OR_PATH) - {"train.word_vectors", "evaluate.text_encoder"}


def check_stages(stages: Sequence[Stage], family: Family) -> None:
    """Fail now, before an earlier stage has worked for hours, if something that a later one needs can't be had."""
    for stage in stages:
        if stage.name == "features":
            features.check(stage, family)
        elif stage.name == "triplets" and not stage.skipped:
            triplets.check(stage, family.config)
        elif stage.name == "train":
            family.check("train", is_first_use=not stage.has_run_with("model", family.config.model))
        elif stage.name == "captions":
            captions.check(stage, family)


def check_cluster(executor: Executor, config: CommonSettings, inputs: Collection[str | Path], work: Path) -> None:
    """Check that every node of a cluster sees the inputs and the models, and can write to the work folder."""
    models = [Path(name) for key, name in flatten(config.model_dump()).items() if key in READ_BY_WORKERS and name]
    weights = filter(None, map(config.features.weights_of, config.features.backbones))
    local_inputs = [Path(each) for each in inputs if not is_url(each)]
    executor.check_nodes([*local_inputs, *models, *weights], [work, *filter(None, [config.features.store])])


def force_id(force: bool, inputs: Collection[str | Path]) -> str | None:
    """Return `Run.force_id` for a command with these inputs."""
    return digest([str(each) for each in inputs]) if force else None


def execute(run: Run, family: Family, flow: Callable[[Run], Result]) -> tuple[Run, Result | None]:
    """Execute a flow, and return the run that finished it and its result. Damaged feature files are made again."""
    folder = run.stage_named("features").folder
    try:
        try:
            return run, run.execute(flow)
        except DamagedFeaturesError as error:
            corpus = features.new_corpus(Run(None), folder, family, [])
            if not Extraction(run, corpus).invalidate_damaged():
                raise
            log.warning("%s Extracting it again.", str(error).partition(" Delete")[0])
            run.again(first="features", last="features", force_id=None).execute(flow)
            run = run.again()
            return run, run.execute(flow)
    finally:
        family.config.frame_store(folder.parent).trim()
