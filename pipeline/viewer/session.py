"""What the page is told of a folder and what it may do to it, and the upkeep that goes on meanwhile."""

import threading
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import NoReturn

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.source import UNREADABLE, Source
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.search.library import MOST_WATCHED
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.viewer.filters import fields_of
from videoprose.pipeline.viewer.lists import Lists
from videoprose.pipeline.viewer.media import PIECE_SECONDS, Media
from videoprose.pipeline.viewer.pages import Json
from videoprose.pipeline.viewer.shown_caption import shown_caption
from videoprose.pipeline.viewer.zones import ZoneChange, ZoneFile

# The table and the JSON are written whole, so that waits for a pause in the edits: a longer one the larger they are.
PAUSE_SECONDS, PAUSE_SECONDS_PER_VIDEO = 1.0, 0.002
NO_CAPTION = "This folder has no caption for that video."
RETRY_SECONDS = 10  # after the files could not be written


class MissingError(UserError):
    """The folder has no such video, or its file has gone."""


class Session:
    def __init__(self, index: SearchIndex, config: CommonSettings) -> None:
        self.index, self._config, self._folder = index, config, index.library.folder
        self._catalog = self._folder.catalog
        self.lists, self._zones = Lists(index), ZoneFile(index.library)
        # Each has a decoder of its own, so that a screenful of thumbnails doesn't hold up a video that is playing.
        self._stills, self._pieces = Media(config.features.decode_deadline), Media(config.features.decode_deadline)
        self._fields = lru_cache(1)(lambda _edition: fields_of(self._catalog))
        self.note = ""  # on the state of the index
        self._written_turn = 0  # the catalog's `last_due` when the files were last written
        self._saved_at = 0.0  # when the page last saved an edit

    def status(self) -> Json:
        """Return what the page shows of the whole folder. It asks every few seconds, and reloads on a new `edition`."""
        self._catalog.catch_up()
        edition, notes = self._catalog.edition, [self.note, *self._folder.troubles()]
        for name in self._folder.files.lacking:
            notes.append(f"{name} lacked edits that an earlier save of it had. They were kept.")
        if self._folder.is_read_only:
            notes.append("This folder is read-only.")
        return {
            "folder": self._folder.path.resolve().name,
            "note": "\n".join(filter(None, notes)),
            "edition": edition,
            "fields": self._fields(edition),
            "hasDays": self._catalog.moments.has_clock_times(),
            **self.lists.totals(),
        }

    def search(
        self, page: int, query: str, where: Sequence[str] = (), weak: bool = False, picture: bytes | None = None
    ) -> Json:
        """List hits, after taking in any edits that were saved in the table."""
        self._take_edits()
        return self.lists.search(page, query, where, weak, picture)

    def caption(self, video: str) -> Json:
        """Return all that the page shows of a video."""
        self._take_edits(video)
        caption = self._caption(video)
        return shown_caption(caption) | {
            "zones": None if caption.object_tracks is None else self._zones.shown_with(caption),
            "reachable": self._place(video) is not None,
            "pieceSeconds": PIECE_SECONDS,
        }

    def correct(self, video: str, changes: Sequence[Change]) -> Json:
        """Save changes. Returns only the rows that they changed, so that it takes no longer for a long video.

        To undo them, post the same rows with `old` and `new` exchanged.
        """
        self._take_edits(video)
        self._check_listed(video)
        changed = self._folder.edit(video, changes, refuses_conflicts=True)
        self._saved_at = time.monotonic()
        rows = [
            {"track": track, "old": old and old._asdict(), "new": new and new._asdict()} for old, new, track in changed
        ]
        return {"video": video, "changed": rows}

    def change_zones(self, video: str, changes: Sequence[ZoneChange]) -> Json:
        """Add or remove zones that were drawn on this video. They are undone as `correct`'s changes are."""
        if self._caption(video).object_tracks is None:
            raise UserError("This video is not from a still camera, so it has no zones.")
        self._zones.change(changes)
        return {"changed": [{"old": old and old._asdict(), "new": new and new._asdict()} for old, new in changes]}

    def file(self, video: str) -> tuple[Source, str]:
        """Return a video's source and its name there. It goes by a caption's id, so that no request names a path."""
        self._check_listed(video)
        place = self._place(video)
        if place is None:
            raise MissingError("This video is not where it was captioned. Start the viewer with --videos.")
        return place

    def still(self, video: str, seconds: float) -> bytes:
        """Return the frame at that time on a player's clock, as a JPEG."""
        source, name = self.file(video)
        blank = self._catalog.blank(video)
        with source.local_path(name) as path:
            return self._stills.still(path, seconds - (blank.start if blank else 0))

    def piece(self, video: str, number: int, kind: str) -> bytes:
        source, name = self.file(video)
        with source.local_path(name) as path:
            return self._pieces.piece(path, number, kind)

    def keep_up(self, indexes: bool, retry_failed: bool = False) -> NoReturn:
        """Write edits to the files, and embed pictures. Call it on the main thread, where Ray can start."""
        threading.Thread(target=self._write_in_pauses, daemon=True).start()
        indexed = None
        while True:
            edition = self._catalog.edition
            if indexes and indexed != edition and not self._has_unwritten_edits():
                indexed, self.note = edition, "Pictures are being indexed. Until then, search may miss some."
                try:
                    self.note = self.index.update_pictures(self._config, retry_failed)
                except UserError as error:
                    log.warning("%s", error)
                    self.note, indexes = str(error), False
                retry_failed = False
            time.sleep(1)

    def write_edits(self) -> None:
        """Write the files that lack an edit, whether this viewer saved it or one that was killed."""
        if self._has_unwritten_edits():
            turn = self._catalog.last_due()
            self._folder.export()
            self._written_turn = turn

    def close(self) -> None:
        self._stills.close()
        self._pieces.close()
        self.write_edits()

    def _has_unwritten_edits(self) -> bool:
        return not self._folder.is_read_only and self._catalog.last_due() not in (0, self._written_turn)

    def _write_in_pauses(self) -> NoReturn:
        pause = PAUSE_SECONDS_PER_VIDEO * self._catalog.count()
        while True:
            try:
                self._take_edits(most_others=MOST_WATCHED)
                if time.monotonic() - self._saved_at > pause:
                    self.write_edits()
            except UserError as error:  # the edits are saved, and it is tried again
                self.note = str(error)
                time.sleep(RETRY_SECONDS)
            time.sleep(PAUSE_SECONDS)

    def _take_edits(self, *videos: str, most_others: int = 0) -> None:
        self._folder.take_edits(videos, most_others)

    def _check_listed(self, video: str) -> None:
        if self._catalog.content_of(video) is None:
            raise MissingError(NO_CAPTION)

    def _caption(self, video: str) -> Caption:
        caption = self._catalog.corrected(video)
        if caption is None:
            raise MissingError(NO_CAPTION)
        return caption

    def _place(self, video: str) -> tuple[Source, str] | None:
        found = self.index.library.video(video)
        if found and found.source and found.file and found.file_signature() != UNREADABLE:
            return found.source, found.file
        return None
