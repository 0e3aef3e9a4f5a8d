"""The page's lists: videos, sentences to review, conflicts, a day's recordings, and hits."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache

from videoprose.common.spans import Span
from videoprose.common.video_names import VIDEO_EXTENSIONS
from videoprose.models.text.chapters import LONG_SECONDS
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.database import as_blob, as_text, folded
from videoprose.pipeline.outputs.moments import Moment
from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.search.matches import Matches
from videoprose.pipeline.viewer.days import Day
from videoprose.pipeline.viewer.highlights import matched_parts
from videoprose.pipeline.viewer.pages import PAGE, Json, paged

PREVIEW = 200  # characters of a paragraph
TO_REVIEW, IN_CONFLICT = "moments WHERE review_order NOT NULL", "videos WHERE conflicts"
NAMED = "videos WHERE instr(casefold(video), ?) OR substr(casefold(video), -?) = ?"


class Lists:
    """Each item has an `id`, by which the page knows it again, and the time of its thumbnail as `still`."""

    def __init__(self, index: SearchIndex) -> None:
        self._index, self._catalog = index, index.library.folder.catalog
        self._count = lru_cache(8)(self._count_rows)
        self._matches = lru_cache(2)(self._find_matches)

    def totals(self) -> dict[str, int]:
        rows = {"videos": "videos", "doubts": TO_REVIEW, "conflicts": IN_CONFLICT}
        edition = self._catalog.edition
        return {name: self._count(each, edition) for name, each in rows.items()}

    def videos(self, page: int, named: str = "") -> Json:
        """List the videos whose ids hold `named`, whatever its case and accents. It may end in a file's extension."""
        wanted = folded(named.strip())
        if not wanted:
            return self._page("video", "videos", "video", page, self._video_item)
        stem = as_blob(_without_extension(wanted))
        return self._page("video", NAMED, "video", page, self._video_item, as_blob(wanted), len(stem), stem)

    def conflicts(self, page: int) -> Json:
        return self._page("video", IN_CONFLICT, "video", page, self._video_item)

    def least_confident(self, page: int) -> Json:
        """List the sentences that no person has written, confirmed or rejected."""
        return self._page("video, moment", TO_REVIEW, "review_order, id", page, self._sentence_item)

    def day(self, page: int, date: str = "", hour: int | None = None) -> Json:
        """List the recordings of a day or of one of its hours, with their timeline. By default it is the latest day."""
        with self._catalog.connected():
            day = Day(self._catalog, date, hour)
            videos = [as_blob(each.video) for each in day.recordings]
            listed = paged(len(videos), page, lambda first: map(self._video_item, videos[first : first + PAGE]))
            return listed | day.timeline()

    def search(
        self, page: int, query: str, where: Sequence[str] = (), weak: bool = False, picture: bytes | None = None
    ) -> Json:
        """List the moments that match a query or a picture, and meet the conditions."""
        picture_count = len(self._index.pictures) if self._index.has_pictures() else 0
        matches = self._matches(query, tuple(where), weak, picture, self._catalog.edition, picture_count)

        def items_from(first: int) -> list[Json]:
            return [self._hit_item(moment, hit, query) for moment, hit in matches.hits(first, PAGE).items()]

        with self._catalog.connected():
            listed = paged(len(matches), page, items_from)
        return listed | {"mayBeWeak": bool(picture_count and (picture or query.strip()))}

    def _find_matches(
        self, query: str, where: Sequence[str], weak: bool, picture: bytes | None, *_versions: object
    ) -> Matches:
        """Rank the matches. The last arguments only key the cache of the result."""
        if picture is not None:
            return self._index.matches_of_picture(picture, where, weak)
        return self._index.matches(query, where, weak)

    def _count_rows(self, rows: str, _edition: str, *values: bytes | int) -> int:
        return int(self._catalog.rows(f"SELECT count(*) FROM {rows}", *values)[0][0])

    def _page(
        self, columns: str, rows: str, order: str, page: int, item: Callable[..., Json], *values: bytes | int
    ) -> Json:
        query = f"SELECT {columns} FROM {rows} ORDER BY {order} LIMIT {PAGE} OFFSET ?"
        total = self._count(rows, self._catalog.edition, *values)
        with self._catalog.connected():
            return paged(total, page, lambda first: (item(*row) for row in self._catalog.rows(query, *values, first)))

    def _video_item(self, video: bytes) -> Json:
        caption = self._catalog.corrected(as_text(video)) or Caption(as_text(video))
        is_long = (caption.duration or 0) > LONG_SECONDS  # and its paragraph takes long to build
        text = caption.text if is_long else caption.paragraph
        first_span = caption.rows[0].span if caption.rows else (caption.start, caption.end)
        return {
            "id": json.dumps([caption.id]),
            "video": caption.id,
            "sentence": text[:PREVIEW],
            "duration": caption.duration,
            "recorded": caption.clock_text(caption.start),
            "still": self._still_time(caption.id, first_span if caption.duration else None),
        }

    def _sentence_item(self, blob: bytes, record: str) -> Json:
        video, moment = as_text(blob), Moment.from_record(json.loads(record))
        assert moment.sentence is not None
        return {
            "id": json.dumps([video, moment.sentence.key]),
            "video": video,
            "key": moment.sentence.key,
            "sentence": moment.sentence.text,
            "timestamp": moment.timestamp,
            "confidence": moment.sentence.confidence,
            "still": self._still_time(video, moment.timestamp),
        }

    def _hit_item(self, moment: int, hit: Hit, query: str) -> Json:
        found = self._catalog.rows("SELECT key FROM moments WHERE id = ?", moment)
        key = found[0][0] if found else None  # speech or on-screen text that no sentence covers has none
        matched = matched_parts(query, hit)
        is_only_a_cue = key is None and bool(matched.keys() - {"sentence"})  # which is then shown once, as a cue
        return {
            "id": json.dumps([hit.video, key or [hit.timestamp, hit.sentence[:PREVIEW]]]),
            "video": hit.video,
            "key": key,
            "sentence": "" if is_only_a_cue else hit.sentence,
            "timestamp": hit.timestamp,
            "recorded": hit.clock_time,
            "isWeak": hit.is_weak,
            "matched": matched,
            "still": self._still_time(hit.video, hit.timestamp),
        }

    def _still_time(self, video: str, span: Span | None) -> float | None:
        """Return the middle of a span, if its video is on this machine. A thumbnail isn't worth a download."""
        found = self._index.library.video(video) if span else None
        if span is None or found is None or (found.source and found.source.is_remote):
            return None
        return round(sum(span) / 2, 3)


def _without_extension(name: str) -> str:
    """Remove a video file's extension, or as much of one as has been typed."""
    stem, _, typed = name.rpartition(".")
    is_extension = any(extension.startswith(typed) for extension in VIDEO_EXTENSIONS)
    return stem if stem and is_extension else name
