"""What each command does with its flags. Each imports only what it needs, and returns the exit status."""

import json
import sys
from argparse import Namespace
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from videoprose.common.errors import UsageError, UserError
from videoprose.pipeline.cli import watch
from videoprose.pipeline.cli.export import export as export
from videoprose.pipeline.cli.flags import CONFIG_FILE, ablation_runs, caption_flags, project_config
from videoprose.pipeline.cli.mcp import mcp as mcp
from videoprose.pipeline.cli.redact import redact as redact
from videoprose.pipeline.cli.search import search as search
from videoprose.pipeline.cli.serve import serve as serve
from videoprose.pipeline.cli.summary import summary as summary
from videoprose.pipeline.cli.view import view as view
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.scan import read_list
from videoprose.pipeline.stages import STAGE_NAMES

if TYPE_CHECKING:
    from videoprose.pipeline.captioner import Captioner

DONE, SOME_VIDEOS_FAILED = 0, 3
RETRY_HINT = "A failed video is tried again when its file changes, or with --retry-failed."


def run(options: Namespace) -> int:
    if options.only and (options.first or options.last):
        raise UsageError("--only names one stage, so it can't be combined with --from or --to. Remove one of them.")
    config, asked_as = project_config(options)
    from videoprose.eval.summary import summary as score_table
    from videoprose.pipeline import project
    from videoprose.pipeline.dry_run import findings

    first, last = options.only or options.first or STAGE_NAMES[0], options.only or options.last or STAGE_NAMES[-1]
    if options.dry_run:
        return _print_findings(findings(config, STAGE_NAMES[STAGE_NAMES.index(first) : STAGE_NAMES.index(last) + 1]))
    with _results_only():
        outcome = project.run(config, first, last, options.force, options.retry_failed, asked_as)
    if not outcome.worked:
        log.info("Nothing had changed, so no stage was run. --force redoes a stage.")
    if outcome.metrics is not None:
        print(score_table(outcome.metrics))
        for label, path in (
            ("Model", "04_train/model"),
            ("Captions", "05_captions/captions.json"),
            ("Report", "06_evaluate/report.html"),
        ):
            print(f"{label + ':':10}{config.results / path}")
    return _status_after(outcome.failures)


def ablate(options: Namespace) -> int:
    from videoprose.pipeline.ablation.plan import read_table
    from videoprose.pipeline.ablation.tables import write_tables
    from videoprose.pipeline.ablation.work import run_all

    table = read_table(options.table).only(options.row)
    runs = ablation_runs(options, table)
    with _results_only():
        results, failures = run_all(runs, options.retry_failed)
    folder = next(iter(runs.values()))[0].out / "ablations"
    print(write_tables(results, folder / table.file_name), end="")
    log.info("The table is in %s, as %s.md, .csv and .tex.", folder, table.file_name)
    return _status_after(failures)


def status(options: Namespace) -> int:
    from videoprose.pipeline import project
    from videoprose.pipeline.caption_job import caption_status
    from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER

    if options.out and Path(options.out, WORK_FOLDER).is_dir() and not Path(options.out, "last_run.json").exists():
        states = caption_status(Path(options.out))
    else:
        states = project.status(project_config(options)[0])
    for name, state in states.items():
        print(f"{name:12}{state}")
    return DONE


def caption(options: Namespace) -> int:
    from videoprose.pipeline.captioner import Captioner
    from videoprose.pipeline.cli.printing import print_answers, print_captions
    from videoprose.pipeline.outputs.writers import REPORT
    from videoprose.pipeline.up_to_date import FIRST_VIDEOS

    paths = _videos_named(options)
    watch.check_flags(options)
    if options.watch:
        return watch.watch_folders(options, paths)
    with Captioner(options.model, caption_flags(options), options.config, keeps_models=False) as captioner:
        if options.dry_run:
            print(captioner.estimate(paths, options.out, options.reset))
            return DONE
        if options.sample is not None:
            return _try_sample(captioner, paths, options)
        flags = {name: getattr(options, name) for name in ("retry_failed", "force", "prune", "reset", "beside")}
        with _results_only():  # every video is captioned; `limit` is how many captions come back to be printed
            captions = captioner.caption(paths, options.out, features=options.features, limit=FIRST_VIDEOS, **flags)

    some_failed, failures = any(each.failure for each in captions), options.out / "failures.jsonl"
    if some_failed:
        log.warning("%s lists the videos that failed. %s", failures, RETRY_HINT)
    older = sum(each.older for each in captions)
    if older:
        log.warning("The earlier caption is kept for %d of them, and is marked as older.", older)
    if not print_captions(captions):
        raise UserError(f"None of the videos could be captioned; see {failures}.")
    print_answers(options.out)
    formats = "JSON and CSV" if options.features else "JSON, CSV and subtitles"
    log.info("The captions are in %s, as %s. To read them, open %s", options.out, formats, options.out / REPORT)
    return SOME_VIDEOS_FAILED if some_failed else DONE


def _videos_named(options: Namespace) -> list[str]:
    from videoprose.pipeline.outputs.beside import KINDS

    if options.beside and options.beside.lower() not in KINDS and Path(options.beside).exists():  # --beside footage/
        options.paths, options.beside = [*options.paths, options.beside], "srt"
    options.beside = options.beside and options.beside.lower()
    paths = [*options.paths, *(read_list(options.list) if options.list else ())]
    if not (paths or options.features):
        raise UsageError(
            "No videos were given. Name video files, a folder or a bucket, as in `pipeline caption my_videos/`, or a "
            "file that lists them with --list."
        )
    if options.features and options.dry_run:
        raise UsageError(
            "--dry-run is for videos, and can't estimate --features, which take about a second per video. Remove "
            "--dry-run."
        )
    return paths


def _try_sample(captioner: "Captioner", paths: list[str], options: Namespace) -> int:
    from videoprose.pipeline.cli.printing import print_captions
    from videoprose.pipeline.engine.failures import commonest_reasons
    from videoprose.pipeline.trials import PAGE

    if options.prune or options.beside or options.force or options.features:
        raise UsageError(
            "--sample tries a few videos and changes no caption, so it can't be combined with --prune, --beside, "
            "--force or --features."
        )
    with _results_only():
        trial = captioner.try_sample(paths, options.out, options.sample, options.reset, options.retry_failed)
    failures = {each.id: each.failure for each in trial.captions if each.failure}
    if failures:
        log.warning("%d of the sample's videos failed. %s\n%s", len(failures), RETRY_HINT, commonest_reasons(failures))
    if not print_captions(trial.captions):
        raise UserError("None of the sample's videos could be captioned.")
    print(trial.estimate)
    log.info(
        "%s shows this trial and the earlier ones. The folder's captions and settings are unchanged. To adopt this "
        "trial, repeat the command without --sample.",
        options.out / PAGE,
    )
    return SOME_VIDEOS_FAILED if failures else DONE


def doctor(options: Namespace) -> int:
    from videoprose.pipeline.cli.doctor import findings

    return _print_findings(findings(options.model, caption_flags(options), options.config))


def evaluate(options: Namespace) -> int:
    from videoprose.eval.summary import summary as score_table
    from videoprose.pipeline.cli.runs import score_file

    metrics = score_file(options.predictions, options)
    print(json.dumps(metrics, indent=1) if options.json else score_table(metrics))
    return DONE


def runs(options: Namespace) -> int:
    from videoprose.pipeline.cli.runs import print_runs

    print_runs(options)
    return DONE


def compare(options: Namespace) -> int:
    from videoprose.pipeline.cli.runs import print_comparison

    print_comparison(options)
    return DONE


def init(options: Namespace) -> int:
    from videoprose.common.files import write_text
    from videoprose.pipeline.cli.template import config_template

    if CONFIG_FILE.exists():
        raise UsageError(f"{CONFIG_FILE} already exists. Move it away first.")
    write_text(CONFIG_FILE, config_template(options.preset))
    print(f"Wrote {CONFIG_FILE}")
    return DONE


def demo(options: Namespace) -> int:
    from videoprose.pipeline.cli.demo import write_demo

    write_demo(options.folder)
    print(f"Wrote the demo to {options.folder}. Next: pipeline run --config {options.folder / CONFIG_FILE}")
    return DONE


def _status_after(failures: Collection[str]) -> int:
    if failures:
        log.warning("%d of the videos failed; see failures.jsonl in the stages' folders. %s", len(failures), RETRY_HINT)
    return SOME_VIDEOS_FAILED if failures else DONE


def _print_findings(findings: Iterable[tuple[str, str]]) -> int:
    for label, finding in findings:
        print(f"{label:10}{finding}", flush=True)
    return DONE


def _results_only() -> AbstractContextManager[object]:
    """Ray reports a lost node on stdout, which may be piped."""
    return redirect_stdout(sys.stderr)
