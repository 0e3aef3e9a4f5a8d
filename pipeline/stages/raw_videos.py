"""Stage 1: find the videos, match the annotations to them, settle the splits, and write the manifest."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

from videoprose.common.errors import UserError, examples
from videoprose.common.files import digest, write_json, write_json_lines
from videoprose.extract.imported import ImportedStream
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import Stage, State, read_mark
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.inputs.annotations import Annotation, read_annotations, read_splits
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.imported_names import match_imported
from videoprose.pipeline.inputs.labels import Labels, Matcher, settle_labels
from videoprose.pipeline.inputs.manifest import Video, manifest_records, read_manifest
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.steps.importing import Importing
from videoprose.pipeline.steps.probing import Probing
from videoprose.pipeline.steps.troubles import causes, list_troubles


class RawVideos(Stage):
    name, number = "raw_videos", 1

    def inputs(self) -> dict[str, Any]:
        labels, step = self._survey
        results = step.results()
        return {
            "the videos": digest([[video, results[video]["fingerprint"]] for video in sorted(results)]),
            "the files": digest({video: getattr(item, "name", item) for video, item in step.items.items()}),
            "the captions": digest(labels.captions),
            "the captions' provenance": digest(sorted(labels.model_labelled)),
            "the splits": digest(labels.splits),
            "the mismatches": digest(labels.mismatches),
        }

    def outputs(self) -> list[str]:
        return ["manifest.jsonl", "failures.jsonl", "mismatches.json"]

    @property
    def step(self) -> Probing | Importing:
        return self._survey[1]

    def open_outputs(self) -> None:
        read_manifest(self.folder / "manifest.jsonl", most=1)

    def check(self) -> None:
        _ = self._survey  # a wrong path or table is reported before any model is downloaded

    def manifest_state(self) -> State:
        """Where the inputs aren't there, a whole manifest is enough, so that later stages can run elsewhere."""
        if (mark := read_mark(self.folder)) is None:
            return State("not started")
        if self.config.has_inputs:
            return self.state()
        self.open_outputs()
        if self._output_digests()["manifest.jsonl"] != mark["outputs"]["manifest.jsonl"]:
            return State("stale", "manifest.jsonl is damaged")
        log.info("The videos or annotations aren't here, so the manifest is taken as it is.")
        return State("done")

    @cached_property
    def videos(self) -> list[Video]:
        return read_manifest(self.folder / "manifest.jsonl")

    def work(self, executor: Executor, policy: Policy) -> str:
        labels, step = self._survey
        for note in labels.notes:
            log.info(note)
        self._report(labels.mismatches)
        try:
            step.run(executor, policy)
        finally:
            list_troubles(self.folder / "failures.jsonl", step.failures(), "can't be read")
        if not (videos := self._videos()):
            raise UserError(f"None of the videos can be used.\n{causes(step.failures())}")
        step.journal.keep_only(step.keys.values())
        copies = _copies_across_splits(videos)
        self._report(copies)
        write_json(
            self.folder / "mismatches.json",
            {kind: names for kind, names in (labels.mismatches | copies).items() if names},
        )
        write_json_lines(self.folder / "manifest.jsonl", manifest_records(videos))
        sizes = Counter(video.split for video in videos)
        return f"{len(videos)} videos: " + ", ".join(f"{sizes[split]} {split}" for split in ("train", "val", "test"))

    def _videos(self) -> list[Video]:
        labels, step = self._survey
        return [
            replace(
                video,
                split=labels.splits[video.id],
                captions=tuple(labels.captions[video.id]),
                model_labelled=video.id in labels.model_labelled,
            )
            for video in step.videos()
        ]

    @cached_property
    def _survey(self) -> tuple[Labels, Probing | Importing]:
        """What the folder and the annotations say now. It opens no video."""
        config, journal = self.config, self.folder / f"journal-{self.version}.jsonl"
        if config.imported_features:
            annotations = read_annotations(config.annotations)
            streams = [ImportedStream(source) for source in config.imported_features]
            names, match = match_imported(streams, annotations)
            labels = self._labels(names, match, annotations)
            return labels, Importing(journal, {video: names[video] for video in labels.splits}, streams)
        if config.videos.is_file():
            raise UserError(f"{config.videos} is a file. Name the folder that holds the videos.")
        files = find_videos([config.videos])
        index = IdIndex({video: file.name for video, file in files.items()}, config.videos.absolute().name)
        labels = self._labels(files, index.match, read_annotations(config.annotations))
        return labels, Probing(
            journal, {video: files[video] for video in labels.splits}, config.features.decode_deadline
        )

    def _labels(self, videos: Collection[str], match: Matcher, annotations: list[Annotation]) -> Labels:
        overrides = None if self.config.splits is None else read_splits(self.config.splits)
        return settle_labels(videos, match, annotations, overrides, self.config.draw_splits)

    def _report(self, mismatches: dict[str, list[str]]) -> None:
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
