"""`pipeline mcp`. Its flags are declared here too, so this file imports nothing heavy until the command runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from videoprose.common.errors import missing_extra
from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import CAPTIONS_FOLDER_HELP


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("out", nargs="?", type=Path, default=Path("captions"), metavar="DIR", help=CAPTIONS_FOLDER_HELP)
    parser.add_argument("--no-frames", action="store_true", help="give the assistant only text, and never a picture")


COMMAND = Command(
    "mcp",
    "let an AI assistant search and count, through read-only tools",
    "Offer a folder of captions to an assistant over the Model Context Protocol, on stdin and stdout. The assistant "
    "starts this command itself, so put it in the assistant's settings. It writes nothing to the folder.",
    add_flags,
    {"What to put in the assistant's settings, with the folder's full path": "pipeline mcp /home/me/captions"},
    arguments="[DIR]",
)


def mcp(options: Namespace) -> int:
    with missing_extra("mcp"):
        from videoprose.pipeline.assistant.server import tool_server
    from videoprose.pipeline.assistant.archive import Archive

    archive = Archive(options.out.expanduser())  # no shell expands a ~ in an assistant's settings
    tool_server(archive, with_frames=not options.no_frames).run("stdio")
    return 0
