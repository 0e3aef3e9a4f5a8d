"""What a saved subtitle or JSON file changes. They have no keys, so cues and versions have to be recognised."""

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence

from videoprose.pipeline.outputs.caption import Caption, Sentence, overlap_seconds
from videoprose.pipeline.outputs.edits import TEXT, TIMES, changed_fields, fields_of
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.read_back import SavedRow
from videoprose.pipeline.outputs.saved_rows import added_sentence, edited_sentence, similarity
from videoprose.pipeline.outputs.subtitles import srt_text

Tracks = Mapping[str, Sequence[SavedRow]]

# What a changed value counts against a version, where one that is new counts up to 1.
COST_OF_A_REPEAT = 0.01  # the file's last save had it too
COST_OF_ANOTHER_VERSIONS_VALUE = 2.5  # it is more likely from that version than typed again


def pair_cues(version: Caption, track: str, cues: Sequence[SavedRow]) -> list[tuple[Sentence | None, SavedRow | None]]:
    """Pair each cue with the row that it was written from. A row that has no cue was deleted."""
    unclaimed = dict(enumerate(each for each in version.track(track) if not each.rejected))
    by_text: dict[str, list[int]] = {}
    for at, row in unclaimed.items():
        by_text.setdefault(srt_text(row.text), []).append(at)
    spans = {row.span for row in unclaimed.values()}
    originals: dict[int, Sentence] = {}  # by a cue's place
    for place, cue in sorted(enumerate(cues), key=lambda pair: (pair[1].start, pair[1].end) not in spans):
        same_words = [at for at in by_text.get(srt_text(cue.text or ""), ()) if at in unclaimed]
        if same_words:
            distances = {at: abs(unclaimed[at].start - (cue.start or 0)) for at in same_words}
            originals[place] = unclaimed.pop(min(distances, key=distances.__getitem__))
    reworded = [place for place in range(len(cues)) if place not in originals]
    pairs_in_order = len(reworded) == len(unclaimed)
    for place in reworded:
        found = next((at for at, row in unclaimed.items() if pairs_in_order or _overlaps(row, cues[place])), None)
        if found is not None:
            originals[place] = unclaimed.pop(found)
    return [
        *((originals.get(place), cue) for place, cue in enumerate(cues)),
        *((row, None) for row in unclaimed.values()),
    ]


def cue_changes(version: Caption, tracks: Tracks) -> list[Change]:
    """Compare a file that has all of a caption's rows in these tracks with one version of it."""
    changes = []
    for track, cues in tracks.items():
        new = None
        for old, cue in pair_cues(version, track, cues):
            if cue is None:
                changes.append(Change(old, None, track))
            else:
                new = edited_sentence(cue, old, version) if old else added_sentence(cue, version, new)
                changes.append(Change(old, new, track))
    return [each for each in changes if each.old != each.new]


def nearest_version(
    versions: Sequence[Caption],
    tracks: Tracks,
    likeliest: str | None,
    saved_before: Callable[[Caption], Sequence[Change]] = lambda _: (),
) -> tuple[Caption, list[Change]]:
    """Find the version that a file most likely began as, and return it with what the file changes in it.

    `versions` has the newest first, and `likeliest` is the key of the one that wins a tie. `saved_before` gives what
    the file's last save changed in a version.
    """
    written = {value for version in versions for value in _values_in(version, tracks)}
    candidates, refusals = [], []
    for age, version in enumerate(versions):
        try:
            changes = cue_changes(version, tracks)
        except ValueError as error:  # of another content's duration, perhaps
            refusals.append(error)
            continue
        repeated = {value for change in saved_before(version) for value in _new_values(change).values()}
        cost = sum(_cost(change, repeated, written) for change in changes)
        candidates.append(((cost, version.version != likeliest, age), version, changes))
    if not candidates:
        raise refusals[0]
    _, version, changes = min(candidates, key=lambda each: each[0])
    return version, changes


def _cost(change: Change, repeated: Container[Hashable], written: Container[Hashable]) -> float:
    """Say how unlikely it is that a person made this change, and not that the file is of another version."""
    cost = 0.0
    for name, value in _new_values(change).items():
        if value in repeated:
            cost += COST_OF_A_REPEAT
        elif value in written:
            cost += COST_OF_ANOTHER_VERSIONS_VALUE
        elif name == TEXT and change.old and change.new:
            cost += 1 - similarity(change.old.text, change.new.text) / 2
        else:
            cost += 1
    return cost


def _new_values(change: Change) -> dict[str, Hashable]:
    """Return the values that a change sets, by field."""
    old, new, track = change
    if new is None:
        return {TEXT: (track, "removed", old and old.text)}
    return {name: _value(track, new, name) for name in (changed_fields(old, new) if old else (TEXT, TIMES))}


def _values_in(version: Caption, tracks: Tracks) -> Iterator[Hashable]:
    rows = ((track, row) for track in tracks for row in version.track(track))
    return (_value(track, row, name) for track, row in rows for name in fields_of(row))


def _value(track: str, row: Sentence, name: str) -> Hashable:
    """Name one field's value in a way that holds across versions, in which a row is known by its words."""
    return track, row.text, name, fields_of(row).get(name)


def _overlaps(row: Sentence, cue: SavedRow) -> bool:
    """Whether they share at least half of the shorter one's time."""
    if cue.start is None or cue.end is None:
        return False
    return 2 * overlap_seconds(row.span, (cue.start, cue.end)) >= min(row.end - row.start, cue.end - cue.start)
