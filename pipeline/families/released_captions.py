"""What the pretrained model wrote in a caption folder of format 1, so that those videos aren't paid for again."""

import json
from pathlib import Path

from videoprose.common.files import content_digest, digest
from videoprose.models.pretrained.prose import without_repeats
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine.executors.job import Job
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.keys import cached_revision
from videoprose.pipeline.outputs.caption import Caption

CUTTING_DEFAULTS = {"event_price": 1.5, "max_frames": 16, "frames_per_event": 2}
WRITING_DEFAULTS = {"prompt": "Write a short caption for this video.", "max_tokens": 60}


class ReleasedCaptions(Step[Video]):
    """Its items are the videos that were finished with the settings that the user names. It never has work to do."""

    def __init__(self, corpus: Corpus, settings: PretrainedSettings) -> None:
        named, work = settings.model_dump(exclude_unset=True, exclude={"model"}), corpus.folder.parent
        cutting, writing = (
            {name: named.pop(name, default) for name, default in defaults.items()}
            for defaults in (CUTTING_DEFAULTS, WRITING_DEFAULTS)
        )
        self._frames = min(cutting["frames_per_event"], cutting["max_frames"] or cutting["frames_per_event"])
        self._events = Journal(work / f"events/{digest([1, corpus.reader.recipe_keys, cutting])}.jsonl").records
        local = self._events and Path(settings.model).is_dir()
        model = content_digest(Path(settings.model)) if local else cached_revision(settings.model)
        videos = {video.id: video for video in corpus.videos if video.fingerprint in self._events and not named}
        super().__init__(work / f"captions/{digest([1, model, *writing.values()])}.jsonl", videos)
        self.items = {name: videos[name] for name in self.results()}
        self.keys = {name: self.keys[name] for name in self.items}

    def key(self, item: Video) -> str:
        return digest([item.fingerprint, self._events[item.fingerprint]["events"], self._times(item)])

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        raise AssertionError("every item has its record")

    def forget(self) -> None:
        super().forget()
        self.items, self.keys = {}, {}

    def captions(self, author: str) -> dict[str, Caption]:
        captions = {}
        for name, record in self.results().items():
            video = self.items[name]
            events = map(tuple, self._events[video.fingerprint]["events"])
            sentences, stretches = zip(*without_repeats(zip(record["said"], events, strict=True)), strict=True)
            seen = [round(time / (video.duration or 1), 6) for event in self._times(video) for time in event]
            said = {"sentences": sentences, "stretches": stretches, "insight": json.dumps({"seen": seen})}
            captions[name] = Caption.from_record(said, video, author)
        return captions

    def _times(self, video: Video) -> list[list[float]]:
        return [
            [video.duration * (start + (end - start) * (number + 0.5) / self._frames) for number in range(self._frames)]
            for start, end in self._events[video.fingerprint]["events"]
        ]
