"""Bringing a table's runs up to date. Those that share their features and triplets train side by side."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json_lines
from videoprose.common.settings import flatten
from videoprose.common.wording import plural
from videoprose.pipeline import driver, project
from videoprose.pipeline.ablation.plan import AblationRun
from videoprose.pipeline.ablation.tables import RunScores
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.families import MODEL_TYPES, load_family
from videoprose.pipeline.families.base import LOG
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import build_config
from videoprose.pipeline.settings.tree import Config

AFTER_TRIPLETS = {"name", "train", "captions", "evaluate", "report", *(each.group for each in MODEL_TYPES.values())}


def run_all(
    runs: Mapping[AblationRun, tuple[Config, LastRun]], retry_failed: bool
) -> tuple[dict[AblationRun, RunScores], set[str]]:
    """Train and score every run. Return their scores, and the videos that failed in any of them."""
    groups: dict[str, dict[AblationRun, Config]] = {}
    for trial, (config, _) in runs.items():
        groups.setdefault(digest(config.model_dump(mode="json", exclude=AFTER_TRIPLETS)), {})[trial] = config
    results, failures = {}, set[str]()
    for group in groups.values():
        config, asked_as = runs[next(iter(group))]
        project.run(config, last="triplets", retry_failed=retry_failed, asked_as=asked_as)
        _train_together(list(group.values()))
        for trial, config in group.items():
            log.info("%s, seed %d: %s", *trial, config.results)
            outcome = project.run(config, retry_failed=retry_failed, asked_as=runs[trial][1])
            assert outcome.metrics is not None
            results[trial] = RunScores(outcome.metrics, read_json_lines(config.results / "04_train" / LOG))
            failures |= outcome.failures.keys()
    return {trial: results[trial] for trial in runs}, failures


def _train_together(configs: Sequence[Config]) -> None:
    first = configs[0]
    gigabytes = MODEL_TYPES[first.model].training_gigabytes
    if gigabytes is None:
        return
    with only_run_in(first.out), Executor(first) as executor:
        untrained = _untrained(configs)
        needs = Needs("training", gpu="per worker", gigabytes=gigabytes, ray_above=1)
        if untrained:
            log.info("Still to be trained: %d of %s.", len(untrained), plural(len(configs), "run"))
            chunks = [[_for_a_worker(config)] for config in untrained]
            with closing(executor.map(_train, needs, chunks, len(chunks))) as finished:
                for number, (record,) in finished:
                    if "failure" in record:
                        raise UserError(f"{untrained[number].name} {record['failure']}")
                    log.info("%s is trained.", untrained[number].name)


def _untrained(configs: Sequence[Config]) -> list[Config]:
    """Return those that only lack their training, and one of any that would train the same model."""
    by_folder = {}
    for config in configs:
        stage = project.inspect(config, last="train").entered.get("train")
        if stage and stage.state.kind != "done":
            driver.check_stages([stage.stage], load_family(config))  # downloads happen here, once
            by_folder[stage.home] = config
    return list(by_folder.values())


def _for_a_worker(config: Config) -> dict[str, Any]:
    """Return the settings for a worker, which may have another working folder and starts no workers of its own."""

    def absolute(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(absolute, value))
        return value.absolute() if isinstance(value, Path) else value

    chosen = flatten(config.model_dump(exclude_unset=True))
    return {key: absolute(value) for key, value in chosen.items()} | {"executor": "local", "ray_address": None}


def _train(worker: Worker, chunk: Sequence[dict[str, Any]]) -> list[Record]:
    (settings,) = chunk
    project.train_alone(build_config(settings, {"device": worker.device.name}))
    return [{}]
