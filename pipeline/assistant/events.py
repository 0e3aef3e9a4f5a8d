"""The sentences that meet some conditions, and those of which it can't be told."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from videoprose.common.wording import plural
from videoprose.pipeline.assistant.overview import NO_FOOTAGE, folder_notes, local_now
from videoprose.pipeline.inputs.values import REJECTED, UNSURE
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.database import as_text
from videoprose.pipeline.outputs.facts import CAMERA_NAME, CLOCK_TIME, Facts
from videoprose.pipeline.queries.records import Event, Record
from videoprose.pipeline.summary.period import Period

Grouping = Literal["camera", "date", "hour", "video"]
UNKNOWN = "unknown"  # the group of a sentence without a camera or a clock time
DATE_LENGTH, HOUR_LENGTH, WALL_TIME_LENGTH = 10, 13, 19  # of an ISO 8601 time


class LeftOut(Record):
    """Sentences that are not counted, though they fail no condition."""

    unsure: int = 0
    """The model could not tell. To list them, ask for the answer `unsure`."""
    unanswered: int = 0
    """They have no value for a field that a condition names, as when their video wasn't asked that question."""
    without_clock_time: int = 0
    """Their videos have no clock time, so they may or may not lie in the period."""
    rejected: int = 0
    """A person found them wrong."""


class Match(NamedTuple):
    video: str
    key: str
    start: float
    camera: str
    clock_time: str

    def group(self, grouping: Grouping) -> str:
        hour = self.clock_time and f"{self.clock_time[:HOUR_LENGTH]}:00"
        names = {"camera": self.camera, "date": self.clock_time[:DATE_LENGTH], "hour": hour, "video": self.video}
        return names[grouping] or UNKNOWN


class Coverage(Record):
    now: str
    """The date and the time, by which `today` was understood."""
    footage_seconds: float
    """How much the cameras recorded in the period. Nothing is known of the rest of it."""
    left_out: LeftOut
    """What `total` lacks."""
    notes: list[str]
    """What was not covered."""


def select_events(folder: CaptionFolder, where: Sequence[str]) -> tuple[list[Match], Coverage]:
    """Return the sentences that meet the conditions, by clock time and then by video, and what they don't cover."""
    catalog, conditions = folder.catalog, folder.catalog.conditions(where)
    matches, left_out, unsure_matches = [], Counter[str](), 0
    for match, facts in _sentences(catalog):
        doubts = [_doubt(each, facts) for each in conditions if not each.holds(facts)]
        if None in doubts:
            continue
        if facts["checked"] == REJECTED:
            left_out["rejected"] += not doubts
        elif doubts:
            left_out[min(filter(None, doubts), key=["without_clock_time", "unanswered", "unsure"].index)] += 1
        else:
            matches.append(match)
            unsure_matches += any(each.comparison == "!=" and facts.get(each.name) == UNSURE for each in conditions)
    matches.sort(key=lambda each: (not each.clock_time, each.clock_time[:WALL_TIME_LENGTH], each.video, each.start))

    footage_seconds = _footage_seconds(catalog, conditions)
    notes = folder_notes(folder) if footage_seconds or matches else [NO_FOOTAGE, *folder_notes(folder)]
    undecided = left_out.total() - left_out["rejected"]
    if undecided:
        notes.append(f"{plural(undecided, 'more sentence')} may meet the conditions: see `left_out`, and say so.")
    if unsure_matches:
        notes.append(f"{plural(unsure_matches, 'match meets', 'matches meet')} a != only with the answer `unsure`.")
    now = local_now(catalog).isoformat(timespec="seconds")
    return matches, Coverage(now=now, footage_seconds=footage_seconds, left_out=LeftOut(**left_out), notes=notes)


def coverage_notes(catalog: Catalog, conditions: Sequence[Condition]) -> list[str]:
    """Return how much footage a search within a period had."""
    if not any(each.clock_range for each in conditions):
        return []
    seconds = _footage_seconds(catalog, conditions)
    return [f"The period has {seconds:,.0f} s of footage. Nothing is known of the rest." if seconds else NO_FOOTAGE]


def events_of(catalog: Catalog, matches: Sequence[Match]) -> list[Event]:
    """Return the matches' records. One that has been removed meanwhile is left out."""
    with catalog.connected():
        captions = filter(None, map(catalog.corrected, {match.video for match in matches}))
        rows = {(caption.id, each.key): (caption, each) for caption in captions for each in caption.timed_sentences}
    return [Event.of(*rows[match.video, match.key]) for match in matches if (match.video, match.key) in rows]


def _footage_seconds(catalog: Catalog, conditions: Sequence[Condition]) -> float:
    period = Period([each for each in conditions if each.is_of_recording])
    recordings = filter(period.has_video, catalog.moments.recordings())
    return round(sum(part.seconds for recording in recordings for part in period.footage(recording)), 1)


def _sentences(catalog: Catalog) -> Iterator[tuple[Match, Facts]]:
    query = """SELECT id, video, key, json_extract(moment, '$[1][1]'), facts FROM moments
        WHERE facts NOT NULL AND id > ? ORDER BY 1"""
    for batch in catalog.paged(query, 0):
        for _, video, key, start, record in batch:
            facts = json.loads(record)
            yield Match(as_text(video), key, start, facts.get(CAMERA_NAME, ""), facts.get(CLOCK_TIME, "")), facts


def _doubt(condition: Condition, facts: Facts) -> str | None:
    """Return why a condition that doesn't hold may yet be true, as a field of `LeftOut`. None if it is false."""
    fact = facts.get(condition.name, condition.if_absent)
    if fact is None and condition.name == CAMERA_NAME:
        return None
    if fact is None:
        return "without_clock_time" if condition.clock_range else "unanswered"
    return "unsure" if fact == UNSURE else None
