"""A folder that `caption` or `run` wrote: its captions, and where its videos lie."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.extract.video import VideoInfo
from videoprose.pipeline import migrations
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.source import UNREADABLE, Cache, file_signature
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.inputs.video import Video, content_of
from videoprose.pipeline.ops.probing import probe, probed_videos
from videoprose.pipeline.outputs import video_registry
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CAPTIONS_STAGE, WORK_FOLDER, CaptionFolder, is_read_only
from videoprose.pipeline.outputs.catalog import PLACE, PUBLISHED
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.outputs.withholding import withheld_rows
from videoprose.pipeline.outputs.writers import RESULTS, TABLE
from videoprose.pipeline.settings import last_run
from videoprose.pipeline.settings.common import CommonSettings, shared_folder
from videoprose.pipeline.settings.layers import build_config

VIDEOS_STAGE = "01_raw_videos"
STORE_SETTINGS = {"cache.frame_gigabytes", "report.thumbnails"}
NOT_FOUND = "is not where it was captioned; give its new location with --videos"
CHANGED = "has changed since it was captioned; caption it again"
MOST_WATCHED = 5000  # subtitle files; to look at more would slow every query


class Library:
    def __init__(self, out: Path, cache: Cache, read_only: bool = False) -> None:
        self._of_run, self.path, self.run_folder = _layout(out)
        self.shared_folder, self._cache = shared_folder(self.run_folder), cache
        if not holds_captions(out):
            raise UserError(
                f"{out} holds no captions that videoprose wrote. "
                "Name the --out folder of `pipeline caption` or `pipeline run`."
            )
        if not (read_only or is_read_only(self.path)):
            migrations.on_opening(self.run_folder)
        self.folder = CaptionFolder(self.path, self._of_run, read_only)
        self.moved_to: Sequence[str] = ()  # addresses that stand in for the last run's
        self._registry, self._listing = VideoRegistry(self.folder.work, cache), lru_cache(1)(self._list)

    def take_edits(self) -> None:
        """Take in the edits that were saved in its files, and write the files that lack any edit."""
        self.folder.catalog.catch_up()
        self.folder.take_edits(most_others=MOST_WATCHED)
        if not self.folder.is_read_only and self.folder.catalog.last_due():
            self.folder.export()

    def withheld(self, caption: Caption) -> dict[str, str]:
        """Return, by key, why each of a caption's rows that must not be published is left out."""
        return withheld_rows(caption, self._shot_lengths)

    @cached_property
    def _shot_lengths(self) -> tuple[float, float] | None:
        last = last_run.LastRun.read(self.run_folder)
        shots = (last.in_file | last.settings).get("segments.shots")
        return build_config({"segments.shots": shots}).segments.lengths if shots else None

    def addresses(self) -> list[str]:
        """Return the addresses at which the last run found its videos."""
        last = last_run.LastRun.read(self.run_folder)
        if not self._of_run:
            return list(last.videos)
        return [str(last.inputs["videos"])] if "videos" in last.inputs and not last.inputs["imported_features"] else []

    def addresses_signature(self) -> list[str]:
        return [
            file_signature(self.run_folder / last_run.FILE),
            file_signature(self.folder.work / video_registry.FILE),
            *self.moved_to,
        ]

    def has_reachable_videos(self) -> bool:
        return any(map(_exists, self.moved_to or self.addresses()))

    def video(self, name: str) -> Video | None:
        """Find a video where the folder last saw it, or else at the addresses. A bucket is not asked about it."""
        record = self.folder.catalog.get(PLACE, name)
        if "file" not in record:
            return self._listing(*self.addresses_signature()).get(name)
        placed = self._registry.video(name, record)
        is_remote = placed.source is not None and placed.source.is_remote
        if not is_remote and placed.file_signature() != UNREADABLE:
            return placed
        moved = self._listing(*self.addresses_signature()) if self.moved_to else {}
        return moved.get(name, placed if is_remote else None)

    def last_seen(self, name: str) -> VideoInfo | None:
        """Return what probing last found of a video, whether or not it is still there."""
        record = self.folder.catalog.get(PLACE, name)
        return self._registry.video(name, record).info if "file" in record else None

    def frame_store(self, config: CommonSettings) -> FrameStore:
        """Return the folder's frame store, at the size that its own settings give it."""
        last = last_run.LastRun.read(self.run_folder)
        settings = last.in_file | last.settings
        sized = build_config({key: settings[key] for key in settings.keys() & STORE_SETTINGS})
        return replace(sized.frame_store(self.shared_folder), deadline=config.features.decode_deadline)

    def shows_thumbnails(self) -> bool:
        """Whether the folder's settings let pages hold frames of its videos."""
        last = last_run.LastRun.read(self.run_folder)
        return bool((last.in_file | last.settings).get("report.thumbnails", True))

    def path_of(self, name: str) -> str | None:
        """Return a video's absolute path, or its address in a bucket. None if it is gone. No folder is listed."""
        record, caption = self.folder.catalog.get(PLACE, name), self.folder.catalog.predicted(name)
        if not (caption and caption.file) or record.get("overwritten"):
            return None
        addresses = [self._registry.video(name, record).address] if "file" in record else []
        for root in self.moved_to or (() if addresses else self.addresses()):
            is_the_file = root.rpartition("/")[2] == caption.file
            addresses.append(root if is_the_file else f"{root.rstrip('/')}/{caption.file}")
        for address in addresses:
            if is_url(address):
                return address
            if Path(address).is_file():
                return os.path.abspath(address)  # noqa: PTH100 - which leaves links as the user named them
        return None

    def available_videos(
        self, fingerprints: Mapping[str, str], journal: Path, deadline: float, run: Run
    ) -> tuple[dict[str, Video], dict[str, str]]:
        """Return those of these videos that are still as they were captioned, and why each other isn't.

        It opens only the files that have changed since the run probed them.
        """
        looked_up = {name: self.video(name) for name in fingerprints}
        found = {name: video for name, video in looked_up.items() if video}
        probes, videos = run.journal(journal), {}
        for path in self.shared_folder.glob(f"{VIDEOS_STAGE}/journal-*.jsonl" if self._of_run else "probes.jsonl"):
            probes.records = Journal(path).records | probes.records
        results = probe(run, journal, found.values(), deadline)
        failures = dict.fromkeys(sorted(fingerprints.keys() - found.keys()), NOT_FOUND) | results.failures
        for video in probed_videos(results):
            if content_of(video.fingerprint) == content_of(fingerprints[video.id]):
                videos[video.id] = replace(video, fingerprint=fingerprints[video.id])
            else:
                failures[video.id] = CHANGED
        return videos, failures

    def _list(self, *_signatures: str) -> dict[str, Video]:
        """List the videos at the addresses. The arguments only key the cache of its result."""
        addresses = self.moved_to or self.addresses()
        if addresses:
            try:
                return find_videos(addresses, self._cache)
            except UserError as error:
                log.info("%s", error)
        with suppress(UserError):
            return find_videos([each for each in addresses if _exists(each)], self._cache)
        return {}


def holds_captions(out: Path) -> bool:
    _, path, run = _layout(out)
    return run.is_dir() and any((path / name).exists() for name in (RESULTS, TABLE, f"{WORK_FOLDER}/{PUBLISHED}"))


def _layout(out: Path) -> tuple[bool, Path, Path]:
    """Return whether a folder is a run's, where its captions lie, and where its last run's settings do."""
    out = out.parent if out.name == CAPTIONS_STAGE else out
    is_of_run = (out / CAPTIONS_STAGE).is_dir() and not (out / WORK_FOLDER).is_dir()
    return (True, out / CAPTIONS_STAGE, out) if is_of_run else (False, out, out / WORK_FOLDER)


def _exists(address: str) -> bool:
    with suppress(UserError):  # a bucket that refuses us
        return source_at(address).exists()
    return False
