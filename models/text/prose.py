"""What a chatty model says about each event, made into sentences."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from videoprose.models.insight import Stretch

SMALL_WORDS = frozenset(re.findall(r"\w+", "a an the is are and of in on at with to his her their its some while"))
# Some chat templates open the block themselves, so that the answer holds only its end. GLM puts its answer in a box.
_MARKUP = re.compile(r"^.*</think(?:ing)?>|^\s*<think(?:ing)?>.*|<\|(?:begin|end)_of_box\|>", re.DOTALL)
# "Sure!", "Okay, here's a caption:", "Option 1:", a list's marker, "The image shows". "Here is" is one only before
# a colon or a word for the answer itself.
_PREAMBLE = re.compile(
    r"^(?:\s+|(?:sure|certainly|of course|okay|ok|alright|absolutely)(?:[!,.]|$)"
    r"|here(?:['’]s| is| are) [^.:!\n]*(?::|\b(?:caption|description|sentence|answer|option)s?\b[^.:!\n]*(?:[.:!\n]|$))"
    r"|(?:let['’]s|let me|i['’]ll|i will) [^.:!\n]*(?:[.:!\n]|$)"
    r"|(?:(?:short |video )?caption|description|answer|option \d[^.:\n]*):|\d+[.)]\s|[-#*>]+\s|<answer>"
    r"|in (?:the|this) (?:video|image|picture|scene)s?(?:,| (?=an? |we ))|(?:we|i) can see "
    r"|(?:the|this) (?:video|image|picture|scene)s? (?:show(?:case)?s?|depicts?|features?|captures?) )+",
    re.IGNORECASE,
)
_FENCED = re.compile(r"\s*```(?:\w+(?=[\s{\[]))?(.*?)(?:```\s*)?", re.DOTALL)
_QUOTED = re.compile(r"[\"“]([^\"“”]*)[\"”]?\.?")
# A full stop ends a sentence unless it follows an initial or a title, or a small letter comes next.
_END = re.compile(r"(?<!\b[A-Z])(?<!\b[MD]r)(?<!\bMrs)(?<!\bMs)(?<!\bSt)[.!?][\"”')]*\s+(?=[^a-z\s])|。|\n\s*(?=\S)")


_TRAILING = re.compile(
    r",? (?:while|possibly|likely|which|and (?:he|she|they|it|there|an?|another|the) (?:\w+ )?(?:is|are))\b"
    r"|, (?:and|with|as|but|\w{3,}(?:ing|ed)) "
)
_NOT_AN_END = re.compile(r"\b(?:[A-Za-z]|Mrs?|Ms|Dr|St|etc|vs|approx)\.$")
RECENT = 3  # sentences whose phrases the next one avoids


class Choice(NamedTuple):
    text: str
    confidence: float | None


def split_sentences(paragraph: str) -> list[str]:
    """Split a paragraph as people write captions, which may have no capitals."""
    sentences: list[str] = []
    for piece in re.split(r"(?<=[.!?])\s+|(?<=[.!?][\"”')])\s+|(?<=。)", paragraph):
        if sentences and _NOT_AN_END.search(sentences[-1]):
            sentences[-1] += f" {piece}"
        elif any(map(str.isalpha, piece)):
            sentences.append(piece.strip())
    return sentences


def first_sentence(text: str) -> tuple[str, str]:
    """Return an answer's first sentence, without a preamble and with a capital and a stop, and what follows it."""
    text, rest = _PREAMBLE.sub("", _MARKUP.sub("", text).replace("**", "").replace("</answer>", "")), ""
    end = _END.search(text)
    if end:
        text, rest = text[: end.end()], text[end.end() :]
    quoted = _QUOTED.fullmatch(text.strip())
    return as_sentence(quoted[1] if quoted else text), rest


def whole_answer(text: str) -> str:
    """Return an answer as the model wrote it, less its thinking and any code fences around it."""
    return without_code_fences(_MARKUP.sub("", text).strip())


def without_code_fences(text: str) -> str:
    """Return what is inside the Markdown fences around a whole text. The closing one may have been cut off."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1].strip() if fenced and "```" not in fenced[1] else text


def is_cut_off(caption: str) -> bool:
    """Say whether a model's caption ends with the mark of an answer that reached the limit of tokens."""
    return caption.rstrip().endswith("…")


def main_clause(text: str) -> tuple[str, str]:
    """Like `first_sentence`, but cut after the main clause, since a small model invents most in what trails it."""
    sentence, rest = first_sentence(text)
    trailing = _TRAILING.search(sentence)
    if trailing and len(sentence[: trailing.start()].split()) >= 4:
        return as_sentence(sentence[: trailing.start()]), sentence[trailing.start() :] + rest
    return sentence, rest


def as_sentence(text: str) -> str:
    """Give the text a capital and a stop. Returns nothing if it has no letter."""
    text = " ".join(text.split()).rstrip(",;: ")
    if not any(map(str.isalpha, text)):
        return ""
    return text[0].upper() + text[1:] + ("" if re.search(r"[.!?。…][\"”')]*$", text) else ".")


def as_answer(sentence: str) -> str:
    """Return a sentence as the model is taught to say it. Its end token does the work of a full stop."""
    return as_sentence(sentence).removesuffix(".")


def joined_events(events: Iterable[tuple[Sequence[Choice], Stretch]]) -> list[tuple[Choice, Stretch]]:
    """Choose each event's best sentence that repeats no four words of the last few, if it has one.

    An event that says just what the one before it did, with no gap between them, makes that one last longer.
    """
    kept: list[tuple[Choice, Stretch]] = []
    for choices, (start, end) in events:
        if kept and abs(kept[-1][1][1] - start) < 1e-6 and wording(choices[0].text) == wording(kept[-1][0].text):
            kept[-1] = kept[-1][0], (kept[-1][1][0], end)
            continue
        recent = {phrase for choice, _ in kept[-RECENT:] for phrase in _phrases(choice.text)}
        good = (each for each in choices if (each.confidence or 0) >= 0.75 * (choices[0].confidence or 0))
        kept.append((next((each for each in good if not recent & _phrases(each.text)), choices[0]), (start, end)))
    return kept


def words_of(sentence: str) -> list[str]:
    return re.findall(r"\w+", sentence.lower())


def ngrams(words: Sequence[str], size: int) -> list[str]:
    return [" ".join(words[at : at + size]) for at in range(len(words) - size + 1)]


def _phrases(sentence: str) -> set[str]:
    return set(ngrams(words_of(sentence), 4))


def repeats_itself(sentence: str) -> bool:
    """Say whether three words in a row occur twice, as in "A cartoon character and a cartoon character"."""
    trigrams = ngrams(words_of(sentence), 3)
    return len(set(trigrams)) < len(trigrams)


def wording(sentence: str) -> list[str]:
    """Return the words by which two sentences are compared: all but an opening article, in their order."""
    words = sentence.casefold().rstrip(".。").split()
    return words[1:] if words[1:] and words[0] in ("a", "an", "the") else words


def content_stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w+", text.lower()) if word not in SMALL_WORDS}
