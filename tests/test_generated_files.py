"""The reference pages for commands and settings, and pipeline.yaml, are what the code gives today."""

import runpy
from pathlib import Path

from videoprose.pipeline.cli.parser import COMMANDS, command_parser
from videoprose.pipeline.settings.tree import FIELDS

ROOT = Path(__file__).parents[1]


def test_the_generated_files_are_current():
    files = runpy.run_path(str(ROOT / "docs/generate.py"))["generated_files"]()
    stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    assert (len(files), stale) == (3, []), "Run `make docs`."


def test_they_list_every_flag_and_setting():
    commands, settings = ((ROOT / f"docs/reference/{name}.md").read_text("utf-8") for name in ("commands", "settings"))
    for command in COMMANDS.values():
        section = commands.split(f"## pipeline {command.name}\n")[1].split("\n## ")[0]
        flags = [action.option_strings[0] for action in command_parser(command)._actions if action.option_strings]
        assert [flag for flag in flags if f"| `{flag}" not in section] == ["-h"]
    assert [key for key in FIELDS if f"| `{key}` |" not in settings] == []
