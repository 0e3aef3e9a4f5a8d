"""Thumbnails for the report. A video that gives none is shown without."""

import base64
import io
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from videoprose.common.files import digest
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import Pixels
from videoprose.pipeline.engine.executors.job import Job, Resources, VideoWorker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.footage import Footage

SHORT_SIDE, QUALITY = 90, 50


@dataclass(frozen=True)
class Sitting:
    footage: Footage
    places: list[float]  # ascending shares of the video


class PictureWorker(VideoWorker):
    def __init__(self, deadline: float, _: Resources) -> None:
        self._decoder = DecoderProcess(deadline)

    def process(self, item: Sitting) -> Record:
        video = item.footage
        times = [place * video.info.duration for place in item.places]
        with closing(self._decoder.frames(video.path, video.info, times, SHORT_SIDE)) as frames:
            return {"pictures": list(map(_data_address, frames))}

    def close(self) -> None:
        self._decoder.close()


def _data_address(pixels: Pixels) -> str:
    from PIL import Image

    Image.fromarray(pixels).save(buffer := io.BytesIO(), "webp", quality=QUALITY)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


class Picturing(Step[Sitting]):
    def __init__(self, journal: Path, sittings: Mapping[str, Sitting], deadline: float) -> None:
        super().__init__(journal, sittings)
        self._deadline = deadline

    def key(self, item: Sitting) -> str:
        return digest([item.footage.fingerprint, item.places, SHORT_SIDE, QUALITY])

    def plan(self, pending: dict[str, Sitting]) -> tuple[Job, dict[str, Sitting]]:
        present = {key: sitting for key, sitting in pending.items() if sitting.footage.path.is_file()}
        self.journal.add({key: {"failure": "is not here"} for key in pending.keys() - present.keys()})
        return Job("thumbnails", partial(PictureWorker, self._deadline), handful=100, gigabytes=0.5), present

    def pictures(self) -> dict[str, dict[float, str]]:
        """By video and place."""
        results = self.results().items()
        return {name: dict(zip(self.items[name].places, record["pictures"], strict=True)) for name, record in results}
