"""What the page is told of a folder and what it may do to it, and the upkeep that goes on meanwhile."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NoReturn

from videoprose.common.errors import UserError
from videoprose.models.objects.detections import GROUPS
from videoprose.models.pretrained.question_forms import form_of
from videoprose.models.text.chapters import LONG_SECONDS
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.source import UNREADABLE, Source
from videoprose.pipeline.inputs.values import COUNT, YES_OR_NO
from videoprose.pipeline.outputs.caption import PARAGRAPH, SCREEN_TEXT, SENTENCES, SPEECH, Caption
from videoprose.pipeline.outputs.database import as_blob, as_text, folded
from videoprose.pipeline.outputs.facts import DUPLICATES, corrected_answers, field_type, is_computed
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.moments import Moment
from videoprose.pipeline.outputs.outline import outline_of
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.search.library import MOST_WATCHED
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.viewer.media import PIECE_SECONDS, Media

Json = dict[str, Any]

PAGE = 50
PREVIEW = 200  # characters of a paragraph
# The table and the JSON are written whole, so that waits for a pause in the edits: a longer one the larger they are.
PAUSE_SECONDS, PAUSE_SECONDS_PER_VIDEO = 1.0, 0.002
NO_CAPTION = "This folder has no caption for that video."
RETRY_SECONDS = 10  # after the files could not be written
TO_REVIEW, IN_CONFLICT = "moments WHERE review_order NOT NULL", "videos WHERE conflicts"


class MissingError(UserError):
    pass


class Session:
    def __init__(self, index: SearchIndex, config: CommonSettings) -> None:
        self.index, self._config, self._folder = index, config, index.library.folder
        self._catalog, self._media = self._folder.catalog, Media(config.features.decode_deadline)
        self._filters = lru_cache(1)(lambda _edition: _suggested_filters(self._catalog.moments.observed_columns()))
        self._count = lru_cache(8)(self._count_rows)
        self.note = ""  # on the state of the index
        self._written_turn = 0  # the catalog's `last_due` when the files were last written
        self._saved_at = 0.0  # when the page last saved an edit

    def status(self) -> Json:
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
            "filters": self._filters(edition),
            "videos": self._count("videos", edition),
            "doubts": self._count(TO_REVIEW, edition),
            "conflicts": self._count(IN_CONFLICT, edition),
        }

    def videos(self, page: int, named: str = "") -> Json:
        if not named:
            return self._page("video", "videos", "video", page, self._preview)
        return self._page(
            "video", "videos WHERE instr(casefold(video), ?)", "video", page, self._preview, as_blob(folded(named))
        )

    def conflicts(self, page: int) -> Json:
        return self._page("video", IN_CONFLICT, "video", page, self._preview)

    def least_confident(self, page: int) -> Json:
        """List the sentences that no person has written, confirmed or rejected."""

        def item(video: bytes, record: str) -> Json:
            moment = Moment.from_record(json.loads(record))
            assert moment.sentence is not None
            return {
                "video": as_text(video),
                "sentence": moment.sentence.text,
                "timestamp": moment.timestamp,
                "key": moment.sentence.key,
                "confidence": moment.sentence.confidence,
            }

        return self._page("video, moment", TO_REVIEW, "review_order, id", page, item)

    def search(self, query: str, page: int, weak: bool = False, where: str = "") -> Json:
        self._take_edits()
        found = self.index.search(query, 4 * PAGE, where=[where] if where.strip() else [])
        hits = [hit for hit in found if weak or not hit.is_weak]
        return _paged(
            len(hits),
            page,
            lambda at: (asdict(hit) | {"still": self._is_local(hit.video)} for hit in hits[at : at + PAGE]),
        )

    def caption(self, video: str) -> Json:
        """Return all that the page shows of a video. Any row of its four tracks can be posted back as changed."""
        self._take_edits(video)
        caption = self._caption(video)
        outline = outline_of(caption)
        rows = {track: [each._asdict() for each in caption.track(track)] for track in (SENTENCES, SPEECH, SCREEN_TEXT)}
        return rows | {
            "video": video,
            "span": None if caption.duration is None else [caption.start, caption.end],
            "provenance": caption.provenance,
            PARAGRAPH: caption.track(PARAGRAPH)[0]._asdict(),
            "summary": outline.summary if outline and not caption.written_paragraph else None,
            "chapters": outline.chapters if outline else [],
            "answers": {each.key: corrected_answers(caption, each) for each in caption.rows},
            "conflicts": [[each.track, each.first.key, each.second.key] for each in caption.conflicts],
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
        with source.local_path(name) as path:
            return self._media.still(path, seconds - self._caption(video).start)

    def piece(self, video: str, number: int, kind: str) -> bytes:
        source, name = self.file(video)
        with source.local_path(name) as path:
            return self._media.piece(path, number, kind)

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
        self._media.close()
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

    def _count_rows(self, rows: str, _edition: str, *values: bytes) -> int:
        return int(self._catalog.rows(f"SELECT count(*) FROM {rows}", *values)[0][0])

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
        is_long = (caption.duration or 0) > LONG_SECONDS  # and its paragraph takes long to build
        text = caption.text if is_long else caption.paragraph
        return {"video": caption.id, "sentence": text[:PREVIEW], "duration": caption.duration}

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

    def _is_local(self, video: str) -> bool:
        """Whether a video is on this machine. A thumbnail isn't worth a download."""
        found = self.index.library.video(video)
        return found is not None and not (found.source and found.source.is_remote)


def _suggested_filters(columns: Sequence[str]) -> list[str]:
    questions = [each for each in columns if not is_computed(each)]
    usual = ["camera=still", "camera=pan", "motion>0.1", "black<0.5", "frozen<0.5"] if DUPLICATES in columns else []
    of_questions = [each + comparison for each in questions for comparison in _usual_comparisons(each)]
    return of_questions + [f"{each}>=1" for each in GROUPS if each in columns] + usual


def _usual_comparisons(question: str) -> Sequence[str]:
    by_type = {YES_OR_NO: ("=yes", "=unsure", "=no"), COUNT: ("=0", ">=1", ">=2")}
    return by_type.get(field_type(question)) or [f"={option}" for option in form_of(question).options]


def _paged(total: int, page: int, items_from: Callable[[int], Iterable[Json]]) -> Json:
    pages = max(1, -(-total // PAGE))
    page = min(max(page, 1), pages)
    return {"total": total, "page": page, "pages": pages, "items": list(items_from((page - 1) * PAGE))}
