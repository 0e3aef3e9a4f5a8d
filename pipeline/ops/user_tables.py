"""The user's tables of spans (--segments) and of context (--context), matched to the videos of a folder."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath

from videoprose.common.errors import UserError, examples
from videoprose.common.spans import Span
from videoprose.common.wording import plural
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.timing import is_past_the_end
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.inputs.video_tables import read_contexts, read_spans
from videoprose.pipeline.outputs.video_registry import VideoRegistry


def add_contexts(run: Run, corpus: Corpus) -> Corpus:
    """Add what the user says of each video: the line for all of them, and the video's own rows of the table."""
    config, own = corpus.config, {}
    if config.context_table:
        rows = read_contexts(config.context_table, config.reading)
        owners = _match(rows, _known_videos(corpus))
        if not owners:
            _refuse(run, corpus, config.context_table, "context_table")
        _report(run, corpus, config.context_table, rows, owners, "get no context")
        own = {video: rows[name] for name, video in owners.items()}
    contexts = {video.id: "; ".join(filter(None, [config.context, own.get(video.id)])) for video in corpus.videos}
    return replace(corpus, contexts={video: text for video, text in contexts.items() if text})


def spans_by_video(run: Run, corpus: Corpus) -> dict[str, list[Span]]:
    """Return the spans of the table, on a player's clock, for each video that it names."""
    path = corpus.config.segments.table
    assert path
    rows, known = read_spans(path, corpus.config.reading), _known_videos(corpus)
    owners = _match(rows, known)
    # A table without a column of names is filed under its own name. It is then the spans of a folder's only video.
    if len(rows) == len(known) == 1 and path.stem.startswith(tuple(rows)):
        owners = dict.fromkeys(rows, known[0].id)
    if {video.id for video in corpus.videos}.isdisjoint(owners.values()):
        _refuse(run, corpus, path, "segments.table")
    _report(run, corpus, path, rows, owners, "keep the captions that they have, if any")
    spans = defaultdict[str, list[Span]](list)
    for name, owner in owners.items():
        spans[owner] += rows[name]
    for video in corpus.videos:
        problem = _overrun(video, spans.get(video.id, ()))
        if problem and _is_whole_command(run):
            raise UserError(f"{path} {problem}")
        if problem:
            del spans[video.id]
    return dict(spans)


def _overrun(video: Video, spans: Collection[Span]) -> str | None:
    """Explain a span that runs far past its video's end. Cut short, a time in another unit would give all of it."""
    if not (spans and video.info):
        return None
    last = video.info.start + video.info.duration
    overrunning = sorted(span for span in spans if is_past_the_end(span[1], last))
    # A stray one that begins after the end takes no footage, and is left out with a warning.
    if all(start >= last for start, _ in overrunning) and 2 * len(overrunning) < len(spans):
        return None
    start, end = overrunning[0]
    if all(time % 60 == 0 for span in spans for time in span) and not is_past_the_end(end / 60, last):
        way_out = "A spreadsheet saves 0:04 as 00:04:00, which is four minutes. Write the times in seconds"
    elif not is_past_the_end(end / 1000, last):
        way_out = "If the times are milliseconds, name the columns start_ms and end_ms. Otherwise write them in seconds"
    else:
        way_out = "Write the times in seconds"
    return (
        f"gives {video.id!r} a span from {start:.10g} to {end:.10g} s, but that video ends at {last:.1f} s. "
        f"{way_out}, or remove that row."
    )


def _known_videos(corpus: Corpus) -> list[Video]:
    """Return this command's videos and the folder's earlier ones, since a row may be for either."""
    return list((VideoRegistry(corpus.folder.parent).videos() | {video.id: video for video in corpus.videos}).values())


def _match(names: Collection[str], videos: Collection[Video]) -> dict[str, str]:
    """Return the id that each name stands for: the video with that id, or else the one whose path ends so.

    A namesake that joins the folder gets a longer id, and so never takes the rows of an earlier video.
    """
    by_id = IdIndex({video.id: _id_with_extension(video) for video in videos})
    by_path = IdIndex({video.id: os.path.abspath(video.address) for video in videos if video.source})  # noqa: PTH100
    owners = {name: by_id.find(name, by_file_name=False) for name in names}
    taken = set(owners.values())
    others = by_path.match(name for name, video in owners.items() if video is None)
    # Where one row says "sub/x" and has its video, a row that says "x" means another, which is missing.
    owners |= {name: video for name, video in others.items() if video not in taken or "/" in name}
    return {name: video for name, video in owners.items() if video}


def _id_with_extension(video: Video) -> str:
    extension = PurePosixPath(video.file or "").suffix
    return video.id.removesuffix(extension) + extension


def _refuse(run: Run, corpus: Corpus, path: Path, setting: str) -> None:
    if corpus.videos and _is_whole_command(run):
        raise UserError(
            f"{path} names none of the videos, such as {examples(video.id for video in corpus.videos)}. Give it a "
            f"column named video, with those names; or stop using the table with --set {setting}=null."
        )


def _is_whole_command(run: Run) -> bool:
    """Tell whether this pass sees all of the command's videos, and so can judge which rows match none."""
    return run.computes and run.tracks_stages


def _report(run: Run, corpus: Corpus, path: Path, names: Collection[str], owners: dict[str, str], fate: str) -> None:
    """Say which names and videos found no partner. `fate` is what becomes of a video that the table leaves out."""
    if not _is_whole_command(run):
        return
    unknown = [name for name in names if name not in owners]
    if unknown:
        log.warning(
            "%s: %s none of these videos: %s",
            path,
            plural(len(unknown), "name matches", "names match"),
            examples(unknown),
        )
    named = set(owners.values())
    left_out = [video.id for video in corpus.videos if video.id not in named]
    if left_out:
        message = "%s has no row for %d of the videos, which %s. Add rows with these names: %s"
        log.warning(message, path, len(left_out), fate, examples(left_out))
