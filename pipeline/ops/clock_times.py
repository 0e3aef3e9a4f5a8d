"""Clock times: each caption gets its recording's start and its camera. No model is involved."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.files import digest
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.op import Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs import clock
from videoprose.pipeline.inputs.clock import ClockSettings, Recording, read_recording
from videoprose.pipeline.inputs.clock_names import EXAMPLE_PATTERN
from videoprose.pipeline.inputs.source import Source
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.processing import one_by_one
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.catalog import CLOCK
from videoprose.pipeline.outputs.database import BATCH
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.settings.keys import keyed

TAGS_JOURNAL = "time_tags.jsonl"
SOURCES = {clock.PATTERN: "your pattern", clock.NAME: "the file's name", clock.METADATA: "the file's metadata"}
PASSED_OVER = {
    clock.AMBIGUOUS: "The names of %s could have the day or the month first, so their times are not used. "
    f"Say which with a pattern, such as --name-pattern '{EXAMPLE_PATTERN.replace('%', '%%')}'.",
    clock.CONVERTED: "The metadata of %s has the time of an edit or a conversion, which is not used.",
    clock.IMPOSSIBLE: "The time of %s lies in the future or is that of a clock that was never set, and is not used.",
}


def add_clock_times(run: Run, corpus: Corpus, captions: Sequence[Caption]) -> list[Caption]:
    """Return the captions with their start times and cameras, and tell the user where the times came from."""
    settings = corpus.config.clock
    videos = [video for video in corpus.videos if video.source and video.info]
    journal = corpus.folder.with_name(TAGS_JOURNAL)
    tags = _tags_of_earlier_probes(run, journal, videos, corpus.config.features.decode_deadline)
    recordings = {video.id: recording_of(video, settings, tags) for video in videos}
    if run.tracks_stages and not run.is_status:
        _report(recordings, settings)
    return [with_recording(each, recordings[each.id]) if each.id in recordings else each for each in captions]


class ClockAnnouncer:
    """Says where times come from in a process that stays up: once for each source, and for each kind of doubt."""

    def __init__(self, settings: ClockSettings) -> None:
        self._settings = settings
        self._announced: set[tuple[str, bool, str]] = set()

    def announce(self, videos: Sequence[Video]) -> None:
        recordings = {video.id: recording_of(video, self._settings, {}) for video in videos}
        kinds = set()
        for start, _, _, passed_over in recordings.values():
            kinds.add((start.source, bool(start.note), passed_over) if start else ("", False, passed_over))
        if not kinds <= self._announced:
            self._announced |= kinds
            _report(recordings, self._settings)


def recording_of(video: Video, settings: ClockSettings, earlier_tags: Mapping[str, Record]) -> Recording:
    assert video.source
    assert video.file
    assert video.info
    path = video.address if video.source.is_remote else os.path.abspath(video.address)  # noqa: PTH100 - keeps links
    tags = video.info.time_tags or earlier_tags.get(video.fingerprint, {}).get("tags", {})
    return read_recording(path, video.file, tags, video.info.duration, settings)


def with_recording(caption: Caption, recording: Recording) -> Caption:
    """Set a caption's start and camera. A folder names a camera only for footage that has a time or a still view."""
    is_of_a_camera = recording.start or recording.is_camera_named or caption.object_tracks is not None
    return replace(caption, clock_start=recording.start, camera=recording.camera if is_of_a_camera else "")


def retime_others(
    folder: CaptionFolder, videos: Sequence[Video], captioned: Container[str], settings: ClockSettings
) -> None:
    """Apply new settings to the folder's other captions from these videos' sources: those of deleted files too."""
    catalog, wanted = folder.catalog, {"settings": digest(keyed("clock", settings))}
    roots = {_root_key(source) for source in {video.source for video in videos} if source}
    changed = {root for root in roots if catalog.get(CLOCK, root) != wanted}
    if not changed:
        return
    root_key, retimed = cache(_root_key), []
    tags = Journal(folder.work / TAGS_JOURNAL).records
    with catalog.connected():
        for video in VideoRegistry(folder.work).videos().values():
            if video.id not in captioned and video.info and video.source and root_key(video.source) in changed:
                caption = catalog.predicted(video.id)
                if caption:
                    retimed.append(with_recording(caption, recording_of(video, settings, tags)))
    for first in range(0, len(retimed), BATCH):
        catalog.add(retimed[first : first + BATCH])
    catalog.publish({(CLOCK, root): wanted for root in changed})


def _root_key(source: Source) -> str:
    return digest(source.root if source.is_remote else os.path.realpath(source.root))


def read_header(deadline: float, worker: Worker, video: Video) -> Record:
    return {"tags": worker.load(DecoderProcess, deadline).time_tags(Path(video.address))}


def _tags_of_earlier_probes(run: Run, journal: Path, videos: Sequence[Video], deadline: float) -> Mapping[str, Record]:
    """Read the headers of the videos that an earlier release probed. Returns a record of their tags, by fingerprint.

    Videos in a bucket are left out, since each would be downloaded again.
    """
    earlier = (video for video in videos if video.info and video.info.time_tags is None)
    unread = [video for video in earlier if video.source and not video.source.is_remote]
    if not unread:
        return {}
    op = Op[Video](
        label="reading times",
        journal=journal,
        key=lambda video: video.fingerprint,
        name=lambda video: video.id,
        process=one_by_one(read_header, deadline),
        fields=frozenset({"tags"}),
        is_optional=True,
    )
    if run.computes:  # `status` doesn't call an earlier release's folder unfinished for this
        run.map(op, unread)
    return run.journal(journal).records


def _report(recordings: Mapping[str, Recording], settings: ClockSettings) -> None:
    """Say where the times came from, and what is doubtful. Videos that hold no time at all are met with silence."""
    starts = {video: each.start for video, each in recordings.items() if each.start}
    sources = Counter(start.source for start in starts.values())
    is_asked_for = settings != ClockSettings()
    if starts or is_asked_for:
        parts = [f"{sources[source]} from {words}" for source, words in SOURCES.items() if sources[source]]
        if len(starts) < len(recordings):
            parts.append(f"{len(recordings) - len(starts)} without one")
        log.info("Clock times: %s.%s", ", ".join(parts), _assumptions(list(starts.values()), settings))
        unread = [video for video, each in recordings.items() if not (each.start or each.passed_over)]
        if unread:
            log.info(
                "No time was found for %s. If a path has it, describe that with a pattern, such as "
                "--name-pattern '%%Y%%m%%d/%%H%%M%%S' for 20261230/181500.mp4.",
                examples(unread),
            )
    if (
        settings.patterns
        and not any(each.is_camera_named for each in recordings.values())
        and not sources[clock.PATTERN]
    ):
        log.warning(
            "No video fits %s. A pattern covers a whole name, with * for any text.", examples(settings.patterns)
        )

    passed_over = defaultdict(list)
    for video, recording in recordings.items():
        passed_over[recording.passed_over].append(video)
    for reason, message in PASSED_OVER.items():
        if passed_over[reason] and (starts or is_asked_for or reason == clock.AMBIGUOUS):
            log.warning(message, examples(passed_over[reason]))
    doubted = {video: start for video, start in starts.items() if start.note}
    if doubted:
        video, start = next(iter(doubted.items()))
        log.warning(
            "Check the clock times of %s. By its %s, %r starts at %s, but %s. The table's clock_source has each doubt.",
            *(examples(doubted), start.source, video, start.time, start.note),
        )


def _assumptions(starts: Sequence[clock.ClockStart], settings: ClockSettings) -> str:
    """Return the sentences that say how times were taken, where the user hasn't said."""
    sentences = []
    if any(start.source == clock.METADATA for start in starts) and settings.metadata == "utc":
        sentences.append("Metadata is taken as UTC; for a camera that writes local time, --set clock.metadata=local.")
    if starts and settings.timezone:
        sentences.append(f"They are shown in {settings.timezone}.")
    elif any(datetime.fromisoformat(start.time).tzinfo for start in starts):
        zone = datetime.now().astimezone().tzname()
        sentences.append(f"Times in UTC are shown in this machine's zone, {zone}. Set another with --timezone.")
    elif starts:
        sentences.append("They have no time zone. Set one with --timezone.")
    return "".join(f" {each}" for each in sentences)
