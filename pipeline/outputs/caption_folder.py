"""A folder of captions that people read and correct. Their edits are taken in before anything is replaced."""

import math
import re
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from videoprose.common.errors import UsageError, UserError, examples
from videoprose.common.files import text_digest, write_json_lines, write_text
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.outputs import first_format, report_page
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.corrections import FILE as CORRECTIONS
from videoprose.pipeline.outputs.corrections import Corrections, content_key, journal_digest
from videoprose.pipeline.outputs.edits import Change
from videoprose.pipeline.outputs.intake import Intake
from videoprose.pipeline.outputs.places import Places
from videoprose.pipeline.outputs.subtitles import SUBTITLE_FORMATS, subtitle_files
from videoprose.pipeline.outputs.versions import LISTING, VERSIONS, Listing, Versions, version_key
from videoprose.pipeline.outputs.writers import REPORT, TABLE, WRITERS, table
from videoprose.pipeline.outputs.written_files import FORMAT_VERSION, JOURNAL, WrittenFiles

WORK_FOLDER = ".videoprose"
CONFLICTS, STAMP = "conflicts.jsonl", "written.stamp"
WORD_INDEXES = "search/words*.lance"
# How we know our own among the files that are never read back.
OPENINGS = {REPORT: rb".*<title>[^<]*videoprose", **dict.fromkeys([FAILURES, WARNINGS, CONFLICTS], rb'\{"id": ')}


class CaptionFolder:
    """It reads its journals once. To `write` or `correct`, take the folder's lock and then make one."""

    def __init__(self, path: Path, of_run: bool = False, drops_index: bool = True) -> None:
        """The folder of a run's captions stage has no subtitles, and keeps the models' own files under runs/.

        A correction has the search index's words dropped, unless the caller is about to replace them.
        """
        self.path, self.work, self._of_run, self._drops_index = path, path / WORK_FOLDER, of_run, drops_index
        taken = [name for name, opening in OPENINGS.items() if not of_run and _opens_otherwise(path / name, opening)]
        if not of_run and not (self.work / JOURNAL).exists():
            taken += [name for name in WRITERS if (path / name).exists()]
        if taken:
            raise UsageError(f"{path / taken[0]} is not ours, and would be replaced. Move it, or choose another --out.")
        first_format.migrate(path, self.work, of_run)
        self._versions = Versions(self.work / VERSIONS)

    def captions(self) -> dict[str, Caption]:
        """By id, as corrected. An edit to a file counts once `write` has taken it in."""
        return {video: self._corrections.apply(caption) for video, caption in sorted(self._listing.captions().items())}

    def corrections(self) -> list[Caption]:
        """Those of its captions in which a person has changed a sentence."""
        if not (self.work / CORRECTIONS).exists():
            return []
        return [caption for caption in self.captions().values() if caption.correction]

    def corrected_speech(self) -> dict[str, object]:
        """By content, the transcripts that a person has changed."""
        return {key: each.speech for key, each in self._corrections.by_content.items() if each.speech is not None}

    def corrected(self, captions: Sequence[Caption], failed: Collection[str] = ()) -> list[Caption]:
        """What `write` would show."""
        return list(map(self._corrections.apply, self._listed(captions, failed).values()))

    def correct(self, video: str, old: Sentence | None, new: Sentence | None) -> Caption:
        """Records that a person made `new` of `old`, added it or removed `old`. The next `write` shows it in the files.

        If someone else has changed `old` meanwhile, both edits are kept, as a conflict.
        """
        if (caption := self._listing.get(video)) is None:
            raise UserError(f"{self.path} has no caption for {video!r}. Check the video's id.")
        if new is not None:
            new = Sentence(" ".join(new.text.split()), round(new.start, 3), round(new.end, 3), PERSON)
            if not (new.text and 0 <= new.start <= new.end < math.inf):
                raise UserError("A sentence needs words, and an end that is not before its start.")
        base = self._corrections.apply(caption)
        if old is not None and old[:3] not in [each[:3] for each in base.timed_sentences]:
            base = base.with_sentences([old])  # of an older version
        self._corrections.edit(caption, base, [Change([old] if old else [], [new] if new else [], old)])
        self._corrections.save()
        return self._corrections.apply(caption)

    def write(self, captions: Sequence[Caption] = (), failed: Collection[str] = (), prune: bool = False) -> None:
        """Takes in any edits, and adds these captions. A video that `failed` keeps what it had, unless it has more now.

        With `prune` every other video leaves the folder, unless a person has corrected it.
        """
        stamp = self.work / STAMP
        inputs = text_digest(repr([captions, sorted(failed), prune, *WRITERS, *SUBTITLE_FORMATS]))
        if stamp.exists() and stamp.read_bytes() == self._stamp(inputs).encode() and self._files.are_untouched():
            return
        stamp.unlink(missing_ok=True)
        earlier = self._listing.captions()
        intake = Intake(
            self._files, self._corrections, self._versions, self._listing, {each.id: each for each in captions}
        )
        intake.take_files(self._files.look(WRITERS))
        if not (listed := self._listed(captions, failed, prune, list(intake.edited.values()))):
            return
        shown = list(map(self._corrections.apply, listed.values()))
        changed = self._listing.changed(shown)
        self._versions.add(changed)
        in_the_way = self._replace_files(shown, intake)
        if reworded := [each for each in changed if self._listing.is_corrected(each.id) or each != listed[each.id]]:
            self.drop_old_wording(reworded)
        self._report_troubles(shown, earlier, prune)
        self._corrections.save()
        self._listing.update(listed, changed)  # last, since until now the files have shown the earlier versions
        if prune:
            Places(self.work).keep_only({*listed, *failed})
        if not (in_the_way or (self.path / CONFLICTS).exists()):  # which are reported every time
            write_text(stamp, self._stamp(inputs))

    def drop_old_wording(self, corrected: Sequence[Caption]) -> None:
        """From the report and the search index, so that what a correction removes can't be passed on with them."""
        for folder in [self.path.with_name("06_evaluate")] if self._of_run else [self.path, self.work / "report"]:
            report_page.reword(folder / REPORT, corrected)
        for index in self.work.glob(WORD_INDEXES) if self._drops_index else ():
            shutil.rmtree(index)

    def _listed(
        self, captions: Sequence[Caption], failed: Collection[str], prune: bool = False, edited: Sequence[Caption] = ()
    ) -> dict[str, Caption]:
        """The model's caption of each video that the folder is to list."""
        given, earlier = {each.id: each for each in captions}, self._listing.captions()
        for video in earlier.keys() & set(failed):
            if video not in given or _covered(earlier[video]) > _covered(given[video]) + 1e-6:
                given[video] = replace(earlier[video], older=True)
        held = {each.id: each for each in edited} | earlier
        if others := {video: caption for video, caption in held.items() if video not in given}:
            contents, renamed = {content_key(each) for each in given.values()}, Places(self.work).renamed()
            for video, caption in others.items():
                is_corrected = self._corrections.apply(caption) != caption and content_key(caption) not in contents
                if is_corrected or (video in earlier and not prune and renamed.get(video) not in given):
                    given[video] = caption
        return given if len(given) == len(captions) else dict(sorted(given.items()))

    def _stamp(self, inputs: str) -> str:
        """Spares a command that changes nothing from rendering every file again."""
        return f"{FORMAT_VERSION} {inputs} {journal_digest(self.work)}"

    @cached_property
    def _files(self) -> WrittenFiles:
        return WrittenFiles(self.path, self.work)

    @cached_property
    def _listing(self) -> Listing:
        return Listing(self.work / LISTING)

    @cached_property
    def _corrections(self) -> Corrections:
        corrections = Corrections(self.work / CORRECTIONS)
        for caption, shown in self._listing.corrected():
            if corrections.restore(caption, shown):
                log.warning("The journal of corrections is damaged. Those of %r are as last shown.", caption.id)
        return corrections

    def _replace_files(self, shown: list[Caption], intake: Intake) -> list[str]:
        """Returns the files of someone else's that lie where ours would."""
        texts = {name: render(shown) for name, render in WRITERS.items() if name != TABLE}
        texts[TABLE] = table(shown, intake.own_columns, intake.own_rows)
        notes: dict[str, Record] = {TABLE: {"columns": intake.own_columns, "rows": intake.own_rows}}
        once_written = dict(notes)
        for caption in () if self._of_run else shown:
            note = {"video": caption.id, "shown": version_key(caption)}
            for name, text in subtitle_files(caption).items():
                texts[name], notes[name], once_written[name] = text, {"video": caption.id}, note
        if others := self._files.others(name for name in texts if name not in WRITERS):
            log.warning(
                "%d files in %s are not ours, so they are left as they are: %s. Move them away to get ours.",
                *(len(others), self.path, examples(others)),
            )
        self._files.replace(texts, {*intake.unread, *others}, notes, once_written)
        return others

    def _report_troubles(self, shown: list[Caption], earlier: dict[str, Caption], prune: bool) -> None:
        conflicts: list[Record] = [
            {"id": each.id, "reason": "two edits of one sentence", "sentences": pair}
            for each in shown
            for pair in self._corrections.conflicts(each)
        ]
        if conflicts:
            log.warning(
                "Edits conflict in %s. Every output has both sentences until you remove one in %s; see %s",
                *(examples(dict.fromkeys(each["id"] for each in conflicts)), TABLE, self.path / CONFLICTS),
            )
        ids, contents = {each.id for each in shown}, {content_key(each) for each in shown}
        gone = [each for each in earlier.values() if content_key(each) not in contents]
        if replaced := [each.id for each in gone if each.id in ids and each.fingerprint]:
            log.warning("%d videos have new content, and so a new caption: %s", len(replaced), examples(replaced))
        if prune and (left := [each.id for each in gone if each.id not in ids]):
            log.warning("%s no longer lists %d videos, which this run did not caption.", TABLE, len(left))
        if set_aside := [each.id for each in gone if self._corrections.apply(each) != each]:
            log.warning(
                "The corrections of %s were for the content that was replaced. They are kept in %s, and come back "
                "if it does.",
                *(examples(set_aside), self.path / CONFLICTS),
            )
        conflicts += [
            {"id": each.video, "reason": "the video was replaced", "sentences": written, "columns": each.columns}
            for key, each in self._corrections.by_content.items()
            if key not in contents and ((written := each.written()) or each.columns)
        ]
        if conflicts:
            write_json_lines(self.path / CONFLICTS, conflicts)
        else:
            (self.path / CONFLICTS).unlink(missing_ok=True)


def _opens_otherwise(path: Path, opening: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(start := file.read(2000)) and not re.match(opening, start, re.S)


def _covered(caption: Caption) -> float:
    return sum(end - start for start, end in caption.stretches)
