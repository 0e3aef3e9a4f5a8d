"""A small model's phrase with "is" put in, or with a doubtful part left out. No other word is ever changed."""

import re
from collections.abc import Iterator

from videoprose.models.text.prose import SMALL_WORDS, as_sentence

SHORTEST = 3  # words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PREPOSITION = "in front of|next to|in|on|at|with|near|under|behind|from"
_CLOTHES = re.compile(
    r" (?:in|wearing) (?:an? )?(?:[a-z-]+ ){0,3}?(?:(?:t-)?shirt|suit|dress|jacket|hoodie|top|uniform|hat)s?"
    r"(?= is | are )"
)
_PEOPLE_PLURALS = _words("men women people children boys girls kids players soldiers characters hands")
_PEOPLE = _PEOPLE_PLURALS | _words(
    "man woman person child boy girl kid lady guy player soldier character hand chef mechanic worker singer someone"
)
_OTHERS = _words("baby dog cat horse bird monkey car bus truck train boat airplane plane")
_PLURALS = _PEOPLE_PLURALS | _words("dogs cats horses birds cars")
_AFTER_A_VERB = SMALL_WORDS | _words("down up through across over into along around from near under by")
_AFTER_A_NOUN = _words("of show video tutorial game scene contest class machine table")
_ALSO_NOUNS = _words(
    "thing something clothing wedding building painting drawing carving ring string evening morning during "
    "including featuring showing showcasing"
)
_NOUN = "|".join(sorted(_PEOPLE | _OTHERS | _PLURALS))
_MODIFIER = rf"(?:(?!(?:{'|'.join(sorted(SMALL_WORDS))}|\w+ing) )[\w-]+ )"
_SUBJECT_AND_PARTICIPLE = re.compile(
    rf"(?P<subject>(?P<group>an? (?:group|crowd) of )?(?:an? |the )?{_MODIFIER}{{0,2}}(?P<noun>{_NOUN})"
    rf"(?P<second> and (?:an? |another )?{_MODIFIER}?(?:{_NOUN}))?"
    r"(?: (?:in|wearing) an? (?:\w+ )?(?:(?:t-)?shirt|suit|dress|jacket|hoodie|uniform|hat|kitchen|room|car))?)"
    r" (?P<participle>[a-z]{2,}ing)(?: (?P<next_word>[\w-]+)|(?=\.$))",
    re.IGNORECASE,
)
# A word that may be the phrase's own verb, as in "A man holding a cup walks in".
_OTHER_VERB = re.compile(r"\b(?:is|are|was|were|has|have)\b|\b(?:an?|his|her) (?:(?!and )\w+ ){1,2}\w+[^su\W]s\b")
_TAIL = re.compile(rf", | (?:{_PREPOSITION}|and) ")
_BACKDROP = re.compile(r" (?:in|on) the (?:back|fore)ground")


def with_verb(phrase: str) -> str:
    """Turn "A man singing." into "A man is singing.", if all the words before the participle are a known subject.

    Whether a word in -ing is a verb can't be told from its spelling, so any other phrase is left alone. The phrase
    must be one that can follow "a video of".
    """
    found = _SUBJECT_AND_PARTICIPLE.match(phrase)
    if not found or found["participle"] in _ALSO_NOUNS or _OTHER_VERB.search(phrase, found.start("participle")):
        return phrase
    subject, next_word = found["subject"], found["next_word"]
    is_human = found["noun"].lower() in _PEOPLE
    if next_word in _AFTER_A_NOUN or not (is_human or next_word is None or next_word in _AFTER_A_VERB):
        return phrase  # "A car racing game."
    is_plural = found["second"] or (found["noun"].lower() in _PLURALS and not found["group"])
    return f"{subject} {'are' if is_plural else 'is'}{phrase[len(subject) :]}"


def shorter_forms(sentence: str) -> Iterator[tuple[str, str]]:
    """Yield each whole sentence that lacks one of its phrases, and that phrase: its tail, or what its subject wears."""
    verb = re.search(r"\b(?:is|are) \w+", sentence)
    for tail in reversed(list(_TAIL.finditer(sentence, verb.end() if verb else 0))):
        kept, phrase = sentence[: tail.start()], sentence[tail.start() :]
        words = kept.lower().split()
        # "A man and a woman" is one subject, and "with a fire in the background" one phrase.
        is_bound = (not verb and tail[0] == " and ") or _BACKDROP.match(phrase) or words[-1] in SMALL_WORDS
        if len(words) >= SHORTEST and not is_bound and not re.search(r"\b(?:is|are)\b", phrase):
            yield as_sentence(kept), phrase
    clothes = _CLOTHES.search(sentence)
    if clothes:
        yield sentence.replace(clothes[0], "", 1), clothes[0]
