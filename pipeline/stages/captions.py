"""The captions stage: of every video for `caption`, and of the held-out videos for `run`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import content_digest, digest, text_digest, write_text
from videoprose.common.settings import flatten
from videoprose.common.wording import plural
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.failures import read_reasons
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import FAILURES, Stage, StageRun
from videoprose.pipeline.families.base import BUNDLE, Family
from videoprose.pipeline.inputs.frames import ChosenFrames
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops import objects, questions
from videoprose.pipeline.ops.clock_times import retime_others
from videoprose.pipeline.ops.fields import check_fields
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.outputs.writers import RESULTS, results
from videoprose.pipeline.settings.keys import keyed


def check(stage: Stage, family: Family) -> None:
    if family.backend:
        check_fields(family.config.fields, family.backend)
    if family.config.describe == "detailed" and family.backend and family.backend.has_own_prompt:
        raise UsageError("--describe detailed would replace the answers to your own prompt. Drop one of the two.")
    names = flatten({family.model_type.group: family.settings.model_dump(include={"model", "endpoint"})})
    family.check("captions", is_first_use=not all(stage.has_run_with(*name) for name in names.items()))


def inputs(family: Family, corpus: Corpus) -> dict[str, Any]:
    config = family.config
    transcripts = [corpus.transcripts[video.id] for video in corpus.videos if corpus.transcripts]
    if_any = {
        "the speech": transcripts and digest([transcripts, config.speech.in_prompt]),
        "questions": list(config.questions),
        "describe": config.describe if config.describe == "detailed" else None,
        "fields": list(config.fields),
        "the way of answering": config.questions and questions.VERSION,
        "the objects": corpus.objects and digest([objects.detector_key(config), [*corpus.objects], _zones(corpus)]),
        "language": config.language,
        "the clock's settings": keyed("clock", config.clock),
        "segments.shots": config.segments.shots,
        "the context": corpus.contexts and digest(corpus.contexts),
        "the text on screen": corpus.screen_texts and digest(corpus.screen_texts),
        "the segments": corpus.shots and digest(corpus.shots),
    }
    return {
        **flatten(family.caption_key()),
        **flatten(family.segment_key()),
        "the videos": digest([[video.id, video.fingerprint] for video in corpus.videos]),
        **{name: value for name, value in if_any.items() if value},
    }


def _zones(corpus: Corpus) -> str | None:
    path = corpus.config.objects.zones
    return content_digest(path) if path else None


def summarize(stage: StageRun, corpus: Corpus) -> str:
    return plural(len(corpus.videos) - len(stage.failures), "video")


def publish(
    run: Run,
    folder: CaptionFolder,
    videos: Sequence[Video],
    corpus: Corpus,
    captions: Sequence[Caption],
    prune: bool,
    recordings: VideoRegistry | None,
) -> None:
    """Add the captions to the folder that people read and correct. `videos` are all that could be read.

    With `recordings`, a live folder's registry, its files are left to be written later.
    """
    _note_frames(run, corpus)
    failed = {video for stage in run.entered.values() for video in stage.failures}
    accounted_for = {*failed, *run.unfinished, *(caption.id for caption in captions)}
    retime_others(folder, videos, {caption.id for caption in captions}, corpus.config.clock)
    # The rest are those that a table of spans doesn't name.
    kept = [_as_it_is(folder, video) for video in videos if video.id not in accounted_for]
    if recordings:
        folder.add([*captions, *kept], failed, [name for video in videos for name in recordings.former_ids(video.id)])
    else:
        folder.write([*captions, *kept], failed, prune)
    if prune:
        corpus.frame_store.keep_only({caption.fingerprint for caption in folder.catalog.captions()})


def _as_it_is(folder: CaptionFolder, video: Video) -> Caption:
    """Return the caption that the folder has of this video, or else one with no sentences."""
    earlier = folder.catalog.predicted(video.id)
    return earlier if earlier and earlier.fingerprint == video.fingerprint else Caption.for_video(video, "")


def _note_frames(run: Run, corpus: Corpus) -> None:
    ChosenFrames(corpus.frame_store, run.journal).note({video: corpus.segments_of(video) for video in corpus.videos})


@dataclass(frozen=True)
class HeldOut:
    """The videos that `run` captions and scores: the test split, or failing that the validation split."""

    split: str
    videos: Sequence[Video]  # with their references, and with those that gave no features, which count as missing
    corpus: Corpus  # without the references, so that nothing which writes a caption can see one

    @classmethod
    def of(cls, corpus: Corpus, manifest: Sequence[Video]) -> "HeldOut":
        split = "test" if any(video.split == "test" for video in manifest) else "val"
        unlabelled = [video.unlabelled() for video in corpus.split(split)]
        return cls(split, [video for video in manifest if video.split == split], replace(corpus, videos=unlabelled))


def write_held_out(run: Run, stage: StageRun, held_out: HeldOut, captions: Sequence[Caption]) -> CaptionFolder:
    """Write the model's own captions, which are what is scored. Returns the folder where people correct a copy."""
    text = "".join(results(captions))

    def write() -> str:
        if not held_out.corpus.videos:
            raise UserError(
                "No usable video is in the test or val split, so there is nothing to score. The model is in "
                f"{run.stage_named('train').published}/{BUNDLE}. Add videos, or hold some out with a split column or "
                "--splits."
            )
        _note_frames(run, held_out.corpus)
        write_text(stage.home / RESULTS, text)
        return plural(len(captions), f"{held_out.split} video")

    # The same answers may be put together otherwise, and other answers may have taken this run's place.
    stage.finish(write, is_intact=lambda: content_digest(stage.home / RESULTS) == text_digest(text))
    assert stage.stage.published
    folder = CaptionFolder(stage.stage.published, of_run=True)
    if run.executor:
        uncaptioned = {video.id for video in held_out.videos} - {caption.id for caption in captions}
        unreadable = read_reasons(run.stage_named("raw_videos").folder / FAILURES)
        folder.write(captions, {*stage.failures, *uncaptioned, *unreadable}, prune=True)
        stage.publish(FAILURES)
    return folder
