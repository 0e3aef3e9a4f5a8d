"""A video's sentences as one paragraph. Only small words are added, so it can claim nothing that they don't.

A sentence's subject and predicate are told by its words, and not by a parser, so that a correction needs no model.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from videoprose.models.text.clauses import shorter_forms
from videoprose.models.text.prose import content_stems, wording

LINKS, AFTER_A_PAUSE = ("Then", "Next,"), "Later,"
PAUSE_SECONDS = 1.5
COUNTS = "two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
PRONOUNS = {"man": "he", "boy": "he", "woman": "she", "girl": "she"}
SYNONYMS = {" in front of ": " before ", " next to ": " beside ", " is wearing ": " wears "}

# Any other first word may be a name, which keeps its capital, or may order the sentence already.
_OPENING = re.compile(
    r"(?:An?|The|Two|Three|Four|Five|Some|Several|Many|Someone|People|Hands|Men|Women|Children|He|She|They|It|There) "
)
_CLAUSE = re.compile(r"(?P<subject>[^,]+?) (?P<verb>is|are) (?P<doing>\w+ing\b.*)")
_HEAD = re.compile(r"an? ((?:(?!and )[\w-]+ )*?[\w-]+)(?= (?:in|with|wearing|on|at) |$)")
_MORE = r"(| (?:with|at|in|near) .*)"
_JOINT = re.compile(r",? (?:and|with|showing|to) (?=an? |the |\")")

Phrase = tuple[str, ...]


class Event(NamedTuple):
    text: str
    follows_on: bool = False  # from the one before, in the same shot and without a gap
    after_pause: bool = False
    is_fixed: bool = False  # a person answers for its words, so all of them stay


def built_paragraph(events: Sequence[Event]) -> str:
    """Of English sentences. A repeat is counted where it first happens, and any four words are said once if can be."""
    counts = Counter(tuple(wording(each.text)) for each in events)
    told: list[str] = []
    words: list[str] = []
    phrases: set[Phrase] = set()
    stems: set[str] = set()
    before = ""  # the last sentence that was told, if nothing has happened since
    for event in events:
        if not (count := counts.pop(tuple(wording(event.text)), 0)):
            before = ""
            continue
        options = _options(event, before, content_stems(event.text) - stems, count, _links(event, len(told)))
        best, repeats = _freshest(options, words[-3:], phrases)
        if repeats and not event.is_fixed and content_stems(event.text) <= stems:
            before = ""
            continue
        told.append(best)
        phrases |= _phrases(words := [*words[-3:], *_words(best)])
        stems |= content_stems(best)
        before = event.text
    return " ".join(told)


def counted_paragraph(sentences: Sequence[str]) -> str:
    """Of sentences in any language."""
    return " ".join(text if count == 1 else f"{text} (×{count})" for text, count in Counter(sentences).items())


def _links(event: Event, place: int) -> Sequence[str]:
    """The best first. One before every sentence would read as a drill, and cost 12% of CIDEr on validation."""
    if not place:
        return [""]
    turn = place // 2 % len(LINKS)
    usual = [*[AFTER_A_PAUSE] * (event.after_pause and place % 4 == 1), *LINKS[turn:], *LINKS[:turn]]
    return [*usual, ""] if place % 2 else ["", *usual]


def _options(event: Event, before: str, news: set[str], count: int, links: Sequence[str]) -> Iterator[str]:
    """The best first."""
    number = COUNTS[count - 2] if 1 < count < len(COUNTS) + 2 else count
    times = {1: "", 2: ", twice"}.get(count, f", {number} times")
    if not (_OPENING.match(event.text) and event.text.endswith(".")) or re.search(r"\n|[.!?] ", event.text):
        yield f"{event.text.removesuffix('.')}{times}." if times else event.text
        return
    forms = [_clause(event.text)] if event.is_fixed else _forms(event, before, news)
    for form, link in product(forms, links):
        text = f"{link} {form}{times}.".lstrip()
        yield text[0].upper() + text[1:]


def _forms(event: Event, before: str, news: set[str]) -> Iterator[str]:
    """Ways to say it, and then to say less, though at least half of the `news` in it."""
    earlier = _CLAUSE.fullmatch(_clause(before))
    shorter = (each for each in _shorter(event.text) if 2 * len(news & content_stems(each)) >= len(news))
    for sentence in (event.text, *shorter):
        for text in dict.fromkeys([plain := _clause(sentence), _in_other_words(plain)]):
            if (clause := _CLAUSE.fullmatch(text)) is None:
                yield text
                continue
            subject, verb, doing = clause.groups()
            if earlier and event.follows_on and subject == earlier["subject"] and (same := _the_same(subject, verb)):
                yield f"{same} {verb} {doing}"
            if (
                earlier
                and sentence == event.text
                and (more := re.fullmatch(re.escape(earlier["doing"]) + _MORE, doing))
            ):
                yield f"{subject} {'does' if verb == 'is' else 'do'} the same{more[1]}"
            yield text
            if not subject.startswith(("the ", "he", "she", "they", "it", "there")):
                yield f"there {verb} {subject} {doing}"
                yield f"we see {subject} {doing}"


def _shorter(sentence: str) -> Iterator[str]:
    yield from (shorter for shorter, _ in shorter_forms(sentence))
    clause = _CLAUSE.fullmatch(_clause(sentence))
    if clause and clause["verb"] == "is" and (head := _HEAD.match(clause["subject"])):
        yield f"{head[0]} is {clause['doing']}."
    for joint in reversed(list(_JOINT.finditer(sentence, clause.start("doing") if clause else 0))):
        if len((kept := sentence[: joint.start()]).split()) > 2 and not kept.count('"') % 2:
            yield f"{kept}."


def _the_same(subject: str, verb: str) -> str | None:
    if verb == "are":
        return "they"
    head = _HEAD.match(subject)
    return head and PRONOUNS.get(head[1].split()[-1], f"the {head[1]}")


def _in_other_words(text: str) -> str:
    for phrase, synonym in SYNONYMS.items():
        text = text.replace(phrase, synonym)
    return text


def _freshest(options: Iterable[str], last_words: Sequence[str], said: set[Phrase]) -> tuple[str, int]:
    """With how many of its phrases have been said, before or in it."""
    tried = []
    for text in options:
        words = [*last_words, *_words(text)]
        tried.append((text, repeats := max(0, len(words) - 3) - len(_phrases(words) - said)))
        if not repeats:
            break
    return min(tried, key=lambda pair: pair[1])


def _clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:-1]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _phrases(words: Sequence[str]) -> set[Phrase]:
    return {tuple(words[at : at + 4]) for at in range(len(words) - 3)}
