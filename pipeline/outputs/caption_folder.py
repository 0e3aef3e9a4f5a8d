"""The folder that `caption` writes to. People correct what it holds, so a file that has changed is never replaced."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from videoprose.common.errors import UsageError, examples
from videoprose.common.files import content_digest, text_digest, write_text
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.subtitles import SUBTITLE_FORMATS, webvtt
from videoprose.pipeline.outputs.writers import REPORT, TABLE, WRITERS

WORK_FOLDER = ".videoprose"


class CaptionFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / WORK_FOLDER
        self._written = Journal(self.work / "written.jsonl")  # by file: the digests that are ours, and its videos
        for name in (*WRITERS, REPORT):
            if (path / name).exists() and not self._written.records:
                raise UsageError(f"{path / name} is not ours, and would be replaced. Choose another --out.")

    def write(self, captions: Sequence[Caption]) -> None:
        """With no captions at all, what is there stays."""
        if not captions:
            return
        files = {name: render(captions) for name, render in WRITERS.items() if name != TABLE}
        for caption in captions:
            cues = list(zip(caption.sentences, caption.timestamps or (), strict=True))
            files |= {f"subtitles/{caption.id}.{suffix}": render(cues) for suffix, render in SUBTITLE_FORMATS.items()}
            if caption.speech is not None:
                spoken = [(text, (start, end)) for text, start, end in caption.speech]
                files[f"transcripts/{caption.id}.vtt"] = webvtt(spoken, caption.language)
        self._write_table(captions)
        if changed := [name for name, text in files.items() if not self._replace(name, text)]:
            log.warning("%d files that you changed are left as they are: %s", len(changed), examples(changed))
        self._written.keep_only(list(self._written.records))

    def _write_table(self, captions: Sequence[Caption]) -> None:
        """A corrected table keeps its videos, and the others go to captions-2.csv, and so on."""
        for number in count(1):
            name = TABLE if number == 1 else TABLE.replace(".", f"-{number}.")
            listed = set(self._written.records.get(name, {}).get("videos", ()))
            videos = [caption.id for caption in captions]
            if self._replace(name, WRITERS[TABLE](captions), videos=videos):
                if number > 1:
                    log.warning("The %d other videos are in %s.", len(videos), self.path / name)
                if gone := listed - set(videos):
                    log.warning("%s no longer lists %d videos, which this run did not caption.", name, len(gone))
                return
            log.warning("You changed %s, so it is left as it is. Move it away to get a new one.", self.path / name)
            if not (captions := [caption for caption in captions if caption.id not in listed]):
                return

    def _replace(self, name: str, text: str, **noted: object) -> bool:
        """False, and nothing is written, if the file holds something that we didn't write."""
        path, new = self.path / name, text_digest(text)
        old = content_digest(path) if path.exists() else None
        if old not in (None, *self._written.records.get(name, {}).get("digests", ())):
            return False
        if old != new:
            # Noted first, and beside the old one, so that no kill makes our own file look changed.
            self._written.add({name: {"digests": [old, new], **noted}})
            write_text(path, text)
        return True
