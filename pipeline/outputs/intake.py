"""Taking what people saved in a folder's files into its corrections."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from videoprose.common.errors import examples
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.tables import MODEL_LABELLED
from videoprose.pipeline.outputs import read_back
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.corrections import Corrections, content_key
from videoprose.pipeline.outputs.edits import Change, merge
from videoprose.pipeline.outputs.read_back import Saved
from videoprose.pipeline.outputs.subtitles import TRANSCRIPTS
from videoprose.pipeline.outputs.versions import Listing, Version, Versions, has_provenance, nearest, version_key
from videoprose.pipeline.outputs.writers import COLUMNS, RESULTS, TABLE
from videoprose.pipeline.outputs.written_files import WrittenFiles


class Intake:
    def __init__(
        self,
        files: WrittenFiles,
        corrections: Corrections,
        versions: Versions,
        listing: Listing,
        given: Mapping[str, Caption],
    ) -> None:
        self._files, self._corrections, self._versions = files, corrections, versions
        self._listing, self._given = listing, given
        self._saved: dict[str, list[Caption]] = defaultdict(list)
        self.edited: dict[str, Caption] = {}  # by content: the model's captions that have new edits
        self.unread: set[str] = set()  # files that must be left as they are
        self.own_columns: list[str] = files.notes(TABLE).get("columns", [])
        self.own_rows: list[dict[str, str]] = []  # that name no video with a caption

    def take_files(self, names: list[str]) -> None:
        taken = set()
        # Tables come last, so that their words meet the times that the other files give.
        for name in sorted(names, key=lambda name: (name.endswith(".csv"), name != TABLE)):
            path = self._files.path / name
            try:
                if (text := read_back.decoded(path.read_bytes())).strip():  # an empty file is an accident
                    self._take_file(name, text)
                    taken.add(name)
            except ValueError as error:
                log.warning("%s is left as it is, and is not kept up to date: %s.", path, error)
                self.unread.add(name)
        if TABLE not in taken and (waiting := self._files.notes(TABLE).get("rows")):
            self._take_rows(TABLE, waiting)
        self._corrections.save()
        for name, captions in self._saved.items():  # only now, or a kill would make these edits look taken
            self._versions.add(captions, saved_in=name)
        if self.edited:
            log.info("Took in your edits to %s.", examples(each.id for each in self.edited.values()))

    def _take_file(self, name: str, text: str) -> None:
        if name.endswith(".csv"):
            header, rows = read_back.read_rows(text)
            kept = [] if name == TABLE else self.own_columns
            self.own_columns = list(dict.fromkeys([*kept, *(each for each in header if each not in COLUMNS)]))
            self._take_rows(name, rows)
        elif name == RESULTS:
            saved, heard = list(read_back.read_results(text)), list(read_back.read_speech(text))
            for each in heard:
                self._take_speech(each, may_be_old=True)
            known = self._take(name, saved)
            if strays := [each.video for each, is_known in zip(saved, known, strict=True) if not is_known]:
                raise ValueError(f"no video here is named {examples(strays)}; remove that entry")
        elif (suffix := name.rpartition(".")[2]) in ("srt", "vtt"):
            video = self._files.notes(name).get("video") or name.partition("/")[2].rpartition(".")[0]
            cues = read_back.read_cues(text, video, escaped=suffix == "vtt")
            if not (self._take_speech(cues) if name.startswith(TRANSCRIPTS) else self._take(name, [cues])[0]):
                raise ValueError(f"{video!r} has no caption here")
        else:
            raise ValueError("its edits can't be read back; move it away to get a new one")

    def _take_rows(self, name: str, rows: list[dict[str, str]]) -> None:
        known = self._take(name, list(map(read_back.saved_row, rows)))
        if strays := [row for row, is_known in zip(rows, known, strict=True) if not is_known]:
            self.own_rows += strays
            names = examples(row.get("video", "") for row in strays)
            log.warning("%d rows name no video that has a caption, and stay at the table's end: %s", len(strays), names)

    def _take(self, file: str, saved: list[Saved]) -> list[bool]:
        """Whether each part of the file is of a video that has a caption."""
        versions = [self._versions_of(each.video, self._files.notes(file).get("shown")) for each in saved]
        known = [(each, found) for each, found in zip(saved, versions, strict=True) if found]
        bases = [nearest(each, found, file) for each, found in known]
        behind = [
            each.video
            for (each, found), (base, _) in zip(known, bases, strict=True)
            if found[0].caption.correction and base.caption.timed_sentences != found[0].caption.timed_sentences
        ]
        if behind:
            log.warning(
                "%s was saved from an older copy, which lacks the latest corrections of %s. They are kept. To undo "
                "one, change it in the table as it is now.",
                *(file, examples(behind)),
            )
        up_to_date = not behind and len(known) >= len(self._listed)
        for (each, found), (base, changes) in zip(known, bases, strict=True):
            self._take_sentences(file, each, found, base.caption, changes)
            self._take_columns(each, found, base.caption, up_to_date)
        return list(map(bool, versions))

    def _take_speech(self, saved: Saved, may_be_old: bool = False) -> bool:
        """A file that `may_be_old` was perhaps saved for another video's sake, so an earlier transcript is no edit."""
        if not (versions := self._versions_of(saved.video)):
            return False
        cues = saved.said if isinstance(saved.said, list) else []
        speech = tuple((text, *span) for text, span in cues)
        if speech not in [each.caption.speech for each in (versions if may_be_old else versions[:1])]:
            self._corrections.open(self._edited(versions[0].caption)).speech = list(map(list, speech))
        return True

    @cached_property
    def _listed(self) -> dict[str, Caption]:
        return self._listing.captions()

    @cached_property
    def _by_content(self) -> dict[str, Caption]:
        """An edit is made to the caption that was shown, even where another is about to replace it."""
        return {content_key(each): each for each in (*self._given.values(), *self._listed.values())}

    @cached_property
    def _by_name(self) -> dict[str, Caption]:
        return {name: each for each in self._given.values() for name in (each.file or each.id, each.id)}

    def _versions_of(self, name: str, in_file: str | None = None) -> list[Version]:
        """The one last shown first. A row may also be there before its video has a caption."""
        versions = self._versions.of(name)
        if not versions and name in self._by_name:
            caption = self._corrections.apply(self._by_name[name])
            return [Version(version_key(caption), caption)]
        if in_file in (keys := [each.key for each in versions]):  # a kill may have kept later ones from this file
            at = keys.index(in_file)
            return [versions[at], *(each for each in versions[:at] if each.saved_in), *versions[at + 1 :]]
        return sorted(versions, key=lambda each: each.key != self._listing.shown(each.caption.id))

    def _take_sentences(
        self, file: str, saved: Saved, versions: list[Version], base: Caption, changes: list[Change]
    ) -> None:
        # In a table, a provenance that is cleared or rewritten says that a person answers for the row.
        in_own_words = saved.columns is not None and saved.provenance is not None
        vouched = in_own_words and not any(has_provenance(each.caption, saved.provenance) for each in versions)
        vouched = vouched and not str(saved.provenance).startswith(MODEL_LABELLED)
        if not (changes or vouched):
            return
        caption = self._edited(base)
        for text in self._corrections.edit(caption, base, changes, vouched):
            log.warning("%s drops a sentence of %r that was corrected elsewhere, so it stays: %r", file, base.id, text)
        if vouched and saved.provenance:
            self._corrections.open(caption).provenance = saved.provenance
        self._saved[file].append(base.with_sentences(merge(base.timed_sentences, base.timed_sentences, changes)[0]))

    def _take_columns(self, saved: Saved, versions: list[Version], base: Caption, up_to_date: bool) -> None:
        """An older copy of the table may add to the user's own cells, but not put back what they held before."""
        correction = self._corrections.by_content.get(content_key(base))
        held = correction.columns if correction else {}
        for name, cell in (saved.columns or {}).items():
            earlier = {"", *(dict(each.caption.columns).get(name) for each in versions)}
            if cell != held.get(name, "") and (up_to_date or cell not in earlier):
                correction = self._corrections.open(self._edited(base))
                correction.columns = {key: text for key, text in (correction.columns | {name: cell}).items() if text}

    def _edited(self, version: Caption) -> Caption:
        """The model's caption of the same content, or of a video long gone, what was last known of it."""
        key = content_key(version)
        if key not in self._by_content:
            plain = replace(version, correction="", columns=())
            correction = self._corrections.by_content.get(key)
            said = correction.model_said if correction and correction.sentences else None
            self._by_content[key] = plain if said is None else replace(plain, start=0).with_sentences(said)
        return self.edited.setdefault(key, self._by_content[key])
