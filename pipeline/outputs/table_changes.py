"""What a saved table changes in one version of a caption. Its rows have keys."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from videoprose.common.spans import Span
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.read_back import SavedRow
from videoprose.pipeline.outputs.saved_rows import added_sentence, edited_sentence, similarity, words_of

MOST_LETTERS = 0.6  # of a sentence's, by which it is recognised inside another


def table_changes(version: Caption, rows: Sequence[SavedRow]) -> list[Change]:
    """Compare a video's rows with the version that they were written from.

    A row that is missing may have been filtered out, and so says nothing. A row that was added and has no words is
    returned as an addition with an empty text, since it may be one that an earlier save had filled.
    """
    changes: list[Change] = []  # one for each row
    above = None
    for row, old in zip(rows, _original_sentences(version, rows), strict=True):
        new = edited_sentence(row, old, version) if old else added_sentence(row, version, above)
        changes.append(Change(old, None if old and not new.text else new))
        above = new if new.text else above
    _share_times_of_splits(changes, rows)
    _extend_joins(changes, version)
    return [each for each in changes if each.old != each.new]


def _original_sentences(version: Caption, rows: Sequence[SavedRow]) -> list[Sentence | None]:
    """Find the sentence that each row was written from. Of a row and its copies, that is the least changed."""
    unclaimed = {each.key: each for each in version.rows}
    by_key: dict[str, list[int]] = {}
    for at, row in enumerate(rows):
        if row.key in unclaimed:
            by_key.setdefault(row.key, []).append(at)
    originals: list[Sentence | None] = [None] * len(rows)
    for key, copies in by_key.items():
        sentence = unclaimed.pop(key)
        likeness = {at: similarity(rows[at].text or "", sentence.text) for at in copies} if len(copies) > 1 else {}
        originals[max(copies, key=lambda at: likeness.get(at, 0))] = sentence
    for at, row in enumerate(rows):  # a row that has lost its key, and kept its words
        if originals[at] is None and row.text:
            twins = (each for each in unclaimed.values() if row.start in (None, each.start))
            twin = next((each for each in twins if words_of(each.text) == words_of(row.text)), None)
            originals[at] = unclaimed.pop(twin.key) if twin else None
    return originals


def _share_times_of_splits(changes: list[Change], rows: Sequence[SavedRow]) -> None:
    """Divide a sentence's time among the parts that it was split into, unless they were given their own."""
    additions = {at: new for at, (old, new, _) in enumerate(changes) if old is None and new and new.text}
    for at, (old, new, _) in enumerate(list(changes) if additions else ()):
        if old is None or (new and (new.text == old.text or new.span != old.span)):
            continue
        kept_words = set(words_of(new.text if new else ""))
        lost_words = set(words_of(old.text)) - kept_words
        parts = {at: new} if new else {}
        for other, added in additions.items():
            if (rows[other].start, rows[other].end) in ((None, None), old.span):
                own_words = set(words_of(added.text)) - kept_words
                has_lost_words = 2 * len(own_words & lost_words) >= min(len(own_words), len(lost_words)) > 0
                is_a_copy = new is not None and rows[other].key == old.key
                if has_lost_words or is_a_copy:
                    parts[other] = added
        order = sorted(parts)
        for other, part in zip(order, _spread([parts[each] for each in order], old.span), strict=True):
            changes[other] = changes[other]._replace(new=part)


def _extend_joins(changes: list[Change], version: Caption) -> None:
    """Give a sentence that took in its neighbours' words their time too, whether their rows were emptied or deleted."""
    with_words = {old.key for old, new, _ in changes if old and new}
    emptied = {old.key for old, new, _ in changes if old and not new}
    places = {each.key: at for at, each in enumerate(version.rows)}
    for at, (old, new, _) in enumerate(list(changes)):
        if not (old and new and old.text != new.text):
            continue
        start, end = new.span
        for side in (range(places[old.key] + 1, len(places)), range(places[old.key] - 1, -1, -1)):
            for neighbour in (version.rows[place] for place in side):
                if neighbour.key in with_words or not _took_in(new.text, old.text, neighbour.text):
                    break
                start, end = min(start, neighbour.start), max(end, neighbour.end)
                if neighbour.key not in emptied:
                    emptied.add(neighbour.key)
                    changes.append(Change(neighbour, None))
        if new.span == old.span:
            changes[at] = Change(old, new._replace(start=start, end=end))


def _spread(sentences: Sequence[Sentence], span: Span) -> list[Sentence]:
    """Divide a span among sentences, by their lengths."""
    lengths = list(accumulate((len(each.text) for each in sentences), initial=0))
    bounds = (round(span[0] + (span[1] - span[0]) * length / max(lengths[-1], 1), 3) for length in lengths)
    return [each._replace(start=start, end=end) for each, (start, end) in zip(sentences, pairwise(bounds), strict=True)]


def _took_in(text: str, before: str, neighbour: str) -> bool:
    """Whether a text has most of its earlier words, and of those that only its neighbour had. Long ones count most."""
    now, own = set(words_of(text)), set(words_of(before))
    return all(
        sum(map(len, words & now)) > MOST_LETTERS * sum(map(len, words))
        for words in (own, set(words_of(neighbour)) - own)
    )
