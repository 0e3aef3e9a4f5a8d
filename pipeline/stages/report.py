"""The last stage of `caption`, and the end of `run`'s: report.html, with thumbnails of the videos that it shows."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from videoprose.common.errors import UserError
from videoprose.common.files import digest, write_text
from videoprose.eval.report import content
from videoprose.extract.video import Pixels
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.stage import (
    FAILURES,
    WARNINGS,
    Stage,
    copy_if_changed,
    read_mark,
    read_reasons,
    write_reasons,
)
from videoprose.pipeline.engine.step import Policy, Step
from videoprose.pipeline.inputs.frames import ChosenFrames, FrameReader, FrameStore
from videoprose.pipeline.inputs.source import UNREADABLE
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.report_page import card_for
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.settings.keys import keyed
from videoprose.pipeline.stages.captions import Captions, NewCaptions
from videoprose.pipeline.stages.raw_videos import NewVideos

SHORT_SIDE, QUALITY = 90, 50
THUMBNAILS, INSIGHTS = "thumbnails.jsonl", "insights.jsonl"

Places = tuple[Video, list[float]]  # ascending shares of it


class Report(Stage):
    def __init__(self, folder: Path, captions: Captions) -> None:
        super().__init__(folder, captions)
        self.config, self._captions = captions.config, captions

    def earlier(self, name: str) -> dict[str, str]:
        """From the stages' lists of failures or warnings, which are there even where the videos aren't."""
        return read_reasons(*(stage.home / name for stage in self.upstream() if name in stage.outputs()))

    def pictured_videos(self) -> dict[str, Video]:
        return {video.id: video for video in self._captions.corpus.videos}

    def write_page(
        self, executor: Executor, work: Path, model: str, cards: Sequence[content.Card], **more: Any
    ) -> Sequence[content.Card]:
        """Of a card for every video, it returns those that it shows. `work` is where thumbnails are kept."""
        from videoprose.eval.report.page import render

        cards, sampling = content.sample(cards, self.config.report.videos)
        if self.config.report.thumbnails:
            videos = {name: video for name, video in self.pictured_videos().items() if video.info}
            # Those of the sentences apart, so that a corrected time costs only them.
            groups = ((card.id, group) for card in cards for group in (card.pictured_places(), card.sentence_places()))
            places = {
                str(at): (videos[name], group) for at, (name, group) in enumerate(groups) if name in videos and group
            }
            step = Thumbnails(work / THUMBNAILS, places, self._captions.corpus.frames)
            step.run(executor, Policy(retry_failed=True))
            step.journal.keep_only(step.keys.values())
            pictures = step.pictures()
            cards = [replace(card, pictures=pictures.get(card.id, {})) for card in cards]
        else:
            (work / THUMBNAILS).unlink(missing_ok=True)
        marks = {stage.name: read_mark(stage.home) for stage in self.upstream() if not stage.skipped}
        seconds = {name: mark["seconds"] for name, mark in marks.items() if mark}
        report = content.Report(model, cards, seconds, self.earlier(FAILURES), self.earlier(WARNINGS), **more)
        write_text(self.home / REPORT, render(replace(report, sampling=sampling)))
        return cards


class FolderReport(Report):
    """Of every video in a caption folder, whichever command brought it."""

    name = "report"

    def __init__(self, folder: Path, videos: NewVideos, captions: NewCaptions, catalog: Catalog) -> None:
        super().__init__(folder, captions)
        self._videos, self._catalog = videos, catalog

    def inputs(self) -> dict[str, Any]:
        return {
            "the captions": self._catalog.edition,
            "the failed videos": digest(self.earlier(FAILURES)),
            "report": keyed("report", self.config.report),
        }

    def outputs(self) -> list[str]:
        return [FAILURES, WARNINGS, REPORT]

    def work(self, executor: Executor, policy: Policy) -> str:
        for name in (FAILURES, WARNINGS):
            write_reasons(self.home / name, self.earlier(name))
        if captions := list(self._catalog.captions()):
            kept = Journal(self.home / INSIGHTS)  # what the model saw in the videos of earlier commands
            new = {each.id: {"insight": each.insight} for each in self._captions.captions()}
            cards = [card_for(replace(each, **new.get(each.id) or kept.records.get(each.id, {}))) for each in captions]
            models = ", ".join(sorted({each.model for each in captions}))
            shown = self.write_page(executor, self.folder.parent, models, cards)
            kept.add({card.id: new[card.id] for card in shown if card.id in new})
            kept.keep_only(card.id for card in shown)
        return str(self.config.out / REPORT)

    def publish(self) -> None:
        for name in self.outputs():
            copy_if_changed(self.home / name, self.config.out / name)

    def earlier(self, name: str) -> dict[str, str]:
        """With those of earlier commands, for as long as the video has a caption or a file."""
        before = {}
        with suppress(UserError, ValueError, KeyError):  # missing or damaged
            before = read_reasons(self.home / name)
        others = before.keys() - self._videos.step.items.keys()
        if others:
            places = self._videos.places()
            others = {each for each in others if self._catalog.said(each) or not places.is_gone(each)}
        return {each: before[each] for each in others} | super().earlier(name)

    def pictured_videos(self) -> dict[str, Video]:
        """A bucket that this command doesn't name is not contacted."""
        placed = self._videos.places().videos().items()
        earlier = {
            name: replace(each, source=None) if each.source and each.source.is_remote else each for name, each in placed
        }
        return earlier | super().pictured_videos()


class Thumbnails(Step[Places]):
    """A video that gives none is shown without."""

    fields = frozenset({"pictures"})

    def __init__(self, journal: Path, places: Mapping[str, Places], store: FrameStore) -> None:
        super().__init__(journal, places)
        self._store = store

    def key(self, item: Places) -> str:
        return digest([item[0].fingerprint, item[1], SHORT_SIDE, QUALITY])

    def plan(self, pending: dict[str, Places]) -> tuple[Job, dict[str, Segment]]:
        chosen = ChosenFrames(self._store)
        wanted = {key: Segment(video, frames=_times(video, places, chosen)) for key, (video, places) in pending.items()}
        present = {
            key: each for key, each in wanted.items() if each.video.stamp() != UNREADABLE or self._store.holds(each)
        }
        self.journal.add({key: {"failure": "is not here"} for key in pending.keys() - present.keys()})
        return Job("thumbnails", partial(ThumbnailWorker, self._store), most_in_process=100, gigabytes=0.5), present

    def pictures(self) -> dict[str, dict[float, str]]:
        """By video and place."""
        found: dict[str, dict[float, str]] = {}
        for name, record in self.results().items():
            video, places = self.items[name]
            found.setdefault(video.id, {}).update(zip(places, record["pictures"], strict=True))
        return found


def _times(video: Video, places: Sequence[float], chosen: ChosenFrames) -> tuple[float, ...]:
    """Where a model was shown frames, the nearest of those, which the store has."""
    times, shown = [place * (video.duration or 0) for place in places], chosen.between(video, 0, math.inf)
    return tuple(min(shown, key=lambda each: abs(each - time), default=time) for time in times)


class ThumbnailWorker(ItemWorker):
    def __init__(self, store: FrameStore, _: Resources) -> None:
        self._reader = FrameReader(store)

    def process(self, item: Segment) -> Record:
        assert item.video.info
        size = item.video.info.decoded_size(SHORT_SIDE)
        return {"pictures": [_data_address(frame, size) for frame in self._reader.frames(item.video, item.frames)]}

    def close(self) -> None:
        self._reader.close()


def _data_address(pixels: Pixels, size: tuple[int, int]) -> str:
    Image.fromarray(pixels).resize(size).save(buffer := io.BytesIO(), "webp", quality=QUALITY)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
