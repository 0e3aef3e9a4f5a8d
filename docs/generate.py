"""Write the files that are generated from the code: `make docs`, or `python docs/generate.py`."""

import json
import re
from argparse import SUPPRESS, Action
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from videoprose.common.settings import flatten
from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.parser import COMMAND_GROUPS, COMMANDS, EXIT_STATUSES, command_parser
from videoprose.pipeline.cli.template import config_template
from videoprose.pipeline.settings.common import ONLY_FOR_CAPTION
from videoprose.pipeline.settings.tree import FIELDS, MODEL_DEFAULTS, Config
from videoprose.pipeline.settings.unused import ONLY_FOR_RUN, matching

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Generated from the code by `make docs`. Edit the code, not this page. -->"
SETTINGS_INTRODUCTION = """\
Change a setting with `--set KEY=VALUE`, or in a YAML file that you name with `--config`. `pipeline init` writes such a
file with every setting in it. [Configuration](configuration.md) explains which value wins, and what an output folder
remembers.

```text
pipeline caption my_videos/ --set pretrained.event_price=1 --set report.videos=50
```"""
CODE_WORD = re.compile(
    r"""`[^`]*` | '\{.*?\}' | "\w+[<>=][^"]*" | (?<![\w"]) (?:
        --[a-z][\w-]*                           # a flag
        | [a-z][\w:.-]*/[\w/:.-]*[\w/]          # a path or a URL
        | (?<!\S)[A-Z]*/\w+\.\w+                # a file in the root, or in a folder such as DIR
        | [a-z]\w+(?:\.[a-z*]\w*)+(?:=\w+)?     # a dotted setting, or a file name
        | \w+=\w+(?:[:.]+\d+)* | \w+_\w+ | null
    )""",
    re.VERBOSE,
)
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<", "multiple_of": "a multiple of"}


def generated_files() -> dict[Path, str]:
    return {
        ROOT / "docs/reference/commands.md": _page("Commands", _command_blocks()),
        ROOT / "docs/reference/settings.md": _page("Settings", _setting_blocks()),
        ROOT / "pipeline.yaml": config_template(),
    }


def _command_blocks() -> Iterator[str]:
    yield "`pipeline COMMAND --help` prints the same text, and `pipeline --version` prints the version."
    for title, commands in COMMAND_GROUPS.items():
        rows = [(f"[`{each.name}`](#pipeline-{each.name})", _prose(each.summary)) for each in commands]
        yield _table([_capitalized(title), ""], rows)
    yield _table(["Exit status", "Meaning"], [(str(status), meaning) for status, meaning in EXIT_STATUSES.items()])
    for command in COMMANDS.values():
        yield from _blocks_of_command(command)


def _blocks_of_command(command: Command) -> Iterator[str]:
    yield f"## pipeline {command.name}"
    yield _prose(command.description)
    examples = (f"# {purpose}\n{line}" for purpose, line in command.examples.items())
    yield "\n\n".join([f"```text\n{command.usage}", *examples]) + "\n```"
    for group in command_parser(command)._action_groups:
        actions = [action for action in group._group_actions if action.dest != "help" and action.help != SUPPRESS]
        if actions:
            rows = [(f"`{_invocation(action)}`", _prose(str(action.help) % vars(action))) for action in actions]
            yield _table([_prose(_capitalized(str(group.title))), ""], rows)


def _invocation(action: Action) -> str:
    """Return a flag as it is typed, such as `--out DIR`."""
    if action.metavar:
        value = str(action.metavar)
    elif action.choices:
        value = "|".join(action.choices)
    else:
        value = action.dest.upper()
    if not action.option_strings:
        return value
    flags = ", ".join(action.option_strings)
    if action.nargs == 0:
        return flags
    return f"{flags} [{value}]" if action.nargs == "?" else f"{flags} {value}"


def _setting_blocks() -> Iterator[str]:
    yield SETTINGS_INTRODUCTION
    keys_by_group = defaultdict(list)
    for key in FIELDS:
        keys_by_group[key.rpartition(".")[0]].append(key)
    yield "Groups: " + ", ".join(f"[`{group}`](#{group.replace('.', '')})" for group in keys_by_group if group) + "."
    defaults = flatten(Config().model_dump(mode="json"))
    for group, keys in keys_by_group.items():
        yield f"## {group or 'General'}"
        if group:
            yield _prose(_description_of_group(group))
        rows = [
            (f"`{key}`", _default(key, defaults), _prose(FIELDS[key].description or ""), _limits(key, FIELDS[key]))
            for key in keys
        ]
        yield _table(["Setting", "Default", "Meaning", "Limits"], rows)


def _description_of_group(group: str) -> str:
    settings = Config()
    for name in group.split("."):
        settings = getattr(settings, name)
    return " ".join((type(settings).__doc__ or "").split())


def _default(key: str, defaults: Mapping[str, object]) -> str:
    """Return a setting's default, followed by the default of each model that has its own."""
    own = [f"{_value(values[key])} for {model}" for model, values in MODEL_DEFAULTS.items() if key in values]
    return "; ".join([_value(defaults[key]), *own])


def _value(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _limits(key: str, field: FieldInfo) -> str:
    """Return the values that a setting may have, and the command that it belongs to if only one reads it."""
    limits = [
        f"{sign} {getattr(constraint, name):,}"
        for constraint in field.metadata
        for name, sign in BOUNDS.items()
        if hasattr(constraint, name)
    ]
    if get_origin(field.annotation) is Literal:
        limits += map(_value, get_args(field.annotation))
    parts = [", ".join(limits)] if limits else []
    if key.partition(".")[0] in ONLY_FOR_CAPTION:
        parts.append("not for `run`")
    if matching([key], ONLY_FOR_RUN):
        parts.append("not for `caption`")
    return "; ".join(parts)


def _page(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", NOTICE, *blocks]) + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _prose(text: str) -> str:
    """Return plain text as one line of Markdown."""
    return CODE_WORD.sub(lambda word: f"`{word[0].strip('`')}`", " ".join(text.split()))


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
