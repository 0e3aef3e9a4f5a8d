"""How a command describes itself, for `--help` and for the reference page."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Command(NamedTuple):
    """A command of `pipeline`. The function of the same name in commands.py runs it."""

    name: str
    summary: str  # one short line, for the list of commands
    description: str  # a few sentences, for its own help
    add_flags: Callable[[ArgumentParser], None]
    examples: Mapping[str, str]  # from what an example does to its command line
    arguments: str = ""  # the positional ones, for the usage line

    @property
    def usage(self) -> str:
        return f"pipeline {self.name} [OPTIONS] {self.arguments}".rstrip()
