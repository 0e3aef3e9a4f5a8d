"""The videos of a command, and what the operations so far have found in them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from videoprose.models.objects.findings import VideoObjects
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.text.sentence import Paragraph
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import ScreenText, Segment, Shot, Transcript, Video
from videoprose.pipeline.recipes import Recipes
from videoprose.pipeline.settings.common import CommonSettings


@dataclass(frozen=True)
class Corpus:
    """An operation takes one, and returns a copy with its results added. The mappings are by video id."""

    config: CommonSettings
    videos: Sequence[Video]
    folder: Path  # of the features stage, which holds the journals of the operations that fill this in
    recipes: Recipes

    transcripts: Mapping[str, Transcript] = field(default_factory=dict)
    shots: Mapping[str, Sequence[Shot]] | None = None  # with --shots or --segments, in place of the usual segmentation
    too_short_shots: int = 0
    segments: Mapping[str, Sequence[Segment]] = field(default_factory=dict)  # a video that isn't here is one segment
    screen_texts: Mapping[str, tuple[ScreenText, ...]] = field(default_factory=dict)
    objects: Mapping[str, VideoObjects] = field(default_factory=dict)  # of the videos that the detector looked at
    contexts: Mapping[str, str] = field(default_factory=dict)  # what the user says of each video

    # For training SFG and SGN.
    paragraphs: Mapping[str, list[Paragraph]] = field(default_factory=dict)  # the captions, with their triplets
    vocabulary: Vocabulary | None = None

    @property
    def frame_store(self) -> FrameStore:
        return self.config.frame_store(self.folder.parent)

    def feature_reader(self) -> FeatureReader:
        return FeatureReader(self.recipes.stores(), self.config.imported_features)

    def split(self, name: str) -> list[Video]:
        return [video for video in self.videos if video.split == name]

    def without(self, ids: Collection[str]) -> Self:
        return replace(self, videos=[video for video in self.videos if video.id not in ids])

    def all_segments(self) -> list[Segment]:
        return [segment for video in self.videos for segment in self.segments_of(video)]

    def segments_of(self, video: Video) -> list[Segment]:
        segments = self.segments[video.id] if video.id in self.segments else [Segment(video.unlabelled())]
        return [self.with_context(segment) for segment in segments]

    def with_context(self, segment: Segment) -> Segment:
        """Return the segment with what a vision-language model is to be told about it."""
        config, video = self.config, segment.video.id
        speech = self.transcripts[video].cues if config.speech.in_prompt and video in self.transcripts else ()
        screen_text = self.screen_texts.get(video, ()) if config.screen_text.in_prompt else ()
        context = PromptContext(
            segment.words_in(speech), segment.words_in(screen_text), self.contexts.get(video, ""), config.language or ""
        )
        return replace(segment, context=context) if any(context) else segment
