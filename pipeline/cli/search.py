"""`pipeline search`. Its flags are declared here too, so this file imports nothing heavy until the command runs."""

import json
import re
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from videoprose.common.errors import UsageError
from videoprose.common.wording import plural
from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import CAPTIONS_FOLDER_HELP, add_folder_flags, add_where_flag, folder_config
from videoprose.pipeline.search import DEFAULT_MODEL, SEARCH_BY, Hit

if TYPE_CHECKING:
    from videoprose.pipeline.outputs.catalog import Catalog

JSON_FIELDS = ("video", "timestamp", "score", "sentence", "path")
OPTIONAL_JSON_FIELDS = ("camera", "clock_time", "is_weak")  # which are left out where they are empty


def add_flags(parser: ArgumentParser) -> None:
    wanted = parser.add_argument_group("what to find")
    wanted.add_argument("query", nargs="*", metavar="QUERY", help='what to look for, such as "a red car drives past"')
    wanted.add_argument("--image", type=Path, metavar="FILE", help="find the moments that look like this picture")
    wanted.add_argument("--out", type=Path, default=Path("captions"), metavar="DIR", help=CAPTIONS_FOLDER_HELP)
    wanted.add_argument(
        "--by",
        type=str.lower,
        choices=SEARCH_BY,
        default="both",
        help="match the query with the videos' frames, with their captions and other text, or with both (the default)",
    )
    add_where_flag(wanted)
    results = parser.add_argument_group("results")
    results.add_argument("--top", type=int, default=10, metavar="N", help="show the best N moments (default: 10)")
    results.add_argument("--weak", action="store_true", help="also show the moments that match poorly")
    results.add_argument("--json", action="store_true", help=f"print a list of {', '.join(JSON_FIELDS)}")
    results.add_argument("--clips", type=Path, metavar="DIR", help="save each moment as a video clip in this folder")
    add_index_flags(parser)


def add_index_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("search index")
    group.add_argument("--no-index", action="store_true", help="don't index new frames; search those already indexed")
    model = f"the SigLIP or CLIP model that embeds frames; the folder remembers it (default: {DEFAULT_MODEL})"
    group.add_argument("--model", help=model)
    add_folder_flags(parser, "the videos whose frames could not be indexed")


COMMAND = Command(
    "search",
    "find moments in captioned videos",
    "Find moments by what is seen, captioned, said or written on screen. The first search indexes the videos' frames.",
    add_flags,
    {
        "Search the videos that were captioned into captions/": 'pipeline search "a red car drives past"',
        "Keep only the moments with two or more people": 'pipeline search "at the door" --where "people>=2"',
        "Find what looks like a picture": "pipeline search --image van.jpg",
        "Save the best three as clips": 'pipeline search "a dog" --top 3 --clips dog_clips/',
    },
    arguments="[QUERY]",
)


def search(options: Namespace) -> int:
    from videoprose.pipeline.dataset.cutter import cut_hits
    from videoprose.pipeline.engine.console import log
    from videoprose.pipeline.search.index import SearchIndex, check_query, check_top_and_by
    from videoprose.pipeline.search.query_picture import read_picture

    query, config = " ".join(options.query), folder_config(options)
    if options.image is None:
        check_query(query, options.top, options.by, options.where)
    elif query.strip() or options.by == "words":
        raise UsageError("--image takes the place of words. Drop the query and --by, or narrow it with --where.")
    else:
        check_top_and_by(options.top, options.by)
        read_picture(options.image)  # a wrong one is refused before any indexing
    with redirect_stdout(sys.stderr):  # where Ray prints its messages
        index = SearchIndex(options.out, options.model, options.videos, config.video_cache)
        if options.clips:
            index.library.folder.require_edits()
        index.library.take_edits()
        _check_conditions(index.library.folder.catalog, options.where)
        if options.by != "words" and (query.strip() or options.image) and not options.no_index:
            index.update_pictures(config, options.retry_failed)
        if options.image:
            found = index.search_by_picture(options.image, options.top, options.where)
        else:
            found = index.search(query, options.top, options.by, options.where)
    hits = [hit for hit in found if options.weak or not hit.is_weak]
    if 0 < len(hits) < len(found):
        weak = plural(len(found) - len(hits), "weaker match is", "weaker matches are")
        log.info("%s left out. --weak shows all matches.", weak)
    elif not hits:
        none = "Nothing is found where that holds." if options.where else "No caption has any of these words."
        log.info("Nothing matches well. --weak shows the nearest." if found else none)
    if options.json:
        print(json.dumps([_as_json(hit) for hit in hits], indent=1))
    elif hits:
        print(_table(hits, query))
    if not (options.clips and hits):
        return 0
    with redirect_stdout(sys.stderr):
        count, trouble = cut_hits(index.library, hits, options.clips, config)
    log.info("%s in %s. %s", plural(count, "clip is", "clips are"), options.clips, trouble)
    return 3 if trouble else 0


def _check_conditions(catalog: "Catalog", where: list[str]) -> None:
    """Refuse a wrong condition before any indexing, and say how many videos one on the time can't see."""
    from videoprose.pipeline.engine.console import log
    from videoprose.pipeline.summary.period import count_untimed

    conditions = catalog.conditions(where)
    if any(condition.clock_range for condition in conditions):
        untimed = count_untimed(catalog, conditions)
        if untimed:
            log.info("%s left out, for lack of a clock time.", plural(untimed, "video is", "videos are"))


def _as_json(hit: Hit) -> dict[str, object]:
    optional = [name for name in OPTIONAL_JSON_FIELDS if getattr(hit, name)]
    return {name: getattr(hit, name) for name in (*JSON_FIELDS, *optional)}


def _table(hits: list[Hit], query: str) -> str:
    width = max(len(hit.video) for hit in hits)
    clock_width = 21 if any(hit.clock_time for hit in hits) else 0
    lines = []
    for hit in hits:
        start, end = map(_clock, hit.timestamp) if hit.timestamp else ("-", "-")
        when, mark = hit.clock_time[:19].replace("T", " "), "(weak) " if hit.is_weak else ""
        place = f"{when.ljust(clock_width)}{hit.video:{width}}  {start:>9}  {end:>9}"
        lines.append(f"{place}  {hit.score:6.3f}  {mark}{hit.sentence}")
        for label, words in (("said", hit.speech), ("on screen", hit.screen_text.replace("\n", " / "))):
            near = _around(query, words)
            if near and words not in hit.sentence:
                lines.append(f'{"":{clock_width + width + 32}}{label}: "{near}"')
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines)  # a terminal would obey these


def _around(query: str, speech: str) -> str:
    """Return the stretch of speech that holds the query's longest word, if it holds any that isn't trivial."""
    for word in sorted(re.findall(r"\w{4,}", query), key=len, reverse=True):
        found = re.search(rf"(?:\S+\s+){{0,5}}\S*{re.escape(word)}.*", speech, re.I)
        if found:
            return textwrap.shorten(found[0], 90, placeholder=" ...")
    return ""


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else str(minutes)
    return f"{hours}:{tenths / 10:04.1f}"
