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
    """Reading on-screen text (OCR)."""

    read: bool = False
    """Read the text in the frames, such as slides, signs and titles. --read-text sets it."""
    in_prompt: bool = True
    """Add each segment's on-screen text to the vision-language model's prompt."""


class ObjectSettings(Settings):
    """Detecting, counting and tracking people, vehicles and animals."""

    detect: bool | None = None
    """Run the object detector on every video (true), or on none (false). null runs it on video from a still camera, and
    where a question or a zone needs it. --objects sets it to true."""
    model: str = "facebook/detr-resnet-50"
    """The detector, by Hugging Face name or folder. It must load in transformers and have COCO's labels."""
    side: int = Field(336, ge=32, le=512)
    """The shorter side, in pixels, of the frames that the detector sees. Larger frames find smaller objects, and take
    longer."""
    zones: Path | None = None
    """A YAML file of named areas in a still camera's picture. The time spent in each is recorded. --zones sets it."""

    @model_validator(mode="after")
    def _zones_need_detection(self) -> Self:
        if self.zones and self.detect is False:
            raise ValueError("zones need the detector, so set objects.detect=true or objects.zones=null")
        return self


class ParagraphSettings(Settings):
    """The paragraph that describes a whole video."""

    drafted: bool | None = None
    """Have the model write each video's paragraph from its sentences, at one more request per video. With false, the
    paragraph is built by rules. null means true, except for SmolVLM."""


class SegmentSettings(Settings):
    """Other ways to split videos into segments. By default they are split where the picture changes."""

    shots: str | None = None
    """Split at every shot change, into clips of MIN-MAX seconds, such as 3-10. --shots sets it."""
    table: Path | None = None
    """Your own segments: a table of video, start and end, or a PySceneDetect scene list, or a folder of such lists.
    --segments sets it."""

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if self.shots and self.table:
            raise ValueError("segments.shots and segments.table are two ways to split videos, so set only one")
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
