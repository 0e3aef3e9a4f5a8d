"""Which appearances are unusual for their camera, by rules that the summary states."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from videoprose.models.objects.detections import GROUPS, PEOPLE, VEHICLES
from videoprose.models.text.paragraphs import player_time
from videoprose.models.text.visits import SINGULAR
from videoprose.pipeline.summary.appearances import Appearance

FEWEST_TO_COMPARE = 5  # appearances of a group, without which nothing is usual
TIMES_THE_MEDIAN, SHORTEST_LONG_STAY = 3, 60  # the latter in seconds
RARE = 20  # one in so many
# An hour is rare only if the camera was watching then, or has had time to record then if there was anything to record.
SECONDS_WATCHED, TIME_RECORDED = 3600, timedelta(days=2)

RULE = (
    "Unusual means one of these, compared with the same camera in this period. "
    f"A long stay: a person or an animal stays for {TIMES_THE_MEDIAN} times the median, and for at least a minute. "
    f"A crowd: {TIMES_THE_MEDIAN} times the median number of people are there at once. "
    f"These two need {FEWEST_TO_COMPARE} appearances to compare with. "
    f"A rare kind: people, vehicles or animals make up at most 1 in {RARE} appearances. "
    f"A rare hour: that hour of the day and the two beside it have at most 1 in {RARE} of a kind's appearances, given "
    "an hour of counted footage in them or recordings that span two days. What the sentences say is not judged."
)


class Finding(NamedTuple):
    appearance: Appearance
    reasons: list[str]


def find_unusual(appearances: Sequence[Appearance], counted_seconds: Mapping[datetime, float]) -> list[Finding]:
    """Return one camera's unusual appearances, in order. `counted_seconds` is its tracked footage in each hour."""
    reasons: dict[int, list[str]] = {id(each): [] for each in appearances}
    for group in GROUPS:
        alike = [each for each in appearances if each.group == group]
        found = [*_long_stays(alike), *_crowds(alike), *_rare_hours(alike, counted_seconds)]
        if RARE * len(alike) <= len(appearances):
            share = f"{group} are {len(alike)} of {len(appearances)} appearances"
            found += [(each, f"a rare kind: {share}") for each in alike]
        for appearance, reason in found:
            reasons[id(appearance)].append(reason)
    return [Finding(each, reasons[id(each)]) for each in appearances if reasons[id(each)]]


def _long_stays(alike: Sequence[Appearance]) -> list[tuple[Appearance, str]]:
    if len(alike) < FEWEST_TO_COMPARE or alike[0].group == VEHICLES:  # which park
        return []
    usual, who = median(each.seconds for each in alike), SINGULAR[alike[0].group]
    return [
        (each, f"a long stay: one {who} for {player_time(each.seconds)}, where the median is {player_time(usual)}")
        for each in alike
        if each.seconds >= max(TIMES_THE_MEDIAN * usual, SHORTEST_LONG_STAY)
    ]


def _crowds(alike: Sequence[Appearance]) -> list[tuple[Appearance, str]]:
    """Find each crowd once, at the arrival that makes it largest."""
    if len(alike) < FEWEST_TO_COMPARE or alike[0].group != PEOPLE:
        return []
    gatherings: list[list[Appearance]] = []
    for each in alike:
        if each.at_once == 1 or not gatherings:
            gatherings.append([])
        gatherings[-1].append(each)
    peaks = [max(gathering, key=lambda each: each.at_once) for gathering in gatherings]
    usual = median(each.at_once for each in peaks)
    return [
        (each, f"a crowd: {each.at_once} people at once, where the median is {usual:g}")
        for each in peaks
        if each.at_once >= TIMES_THE_MEDIAN * usual
    ]


def _rare_hours(alike: Sequence[Appearance], counted_seconds: Mapping[datetime, float]) -> list[tuple[Appearance, str]]:
    timed = [(each, each.wall_time.hour) for each in alike if each.wall_time]
    watched: dict[int, float] = dict.fromkeys(range(24), 0)
    for start, seconds in counted_seconds.items():
        watched[start.hour] += seconds
    is_long = bool(counted_seconds) and max(counted_seconds) - min(counted_seconds) >= TIME_RECORDED
    by_hour, found = Counter(hour for _, hour in timed), []
    for each, hour in timed:
        around = [(hour + step) % 24 for step in (-1, 0, 1)]
        count = sum(by_hour[other] for other in around)
        if RARE * count <= len(timed) and (is_long or sum(watched[other] for other in around) >= SECONDS_WATCHED):
            hours = f"{around[0]:02d}:00 to {(hour + 2) % 24:02d}:00"
            found.append((each, f"a rare hour: {hours} has {count} of {len(timed)} appearances of {each.group}"))
    return found
