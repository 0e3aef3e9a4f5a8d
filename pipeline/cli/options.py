"""The flags that several commands have. Importing this loads nothing heavy."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from videoprose.pipeline.settings.tree import Config


def add_set_flag(parser: ArgumentParser, example: str) -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=example)


def add_execution_flags(parser: ArgumentParser, retries: str | None = "the videos that failed before") -> None:
    parser.add_argument("--executor", type=str.lower, choices=("auto", "ray", "local"), help="where the work runs")
    parser.add_argument("--ray-address", metavar="HOST:PORT", help="run it on this Ray cluster; auto finds one here")
    if retries:
        parser.add_argument("--retry-failed", action="store_true", help=f"try again {retries}")


def add_where_flag(parser: ArgumentParser) -> None:
    where = 'only where this holds, such as "Is there a car?=yes", "people>=2" or checked; repeatable'
    parser.add_argument("--where", action="append", default=[], metavar="CONDITION", help=where)


def add_folder_flags(parser: ArgumentParser, retries: str | None = None) -> None:
    """Add the flags of a command that opens the videos of a folder of captions."""
    parser.add_argument(
        "--videos", action="append", default=[], metavar="PATH", help="where they are, if they have moved"
    )
    add_execution_flags(parser, retries)
    add_set_flag(parser, "such as workers=4 or device=cpu")


def folder_config(options: Namespace) -> "Config":
    from videoprose.pipeline.settings.layers import build_config, parse_assignments

    flags = {"executor": options.executor, "ray_address": options.ray_address, "out": options.out}
    return build_config(parse_assignments(options.set), {key: value for key, value in flags.items() if value})
