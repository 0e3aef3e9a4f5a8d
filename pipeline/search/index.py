"""A folder of captions with its index: bringing that up to date by what changed, and asking it."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from heapq import nlargest
from operator import itemgetter
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from videoprose.common.errors import UsageError, UserError, check_format_version
from videoprose.common.files import digest, encoded, read_json, write_json
from videoprose.common.wording import plural
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.frames import ChosenFrames
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.source import USERS_CACHE, Cache
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.migrations import search_index
from videoprose.pipeline.outputs.database import as_text
from videoprose.pipeline.outputs.moments import moments_of
from videoprose.pipeline.search import DEFAULT_MODEL, FLOORS, MOST_HITS, PICTURE_FLOORS, SEARCH_BY, Hit, ranking
from videoprose.pipeline.search.embedding import as_shown, embed
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.search.matches import Matches
from videoprose.pipeline.search.model import embed_picture, embed_text, revision
from videoprose.pipeline.search.pictures import Cosines, PictureFile
from videoprose.pipeline.search.query_picture import read_picture, refuse_path_as_text
from videoprose.pipeline.settings.common import CommonSettings

FORMAT_VERSION = 2
INDEX, CHOICES, MARKER = "search", "index.json", "pictures.json"
BEING_INDEXED = "Another command is indexing the pictures, so search may miss some."


def check_query(query: str, top: int, by: str, where: Sequence[str] = ()) -> None:
    if not (query.strip() or where):
        raise UsageError('The query is empty. Say what to look for, such as "a red car drives past".')
    refuse_path_as_text(query)
    check_top_and_by(top, by)


def check_top_and_by(top: int, by: str) -> None:
    if not 1 <= top <= MOST_HITS:
        raise UsageError(f"top is {top}, but it should be from 1 to {MOST_HITS}.")
    if by not in SEARCH_BY:
        raise UsageError(f"by is {by!r}, but it should be one of {', '.join(SEARCH_BY)}.")


class SearchIndex:
    """Threads may share one, and processes a folder. The words are in the catalog, and the pictures beside it."""

    def __init__(
        self,
        out: Path,
        model: str | None = None,
        videos: Sequence[str] = (),
        cache: Cache = USERS_CACHE,
        read_only: bool = False,
    ) -> None:
        """The folder remembers a `model`, and the addresses of `videos` that have moved."""
        self.library = Library(out, cache, read_only)
        self._catalog, self._is_read_only = self.library.folder.catalog, self.library.folder.is_read_only
        self.folder = self._pictures_folder = self.library.folder.work / INDEX
        self._choices = self._read_record(CHOICES)
        if search_index.is_needed(self.folder):
            self._pictures_folder = self.library.folder.scratch if self._is_read_only else self.folder
            with FileLock(self._pictures_folder / ".pictures.lock"):
                search_index.migrate(self.folder, self._pictures_folder)
        self._remember_choices(model, videos, cache)

    @property
    def model(self) -> str:
        name: str = self._choices.get("model", DEFAULT_MODEL)
        return os.path.normpath(self.folder.resolve() / name) if name.startswith("..") else name

    def search(self, query: str, top: int = 10, by: str = "both", where: Sequence[str] = ()) -> list[Hit]:
        """Search the index as it stands, and return the weak hits last. Without pictures, both means words."""
        check_query(query, top, by, where)
        return self.with_paths(self._search(query, top, by, where))

    def search_by_picture(self, picture: bytes | Path, top: int = 10, where: Sequence[str] = ()) -> list[Hit]:
        """Return the moments whose frames look most like a picture, with the weak hits last."""
        check_top_and_by(top, "pictures")
        only = self._catalog.moments.meeting(self._catalog.conditions(where)) if where else None
        hits = ranking.by_pictures(self._catalog, self.cosines_of_picture(picture), top, self.picture_floor, only)
        return self.with_paths(hits)

    def cosines_of_picture(self, picture: bytes | Path) -> Cosines:
        pixels = read_picture(picture)
        if not self.has_pictures():
            raise UserError(
                f"No frames of {self.library.path} are indexed, so it can't be searched by a picture. "
                "`pipeline search` indexes them, if it can reach the videos."
            )
        return self.pictures.cosines(embed_picture(self.model, pixels))

    @property
    def picture_floor(self) -> float:
        return PICTURE_FLOORS.get(self.model, -1)

    def with_paths(self, hits: Sequence[Hit]) -> list[Hit]:
        with self._catalog.connected():
            paths = {video: self.library.path_of(video) for video in {hit.video for hit in hits}}
        return [replace(hit, path=paths[hit.video]) for hit in hits]

    def _search(self, query: str, top: int, by: str, where: Sequence[str]) -> list[Hit]:
        only = self._catalog.moments.meeting(self._catalog.conditions(where)) if where else None
        if only is not None and not query.strip():
            return ranking.best(self._catalog, dict(nlargest(top, only.items(), key=itemgetter(1))), top)
        among = only and {*only, *self._catalog.moments.cues_within(only)}
        if by == "words" or not self.has_pictures():
            if by == "pictures":
                raise UserError(f"No pictures of {self.library.path} are indexed. Search --by words.")
            return ranking.by_words(self._catalog, query, top, among)
        cosines = self.pictures.cosines(embed_text(self.model, encoded(query).decode()))
        floor = self._floor(query)
        if by == "pictures":
            return ranking.by_pictures(self._catalog, cosines, top, floor, only)
        return ranking.by_both(self._catalog, query, cosines, top, floor, among)

    def matches(
        self, query: str, where: Sequence[str] = (), with_weak: bool = False, words_only: bool = False
    ) -> Matches:
        """Rank every moment that matches, for a caller that pages through them."""
        check_query(query, 1, "both", where)
        only = self._catalog.moments.meeting(self._catalog.conditions(where)) if where else None
        if only is not None and not query.strip():
            return Matches.meeting(self._catalog, only)
        among = only and {*only, *self._catalog.moments.cues_within(only)}
        if words_only or not self.has_pictures():
            return Matches.by_words(self._catalog, query, among)
        cosines = self.pictures.cosines(embed_text(self.model, encoded(query).decode()))
        return Matches.by_both(self._catalog, query, cosines, self._floor(query), among, with_weak)

    def matches_of_picture(self, picture: bytes, where: Sequence[str] = (), with_weak: bool = False) -> Matches:
        """Rank every moment whose frames look like a picture."""
        only = self._catalog.moments.meeting(self._catalog.conditions(where)) if where else None
        return Matches.by_both(self._catalog, "", self.cosines_of_picture(picture), self.picture_floor, only, with_weak)

    def _floor(self, query: str) -> float:
        return -1 if ranking.names_only_people(query) else FLOORS.get(self.model, -1)

    def has_pictures(self) -> bool:
        return any(self._pictures_folder.glob("pictures-*")) and len(self.pictures) > 0  # the first needs no model

    @cached_property
    def pictures(self) -> PictureFile:
        return PictureFile(self._pictures_folder, revision(self.model))

    def update_pictures(
        self, config: CommonSettings, retry_failed: bool = False, executor: Executor | None = None
    ) -> str:
        """Embed the moments that the index lacks, as far as their videos can be had. Returns any warning it gave."""
        if self._is_read_only:
            return ""
        marker, edition = self._read_record(MARKER), self._catalog.edition
        is_current = marker.get("made from") == self._picture_inputs(edition) and not retry_failed
        if not is_current or (marker["trouble"] and marker["reachable"] != self.library.has_reachable_videos()):
            try:
                with FileLock(self.folder / ".pictures.lock", timeout=0):
                    trouble = self._add_pictures(config, retry_failed, executor)
            except Timeout:
                log.warning(BEING_INDEXED)
                return BEING_INDEXED
            marker = {"format_version": FORMAT_VERSION, "made from": self._picture_inputs(edition), "trouble": trouble}
            write_json(
                self.folder / MARKER, marker | {"reachable": bool(trouble) and self.library.has_reachable_videos()}
            )
        if marker["trouble"]:
            log.warning("%s", marker["trouble"])
        return str(marker["trouble"])

    def _lacking(self) -> list[Segment]:
        """Return the segments of the moments that have no embedding yet."""
        query = "SELECT id, picture, video FROM moments WHERE picture NOT NULL AND id > ? ORDER BY 1"
        videos = {picture: video for batch in self._catalog.paged(query, 0) for _, picture, video in batch}
        lacking = self.pictures.lacks(list(videos)) if self.has_pictures() else videos.keys()
        captions = filter(
            None, (self._catalog.corrected(as_text(each)) for each in sorted({videos[key] for key in lacking}))
        )
        segments = (moment.segment for caption in captions for moment in moments_of(caption))
        return [each for each in segments if each and each.key in lacking]

    def _add_pictures(self, config: CommonSettings, retry_failed: bool, given: Executor | None) -> str:
        """Embed the moments that lack it. Returns what the user should know of those that are left out."""
        segments = self._lacking()
        if not segments and (self.has_pictures() or not self._catalog.count()):
            return ""
        store = self.library.frame_store(config)
        chosen = ChosenFrames(store)
        unstored = {each.video.id for each in segments if not store.holds(as_shown(each, chosen))}
        stored = [each for each in segments if each.video.id not in unstored]
        if not (stored or any(map(self.library.video, unstored))):
            some = "some moments can be found by words only" if self.has_pictures() else "only words are searched"
            return (
                f"The videos of {self.library.path} can't be found, so {some}. Give their new location with --videos."
            )
        with nullcontext(given) if given else Executor(config) as executor:
            run = Run(executor, retry_failed=retry_failed)
            reads = (*(self.library.moved_to or self.library.addresses()), self.model)
            executor.check_nodes([Path(each) for each in reads if Path(each).exists()], [])
            ready, failures = self._with_videos(segments, store.deadline, run)
            ready += (each for each in stored if each.video.id in failures)
            failures = {video: why for video, why in failures.items() if video in unstored}
            if ready:
                journal = self.folder / f"embedding-{revision(self.model)}.jsonl"
                log.info(
                    "Indexing the pictures of %s with %s. This is done once, and resumes if interrupted. To search "
                    "without waiting, use `pipeline search --by words`.",
                    *(plural(len(ready), "moment"), self.model),
                )
                failures |= embed(run, ready, self.pictures, journal, self.model, store)
                store.trim()
        if not failures:
            return ""
        videos, reasons = plural(len(failures), "video"), commonest_reasons(failures)
        return f"{videos} can be found by words only. --retry-failed indexes the pictures again.\n{reasons}"

    def _with_videos(
        self, segments: Sequence[Segment], deadline: float, run: Run
    ) -> tuple[list[Segment], dict[str, str]]:
        """Return the segments whose videos are as they were captioned, and why each other video isn't."""
        wanted = {segment.video.id: segment.video.fingerprint for segment in segments}
        probed, failures = self.library.available_videos(wanted, self.folder / "probes.jsonl", deadline, run)
        ready = {
            each.key: replace(each, video=probed[each.video.id]) for each in segments if each.video.id not in failures
        }
        return list(ready.values()), failures

    def _remember_choices(self, model: str | None, videos: Sequence[str], cache: Cache) -> None:
        if model is not None:
            embed_text(model, "a test")  # a wrong one is refused before it is remembered
            is_local = Path(model).is_dir()  # kept relative, since it may move with the project
            self._choices["model"] = (
                os.path.relpath(Path(model).resolve(), self.folder.resolve()) if is_local else model
            )
        if videos:
            find_videos(videos, cache)  # likewise
            roots = [address if is_url(address) else str(Path(address).absolute()) for address in videos]
            self._choices |= {"videos": roots, "in place of": digest(self.library.addresses())}
        if self._choices.get("in place of") == digest(self.library.addresses()):  # until a run names its own
            self.library.moved_to = self._choices["videos"]
        if not self._is_read_only:
            write_json(self.folder / CHOICES, self._choices | {"format_version": FORMAT_VERSION})

    def _picture_inputs(self, edition: str) -> list[object]:
        held = self.has_pictures() and [revision(self.model), len(self.pictures)]
        return [edition, self.model, held, self.library.addresses_signature()]

    def _read_record(self, name: str) -> dict[str, Any]:
        try:
            marker: dict[str, Any] = read_json(self.folder / name)
        except UserError:  # missing or damaged: the pictures themselves say what is done
            return {}
        check_format_version(marker.get("format_version"), FORMAT_VERSION, self.folder / name)
        return marker
