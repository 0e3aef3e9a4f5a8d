"""The flags and help of `pipeline caption`."""

from argparse import ArgumentParser
from pathlib import Path

from videoprose.pipeline.cli import watch
from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import (
    MODEL_HELP,
    add_endpoint_flag,
    add_execution_flags,
    add_settings_flags,
    add_speech_flag,
)


def add_flags(parser: ArgumentParser) -> None:
    _add_input_and_output_flags(parser)
    add_captioning_flags(parser)
    _add_trial_flags(parser)
    watch.add_flags(parser)
    add_settings_flags(parser, "a YAML file of settings; pipeline.yaml is not read unless you name it here")
    add_execution_flags(parser)


def add_captioning_flags(parser: ArgumentParser) -> None:
    """Add the flags that say how videos are captioned, which `serve` has too."""
    _add_model_flags(parser)
    _add_request_flags(parser)
    _add_clock_flags(parser)
    _add_segment_flags(parser)


def _add_input_and_output_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("input and output")
    group.add_argument("paths", nargs="*", metavar="PATH", help="video files, folders of videos, or s3://bucket/prefix")
    group.add_argument("--list", type=Path, metavar="FILE", help="a text file with one video's path or URL per line")
    group.add_argument(
        "--features",
        action="append",
        default=[],
        metavar="PATH",
        help="caption precomputed features instead of videos, with an SFG or SGN model that was trained on the same "
        "kind; repeat it for each feature stream",
    )
    group.add_argument(
        "--out", type=Path, default=Path("captions"), metavar="DIR", help="the output folder (default: captions)"
    )
    group.add_argument(
        "--beside",
        nargs="?",
        const="srt",
        metavar="FORMAT",
        help="also write each video's captions next to it, as srt (the default), vtt or txt",
    )
    group.add_argument("--force", action="store_true", help="caption the videos again, even those that are done")
    group.add_argument(
        "--prune",
        action="store_true",
        help="remove from --out the videos that this command doesn't name, except those with corrections",
    )


def _add_model_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    default = "default: the one that --out last used, or else the largest that suits this machine"
    group.add_argument("--model", help=f"{MODEL_HELP} ({default})")
    add_endpoint_flag(group)


def _add_request_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what to write (--out remembers these)")
    group.add_argument(
        "--ask",
        action="append",
        default=[],
        metavar="QUESTION",
        help='ask this about every segment, such as "Is there a car?"; or a file with a question per line; repeatable',
    )
    group.add_argument(
        "--describe",
        type=str.lower,
        choices=("sentence", "detailed"),
        help="write a sentence per segment (the default), or a detailed paragraph on its subject, action, setting and "
        "camera",
    )
    group.add_argument(
        "--fields",
        action="append",
        default=[],
        metavar="NAMES",
        help='extra columns for the model to fill in, such as "mood, light: day|night"; or a file with a field per '
        "line; repeatable",
    )
    add_speech_flag(group)
    group.add_argument("--read-text", action="store_true", help="read on-screen text, such as slides and signs (OCR)")
    group.add_argument("--objects", action="store_true", help="detect and count people, vehicles and animals")
    group.add_argument(
        "--zones",
        type=Path,
        metavar="FILE",
        help="a YAML file of named areas in a still camera's picture; records who stays in each, and for how long",
    )
    group.add_argument(
        "--context",
        metavar="TEXT",
        help="background for the model, such as names or the place; or a table with a row for each video",
    )
    group.add_argument("--language", metavar="CODE", help="write in this language, such as de, if the model can")


def _add_clock_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("clock times and cameras")
    group.add_argument("--timezone", metavar="ZONE", help="the cameras' time zone, such as Europe/Berlin or +01:00")
    group.add_argument(
        "--name-pattern",
        action="append",
        default=[],
        metavar="PATTERN",
        help="where a file's path has the time and the camera, such as '{camera}_%%d-%%m-%%Y_%%H%%M%%S'; common "
        "recorders' names need none; repeatable",
    )


def _add_segment_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("how videos are split into segments (default: where the picture changes)")
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        "--shots", metavar="MIN-MAX", help="split at every shot change, into clips of MIN to MAX seconds, such as 3-10"
    )
    either.add_argument(
        "--segments",
        type=Path,
        metavar="FILE",
        help="use your own segments: a table of video, start and end, or a PySceneDetect scene list",
    )


def _add_trial_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("trying it out first")
    group.add_argument(
        "--dry-run", action="store_true", help="count the videos and estimate the time, without captioning anything"
    )
    group.add_argument(
        "--sample",
        type=int,
        metavar="N",
        help="caption only N videos and estimate the rest; sample.html compares the prompts and models that you try",
    )


CAPTION = Command(
    "caption",
    "write timed captions, a paragraph and subtitles for each video",
    "Split each video into segments, write a sentence for each, and save them in --out as JSON, CSV, subtitles and a "
    "report. Finished videos are skipped, so run it again to resume or to add new videos.",
    add_flags,
    {
        "Caption a folder, with a model that downloads on first use": "pipeline caption my_videos/",
        "See how long that would take": "pipeline caption my_videos/ --dry-run",
        "Also transcribe speech, and ask a question": 'pipeline caption my_videos/ --speech --ask "Is there a car?"',
        "Use a model on an OpenAI-compatible server": (
            "pipeline caption my_videos/ --endpoint http://localhost:8000/v1 --model Qwen/Qwen3.5-9B"
        ),
        "Watch a folder, and alert on people": 'pipeline caption cameras/ --watch --objects --alert "people>0"',
        "Use a model that you trained": "pipeline caption new_videos/ --model artifacts/04_train/model",
    },
    arguments="PATH...",
)
