"""A still camera's paragraph. The tracks say who came and when, and the model's sentences what they did."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from videoprose.common.spans import Cue, Span
from videoprose.models.objects.detections import ANIMALS, GROUPS, PEOPLE, VEHICLES
from videoprose.models.objects.tracking import SHORTEST_IDLE_SECONDS, TrackSummary, most_at_once
from videoprose.models.text.paragraphs import in_mid_sentence, plain_paragraph, player_time

NOTHING_HAPPENS = "Nothing moves, and nobody is seen."
# A detector often mistakes one kind of vehicle or animal for another, so the paragraph names only the group.
SINGULAR = {PEOPLE: "person", VEHICLES: "vehicle", ANIMALS: "animal"}
NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")


@dataclass
class Visit:
    """A span during which someone or something is there without a break."""

    start: float
    end: float
    tracks: list[TrackSummary]
    sentences: list[Cue] = field(default_factory=list)


def visits_of(tracks: Sequence[TrackSummary], video: Span) -> list[Visit]:
    """Group the tracks that overlap. Those that last all through the `video` are no visitors."""
    visits: list[Visit] = []
    for track in sorted(tracks, key=lambda track: track.start):
        if _lasts_throughout(track, video):
            continue
        if visits and track.start < visits[-1].end:
            visits[-1].end = max(visits[-1].end, track.end)
            visits[-1].tracks.append(track)
        else:
            visits.append(Visit(track.start, track.end, [track]))
    return visits


def visits_paragraph(tracks: Sequence[TrackSummary], sentences: Sequence[Cue], video: Span) -> str:
    """Write the overview, and then each visit and each other event with its times."""
    visits = visits_of(tracks, video)
    starts, ends = [each.start for each in visits], [each.end for each in visits]
    entries: list[tuple[float, str]] = []
    for sentence in sentences:
        text, start, end = sentence
        overlapping = visits[bisect_right(ends, start) : bisect_left(starts, end)]
        if overlapping:
            longest = max(overlapping, key=lambda visit: min(visit.end, end) - max(visit.start, start))
            longest.sentences.append(sentence)
        else:
            entries.append((start, f"At {player_time(start)}, {in_mid_sentence(text)}"))
    entries += [(visit.start, f"{_described(visit, video)} {plain_paragraph(visit.sentences)}") for visit in visits]
    parts = [overview(tracks, video), *(text.strip() for _, text in sorted(entries))]
    return " ".join(filter(None, parts))


def overview(tracks: Sequence[TrackSummary], video: Span) -> str:
    """Say how many visits there are, and who stays all through."""
    parts, visits = [], visits_of(tracks, video)
    if len(visits) > 1:
        visitors = {_counted(visit.tracks) for visit in visits}
        is_alike = len(visitors) == 1 and all(len(visit.tracks) == 1 for visit in visits)
        by_whom = f", by {visitors.pop()} each" if is_alike else ""
        parts.append(f"There are {_number(len(visits))} visits{by_whom}.")
    staying = [track for track in tracks if _lasts_throughout(track, video)]
    if staying:
        parts.append(f"{_counted(staying).capitalize()} {'is' if len(staying) == 1 else 'are'} there throughout.")
    return " ".join(parts)


def _described(visit: Visit, video: Span) -> str:
    start, end = player_time(visit.start), player_time(visit.end)
    if len(visit.tracks) > 1:
        return f"From {start} to {end}, up to {_counted(visit.tracks)} can be seen at once."
    (track,) = visit.tracks
    if _is_there_at_start(track, video):
        arrival = f"At the start, {_counted([track])} is there"
    elif track.entry_side:
        arrival = f"At {start}, {_counted([track])} comes in from the {track.entry_side}"
    else:
        arrival = f"At {start}, {_counted([track])} comes into view"
    if _is_there_at_end(track, video):
        return f"{arrival}, and is still there at the end."
    if track.exit_side:
        return f"{arrival}, and leaves by the {track.exit_side} at {end}."
    return f"{arrival}, and is last seen at {end}."


def _counted(tracks: Sequence[TrackSummary]) -> str:
    """Name the most of each group that are there at once: "two people and one vehicle"."""
    parts = []
    for group in GROUPS:
        count = most_at_once((track.start, track.end) for track in tracks if track.group == group)
        if count:
            parts.append(f"{_number(count)} {SINGULAR[group] if count == 1 else group}")
    return " and ".join(parts)


def _lasts_throughout(track: TrackSummary, video: Span) -> bool:
    return _is_there_at_start(track, video) and _is_there_at_end(track, video)


def _is_there_at_start(track: TrackSummary, video: Span) -> bool:
    """A short idle span isn't looked at, so a track that starts after one was not seen to arrive."""
    return track.start - video[0] < SHORTEST_IDLE_SECONDS


def _is_there_at_end(track: TrackSummary, video: Span) -> bool:
    return video[1] - track.end < SHORTEST_IDLE_SECONDS


def _number(count: int) -> str:
    return NUMBERS[count] if count < len(NUMBERS) else str(count)
