"""Stage 1: find the videos and probe them, match the annotations to them if there are any, and write the manifest."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from heapq import nsmallest
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError, examples
from videoprose.common.files import digest, write_json, write_json_lines
from videoprose.extract.imported import ImportedStream
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import FAILURES, Stage, State, read_mark, write_reasons
from videoprose.pipeline.engine.step import Policy, Step, causes
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.inputs.annotations import Annotation, read_annotations
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.imported_names import match_imported, names_in_each
from videoprose.pipeline.inputs.labels import Labels, Matcher, leaking_copies, settle_labels
from videoprose.pipeline.inputs.manifest import manifest_records, read_manifest
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.inputs.splits import read_splits
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.places import Places
from videoprose.pipeline.stages.importing import Importing
from videoprose.pipeline.stages.probing import Probing

MANIFEST, PROBES = "manifest.jsonl", "probes.jsonl"
COPIES = "copies of a held-out video, left out"

Relabel = Callable[[Mapping[str, float] | None], Labels]  # given the time at which each video ends


class RawVideos(Stage):
    """Whatever videos are at these addresses."""

    name = "raw_videos"
    labelled = False

    def __init__(self, folder: Path, family: Family, addresses: Sequence[str | Path] = ()) -> None:
        super().__init__(folder)
        self.family, self.config, self._addresses = family, family.config, addresses

    @cached_property
    def step(self) -> "Probing | Importing":
        return self._probing(self._found)

    def _probing(self, videos: Mapping[str, Video]) -> Probing:
        return Probing(self.folder.with_name(PROBES), videos, self.config.features.decode_deadline)

    @cached_property
    def videos(self) -> list[Video]:
        """Those that can be read, once it has run."""
        return self.step.videos()

    @cached_property
    def _found(self) -> dict[str, Video]:
        return self.listed

    @cached_property
    def listed(self) -> dict[str, Video]:
        return find_videos(self._addresses or [self.config.videos], self.config.video_cache)

    def only(self, videos: Sequence[Video]) -> "RawVideos":
        """The same stage for some of its videos, with the same journal."""
        some = RawVideos(self.folder, self.family)
        some.listed = self.listed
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


class NewVideos(RawVideos):
    """As `caption` has it: they join those that the folder has."""

    sample: int | None = None  # how many of them to take, if not all

    def places(self) -> Places:
        return Places(self.folder.parent, self.config.video_cache)

    @cached_property
    def step(self) -> Probing:
        probing = self._probing(self._found)
        named = self.places().name(self._found, probing.content)
        return probing if named == self._found else self._probing(named)

    @cached_property
    def _found(self) -> dict[str, Video]:
        """A larger sample holds every smaller one."""
        return (
            dict(sorted(nsmallest(self.sample, self.listed.items(), lambda pair: digest(pair[0]))))
            if self.sample
            else self.listed
        )

    def run_steps(self, executor: Executor, policy: Policy) -> None:
        super().run_steps(executor, policy)
        if self.step.items != self._found:  # only its probe tells a namesake from a copy of the folder's own video
            self.reopen()

    def reopen(self) -> None:
        vars(self).pop("step", None)
        Stage.reopen(self)

    def publish(self) -> None:
        self.places().note([*self.step.items.values(), *self.videos])


class NewFeatures(NewVideos):
    """As `caption --features` has it."""

    @cached_property
    def step(self) -> Importing:  # type: ignore[override]
        streams = [ImportedStream(source) for source in self.config.imported_features]
        return Importing(self.folder / "imported.jsonl", names_in_each(streams), streams)

    def run_steps(self, executor: Executor, policy: Policy) -> None:
        Stage.run_steps(self, executor, policy)

    def publish(self) -> None:
        """They lie in no place, so there is none to note."""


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
        labels = self._probed_labels()
        return super().inputs() | {
            "the captions": digest(labels.captions),
            "the captions' provenance": digest(sorted(labels.model_labelled)),
            "the splits": digest(labels.splits),
            "the mismatches": digest(labels.mismatches),
            "the events": digest(labels.events),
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
        before, step, _ = self._survey
        _report(before)  # now, since probing may take long
        super().work(executor, policy)
        _report(labels := self._probed_labels(), before)
        if not (videos := [_labelled(video, labels) for video in step.videos() if video.id in labels.splits]):
            raise UserError(f"None of the videos can be used.\n{causes(step.failures())}")
        step.journal.keep_only(step.keys.values())
        write_json(self.folder / "mismatches.json", {kind: names for kind, names in labels.mismatches.items() if names})
        write_json_lines(self.folder / MANIFEST, manifest_records(videos))
        sizes = Counter(video.split for video in videos)
        return f"{len(videos)} videos: " + ", ".join(f"{sizes[split]} {split}" for split in ("train", "val", "test"))

    @property
    def matched(self) -> Labels:
        """As far as names tell, before any video is opened."""
        return self._survey[0]

    def _probed_labels(self) -> Labels:
        """With what only the videos tell: which times fit them, and which of them are copies."""
        labels, step, relabel = self._survey
        results = step.results()
        if relabel and (infos := {name: each["info"] for name, each in results.items() if each.get("info")}):
            labels = relabel({name: info.get("start", 0) + info["duration"] for name, info in infos.items()})
        if copies := leaking_copies(labels.splits, {name: each["fingerprint"] for name, each in results.items()}):
            splits = {name: labels.splits[name] for name in labels.splits.keys() - set(copies)}
            return replace(labels, splits=splits, mismatches={**labels.mismatches, COPIES: copies})
        return labels

    @cached_property
    def _survey(self) -> "tuple[Labels, Probing | Importing, Relabel | None]":
        """What the source and the annotations say now. It opens no video."""
        config, journal = self.config, self.folder / f"journal-{self.version}.jsonl"
        if config.imported_features:
            annotations = read_annotations(config.annotations, config.reading)
            streams = [ImportedStream(source) for source in config.imported_features]
            names, match = match_imported(streams, annotations)
            labels = self._labelling(names, match, annotations)(None)
            return labels, Importing(journal, {video: names[video] for video in labels.splits}, streams), None
        if (source := source_at(config.videos)).is_file():
            raise UserError(f"{config.videos} is a file. Name the folder that holds the videos.")
        found = self._found
        index = IdIndex({video.id: str(video.file) for video in found.values()}, source.root.rpartition("/")[2])
        annotations = read_annotations(config.annotations, config.reading)
        labels = (relabel := self._labelling(found, index.match, annotations))(None)
        step = Probing(journal, {video: found[video] for video in labels.splits}, config.features.decode_deadline)
        return labels, step, relabel if any(each.timed_by for each in annotations) else None

    def _labelling(self, videos: Collection[str], match: Matcher, annotations: list[Annotation]) -> Relabel:
        overrides = read_splits(self.config.splits, self.config.reading)
        return partial(settle_labels, videos, match, annotations, overrides, self.config.draw_splits)


def _labelled(video: Video, labels: Labels) -> Video:
    return replace(
        video,
        split=labels.splits[video.id],
        captions=tuple(labels.captions[video.id]),
        model_labelled=video.id in labels.model_labelled,
        events=tuple(labels.events.get(video.id, ())),
    )


def _report(labels: Labels, already: Labels | None = None) -> None:
    already = already or Labels()
    for note in labels.notes:
        if note not in already.notes:
            log.info(note)
    for kind, names in labels.mismatches.items():
        if names and kind not in already.mismatches:
            log.warning("%s: %d (%s)", kind, len(names), examples(names))
