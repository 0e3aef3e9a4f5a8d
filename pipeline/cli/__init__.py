"""The `pipeline` command: its entry point, and how errors become an exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from videoprose.common.errors import UsageError, UserError
from videoprose.pipeline.cli.parser import parse_arguments

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130
ALLOCATIONS_PER_COLLECTION = 200_000  # Python's own is 700


def program() -> int:
    """Run `main` as the whole of a process, with less time in the garbage collector.

    Importing torch and transformers makes about a million objects that never become garbage. The collector would go
    through them again and again, and several times more on the way out.
    """
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_arguments(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # file names needn't fit the terminal's encoding
    try:
        from videoprose.pipeline.cli import commands
        from videoprose.pipeline.engine import console

        console.show_messages()
        return int(getattr(commands, options.command)(options))
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        print(f"error: {error}. Finished work is kept: fix the cause and run the command again.", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is kept: run the same command to resume.", file=sys.stderr)
        return INTERRUPTED
