"""Stage 5: the family describes each segment. Of the test split for `run`, and of every video for `caption`."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, digest, text_digest, write_text
from videoprose.common.settings import flatten
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import (
    FAILURES,
    FORGOTTEN,
    MARK,
    KeyedStage,
    Stage,
    copy_if_changed,
    read_mark,
    read_reasons,
    write_reasons,
)
from videoprose.pipeline.engine.step import Policy, Step
from videoprose.pipeline.families.base import Corpus, Describer
from videoprose.pipeline.inputs.frames import ChosenFrames
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.writers import RESULTS, results
from videoprose.pipeline.settings.keys import Pins
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.raw_videos import RawVideos
from videoprose.pipeline.stages.train import Train


class Captions(Stage):
    name, version = "captions", 2
    journals = "."

    def __init__(self, folder: Path, features: Features, *needs: Stage) -> None:
        super().__init__(folder, *(needs or [features]))
        self.family, self.config, self.features = features.family, features.config, features

    @property
    @abstractmethod
    def bundle(self) -> Path | None: ...

    @cached_property
    def corpus(self) -> Corpus:
        return self.features.corpus

    @cached_property
    def describer(self) -> Describer:
        return self.family.having(self._settled).load(self.bundle, self.corpus, self.folder / self.journals)

    def make_steps(self) -> Iterator[Step[Any]]:
        yield self.describer

    def inputs(self) -> dict[str, Any]:
        videos = [[video.id, video.fingerprint] for video in self.corpus.videos]
        inputs = {
            **flatten(self.family.having(self._settled).caption_inputs(self.bundle)),
            **flatten(self.family.feature_inputs()),
            "the videos": digest(videos),
        }
        if heard := [self.corpus.transcripts[each.id] for each in self.corpus.videos if self.corpus.transcripts]:
            inputs["the speech"] = digest([heard, self.corpus.speech_in_segments])
        corpus, config = self.corpus, self.config
        asked: dict[str, Any] = {
            "questions": list(config.questions),
            "language": corpus.language,
            "segments.shots": config.segments.shots,
        }
        told = {"the context": corpus.contexts, "the text on screen": corpus.screen_texts, "the segments": corpus.shots}
        asked |= {name: each and digest(each) for name, each in told.items()}
        return inputs | {name: value for name, value in asked.items() if value}

    def outputs(self) -> list[str]:
        return [FAILURES]

    def check(self) -> None:
        self.family.check_language()
        names = flatten({self.family.group: self.family.own.model_dump(include={"model", "endpoint"})})
        if (mark := read_mark(self.shown)) is None or not names.items() <= mark["inputs"].items():
            self.family.check_new_model()

    def settle(self, executor: Executor) -> None:
        """Only when there is something to write: finished captions from a GPU are good on any machine."""
        if not (self.describer.pending() or (self.folder / FORGOTTEN).exists()):
            return
        before, now, earlier = self._settled, self.family.settled_on(executor.hardware), self.describer
        if now == before:
            return
        Pins(self.folder).note(self._unsettled_name, **now)
        self.reopen()
        if not before:  # what was written before any meaning was noted counts as written with this one
            journal = self.describer.journal
            journal.add({key: each for key, each in earlier.journal.records.items() if key not in journal.records})
        elif again := sum(self.describer.is_pending(earlier.keys[name]) for name in earlier.results()):
            then = " ".join(f"--set {self.family.group}.{key}={value}" for key, value in before.items())
            said = "Here auto means %s, so %d finished segments are written anew. To keep them, stop and add %s."
            log.warning(said, " and ".join(now.values()), again, then)

    def reopen(self) -> None:
        super().reopen()
        for made_from_the_key in ("_settled", "describer", "home"):
            vars(self).pop(made_from_the_key, None)

    def captions(self) -> list[Caption]:
        return self.describer.captions()

    def work(self, executor: Executor, policy: Policy) -> str:
        corpus = self.corpus
        ChosenFrames(corpus.frames).note({video: corpus.segments_of(video) for video in corpus.videos})
        self.run_steps(executor, policy)
        write_reasons(self.home / FAILURES, self.failures(), "got no caption, or only part of one")
        return f"{len(self.corpus.videos) - len(self.failures())} videos"

    @property
    def _unsettled_name(self) -> str:
        return digest(self.family.caption_inputs(self.bundle))

    @cached_property
    def _settled(self) -> dict[str, str]:
        """What the family's `auto` settings last came to. The key and the workers get that in their place."""
        return Pins(self.folder).last(self._unsettled_name)


class NewCaptions(Captions):
    """Published to a folder that people read and correct, unless `out` is None."""

    def __init__(
        self,
        folder: Path,
        features: Features,
        bundle: Path | None,
        out: CaptionFolder | None = None,
        prune: bool = False,
    ) -> None:
        super().__init__(folder, features)
        self._bundle, self._out, self._prune = bundle, out, prune

    @property
    def bundle(self) -> Path | None:
        return self._bundle

    def make_steps(self) -> Iterator[Step[Any]]:
        yield from super().make_steps()
        yield from self.describer.follow_ups()

    def work(self, executor: Executor, policy: Policy) -> str:
        try:
            return super().work(executor, policy)
        except BaseException:
            if self._out is not None:  # an interrupted command leaves what it has finished where it can be read
                self._out.write(self.captions(), self.failed())
            raise

    def failed(self) -> set[str]:
        return {video for stage in (*self.upstream(), self) for video in stage.failures()}

    def publish(self) -> None:
        if self._out is not None:
            self._out.write(self.captions(), self.failed(), self._prune)
            if self._prune:
                self.corpus.frames.keep_only({caption.fingerprint for caption in self._out.catalog.captions()})


class HeldOutCaptions(Captions, KeyedStage):
    """Of the test split, or failing that the validation split."""

    journals = "journals"
    is_published = False

    def __init__(self, folder: Path, raw_videos: RawVideos, features: Features, train: Train) -> None:
        super().__init__(folder, features, train)
        self._raw_videos, self.train = raw_videos, train

    @property
    def bundle(self) -> Path:
        return self.train.bundle

    @cached_property
    def split(self) -> str:
        return "test" if any(video.split == "test" for video in self._raw_videos.videos) else "val"

    @property
    def videos(self) -> list[Video]:
        """With those that gave no features, which count as missing."""
        return [video for video in self._raw_videos.videos if video.split == self.split]

    @cached_property
    def corpus(self) -> Corpus:
        return replace(
            self.features.corpus, videos=[each.unlabelled() for each in self.features.corpus.split(self.split)]
        )

    def outputs(self) -> list[str]:
        return [RESULTS, FAILURES]

    def intact(self) -> bool:
        """The same answers may be put together otherwise, and other answers may have taken this run's place."""
        return super().intact() and content_digest(self.home / RESULTS) == text_digest(
            "".join(results(self.captions()))
        )

    def work(self, executor: Executor, policy: Policy) -> str:
        if not self.corpus.videos:
            raise UserError(
                f"No usable video is in the test or val split, so there is nothing to score. The model is in "
                f"{self.train.shown / 'model'}. Add videos, or hold some out with a split column or --splits."
            )
        super().work(executor, policy)
        captions = self.captions()
        write_text(self.home / RESULTS, "".join(results(captions)))
        return f"{len(captions)} {self.split} videos"

    def publish(self) -> None:
        self.train.publish()  # so that `pipeline caption` uses the model, and the decoding, that were scored
        captions = self.captions()
        failed = {*self.failures(), *({video.id for video in self.videos} - {each.id for each in captions})}
        failed |= read_reasons(self._raw_videos.folder / FAILURES).keys()
        self.published.write(captions, failed, prune=True)
        for name in (FAILURES, MARK):
            copy_if_changed(self.home / name, self.shown / name)
        self.is_published = True

    @cached_property
    def published(self) -> CaptionFolder:
        """Where people correct the captions. Those under runs/ stay the model's own, and are what is scored."""
        return CaptionFolder(self.shown, of_run=True)
