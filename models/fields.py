"""The user's own fields (--fields): their syntax, how a model is asked for them, and what its answer must be."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from videoprose.models.pretrained.prompt_context import as_text
from videoprose.models.pretrained.question_forms import form_of
from videoprose.models.text.prose import whole_answer

UNSURE, YES_OR_NO = "unsure", ("yes", "no")
LONGEST_NAME, LONGEST_FIELD = 40, 300
TOKENS_PER_FIELD = 40


class UserField(NamedTuple):
    name: str
    hint: str = ""  # what to write, for a field of free text
    choices: tuple[str, ...] = ()
    is_number: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `name`, `name: what to write`, `name: one|other` or `name: number`. Raises ValueError."""
        name, _, rest = (" ".join(part.split()) for part in as_text(text).partition(":"))
        if not re.fullmatch(r"[^\W\d_][\w -]*", name) or len(name) > LONGEST_NAME or len(text) > LONGEST_FIELD:
            raise ValueError(
                f"{text!r:.60} should be a name of up to {LONGEST_NAME} letters, and after any colon what to write, "
                f'such as "light: day|night" or "guests: number", in up to {LONGEST_FIELD} characters'
            )
        if "|" in rest:
            return cls(name, choices=tuple(dict.fromkeys(filter(None, map(str.strip, rest.split("|"))))))
        if rest.casefold() == "number":
            return cls(name, is_number=True)
        if form_of(name).kind == "yes or no":  # such as "has text"
            return cls(name, choices=YES_OR_NO)
        return cls(name, hint=rest)

    @property
    def expected(self) -> str:
        """What its value must be, in words."""
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        return "a number" if self.is_number else self.hint or "a few words"

    @property
    def schema(self) -> dict[str, Any]:
        """Null is always allowed, or a server that enforces the schema would make its model guess."""
        if self.choices:
            return {"anyOf": [{"type": "string", "enum": list(self.choices)}, {"type": "null"}]}
        return {"anyOf": [{"type": "number" if self.is_number else "string"}, {"type": "null"}]}

    def cell(self, value: object) -> str:
        """Return a value from a model's JSON as the table shows it. Raises ValueError if it isn't what was asked."""
        if isinstance(value, bool):
            value = "yes" if value else "no"
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            value = ", ".join(value)
        text = " ".join(str(value).split())
        choices = {choice.casefold(): choice for choice in self.choices}
        if text.casefold() in choices and value is not None:
            return choices[text.casefold()]
        if value is None or text.casefold() in ("", "null", UNSURE):
            return UNSURE
        if self.is_number and re.fullmatch(r"-?\d+(\.\d+)?", text):
            return text.removesuffix(".0")
        if self.choices or self.is_number or isinstance(value, dict | list):
            raise ValueError(f'"{self.name}" is {json.dumps(value, ensure_ascii=False):.60}, and not {self.expected}')
        return text


def fields_prompt(fields: Sequence[UserField]) -> str:
    lines = [f'"{field.name}": {field.expected}' for field in fields]
    opening = "These frames are from one scene of a video, in order. Answer with only a JSON object with these keys:"
    return "\n".join([opening, *lines, "Use null for what the frames don't show."])


def fields_schema(fields: Sequence[UserField]) -> str:
    """Return the JSON schema of an answer, in the strict form that OpenAI's API requires."""
    properties = {field.name: field.schema for field in fields}
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return json.dumps(schema)


def read_fields(fields: Sequence[UserField], answer: str) -> dict[str, str]:
    """Return each field's cell, from the JSON object in an answer. Raises ValueError with what is wrong with it."""
    text = whole_answer(answer)
    try:
        found, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        raise ValueError("it holds no whole JSON object") from None
    values = {key.casefold(): value for key, value in found.items()}
    missing = [field.name for field in fields if field.name.casefold() not in values]
    if missing:
        raise ValueError(f'it lacks "{missing[0]}"')
    return {field.name: field.cell(values[field.name.casefold()]) for field in fields}
