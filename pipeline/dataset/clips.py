"""A folder of clips, and the operation that cuts them on the executors."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import VideoError, examples
from videoprose.common.files import content_digest, digest
from videoprose.common.spans import Span
from videoprose.common.wording import plural
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import ClipSpec
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Video

VERSION = 2  # raised when the same inputs would give another clip
CLIPS_PER_CHUNK = 32  # those of one video share a pass over it
LONGEST_NAME = 150  # bytes of a video's id
# Hugging Face's `datasets` takes a file with such a word in its name, in small letters, to be of that split.
_SPLIT_WORD = re.compile(r"(?<![^-_0-9])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?![^-_0-9])")


class Clip(NamedTuple):
    file: str  # inside the folder
    video: Video
    spec: ClipSpec
    earlier_digest: str = ""  # in place of `made_from`, for a file that an earlier release cut

    @property
    def made_from(self) -> str:
        """A digest of all that decides the file's content."""
        return self.earlier_digest or digest([VERSION, self.video.fingerprint, [str(value) for value in self.spec]])


def clip_name(video: str, span: Span) -> str:
    """Name a clip after its video's id and its times, without a dot, at which WebDataset ends a name."""
    plain = re.sub(r"[^\w-]", "_", video).encode()[:LONGEST_NAME].decode(errors="ignore").lstrip("_-")
    plain = _SPLIT_WORD.sub(lambda word: word[0].capitalize(), plain)
    # Otherwise two videos could get one name, if only on a disk that ignores letter case.
    if plain != video or plain != plain.lower():
        plain = f"{plain}-{digest(video)[:8]}".lstrip("-")
    return f"{plain}_{round(1000 * span[0]):08d}-{round(1000 * span[1]):08d}"


class ClipFolder:
    """A folder of clips. Its journal says what each file holds now."""

    def __init__(self, run: Run, journal: Path, folder: Path, deadline: float) -> None:
        self.journal, self._folder = run.journal(journal), folder.absolute()
        self.op: Op[Clip] = Op(
            label="clips",
            journal=journal,
            key=lambda clip: clip.file,
            name=lambda clip: clip.video.id,
            group=lambda clip: clip.video.id,
            process=partial(cut_clips, self._folder, deadline),
            needs=Needs(chunk_size=CLIPS_PER_CHUNK, ray_above=2e9),
            size=_source_pixels,
            unit="clip",
            fields=frozenset({"made from", "bytes"}),
            is_valid=self._is_valid,
        )
        self.made: dict[str, Record] = {}  # by file, the clips that are wanted and there

    def set_aside_edited(self, files: Iterable[str]) -> None:
        """Rename those of these files that have another size than we wrote, before they are replaced or removed."""
        kept = []
        for file in files:
            path, record = self._folder / file, self.journal.records.get(file, {})
            if "video" in record and path.is_file() and path.stat().st_size != record["bytes"]:
                kept.append(path.rename(f"{path}.edited-{content_digest(path)[:8]}").name)
        if kept:
            log.warning("Set aside %s that changed after the export: %s", plural(len(kept), "clip"), examples(kept))

    def _is_valid(self, clip: Clip, record: Record) -> bool:
        path = self._folder / clip.file
        is_whole = path.is_file() and path.stat().st_size == record.get("bytes")
        return is_whole and record["made from"] == clip.made_from


def cut_clips(folder: Path, deadline: float, worker: Worker, chunk: Sequence[Clip]) -> list[Record]:
    """Encode a chunk of clips, which are in order within each video."""
    decoder, threads = worker.load(DecoderProcess, deadline), worker.device.threads
    records: dict[str, Record] = {}
    for video, of_video in groupby(chunk, lambda clip: clip.video):
        clips = list(of_video)
        placed = [(clip.spec, folder / clip.file) for clip in clips]
        try:
            with video.opened() as (path, info), closing(decoder.write_clips(path, info, placed, threads)) as reports:
                for report, clip in zip(reports, clips, strict=True):
                    record = {"video": video.id, "made from": clip.made_from, "warning": report.warning}
                    records[clip.file] = record | {"bytes": (folder / clip.file).stat().st_size}
        except VideoError as error:
            records = {clip.file: {"failure": str(error)} for clip in clips} | records
    return [records[clip.file] for clip in chunk]


def _source_pixels(clip: Clip) -> float:
    spec = clip.spec
    return spec.crop.width * spec.crop.height * (spec.end - spec.start) * float(spec.source_rate)
