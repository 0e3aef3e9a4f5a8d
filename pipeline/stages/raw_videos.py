"""Stage 1: find the videos and probe them, match the annotations to them if there are any, and write the manifest."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError, examples
from videoprose.common.files import digest, write_json, write_json_lines
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.imported import ImportedStream
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.stage import FAILURES, MARK, Stage, State, read_mark, write_reasons
from videoprose.pipeline.engine.step import Policy, Step, causes
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.inputs.annotations import Annotation, read_annotations, read_splits
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.imported_names import match_imported
from videoprose.pipeline.inputs.labels import Labels, Matcher, settle_labels
from videoprose.pipeline.inputs.manifest import manifest_records, read_manifest
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.inputs.video import Video, fingerprint
from videoprose.pipeline.stages.importing import Importing

MANIFEST = "manifest.jsonl"
DOWNLOADS_AT_ONCE = 4
INFO_FIELDS = {field.name for field in fields(VideoInfo)}


class RawVideos(Stage):
    """As `caption` has it: whatever videos are at these addresses."""

    name = "raw_videos"
    labelled = False

    def __init__(self, folder: Path, family: Family, addresses: Sequence[str | Path] = ()) -> None:
        super().__init__(folder)
        self.family, self.config, self._addresses = family, family.config, addresses

    @cached_property
    def step(self) -> "Probing | Importing":
        journal, deadline = self.folder.with_name("probes.jsonl"), self.config.features.decode_deadline
        return Probing(journal, self._found, deadline)

    @cached_property
    def videos(self) -> list[Video]:
        """Those that can be read, once it has run."""
        return self.step.videos()

    @cached_property
    def _found(self) -> dict[str, Video]:
        return find_videos(self._addresses or [self.config.videos], self.config.video_cache)

    def only(self, videos: Sequence[Video]) -> "RawVideos":
        """The same stage for some of its videos, with the same journal."""
        some = RawVideos(self.folder, self.family)
        some.step = Probing(
            self.step.journal.path, {each.id: each for each in videos}, self.config.features.decode_deadline
        )
        return some

    def reopen(self) -> None:
        super().reopen()
        self.step.reopen()

    def make_steps(self) -> Iterator[Step[Any]]:
        yield self.step

    def inputs(self) -> dict[str, Any]:
        results = self.step.results()
        return {
            "the videos": digest([[video, results[video]["fingerprint"]] for video in sorted(results)]),
            "the files": digest({video: getattr(item, "file", item) for video, item in self.step.items.items()}),
        }

    def outputs(self) -> list[str]:
        return [FAILURES]

    def check(self) -> None:
        _ = self.step  # a wrong path or table is reported before any model is downloaded

    def work(self, executor: Executor, policy: Policy) -> str:
        try:
            self.run_steps(executor, policy)
        finally:
            write_reasons(self.folder / FAILURES, self.step.failures(), "can't be read")
        return f"{len(self.step.results())} videos"


class LabelledVideos(RawVideos):
    """As `run` has it: the videos that the annotations name, with their splits."""

    labelled = True

    @cached_property
    def step(self) -> "Probing | Importing":
        return self._survey[1]

    @cached_property
    def videos(self) -> list[Video]:
        return read_manifest(self.folder / MANIFEST, source=source_at(self.config.videos, self.config.video_cache))

    def inputs(self) -> dict[str, Any]:
        labels, mark = self._survey[0], read_mark(self.folder)
        # A manifest of the first release has no times, and stays done until they are needed.
        has_times = mark is None or "the events" in mark["inputs"] or (labels.events and self.family.needs_event_times)
        return super().inputs() | {
            "the captions": digest(labels.captions),
            "the captions' provenance": digest(sorted(labels.model_labelled)),
            "the splits": digest(labels.splits),
            "the mismatches": digest(labels.mismatches),
            **({"the events": digest(labels.events)} if has_times else {}),
        }

    def outputs(self) -> list[str]:
        return [MANIFEST, FAILURES, "mismatches.json"]

    def open_outputs(self) -> None:
        read_manifest(self.folder / MANIFEST, most=1)

    def state_as_input(self) -> State:
        """Where the inputs aren't there, a whole manifest is enough, so that later stages can run elsewhere."""
        if (mark := read_mark(self.folder)) is None:
            return State("not started")
        if self.config.has_inputs:
            return self.state()
        self.open_outputs()
        if self._output_digests()[MANIFEST] != mark["outputs"].get(MANIFEST):
            return State("stale", f"{MANIFEST} is damaged")
        log.info("The videos or annotations aren't here, so the manifest is taken as it is.")
        return State("done")

    def work(self, executor: Executor, policy: Policy) -> str:
        labels, step = self._survey
        for note in labels.notes:
            log.info(note)
        _report(labels.mismatches)
        super().work(executor, policy)
        if not (videos := [_labelled(video, labels) for video in step.videos()]):
            raise UserError(f"None of the videos can be used.\n{causes(step.failures())}")
        step.journal.keep_only(step.keys.values())
        _report(copies := _copies_across_splits(videos))
        mismatches = {kind: names for kind, names in (labels.mismatches | copies).items() if names}
        write_json(self.folder / "mismatches.json", mismatches)
        write_json_lines(self.folder / MANIFEST, manifest_records(videos))
        (self.folder / MARK).unlink(missing_ok=True)  # it is of the manifest before
        sizes = Counter(video.split for video in videos)
        return f"{len(videos)} videos: " + ", ".join(f"{sizes[split]} {split}" for split in ("train", "val", "test"))

    @cached_property
    def _survey(self) -> "tuple[Labels, Probing | Importing]":
        """What the source and the annotations say now. It opens no video."""
        config, journal = self.config, self.folder / f"journal-{self.version}.jsonl"
        if config.imported_features:
            annotations = read_annotations(config.annotations, config.reading)
            streams = [ImportedStream(source) for source in config.imported_features]
            names, match = match_imported(streams, annotations)
            labels = self._labels(names, match, annotations)
            return labels, Importing(journal, {video: names[video] for video in labels.splits}, streams)
        if (source := source_at(config.videos)).is_file():
            raise UserError(f"{config.videos} is a file. Name the folder that holds the videos.")
        found = self._found
        index = IdIndex({video.id: str(video.file) for video in found.values()}, source.root.rpartition("/")[2])
        labels = self._labels(found, index.match, read_annotations(config.annotations, config.reading))
        deadline = config.features.decode_deadline
        return labels, Probing(journal, {video: found[video] for video in labels.splits}, deadline)

    def _labels(self, videos: Collection[str], match: Matcher, annotations: list[Annotation]) -> Labels:
        overrides = None if self.config.splits is None else read_splits(self.config.splits, self.config.reading)
        return settle_labels(videos, match, annotations, overrides, self.config.draw_splits)


class Probing(Step[Video]):
    """A file is looked at again only when its stamp changes."""

    fields = frozenset({"fingerprint", "info"})

    def __init__(self, journal: Path, videos: Mapping[str, Video], deadline: float) -> None:
        super().__init__(journal, videos)
        self._deadline = deadline

    def key(self, item: Video) -> str:
        return f"{item.file}|{item.stamp()}"

    def still_holds(self, item: Video, record: Record) -> bool:
        return "failure" in record or record["info"].keys() <= INFO_FIELDS

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        is_remote = any(video.source and video.source.is_remote for video in pending.values())
        make_worker, waiting = partial(ProbeWorker, self._deadline), DOWNLOADS_AT_ONCE if is_remote else None
        return Job("probing", make_worker, most_in_process=500, gigabytes=0.5, waiting_workers=waiting), pending

    def videos(self) -> list[Video]:
        probed = ((self.items[name], record) for name, record in self.results().items())
        return [
            Video(each.id, record["fingerprint"], file=each.file, info=VideoInfo(**record["info"]), source=each.source)
            for each, record in probed
        ]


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


def _labelled(video: Video, labels: Labels) -> Video:
    return replace(
        video,
        split=labels.splits[video.id],
        captions=tuple(labels.captions[video.id]),
        model_labelled=video.id in labels.model_labelled,
        events=tuple(labels.events.get(video.id, ())),
    )


def _report(mismatches: dict[str, list[str]]) -> None:
    for kind, names in mismatches.items():
        if names:
            log.warning("%s: %d (%s)", kind, len(names), examples(names))


def _copies_across_splits(videos: list[Video]) -> dict[str, list[str]]:
    splits = defaultdict(set)
    for video in videos:
        splits[video.fingerprint].add(video.split)
    return {
        "identical videos in different splits": [video.id for video in videos if len(splits[video.fingerprint]) > 1]
    }
