"""What each command does with its flags. Each imports only what it needs, and returns the exit status."""

import json
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path

from videoprose.common.errors import UsageError, UserError
from videoprose.pipeline.config import (
    Layer,
    build_config,
    checked_layer,
    default_paths,
    parse_assignments,
    read_config_file,
)
from videoprose.pipeline.console import log
from videoprose.pipeline.last_run import INPUT_KEYS, recall
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages import STAGE_NAMES

DONE, SOME_VIDEOS_FAILED = 0, 3
CONFIG_FILE = Path("pipeline.yaml")
MOST_CAPTIONS_PRINTED = 50
EXECUTION_FLAGS = ("executor", "ray_address")


def run(options: Namespace) -> int:
    if options.only and (options.first or options.last):
        raise UsageError("--only names one stage, so it can't go with --from or --to. Drop one of them.")
    config = _project_config(options, recall_all=False)
    from videoprose.eval.summary import summary
    from videoprose.pipeline import runner

    first, last = options.only or options.first or STAGE_NAMES[0], options.only or options.last or STAGE_NAMES[-1]
    with _results_only():
        outcome = runner.run(config, first, last, options.force, options.retry_failed)
    if outcome.metrics is not None:
        print(summary(outcome.metrics))
        for label, path in (
            ("Model", "04_train/model"),
            ("Captions", "05_captions/captions.json"),
            ("Report", "06_evaluate/report.html"),
        ):
            print(f"{label + ':':10}{config.out / path}")
    if outcome.failures:
        log.warning(
            "%d of the videos failed; see failures.jsonl in the stages' folders. "
            "Each is tried again when its file changes, or with --retry-failed.",
            len(outcome.failures),
        )
    return SOME_VIDEOS_FAILED if outcome.failures else DONE


def status(options: Namespace) -> int:
    config = _project_config(options, recall_all=True)
    from videoprose.pipeline import runner

    for name, state in runner.status(config).items():
        print(f"{name:12}{state}")
    return DONE


def caption(options: Namespace) -> int:
    from videoprose.pipeline.captioner import Captioner
    from videoprose.pipeline.reporting import REPORT

    settings = read_config_file(options.config) if options.config else {}
    settings |= parse_assignments(options.set)
    settings |= {key: value for key in EXECUTION_FLAGS if (value := getattr(options, key))}
    with _results_only():
        captions = Captioner.load(options.model, settings).caption(options.paths, options.out, options.retry_failed)
    written = [each for each in captions if each.failure is None]
    if not written:
        raise UserError(f"None of the videos could be captioned; see {options.out / 'failures.jsonl'}.")
    for each in written[:MOST_CAPTIONS_PRINTED]:
        print(f"{each.id}: {each.text}")
    log.info(
        "%d captions are in %s, as JSON, CSV and subtitles. See %s", len(written), options.out, options.out / REPORT
    )
    return DONE if len(written) == len(captions) else SOME_VIDEOS_FAILED


def evaluate(options: Namespace) -> int:
    from videoprose.eval.scoring import score
    from videoprose.eval.summary import summary
    from videoprose.pipeline.datasets.predictions import pair_up

    metrics = score(*pair_up(options.predictions, options.references), options.protocol).to_json()
    print(json.dumps(metrics, indent=1) if options.json else summary(metrics))
    return DONE


def init(options: Namespace) -> int:
    from videoprose.common.files import write_text
    from videoprose.pipeline.template import config_template

    if CONFIG_FILE.exists():
        raise UsageError(f"{CONFIG_FILE} already exists. Move it away first.")
    write_text(CONFIG_FILE, config_template(options.preset))
    print(f"Wrote {CONFIG_FILE}")
    return DONE


def demo(options: Namespace) -> int:
    from videoprose.pipeline.demo import write_demo

    write_demo(options.folder)
    print(f"Wrote the demo to {options.folder}. Next: pipeline run --config {options.folder / CONFIG_FILE}")
    return DONE


def _results_only() -> AbstractContextManager[object]:
    """Ray prints the news of a lost node to stdout, which may be piped."""
    return redirect_stdout(sys.stderr)


def _project_config(options: Namespace, recall_all: bool) -> Config:
    """Defaults, the file, --set, and then the other flags. The last run fills in where a command names nothing."""
    file = options.config or (CONFIG_FILE if CONFIG_FILE.exists() else None)
    flags = {key: getattr(options, key, None) for key in (*INPUT_KEYS, "model", "out", *EXECUTION_FLAGS)}
    chosen: Layer = read_config_file(file) if file else {}
    if options.videos and options.imported_features:
        raise UsageError("--features takes the place of --videos. Drop one of them.")
    for path in filter(None, [options.videos, options.splits, *(options.annotations or ())]):
        if not Path(path).exists():
            raise UserError(f"{path} does not exist. Check the path.")
    if options.videos:
        chosen.pop("imported_features", None)
    chosen |= parse_assignments(options.set) | checked_layer(
        {key: value for key, value in flags.items() if value}, "flags"
    )
    defaults = default_paths(file.parent if file else Path())
    config = build_config(defaults, chosen)
    if recall_all and file is None and chosen.keys() <= {"out"}:
        return build_config(defaults, recall(config.out), chosen)
    if not config.has_inputs and chosen.keys().isdisjoint(INPUT_KEYS):
        return build_config(
            defaults, {key: value for key, value in recall(config.out).items() if key in INPUT_KEYS}, chosen
        )
    return config
