"""The evaluate stage: the captions' scores, as JSON and in the report."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from videoprose.common.files import content_digest, digest, read_json, read_json_lines, write_json
from videoprose.common.hub import cached_folder, portable_name
from videoprose.common.wording import plural
from videoprose.eval.report import content
from videoprose.eval.settings import EvaluateSettings
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, StageRun, read_marker
from videoprose.pipeline.families.base import LOG
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import SPEECH, Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.report_page import scored_card
from videoprose.pipeline.outputs.triplet_marks import with_triplets
from videoprose.pipeline.outputs.writers import REPORT, RESULTS
from videoprose.pipeline.settings.keys import keyed
from videoprose.pipeline.stages.captions import HeldOut
from videoprose.pipeline.stages.layout import METRICS
from videoprose.pipeline.stages.report import THUMBNAILS, reasons_so_far, stage_seconds, write_page


def score_captions(
    run: Run, stage: StageRun, held_out: HeldOut, author: str, captions: Sequence[Caption], folder: CaptionFolder
) -> None:
    """Score the model's own captions. The report shows them as people have corrected them in `folder`."""
    settings = held_out.corpus.config.evaluate
    stage.depends_on(_inputs(run, held_out, folder))

    def write() -> str:
        metrics = _score(captions, held_out.videos, settings)
        write_json(stage.home / METRICS, metrics)
        videos = {video.id: video for video in held_out.corpus.videos}
        report = _report(run, held_out, author, captions, folder, metrics)
        write_page(run, stage.home / REPORT, report, held_out.corpus, videos, stage.folder / THUMBNAILS)
        cider = metrics["scores"]["CIDEr"]
        return f"{metrics['protocol']} protocol" + ("" if cider is None else f", CIDEr {cider:.1f}")

    stage.finish(write, is_intact=lambda: not _can_score_more(read_json(stage.home / METRICS), settings))
    if run.executor:
        stage.publish(METRICS, REPORT)


def _inputs(run: Run, held_out: HeldOut, folder: CaptionFolder) -> dict[str, Any]:
    from videoprose.eval.protocols import has_marks, is_unspaced

    config, videos = held_out.corpus.config, held_out.videos
    encoder = portable_name(config.evaluate.text_encoder)
    texts = [text for video in videos for text in video.captions]
    corrected = folder.corrections()
    if_any = {
        "the references' times": {video.id: video.events for video in videos if video.events},
        "the splitting of words": has_marks(texts) or is_unspaced(texts),
        "the corrections": [[s[:4] for s in each.timed_sentences] for each in corrected if each.correction],
        "the checks": [[each.id, s.key] for each in corrected for s in each.timed_sentences if s.checked],
        "the corrected speech": {each.content: each.speech for each in corrected if each.has_edited(SPEECH)},
    }
    return {
        **{name: digest(value) for name, value in if_any.items() if value},
        "the captions": content_digest(run.entered["captions"].home / RESULTS),
        "the references": digest({video.id: video.captions for video in videos}),
        "the references' provenance": digest([video.model_labelled for video in videos]),
        "the model": run.entered["train"].home.name,
        "the failed videos": digest(reasons_so_far(run, FAILURES)),
        "evaluate": keyed("evaluate", config.evaluate.model_copy(update={"text_encoder": encoder})),
        "report": keyed("report", config.report),
    }


def _score(captions: Sequence[Caption], videos: Sequence[Video], settings: EvaluateSettings) -> dict[str, Any]:
    from videoprose.eval.scoring import score
    from videoprose.eval.timed import Timed

    predictions = {caption.id: caption.sentences for caption in captions}
    events = {
        caption.id: [(each.start, each.end, each.text) for each in caption.timed_sentences]
        for caption in captions
        if caption.duration is not None
    }
    references = {video.id: video.captions for video in videos}
    timed = Timed(events, {video.id: video.events for video in videos if video.events})
    return score(predictions, references, settings.protocol, timed, settings.text_encoder, settings.meteor).to_json()


def _can_score_more(metrics: Mapping[str, Any], settings: EvaluateSettings) -> bool:
    """Whether a score was left out for lack of Java or of a model, and that is there now."""
    reasons, encoder = " ".join(metrics["unavailable"].values()), settings.text_encoder
    has_java_now = "needs Java" in reasons and shutil.which("java")
    return bool(has_java_now or ("Can't download" in reasons and encoder and cached_folder(encoder)))


def _report(
    run: Run,
    held_out: HeldOut,
    author: str,
    captions: Sequence[Caption],
    folder: CaptionFolder,
    metrics: dict[str, Any],
) -> content.Report:
    corrected, insights = folder.captions(), {caption.id: caption.insight for caption in captions}
    cards = []
    for video in held_out.videos:
        caption = replace(corrected.get(video.id, Caption(video.id)), insight=insights.get(video.id, "{}"))
        cards.append(scored_card(caption, video.captions, metrics))
    config = held_out.corpus.config
    if config.model == "sfg":
        cards = with_triplets(cards, config.report.videos, config.triplets.spacy_model)
    trained = run.entered["train"].home
    training = re.sub(rf"(?i)^{re.escape(author)}, ", "", (read_marker(trained) or {})["summary"])
    return content.Report(
        f"{author}, {training}",
        cards,
        stage_seconds(run),
        reasons_so_far(run, FAILURES),
        reasons_so_far(run, WARNINGS),
        metrics=metrics,
        epochs=read_json_lines(trained / LOG),
        notes=[*_notes(held_out, folder), *metrics["warnings"]],
    )


def _notes(held_out: HeldOut, folder: CaptionFolder) -> list[str]:
    notes = []
    if held_out.split == "val":
        notes.append("There is no test split. These are the validation videos, on which the model was chosen.")
    labelled = sum(video.model_labelled for video in held_out.videos)
    if labelled:
        notes.append(
            f"{plural(labelled, 'video has', 'videos have')} model-labelled references. Unless someone has corrected "
            "them, the scores measure agreement with that model."
        )
    reviewed = sum(bool(caption.correction) for caption in folder.corrections())
    if reviewed:
        captions = plural(reviewed, "caption")
        notes.append(f"A person has reviewed {captions}. The scores are of the model's own sentences.")
    return notes
