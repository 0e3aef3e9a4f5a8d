"""What a saved file changes in a version of a caption. A table's rows have keys; cues have to be recognised."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import accumulate, pairwise, takewhile

from videoprose.pipeline.outputs.caption import Caption, Sentence, Span
from videoprose.pipeline.outputs.corrections import Edit, changed, overlap
from videoprose.pipeline.outputs.read_back import Saved, check_span
from videoprose.pipeline.outputs.subtitles import srt_text

SHORTEST_GAP = 0.5  # seconds that a new sentence needs to itself, or it shares its neighbour's
MOST_LETTERS = 0.6  # of a sentence's, by which it is known inside another


class RowEdits:
    """Of one version's rows. A row that is missing may have been filtered out, and so says nothing.

    A sheet that stays open is saved again with the same keys. `draft` is what its earlier saves made of the version.
    """

    def __init__(self, version: Caption, draft: Caption, rows: Sequence[Saved]) -> None:
        self._version = version
        self._original, self._drafted = ({each.key: each for each in one.timed_sentences} for one in (version, draft))
        self._missing = self._original | self._drafted
        self._spans = {each.span for each in version.timed_sentences}
        self.lacks_earlier_edits = self.lacks_earlier_words = False
        self._edits: list[Edit] = []  # one for each row
        # Of rows that share a key, as a copied one does, the least changed is the sentence itself.
        keyed = [row for row in rows if row.key in self._original]
        owners = {row.key: row for row in sorted(keyed[::-1], key=self._intactness)}  # noqa: C415 - the first wins a tie
        olds = {id(row): self._missing.pop(key) for key, row in owners.items()}
        for is_exact in (True, False):
            for row in rows:
                if id(row) not in olds and (old := self._recognised(row, is_exact)):
                    olds[id(row)] = self._missing.pop(old.key)
        unknown = [row for row in rows if id(row) not in olds]
        if (
            len(unknown) == len(self._missing) and not self._missing.keys() & self._original.keys()
        ):  # nothing is filtered
            for row, old in zip(unknown, list(self._missing.values()), strict=True):
                if row.start is None or (row.start, row.end) in self._spans:
                    olds[id(row)] = self._missing.pop(old.key)
        for row in rows:
            self._edits.append(self._edit(olds[id(row)], row) if id(row) in olds else Edit(None, self._new(row)))
        self._share_times(rows)
        self._join()

    def edits(self) -> list[Edit]:
        return [each for each in self._edits if each.old != each.new]

    def _intactness(self, row: Saved) -> float:
        texts = {each[row.key].text for each in (self._original, self._drafted) if row.key in each}
        if row.text in texts:
            return 2
        added = [each.text for key, each in self._drafted.items() if key not in self._original]
        return -1 if row.text in added else max(_likeness(row.text or "", each) for each in texts)

    def _recognised(self, row: Saved, is_exact: bool) -> Sentence | None:
        """A row that was added to the open sheet still has no key."""
        for old in self._missing.values():
            is_new = old.key not in self._original
            if is_exact and _words(row.text or "") == _words(old.text) and (is_new or row.start in (None, old.start)):
                return old
            is_added = is_new and not is_exact
            if is_added and ((row.start, row.end) == old.span or _likeness(row.text or "", old.text) >= 0.5):
                return old
        return None

    def _edit(self, old: Sentence, row: Saved) -> Edit:
        original, drafted = self._original.get(old.key, old), self._drafted.get(old.key)
        if old.key not in self._original and (row.start, row.end) in self._spans:  # shared out at an earlier save
            row = row._replace(start=None, end=None)
        new = row.over(original, self._version)
        if drafted is None:
            self.lacks_earlier_words |= new == original
            return Edit(new and original, new)
        if new is None:
            return Edit(drafted, None)
        both = changed(drafted, original, new)
        self.lacks_earlier_words |= both.text != new.text
        is_timed = both.text == original.text  # or it may have been split or joined
        self.lacks_earlier_edits |= (both.checked, both.cells) != (new.checked, new.cells) or (
            is_timed and both.span != new.span
        )
        return Edit(drafted, both)

    def _new(self, row: Saved) -> Sentence | None:
        """Without times, it follows the row above."""
        above = next((each for edit in reversed(self._edits) if (each := edit.new)), None)
        return new_sentence(row, self._version, _room(self._version, above))

    def _share_times(self, rows: Sequence[Saved]) -> None:
        """Among the parts of a sentence that was split, unless they were given their own."""
        for at, (old, new) in enumerate(list(self._edits)):
            if old is None or (new and (new.text == old.text or new.span != old.span)):
                continue
            lost = set(_words(old.text)) - set(_words(new.text if new else ""))
            parts = {at: new} if new else {}
            for other, (row, edit) in enumerate(zip(rows, self._edits, strict=True)):
                if edit.new and not edit.old and (row.start, row.end) in ((None, None), old.span):
                    words = set(_words(edit.new.text)) - set(_words(new.text if new else ""))
                    is_part = 2 * len(words & lost) >= min(len(words), len(lost)) > 0
                    parts |= {other: edit.new} if is_part or (new and row.key == old.key) else {}
            order = sorted(parts)
            for other, part in zip(order, spread([parts[each] for each in order], old.span), strict=True):
                self._edits[other] = self._edits[other]._replace(new=part)

    def _join(self) -> None:
        """A sentence that took in its neighbours' words takes their time, be their rows emptied or deleted."""
        emptied, drafted = {old.key for old, new in self._edits if old and not new}, list(self._drafted.values())
        for at, (old, new) in enumerate(list(self._edits)):
            if not (old and new and old.text != new.text and old in drafted):
                continue
            place, span = drafted.index(old), new.span
            for side in (drafted[place + 1 :], drafted[:place][::-1]):
                absent = takewhile(lambda each: each.key in self._missing or each.key in emptied, side)
                for gone in takewhile(partial(_took_in, new.text, old.text), absent):
                    span = min(span[0], gone.start), max(span[1], gone.end)
                    self._edits += [Edit(gone, None)] * (gone.key not in emptied)
            if new.span == old.span:
                self._edits[at] = Edit(old, new._replace(start=span[0], end=span[1]))


def cue_edits(version: Caption, cues: Sequence[Saved]) -> list[Edit]:
    """Of a file that has all of a caption's sentences, so that one which it lacks was deleted."""
    left, unknown, edits = dict(enumerate(version.timed_sentences)), [], []
    by_text: dict[str, list[int]] = {}
    for at, each in left.items():
        by_text.setdefault(srt_text(each.text), []).append(at)
    spans = {each.span for each in left.values()}
    for cue in sorted(cues, key=lambda cue: (cue.start, cue.end) not in spans):
        if alike := [at for at in by_text.get(srt_text(cue.text or ""), ()) if at in left]:
            old = left.pop(min(alike, key=lambda at: abs(left[at].start - (cue.start or 0))))
            edits.append(Edit(old, cue.over(old, version)))
        else:
            unknown.append(cue)
    in_order = len(unknown) == len(left)
    for cue in (each for each in cues if each in unknown):
        new = new_sentence(cue, version, _room(version, edits[-1].new if edits else None))
        place = next((at for at, each in left.items() if in_order or (new and overlap(each, new))), None)
        edits.append(Edit(None, new) if place is None else Edit(left[place], cue.over(left.pop(place), version)))
    return [each for each in (*edits, *(Edit(old, None) for old in left.values())) if each.old != each.new]


def nearest(
    versions: Mapping[str, Caption], cues: Sequence[Saved], replaced: Collection[str] = ()
) -> tuple[str, list[Edit]]:
    """The version that a file most likely began as, and its edits: with the most sentences intact, then most words.

    A sentence that the file itself has `replaced` is the least likely to have been edited again.
    """

    def distance(key: str) -> tuple[int, float]:
        texts = [(old.text if old else "", new.text if new else "") for old, new in found[key]]
        sizes = [
            max(0.01, 1 - kept if (kept := _likeness(*pair)) >= 0.5 else 1) + (pair[0] in replaced) for pair in texts
        ]
        return sum(bool(old) for old, _ in texts) - len(versions[key].timed_sentences), sum(sizes)

    found: dict[str, list[Edit]] = {}
    refusals = []
    for key, version in versions.items():
        try:
            found[key] = cue_edits(version, cues)
        except ValueError as error:  # of another content's duration, perhaps
            refusals.append(error)
        if found.get(key) == []:
            return key, []
    if not found:
        raise refusals[0]
    return (key := min(found, key=distance)), found[key]


def new_sentence(saved: Saved, caption: Caption, room: Span) -> Sentence | None:
    if saved.start is not None and saved.end is None and saved.start >= room[1]:
        room = saved.start, caption.end
    if (new := saved.over(Sentence("", *room), caption)) and caption.duration is not None:
        check_span(new.span, caption)
    return new


def spread(sentences: Sequence[Sentence], span: Span) -> list[Sentence]:
    """By their lengths."""
    lengths = list(accumulate((len(each.text) for each in sentences), initial=0))
    bounds = (round(span[0] + (span[1] - span[0]) * length / max(lengths[-1], 1), 3) for length in lengths)
    return [each._replace(start=start, end=end) for each, (start, end) in zip(sentences, pairwise(bounds), strict=True)]


def _room(caption: Caption, before: Sentence | None) -> Span:
    start = before.end if before else caption.start
    after = next((each for each in caption.timed_sentences if each.start >= start), None)
    end, neighbour = after.start if after else round(caption.end, 3), before or after
    return neighbour.span if neighbour and end - start < SHORTEST_GAP else (start, end)


def _took_in(text: str, before: str, neighbour: Sentence) -> bool:
    """By the words that only the neighbour had. The long ones count most."""
    now, own = set(_words(text)), set(_words(before))
    return all(
        sum(map(len, words & now)) > MOST_LETTERS * sum(map(len, words))
        for words in (own, set(_words(neighbour.text)) - own)
    )


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, _words(first), _words(second), autojunk=False).ratio()


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
