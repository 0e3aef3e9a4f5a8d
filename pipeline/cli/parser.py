"""The table of commands, and the argument parser that is built from it. Importing this loads nothing heavy."""

import shutil
import textwrap
from argparse import SUPPRESS, Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NoReturn

from videoprose.pipeline.cli import (
    caption_options,
    export,
    mcp,
    redact,
    search,
    serve,
    setup_options,
    summary,
    training_options,
    view,
)
from videoprose.pipeline.cli.command import Command

COMMAND_GROUPS = {
    "caption and search videos": (
        caption_options.CAPTION,
        search.COMMAND,
        view.COMMAND,
        summary.COMMAND,
    ),
    "use the captions": (
        export.COMMAND,
        redact.COMMAND,
        serve.COMMAND,
        mcp.COMMAND,
    ),
    "train and evaluate": (
        training_options.RUN,
        training_options.STATUS,
        training_options.EVALUATE,
        training_options.RUNS,
        training_options.COMPARE,
        training_options.ABLATE,
    ),
    "set up": (
        setup_options.DOCTOR,
        setup_options.INIT,
        setup_options.DEMO,
    ),
}
COMMANDS = {command.name: command for group in COMMAND_GROUPS.values() for command in group}
DESCRIPTION = "videoprose captions videos, makes them searchable, and trains and evaluates captioning models."
EXAMPLES = {
    "Caption a folder of videos, into captions/": "pipeline caption my_videos/",
    "Find a moment in them": 'pipeline search "a red car drives past"',
    "Play them and correct their captions, in a browser": "pipeline view",
}
EXIT_STATUSES = {0: "success", 1: "an error", 2: "a wrong flag or setting", 3: "finished, but some videos failed"}
WIDEST_TEXT = 100


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nusage: {self.usage}\nSee `{self.prog} --help`.\n")


class _PrintVersion(Action):
    """Like argparse's own version action, but it reads the package's metadata only when it is asked."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"videoprose {version('videoprose')}")
        parser.exit()


def parse_arguments(arguments: Sequence[str]) -> Namespace:
    """Return a command line's flags, with the command's name as `command`. Exits after help or a usage error."""
    if arguments and arguments[0] in COMMANDS:
        return _parse_command(COMMANDS[arguments[0]], arguments[1:])
    parser = _main_parser()
    parser.parse_known_args(arguments)  # which answers --help and --version
    if not arguments:
        parser.exit(2, parser.format_help())
    parser.error(f"{arguments[0]!r} is not a command.{_suggestion(arguments[0], COMMANDS)}")


def command_parser(command: Command) -> ArgumentParser:
    parser = _Parser(
        f"pipeline {command.name}",
        usage=command.usage,
        description=_wrapped(command.description),
        epilog=_examples(command.examples),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_flags(parser)
    return parser


def _parse_command(command: Command, arguments: Sequence[str]) -> Namespace:
    parser = command_parser(command)
    options, unknown = parser.parse_known_args(arguments, Namespace(command=command.name))
    if unknown:
        flags = [flag for action in parser._actions for flag in action.option_strings]
        parser.error(f"unrecognized arguments: {' '.join(unknown)}.{_suggestion(unknown[0].split('=')[0], flags)}")
    return options


def _main_parser() -> ArgumentParser:
    groups = [
        "\n".join([f"{title}:", *(f"  {command.name:10}{command.summary}" for command in commands)])
        for title, commands in COMMAND_GROUPS.items()
    ]
    statuses = "; ".join(f"{status}, {meaning}" for status, meaning in EXIT_STATUSES.items())
    closing = _wrapped(f"`pipeline COMMAND --help` lists a command's options. Exit status: {statuses}.")
    parser = _Parser(
        "pipeline",
        usage="pipeline COMMAND [OPTIONS]",
        description="\n\n".join([_wrapped(DESCRIPTION), *groups]),
        epilog=f"{_examples(EXAMPLES)}\n\n{closing}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, dest=SUPPRESS, help="show the version and exit")
    return parser


def _examples(examples: Mapping[str, str]) -> str:
    return "examples:\n" + "\n\n".join(f"  # {purpose}\n  {line}" for purpose, line in examples.items())


def _wrapped(text: str) -> str:
    return textwrap.fill(text, min(shutil.get_terminal_size().columns - 2, WIDEST_TEXT), break_on_hyphens=False)


def _suggestion(word: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(word, list(choices), n=1, cutoff=0.7)
    return f" Did you mean {nearest[0]}?" if nearest else ""
