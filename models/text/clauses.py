"""A short English sentence, mended by its words alone. Wherever a rule is unsure, the sentence stays as it is."""

import re
from collections.abc import Iterator

from videoprose.models.text.prose import SMALL_WORDS, as_sentence

SHORTEST = 3  # words

_PREPOSITION = "in front of|next to|in|on|at|with|near|under|behind|from"
_ACTOR = re.compile(r"\b(?:(?:wo)?m[ae]n|people|child(?:ren)?|(?:person|boy|girl|character|player|soldier)s?)$", re.I)
_PLURAL = re.compile(
    r" and (?:an? |another |his |her |two |(?:wo)?man$)|\b(?:(?:wo)?men|people|children|\w+[^su\W]s)$", re.I
)
_GROUP = re.compile(r"^An? (?:\w+ )?(?:group|crowd|couple|pair|team|herd|flock) of ")
_NO_PLAIN_SUBJECT = re.compile(r"[,:;]|\b(?:of|is|are|was|were|ha(?:s|ve)|who|that|which|where|what|as|for|to)\b", re.I)
# Mostly nouns, or the first half of one, or verbs of the footage and not of its subject.
_NO_ACTION = re.compile(
    r"(?:(?:some|any|no|every)?th|cloth|wedd|build|paint|draw|ceil|even|morn|liv|din|park|meet|sett|str|spr|dur"
    r"|includ|featur|show|showcas|depict|involv)ing"
)
_COMPOUND = re.compile(
    r"\w+ing (?:pool|board|pan|match|ring|show|game|track|course|video|tutorial|event|machine|car)\b"
)
_CLOTHES = re.compile(
    r" (?:in|wearing) (?:an? )?(?:[a-z-]+ ){0,3}?(?:(?:t-)?shirt|suit|dress|jacket|hoodie|top|uniform|hat)s?"
    r"(?= is | are )"
)
_TAIL = re.compile(rf", | (?:{_PREPOSITION}|and) ")
_BACKDROP = re.compile(r" (?:in|on) the (?:back|fore)ground")


def with_verb(sentence: str) -> str:
    """ "A dog running." becomes "A dog is running." """
    actions = [each for each in re.finditer(r"(?<= )[a-z]{2,}ing\b", sentence) if _is_action(each)]
    if not actions or re.search(r"\b(?:is|are)\b", sentence):
        return sentence
    verb = next((each for each in actions if each[0] != "wearing"), actions[0])
    subject = _GROUP.sub("", sentence[: verb.start()].rstrip())
    head, *rest = re.split(rf" (?:{_PREPOSITION}|wearing) ", subject)
    is_someone_elses = rest and (not _ACTOR.search(head) or _ACTOR.search(rest[-1]))  # "A stage with a man singing"
    may_have_verb = re.match(r"An? (?:(?!and )\w+ )+\w+[^su\W]s\b", head)  # "A man walks home singing"
    if is_someone_elses or may_have_verb or _NO_PLAIN_SUBJECT.search(subject):
        return sentence
    is_plural = _PLURAL.search(head) and not _GROUP.match(sentence)
    return f"{sentence[: verb.start()]}{'are' if is_plural else 'is'} {sentence[verb.start() :]}"


def shorter_forms(sentence: str) -> Iterator[tuple[str, str]]:
    """Each whole sentence that lacks one of its phrases, and that phrase: its tail, or what its subject wears."""
    verb = re.search(r"\b(?:is|are) \w+", sentence)
    for tail in reversed(list(_TAIL.finditer(sentence, verb.end() if verb else 0))):
        kept, phrase = sentence[: tail.start()], sentence[tail.start() :]
        words = kept.lower().split()
        # "A man and a woman" is one subject, and "with a fire in the background" one phrase.
        is_bound = (not verb and tail[0] == " and ") or _BACKDROP.match(phrase) or words[-1] in SMALL_WORDS
        if len(words) >= SHORTEST and not is_bound and not re.search(r"\b(?:is|are)\b", phrase):
            yield as_sentence(kept), phrase
    if clothes := _CLOTHES.search(sentence):
        yield sentence.replace(clothes[0], "", 1), clothes[0]


def _is_action(word: re.Match[str]) -> bool:
    before = word.string[: word.start()].split()[-1].lower()
    return not (_NO_ACTION.fullmatch(word[0]) or before in SMALL_WORDS or _COMPOUND.match(word.string, word.start()))
