"""`pipeline redact`. Its flags are declared here too, so this file imports nothing heavy until the command runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from videoprose.common.wording import plural
from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import CAPTIONS_FOLDER_HELP

STILL_THERE = 3  # the exit status


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="WORD", help='a word, or a phrase in quotes, such as "Ann Lee"')
    parser.add_argument("--out", type=Path, default=Path("captions"), metavar="DIR", help=CAPTIONS_FOLDER_HELP)
    parser.add_argument(
        "--with", dest="replacement", default="[removed]", metavar="TEXT", help="the replacement (default: [removed])"
    )


COMMAND = Command(
    "redact",
    "remove a name or other words from a folder of captions",
    "Remove words from every file in a folder of captions, including earlier versions and the search index, and keep "
    "them out of later captions. Videos and frames are not changed.",
    add_flags,
    {"Remove a name": 'pipeline redact "Ann Lee"', "Replace it": 'pipeline redact "Ann Lee" --with "a visitor"'},
    arguments="WORD...",
)


def redact(options: Namespace) -> int:
    from videoprose.common.errors import UsageError, examples
    from videoprose.pipeline import redaction
    from videoprose.pipeline.engine.console import log
    from videoprose.pipeline.search.index import SearchIndex
    from videoprose.pipeline.search.library import holds_captions

    for word in options.words:
        if len(word) < 200 and holds_captions(Path(word)):
            raise UsageError(f"{word} is a folder of captions, not a word to remove. Name it with --out {word}.")
    library = SearchIndex(options.out).library  # opening the index deletes an earlier release's table of words
    cleared, still_holding = redaction.redact(library, options.words, options.replacement)
    if cleared or still_holding:
        files = plural(cleared, "file")
        print(
            f"Removed from {files} in {options.out}. Videos and frames are unchanged. If you have exported a dataset, "
            "export it again."
        )
    else:
        print(f"No file in {options.out} has that as a whole word. It will be kept out of later captions.")
    if still_holding:
        log.warning(
            "%s it, in a video's name, a path, your own text or a keyword of the file format: %s",
            *(plural(len(still_holding), "file still has", "files still have"), examples(still_holding, 10)),
        )
    return STILL_THERE if still_holding else 0
