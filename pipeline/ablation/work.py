"""Bringing a table's runs up to date. Those that share their features and triplets train side by side."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json_lines
from videoprose.common.settings import flatten
from videoprose.pipeline import flows
from videoprose.pipeline.ablation.plan import Trial
from videoprose.pipeline.ablation.tables import Result
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.engine.stage import Stage
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families import FAMILIES, family_named
from videoprose.pipeline.families.base import LOG
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import build_config
from videoprose.pipeline.settings.tree import Config

AFTER_TRIPLETS = {"name", "train", "captions", "evaluate", "report", *(each.group for each in FAMILIES.values())}


def run_all(runs: Mapping[Trial, tuple[Config, LastRun]], retry_failed: bool) -> tuple[dict[Trial, Result], set[str]]:
    """With the videos that failed in any run."""
    groups: dict[str, dict[Trial, Config]] = {}
    for trial, (config, _) in runs.items():
        groups.setdefault(digest(config.model_dump(mode="json", exclude=AFTER_TRIPLETS)), {})[trial] = config
    results, failures = {}, set[str]()
    for group in groups.values():
        config, asked_as = runs[next(iter(group))]
        flows.run(config, last="triplets", retry_failed=retry_failed, asked_as=asked_as)
        _train_together(list(group.values()))
        for trial, config in group.items():
            log.info("%s, seed %d: %s", *trial, config.results)
            outcome = flows.run(config, retry_failed=retry_failed, asked_as=runs[trial][1])
            assert outcome.metrics is not None
            results[trial] = Result(outcome.metrics, read_json_lines(config.results / "04_train" / LOG))
            failures |= outcome.failures.keys()
    return {trial: results[trial] for trial in runs}, failures


def _train_together(configs: Sequence[Config]) -> None:
    first = configs[0]
    if (gigabytes := family_named(first.model).training_gigabytes) is None:
        return
    with only_run_in(first.out), Executor(first) as executor:
        untrained = list({stage.home: config for stage, config in _untrained(configs)}.values())
        job = Job("training", Training, most_in_process=1, uses_gpu=True, gigabytes=gigabytes)
        if untrained:
            log.info("%d of these %d runs are still to be trained.", len(untrained), len(configs))
            with closing(executor.map(job, [[_for_a_worker(config)] for config in untrained])) as finished:
                for number, (record,) in finished:
                    if "failure" in record:
                        raise UserError(f"{untrained[number].name} {record['failure']}")
                    log.info("%s is trained.", untrained[number].name)


def _untrained(configs: Sequence[Config]) -> Iterable[tuple[Stage, Config]]:
    for config in configs:
        *earlier, stage = _up_to_training(config)
        if all(each.state().kind == "done" for each in earlier):  # otherwise it is left to its own run
            stage.check()  # downloads happen here, once
            if stage.state().kind != "done":
                yield stage, config


def _up_to_training(config: Config) -> list[Stage]:
    return flows.build_stages(config)[:4]


def _for_a_worker(config: Config) -> dict[str, Any]:
    """Which may have another working folder, and starts no workers of its own."""

    def absolute(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(absolute, value))
        return value.absolute() if isinstance(value, Path) else value

    chosen = flatten(config.model_dump(exclude_unset=True))
    return {key: absolute(value) for key, value in chosen.items()} | {"executor": "local", "ray_address": None}


class Training(ItemWorker):
    def __init__(self, resources: Resources) -> None:
        self._device = resources.device

    def process(self, item: dict[str, Any]) -> Record:
        config = build_config(item, {"device": self._device})
        with Executor(config) as executor:
            _up_to_training(config)[-1].run(executor, Policy())
        return {}
