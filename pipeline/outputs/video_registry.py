"""Where each video of a caption folder lies, so that it keeps its id and no other video takes it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from itertools import count
from pathlib import Path

from videoprose.common.errors import check_format_version
from videoprose.common.files import digest
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.inputs.source import UNREADABLE, USERS_CACHE, Cache, Source
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.inputs.video import Video, content_of

FORMAT_VERSION = 1
FILE = "places.jsonl"


class VideoRegistry:
    """Its journal has, by id, a video's place; or the id that the video has now; or nothing, once it is pruned.

    A *recording* is a video that was added to a live folder, as by --watch. Recorders delete files and use their names
    again, so a recording keeps its id, and with it its caption, when its file is overwritten with other pictures. Its
    place has the file's signature, and is marked once it is overwritten.
    """

    def __init__(
        self, work: Path, video_cache: Cache = USERS_CACHE, open_journal: Callable[[Path], Journal] = Journal
    ) -> None:
        self._path, self._open_journal, here = work / FILE, open_journal, work.resolve()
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
        """Return the video that a place describes. One whose file was overwritten has no source."""
        info = record["info"] and VideoInfo(**record["info"])
        source = None if record.get("overwritten") else self._source(record["root"])
        return Video(name, record["fingerprint"], file=record["file"], info=info, source=source)

    def get(self, name: str) -> Video | None:
        record = self._journal.records.get(name, {})
        return self.video(name, record) if "file" in record else None

    def id_at(self, video: Video) -> str | None:
        """Return the id that the folder has for a video's file, if any."""
        names = self._journal.keys_where(_place, str(_place(self._record(video))))
        return names[-1] if names else None

    def former_ids(self, name: str) -> list[str]:
        """Return the ids that a video had before it was renamed or moved."""
        return [each for last in self._journal.keys_where(_new_id, name) for each in (last, *self.former_ids(last))]

    def assign_ids(
        self, found: Mapping[str, Video], probed: Mapping[str, Video], as_recordings: bool = False
    ) -> dict[str, Video]:
        """Return the videos under their ids in the folder. `probed` has those that can be read, by the same names.

        A file keeps its id unless it is given a longer one. A namesake gets its folders' names before its own. A file
        that has overwritten a recording gets a suffix.
        """
        if not self._path.exists():
            return dict(found)
        earlier = {name: self.id_at(video) for name, video in found.items()}
        taken = {name for name in earlier.values() if name}

        def is_free(name: str, video: Video) -> bool:
            theirs = self._journal.records.get(name, {}).get("fingerprint")
            is_copy = theirs and video.id in probed and content_of(theirs) == content_of(probed[video.id].fingerprint)
            return name not in taken and (not theirs or bool(is_copy))

        named = {}
        for video in found.values():
            own = earlier[video.id]
            if not own:
                name = next(each for each in _ever_longer(video) if is_free(each, video))
            elif self._is_overwritten(own, probed.get(video.id, video), as_recordings):
                name = f"{video.id}-{digest([own, video.file_signature()])[:8]}"
            else:
                name = video.id if len(video.id) > len(own) and is_free(video.id, video) else own
            taken.add(name)
            named[name] = replace(video, id=name)
        return dict(sorted(named.items()))

    def register(self, videos: Iterable[Video], as_recordings: bool = False) -> None:
        """Record where these videos lie, as they were probed. One that can't be read has no fingerprint."""
        journal, by_id = self._journal, {video.id: video for video in videos}
        records: dict[str, Record] = {}
        for name, video in by_id.items():
            record, before, own = self._record(video), journal.records.get(name, {}), self.id_at(video)
            is_recording = as_recordings or "signature" in journal.records.get(own or name, {})
            if is_recording:
                record["signature"] = video.file_signature()
            if not video.fingerprint and "file" in before:
                kept = ("fingerprint", "info", "signature") if is_recording else ("fingerprint",)
                record |= {field: before[field] for field in kept if field in before and before["fingerprint"]}
            renamed = {"format_version": FORMAT_VERSION, "now": name}
            for other in journal.keys_where(_fingerprint, video.fingerprint):
                if other not in by_id and self._has_moved(other, video):
                    records[other] = renamed
            if own and own not in by_id and "now" not in records.get(own, {}):
                is_overwritten = self._is_overwritten(own, video, as_recordings)
                records[own] = journal.records[own] | {"overwritten": True} if is_overwritten else renamed
            records[name] = record
        changed = {name: record for name, record in records.items() if record != journal.records.get(name)}
        if changed:
            journal.add(changed)

    def keep_only(self, is_wanted: Callable[[str], bool]) -> None:
        pruned = [name for name, _ in self._placed() if not is_wanted(name)]
        if pruned:
            self._journal.add({name: {} for name in pruned})

    def is_gone(self, name: str) -> bool:
        """Whether a video's file is no longer there. A bucket is not asked."""
        record = self._journal.records.get(name, {})
        if "file" not in record or record.get("overwritten"):
            return True
        source = self._source(record["root"])
        return not source.is_remote and source.file_signature(record["file"]) == UNREADABLE

    def _is_overwritten(self, name: str, video: Video, as_recordings: bool) -> bool:
        """Tell whether the id is a recording's, and its file now holds something else: `video`, as it was probed."""
        record = self._journal.records[name]
        if not (record["info"] and (as_recordings or "signature" in record)):
            return False
        if video.info is None:  # such as the next recording, while it is being written
            return video.file_signature() not in (record.get("signature"), UNREADABLE)
        is_same_file = content_of(video.fingerprint) == content_of(record["fingerprint"])
        return not (is_same_file or video.info.continues(VideoInfo(**record["info"])))

    def _has_moved(self, name: str, copy: Video) -> bool:
        """Tell whether a file with a video's content is that video. A recording must have kept its time as well."""
        signature = self._journal.records[name].get("signature")
        return self.is_gone(name) and (signature is None or signature == copy.file_signature())

    @cached_property
    def _journal(self) -> Journal:
        journal = self._open_journal(self._path)
        for version in {record["format_version"] for record in journal.records.values() if record}:
            check_format_version(version, FORMAT_VERSION, self._path)
        return journal

    def _placed(self) -> Iterator[tuple[str, Record]]:
        return ((name, record) for name, record in self._journal.records.items() if "file" in record)

    def _record(self, video: Video) -> Record:
        assert video.source
        place = {"format_version": FORMAT_VERSION, "root": self._root(video.source.root), "file": video.file}
        return place | {"fingerprint": video.fingerprint, "info": video.info and vars(video.info)}


def _place(record: Record) -> str | None:
    if "file" not in record or record.get("overwritten"):
        return None
    return os.path.normpath(f"{record['root']}/{record['file']}")


def _fingerprint(record: Record) -> str | None:
    return record.get("fingerprint") or None


def _new_id(record: Record) -> str | None:
    return record.get("now")


def _ever_longer(video: Video) -> Iterator[str]:
    """Yield a video's id, and then the same with each further folder above it."""
    above = os.path.normpath(video.address).replace(":", "").strip("/").split("/")[: -1 - video.id.count("/")]
    yield from ("/".join([*above[at:], video.id]) for at in range(len(above), -1, -1))
    yield from (f"{video.id}-{number}" for number in count(2))
