"""What the page is told of a folder and what it may do to it, and the upkeep that goes on meanwhile."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NoReturn

from videoprose.common.errors import UserError
from videoprose.models.text.chapters import LONG_SECONDS
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.source import UNREADABLE, Source
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import CORRECTION, LISTED, NO_CONFIDENCE
from videoprose.pipeline.outputs.corrections import Edit
from videoprose.pipeline.outputs.database import as_blob, as_text
from videoprose.pipeline.outputs.facts import DUPLICATES, MEASURES, PROBABILITY, corrected_answers
from videoprose.pipeline.outputs.outline import outline_of
from videoprose.pipeline.search.archive import Archive
from videoprose.pipeline.search.library import MOST_WATCHED
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.viewer.media import PIECE_SECONDS, Media

Json = dict[str, Any]

PAGE = 50
PREVIEW = 200  # characters of a paragraph
# The table and the JSON are written whole, so that waits for a pause in the edits: a longer one the larger they are.
PAUSE_SECONDS, PAUSE_SECONDS_PER_VIDEO = 1.0, 0.002
TO_REVIEW = "moments WHERE doubt NOT NULL"
IN_CONFLICT = f"""records c JOIN records r ON r.owner = c.name AND r.kind = '{LISTED}'
    WHERE c.kind = '{CORRECTION}' AND json_array_length(c.record, '$.conflicts')"""


class MissingError(UserError):
    pass


class Session:
    def __init__(self, archive: Archive, config: CommonSettings) -> None:
        self.archive, self._config, self._folder = archive, config, archive.library.folder
        self._catalog, self._media = self._folder.catalog, Media(config.features.decode_deadline)
        self._filters = lru_cache(1)(lambda _edition: _filters(self._catalog.observed_columns()))
        self.note = ""  # on the state of the index
        self._edited_at: float | None = None  # unless the files show every edit
        self._count = lru_cache(8)(
            lambda rows, _edition, *values: self._catalog.rows(f"SELECT count(*) FROM {rows}", *values)[0][0]
        )

    def status(self) -> Json:
        self._catalog.catch_up()
        edition, counted = self._catalog.edition, {"videos": "shown", "doubts": TO_REVIEW, "conflicts": IN_CONFLICT}
        notes = [self.note, *self._folder.troubles(), "This folder is read-only." * self._folder.is_read_only]
        about: Json = {
            "folder": self._folder.path.resolve().name,
            "note": "\n".join(filter(None, notes)),
            "edition": edition,
        }
        about["filters"] = self._filters(edition)
        return about | {name: self._count(rows, edition) for name, rows in counted.items()}

    def videos(self, page: int, named: str = "") -> Json:
        if not named:
            return self._page("video", "shown", "video", page, self._preview)
        return self._page(
            "video", "shown WHERE instr(casefold(video), ?)", "video", page, self._preview, as_blob(named.casefold())
        )

    def conflicts(self, page: int) -> Json:
        return self._page("r.name", IN_CONFLICT, "r.name", page, self._preview)

    def least_confident(self, page: int) -> Json:
        """Sentences that no person has written or confirmed."""

        def item(video: bytes, doubt: float, moment: str) -> Json:
            timestamp, sentence, _, key, _ = json.loads(moment)
            confidence = None if doubt == NO_CONFIDENCE else doubt
            return {
                "video": as_text(video),
                "sentence": sentence,
                "timestamp": timestamp,
                "key": key,
                "confidence": confidence,
            }

        return self._page("video, doubt, moment", TO_REVIEW, "doubt, id", page, item)

    def search(self, query: str, page: int, weak: bool = False, where: str = "") -> Json:
        self._take_edits()
        found = self.archive.search(query, 4 * PAGE, where=[where] if where.strip() else [])
        hits = [hit for hit in found if weak or not hit.is_weak]
        return _paged(
            len(hits),
            page,
            lambda at: (asdict(hit) | {"still": self._is_local(hit.video)} for hit in hits[at : at + PAGE]),
        )

    def caption(self, video: str) -> Json:
        self._take_edits(video)
        correction = self._catalog.correction((caption := self._caption(video)).content)
        return {
            "video": video,
            "span": None if caption.duration is None else [caption.start, caption.end],
            "provenance": caption.provenance,
            "sentences": [each._asdict() for each in caption.timed_sentences],
            "paragraph": caption.paragraph,
            "summary": (outline := outline_of(caption)) and outline.summary,
            "chapters": outline.chapters if outline else [],
            "answers": {each.key: corrected_answers(caption, each) for each in caption.timed_sentences},
            "speech": caption.speech or [],
            "screenText": caption.screen_text or [],
            "conflicts": correction.conflicts if correction else [],
            "reachable": self._place(video) is not None,
            "pieceSeconds": PIECE_SECONDS,
        }

    def correct(self, video: str, edits: Sequence[Edit]) -> Json:
        """The caption as it is then, and the edits that would undo these."""
        self._take_edits(video)
        before = {each.key: each for each in self._caption(video).timed_sentences}
        after = {each.key: each for each in self._folder.edit(video, edits, refuses_conflicts=True).timed_sentences}
        self._edited_at = time.monotonic()
        pairs = ((after.get(key), before.get(key)) for key in before | after)
        undo = [{"old": old and old._asdict(), "new": new and new._asdict()} for old, new in pairs if old != new]
        return self.caption(video) | {"undo": undo}

    def file(self, video: str) -> tuple[Source, str]:
        """By the id of a caption, so that no request names a path."""
        self._caption(video)
        if (place := self._place(video)) is None:
            raise MissingError("This video is not where it was captioned. Start the viewer with --videos.")
        return place

    def still(self, video: str, seconds: float) -> bytes:
        """At that time on a player's clock."""
        source, name = self.file(video)
        with source.lend(name) as path:
            return self._media.still(path, seconds - self._caption(video).start)

    def piece(self, video: str, number: int, kind: str) -> bytes:
        source, name = self.file(video)
        with source.lend(name) as path:
            return self._media.piece(path, number, kind)

    def keep_up(self, indexes: bool, retry_failed: bool = False) -> NoReturn:
        """On the main thread, where Ray can start and Ctrl-C arrives. Writes edits out, and embeds pictures."""
        threading.Thread(target=self._write_in_pauses, daemon=True).start()
        indexed = None
        while True:
            if indexes and indexed != (edition := self._catalog.edition) and self._edited_at is None:
                indexed, self.note = edition, "Pictures are being indexed. Until then, search may miss some."
                try:
                    self.note = self.archive.update_pictures(self._config, retry_failed)
                except UserError as error:
                    log.warning("%s", error)
                    self.note, indexes = str(error), False
                retry_failed = False
            time.sleep(1)

    def write_edits(self) -> None:
        if (edited_at := self._edited_at) is not None:
            self._folder.export()
            self._edited_at = None if self._edited_at == edited_at else self._edited_at

    def close(self) -> None:
        self._media.close()
        self.write_edits()

    def _write_in_pauses(self) -> NoReturn:
        pause = PAUSE_SECONDS_PER_VIDEO * self._catalog.count()
        while True:
            try:
                self._take_edits(most_others=MOST_WATCHED)
                if self._edited_at is not None and time.monotonic() - self._edited_at > pause:
                    self.write_edits()
            except UserError as error:  # the corrections are saved, and it is tried again
                self.note, self._edited_at = str(error), time.monotonic() + 10
            time.sleep(PAUSE_SECONDS)

    def _take_edits(self, *videos: str, most_others: int = 0) -> None:
        if self._folder.take_edits(videos, most_others):
            self._edited_at = time.monotonic()

    def _page(
        self, columns: str, rows: str, order: str, page: int, describe: Callable[..., Json], *values: bytes
    ) -> Json:
        query, total = (
            f"SELECT {columns} FROM {rows} ORDER BY {order} LIMIT {PAGE} OFFSET ?",
            self._count(rows, self._catalog.edition, *values),
        )
        with self._catalog.connected():
            return _paged(total, page, lambda at: (describe(*row) for row in self._catalog.rows(query, *values, at)))

    def _preview(self, video: bytes) -> Json:
        caption = self._caption(as_text(video))
        text = (
            caption.text if (caption.duration or 0) > LONG_SECONDS else caption.paragraph
        )  # which takes long to build
        return {"video": caption.id, "sentence": text[:PREVIEW], "duration": caption.duration}

    def _caption(self, video: str) -> Caption:
        if (caption := self._catalog.shown(video)) is None:
            raise MissingError("This folder has no caption for that video.")
        return caption

    def _place(self, video: str) -> tuple[Source, str] | None:
        found = self.archive.library.video(video)
        return (
            (found.source, found.file)
            if found and found.source and found.file and found.stamp() != UNREADABLE
            else None
        )

    def _is_local(self, video: str) -> bool:
        """A thumbnail isn't worth a download."""
        return (found := self.archive.library.video(video)) is not None and not (
            found.source and found.source.is_remote
        )


def _filters(columns: Sequence[str]) -> list[str]:
    """To suggest."""
    questions = [each for each in columns if each not in (*MEASURES, DUPLICATES) and not each.endswith(PROBABILITY)]
    usual = ["camera=still", "camera=pan", "motion>0.1", "black<0.5", "frozen<0.5"] if DUPLICATES in columns else []
    return [f"{each}={answer}" for each in questions for answer in ("yes", "no")] + usual


def _paged(total: int, page: int, items_from: Callable[[int], Iterable[Json]]) -> Json:
    pages = max(1, -(-total // PAGE))
    page = min(max(page, 1), pages)
    return {"total": total, "page": page, "pages": pages, "items": list(items_from((page - 1) * PAGE))}
