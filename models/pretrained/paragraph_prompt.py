"""A paragraph that a model writes from a video's timed sentences, and the check that it has added nothing."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from num2words import num2words

from videoprose.common.spans import Cue
from videoprose.models.pretrained.model import Completion, Conversation
from videoprose.models.pretrained.prompt_context import as_text
from videoprose.models.text.paragraphs import without_repeats
from videoprose.models.text.prose import whole_answer

if TYPE_CHECKING:
    from spacy.language import Language

MAX_SENTENCES = 40  # more are no paragraph, and the chapters tell them
MAX_CHARACTERS = 4000  # of the speech, and of the text on screen
TOKENS_PER_SENTENCE = 40
TASK = (
    "Write these notes on a video as one paragraph, in order. Two notes may be of different people or of one long "
    "event, so don't write he, she, again or same, and don't count repeats. Use no noun or number that isn't in the "
    "notes, and no times. Answer with the paragraph alone."
)
NOUNS_OF_TELLING = "video scene shot screen text time moment while end beginning voice"
# These say that two notes are of one person, or of separate events, which the notes can't show.
LINKING_WORDS = frozenset(("he", "she", "him", "again", "same", "twice", "repeatedly"))


class ParagraphPrompt(NamedTuple):
    sentences: Sequence[Cue]
    speech: Sequence[Cue] = ()
    screen_text: Sequence[Cue] = ()
    context: str = ""

    def conversation(self) -> Conversation:
        lines = [(start, "Seen", text) for text, start, _ in without_repeats(self.sentences)]
        lines += ((start, "Heard", text) for text, start, _ in _first(self.speech))
        lines += ((start, "Written on screen", text) for text, start, _ in _first(self.screen_text))
        notes = (f'{start:.0f} s. {kind}: "{as_text(text)}"' for start, kind, text in sorted(lines))
        about = [f'About the video: "{as_text(self.context)}"'] if self.context else []
        return Conversation("\n".join([*about, *notes, TASK]))

    def paragraph_in(self, answer: Completion, nlp: "Language") -> str:
        """Return the model's paragraph, or nothing if it brings in a noun, a number or one of `LINKING_WORDS`."""
        text = " ".join(whole_answer(answer.text).split())
        cues = (*self.sentences, *_first(self.speech), *_first(self.screen_text))
        sources = [NOUNS_OF_TELLING, self.context, *(words for words, _, _ in cues)]
        known = {form for each in nlp.pipe(sources) for token in each for form in (token.lower_, token.lemma_.lower())}
        numbers = list(filter(str.isdecimal, known))
        known |= {word for each in numbers for word in re.findall(r"\w+", num2words(each[:30]))}
        claims = [
            token
            for token in nlp(text)
            if token.pos_ in ("NOUN", "PROPN", "NUM") or token.text[0].isdigit() or token.lower_ in LINKING_WORDS
        ]
        is_faithful = all(token.lower_ in known or token.lemma_.lower() in known for token in claims)
        return text if is_faithful and answer.is_finished and claims else ""


def _first(cues: Sequence[Cue]) -> Iterator[Cue]:
    """Yield the first cues, as far as a prompt has room."""
    room = MAX_CHARACTERS
    for cue in cues:
        room -= len(cue[0])
        if room < 0:
            return
        yield cue
