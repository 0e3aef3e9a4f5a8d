"""Fingerprint and check features that were made elsewhere."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from videoprose.common.files import digest
from videoprose.extract.imported import ImportedStream
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.source import file_stamp
from videoprose.pipeline.inputs.video import Video

Names = tuple[str, ...]  # what each stream calls one video


class ImportWorker(ItemWorker):
    def __init__(self, sources: Sequence[Path], _: Resources) -> None:
        self._streams = [ImportedStream(source) for source in sources]

    def process(self, item: Names) -> Record:
        arrays = [stream.read(name) for stream, name in zip(self._streams, item, strict=True)]
        contents = [(array.shape, hashlib.sha256(array.tobytes()).hexdigest()) for array in arrays]
        return {"fingerprint": digest(contents), "widths": [array.shape[1] for array in arrays]}


class Importing(Step[Names]):
    fields = frozenset({"fingerprint", "widths"})

    def __init__(self, journal: Path, videos: Mapping[str, Names], streams: Sequence[ImportedStream]) -> None:
        self._streams = streams
        self._stamp = cache(file_stamp)  # an HDF5 file is every video's file
        super().__init__(journal, videos)

    def key(self, item: Names) -> str:
        files = [stream.file_of(name) for stream, name in zip(self._streams, item, strict=True) if name in stream.ids]
        return digest([item, [(file.name, self._stamp(file)) for file in files]])

    def plan(self, pending: dict[str, Names]) -> tuple[Job, dict[str, Names]]:
        sources = [stream.source.absolute() for stream in self._streams]
        return Job("importing", partial(ImportWorker, sources), most_in_process=50_000, chunk_size=16), pending

    def results(self) -> dict[str, Record]:
        misfits = self._misfits()
        return {name: record for name, record in super().results().items() if name not in misfits}

    def failures(self) -> dict[str, str]:
        return super().failures() | self._misfits()

    def lacking_a_stream(self) -> list[str]:
        return [
            video
            for video, names in self.items.items()
            if any(name not in stream.ids for stream, name in zip(self._streams, names, strict=True))
        ]

    def videos(self) -> list[Video]:
        return [
            Video(name, record["fingerprint"], imported_as=self.items[name]) for name, record in self.results().items()
        ]

    def _misfits(self) -> dict[str, str]:
        widths = {name: tuple(record["widths"]) for name, record in super().results().items()}
        usual = next((found for found, _ in Counter(widths.values()).most_common(1)), ())
        return {
            name: f"has features of width {list(found)}, where most have {list(usual)}; save them as (rows, width)"
            for name, found in widths.items()
            if found != usual
        }
