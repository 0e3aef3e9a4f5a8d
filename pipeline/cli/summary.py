"""`pipeline summary`. Its flags are declared here too, so this file imports nothing heavy until the command runs."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import CAPTIONS_FOLDER_HELP


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("out", nargs="?", type=Path, default=Path("captions"), metavar="DIR", help=CAPTIONS_FOLDER_HELP)
    period = parser.add_argument_group("the period")
    period.add_argument("--since", metavar="WHEN", help="start at this date or time, such as 2026-12-30T22:00")
    period.add_argument("--until", metavar="WHEN", help="stop at this time, or at the end of this date")
    period.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help="count only this camera, video, date or time of day, such as camera=door, date=yesterday or "
        "time=22:00..06:00; repeatable",
    )
    results = parser.add_argument_group("results")
    results.add_argument("--html", type=Path, metavar="FILE", help="write the page here (default: DIR/summary.html)")
    results.add_argument("--json", action="store_true", help="print JSON, and write a page only with --html")


COMMAND = Command(
    "summary",
    "count the people and vehicles that each camera saw in a period",
    "Report for each camera how many people, vehicles and animals appeared, its busiest hours, and what was unusual. "
    "It prints text, writes an HTML page with a timeline, and runs no model.",
    add_flags,
    {
        "Summarise everything in captions/": "pipeline summary",
        "Summarise yesterday at one camera": "pipeline summary --where date=yesterday --where camera=door",
        "Summarise one night": "pipeline summary --since 2026-12-30T22:00 --until 2026-12-31T06:00",
    },
    arguments="[DIR]",
)


def summary(options: Namespace) -> int:
    from videoprose.pipeline.engine.console import log
    from videoprose.pipeline.search.library import Library
    from videoprose.pipeline.settings.tree import Config
    from videoprose.pipeline.summary.counting import summarize
    from videoprose.pipeline.summary.page import PAGE, check_free, write_page
    from videoprose.pipeline.summary.text import summary_text

    config = Config()
    library, page = Library(options.out, config.video_cache), options.html
    if page is None and not options.json:
        if library.folder.is_read_only:
            log.info("%s is read-only, so no page is written. Name a file for it with --html.", options.out)
        else:
            page = library.path / PAGE
    if page:
        check_free(page)
    library.folder.require_edits()
    found = summarize(library.folder, _conditions(options))
    print(json.dumps(found.as_json(), indent=1) if options.json else summary_text(found))
    if page:
        write_page(page, found, library, config)
        log.info("%s has the timeline and the frames.", page)
    return 0


def _conditions(options: Namespace) -> list[str]:
    conditions = list(options.where)
    if options.since:
        conditions.append(f"clock>={options.since}")
    if options.until:
        has_time_of_day = "T" in options.until or " " in options.until.strip()
        conditions.append(f"clock<{options.until}" if has_time_of_day else f"clock<={options.until}")
    return conditions
