"""A folder of captions that people read and correct. Their edits are taken in before anything is replaced."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from filelock import FileLock, Timeout

from videoprose.common.errors import UsageError, UserError, examples
from videoprose.common.files import write_json_lines
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS
from videoprose.pipeline.outputs import migrations, report_page
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.catalog import CORRECTIONS, EXPORTED, LISTED, OWN, PLACE, WHOLE, Catalog
from videoprose.pipeline.outputs.corrections import Correction, Edit
from videoprose.pipeline.outputs.database import BATCH, as_text
from videoprose.pipeline.outputs.exports import Exports
from videoprose.pipeline.outputs.intake import Intake
from videoprose.pipeline.outputs.places import Places
from videoprose.pipeline.outputs.read_back import check_span
from videoprose.pipeline.outputs.writers import REPORT, TABLE, WRITERS

WORK_FOLDER = ".videoprose"
CONFLICTS = "conflicts.jsonl"
# How we know our own among the files that are never read back.
OPENINGS = {REPORT: rb".*<title>[^<]*videoprose", **dict.fromkeys([FAILURES, WARNINGS, CONFLICTS], rb'\{"id": ')}


class ConflictError(UserError):
    """Someone else has changed the sentence meanwhile."""


class CaptionFolder:
    """Any number of threads and commands may read and correct one at once. They take turns at writing its files."""

    def __init__(self, path: Path, of_run: bool = False) -> None:
        """The folder of a run's captions stage has no subtitles, and keeps the models' own files under runs/."""
        self.path, self.work, self._of_run = path, path / WORK_FOLDER, of_run
        self.is_read_only = is_read_only(path)
        self.catalog = Catalog(self.work)
        if self.is_read_only and (migrations.is_needed(path, self.work, of_run) or not self.catalog.is_current()):
            self.catalog = Catalog(_journals_copied(self.work, self.scratch))
        self._exports = Exports(path, self.catalog, has_subtitles=not of_run)
        self._turn = FileLock(self.catalog.path.with_name(".exports.lock"))
        if is_older := migrations.is_needed(path, self.catalog.path.parent, of_run):
            with self._turn:
                migrations.migrate(path, self.catalog, self._exports, of_run)
        self._refuse_others_files()
        self.catalog.path.parent.mkdir(parents=True, exist_ok=True)
        self.catalog.catch_up()
        if is_older and not self.is_read_only:
            self.write()

    @cached_property
    def scratch(self) -> Path:
        """For what a read-only folder needs made."""
        weakref.finalize(self, shutil.rmtree, folder := tempfile.mkdtemp(), ignore_errors=True)
        return Path(folder)

    def captions(self) -> dict[str, Caption]:
        """By id, as corrected. An edit to a file counts once `write` has taken it in."""
        return {each.id: each for each in self.catalog.captions()}

    def as_corrected(self, caption: Caption) -> Caption:
        """Return a model's caption with the corrections that the folder has for its video."""
        correction = self.catalog.correction(caption.content)
        return correction.apply(caption) if correction else caption

    def corrections(self) -> list[Caption]:
        """Those of its captions that a person has worked on."""
        videos = sorted(video for _, some in self.catalog.corrections() for video in some)
        return list(filter(None, map(self.catalog.shown, videos)))

    def correct(self, video: str, old: Sentence | None, new: Sentence | None) -> Caption:
        """Records that a person made `new` of `old`, added it or removed `old`. The next `write` shows it in the files.

        If someone else has reworded `old` meanwhile, both edits are kept, as a conflict.
        """
        return self.edit(video, [Edit(old, new)])

    def edit(self, video: str, edits: Sequence[Edit], refuses_conflicts: bool = False) -> Caption:
        def save() -> Caption:
            with self.catalog.transaction():
                if (shown := self.catalog.shown(video)) is None:
                    raise UserError(f"{self.path} has no caption for {video!r}. Check the video's id.")
                checked = [_checked(each, shown) for each in edits]
                now = {each.key: each[:3] for each in shown.timed_sentences}
                if refuses_conflicts and any(old and now.get(old.key) != old[:3] for old, _ in checked):
                    raise ConflictError("This sentence has been changed elsewhere.")
                seen = tuple(filter(None, (old for old, _ in checked)))
                self.catalog.correct(replace(shown, timed_sentences=seen), checked)
                return self.catalog.shown(video) or shown

        if self.is_read_only:
            raise UserError(f"{self.path} is read-only. Correct a copy of it.")
        return self.catalog.mending(save)

    def take_edits(self, videos: Iterable[str] = (), most_others: int = 0) -> bool:
        """From the table, the JSON, these videos' files and so many more; unless another command is at that."""
        if not self.is_read_only:
            with suppress(Timeout), self._turn.acquire(timeout=0):
                files = [*self._exports.files([WHOLE, *videos]), *islice(self._exports.files(), most_others)]
                return bool(self.catalog.mending(lambda: self._exports.take_edits(dict.fromkeys(files))))
        return False

    def require_edits(self) -> None:
        """Take in every edit, and write the files. Raises UserError if an edit can't be taken in.

        Whatever publishes the captions calls this first, so that it never ships what a person has changed.
        """
        if self.is_read_only:
            if edited := self._exports.edited_files():
                raise UserError(
                    f"{self.path} is read-only, so the edits to {examples(edited)} can't be taken in. "
                    "Let it be written, or use a copy of it."
                )
            return
        self.write()
        if troubles := self.troubles():
            raise UserError(f"Stopped, since your edits can't all be taken in. {' '.join(troubles)}")

    def troubles(self) -> list[str]:
        return [why for _, why in self._exports.unread.values()]

    def write(self, captions: Sequence[Caption] = (), failed: Collection[str] = (), prune: bool = False) -> None:
        """Takes in any edits, and adds these captions. A video that `failed` keeps what it had, unless it has more now.

        With `prune` every other video leaves the folder, unless a person has corrected it.
        """

        def update() -> None:
            self._mend_corrections()
            self._exports.take_edits(self._exports.files())
            self._list(captions, failed, prune)
            self.export()

        with self._turn:
            self.catalog.mending(update)

    def export(self) -> None:
        """Writes what has changed, and looks for no edits."""
        with self._turn:
            # First, so that no kill leaves in the report what a correction removed.
            report = (self.path.with_name("06_evaluate") if self._of_run else self.path) / REPORT
            if self.catalog.rows("SELECT 1 FROM due LIMIT 1"):
                report_page.reword(report, self.corrections())
            self._exports.write()
            self._report_conflicts()

    def _list(self, captions: Sequence[Caption], failed: Collection[str], prune: bool) -> None:
        catalog, given = self.catalog, {each.id: each for each in captions}
        for earlier in filter(None, map(catalog.said, failed)):
            if earlier.id not in given or _covered(earlier) > _covered(given[earlier.id]) + 0.002:
                given[earlier.id] = replace(earlier, older=True)
        if not given:
            return
        waiting, replaced = iter(given.values()), []
        while batch := list(islice(waiting, BATCH)):
            replaced += catalog.add(batch)
        contents = {each.content for each in given.values()}
        if new := [video for video, content in replaced if content not in contents and content != video]:
            log.warning("%d videos have new content, and so a new caption: %s", len(new), examples(new))
        listed = (
            as_text(video)
            for rows in catalog.paged("SELECT * FROM shown WHERE video > ? ORDER BY 1", b"")
            for video, _ in rows
        )
        leaving = [video for video in listed if video not in given and (prune or self._renamed(video) in given)]
        leaving = [video for video in leaving if not self._is_only_one_corrected(video, contents)]
        catalog.publish({(LISTED, video): {} for video in leaving})
        if prune:
            Places(self.work).keep_only(lambda video: video in given or video in failed or bool(catalog.said(video)))
            if leaving:
                log.warning("%s no longer lists %d videos, which this run did not caption.", TABLE, len(leaving))
        if catalog.get(OWN, "").get("rows"):  # which may have been waiting for these videos
            with suppress(ValueError):
                (intake := Intake(catalog, TABLE)).read_rows([])
                intake.save()

    def _renamed(self, video: str) -> str:
        """It ends, since an id is given up only for one that has a place."""
        while "now" in (place := self.catalog.get(PLACE, video)):
            video = place["now"]
        return video

    def _is_only_one_corrected(self, video: str, contents: Collection[str]) -> bool:
        content = self.catalog.get(LISTED, video)["content"]
        return content not in contents and not (self.catalog.correction(content) or Correction(video)).is_undone

    def _mend_corrections(self) -> None:
        """The version that was last exported is a second copy of a correction."""
        for batch in self.catalog.paged("SELECT turn, video FROM due WHERE turn > ? ORDER BY 1", 0):
            with self.catalog.transaction():
                for video in (as_text(video) for _, video in batch):
                    last = self.catalog.version(self.catalog.get(EXPORTED, video).get("version"))
                    if not (last and last.revision and (said := self.catalog.said(video))):
                        continue
                    held = self.catalog.correction(last.content) or Correction(video)
                    if held.revision < last.revision and said.content == last.content:
                        log.warning("The journal of corrections is damaged. Those of %r are as last shown.", video)
                        self.catalog.append(CORRECTIONS, {said.content: Correction.between(said, last).record()})

    def _report_conflicts(self) -> None:
        clashes, orphans = list[Record](), list[Record]()
        for correction, videos in self.catalog.corrections():
            reason = "two edits of one sentence"
            clashes += (
                {"id": each, "reason": reason, "sentences": pair} for each in videos for pair in correction.conflicts
            )
            if not videos and (kept := [each for each in correction.sentences if each not in correction.said]):
                cells = dict(chain.from_iterable(each.cells for each in kept))
                reason, texts = "the video was replaced, or has left the folder", [each.text for each in kept]
                orphans.append({"id": correction.video, "reason": reason, "sentences": texts, "columns": cells})
        path = self.path / CONFLICTS
        if clashes:
            log.warning(
                "Edits conflict in %s. Every output has both sentences until you remove one in the table or the "
                "viewer; see %s",
                *(examples(dict.fromkeys(each["id"] for each in clashes)), path),
            )
        if orphans:
            log.warning(
                "The corrections of %s were for content that is no longer here. They are kept in %s, and come back "
                "if it does.",
                *(examples(each["id"] for each in orphans), path),
            )
        if clashes or orphans:
            write_json_lines(path, clashes + orphans)
        else:
            path.unlink(missing_ok=True)

    def _refuse_others_files(self) -> None:
        taken = [name for name, opening in OPENINGS.items() if _opens_otherwise(self.path / name, opening)]
        if not self.catalog.path.with_name(self.catalog.journals[0]).exists():
            taken += [name for name in WRITERS if (self.path / name).exists()]
        if taken and not self._of_run:
            raise UsageError(
                f"{self.path / taken[0]} is not ours, and would be replaced. Move it, or choose another --out."
            )


def is_read_only(path: Path) -> bool:
    return any(each.is_dir() and not os.access(each, os.W_OK) for each in (path, path / WORK_FOLDER))


def _checked(edit: Edit, shown: Caption) -> Edit:
    old, new = edit
    if old and not old.key:
        old = next((each for each in shown.timed_sentences if each[:3] == old[:3]), old)
    if new and new[:3] != (old or ())[:3]:
        text = new.text if old and "\n" in old.text else " ".join(new.text.split())
        new = new._replace(text=text.strip(), start=round(new.start, 3), end=round(new.end, 3))
        if not new.text:
            raise UserError("A sentence needs words.")
        try:
            check_span(new.span, shown)
        except ValueError as error:
            raise UserError(f"This can't be saved: {error}.") from error
    if old and new and not new.key:  # which says nothing of the mark or the cells
        new = old._replace(text=new.text, start=new.start, end=new.end, checked=old.checked or new.checked)
    return Edit(old, new)


def _journals_copied(work: Path, target: Path) -> Path:
    for path in (*work.glob("*.jsonl"), *work.glob("captions/*.jsonl")):
        (copy := target / path.relative_to(work)).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
    Catalog(target).path.touch()
    return target


def _opens_otherwise(path: Path, opening: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(start := file.read(2000)) and not re.match(opening, start, re.S)


def _covered(caption: Caption) -> float:
    return sum(end - start for start, end in caption.stretches)
