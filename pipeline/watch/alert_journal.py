"""The journal of alerts: each alert, who has yet to be told of it, and what decides whether the next one is raised.

alert/ID              the alert
delivery/ID/KIND      whether it is still owed to the webhook or to the command. Their addresses are never stored
spans/DIGEST          for a condition and a video: the spans that met it, and what became of each
history/DIGEST        for a condition and a camera: the times of its latest alerts, for the cooldown
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import check_format_version
from videoprose.common.files import digest
from videoprose.pipeline.engine.indexed_journal import IndexedJournal
from videoprose.pipeline.engine.journal import Record

FORMAT_VERSION = 1
FILE = "alerts.jsonl"


class JudgedSpan(NamedTuple):
    """A span of a video that met a condition."""

    start: float
    end: float
    outcome: str  # see alerts.py


class AlertJournal:
    def __init__(self, folder: Path, destinations: Sequence[str]) -> None:
        """`destinations` are the kinds to which new alerts are owed."""
        self._journal, self._destinations = IndexedJournal(folder / FILE), destinations
        version = self._journal.records.get("format", {}).get("format_version")
        if version is None:
            self._journal.add({"format": {"format_version": FORMAT_VERSION}})
        else:
            check_format_version(version, FORMAT_VERSION, folder / FILE)

    def alert(self, alert_id: str) -> Record:
        return self._journal.records[f"alert/{alert_id}"]

    def spans(self, about: object) -> list[JudgedSpan]:
        return [JudgedSpan(*each) for each in self._journal.records.get(f"spans/{digest(about)}", {}).get("spans", ())]

    def history(self, about: object) -> Record:
        return self._journal.records.get(f"history/{digest(about)}", {"alerts": [], "open_ends": []})

    def record(
        self, alerts: Sequence[Record], of_video: object, span: JudgedSpan, of_camera: object, history: Record
    ) -> list[Record]:
        """Store what became of a span, and wait until it is on the disk. Returns the alerts that are new.

        The lines are in such an order that a kill between any two loses no alert and repeats none.
        """
        new = [each for each in alerts if f"alert/{each['id']}" not in self._journal.records]
        records: dict[str, Record] = {}
        for alert in new:
            records |= {f"delivery/{alert['id']}/{kind}": {"owed_to": kind} for kind in self._destinations}
            records[f"alert/{alert['id']}"] = alert
        if history != self.history(of_camera):
            records[f"history/{digest(of_camera)}"] = history
        spans = self.spans(of_video)
        if spans and spans[-1].outcome == span.outcome and spans[-1].start <= span.start <= spans[-1].end:
            span = span._replace(start=spans[-1].start, end=max(span.end, spans.pop().end))
        records[f"spans/{digest(of_video)}"] = {"spans": [*spans, span]}
        self._journal.add(records, is_precious=bool(new))
        return new

    def owed_to(self, kind: str) -> list[str]:
        """Return the ids of the alerts that have yet to reach this kind of destination, the oldest first."""
        ids = (key.split("/")[1] for key in self._journal.keys_where(_owed_to, kind))
        return [each for each in ids if f"alert/{each}" in self._journal.records]

    def mark_delivered(self, alert_id: str, kind: str) -> None:
        self._journal.add({f"delivery/{alert_id}/{kind}": {}})


def _owed_to(record: Record) -> str | None:
    return record.get("owed_to")
