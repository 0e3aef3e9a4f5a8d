"""`pipeline serve`. Its flags are declared here too, so this file imports nothing heavy until the command runs."""

import math
import secrets
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from pathlib import Path

from videoprose.common.errors import UsageError, missing_extra
from videoprose.pipeline.cli.caption_options import add_captioning_flags
from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import add_execution_flags, add_settings_flags

MEGABYTE = 1_000_000
# Seconds for which a thread may keep the GIL from another. A search gives it up at every row that it reads, and with
# Python's own 5 ms would wait that long each time while captioning runs.
SWITCH_INTERVAL = 0.0002


def add_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the server")
    group.add_argument(
        "--out", type=Path, default=Path("captions"), metavar="DIR", help="the folder of captions (default: captions)"
    )
    group.add_argument(
        "--allow",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="let clients submit the videos in this folder by their paths; repeatable",
    )
    group.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="the address to listen on; any but loopback needs a fixed token (default: 127.0.0.1)",
    )
    group.add_argument("--port", type=int, default=8765, metavar="N", help="the port (default: 8765)")
    group.add_argument(
        "--token-file",
        type=Path,
        metavar="FILE",
        help="a file with a fixed token (default: the one in VIDEOPROSE_TOKEN, or else a new one at each start)",
    )
    group.add_argument(
        "--max-upload", type=float, default=2000, metavar="MB", help="the largest upload, in megabytes (default: 2000)"
    )
    group.add_argument(
        "--max-jobs", type=int, default=100, metavar="N", help="the most unfinished jobs at once (default: 100)"
    )
    group.add_argument("--no-index", action="store_true", help="don't index the pictures of new videos for search")
    add_captioning_flags(parser)
    add_settings_flags(parser, "a YAML file of settings; pipeline.yaml is not read unless you name it here")
    add_execution_flags(parser, retries=None)


COMMAND = Command(
    "serve",
    "caption, search and correct over an HTTP API",
    "Keep the model loaded, and caption the videos that clients upload or name into --out. The same API searches and "
    "corrects the captions, and /openapi.json describes it. Press Ctrl-C to stop: unfinished jobs resume at the next "
    "start.",
    add_flags,
    {
        "Serve captions/ on this machine, with a token that it prints": "pipeline serve",
        "Also take the paths of videos in a folder": "pipeline serve --allow my_videos/",
        "Serve other machines too": "pipeline serve --host 0.0.0.0 --token-file token.txt",
    },
)


def serve(options: Namespace) -> int:
    with missing_extra("serve"):
        from videoprose.pipeline.api.app import application
    from videoprose.pipeline.api.access import TOKEN_VARIABLE, AllowedFolders, read_fixed_token
    from videoprose.pipeline.api.service import ServiceOptions, open_service
    from videoprose.pipeline.api.upkeep import keeping_up
    from videoprose.pipeline.captioner import Captioner
    from videoprose.pipeline.cli.flags import caption_flags
    from videoprose.pipeline.engine import console
    from videoprose.pipeline.settings.layers import build_config, read_config_file
    from videoprose.pipeline.viewer import server

    fixed_token, viewer_token = read_fixed_token(options.token_file), secrets.token_urlsafe()
    if not (fixed_token or server.is_loopback(options.host)):
        raise UsageError(
            f"--host {options.host!r} lets other machines in, so it needs a fixed token. "
            f"Put one in {TOKEN_VARIABLE}, or in a file that --token-file names."
        )
    if not (0 < options.max_upload < math.inf and options.max_jobs > 0):
        raise UsageError("--max-upload and --max-jobs should be numbers above 0.")
    limits = round(options.max_upload * MEGABYTE), options.max_jobs
    service_options = ServiceOptions(options.out, AllowedFolders(options.allow), *limits, options.reset)

    flags, in_file = caption_flags(options), read_config_file(options.config) if options.config else {}
    if not {"executor", "ray_address"} & {*flags, *in_file}:
        flags["executor"] = "local"  # with auto, each long video would start Ray and unload the model
    search_config = build_config(in_file, flags, {"executor": "local", "ray_address": None})

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        for ending in (signal.SIGTERM, signal.SIGHUP):  # so that the files get the last captions and corrections
            if signal.getsignal(ending) != signal.SIG_IGN:  # as it is under nohup
                signal.signal(ending, signal.default_int_handler)
        listener = stack.enter_context(server.listen(options.host, options.port))
        captioner = stack.enter_context(Captioner(options.model, flags, options.config))
        service = stack.enter_context(open_service(captioner, service_options, search_config))
        stack.enter_context(server.running(application(service, fixed_token, viewer_token), listener))

        sys.setswitchinterval(SWITCH_INTERVAL)
        address = server.address_of(listener)
        lines = [f"Serving {options.out} until you press Ctrl-C.", f"API:     {address}/v1/status"]
        if fixed_token:
            lines.append(f"Token:   the one in {options.token_file or TOKEN_VARIABLE}")
        else:
            lines += [f"Token:   {viewer_token}", f"Viewer:  {address}/?token={viewer_token}"]
        print("\n".join(lines), flush=True)
        with console.status_messages_only(), keeping_up(service.session, search_config, not options.no_index):
            while True:
                service.worker.work()
    return 0
