"""What the pretrained model wrote in a caption folder of format 1, where its words were kept by event."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from videoprose.common.files import digest
from videoprose.common.hub import cached_revisions
from videoprose.models.text.prose import Choice, joined_events
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.stage import Stage
from videoprose.pipeline.families.vlm import VisionLanguage
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.raw_videos import RawVideos

CUTTING_DEFAULTS = {"event_price": 1.5, "max_frames": 16, "frames_per_event": 2}
WRITING_DEFAULTS = {"prompt": "Write a short caption for this video.", "max_tokens": 60}


def migrate(videos: RawVideos, features: Stage) -> None:
    """Its journals are named by digests of settings that it didn't keep, so it takes a command that names the same."""
    family, work = videos.family, videos.folder.parent
    if not ((work / "events").is_dir() and isinstance(family, VisionLanguage) and family.bundle is None):
        return
    assert isinstance(features, Features)
    named = family.own.model_dump(exclude_unset=True, exclude={"model"})
    cutting, writing = (
        {name: named.pop(name, default) for name, default in defaults.items()}
        for defaults in (CUTTING_DEFAULTS, WRITING_DEFAULTS)
    )
    if named or writing["prompt"] != WRITING_DEFAULTS["prompt"]:  # answers to a user's own were cut short
        return
    events = Journal(work / f"events/{digest([1, [each.key for each in features.recipes], cutting])}.jsonl").records
    revisions = [family.revision, *([] if Path(family.own.model).is_dir() else cached_revisions(family.own.model))]
    journals = (Journal(work / f"captions/{digest([1, each, *writing.values()])}.jsonl") for each in revisions)
    said = {key: record for journal in journals for key, record in journal.records.items()}
    frames = min(cutting["frames_per_event"], cutting["max_frames"] or cutting["frames_per_event"])
    carried = Journal(family.carried_journal(features.folder))
    waiting = [each for each in videos.step.videos() if each.fingerprint not in carried.records]
    found = {each.fingerprint: _caption(each, events.get(each.fingerprint, {}), frames, said) for each in waiting}
    if captions := {content: record for content, record in found.items() if record}:
        carried.add(captions)


def _caption(video: Video, cut: Record, frames: int, said: Mapping[str, Any]) -> Record | None:
    events, duration = cut.get("events", []), video.duration or 1
    times = [
        [duration * (start + (end - start) * (at + 0.5) / frames) for at in range(frames)] for start, end in events
    ]
    if not (texts := said.get(digest([video.fingerprint, events, times]), {}).get("said")):
        return None
    kept = joined_events(
        ([Choice(text, 1)], (start, end)) for text, (start, end) in zip(texts, events, strict=True) if text
    )
    seen = [round(time / duration, 6) for event in times for time in event]
    sentences, stretches = [choice.text for choice, _ in kept], [stretch for _, stretch in kept]
    return {"sentences": sentences, "stretches": stretches, "insight": json.dumps({"seen": seen})}
