"""What a person changed in a caption, and that change made to the caption as it is now: a three-way merge."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.subtitles import from_srt, srt_text

SAME_TIME = 0.011  # seconds; some subtitle editors keep only hundredths
SHORTEST_GAP = 0.5  # seconds that a new sentence needs to itself, or it shares its neighbour's
SPREADSHEET_CELL = 32_767  # characters, at which Excel cuts a cell off
_ENDS_SENTENCE = re.compile(r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St))(?<!\bMrs)[.!?。！？।][\"')”]*$")

Span = tuple[float, float]
Said = Sequence[tuple[str, Span | None]] | str  # a file's sentences, or a table's paragraph


class Change(NamedTuple):
    removed: Sequence[Sentence]
    added: Sequence[Sentence]
    after: Sentence | None = None  # the sentence before it


def changes(base: Caption, said: Said) -> list[Change]:
    """What turns `base` into what a file says."""
    old = base.timed_sentences
    # An intact sentence may come back in SRT's lookalikes, or with "?" for what a spreadsheet's encoding lacks.
    spellings = {
        " ".join(form.split()): each.text
        for each in old
        for form in (each.text.encode("ascii", "replace").decode(), srt_text(each.text), each.text)
    }
    has_lines = any("\n" in each.text for each in old)  # as an answer to a user's own prompt may

    def meant(text: str) -> str:
        line = " ".join(text.split())
        return spellings.get(line) or from_srt("\n".join(text.strip().splitlines()) if has_lines else line, base.text)

    parts: Sequence[tuple[str, Span | None]]
    if isinstance(said, str):
        is_one = has_lines and len(old) == 1 and said.strip()
        parts = [(text, None) for text in ([said] if is_one else _split(said, spellings))]
    else:
        parts = said
    new = [(meant(text), span) for text, span in parts]
    found: list[Change] = []
    matcher = SequenceMatcher(None, [each.text for each in old], [text for text, _ in new], autojunk=False)
    for _, first, last, new_first, new_last in matcher.get_opcodes():
        removed, added = old[first:last], new[new_first:new_last]
        before = old[first - 1] if first else None
        if isinstance(said, str) and last == len(old) and abs(len(said) - SPREADSHEET_CELL) < 2 and len(removed) > 1:
            break
        if len(removed) == len(added):
            pairs = zip(removed, added, strict=True)
            edited = [(each, Sentence(text, *_kept_if_same(span, each), PERSON)) for each, (text, span) in pairs]
            found += [Change([was], [now], before) for was, now in edited if was[:3] != now[:3]]
        else:
            room = _cover(removed) if removed else _room(base, before, old[last] if last < len(old) else None)
            found.append(Change(removed, _spread(added, room), before))
    return found


def distance(base: Caption, found: Sequence[Change]) -> tuple[int, float]:
    """Nearest is the version with the most sentences intact, and then the one with the fewest words changed.

    A sentence that keeps less than half of its words is as far as any other.
    """

    def size(change: Change) -> float:
        old, new = (re.findall(r"\w+", " ".join(each.text for each in side)) for side in change[:2])
        kept = SequenceMatcher(None, old, new).ratio()
        return max(0.01, 1 - kept if kept >= 0.5 else 1) * max(len(change.removed), len(change.added))

    return sum(len(change.removed) for change in found) - len(base.sentences), sum(map(size, found))


def merge(
    current: Sequence[Sentence], base: Sequence[Sentence], found: Iterable[Change]
) -> tuple[list[Sentence], list[tuple[str, str]]]:
    """`current` with changes that were made to `base`, and the pairs of texts that conflict. Both of a pair stay."""
    result, conflicts = list(current), []
    seen = {each[:3] for each in base}
    for removed, added, after in found:
        twins = [_twin(each, result, seen) for each in removed]
        if len(removed) == len(added) == 1:
            twins, added = _field_by_field(removed[0], added[0], twins[0], result, seen)
        gone = [each for each, twin in zip(removed, twins, strict=True) if twin is None]
        since = [each for each in result if each[:3] not in seen and each not in twins]
        rivals = [each for each in since if any(overlap(each, old) for old in gone)]
        leaving = [*filter(None, twins), *(each for each in rivals if each.author != PERSON)]
        ours = [each for each in since if each.author == PERSON]
        fresh = [new for new in added if not any(_repeats(new, each, removed) for each in ours)]
        if fresh or not added:
            text = " ".join(each.text for each in fresh)
            wanted = {each.text for each in added}
            conflicts += [
                (each.text, text)
                for each in rivals
                if each.author == PERSON and (each.text not in wanted or each.text == text)
            ]
        if places := [result.index(each) for each in (*leaving, *rivals)]:
            at = max(places) + 1
        else:
            at = result.index(after) + 1 if after in result else len(result) * (after is not None)
        result[at:at] = fresh
        for each in dict.fromkeys(leaving):
            result.remove(each)
    return sorted(result, key=lambda each: each.start), conflicts


def overlap(first: Sentence, second: Sentence) -> bool:
    """By at least half of the shorter."""
    shared = min(first.end, second.end) - max(first.start, second.start)
    return 2 * shared >= min(first.end - first.start, second.end - second.start)


def _twin(old: Sentence, current: Sequence[Sentence], seen: set[tuple[str, float, float]]) -> Sentence | None:
    """The same sentence as it stands now, whose times may have moved."""
    alike = (each for each in current if each.text == old.text and (each[:3] == old[:3] or each[:3] not in seen))
    return min(alike, key=lambda each: abs(each.start - old.start), default=None)


def _field_by_field(
    old: Sentence,
    new: Sentence,
    twin: Sentence | None,
    current: Sequence[Sentence],
    seen: set[tuple[str, float, float]],
) -> tuple[list[Sentence | None], list[Sentence]]:
    """New words from one file and new times from another don't conflict. Two sets of new times do."""
    if twin is not None and new[1:3] == old[1:3]:
        return [twin], [twin._replace(text=new.text, author=PERSON)]
    if twin is not None and twin.author == PERSON and twin[1:3] not in (old[1:3], new[1:3]):
        return [None], [new]
    if twin is None and new.text == old.text:
        for each in current:
            if each.author == PERSON and each[1:3] == old[1:3] and each[:3] not in seen:
                return [each], [new._replace(text=each.text)]
    return [twin], [new]


def _repeats(new: Sentence, there: Sentence, removed: Sequence[Sentence]) -> bool:
    """The same edit arrives twice where it was made in two files, or a command was killed after taking it in."""
    retimed = any(old.text == new.text for old in removed)
    return new[:3] == there[:3] if retimed else new.text == there.text and overlap(new, there)


def _split(paragraph: str, known: Mapping[str, str]) -> Iterator[str]:
    """At full stops, but never inside a sentence that is known."""
    words, by_first_word = paragraph.split(), defaultdict(list)
    for sentence in sorted(filter(None, map(str.split, known)), key=len, reverse=True):
        by_first_word[sentence[0]].append(sentence)

    def known_ends(at: int) -> list[int]:
        return [at + len(each) for each in by_first_word[words[at]] if words[at : at + len(each)] == each]

    def ends(at: int, whole: bool) -> bool:
        if at == len(words):
            return True
        if _ENDS_SENTENCE.search(words[at - 1]):
            return whole or not words[at][0].islower() or bool(known_ends(at))
        return whole and bool(known_ends(at))

    start = 0
    while start < len(words):
        end = next((at for at in known_ends(start) if ends(at, whole=True)), None)
        end = end or next(at for at in range(start + 1, len(words) + 1) if ends(at, whole=False))
        yield " ".join(words[start:end])
        start = end


def _kept_if_same(span: Span | None, old: Sentence) -> Span:
    same = span is None or max(abs(span[0] - old.start), abs(span[1] - old.end)) < SAME_TIME
    return (old.start, old.end) if same or span is None else span


def _cover(sentences: Sequence[Sentence]) -> Span:
    return min(each.start for each in sentences), max(each.end for each in sentences)


def _room(base: Caption, before: Sentence | None, after: Sentence | None) -> Span:
    start, end = before.end if before else base.start, after.start if after else base.start + (base.duration or 1)
    neighbour = before or after
    return (neighbour.start, neighbour.end) if neighbour and end - start < SHORTEST_GAP else (start, end)


def _spread(said: Sequence[tuple[str, Span | None]], room: Span) -> list[Sentence]:
    """Sentences without times of their own share the room by their lengths."""
    lengths = list(accumulate((len(text) for text, _ in said), initial=0))
    bounds = [round(room[0] + (room[1] - room[0]) * length / max(lengths[-1], 1), 3) for length in lengths]
    return [
        Sentence(text, *(span or share), PERSON) for (text, span), share in zip(said, pairwise(bounds), strict=True)
    ]
