"""Each video's fingerprint, and what it really holds."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.video import Video, fingerprint

DOWNLOADS_AT_ONCE = 4
INFO_FIELDS = {field.name for field in fields(VideoInfo)}
ALIASES = ".aliases.jsonl"  # by content, the fingerprint to go by where the work under its own is wrong


class Probing(Step[Video]):
    """A file is looked at again only when its stamp changes."""

    fields = frozenset({"fingerprint", "info"})

    def __init__(self, journal: Path, videos: Mapping[str, Video], deadline: float) -> None:
        super().__init__(journal, videos)
        self.deadline = deadline

    def key(self, item: Video) -> str:
        return f"{item.file}|{item.stamp()}"

    def still_holds(self, item: Video, record: Record) -> bool:
        return "failure" in record or record["info"].keys() <= INFO_FIELDS

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        is_remote = any(video.source and video.source.is_remote for video in pending.values())
        make_worker, waiting = partial(ProbeWorker, self.deadline), DOWNLOADS_AT_ONCE if is_remote else None
        return Job("probing", make_worker, most_in_process=500, gigabytes=0.5, waiting_workers=waiting), pending

    def results(self) -> dict[str, Record]:
        results = super().results()
        if not (aliases := Journal(self.journal.path.with_name(ALIASES)).records):
            return results
        return {name: record | aliases.get(record["fingerprint"], {}) for name, record in results.items()}

    def videos(self) -> list[Video]:
        probed = ((self.items[name], record) for name, record in self.results().items())
        return [
            Video(each.id, record["fingerprint"], file=each.file, info=VideoInfo(**record["info"]), source=each.source)
            for each, record in probed
        ]

    def content(self, video: Video) -> str | None:
        """Of any video that has been probed as it is now."""
        return self.journal.records.get(self.key(video), {}).get("fingerprint")


class ProbeWorker(ItemWorker):
    def __init__(self, deadline: float, _: Resources) -> None:
        self._decoder = DecoderProcess(deadline)

    def process(self, item: Video) -> Record:
        assert item.source
        assert item.file
        with item.source.lend(item.file) as path:
            info = self._decoder.probe(path)  # first, so that a file past a limit isn't read to its end
            return {"fingerprint": fingerprint(path), "info": asdict(info)}

    def close(self) -> None:
        self._decoder.close()
