"""The manual's pages, and the code blocks and commands in them."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides"]
FENCE = re.compile(r'^```(\w*)(?: title="(.+)")?\n((?:.*\n)*?)```$', re.MULTILINE)


class Block(NamedTuple):
    language: str
    title: str  # the name of the file that the reader is to create, if any
    text: str

    def commands(self):
        """Return the lines of a shell block, with continued lines joined."""
        lines = [line.strip() for line in re.sub(r"\s*\\\n\s*", " ", self.text).splitlines()]
        return [line for line in lines if line and not line.startswith("#")]


def blocks_of(page):
    return [Block(*groups) for groups in FENCE.findall(page.read_text("utf-8"))]


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def pipeline_arguments(command):
    """Return the arguments of a `pipeline` command, up to any pipe or redirection. Return None for another program."""
    words = shlex.split(command.rpartition("&&")[2], comments=True)
    if words[0] != "pipeline":
        return None
    ends = [at for at, word in enumerate(words) if word in ("|", ">", "&")]
    return words[1 : min(ends, default=len(words))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()
