"""Where each video of a caption folder lies, so that it keeps its id and no other video takes it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from itertools import count
from pathlib import Path

from videoprose.common.errors import check_format_version
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.inputs.source import UNREADABLE, USERS_CACHE, Cache, Source
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.inputs.video import Video, content_of

FORMAT_VERSION = 1
FILE = "places.jsonl"


class VideoRegistry:
    """Its journal has, by id, a video's place; or the id that the video has now; or nothing, once it is pruned."""

    def __init__(self, work: Path, video_cache: Cache = USERS_CACHE) -> None:
        self._path, here = work / FILE, work.resolve()
        # Folders are kept relative, since they may move with the project.
        self._source: Callable[[str], Source] = cache(
            lambda root: source_at(root if is_url(root) else os.path.normpath(here / root), video_cache)
        )
        self._root: Callable[[str], str] = cache(
            lambda root: root if is_url(root) else os.path.relpath(os.path.realpath(root), here)
        )

    def videos(self) -> dict[str, Video]:
        return {name: self.video(name, record) for name, record in self._placed()}

    def video(self, name: str, record: Record) -> Video:
        info = record["info"] and VideoInfo(**record["info"])
        return Video(name, record["fingerprint"], file=record["file"], info=info, source=self._source(record["root"]))

    def assign_ids(self, found: Mapping[str, Video], content: Callable[[Video], str | None]) -> dict[str, Video]:
        """Return the videos under their ids in the folder.

        A file keeps its id unless it is given a longer one. A namesake gets its folders' names before its own.
        """
        held = dict(self._placed())
        if not held:
            return dict(found)
        by_place = {_place(record): name for name, record in held.items()}
        earlier = {video.id: by_place.get(_place(self._record(video))) for video in found.values()}
        taken = {name for name in earlier.values() if name}

        def is_free(name: str, video: Video) -> bool:
            theirs = held.get(name, {}).get("fingerprint")
            return name not in taken and (not theirs or content_of(theirs) == content(video))

        named = {}
        for video in found.values():
            own = earlier[video.id]
            if own:
                name = video.id if len(video.id) > len(own) and is_free(video.id, video) else own
            else:
                name = next(each for each in _ever_longer(video) if is_free(each, video))
            taken.add(name)
            named[name] = replace(video, id=name)
        return dict(sorted(named.items()))

    def register(self, videos: Iterable[Video]) -> None:
        """Record where these videos lie, as they were probed. One that can't be read has no fingerprint."""
        records = {video.id: self._record(video) for video in videos}
        by_place = {_place(record): name for name, record in records.items()}
        by_content = {record["fingerprint"]: name for name, record in records.items() if record["fingerprint"]}
        for name, record in self._placed():
            if name in records:
                records[name]["fingerprint"] = records[name]["fingerprint"] or record["fingerprint"]
                continue
            new_id = by_place.get(_place(record))
            if not new_id and record["fingerprint"] in by_content and self.is_gone(name):  # it has been moved
                new_id = by_content[record["fingerprint"]]
            if new_id:
                records[name] = {"format_version": FORMAT_VERSION, "now": new_id}
        changed = {name: record for name, record in records.items() if record != self._journal.records.get(name)}
        if changed:
            self._journal.add(changed)

    def keep_only(self, is_wanted: Callable[[str], bool]) -> None:
        pruned = [name for name, _ in self._placed() if not is_wanted(name)]
        if pruned:
            self._journal.add({name: {} for name in pruned})

    def is_gone(self, name: str) -> bool:
        """Whether a video's file is no longer there. A bucket is not asked."""
        record = self._journal.records.get(name, {})
        if "file" not in record:
            return True
        source = self._source(record["root"])
        return not source.is_remote and source.file_signature(record["file"]) == UNREADABLE

    @cached_property
    def _journal(self) -> Journal:
        journal = Journal(self._path)
        for version in {record["format_version"] for record in journal.records.values() if record}:
            check_format_version(version, FORMAT_VERSION, self._path)
        return journal

    def _placed(self) -> Iterator[tuple[str, Record]]:
        return ((name, record) for name, record in self._journal.records.items() if "file" in record)

    def _record(self, video: Video) -> Record:
        assert video.source
        place = {"format_version": FORMAT_VERSION, "root": self._root(video.source.root), "file": video.file}
        return place | {"fingerprint": video.fingerprint, "info": video.info and vars(video.info)}


def _place(record: Record) -> str:
    return os.path.normpath(f"{record['root']}/{record['file']}")


def _ever_longer(video: Video) -> Iterator[str]:
    """Yield a video's id, and then the same with each further folder above it."""
    above = os.path.normpath(video.address).replace(":", "").strip("/").split("/")[: -1 - video.id.count("/")]
    yield from ("/".join([*above[at:], video.id]) for at in range(len(above), -1, -1))
    yield from (f"{video.id}-{number}" for number in count(2))
