"""What a model is told beside the frames and the prompt. Importing this loads no torch."""

import re
from typing import NamedTuple

MOST_TOLD = 600  # characters of each kind


class Briefing(NamedTuple):
    speech: str = ""
    screen_text: str = ""
    context: str = ""
    language: str = ""  # to answer in, by its English name; empty for English

    def around(self, prompt: str) -> str:
        told = {"About the video": self.context, "Written on screen": self.screen_text, "Heard in it": self.speech}
        lines = [f'{label}: "{as_text(words)[:MOST_TOLD]}"' for label, words in told.items() if words]
        return "\n".join([*lines, prompt, *[f"Answer in {self.language}."] * bool(self.language)])

    @property
    def key(self) -> list[str]:
        """What it adds to a segment's key. Stored answers are filed under the speech alone, if it has no more."""
        return list(self) if any(self[1:]) else list(filter(None, self))


def as_text(words: str) -> str:
    """Brackets go, so that nothing in it can be read as one of the model's special tokens."""
    return re.sub(r"[<>\n]|\[(?=/?[A-Z_]+\])", " ", words)
