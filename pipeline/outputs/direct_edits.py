"""Changes that come from the viewer or a program, and not from a saved file."""

from collections.abc import Sequence

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.outputs.caption import PARAGRAPH, SCREEN_TEXT, SENTENCES, SPEECH, Caption, Sentence
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.facts import is_computed, with_typed_value
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.redacted_words import RedactedWords
from videoprose.pipeline.outputs.saved_rows import check_span
from videoprose.pipeline.outputs.writers import COLUMNS

TRACKS = (SENTENCES, SPEECH, SCREEN_TEXT, PARAGRAPH)


class ConflictError(UserError):
    """Someone else has changed the sentence meanwhile."""


def save_changes(catalog: Catalog, video: str, changes: Sequence[Change], refuses_conflicts: bool) -> list[Change]:
    """Check changes, and store them as one save. Returns each row that they changed, as it was and as it is now."""
    with catalog.transaction():
        blank, content = catalog.blank(video), catalog.content_of(video)
        if blank is None or content is None:
            raise UserError(f"This folder has no caption for {video!r}. Check the video's id.")
        checked = [_checked(catalog, blank, each, refuses_conflicts) for each in changes if each.old or each.new]
        merge, keys = catalog.merge(content, blank.start, checked)
        if merge.has_conflict and refuses_conflicts:
            raise ConflictError("This sentence has been changed elsewhere.")
        for warning in merge.warnings:
            log.warning("For %r, %s", video, warning)
        rows = dict.fromkeys((change.track, key) for change, key in zip(checked, keys, strict=True))
        before = [_row(catalog, video, track, key) for track, key in rows]
        catalog.save(content, video, merge.edits)
        results = (
            Change(old, _row(catalog, video, track, key), track) for old, (track, key) in zip(before, rows, strict=True)
        )
        return [each for each in results if each.old != each.new]


def _row(catalog: Catalog, video: str, track: str, key: str) -> Sentence | None:
    if track == SENTENCES:
        return catalog.moments.sentence(video, key)
    return next((each for each in _track(catalog, video, track) if each.key == key), None)


def _track(catalog: Catalog, video: str, track: str) -> tuple[Sentence, ...]:
    caption = catalog.corrected(video)
    return caption.track(track) if caption else ()


def _checked(catalog: Catalog, blank: Caption, change: Change, refuses_conflicts: bool) -> Change:
    """Return a change with its row identified, and its values parsed. Raises UserError if it can't be saved."""
    old, new, track = change
    if track not in TRACKS:
        raise UserError(f"The track is {track!r}, but it should be one of {', '.join(TRACKS)}.")
    if old:
        if old.key:
            now = _row(catalog, blank.id, track, old.key)
        else:
            now = next((each for each in _track(catalog, blank.id, track) if each.cue == old.cue), None)
        if now and now.cue == old.cue:
            old = old._replace(author=now.author, confidence=now.confidence) if old.key else now
        elif refuses_conflicts and track != PARAGRAPH:
            raise ConflictError("This sentence has been changed elsewhere.")
        old = old if old.key else old.with_key(blank.start, ())
    if old and new and not new.key:  # which says nothing of the cells, and only by setting it of the mark
        marked = old.with_review(new.review) if new.checked or new.rejected else old
        new = marked._replace(text=new.text, start=new.start, end=new.end)
    try:
        return Change(old, new and _parsed(catalog, blank, old, new, track), track)
    except ValueError as error:
        raise UserError(f"This can't be saved: {error}.") from error


def _parsed(catalog: Catalog, blank: Caption, old: Sentence | None, new: Sentence, track: str) -> Sentence:
    clean = RedactedWords.of(catalog).removed_from
    if old is None or new.text != old.text:
        keeps_lines = track == SCREEN_TEXT or (old is not None and "\n" in old.text)
        new = new._replace(text=clean(new.text.strip() if keeps_lines else " ".join(new.text.split())))
        if not new.text and track != PARAGRAPH:
            raise ValueError("a sentence needs words")
    if track != PARAGRAPH and (old is None or new.span != old.span):
        new = new._replace(start=round(new.start, 3), end=round(new.end, 3))
        check_span(new.span, blank)
    if track != SENTENCES and (new.checked or new.rejected or new.cells):
        raise ValueError("only sentences have a mark and cells")
    if old and new.checked and new.rejected:  # the one that was just set counts
        new = new._replace(checked=not old.checked, rejected=old.checked)
    for name, cell in set(new.cells) - set(old.cells if old else ()):
        is_question = catalog.moments.has_column(blank.id, name)
        if name.lower() in COLUMNS or (is_question and is_computed(name)):
            raise ValueError(f"{name} is no column that can be typed in")
        new = with_typed_value(new, name, clean(cell), is_question)
    return new
