"""`--where`: conditions on a sentence's fields, such as `length>=4 and "Is there a dog?"=yes`."""

import fnmatch
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from videoprose.common.errors import UsageError, examples
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.inputs.values import (
    COUNT,
    NUMBER,
    TEXT,
    UNSURE,
    YES,
    YES_OR_NO,
    FieldType,
    Number,
    Value,
    normalized,
)
from videoprose.pipeline.outputs.clock_conditions import CLOCK, DATE, TIME, ClockRange, can_all_hold, parse_range
from videoprose.pipeline.outputs.facts import CAMERA_NAME, CLOCK_TIME, PROBABILITY, VIDEO, Facts

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
OTHER_SPELLINGS = {"==": "=", "<>": "!=", "≠": "!=", "≥": ">=", "≤": "<="}
# In a person's own column these match every spelling of a yes or a no. Shorter ones, such as x or 1, may be categories.
YES_OR_NO_WORDS = ("yes", "no", "true", "false")

CAMERA = "camera"  # its name; or, in a folder of measured clips, also how it moves
# Every folder has these, unless a column of the same name takes the place of one. Each has the fact that it tests.
RECORDING_FIELDS = {
    VIDEO: VIDEO,
    **dict.fromkeys([CAMERA, CAMERA_NAME], CAMERA_NAME),
    **dict.fromkeys([DATE, TIME, CLOCK, CLOCK_TIME], CLOCK_TIME),
}

_QUOTES = "\"'“”‘’„"
_COMPARISON = "|".join(sorted([*COMPARISONS, *OTHER_SPELLINGS], key=len, reverse=True))
_AND = r"\s+and\s+|\s*&&\s*"
_QUOTED_VALUE = re.compile(rf"[{_QUOTES}](.*?)[{_QUOTES}](?=\s*$|{_AND})", re.I | re.S)


class UnknownFieldError(UsageError):
    """A condition names a field that the folder doesn't have."""


class Field(NamedTuple):
    type: FieldType
    is_users: bool = False  # a column that a person added, in which an empty cell is a value too


class Condition(NamedTuple):
    text: str  # as it was typed
    name: str
    comparison: str
    value: Value
    type: FieldType  # by which a sentence's own value is read
    if_absent: str | None = None  # the value of a sentence that has none. With None, no comparison holds for it
    clock_range: ClockRange | None = None  # for a condition on the clock time
    name_pattern: re.Pattern[str] | None = None  # for one on the name of the video or of its camera

    @property
    def is_of_recording(self) -> bool:
        """Whether it asks only where and when, and nothing of what a sentence says."""
        return bool(self.clock_range or self.name_pattern)

    @property
    def is_of_free_text(self) -> bool:
        """Whether it compares words in a field that may hold any."""
        if self.clock_range:
            return False
        return self.type is TEXT or (self.type is YES_OR_NO and self.if_absent is not None)

    def holds(self, facts: Facts) -> bool:
        fact = facts.get(self.name, self.if_absent)
        if fact is None:
            return False
        if self.name_pattern:
            return bool(self.name_pattern.fullmatch(str(fact))) == (self.comparison != "!=")
        try:
            if self.clock_range:
                return self.clock_range.contains(datetime.fromisoformat(str(fact))) == (self.comparison != "!=")
            value = _comparable(self.type.parse(str(fact)))
        except ValueError:  # such as a note in a column of numbers
            return self.comparison == "!=" and self.if_absent is not None
        if self.type is COUNT and value == UNSURE != self.value:
            return False  # it may be that number, or another
        return COMPARISONS[self.comparison](value, self.value)


def parse_conditions(texts: Iterable[str], fields: Mapping[str, Field], today: date | None = None) -> list[Condition]:
    """Parse each text into the conditions that it joins with `and`. `fields` are those that the folder has."""
    parser = _Parser(fields, today or date.today())
    conditions = [condition for text in texts for condition in parser.parse(text.strip())]
    daily = {each.text: each.clock_range for each in conditions if each.clock_range and each.comparison != "!="}
    daily = {text: each for text, each in daily.items() if each.is_daily}
    if daily and not can_all_hold(list(daily.values())):
        raise UsageError(
            f"No time of day meets {' and '.join(daily)}. Write a range that runs past midnight as time=22:00..06:00."
        )
    return conditions


def check_values_occur(conditions: Sequence[Condition], all_facts: Iterable[Facts]) -> None:
    """Refuse to look for a text that no sentence has. Free text has no list of values by which to catch a typo."""
    unmet = {each: set[str]() for each in conditions if each.is_of_free_text and each.comparison == "="}
    for facts in all_facts:
        if not unmet:
            return
        for condition, others in list(unmet.items()):
            if condition.holds(facts):
                del unmet[condition]
            elif condition.name in facts:
                others.add(str(facts[condition.name]))
    for condition, others in unmet.items():
        present = f"It has {examples(sorted(others), 10)}" if others else "It is empty"
        raise UsageError(f"{condition.text!r:.120} holds nowhere, since no {condition.name} has that value. {present}.")


class _Parser:
    """A question may itself hold `and` or `=`, so a name is recognised by comparing it with the folder's fields."""

    def __init__(self, fields: Mapping[str, Field], today: date) -> None:
        self._fields, self._today = fields, today
        self._names = list(dict.fromkeys([*fields, VIDEO, CAMERA, DATE, TIME, CLOCK]))
        names = sorted(dict.fromkeys([*fields, *RECORDING_FIELDS]), key=len, reverse=True)
        self._patterns = {name: _name_pattern(name) for name in names}

    def parse(self, text: str) -> list[Condition]:
        conditions, position = [], 0
        while True:
            start = position
            found = self._name_at(text, position)
            if found is None:
                name = re.split(_COMPARISON, text[position:])[0].strip()
                raise UnknownFieldError(f"Can't filter by {name!r:.80}. This folder has: {', '.join(self._names)}.")
            name, comparison, position = found
            value, position = self._value_at(text, position) if comparison else (None, position)
            conditions.append(self._condition(text[start:position].strip(), name, comparison, value))
            conjunction = re.compile(_AND, re.I).match(text, position)
            if not conjunction:
                return conditions
            position = conjunction.end()

    def _name_at(self, text: str, position: int) -> tuple[str, str, int] | None:
        """Return the field that is named here, the comparison after it if there is one, and where they end."""
        for name, pattern in self._patterns.items():
            found = pattern.match(text, position)
            if found:
                comparison = found[1] or ""
                return name, OTHER_SPELLINGS.get(comparison, comparison), found.end()
        return None

    def _value_at(self, text: str, position: int) -> tuple[str, int]:
        """Return the value that starts here, and where it ends: at its closing quote, or before the next condition."""
        quoted = _QUOTED_VALUE.match(text, position)
        if quoted:
            return quoted[1], quoted.end()
        for conjunction in re.compile(_AND, re.I).finditer(text, position):
            following = re.split(_AND, text[conjunction.end() :], flags=re.I)[0]
            if self._name_at(text, conjunction.end()) or re.search(_COMPARISON, following):
                return text[position : conjunction.start()], conjunction.start()
        return text[position:], len(text)

    def _condition(self, text: str, name: str, comparison: str, value: str | None) -> Condition:
        if self._is_of_recording(name, value):
            return self._recording_condition(text, name, comparison, value or "")
        field_type, is_users = self._fields[name]
        if_absent = "" if is_users else None
        try:
            if value is None:  # a name alone asks for yes
                comparison, value = "=", YES
                field_type = YES_OR_NO if field_type is TEXT else field_type
            elif comparison not in ("=", "!="):
                name, field_type = self._as_number(name)
            elif is_users and normalized(value) in YES_OR_NO_WORDS:
                field_type = YES_OR_NO
            elif field_type is TEXT and _is_number(value):
                field_type = NUMBER
            return Condition(text, name, comparison, _comparable(field_type.parse(value)), field_type, if_absent)
        except ValueError as error:
            example = f" Write it as in {name}>0.5." if isinstance(field_type, Number) else ""
            raise UsageError(f"Can't filter by {text!r:.120}: {error}.{example}") from error

    def _is_of_recording(self, name: str, value: str | None) -> bool:
        """Whether a name means one of `RECORDING_FIELDS`. Compared with a movement such as `pan`, `camera` doesn't."""
        if name not in self._fields:
            return True
        if name in (CAMERA_NAME, CLOCK_TIME):
            return not self._fields[name].is_users
        if name != CAMERA or self._fields[name].is_users or value is None:
            return False
        try:
            self._fields[name].type.parse(value)
        except ValueError:
            return CAMERA_NAME in self._fields
        return False

    def _recording_condition(self, text: str, name: str, comparison: str, value: str) -> Condition:
        fact, value = RECORDING_FIELDS[name], value.strip()
        try:
            if fact == CLOCK_TIME:
                clock_range = parse_range(name if name in (DATE, TIME) else CLOCK, comparison, value, self._today)
                return Condition(text, fact, comparison, value, TEXT, clock_range=clock_range)
            if comparison not in ("=", "!=") or not value:
                raise ValueError(f"compare {name} with = or != and a name, in which * stands for any text")
        except ValueError as error:
            raise UsageError(f"Can't filter by {text!r:.120}: {error}.") from error
        spellings = {value, strip_video_extension(value)} if fact == VIDEO else {value}
        pattern = re.compile("|".join(map(_wildcard_pattern, spellings)), re.I)
        return Condition(text, fact, comparison, value, TEXT, if_absent="", name_pattern=pattern)

    def _as_number(self, name: str) -> tuple[str, FieldType]:
        """Return the field that `<` or `>` compares. For a yes-or-no question, that is its probability."""
        if name + PROBABILITY in self._fields:
            name += PROBABILITY
        field_type = self._fields[name].type
        if isinstance(field_type, Number):
            return name, field_type
        if field_type in (TEXT, COUNT):
            return name, NUMBER
        raise ValueError(f"{name} has no numbers or probabilities here, so compare it with = or !=")


def _name_pattern(name: str) -> re.Pattern[str]:
    """Match the name in any letter case, in quotes or not, up to a comparison or the condition's end."""
    words = r"\s+".join(map(re.escape, (name.rstrip("?.!") or name).split()))
    end = rf"\s*({_COMPARISON})\s*|\s*$|(?={_AND})"
    return re.compile(rf"[{_QUOTES}]?{words}(?:[?.]|!(?!=))*[{_QUOTES}]?(?:{end})", re.I)


def _wildcard_pattern(name: str) -> str:
    """Return an expression for a name in which only * is special. Recorders put [ and ] in their files' names."""
    return fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", name))


def _comparable(value: Value) -> Value:
    return normalized(value) if isinstance(value, str) else value


def _is_number(text: str) -> bool:
    try:
        NUMBER.parse(text)
    except ValueError:
        return False
    return True
