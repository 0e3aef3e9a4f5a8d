"""Words that `pipeline redact` has removed from a folder, and that must not come back into it.

They are kept as salted digests, since the folder may not hold the words themselves.
"""

import hashlib
import secrets
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import regex  # type: ignore[import-untyped]

from videoprose.common.files import encoded
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import REDACTED, Catalog

# A word, or one character of a script that puts no spaces between its words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)
_GAP = regex.compile(r"[\s\-‐–_.'’]*")  # between the words of a name
_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")


class RedactedWord(NamedTuple):
    salt: str
    digest: str
    tokens: int  # how many words, or characters of an unspaced script, it has
    replacement: str

    @classmethod
    def of(cls, phrase: str, replacement: str) -> "RedactedWord":
        tokens, salt = tokens_of(phrase), secrets.token_hex(8)
        return cls(salt, _digest(salt, tokens), len(tokens), replacement)


class RedactedWords:
    """It finds whole words and phrases, whatever their letter case and accents."""

    def __init__(self, words: Sequence[RedactedWord]) -> None:
        self._words = sorted(words, key=lambda each: -each.tokens)  # a full name before its parts

    def __bool__(self) -> bool:
        return bool(self._words)

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        return cls([RedactedWord(**record) for _, record in catalog.every(REDACTED)])

    def records(self) -> dict[tuple[str, str], Record]:
        return {(REDACTED, each.digest): each._asdict() for each in self._words}

    def has(self, phrase: str) -> bool:
        return any(_digest(each.salt, tokens_of(phrase)) == each.digest for each in self._words)

    def is_in(self, text: str) -> bool:
        return any(any(_occurrences(each, text)) for each in self._words)

    def removed_from(self, text: str) -> str:
        for word in self._words:
            for start, end in reversed(list(_occurrences(word, text))):
                text = text[:start] + word.replacement + text[end:]
        return text

    def removed_from_bytes(self, data: bytes) -> bytes:
        if not self._words:
            return data
        return self.removed_from(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def removed_from_caption(self, caption: Caption) -> Caption:
        """Remove them from all that a model wrote or read for a video. Its sentences keep their keys."""
        if not self._words:
            return caption
        clean = self.removed_from
        observations = (
            each._replace(
                answers=tuple((clean(question), clean(text), odds) for question, text, odds in each.answers),
                objects=tuple((clean(name), value) for name, value in each.objects),
            )
            for each in caption.observations
        )
        object_tracks = (
            each._replace(zones=tuple((clean(name), seconds) for name, seconds in each.zones))
            for each in caption.object_tracks or ()
        )
        sentences = (
            each._replace(text=clean(each.text), cells=tuple((clean(name), clean(cell)) for name, cell in each.cells))
            for each in caption.timed_sentences
        )
        cleaned = replace(
            caption,
            timed_sentences=tuple(sentences),
            speech=caption.speech and tuple((clean(text), start, end) for text, start, end in caption.speech),
            screen_text=caption.screen_text
            and tuple(cue._replace(text=clean(cue.text)) for cue in caption.screen_text),
            observations=tuple(observations),
            object_tracks=caption.object_tracks and tuple(object_tracks),
            written_paragraph=clean(caption.written_paragraph),
            draft=None,
        )
        has_current_draft = caption.draft is not None and caption.with_draft(caption.draft[1]).draft == caption.draft
        return cleaned.with_draft(clean(caption.draft[1])) if caption.draft and has_current_draft else cleaned


def tokens_of(text: str) -> list[str]:
    """Split a text into its words, in lower case and without accents."""
    return [_folded(each) for each in _TOKEN.findall(text)]


def _occurrences(word: RedactedWord, text: str) -> Iterator[tuple[int, int]]:
    """Yield where the word starts and ends, each time that it occurs."""
    found = list(_TOKEN.finditer(text))
    tokens = [_folded(each[0]) for each in found]
    at = 0
    while at + word.tokens <= len(tokens):
        phrase = found[at : at + word.tokens]
        if _digest(word.salt, tokens[at : at + word.tokens]) == word.digest and _is_unbroken(phrase, text):
            yield phrase[0].start(), phrase[-1].end()
            at += word.tokens
        else:
            at += 1


def _is_unbroken(phrase: Sequence[regex.Match], text: str) -> bool:
    """Whether only spaces or hyphens part the words. A match across two cells of a table would join the cells."""
    return all(_GAP.fullmatch(text, first.end(), second.start()) for first, second in pairwise(phrase))


def _folded(token: str) -> str:
    return token.lower() if token.isascii() else str(_ACCENTS.sub("", unicodedata.normalize("NFKD", token.casefold())))


def _digest(salt: str, tokens: Sequence[str]) -> str:
    return hashlib.blake2s(encoded(" ".join([salt, *tokens])), digest_size=16).hexdigest()
