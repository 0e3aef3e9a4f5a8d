"""The `pipeline` command: its flags, and how errors become an exit status."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from videoprose.common.errors import UsageError, UserError
from videoprose.pipeline.cli import export, redact, search, view
from videoprose.pipeline.cli.options import add_execution_flags, add_set_flag
from videoprose.pipeline.presets import PRESETS, TABLES
from videoprose.pipeline.stages import STAGE_NAMES

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130
ALLOCATIONS_PER_COLLECTION = 200_000  # Python's own is 700


def program() -> int:
    """Run `main` as the whole of a process, with less time in the garbage collector.

    Importing torch and transformers makes about a million objects that never become garbage. The collector would go
    through them again and again, and several times more on the way out.
    """
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # file names needn't fit the terminal's encoding
    try:
        from videoprose.pipeline.cli import commands
        from videoprose.pipeline.engine import console

        console.show_messages()
        return int(getattr(commands, options.command)(options))
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        print(f"error: {error}. Finished work is kept: put that right and run again.", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is kept, and the same command carries on from it.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline",
        description="videoprose: raw videos in, evaluated paragraphs out.",
        epilog="Exits with 1 on an error, 2 on a wrong flag or setting, and 3 if it finished without some videos.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    run = command("run", "extract, train, caption and score, keeping whatever is still valid")
    for flag, name, purpose in (
        ("--from", "first", "start at"),
        ("--to", "last", "stop after"),
        ("--only", "only", "run only"),
    ):
        run.add_argument(flag, dest=name, choices=STAGE_NAMES, metavar="STAGE", help=f"{purpose} one of: %(choices)s")
    run.add_argument("--force", action="store_true", help="redo these stages even where they are up to date")
    run.add_argument(
        "--dry-run", action="store_true", help="only say what is matched and missing, and the time to expect"
    )
    status = command("status", "say of each stage whether it is done, partial or stale, and why")

    ablate = command("ablate", "train and score each row of a table of settings, over several seeds")
    ablate.add_argument("table", metavar="TABLE", help=f"a YAML file, or a paper's: {', '.join(TABLES)}")
    ablate.add_argument("--seeds", type=int, default=3, metavar="N", help="how often each row is trained; default: 3")
    ablate.add_argument("--row", action="append", default=[], metavar="NAME", help="only this row; repeatable")
    for each in (run, status):
        each.add_argument("--name", help="keep this run's model, captions and scores apart, in named/NAME under --out")
    for each in (run, status, ablate):
        _add_project_flags(each)
    for each in (run, ablate):
        add_execution_flags(each)

    caption = command("caption", "caption new videos, with a model that you trained or a pretrained one")
    caption.add_argument("paths", nargs="*", metavar="PATH", help="videos, folders of them, or s3://bucket/prefix")
    caption.add_argument("--list", type=Path, metavar="FILE", help="more of them, a line each")
    features = "features in place of videos, repeated for each stream, for an SFG or SGN that was trained on their like"
    caption.add_argument("--features", action="append", default=[], metavar="PATH", help=features)
    caption.add_argument("--dry-run", action="store_true", help="only say how much there is, and how long it will take")
    models = "small, medium, large, a hub name or folder, or a bundle such as artifacts/04_train/model"
    caption.add_argument("--model", help=f"{models}; default: the one that --out has used, or the largest that suits")
    caption.add_argument("--out", type=Path, default=Path("captions"), metavar="DIR", help="default: captions")
    caption.add_argument("--force", action="store_true", help="caption the videos again even where they are done")
    caption.add_argument("--prune", action="store_true", help="remove every other video from --out, unless corrected")
    sample = "caption only so many, estimate the rest, and show each prompt or model that is tried in sample.html"
    caption.add_argument("--sample", type=int, metavar="N", help=sample)
    beside = "also write a file next to each video: srt, which is the default, vtt or txt"
    caption.add_argument("--beside", nargs="?", const="srt", metavar="KIND", help=beside)
    _add_request_flags(caption)
    _add_settings_flags(caption, "a settings file; none is read unless it is named")
    add_execution_flags(caption)

    doctor = command("doctor", "say what this machine has, caption a generated clip, and measure the rate")
    doctor.add_argument("--model", help=models)
    doctor.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible server that has --model")
    doctor.add_argument("--config", type=Path, metavar="FILE", help="a settings file")
    add_set_flag(doctor, "such as device=cpu")

    search.add_flags(command("search", search.SUMMARY))
    view.add_flags(command("view", view.SUMMARY))

    evaluate = command("evaluate", "score anyone's predictions")
    evaluate.add_argument("predictions", type=Path, metavar="PREDICTIONS")
    _add_scoring_flags(evaluate, required=True)
    evaluate.add_argument("--json", action="store_true", help="print what metrics.json holds, per-video scores too")

    runs = command("runs", "list the runs that are kept, with their scores and the settings that differ")
    compare = command("compare", "give each metric's paired difference, B less A, and the videos that moved most")
    for name in "ab":
        compare.add_argument(
            name, metavar=name.upper(), help="a name from `runs`, a run's --out folder, or predictions"
        )
    _add_scoring_flags(compare, required=False)
    for each in (runs, compare):
        each.add_argument("--out", type=Path, default=Path("artifacts"), metavar="DIR", help="default: artifacts")
        each.add_argument("--json", action="store_true", help="print JSON")

    export.add_flags(command("export", export.SUMMARY))
    redact.add_flags(command("redact", redact.SUMMARY))

    init = command("init", "write a commented pipeline.yaml")
    init.add_argument("--preset", type=str.lower, choices=PRESETS, metavar="NAME", help="one of: %(choices)s")
    demo = command("demo", "draw a toy project to try the other commands on")
    demo.add_argument("folder", nargs="?", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    return parser


def _add_request_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to write, which --out remembers")
    question = 'a question for each segment, such as "Is there a car?", or a file with one on each line; repeatable'
    group.add_argument("--ask", action="append", default=[], metavar="QUESTION", help=question)
    group.add_argument(
        "--describe",
        type=str.lower,
        choices=("sentence", "detailed"),
        help="detailed writes a paragraph for each segment: subject, action, setting and camera",
    )
    fields = 'columns to fill in, such as "mood, light: day|night", or a file with one on each line; repeatable'
    group.add_argument("--fields", action="append", default=[], metavar="NAMES", help=fields)
    group.add_argument("--read-text", action="store_true", help="also read slides, signs and titles")
    group.add_argument("--objects", action="store_true", help="count people, vehicles and animals in every video")
    group.add_argument("--zones", type=Path, metavar="FILE", help="areas of a still camera's picture, to time stays in")
    group.add_argument(
        "--context", metavar="TEXT", help="a line to tell the model, or a table with a row for each video"
    )
    group.add_argument("--language", metavar="CODE", help="such as de, for a model that can write it")
    cutting = group.add_mutually_exclusive_group()
    cutting.add_argument("--shots", metavar="MIN-MAX", help="cut at every shot, into clips of so many seconds: 3-10")
    cutting.add_argument(
        "--segments", type=Path, metavar="FILE", help="your own spans: a table, or PySceneDetect's list"
    )


def _add_scoring_flags(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--references", type=Path, action="append", required=required, metavar="FILE", help="repeatable"
    )
    _add_splits_flag(parser)
    parser.add_argument("--protocol", type=str.lower, choices=("coco", "paragraph"), default="paragraph")
    add_set_flag(parser, "encoding, columns.*, evaluate.meteor or evaluate.text_encoder")


def _add_splits_flag(parser: argparse.ArgumentParser) -> None:
    lists = "a table of video and split, or a list of ids with train, val or test in its name; repeatable"
    parser.add_argument("--splits", action="append", metavar="FILE", help=lists)


def _add_settings_flags(parser: argparse.ArgumentParser, config_help: str) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help=config_help)
    add_set_flag(parser, "such as report.videos=50")
    parser.add_argument("--reset", action="store_true", help="forget the settings that --out remembers")
    parser.add_argument(
        "--endpoint", metavar="URL", help="an OpenAI-compatible server that has --model; frames go to it"
    )
    parser.add_argument("--speech", action="store_true", help="also write down what is said, with Whisper")


def _add_project_flags(parser: argparse.ArgumentParser) -> None:
    _add_settings_flags(parser, "default: pipeline.yaml, if there is one")
    parser.add_argument("--videos", metavar="DIR", help="or s3://bucket/prefix; default: raw_videos")
    parser.add_argument(
        "--features",
        dest="imported_features",
        action="append",
        metavar="PATH",
        help="features made elsewhere, repeated for each stream: .h5, a folder of .npy, or a path with {id}",
    )
    parser.add_argument("--annotations", action="append", metavar="FILE", help="repeatable; default: captions.csv")
    _add_splits_flag(parser)
    parser.add_argument("--preset", type=str.lower, choices=PRESETS, metavar="NAME", help="one of: %(choices)s")
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="sfg for paragraphs (the default), sgn for one sentence, or a pretrained one: vlm, or its size or name",
    )
    parser.add_argument("--out", metavar="DIR", help="default: artifacts; status also takes a folder of captions")
