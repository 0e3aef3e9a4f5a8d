"""The first stage of `run`: match the annotations to the videos, probe those, and write the manifest."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from videoprose.common.errors import UserError, examples
from videoprose.common.files import digest, write_json, write_json_lines
from videoprose.common.wording import plural
from videoprose.extract.imported import ImportedStream
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import StageRun, State, read_marker
from videoprose.pipeline.inputs.annotations import Annotation, read_annotations
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.imported_names import match_imported
from videoprose.pipeline.inputs.labels import Labels, Matcher, leaking_copies, resolve_labels
from videoprose.pipeline.inputs.manifest import manifest_records, read_manifest
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.inputs.splits import read_splits
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.importing import import_features, importing_op
from videoprose.pipeline.ops.probing import probe, probed_videos, probing_op
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.stages import raw_videos
from videoprose.pipeline.stages.layout import MANIFEST, MISMATCHES, refusing_newer_formats

JOURNAL = "journal-1.jsonl"
COPIES = "copies of a held-out video, left out"

Labeller = Callable[[Mapping[str, float] | None], Labels]  # given the time at which each video ends


@dataclass(frozen=True)
class Annotated:
    """What the annotations and the list of videos say, before any video is opened."""

    labels: Labels
    videos: Sequence[Video]  # those that have annotations
    streams: Sequence[ImportedStream] = ()
    relabel: Labeller | None = None  # if the annotations have times, which only the videos' durations make sense of


def match_annotations(config: CommonSettings) -> Annotated:
    if config.imported_features:
        annotations = read_annotations(config.annotations, config.reading)
        streams = [ImportedStream(source) for source in config.imported_features]
        names, match = match_imported(streams, annotations)
        labels = _labeller(config, names, match, annotations)(None)
        return Annotated(labels, [Video(video, imported_as=names[video]) for video in labels.splits], streams)
    source = source_at(config.videos)
    if source.is_file():
        raise UserError(f"{config.videos} is a file. Name the folder that holds the videos.")
    found = find_videos([config.videos], config.video_cache)
    index = IdIndex({video.id: str(video.file) for video in found.values()}, source.root.rpartition("/")[2])
    annotations = read_annotations(config.annotations, config.reading)
    label = _labeller(config, found, index.match, annotations)
    labels, has_times = label(None), any(each.timed_by for each in annotations)
    return Annotated(labels, [found[video] for video in labels.splits], relabel=label if has_times else None)


def build_manifest(run: Run, stage: StageRun, config: CommonSettings, annotate: Callable[[], Annotated]) -> list[Video]:
    """Return the videos of the manifest, with their captions and splits."""
    with refusing_newer_formats():
        read_manifest(stage.folder / MANIFEST, most=1)
    is_earlier_stage = run.executor is not None and not stage.computes
    if is_earlier_stage and not (config.has_inputs and read_marker(stage.folder)):
        _accept_as_it_is(stage)
    else:
        _update(run, stage, config, annotate())
    return read_manifest(stage.folder / MANIFEST, source=source_at(config.videos, config.video_cache))


def _accept_as_it_is(stage: StageRun) -> None:
    """Count an intact manifest as done without its inputs, so that later stages can run on another machine."""
    if read_marker(stage.folder) is None:
        stage.give_up(State("not started"))
    if stage.damaged_output() == MANIFEST:
        stage.give_up(State("stale", f"{MANIFEST} is damaged"))
    log.info("The videos or annotations can't be found, so the existing manifest is used.")
    stage.state = State("done")


def _update(run: Run, stage: StageRun, config: CommonSettings, annotated: Annotated) -> None:
    journal, deadline = stage.folder / JOURNAL, config.features.decode_deadline
    op = importing_op(journal, annotated.streams) if annotated.streams else probing_op(journal, (), deadline)
    is_reported = run.computes and bool(run.pending(op, annotated.videos))
    if is_reported:
        _report(annotated.labels, Labels())  # now, since probing may take long
    if annotated.streams:
        readable = import_features(run, journal, annotated.videos, annotated.streams)
    else:
        readable = probed_videos(probe(run, journal, annotated.videos, deadline))
    labels = _checked_against(readable, annotated)
    stage.depends_on(
        {
            **raw_videos.inputs(annotated.videos, readable),
            "the captions": digest(labels.captions),
            "the captions' provenance": digest(sorted(labels.model_labelled)),
            "the splits": digest(labels.splits),
            "the mismatches": digest(labels.mismatches),
            "the events": digest(labels.events),
        }
    )

    def write() -> str:
        if not is_reported:
            _report(annotated.labels, Labels())
        _report(labels, already=annotated.labels)
        videos = [_labelled(video, labels) for video in readable if video.id in labels.splits]
        if not videos:
            raise UserError(f"None of the videos can be used.\n{commonest_reasons(stage.failures)}")
        run.journal(journal).keep_only(map(op.key, annotated.videos))
        write_json(stage.folder / MISMATCHES, {kind: names for kind, names in labels.mismatches.items() if names})
        write_json_lines(stage.folder / MANIFEST, manifest_records(videos))
        sizes = Counter(video.split for video in videos)
        by_split = ", ".join(f"{sizes[split]} {split}" for split in ("train", "val", "test"))
        return f"{plural(len(videos), 'video')}: {by_split}"

    stage.finish(write)


def _labeller(
    config: CommonSettings, videos: Collection[str], match: Matcher, annotations: list[Annotation]
) -> Labeller:
    overrides = read_splits(config.splits, config.reading)
    return partial(resolve_labels, videos, match, annotations, overrides, config.draw_splits)


def _checked_against(videos: Sequence[Video], annotated: Annotated) -> Labels:
    """Return the labels with what only the videos tell: which times fit them, and which of them are copies."""
    labels = annotated.labels
    ends = {video.id: video.info.start + video.info.duration for video in videos if video.info}
    if annotated.relabel and ends:
        labels = annotated.relabel(ends)
    copies = leaking_copies(labels.splits, {video.id: video.fingerprint for video in videos})
    if not copies:
        return labels
    splits = {name: labels.splits[name] for name in labels.splits.keys() - set(copies)}
    return replace(labels, splits=splits, mismatches={**labels.mismatches, COPIES: copies})


def _labelled(video: Video, labels: Labels) -> Video:
    return replace(
        video,
        split=labels.splits[video.id],
        captions=tuple(labels.captions[video.id]),
        model_labelled=video.id in labels.model_labelled,
        events=tuple(labels.events.get(video.id, ())),
    )


def _report(labels: Labels, already: Labels) -> None:
    for note in labels.notes:
        if note not in already.notes:
            log.info(note)
    for kind, names in labels.mismatches.items():
        if names and kind not in already.mismatches:
            log.warning("%s: %d (%s)", kind, len(names), examples(names))
