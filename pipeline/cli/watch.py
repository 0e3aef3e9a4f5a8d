"""`pipeline caption --watch`: its flags, and what it prints."""

import math
import re
import signal
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from videoprose.common.errors import UsageError

if TYPE_CHECKING:
    from videoprose.pipeline.live_folder import LiveFolder

SETTLE_SECONDS, COOLDOWN_SECONDS = 2, 60
OF_ALERTS = ("alert_webhook", "alert_command", "cooldown", "alert_backlog", "alert_unsure")
OF_ONE_PASS = ("features", "beside", "force", "prune", "retry_failed", "dry_run", "sample")


def add_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("watching folders, and alerts (--out remembers none of these)")
    group.add_argument("--watch", action="store_true", help="keep running, and caption each file as it arrives")
    group.add_argument(
        "--settle",
        type=float,
        metavar="SECONDS",
        help=f"how long a file must stay unchanged to count as complete (default: {SETTLE_SECONDS})",
    )
    group.add_argument(
        "--alert",
        action="append",
        default=[],
        metavar="CONDITION",
        help='raise an alert when a new sentence meets this, such as "people>0 and time=22:00..06:00"; repeatable',
    )
    group.add_argument(
        "--alert-webhook",
        action="append",
        metavar="URL",
        help="POST each alert to this URL as JSON; env:NAME reads the URL from an environment variable",
    )
    group.add_argument(
        "--alert-command",
        action="append",
        metavar="COMMAND",
        help="run this for each alert, without a shell, with the alert's JSON on its standard input",
    )
    group.add_argument(
        "--cooldown",
        type=float,
        metavar="SECONDS",
        help=f"the minimum time between two alerts for one condition and camera (default: {COOLDOWN_SECONDS})",
    )
    group.add_argument(
        "--alert-backlog", action="store_true", help="also alert on the files that were there before the first --watch"
    )
    group.add_argument(
        "--alert-unsure", action="store_true", help="also alert, marked as unsure, where the answer is unsure"
    )


def check_flags(options: Namespace) -> None:
    """Refuse a flag that would have no effect, which for an alert means silence."""
    for flag in _given(options, ("alert", "settle", *OF_ALERTS)):
        if not options.watch:
            raise UsageError(f"{flag} needs --watch. To filter finished captions, use `pipeline search --where`.")
    for flag in _given(options, OF_ALERTS):
        if not options.alert:
            raise UsageError(f'{flag} needs a condition, such as --alert "people>0".')
    for flag in _given(options, OF_ONE_PASS):
        if options.watch:
            raise UsageError(f"{flag} can't go with --watch. Run the command with it once, and then watch without it.")
    for flag, seconds in (("--settle", options.settle), ("--cooldown", options.cooldown)):
        if seconds is not None and not 0 <= seconds < math.inf:
            raise UsageError(f"{flag} is {seconds:g}, but it should be a number of seconds from 0 up.")
    for flag, given in (("--alert-webhook", options.alert_webhook), ("--alert-command", options.alert_command)):
        if given and len(given) > 1:
            raise UsageError(f"{flag} can be given once, and gets every alert. To tell several, use a script.")


def watch_folders(options: Namespace, paths: Sequence[str]) -> int:
    from videoprose.pipeline.captioner import Captioner
    from videoprose.pipeline.cli.flags import caption_flags
    from videoprose.pipeline.cli.printing import print_captions
    from videoprose.pipeline.engine.console import log
    from videoprose.pipeline.inputs.sources import is_url
    from videoprose.pipeline.settings.layers import read_config_file
    from videoprose.pipeline.watch.alerts import AlertSettings
    from videoprose.pipeline.watch.destinations import Command, Webhook
    from videoprose.pipeline.watch.watcher import WatchJob, watch

    if any(map(is_url, paths)):
        raise UsageError("--watch takes folders on this machine or a mounted share, and no bucket or stream.")
    cooldown = COOLDOWN_SECONDS if options.cooldown is None else options.cooldown
    job = WatchJob(
        roots=list(dict.fromkeys(Path(path).absolute() for path in paths)),
        out=options.out,
        settle=SETTLE_SECONDS if options.settle is None else options.settle,
        alerts=AlertSettings(options.alert, cooldown, options.alert_backlog, options.alert_unsure),
        destinations=[*map(Webhook, options.alert_webhook or ()), *map(Command, options.alert_command or ())],
        reset=options.reset,
        on_caption=lambda caption: print_captions([caption]),
        on_alert=_print_alert,
        warm_up=_load_models,
    )
    flags = caption_flags(options)
    chosen = (read_config_file(options.config) if options.config else {}) | flags
    if chosen.get("executor", "auto") == "auto" and not chosen.get("ray_address"):
        flags["executor"] = "local"  # or a long video would start Ray, and the models would be loaded anew
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Captioner(options.model, flags, options.config) as captioner:
            watch(captioner, job)
    except KeyboardInterrupt:
        log.info("Stopped. The same command carries on, with whatever arrives until then.")
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    return 0


def _given(options: Namespace, names: Sequence[str]) -> list[str]:
    values = {name: getattr(options, name) for name in names}
    given = (name for name, value in values.items() if value is not None and value is not False and value != [])
    return [f"--{name.replace('_', '-')}" for name in given]


def _load_models(folder: "LiveFolder") -> None:
    """Caption a drawn clip, so that the first alert needn't wait for the models to load."""
    from videoprose.pipeline.cli.demo import encoded
    from videoprose.pipeline.cli.doctor import CLIP_SIZE, draw_street
    from videoprose.pipeline.engine.console import status_log

    status_log.info("Loading the models.")
    with tempfile.TemporaryDirectory() as scratch:
        clip = Path(scratch, "street.mp4")
        clip.write_bytes(encoded((draw_street(100 + 16 * at) for at in range(12)), CLIP_SIZE))
        folder.warm_up(clip, Path(scratch))


def _print_alert(alert: Mapping[str, Any]) -> None:
    from videoprose.models.text.paragraphs import player_time

    when = alert["clock_time"] or player_time(alert["timestamp"][0])
    label = "ALERT (unsure)" if alert["unsure"] else "ALERT"
    line = f"{label} {alert['id']}  {alert['video']}  {when}  [{alert['condition']}]  {alert['sentence']}"
    print(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line), flush=True)  # a terminal would obey these
