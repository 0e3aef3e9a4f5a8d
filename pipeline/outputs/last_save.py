"""A file that stays open, and is saved again and again.

Each save differs from the version that we wrote by all the changes so far, of which only the new ones count. A save
that lacks an earlier change may be an undo, or another copy of the file. Nothing tells which, so it undoes nothing.
A "no" that was typed under `checked` does tell, since the file that we wrote has an empty cell there.
"""

from collections.abc import Container, Iterator, Sequence

from videoprose.common.files import digest
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.outputs.caption import Sentence, overlap_seconds
from videoprose.pipeline.outputs.edits import REVIEW, TEXT, TIMES, changed_fields
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.saved_rows import similarity

LEAST_SIMILARITY = 0.5  # of an added row's words, by which it is recognised in the next save


class LastSave:
    """What the last save of one file changed in one version of a caption, compared with its newest save."""

    def __init__(
        self, record: Record, changes: Sequence[Change], keys_in_file: Container[str] | None, unticked: Container[str]
    ) -> None:
        """Compare the newest save's `changes` with the last save's record.

        `keys_in_file` is for a table, whose missing rows say nothing. `unticked` has the keys of rows that say "no".
        """
        self._keys_in_file, self._unticked = keys_in_file, unticked
        self._earlier = saved_changes(record)
        changed = {each.old.key for each in changes if each.old}
        only_unticked = [old for old, _, _ in self._earlier if old and old.key in unticked and old.key not in changed]
        self._changes = [*changes, *(Change(old, old) for old in only_unticked)]
        self._replaced = set(record.get("replaced", ()))  # digests of values that a later save wrote over
        self._predecessors = self._match()  # by the place of a change in each list

    def lacking(self) -> list[Sentence]:
        """Return the rows whose earlier changes the newest save lacks, or has in a form that was since replaced."""
        successors = {earlier: self._changes[at] for at, earlier in self._predecessors.items()}
        rows = [new for _, new, _ in self._changes if new and digest(new.text) in self._replaced]
        for at, (old, new, _) in enumerate(self._earlier):
            if at in successors:
                is_lacking = old and _has_reverted(old, new, successors[at].new, old.key in self._unticked)
            else:
                is_lacking = not self._is_filtered_out(old)
            if is_lacking:
                rows += [row for row in (new or old,) if row]
        return rows

    def new_changes(self, is_same_copy: bool) -> Iterator[Change | None]:
        """Yield what is to be merged of each change. Another copy's are merged as if it were the first to be saved."""
        for at, change in enumerate(self._changes):
            earlier = self._earlier[self._predecessors[at]] if is_same_copy and at in self._predecessors else None
            new = change.new if change.new and change.new.text else None
            if earlier and earlier.new:
                yield Change(earlier.new, new and new._replace(key=earlier.new.key), change.track)
            elif (earlier or not change.old) and not new:  # it was removed already, or is an empty row
                yield None
            else:
                yield change

    def record(self, keys: Sequence[str | None], is_same_copy: bool) -> Record:
        """Return the record for the next save. `keys` are those of the rows that the changes went to."""
        changes = [
            Change(old, new and new._replace(key=key or new.key), track)
            for (old, new, track), key in zip(self._changes, keys, strict=True)
            if old != new and (old or (new and new.text))
        ]
        matched = set(self._predecessors.values())
        if is_same_copy:
            changes += (each for at, each in enumerate(self._earlier) if at not in matched)
        texts = {each.new.text for each in changes if each.new}
        rewordings = (new.text for old, new, _ in self._earlier if new and new.text != (old and old.text))
        replaced = self._replaced | {digest(text) for text in rewordings if is_same_copy}
        replaced -= set(map(digest, texts))
        return {"changes": changes, "replaced": sorted(replaced)} if changes or replaced else {}

    def _is_filtered_out(self, old: Sentence | None) -> bool:
        return self._keys_in_file is not None and (old is None or old.key not in self._keys_in_file)

    def _match(self) -> dict[int, int]:
        """Find each change's predecessor: by its key, or for an added row, which has none, by its words or times."""
        by_key = {(each.track, each.old.key): at for at, each in enumerate(self._earlier) if each.old}
        matches = {
            at: by_key[track, old.key]
            for at, (old, _, track) in enumerate(self._changes)
            if old and (track, old.key) in by_key
        }
        earlier_additions = [(at, each) for at, each in enumerate(self._earlier) if not each.old]
        candidates = [
            (_likeness(change.new, earlier.new), at, earlier_at)
            for at, change in enumerate(self._changes)
            if not change.old
            for earlier_at, earlier in earlier_additions
            if change.new and earlier.new and change.track == earlier.track
        ]
        claimed = set()
        for likeness, at, earlier_at in sorted(candidates, key=lambda each: -each[0]):
            if likeness > 0 and at not in matches and earlier_at not in claimed:
                matches[at] = earlier_at
                claimed.add(earlier_at)
        return matches


def saved_changes(record: Record) -> list[Change]:
    """Return the changes that a `LastSave` recorded. Each new row has the key of the row that it went to."""
    return [
        Change(old and Sentence.from_record(old), new and Sentence.from_record(new), track)
        for old, new, track in record.get("changes", ())
    ]


def _has_reverted(old: Sentence, earlier: Sentence | None, now: Sentence | None, is_unticked: bool) -> bool:
    """Whether a field that an earlier save changed is as we wrote it again."""
    if now is None:
        return False
    changed = set(changed_fields(old, earlier)) if earlier else {TEXT}
    if TEXT in changed:  # then its times may only have followed from a split or a join
        changed.discard(TIMES)
    if is_unticked:
        changed.discard(REVIEW)
    return not changed <= changed_fields(old, now).keys()


def _likeness(added: Sentence, earlier: Sentence) -> float:
    """Score how likely an added row is to be an earlier one. It is 0 if they aren't."""
    overlap = overlap_seconds(added.span, earlier.span)
    longer = max(added.end - added.start, earlier.end - earlier.start)
    if not added.text:  # it was emptied
        return 0.1 if overlap > 0 else 0
    shared_time = overlap / longer if overlap > 0 else 0
    if added.text == earlier.text:
        return 3 + shared_time
    shared_words = similarity(added.text, earlier.text)
    is_alike = shared_words >= LEAST_SIMILARITY and overlap > 0
    return shared_words + shared_time if is_alike or added.span == earlier.span or shared_time > 0.5 else 0
