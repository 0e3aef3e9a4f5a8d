"""The two flows, `caption_flow` and `run_flow`: the stages of the two commands, from top to bottom.

`run.map` returns what an operation's journal holds, after computing the rest, so a flow is simply called again to
resume. The same functions serve `status`, trials and dry runs: see `Run`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from videoprose.models.objects.findings import VideoObjects
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import StageRun
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.families.vision_language import resolve_precision
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.clock_times import add_clock_times
from videoprose.pipeline.ops.descriptions import describe_in_detail
from videoprose.pipeline.ops.features import extract_features
from videoprose.pipeline.ops.fields import fill_fields
from videoprose.pipeline.ops.first_pass import first_pass
from videoprose.pipeline.ops.objects import detect_objects
from videoprose.pipeline.ops.ocr import read_screen_text
from videoprose.pipeline.ops.paragraphs import draft_paragraphs
from videoprose.pipeline.ops.questions import answer_questions
from videoprose.pipeline.ops.shots import detect_shots
from videoprose.pipeline.ops.speech import transcribe
from videoprose.pipeline.ops.speech_features import embed_speech
from videoprose.pipeline.ops.user_tables import add_contexts
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.stages import captions as captions_stage
from videoprose.pipeline.stages import features as features_stage
from videoprose.pipeline.stages.captions import HeldOut
from videoprose.pipeline.stages.evaluate import score_captions
from videoprose.pipeline.stages.manifest import Annotated, build_manifest
from videoprose.pipeline.stages.raw_videos import probe_new_videos
from videoprose.pipeline.stages.report import write_report
from videoprose.pipeline.stages.train import train_model
from videoprose.pipeline.stages.triplets import parse_captions


class Captioned(NamedTuple):
    videos: Sequence[Video]  # that could be read, under their ids in the folder
    captions: Sequence[Caption]  # as the model wrote them
    segments: int  # how many it described
    objects: Mapping[str, VideoObjects]  # what the detector found, by video


def caption_flow(
    run: Run,
    family: Family,
    listed: Sequence[Video],
    folder: CaptionFolder | None = None,
    prune: bool = False,
    recordings: VideoRegistry | None = None,
) -> Captioned:
    """Do the work of `pipeline caption`. Without a `folder` to publish them to, the captions are only returned.

    `recordings` is given by a `LiveFolder`, which adds a few videos at a time and writes its files later.
    """
    publishes = folder is not None and not run.is_status

    with run.stage("raw_videos") as stage:
        videos = probe_new_videos(run, stage, family.config, listed, publishes, recordings)

    with run.stage("features") as stage:
        corpus = prepare_corpus(run, stage, family, videos)

    with run.stage("captions") as stage:
        journals = stage.folder
        family = resolve_precision(run, family, corpus, stage.folder, journals)
        stage.depends_on(captions_stage.inputs(family, corpus))
        captions = family.caption(run, corpus, journals)
        captions = answer_questions(run, corpus, family.backend, journals, captions)
        captions = fill_fields(run, corpus, family.backend, journals, captions)
        captions = describe_in_detail(run, corpus, family.backend, journals, captions)
        captions = draft_paragraphs(run, corpus, family.backend, journals, captions)
        captions = add_clock_times(run, corpus, captions)
        stage.finish(lambda: captions_stage.summarize(stage, corpus))
        if folder and publishes:
            captions_stage.publish(run, folder, videos, corpus, captions, prune, recordings)

    if folder and run.tracks_stages:  # a pass over only some of the videos writes no report
        with run.stage("report") as stage:
            write_report(run, stage, folder, corpus, captions)
    return Captioned(videos, captions, len(corpus.all_segments()), corpus.objects)


def report_flow(run: Run, family: Family, folder: CaptionFolder, added: Sequence[Caption]) -> None:
    """Write only the report of a caption folder. `added` are the captions that are new to it since its last."""
    with run.stage("report") as stage:
        corpus = features_stage.new_corpus(Run(None), stage.folder.with_name("features"), family, [])
        write_report(run, stage, folder, corpus, added)


def run_flow(run: Run, family: Family, annotate: Callable[[], Annotated]) -> None:
    """Do the work of `pipeline run`.

    `annotate` reads the annotations. It is called only if they are needed, since a run that starts at a later stage may
    not have them.
    """
    config = family.config

    with run.stage("raw_videos") as stage:
        videos = build_manifest(run, stage, config, annotate)

    with run.stage("features") as stage:
        corpus = prepare_corpus(run, stage, family, videos)

    with run.stage("triplets") as stage:
        if family.model_type.needs_triplets:
            parse_captions(run, stage, config, videos)

    with run.stage("train") as stage:
        bundle = train_model(run, stage, family, corpus, videos)

    with run.stage("captions") as stage:
        held_out, journals = HeldOut.of(corpus, videos), stage.folder / "journals"
        family = resolve_precision(run, load_family(config, bundle), held_out.corpus, stage.folder, journals)
        stage.depends_on(captions_stage.inputs(family, held_out.corpus))
        captions = family.caption(run, held_out.corpus, journals)
        folder = captions_stage.write_held_out(run, stage, held_out, captions)

    with run.stage("evaluate") as stage:
        score_captions(run, stage, held_out, family.author, captions, folder)


def prepare_corpus(run: Run, stage: StageRun, family: Family, videos: Sequence[Video]) -> Corpus:
    """Work out everything that is needed before captioning. This is the features stage of both flows.

    An operation that the settings don't ask for returns the corpus as it is.
    """
    corpus = features_stage.new_corpus(run, stage.folder, family, videos)
    stage.depends_on(features_stage.inputs(family, corpus))
    corpus = analyse_videos(run, corpus, family)
    corpus = detect_shots(run, corpus)
    corpus = family.segment(run, corpus)
    corpus = detect_objects(run, corpus, family.backend)
    corpus = read_screen_text(run, corpus)
    corpus = add_contexts(run, corpus)
    corpus = corpus.without(stage.failures)
    stage.finish(lambda: features_stage.summarize(stage, corpus, needs_videos=any(video.split for video in videos)))
    return corpus


def analyse_videos(run: Run, corpus: Corpus, family: Family) -> Corpus:
    """Run the operations that read whole videos: feature extraction and speech recognition."""
    if not corpus.config.segments.are_given:
        first_pass(run, corpus, family.videos_to_cut(corpus.videos))
    corpus = extract_features(run, corpus)
    corpus = transcribe(run, corpus)
    return embed_speech(run, corpus)
