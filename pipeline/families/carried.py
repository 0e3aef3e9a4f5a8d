"""Captions that a migration has brought over whole, so that their videos aren't paid for again."""

from collections.abc import Iterable
from pathlib import Path

from videoprose.pipeline.engine.executors.job import Job
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption


class CarriedCaptions(Step[Video]):
    """Its items are the videos that have one. It never has work to do, and is a step so that --force drops them."""

    def __init__(self, journal: Path, videos: Iterable[Video]) -> None:
        super().__init__(journal, {video.id: video for video in videos} if journal.exists() else {})
        self.items = {name: self.items[name] for name in self.results()}
        self.keys = {name: self.keys[name] for name in self.items}

    def key(self, item: Video) -> str:
        return item.fingerprint

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        raise AssertionError("every item has its record")

    def forget(self) -> None:
        super().forget()
        self.items, self.keys = {}, {}

    def captions(self, author: str) -> dict[str, Caption]:
        return {
            name: Caption.of(self.items[name], author, record["insight"]).saying(
                record["sentences"], record["stretches"]
            )
            for name, record in self.results().items()
        }
