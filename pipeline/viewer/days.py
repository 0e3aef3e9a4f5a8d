"""A day's timeline. Its times are seconds since that day's midnight, on the cameras' wall clocks."""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from videoprose.common.errors import UserError
from videoprose.common.spans import Span
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.database import as_blob
from videoprose.pipeline.outputs.moments import Moment
from videoprose.pipeline.viewer.pages import Json

HOUR, DAY = 3600, 86_400
RESOLUTION = 2000  # gaps that are shorter than this share of the timeline can't be seen, and are closed


class Recording(NamedTuple):
    video: str
    camera: str
    start: float  # below 0 if it began on an earlier day
    end: float


class Day:
    def __init__(self, catalog: Catalog, wanted: str, hour: int | None) -> None:
        """`wanted` is a date such as 2026-12-30, or empty for the latest day that has recordings."""
        self._catalog, self._days = catalog, list(catalog.moments.days())
        try:
            self._date = date.fromisoformat(wanted or max(self._days, default=catalog.moments.today().isoformat()))
        except ValueError as error:
            raise UserError(f"{wanted!r:.40} is not a date. Write it as 2026-12-30.") from error
        self._span = (0, DAY) if hour is None else (hour * HOUR, (hour + 1) * HOUR)
        self.recordings = [each for each in self._recordings_nearby() if self._is_shown((each.start, each.end))]

    def timeline(self) -> Json:
        by_camera = defaultdict(list)
        for recording in self.recordings:
            by_camera[recording.camera].append(recording)
        day = self._date.isoformat()
        return {
            "day": day,
            "earlier": max((each for each in self._days if each < day), default=None),
            "later": min((each for each in self._days if each > day), default=None),
            "cameras": [self._camera(name, by_camera[name]) for name in sorted(by_camera)],
        }

    def _recordings_nearby(self) -> Iterable[Recording]:
        """Yield the recordings that start on this day or on the one before, from which they may run on."""
        midnight = datetime.combine(self._date, time())
        day_before = self._date - timedelta(days=1) if self._date > date.min else None
        for day in filter(None, (day_before, self._date)):
            for each in self._catalog.moments.recordings_on(day.isoformat()):
                start = (datetime.fromisoformat(each.start).replace(tzinfo=None) - midnight).total_seconds()
                yield Recording(each.video, each.camera, start, start + (each.duration or 0))

    def _camera(self, name: str, recordings: list[Recording]) -> Json:
        listed, events = [], []
        for video, _, start, end in recordings:
            blank = self._catalog.blank(video)
            first_time = blank.start if blank else 0  # on a player's clock
            listed.append({"id": json.dumps([video]), "video": video, "start": start, "end": end, "time": first_time})
            shift = start - first_time
            events += [(begin + shift, finish + shift) for begin, finish in self._sentence_spans(video)]
        return {"camera": name, "recordings": listed, "events": self._joined(filter(self._is_shown, events))}

    def _sentence_spans(self, video: str) -> Iterable[Span]:
        query = "SELECT moment FROM moments WHERE video = ? AND key NOT NULL"
        for (record,) in self._catalog.rows(query, as_blob(video)):
            moment = Moment.from_record(json.loads(record))
            if moment.timestamp and moment.sentence and not moment.sentence.rejected:
                yield moment.timestamp

    def _is_shown(self, span: Span) -> bool:
        return span[0] < self._span[1] and span[1] > self._span[0]

    def _joined(self, spans: Iterable[Span]) -> list[Span]:
        shortest_gap = (self._span[1] - self._span[0]) / RESOLUTION
        joined: list[Span] = []
        for start, end in sorted(spans):
            if joined and start - joined[-1][1] < shortest_gap:
                joined[-1] = joined[-1][0], max(joined[-1][1], end)
            else:
                joined.append((start, end))
        return joined
