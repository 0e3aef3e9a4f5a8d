"""`--help`, `--version`, and what a mistyped command line is told."""

import shlex
from importlib.metadata import version

import pytest

from videoprose.pipeline.cli import commands, main
from videoprose.pipeline.cli.parser import COMMANDS, EXAMPLES, command_parser, parse_arguments
from videoprose.pipeline.settings.layers import build_config, parse_assignments


def exits_with(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code, *capsys.readouterr()


def test_help_leads_with_caption_search_and_view_and_lists_every_command(capsys):
    status, out, _ = exits_with(capsys, "--help")
    listed = [line.split()[0] for line in out.splitlines() if line.startswith("  ") and line.split()[0] in COMMANDS]
    assert (status, listed[:3], listed) == (0, ["caption", "search", "view"], list(COMMANDS))
    assert exits_with(capsys) == (2, "", out)


def test_version(capsys):
    assert exits_with(capsys, "--version") == (0, f"videoprose {version('videoprose')}\n", "")


@pytest.mark.parametrize("command", COMMANDS.values(), ids=list(COMMANDS))
def test_a_command_explains_every_flag_and_gives_examples(command, capsys):
    status, out, _ = exits_with(capsys, command.name, "--help")
    assert (status, f"\n  pipeline {command.name}" in out, hasattr(commands, command.name)) == (0, True, True)
    assert [action.dest for action in command_parser(command)._actions if not action.help] == []


@pytest.mark.parametrize(
    "line", [*EXAMPLES.values(), *(line for command in COMMANDS.values() for line in command.examples.values())]
)
def test_an_example_parses_and_names_real_settings(line):
    program, *arguments = shlex.split(line)
    options = parse_arguments(arguments)
    build_config(parse_assignments(getattr(options, "set", [])))
    assert (program, options.command) == ("pipeline", arguments[0])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("captoin videos", "'captoin' is not a command. Did you mean caption?"),
        ("caption videos --modle=small", "--modle=small. Did you mean --model?"),
        ("search car --top many", "See `pipeline search --help`."),
    ],
)
def test_a_mistake_gets_a_short_answer(line, message, capsys):
    status, _, err = exits_with(capsys, *line.split())
    assert (status, message in err, len(err.splitlines())) == (2, True, 3)
