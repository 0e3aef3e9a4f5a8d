"""What may be asked of `caption` beyond its sentences, and the limits on that."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from videoprose.common.settings import Settings
from videoprose.models.fields import UserField
from videoprose.models.pretrained.prompt_context import MAX_CONTEXT_CHARACTERS

MOST_QUESTIONS, LONGEST_QUESTION = 50, 300
MOST_FIELDS = 30
LONGEST_SHOT = 600  # seconds


def _questions(given: tuple[str, ...]) -> tuple[str, ...]:
    """Tidy and check the questions. Each gets a closing mark, which also keeps it apart from our own columns."""
    lines = (" ".join(each.split()) for each in given)
    with_marks = (f"{line}?" if line[-1].isalnum() else line for line in lines if line)
    questions = {each.casefold(): each for each in with_marks}
    if len(questions) > MOST_QUESTIONS:
        raise ValueError(f"the limit is {MOST_QUESTIONS} questions, with those that the folder has; --reset drops them")
    if any(len(each) > LONGEST_QUESTION for each in questions.values()):
        raise ValueError(f"a question may have at most {LONGEST_QUESTION} characters")
    return tuple(questions.values())


def _fields(given: tuple[str, ...]) -> tuple[str, ...]:
    names = [UserField.parse(each).name.casefold() for each in given]
    if len(names) > MOST_FIELDS or len(set(names)) < len(names):
        raise ValueError(f"there may be up to {MOST_FIELDS} fields, each with a name of its own")
    return tuple(" ".join(each.split()) for each in given)


def _context(text: str | None) -> str | None:
    line = " ".join((text or "").split())
    if len(line) > MAX_CONTEXT_CHARACTERS:
        raise ValueError(f"a video's context may have at most {MAX_CONTEXT_CHARACTERS} characters")
    return line or None


def _language(given: str | None) -> str | None:
    """Return a language's English name, by which a model is asked for it, or None for English."""
    if given is None:
        return None
    from babel import Locale

    names, wanted = Locale("en").languages, given.strip().casefold().replace("-", "_")
    known = {form.casefold(): name for code, name in names.items() for form in (code, name)}
    name = known.get(wanted) or known.get(wanted.partition("_")[0])
    if name is None:
        raise ValueError("it should be a language's code or English name, such as de or German")
    return None if name.endswith("English") else str(name)


Questions = Annotated[tuple[str, ...], AfterValidator(_questions)]
Fields = Annotated[tuple[str, ...], AfterValidator(_fields)]
Context = Annotated[str | None, AfterValidator(_context)]
Language = Annotated[str | None, AfterValidator(_language)]


class ScreenTextSettings(Settings):
    read: bool = False
    """Read the words that the frames show: slides, signs and titles. --read-text sets it."""
    in_prompt: bool = True
    """Tell a vision-language model those of each segment."""


class ObjectSettings(Settings):
    detect: bool | None = None
    """Count people, vehicles and animals. null does so on a still camera, or for a question. --objects sets it."""
    model: str = "facebook/detr-resnet-50"
    """An object detector that transformers loads and that has COCO's labels, by hub name or folder."""
    side: int = Field(336, ge=32, le=512)
    """The shorter side of the frames that it is shown. A larger one finds smaller objects, and takes longer."""
    zones: Path | None = None
    """A file that names areas of a still camera's picture, for the time spent in each. --zones sets it."""

    @model_validator(mode="after")
    def _zones_need_detection(self) -> Self:
        if self.zones and self.detect is False:
            raise ValueError("zones need the detector, so set objects.detect=true or objects.zones=null")
        return self


class ParagraphSettings(Settings):
    drafted: bool | None = None
    """Have the model write each paragraph, at one more request a video. null is true, except for SmolVLM."""


class SegmentSettings(Settings):
    shots: str | None = None
    """Cut at every shot boundary, into clips of so many seconds, such as 3-10. --shots sets it."""
    table: Path | None = None
    """Your own spans: a table of video, start and end, or PySceneDetect's list or a folder of those. --segments."""

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if self.shots and self.table:
            raise ValueError("shots and a table are two ways to cut, so set only one")
        if (self.shots and not 0 <= self.lengths[0] <= self.lengths[1] > 0) or self.lengths[1] > LONGEST_SHOT:
            raise ValueError(f"shots should be MIN-MAX in seconds, such as 3-10, and at most {LONGEST_SHOT}")
        return self

    @property
    def lengths(self) -> tuple[float, float]:
        found = re.fullmatch(r"\s*(\d*\.?\d+)\s*s?\s*[-–:]\s*(\d*\.?\d+)\s*s?\s*", self.shots or "")
        return (float(found[1]), float(found[2])) if found else (0, 0)

    @property
    def are_given(self) -> bool:
        return bool(self.shots or self.table)
