"""A protocol is the way text becomes words before it is scored. Scores under two protocols can't be compared."""

import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain

import regex  # type: ignore[import-untyped]

BY_CHARACTER = "+characters"  # ends the name of a protocol that split unspaced scripts
STRAY_SHARE = 0.01  # so few references in another script don't make a corpus another language's

_LETTER = r"[\p{L}\p{Nl}\p{No}]"
_WORD = regex.compile(rf"{_LETTER}(?:{_LETTER}|\p{{M}}|[\u200c\u200d](?={_LETTER}))*")  # vowels may be marks
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED = regex.compile(r"[ー{}](?<=\p{{L}})\p{{M}}*".format("".join(rf"\p{{{name}}}" for name in _UNSPACED_SCRIPTS)))
_MARK = regex.compile(r"\p{M}")
_STOPS_UNKNOWN_TO_PTB = regex.compile(r"[।॥،؛؟។။、。「」『』《》，！？：；（）]")
_ENGLISH = frozenset(["the", "and", "is", "are", "of", "with", "to", "his", "her", "it", "into", "at", "while"])


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


def space_characters(text: str) -> str:
    """Makes a word of each character, with its marks, in the scripts that put no space between words."""
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", text))


def letters_only(text: str) -> list[str]:
    return _words(space_characters(text))


def sentences_in(text: str) -> list[list[str]]:
    """Split a text into sentences, each a list of its words with only their letters kept."""
    return [letters_only(sentence) for sentence in regex.split(r"[.!?](?!\d)|[。！？।؟]", text)]


def is_unspaced(references: Sequence[str]) -> bool:
    return len([text for text in references if not text.isascii() and _UNSPACED.search(text)]) > STRAY_SHARE * len(
        references
    )


def has_marks(references: Sequence[str]) -> bool:
    return any(_MARK.search(word) for text in references if not text.isascii() for word in _words(text))


def looks_english(references: Sequence[str]) -> bool:
    """Mostly in the Latin script and, where there are enough words to tell, with English's commonest among them."""
    words = list(chain.from_iterable(map(letters_only, references[:: len(references) // 1000 + 1])))
    latin = sum(bool(regex.match(r"\p{Latin}", word)) for word in words)
    common = sum(word in _ENGLISH for word in words)
    return 2 * latin >= len(words) and (len(words) < 20 or common >= 0.02 * len(words))


def _paragraph(texts: Sequence[str]) -> list[list[str]]:
    return [_words(text) for text in texts]


def _coco(texts: Sequence[str]) -> list[list[str]]:
    """PTB's tokenizer drops the marks of many scripts, so a word that has one passes through it as a stand-in."""
    from videoprose.eval.java import ptb_tokenize

    originals: dict[str, str] = {}

    def stand_in(word: regex.Match[str]) -> str:
        if not (_MARK.search(word[0]) or _UNSPACED.fullmatch(word[0])):
            return word[0]
        name = f"zq{word[0].encode().hex()}"
        originals[name] = word[0].lower()
        return f" {name} "

    composed = (_STOPS_UNKNOWN_TO_PTB.sub(" ", unicodedata.normalize("NFC", text)) for text in texts)
    tokenized = ptb_tokenize([text if text.isascii() else _WORD.sub(stand_in, text) for text in composed])
    return [[originals.get(word, word) for word in words] for words in tokenized]


PROTOCOLS: dict[str, Callable[[Sequence[str]], list[list[str]]]] = {"paragraph": _paragraph, "coco": _coco}
