"""The flags that several commands have. Importing this loads nothing heavy."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from pathlib import Path
from typing import TYPE_CHECKING

from videoprose.pipeline.presets import PRESETS

if TYPE_CHECKING:
    from videoprose.pipeline.settings.tree import Config

FlagGroup = _ActionsContainer  # a parser, or one of its groups
CAPTIONS_FOLDER_HELP = "the output folder of `pipeline caption` or `pipeline run` (default: captions)"
MODEL_HELP = (
    "small, medium or large; a Hugging Face model's name or folder; or a model that you trained, such as "
    "artifacts/04_train/model"
)


def add_set_flag(group: FlagGroup, example: str) -> None:
    purpose = f"change a setting, such as {example}; repeatable"
    group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=purpose)


def add_settings_flags(parser: ArgumentParser, config_help: str) -> None:
    group = parser.add_argument_group("settings (`pipeline init` lists them all)")
    group.add_argument("--config", type=Path, metavar="FILE", help=config_help)
    add_set_flag(group, "report.videos=50")
    group.add_argument("--reset", action="store_true", help="forget the settings that --out remembers from before")


def add_preset_flag(group: FlagGroup) -> None:
    purpose = f"start from a benchmark's settings: {', '.join(PRESETS)}"
    group.add_argument("--preset", type=str.lower, choices=PRESETS, metavar="NAME", help=purpose)


def add_endpoint_flag(group: FlagGroup) -> None:
    group.add_argument("--endpoint", metavar="URL", help="send frames to this OpenAI-compatible server, to run --model")


def add_speech_flag(group: FlagGroup) -> None:
    group.add_argument("--speech", action="store_true", help="transcribe speech, from a subtitle track or with Whisper")


def add_execution_flags(parser: ArgumentParser, retries: str | None = "the videos that failed before") -> FlagGroup:
    group = parser.add_argument_group("execution")
    group.add_argument(
        "--executor",
        type=str.lower,
        choices=("auto", "ray", "local"),
        help="work in parallel with Ray, or in this process; auto (the default) starts Ray for large jobs",
    )
    group.add_argument(
        "--ray-address",
        metavar="HOST:PORT",
        help="use this running Ray cluster; auto finds the one that this machine belongs to",
    )
    if retries:
        group.add_argument("--retry-failed", action="store_true", help=f"retry {retries}")
    return group


def add_where_flag(parser: FlagGroup) -> None:
    where = (
        'keep only sentences that meet a condition, such as "Is there a car?=yes", "people>=2", camera=door, '
        "date=today or time=22:00..06:00; repeatable"
    )
    parser.add_argument("--where", action="append", default=[], metavar="CONDITION", help=where)


def add_folder_flags(parser: ArgumentParser, retries: str | None = None) -> None:
    """Add the flags of a command that opens the videos of a folder of captions."""
    group = add_execution_flags(parser, retries)
    group.add_argument(
        "--videos",
        action="append",
        default=[],
        metavar="PATH",
        help="where the videos are now, if they have moved since they were captioned; repeatable",
    )
    add_set_flag(group, "workers=4 or device=cpu")


def folder_config(options: Namespace) -> "Config":
    from videoprose.pipeline.settings.layers import build_config, parse_assignments

    flags = {"executor": options.executor, "ray_address": options.ray_address, "out": options.out}
    return build_config(parse_assignments(options.set), {key: value for key, value in flags.items() if value})
