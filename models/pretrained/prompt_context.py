"""What is added to a model's prompt about a segment. Importing this loads no torch."""

import re
from typing import NamedTuple

MAX_CONTEXT_CHARACTERS = 600  # of each kind


class PromptContext(NamedTuple):
    speech: str = ""
    screen_text: str = ""
    about: str = ""  # what the user says of the video
    language: str = ""  # to answer in, by its English name; empty for English

    def added_to(self, prompt: str) -> str:
        labelled = {"About the video": self.about, "Written on screen": self.screen_text, "Heard in it": self.speech}
        lines = [f'{label}: "{as_text(words)[:MAX_CONTEXT_CHARACTERS]}"' for label, words in labelled.items() if words]
        lines.append(prompt)
        if self.language:
            lines.append(f"Answer in {self.language}.")
        return "\n".join(lines)

    @property
    def key(self) -> list[str]:
        """What it adds to a segment's cache key: nothing, the speech alone, or every field."""
        if self.screen_text or self.about or self.language:
            return list(self)
        return [self.speech] if self.speech else []


def as_text(words: str) -> str:
    """Remove the brackets by which users' text could be read as one of the model's special tokens."""
    return re.sub(r"[<>\n]|\[(?=/?[A-Z_]+\])", " ", words)
