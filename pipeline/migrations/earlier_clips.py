"""Clips that the third release cut. They stay for as long as they are asked for as they were then."""

from fractions import Fraction
from pathlib import Path

from videoprose.common.box import CropBox
from videoprose.common.files import digest
from videoprose.common.spans import Span
from videoprose.extract.video import ClipSpec
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.inputs.video import Shot, Video
from videoprose.pipeline.outputs.caption import Caption

WORK = ".videoprose-clips"
LARGEST_SIDE = 8192


class EarlierClips:
    """Those in a folder that were cut with these values of `--size` and `--fps`. It is false if there can be none."""

    def __init__(self, folder: Path, sides: tuple[int, ...], rate: Fraction | None) -> None:
        self._folder, self._sides, self._rate = folder, sides, rate
        records = Journal(folder / WORK / "files.jsonl").records
        # Only that release noted a clip's frames.
        self._records = {file: record for file, record in records.items() if "frames" in record}
        self._measured = Journal(folder / WORK / "shots/1.jsonl").records

    def __bool__(self) -> bool:
        return any((self._folder / file).is_file() for file in self._records)

    def find(self, file: str, video: Video, span: Span) -> tuple[ClipSpec, str] | None:
        """Return what a file holds and its digest in the journal, if it is that release's clip of this span."""
        record, path, info = self._records.get(file), self._folder / file, video.info
        if not (record and info and path.is_file() and path.stat().st_size == record["bytes"]):
            return None
        # The rate was kept as it was typed, such as 29.97.
        typed_rates = [round(float(self._rate), places) for places in (2, 3, 9)] if self._rate else [None]
        digests = [digest([1, video.fingerprint, *span, self._sides, rate]) for rate in typed_rates]
        if record["made from"] not in digests:
            return None
        source_rate = Fraction(1 / info.step).limit_denominator(1001)
        size = self._sides if len(self._sides) == 2 else info.decoded_size(min(self._sides, default=LARGEST_SIDE))
        start, end, whole = span[0] - info.start, span[1] - info.start, CropBox(0, 0, info.width, info.height)
        spec = ClipSpec(start, end, source_rate, self._rate or source_rate, record["frames"], whole, *size)
        return spec, record["made from"]

    def measures(self, caption: Caption, video: Video) -> dict[Span, Shot]:
        """Return that release's measures of a caption's spans, with the size and the rate that it took them to have."""
        if video.info is None:
            return {}
        found = {
            (seen.start, seen.end): Shot(seen.start, seen.end, dict(seen.measures), seen.signature)
            for seen in caption.observations
            if seen.measures
        }
        spans = sorted({sentence.span for sentence in caption.rows})
        from_first_frame = [(start - caption.start, end - caption.start) for start, end in spans]
        record = self._measured.get(digest([video.fingerprint, (0, 0), from_first_frame]), {})
        found |= {span: Shot(*shot) for span, shot in zip(spans, record.get("shots", ()), strict=False)}
        info = video.info
        source = {"source_width": info.width, "source_height": info.height, "source_fps": round(1 / info.step, 6)}
        return {
            span: shot._replace(measures=shot.measures | source)
            for span, shot in found.items()
            if "source_fps" not in shot.measures
        }
