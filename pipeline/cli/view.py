"""`pipeline view`. Its flags are declared here too, so this file imports nothing heavy until the command runs."""

import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import CAPTIONS_FOLDER_HELP, folder_config
from videoprose.pipeline.cli.search import add_index_flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("out", nargs="?", type=Path, default=Path("captions"), metavar="DIR", help=CAPTIONS_FOLDER_HELP)
    parser.add_argument("--port", type=int, metavar="N", help="the port on 127.0.0.1 (default: 8765, or any free one)")
    add_index_flags(parser)


COMMAND = Command(
    "view",
    "play, search and correct captions in your browser",
    "Serve a page on this machine for playing the videos, searching them and correcting their captions. Open the "
    "address that it prints, and press Ctrl-C to stop.",
    add_flags,
    {"Open captions/": "pipeline view", "Open another folder, on another port": "pipeline view lobby/ --port 9000"},
    arguments="[DIR]",
)


def view(options: Namespace) -> int:
    from videoprose.pipeline.search.index import SearchIndex
    from videoprose.pipeline.viewer.server import serving
    from videoprose.pipeline.viewer.session import Session

    config = folder_config(options)
    session = Session(SearchIndex(options.out, options.model, options.videos, config.video_cache), config)
    try:
        with suppress(KeyboardInterrupt), serving(session, options.port) as address:
            for ending in (signal.SIGTERM, signal.SIGHUP):  # so that the files get the last corrections
                if signal.getsignal(ending) != signal.SIG_IGN:  # as it is under nohup
                    signal.signal(ending, signal.default_int_handler)
            print(f"Open {address} to view {options.out}. Press Ctrl-C to stop.", flush=True)
            session.keep_up(not options.no_index, options.retry_failed)
    finally:
        session.close()
    return 0
