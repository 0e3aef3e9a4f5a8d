"""A folder of captions that people read and correct. Their edits are taken in before anything is replaced."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from videoprose.common.errors import UsageError, UserError, examples
from videoprose.common.files import content_digest, text_digest, write_json_lines, write_text
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.outputs import first_format
from videoprose.pipeline.outputs.caption import PERSON, Caption, Sentence
from videoprose.pipeline.outputs.corrections import Corrections, content_key
from videoprose.pipeline.outputs.edits import Change
from videoprose.pipeline.outputs.intake import Intake
from videoprose.pipeline.outputs.subtitles import SUBTITLE_FORMATS, subtitle_files, subtitle_names
from videoprose.pipeline.outputs.versions import Listing, Versions, version_key
from videoprose.pipeline.outputs.writers import REPORT, RESULTS, TABLE, WRITERS, table
from videoprose.pipeline.outputs.written_files import FORMAT_VERSION, JOURNAL, WrittenFiles

WORK_FOLDER = ".videoprose"
CONFLICTS, CORRECTIONS, STAMP = "conflicts.jsonl", "corrections.jsonl", "written.stamp"


class CaptionFolder:
    """It reads its journals once. To `write` or `correct`, take the folder's lock and then make one."""

    def __init__(self, path: Path, of_run: bool = False) -> None:
        """The folder of a run's captions stage has no subtitles, and keeps the models' own files under runs/."""
        self.path, self.work, self._of_run = path, path / WORK_FOLDER, of_run
        self._versions = Versions(self.work / "versions.jsonl")
        taken = [name for name in (*WRITERS, REPORT) if (path / name).exists()]
        if taken and not of_run and not (self.work / JOURNAL).exists():
            raise UsageError(f"{path / taken[0]} is not ours, and would be replaced. Choose another --out.")

    def captions(self) -> dict[str, Caption]:
        """By id, as corrected. An edit to a file counts once `write` has taken it in."""
        listed = self._listing.captions() or {each.id: each for each in self._first_format({})}
        return {video: self._corrections.apply(caption) for video, caption in sorted(listed.items())}

    def corrections(self) -> list[Caption]:
        """Those of its captions in which a person has changed a sentence."""
        if not (self.work / CORRECTIONS).exists():
            return []
        return [caption for caption in self.captions().values() if caption.correction]

    def corrected(self, captions: Sequence[Caption]) -> list[Caption]:
        """A model's captions as corrected, and after them the corrected videos that the folder lists besides."""
        if not (self.work / CORRECTIONS).exists():
            return list(captions)
        given = {each.id: each for each in captions}
        return [self._corrections.apply(each) for each in (*captions, *self._staying(given, []))]

    def correct(self, video: str, old: Sentence | None, new: Sentence | None) -> Caption:
        """Records that a person made `new` of `old`, added it or removed `old`. The next `write` shows it in the files.

        If someone else has changed `old` meanwhile, both edits are kept, as a conflict.
        """
        self._adopt({})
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

    def write(self, captions: Sequence[Caption] = (), complete: bool = True) -> None:
        """Takes in any edits, and writes these captions as corrected.

        A video that is not among them leaves the folder, unless a person has corrected it. None leaves if they are
        not `complete`, as after an interruption, or if there are none.
        """
        given, stamp = {each.id: each for each in captions}, self.work / STAMP
        inputs = text_digest(repr([captions, complete, *WRITERS, *SUBTITLE_FORMATS]))
        if stamp.exists() and stamp.read_bytes() == self._stamp(inputs).encode() and self._files.are_untouched():
            return
        stamp.unlink(missing_ok=True)
        self._adopt(given)
        earlier = self._listing.captions()
        subtitled = {} if self._of_run else {name: video for video in given for name in subtitle_names(video)}
        intake = Intake(self._files, self._corrections, self._versions, self._listing, given)
        intake.take_files(self._files.look([*WRITERS, *subtitled]), subtitled)
        listed = {} if complete and given else dict(earlier)
        listed |= {each.id: each for each in self._staying(given, list(intake.edited.values()))} | given
        if not listed:
            return
        order = given if len(given) == len(listed) else sorted(listed)
        shown = [self._corrections.apply(listed[video]) for video in order]
        changed = self._listing.changed(shown)
        self._versions.add(changed)
        self._replace_files(shown, intake)
        self._report_troubles(shown, earlier)
        self._corrections.save()
        self._listing.update(listed, changed)  # last, since until now the files have shown the earlier versions
        if not (self.path / CONFLICTS).exists():  # which are reported every time
            write_text(stamp, self._stamp(inputs))

    def _stamp(self, inputs: str) -> str:
        """Spares a command that changes nothing from rendering every file again."""
        corrections = self.work / CORRECTIONS
        return f"{FORMAT_VERSION} {inputs} {content_digest(corrections) if corrections.exists() else ''}"

    @cached_property
    def _files(self) -> WrittenFiles:
        return WrittenFiles(self.path, self.work)

    @cached_property
    def _listing(self) -> Listing:
        return Listing(self.work / "listed.jsonl")

    @cached_property
    def _corrections(self) -> Corrections:
        corrections = Corrections(self.work / CORRECTIONS)
        for caption, shown in self._listing.corrected():
            if corrections.restore(caption, shown):
                log.warning("The journal of corrections is damaged. Those of %r are as last shown.", caption.id)
        return corrections

    def _first_format(self, given: dict[str, Caption]) -> list[Caption]:
        if self._listing.exists() or "format_version" in self._files.notes(TABLE):
            return []
        if self._of_run:
            return first_format.run_captions(self.path, given) if (self.path / "stage.json").exists() else []
        if not self._files.is_first_format(TABLE):
            return []
        return first_format.folder_captions(self.path, self.work, self._files.is_ours(RESULTS), given)

    def _adopt(self, given: dict[str, Caption]) -> None:
        if captions := self._first_format(given):
            self._versions.add(captions)
            self._listing.update({each.id: each for each in captions}, captions)

    def _staying(self, given: dict[str, Caption], edited: list[Caption]) -> list[Caption]:
        """The corrected videos that were not given, unless another video has their name."""
        contents = {content_key(each) for each in given.values()}
        return [
            each
            for each in ({each.id: each for each in edited} | self._listing.captions()).values()
            if each.id not in given and content_key(each) not in contents and self._corrections.apply(each) != each
        ]

    def _replace_files(self, shown: list[Caption], intake: Intake) -> None:
        texts = {name: render(shown) for name, render in WRITERS.items() if name != TABLE}
        texts[TABLE] = table(shown, intake.own_columns, intake.own_rows)
        notes: dict[str, Record] = {TABLE: {"columns": intake.own_columns, "rows": intake.own_rows}}
        once_written = dict(notes)
        for caption in () if self._of_run else shown:
            note = {"video": caption.id, "shown": version_key(caption)}
            for name, text in subtitle_files(caption).items():
                texts[name], notes[name], once_written[name] = text, {"video": caption.id}, note
        self._files.replace(texts, intake.unread, notes, once_written)

    def _report_troubles(self, shown: list[Caption], earlier: dict[str, Caption]) -> None:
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
        if left := [each.id for each in gone if each.id not in ids]:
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
