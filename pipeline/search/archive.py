"""A folder of captions with its index: bringing that up to date by what changed, and asking it."""

import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from videoprose.common.errors import UsageError, UserError, check_format_version, first_line
from videoprose.common.files import digest, read_json, write_json
from videoprose.pipeline.common_settings import CommonSettings
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.step import Policy, causes
from videoprose.pipeline.inputs.frames import ChosenFrames
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.source import USERS_CACHE, Cache, file_stamp
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.inputs.video import Segment, Video, content_of
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.caption_folder import WORD_INDEXES
from videoprose.pipeline.search import DEFAULT_MODEL, MOST_HITS, SEARCH_BY, Hit, ranking
from videoprose.pipeline.search.embedding import as_shown, embed
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.search.model import embed_text, revision
from videoprose.pipeline.search.moments import moments_of
from videoprose.pipeline.search.tables import PictureTable, WordTable, searchable

FORMAT_VERSION = 1
INDEX = "search"
CHOICES, WORDS_MARK, PICTURES_MARK = "index.json", "words.json", "pictures.json"
NOT_FOUND = "is not where it was captioned; say where it lies with --videos"
BEING_INDEXED = "Another command is indexing the pictures, so search may miss some."
CHANGED = "has changed since it was captioned; caption it again"


def search(
    query: str, out: Path, config: CommonSettings, top: int = 10, by: str = "both", model: str | None = None
) -> list[Hit]:
    """Brings the index up to date first."""
    check_query(query, top, by)
    archive = _opened(out.absolute(), model, config.video_cache, file_stamp(Library(out).work / INDEX / CHOICES))
    archive.update_words()
    if by != "words":
        archive.update_pictures(config)
    return archive.search(query, top, by)


@lru_cache(1)
def _opened(out: Path, model: str | None, cache: Cache, _choices_stamp: str) -> "Archive":
    """Kept between queries, since its tables hold their indexes in memory."""
    return Archive(out, model, cache=cache)


def check_query(query: str, top: int, by: str) -> None:
    if not query.strip():
        raise UsageError('The query is empty. Say what to look for, such as "a red car drives past".')
    if not 1 <= top <= MOST_HITS:
        raise UsageError(f"top is {top}, but it should be from 1 to {MOST_HITS}.")
    if by not in SEARCH_BY:
        raise UsageError(f"by is {by!r}, but it should be one of {', '.join(SEARCH_BY)}.")


class Archive:
    """Threads may share one, and processes a folder. A mark, written last, says what each table was made from."""

    def __init__(
        self, out: Path, model: str | None = None, videos: Sequence[str] = (), cache: Cache = USERS_CACHE
    ) -> None:
        """The folder remembers a `model`, and the addresses of `videos` that have moved."""
        self.library, self._cache = Library(out), cache
        self.folder = self.library.work / INDEX
        self._choices = self._mark(CHOICES)
        self._changing = threading.RLock()
        self._listed: tuple[str, dict[str, Video]] = ("", {})
        self._while_writing: dict[str, Caption] | None = None
        self._choose(model, videos)
        with self._reading():
            self.words = WordTable(self.folder, self._mark(WORDS_MARK).get("corrections", ""))

    @property
    def model(self) -> str:
        name: str = self._choices.get("model", DEFAULT_MODEL)
        return os.path.normpath(self.folder.resolve() / name) if name.startswith("..") else name

    def search(self, query: str, top: int = 10, by: str = "both") -> list[Hit]:
        """Of the index as it stands. Where it has no pictures, both means words."""
        check_query(query, top, by)
        query = searchable(query)
        with self._reading():
            if by == "words" or not self.has_pictures():
                if by == "pictures":
                    raise UserError(f"No pictures of {self.library.path} are indexed. Search --by words.")
                return ranking.by_words(self.words, query, top)
            vector = embed_text(self.model, query)
            if by == "pictures":
                return ranking.by_pictures(self.words, self.pictures, vector, top)
            return ranking.by_both(self.words, self.pictures, query, vector, top)

    def has_pictures(self) -> bool:
        return any(self.folder.glob("pictures-*")) and self.pictures.count() > 0  # the first needs no model

    @cached_property
    def pictures(self) -> PictureTable:
        return PictureTable(self.folder / f"pictures-{revision(self.model)}")

    def captions(self) -> dict[str, Caption]:
        if (captions := self._while_writing) is not None:
            return captions
        with self._changing:
            return self.library.read()[1]

    def update_words(self) -> None:
        if self._while_writing is not None or self._mark(WORDS_MARK) == self._words_mark(self.library.stamp()):
            return
        with self._changing_words():
            log.info("Indexing the words of %s.", self.library.path)
            self._sync_words()

    def correct(self, video: str, old: Sentence | None, new: Sentence | None) -> Caption:
        """Saves a correction, which the next query finds."""
        with self._changing_words():
            self.update_words()
            caption = self.library.correct(video, old, new)
            self.words.replace(caption)
            write_json(self.folder / WORDS_MARK, self._words_mark(self.library.read()[0]))
        return caption

    def write_files(self) -> None:
        """It takes long in a large folder, so other threads go on with the captions as they were."""
        with self._changing_words():
            self._while_writing = self.captions()
            try:
                self.library.write_files()
                self._sync_words()
            finally:
                self._while_writing = None

    def update_pictures(self, config: CommonSettings, retry_failed: bool = False) -> str:
        """Embeds the moments that the index lacks, as far as their videos can be had. Returns any warning it gave."""
        if not self.words.version:  # a correction elsewhere has dropped them
            self.update_words()
        mark = self._mark(PICTURES_MARK)
        is_current = mark.get("made from") == self._picture_inputs() and not retry_failed
        if not is_current or (mark["trouble"] and mark["reachable"] != any(map(_exists, self._addresses()))):
            lock = FileLock(self.folder / ".pictures.lock", timeout=0)
            try:
                with lock, self._reading():
                    version, trouble = self.words.version, self._add_pictures(config, retry_failed)
            except Timeout:
                log.warning(BEING_INDEXED)
                return BEING_INDEXED
            mark = {"format_version": FORMAT_VERSION, "made from": self._picture_inputs() | {"words": version}}
            mark |= {"trouble": trouble, "reachable": bool(trouble) and any(map(_exists, self._addresses()))}
            write_json(self.folder / PICTURES_MARK, mark)
        if mark["trouble"]:
            log.warning("%s", mark["trouble"])
        return str(mark["trouble"])

    def videos(self) -> dict[str, Video]:
        """By id, those that can be reached. They are listed once for each run into the folder."""
        if self._listed[0] != (stamp := self.library.addresses_stamp()):
            self._listed = stamp, self._find_videos()
        return self._listed[1]

    def _find_videos(self) -> dict[str, Video]:
        """Where the folder last saw each, or failing that at the addresses."""
        placed, addresses = self.library.places(self._cache), self._addresses()
        videos = {name: each for name, each in placed.videos().items() if not placed.is_gone(name)}
        if videos and addresses == self.library.addresses():
            return videos
        local = {name: each for name, each in videos.items() if not (each.source and each.source.is_remote)}
        return videos | _find_remaining(addresses, self._cache) | local

    def _sync_words(self) -> None:
        stamp, captions = self.library.read()
        (words := WordTable(self.folder, self.library.corrections_stamp())).sync(captions)
        self.words = words
        for other in set(self.library.work.glob(WORD_INDEXES)) - {words.path}:
            shutil.rmtree(other)
        write_json(self.folder / WORDS_MARK, self._words_mark(stamp))

    def _add_pictures(self, config: CommonSettings, retry_failed: bool) -> str:
        """Returns what the user should know of those that are left out."""
        lacking = self.words.pictures()
        if any(self.folder.glob("pictures-*")):
            lacking = self.pictures.keep(lacking)
            self.pictures.index()
            if not lacking:
                return ""
        if not self.words.count():
            return ""
        moments = (moment for caption in list(self.captions().values()) for moment in moments_of(caption))
        segments = [each.segment for each in moments if each.segment and each.segment.key in lacking]
        policy, chosen = Policy(retry_failed), ChosenFrames(store := self.library.frame_store(config))
        unstored = {each.video.id for each in segments if not store.holds(as_shown(each, chosen))}
        stored = [each for each in segments if each.video.id not in unstored]
        if not (stored or (lacking and self.videos())):
            some = "some moments are found by their words alone" if self.has_pictures() else "only words are searched"
            return f"The videos of {self.library.path} are out of reach, so {some}. Say where they lie with --videos."
        with Executor(config) as executor:
            executor.check_nodes([Path(each) for each in (*self._addresses(), self.model) if Path(each).exists()], [])
            ready, failures = self._with_videos(segments, store.deadline, executor, policy)
            ready += (each for each in stored if each.video.id in failures)
            failures = {video: why for video, why in failures.items() if video in unstored}
            if ready:
                table, journal = self.pictures, self.folder / f"embedding-{revision(self.model)}.jsonl"
                log.info(
                    "Indexing the pictures of %d moments with %s, once. The bar gives the time left, and an "
                    "interrupted command carries on. `--by words` doesn't wait for it.",
                    *(len(ready), self.model),
                )
                failures |= embed(ready, table, journal, self.model, store, executor, policy)
                table.index()
                store.trim()
        if not failures:
            return ""
        count = len(failures)
        return f"{count} videos are found by their words alone; --retry-failed tries them again.\n{causes(failures)}"

    def _with_videos(
        self, segments: Sequence[Segment], deadline: float, executor: Executor, policy: Policy
    ) -> tuple[list[Segment], dict[str, str]]:
        """The segments whose videos are at hand as they were captioned, and why each other video isn't."""
        listed, wanted = self.videos(), {segment.video.id: segment.video for segment in segments}
        found = {name: listed[name] for name in wanted if name in listed}
        probing = self.library.probing(found, self.folder / "probes.jsonl", deadline)
        probing.run(executor, policy)
        contents, probed = {}, {}
        for video in probing.videos():
            contents[video.id] = content_of(video.fingerprint)
            probed[video.id] = replace(video, fingerprint=wanted[video.id].fingerprint)
        failures = dict.fromkeys(sorted(wanted.keys() - found.keys()), NOT_FOUND) | probing.failures()
        failures |= {name: CHANGED for name, video in probed.items() if content_of(video.fingerprint) != contents[name]}
        ready = {
            each.key: replace(each, video=probed[each.video.id]) for each in segments if each.video.id not in failures
        }
        return list(ready.values()), failures

    def _addresses(self) -> list[str]:
        """Videos that were named here stand in until a run names its own."""
        addresses = self.library.addresses()
        if self._choices.get("in place of") == digest(addresses):
            return list(self._choices["videos"])
        return addresses

    def _choose(self, model: str | None, videos: Sequence[str]) -> None:
        if model is not None:
            embed_text(model, "a test")  # a wrong one is refused before it is remembered
            is_local = Path(model).is_dir()  # kept relative, since it may move with the project
            self._choices["model"] = (
                os.path.relpath(Path(model).resolve(), self.folder.resolve()) if is_local else model
            )
        if videos:
            find_videos(videos, self._cache)  # likewise
            roots = [address if is_url(address) else str(Path(address).absolute()) for address in videos]
            self._choices |= {"videos": roots, "in place of": digest(self.library.addresses())}
        write_json(self.folder / CHOICES, self._choices | {"format_version": FORMAT_VERSION})

    def _words_mark(self, stamp: str) -> dict[str, Any]:
        with self._reading():
            table = {"corrections": self.words.corrections, "table": self.words.version}
            return {"format_version": FORMAT_VERSION, "captions": stamp, **table}

    def _picture_inputs(self) -> dict[str, Any]:
        with self._reading():
            table = self.has_pictures() and [revision(self.model), self.pictures.count()]
            videos = [self.library.addresses_stamp(), self._choices.get("videos")]
            return {"words": self.words.version, "model": self.model, "table": table, "videos": videos}

    def _mark(self, name: str) -> dict[str, Any]:
        try:
            mark: dict[str, Any] = read_json(self.folder / name)
        except UserError:  # missing or damaged: the tables themselves say what is done
            return {}
        check_format_version(mark.get("format_version"), FORMAT_VERSION, self.folder / name)
        return mark

    @cached_property
    def _words_lock(self) -> FileLock:
        return FileLock(self.folder / ".words.lock")

    @contextmanager
    def _changing_words(self) -> Iterator[None]:
        with self._changing, self._words_lock, self._reading():
            yield

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, OSError) as error:
            if "lance" not in str(error).lower():  # LanceDB has no error class of its own
                raise
            raise UserError(
                f"The index in {self.folder} can't be used: {first_line(error)}\n"
                "If the disk has room, it is damaged: delete that folder, and the next search makes it again."
            ) from error


def _find_remaining(addresses: Sequence[str], cache: Cache) -> dict[str, Video]:
    if addresses:
        try:
            return find_videos(addresses, cache)
        except UserError as error:
            log.info("%s", error)
    with suppress(UserError):
        return find_videos([each for each in addresses if _exists(each)], cache)
    return {}


def _exists(address: str) -> bool:
    with suppress(UserError):  # a bucket that refuses us
        return source_at(address).exists()
    return False
