"""What the pretrained model wrote in a caption folder of the first release, which kept a record for each video.

Its events become the video's segments, and its sentences go to a journal of the second release's kind.
"""

from pathlib import Path

from videoprose.common.files import digest
from videoprose.common.hub import cached_revisions
from videoprose.pipeline.backends.local import LocalBackend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.migrations import old_keys
from videoprose.pipeline.ops.segmentation import segmentation_journal
from videoprose.pipeline.recipes import Recipes

DEFAULTS = {"event_price": 1.5, "max_frames": 16, "frames_per_event": 2, "max_tokens": 60}


def migrate(family: Family, work: Path) -> None:
    """Move the first release's captions to today's journals.

    It didn't keep its settings, so this takes a command that names the same. Those with a prompt were cut short.
    """
    backend = family.backend
    if not ((work / "events").is_dir() and isinstance(backend, LocalBackend) and family.bundle is None):
        return
    named = family.settings.model_dump(exclude_unset=True, exclude={"model"})
    if named.keys() - DEFAULTS.keys():
        return
    settings = DEFAULTS | named
    revisions = [backend.revision]
    if not Path(family.settings.model).is_dir():
        revisions += cached_revisions(family.settings.model)
    events, sentences = _old_events(work, settings), _old_sentences(work, revisions, settings["max_tokens"])
    frames = min(settings["frames_per_event"], settings["max_frames"] or settings["frames_per_event"])

    corpus = Corpus(family.config, [], work / "features", Recipes(family.config, work / "features", False))
    if not corpus.recipes.as_named:  # the command cuts shots, and has no use for events
        return
    segments = Journal(segmentation_journal(corpus, backend.segmentation))
    name = old_keys.local_captions_journal(family.settings.model_dump(), backend.revision, None)
    captions = Journal(work / "captions" / name)
    for probe in Journal(work / "probes.jsonl").records.values():
        fingerprint = probe.get("fingerprint")
        if fingerprint in events and fingerprint not in segments.records:
            spans, records = _convert(fingerprint, probe["info"]["duration"], events[fingerprint], frames, sentences)
            if spans:
                captions.add(records)
                segments.add({fingerprint: {"segments": spans}})


def _old_events(work: Path, settings: old_keys.Settings) -> dict[str, Record]:
    cutting = settings["event_price"], settings["max_frames"], settings["frames_per_event"]
    events: dict[str, Record] = {}
    for stream in work.glob("features/appearance-*"):
        events |= Journal(work / "events" / old_keys.first_release_events_journal(stream.name, *cutting)).records
    return events


def _old_sentences(work: Path, revisions: list[str | None], max_tokens: int) -> dict[str, Record]:
    sentences: dict[str, Record] = {}
    for revision in revisions:
        sentences |= Journal(work / "captions" / old_keys.first_release_captions_journal(revision, max_tokens)).records
    return sentences


def _convert(
    fingerprint: str, duration: float, cut: Record, frames: int, sentences: dict[str, Record]
) -> tuple[list[tuple[float, float, list[float]]], dict[str, Record]]:
    """Return a video's segments in seconds, and the record of each. Its events were shares of the video."""
    events = cut.get("events", [])
    times = [
        [duration * (start + (end - start) * (frame + 0.5) / frames) for frame in range(frames)]
        for start, end in events
    ]
    texts = sentences.get(digest([fingerprint, events, times]), {}).get("said", ())
    spans, records = [], {}
    for text, (start, end), shown in zip(texts, events, times, strict=False):
        if text:
            spans.append((start * duration, end * duration, shown))
            records[digest([fingerprint, *spans[-1]])] = {"sentences": [text]}
    return spans, records
