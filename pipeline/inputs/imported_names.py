"""Annotations matched to features that were made elsewhere."""

from collections.abc import Iterable

from videoprose.common.video_names import strip_video_extension
from videoprose.extract.imported import ImportedStream
from videoprose.pipeline.inputs.annotations import Annotation
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.naming import Matcher, resolve_names


def names_in_each(streams: list[ImportedStream]) -> dict[str, tuple[str, ...]]:
    """Map ids to each stream's names, where there are no annotations. An id is the first stream's spelling."""
    names = (name for stream in streams for name in stream.ids)
    return dict(sorted(match_imported(streams, [Annotation(name, None, None) for name in names])[0].items()))


def match_imported(
    streams: list[ImportedStream], annotations: list[Annotation]
) -> tuple[dict[str, tuple[str, ...]], Matcher]:
    """Map ids to each stream's names. An id is the annotations' spelling, which other scorers expect."""
    indexes = [IdIndex({name: name for name in stream.ids}) for stream in streams]
    ids: dict[tuple[str | None, ...], str] = {}

    def names_of(name: str) -> tuple[str | None, ...]:
        return tuple(index.find(name) for index in indexes)

    def match_any(wanted: Iterable[str]) -> dict[str, str | None]:
        return {name: next(filter(None, names_of(name)), None) for name in wanted}

    for name in dict.fromkeys(each.video for each in resolve_names(annotations, match_any, quiet=True)):
        names = names_of(name)
        if any(names):
            ids.setdefault(names, strip_video_extension(name))
    videos = {video: tuple(name or video for name in names) for names, video in ids.items()}
    claimed = {names[0] for names in ids}
    videos |= {name: (name,) for name in streams[0].ids if name not in claimed}
    return videos, lambda wanted: {name: ids.get(names_of(name)) for name in dict.fromkeys(wanted)}
