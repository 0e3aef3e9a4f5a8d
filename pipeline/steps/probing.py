"""Fingerprint and probe video files. A file is looked at again only when its size or time changes."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path

from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.executors.job import Job, Resources, VideoWorker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.footage import fingerprint
from videoprose.pipeline.inputs.manifest import Video
from videoprose.pipeline.inputs.scan import VideoFile, stamp


class ProbeWorker(VideoWorker):
    def __init__(self, deadline: float, _: Resources) -> None:
        self._decoder = DecoderProcess(deadline)

    def process(self, item: Path) -> Record:
        info = self._decoder.probe(item)  # first, so that a file past a limit isn't read to its end
        return {"fingerprint": fingerprint(item), "info": asdict(info)}

    def close(self) -> None:
        self._decoder.close()


class Probing(Step[VideoFile]):
    def __init__(self, journal: Path, files: Mapping[str, VideoFile], deadline: float) -> None:
        super().__init__(journal, files)
        self._deadline = deadline

    def key(self, item: VideoFile) -> str:
        return f"{item.name}|{stamp(item.path)}"

    def plan(self, pending: dict[str, VideoFile]) -> tuple[Job, dict[str, Path]]:
        job = Job("probing", partial(ProbeWorker, self._deadline), handful=500, gigabytes=0.5)
        return job, {key: file.path.absolute() for key, file in pending.items()}

    def videos(self) -> list[Video]:
        return [
            Video(name, record["fingerprint"], file=self.items[name].name, info=VideoInfo(**record["info"]))
            for name, record in self.results().items()
        ]
