"""Counting people, vehicles, animals and events in a period. `pipeline summary` and the assistant's tools share it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from videoprose.common.errors import UserError, examples
from videoprose.common.spans import Span
from videoprose.common.wording import plural
from videoprose.models.objects.detections import GROUPS
from videoprose.models.objects.tracking import TrackSummary
from videoprose.pipeline.engine.failures import read_reasons
from videoprose.pipeline.engine.stage import FAILURES
from videoprose.pipeline.inputs.clock import METADATA, zone_named
from videoprose.pipeline.outputs.caption import Caption, overlap_seconds
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.summary import unusual
from videoprose.pipeline.summary.appearances import (
    LONGEST_BREAK,
    Appearance,
    AppearanceFinder,
    follows_on,
    is_parked,
    seconds_between,
)
from videoprose.pipeline.summary.period import Footage, Period, hour_of

BUSIEST_HOURS, LATEST_APPEARANCES = 3, 4
WHAT_IS_COUNTED = (
    "People, vehicles and animals are appearances, from an object detector's tracks, and not distinct individuals: "
    "someone who leaves and comes back is counted again. A part of a person, such as a hand, counts as a person, and "
    "two hands may count as two. A vehicle that is in view all through a recording is parked, and is not counted. "
    "Events are sentences, without the rejected ones. Each is counted where it starts. "
    "Nothing is known of a time that has no footage."
)


@dataclass
class Counts:
    """Of an hour, or of the whole period."""

    footage_seconds: float = 0
    counted_seconds: float = 0  # of that footage, the part that has tracks
    by_group: Counter[str] = field(default_factory=Counter)  # of appearances
    events: int = 0

    def of(self, group: str) -> int | None:
        """Return a group's appearances, or None if no footage was counted."""
        return self.by_group[group] if self.counted_seconds else None

    def as_json(self) -> dict[str, Any]:
        seconds = {"footage_seconds": round(self.footage_seconds, 1), "counted_seconds": round(self.counted_seconds, 1)}
        return {**seconds, **{group: self.of(group) for group in GROUPS}, "events": self.events}


class Sighting(NamedTuple):
    """An appearance as it is shown to a reader."""

    video: str
    timestamp: Span
    clock_time: str
    sentence: str  # that overlaps it most, or "" if there is none
    reason: str  # why it is unusual, or else what the detector took it for


@dataclass
class CameraSummary:
    camera: str  # "" for the videos whose camera isn't known
    recordings: int = 0
    recordings_not_counted: int = 0  # those that have no tracks
    recordings_untimed: int = 0  # those that have no clock time
    parked_vehicles: int = 0  # the most in one recording
    total: Counts = field(default_factory=Counts)
    hours: dict[datetime, Counts] = field(default_factory=dict)  # only those that have footage
    appearances: list[Appearance] = field(default_factory=list)
    unusual: list[Sighting] = field(default_factory=list)
    latest: list[Sighting] = field(default_factory=list)  # by whose frames a reader can check what was counted
    already_in_view: list[Appearance] = field(default_factory=list)  # seen in the period, but came before it

    @property
    def busiest_hours(self) -> list[datetime]:
        """The hours with the most appearances, the busiest first."""
        busy = (hour for hour in sorted(self.hours) if self.hours[hour].by_group.total())
        return sorted(busy, key=lambda hour: -self.hours[hour].by_group.total())[:BUSIEST_HOURS]

    def as_json(self) -> dict[str, Any]:
        hours = {hour: {"hour": hour.isoformat(), **self.hours[hour].as_json()} for hour in sorted(self.hours)}
        return {
            "camera": self.camera,
            "recordings": self.recordings,
            "recordings_not_counted": self.recordings_not_counted,
            **self.total.as_json(),
            "parked_vehicles": self.parked_vehicles if self.total.counted_seconds else None,
            "busiest_hours": [hours[hour] for hour in self.busiest_hours],
            "unusual": [each._asdict() for each in self.unusual],
            "hours": list(hours.values()),
        }

    def counts_at(self, time: datetime | None) -> Iterator[Counts]:
        """Yield the counts to which something at this time adds."""
        yield self.total
        if time:
            yield self.hours.setdefault(hour_of(time), Counts())


@dataclass
class Summary:
    where: Sequence[str]
    cameras: list[CameraSummary] = field(default_factory=list)
    sources: Counter[str] = field(default_factory=Counter)  # of the recordings' clock times
    # The videos that the notes name.
    failed: list[str] = field(default_factory=list)  # of the whole folder, since their times aren't known
    untracked: list[str] = field(default_factory=list)
    untimed: list[str] = field(default_factory=list)  # in the totals, but in no hour
    left_out: list[str] = field(default_factory=list)  # without a time, where the period asks for one
    doubted: list[str] = field(default_factory=list)
    overlapping: list[str] = field(default_factory=list)

    @property
    def appearances(self) -> list[Appearance]:
        """Those that are counted, by camera and time."""
        return [each for camera in self.cameras for each in camera.appearances]

    @property
    def notes(self) -> list[str]:
        """What a reader must know to use the figures: first what is missing or doubtful, and then what they mean."""
        about = (
            (self.untracked, "Not counted, because no still camera was recognised (--zones forces tracking)"),
            (self.left_out, "Left out, for lack of a clock time"),
            (self.untimed, "Without a clock time, so counted in the totals but not by the hour"),
            (self.doubted, "With a doubtful clock time, for which see clock_source in captions.csv"),
            (self.overlapping, "Overlapping another of the same camera, so that something may be counted twice"),
        )
        notes = [
            f"{what}: {plural(len(videos), 'recording')} ({examples(videos)})." for videos, what in about if videos
        ]
        if self.failed:
            notes.insert(0, failure_note(self.failed))
        earlier = [each for camera in self.cameras for each in camera.already_in_view]
        if earlier:
            seen = examples(f"{each.label} in {each.video}" for each in earlier)
            notes.append(
                "Already in view before the period, or parked earlier, and so not counted: "
                f"{plural(len(earlier), 'appearance')} ({seen})."
            )
        if self.sources:
            sources = ", ".join(f"{count:,} from the file's {name}" for name, count in sorted(self.sources.items()))
            notes.append(f"Clock times: {sources}.")
        return [*notes, WHAT_IS_COUNTED, unusual.RULE]

    def as_json(self) -> dict[str, Any]:
        return {"where": list(self.where), "cameras": [each.as_json() for each in self.cameras], "notes": self.notes}


def summarize(folder: CaptionFolder, where: Sequence[str] = ()) -> Summary:
    """Count what each camera recorded where these conditions on video, camera, date, time and clock hold."""
    catalog = folder.catalog
    period, summary = Period(catalog.conditions(where)), Summary(where, failed=failed_videos(folder))
    by_camera = defaultdict(list)
    for blank in filter(period.has_video, catalog.moments.recordings()):
        by_camera[blank.camera].append(blank)
    for name in sorted(by_camera, key=lambda name: (not name, name.casefold())):
        with catalog.connected():
            camera = _summarize_camera(catalog, period, sorted(by_camera[name], key=_order), summary)
        if camera.recordings or name:  # a camera that recorded nothing is worth a line
            summary.cameras.append(camera)
    return summary


def failed_videos(folder: CaptionFolder) -> list[str]:
    """List the videos that got no caption, or only part of one."""
    with suppress(UserError, ValueError, KeyError):  # there is no such list, or it is damaged
        return list(read_reasons(folder.path / FAILURES))
    return []


def failure_note(failed: Sequence[str]) -> str:
    return (
        f"{plural(len(failed), 'video')} in the folder failed, and may be missing from the results "
        f"({examples(failed)}). {FAILURES} says why."
    )


def _summarize_camera(catalog: Catalog, period: Period, blanks: Sequence[Caption], summary: Summary) -> CameraSummary:
    """Count one camera's recordings. `blanks` have only their times, so that most of a large folder is never read."""
    camera, finder = CameraSummary(blanks[0].camera), AppearanceFinder()
    seen: dict[int, Appearance] = {}  # in the period, by identity
    footage = [list(period.footage(each)) for each in blanks]
    for at, blank in enumerate(blanks):
        if not footage[at] and not blank.clock_start:
            summary.left_out.append(blank.id)
        # The recording before the period tells who was already there.
        leads_in = at + 1 < len(blanks) and footage[at + 1] and follows_on(blank, blanks[at + 1])
        caption = catalog.corrected(blank.id) if footage[at] or leads_in else None
        if caption is None:
            continue
        appearances = finder.add(caption)
        if footage[at]:
            _add_recording(camera, caption, footage[at], period)
            _add_appearances(camera, [each for each in appearances if period.has_time(caption, each.start)])
            _note_recording(summary, caption, blanks[at - 1] if at else None)
            for track, appearance in finder.tracks:
                if _is_during(track, caption, footage[at]) and not is_parked(track, caption):
                    seen[id(appearance)] = appearance
    counted = set(map(id, camera.appearances))
    camera.already_in_view = [each for identity, each in seen.items() if identity not in counted]
    counted_seconds = {hour: each.counted_seconds for hour, each in camera.hours.items() if each.counted_seconds}
    findings = unusual.find_unusual(camera.appearances, counted_seconds)
    camera.unusual = [_sighting(catalog, each.appearance, "; ".join(each.reasons)) for each in findings]
    camera.latest = [_sighting(catalog, each, each.label) for each in camera.appearances[-LATEST_APPEARANCES:]]
    return camera


def _is_during(track: TrackSummary, caption: Caption, footage: Sequence[Footage]) -> bool:
    span = (track.start - caption.start, track.end - caption.start)
    return any(overlap_seconds(span, (part.start, part.start + part.seconds)) > 0 for part in footage)


def _add_recording(camera: CameraSummary, caption: Caption, footage: Sequence[Footage], period: Period) -> None:
    is_tracked = caption.object_tracks is not None
    camera.recordings += 1
    camera.recordings_not_counted += not is_tracked
    camera.recordings_untimed += caption.clock_start is None
    parked = sum(is_parked(track, caption) for track in caption.object_tracks or ())
    camera.parked_vehicles = max(camera.parked_vehicles, parked)
    for hour, _, seconds in footage:
        for counts in camera.counts_at(hour):
            counts.footage_seconds += seconds
            if is_tracked:
                counts.counted_seconds += seconds
    for sentence in caption.timed_sentences:
        if period.has_time(caption, sentence.start):
            for counts in camera.counts_at(caption.clock_time(sentence.start)):
                counts.events += 1


def _add_appearances(camera: CameraSummary, appearances: Sequence[Appearance]) -> None:
    camera.appearances += appearances
    for appearance in appearances:
        for counts in camera.counts_at(appearance.wall_time):
            counts.by_group[appearance.group] += 1


def _note_recording(summary: Summary, caption: Caption, previous: Caption | None) -> None:
    if caption.object_tracks is None:
        summary.untracked.append(caption.id)
    if caption.clock_start is None:
        summary.untimed.append(caption.id)
        return
    summary.sources["metadata" if caption.clock_start.source == METADATA else "name"] += 1
    if caption.clock_start.note:
        summary.doubted.append(caption.id)
    gap = seconds_between(previous, caption) if previous else None
    if gap is not None and gap < -LONGEST_BREAK:
        summary.overlapping.append(caption.id)


def _sighting(catalog: Catalog, appearance: Appearance, reason: str) -> Sighting:
    span, caption = (appearance.start, appearance.end), catalog.corrected(appearance.video)
    during = [each for each in (caption.timed_sentences if caption else ()) if overlap_seconds(each.span, span) > 0]
    text = max(during, key=lambda each: overlap_seconds(each.span, span)).text if during else ""
    return Sighting(appearance.video, span, appearance.clock_time, text, reason)


def _order(blank: Caption) -> tuple[float, str]:
    """Sort by the start. A time without an offset is taken to be in the camera's zone, or else in this machine's."""
    start = blank.clock_start
    if start is None:
        return 0, blank.id
    time = datetime.fromisoformat(start.time)
    if start.zone and not time.tzinfo:
        time = time.replace(tzinfo=zone_named(start.zone))
    return time.timestamp(), blank.id
