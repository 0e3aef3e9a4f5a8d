"""The last stage of `caption`, and the end of `run`'s: report.html, with thumbnails of the videos that it shows."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, write_text
from videoprose.eval.report import content, selection
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.failures import read_reasons, write_reasons
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, StageRun, copy_if_changed, read_marker
from videoprose.pipeline.inputs.frames import ChosenFrames, FrameStore
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.thumbnails import Strip, thumbnails_of
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.report_page import card_for
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.settings.keys import keyed

THUMBNAILS, INSIGHTS = "thumbnails.jsonl", "insights.jsonl"


def write_report(run: Run, stage: StageRun, folder: CaptionFolder, corpus: Corpus, captions: Sequence[Caption]) -> None:
    """Report on every video in a caption folder, whichever command brought it. `captions` are this command's."""
    config, work = corpus.config, stage.folder.parent
    registry = VideoRegistry(work, config.video_cache)
    named = {name for each in run.entered.values() for name in each.failures} | {video.id for video in corpus.videos}
    failures = _of_earlier_commands(stage.home / FAILURES, named, folder, registry) | reasons_so_far(run, FAILURES)
    stage.depends_on(
        {
            "the captions": folder.catalog.edition,
            "the failed videos": digest(failures),
            "report": keyed("report", config.report),
        }
    )

    def write() -> str:
        warnings = _of_earlier_commands(stage.home / WARNINGS, named, folder, registry) | reasons_so_far(run, WARNINGS)
        write_reasons(stage.home / FAILURES, failures)
        write_reasons(stage.home / WARNINGS, warnings)
        every = list(folder.catalog.captions())
        if every:
            insights = Journal(stage.home / INSIGHTS)  # what the model saw in the videos of earlier commands
            new = {caption.id: {"insight": caption.insight} for caption in captions}
            cards = [card_for(replace(each, **new.get(each.id) or insights.records.get(each.id, {}))) for each in every]
            models = ", ".join(sorted({caption.model for caption in every if caption.model}))
            videos = _without_buckets(registry.videos()) | {video.id: video for video in corpus.videos}
            report = content.Report(models, cards, stage_seconds(run), failures, warnings)
            shown = write_page(run, stage.home / REPORT, report, corpus, videos, work / THUMBNAILS)
            insights.add({card.id: new[card.id] for card in shown if card.id in new})
            insights.keep_only(card.id for card in shown)
        return str(config.out / REPORT)

    stage.finish(write)
    if run.executor:
        for name in stage.stage.outputs:
            copy_if_changed(stage.home / name, config.out / name)


def write_page(
    run: Run, path: Path, report: content.Report, corpus: Corpus, videos: Mapping[str, Video], thumbnails: Path
) -> Sequence[content.Card]:
    """Write a report that has a card for every video. Returns the cards that it shows."""
    from videoprose.eval.report.page import render

    settings = corpus.config.report
    cards, sampling = selection.sample(report.cards, settings.videos)
    if settings.thumbnails:
        store = corpus.frame_store
        chosen = ChosenFrames(store)
        cards = [_with_frames_seen(card, videos.get(card.id), chosen) for card in cards]
        detail = selection.detail_for(cards, settings.videos)
        cards = _with_pictures(run, thumbnails, store, cards, videos, detail)
        sampling = f"{sampling} {selection.note_on_frames(cards, detail)}"
    else:
        thumbnails.unlink(missing_ok=True)
        run.journals.pop(thumbnails, None)
    write_text(path, render(replace(report, cards=cards, sampling=sampling)))
    return cards


def _with_frames_seen(card: content.Card, video: Video | None, chosen: ChosenFrames) -> content.Card:
    """Restore which frames the model saw. Insights are kept only for the videos that the last report showed."""
    if card.insight or video is None or not video.duration:
        return card
    seen = [round(time / video.duration, 6) for time in chosen.between(video, 0, math.inf)]
    return replace(card, insight_json=json.dumps({"seen": seen})) if seen else card


def _with_pictures(
    run: Run,
    journal: Path,
    store: FrameStore,
    cards: Sequence[content.Card],
    videos: Mapping[str, Video],
    detail: selection.Detail,
) -> list[content.Card]:
    """Give each card the thumbnails of its timeline and the frames of its sentences, if its video can be read."""
    strips = {}
    for card in cards:
        video = videos.get(card.id)
        if video and video.info and card.sentences:
            places = card.frame_places(detail.most_per_sentence)
            # Any other place must get its own frame, and not the nearest one that the model saw.
            exact = dict.fromkeys(set(places).difference(card.insight.get("seen", ())), 0)
            strips[card.id] = Strip(video, content.STRIP), Strip(video, places, exact, detail.side)
    pictures = thumbnails_of(
        run, "report frames", journal, store, [strip for pair in strips.values() for strip in pair]
    )
    pictured = []
    for card in cards:
        if card.id in strips:
            timeline, frames = strips[card.id]
            card = replace(card, thumbnails=pictures.get(timeline.key, {}), frames=pictures.get(frames.key, {}))
        pictured.append(card)
    return pictured


def reasons_so_far(run: Run, name: str) -> dict[str, str]:
    """Read the finished stages' lists of failures or of warnings, which are there even where the videos aren't."""
    return read_reasons(*(stage.home / name for stage in _finished(run) if name in stage.stage.outputs))


def stage_seconds(run: Run) -> dict[str, Any]:
    markers = {stage.stage.name: read_marker(stage.home) for stage in _finished(run)}
    return {name: marker["seconds"] for name, marker in markers.items() if marker}


def _finished(run: Run) -> list[StageRun]:
    return [stage for stage in run.entered.values() if stage.state.kind == "done"]


def _of_earlier_commands(
    path: Path, named: Collection[str], folder: CaptionFolder, registry: VideoRegistry
) -> dict[str, str]:
    """Return the listed reasons for videos that this command doesn't name, and that have a caption or a file."""
    listed = {}
    with suppress(UserError, ValueError, KeyError):  # missing or damaged
        listed = read_reasons(path)
    others = (video for video in listed if video not in named)
    return {video: listed[video] for video in others if folder.catalog.predicted(video) or not registry.is_gone(video)}


def _without_buckets(videos: Mapping[str, Video]) -> dict[str, Video]:
    """Return the videos without their remote sources, so that no bucket is contacted unless the command names it."""
    return {
        name: replace(video, source=None) if video.source and video.source.is_remote else video
        for name, video in videos.items()
    }
