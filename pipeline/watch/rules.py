"""An alert's condition: whether these settings can ever meet it, and whether a sentence does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from videoprose.common.errors import UsageError, examples
from videoprose.models.fields import UserField
from videoprose.models.objects.detections import GROUPS
from videoprose.models.objects.findings import SECONDS_IN
from videoprose.models.pretrained.question_forms import form_of
from videoprose.pipeline.families import load_family
from videoprose.pipeline.inputs.values import COUNT, NO, SECONDS, UNSURE, YES, OneOf, Value
from videoprose.pipeline.inputs.zones import read_zones
from videoprose.pipeline.ops import objects
from videoprose.pipeline.outputs.conditions import Condition, Field, UnknownFieldError, parse_conditions
from videoprose.pipeline.outputs.facts import MEASURES, PROBABILITY, SOURCE_MEASURES, Facts, field_type
from videoprose.pipeline.settings.tree import Config

Verdict = Literal["met", "unsure", "not met"]

WHERE_FIELDS_COME_FROM = (
    'A question needs --ask as well, as in --ask "Is there a dog?" --alert "Is there a dog?=yes". People, vehicles and '
    "animals need --objects, and the seconds in a zone need --zones."
)


class AlertRule(NamedTuple):
    text: str  # as it was typed
    fields: Mapping[str, Field]

    @classmethod
    def parse(cls, text: str, config: Config) -> "AlertRule":
        """Raises UsageError for a condition that is mistyped, or that no sentence can meet under these settings."""
        rule = cls(" ".join(text.split()), _fields_under(config))
        try:
            conditions = rule.conditions()
        except UsageError as error:
            hint = f" {WHERE_FIELDS_COME_FROM}" if isinstance(error, UnknownFieldError) else ""
            raise UsageError(f"--alert {rule.text!r:.120} can't be used. {error}{hint}") from error
        for name in dict.fromkeys(each.name for each in conditions):
            problem = _why_never([each for each in conditions if each.name == name], config)
            if problem:
                raise UsageError(f"--alert {rule.text!r:.120} can never be true: {problem}.")
        return rule

    def conditions(self) -> list[Condition]:
        """Parse it anew, since `date=today` must keep up with the days."""
        return parse_conditions([self.text], self.fields)

    def labels(self) -> list[str]:
        """Return the detector's labels of what the condition counts, or all of them if it counts nothing."""
        counted = [each.name for each in self.conditions() if each.name in GROUPS]
        return [label for group in counted or GROUPS for label in GROUPS[group]]


def judge(conditions: Sequence[Condition], facts: Facts) -> Verdict:
    """An answer of unsure neither meets a condition nor fails it, unless the condition asks for unsure."""
    in_doubt = [each for each in conditions if facts.get(each.name) == UNSURE != each.value]
    if not all(each.holds(facts) for each in conditions if each not in in_doubt):
        return "not met"
    return "unsure" if in_doubt else "met"


def _fields_under(config: Config) -> dict[str, Field]:
    """Return the fields that every new sentence gets."""
    names, backend = ["length", "confidence"], load_family(config, None).backend
    if backend:
        names += [*config.questions, *(UserField.parse(each).name for each in config.fields)]
        names += [each + PROBABILITY for each in config.questions if form_of(each).kind == "yes or no"]
    if objects.is_asked_for(config, backend):
        zones = read_zones(config.objects.zones, config.encoding) if config.objects.zones else []
        names += [*GROUPS, *(SECONDS_IN + zone.name for zone in zones)]
    if config.segments.are_given:
        names += [*MEASURES, *SOURCE_MEASURES]
    return {name: Field(field_type(name)) for name in names}


def _why_never(conditions: Sequence[Condition], config: Config) -> str | None:
    """Return why no value of one field meets all of these conditions on it, or None if one does."""
    name = conditions[0].name
    if conditions[0].clock_range:
        ranges = (each.clock_range for each in conditions if each.clock_range and each.comparison != "!=")
        dated = [each for each in ranges if not each.is_daily]  # the parser has checked the times of day
        is_empty = dated and max(each.start for each in dated) >= min(each.end for each in dated)
        return "its dates exclude each other" if is_empty else None
    if conditions[0].name_pattern:
        wanted = {str(each.value).casefold() for each in conditions if each.comparison == "="}
        return (
            "a video has only one name and one camera"
            if len({each for each in wanted if "*" not in each}) > 1
            else None
        )
    choices = _choices_of(name, config)
    for value in [*choices, UNSURE] if choices else _values_near(conditions):
        if all(each.holds({name: value}) for each in conditions):
            return None
    if choices:
        return f"{name} is one of {examples([*choices, UNSURE], 10)}"
    return f"no value of {name} meets {' and '.join(each.text for each in conditions)}"


def _choices_of(name: str, config: Config) -> Sequence[str]:
    """Return the answers that a question or a field can get, or none if they are not from a list."""
    for field in map(UserField.parse, config.fields):
        if field.name == name:
            return field.choices
    if name not in config.questions:
        return ()
    return (YES, NO) if form_of(name).kind == "yes or no" else form_of(name).options


def _values_near(conditions: Sequence[Condition]) -> Iterator[Value]:
    """Yield the values that the conditions name, and their neighbours. If any value meets all, one of these does."""
    name = conditions[0].name
    kind = field_type(name)
    is_count = name in GROUPS or kind is COUNT
    is_never_negative = is_count or kind is SECONDS
    yield from kind.values if isinstance(kind, OneOf) else ()
    for value in (each.value for each in conditions):
        if isinstance(value, str):
            yield value
            yield from () if isinstance(kind, OneOf) else (0, "something else")
        else:
            near = (
                [math.floor(value) + step for step in (-1, 0, 1)] if is_count else [value - 1e-6, value, value + 1e-6]
            )
            yield from (each for each in (0, *near) if each >= 0 or not is_never_negative)
