"""Anyone's predictions, paired with their references."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from videoprose.common.errors import UserError, examples
from videoprose.common.video_names import strip_video_extension
from videoprose.common.wording import plural
from videoprose.eval.timed import Timed
from videoprose.pipeline.inputs.annotations import LEFT_OUT, Annotation, clean, read_annotations
from videoprose.pipeline.inputs.documents import AS_USUAL, Reading, read_document
from videoprose.pipeline.inputs.formats import read_rows
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.labels import PRECEDENCE, given_splits, matched_splits, nothing_matches
from videoprose.pipeline.inputs.naming import resolve_names
from videoprose.pipeline.inputs.rows import Event, Row, timed_row
from videoprose.pipeline.inputs.splits import read_splits
from videoprose.pipeline.inputs.timing import fit_times

log = logging.getLogger(__name__)

PERSON = "person"  # the author of a corrected sentence, in captions.json

Texts = dict[str, list[str]]


class PredictedCaption(NamedTuple):
    sentences: list[str]  # in the file's order
    events: tuple[Event, ...] = ()  # the same in time order, where each has its times


def pair_up(
    predictions_file: Path,
    reference_files: Sequence[Path],
    named_as_references: bool = False,
    reading: Reading = AS_USUAL,
    split_files: Sequence[Path] = (),
) -> tuple[Texts, Texts, Timed]:
    """Predictions, references and the times of both, for the splits that the predictions are about."""
    annotations = read_annotations(reference_files, reading)
    given = read_predictions(predictions_file, Reading(reading.encoding))
    # Names are looked up among the predictions, so that two spellings of one video in the references meet there.
    index = IdIndex({video: video for video in given})
    annotations = list(resolve_names(annotations, index.match))
    matches = index.match(each.video for each in annotations)
    names = {name: video or strip_video_extension(name) for name, video in matches.items()}
    # With no videos to measure, their ends are taken from the predictions.
    ends = {video: max(event.end for event in each.events) for video, each in given.items() if each.events}
    annotations, notes = fit_times(annotations, {name: ends[video] for name, video in names.items() if video in ends})
    for note in notes:
        log.warning("%s", note)
    references: dict[str, list[Annotation]] = defaultdict(list)
    overrides, scorable = read_splits(split_files, reading), {video: video for video in names.values()}
    placed, _ = matched_splits(overrides, IdIndex(scorable).match, scorable)
    stated = overrides.over(given_splits(annotations, names), placed)
    splits = {video: min(found, key=PRECEDENCE.index) for video, found in stated.items()}
    _refuse_twins(matches)
    for each in annotations:
        is_wanted = names[each.video] in placed or not overrides.listed  # lists say which videos to score
        if each.caption and is_wanted and not (overrides.rows and splits.get(names[each.video]) == LEFT_OUT):
            references[names[each.video]].append(each)
    matched = given.keys() & references.keys()
    if not matched:
        raise nothing_matches("predictions", given, "references", references)
    strays = [video for video in given if video not in matched]
    if strays:
        log.warning("Not scored, for lack of a reference: %s (%s)", plural(len(strays), "prediction"), examples(strays))
    covered = {splits.get(video) for video in matched}
    scored = {video: found for video, found in references.items() if splits.get(video) in covered}
    if len(scored) < len(references):
        log.info("Scoring the splits that have predictions: %s", ", ".join(sorted(map(str, covered))))
    if named_as_references:
        given = {found[0].video: given[video] for video, found in scored.items() if video in given}
        scored = {found[0].video: found for found in scored.values()}
    return (
        {video: prediction.sentences for video, prediction in given.items()},
        {video: [each.caption for each in found if each.caption] for video, found in scored.items()},
        _times(given, scored),
    )


def read_predictions(path: Path, reading: Reading = AS_USUAL) -> dict[str, PredictedCaption]:
    """Read ActivityNet's results layout, or any annotation format with one row or timed paragraph a video."""
    document = read_document(path, reading)
    if isinstance(document.json, dict) and isinstance(document.json.get("results"), dict):
        rows = _results(document.json["results"], path)
    else:
        rows = [] if document.json in ([], {}) else read_rows(document)[0]
    predictions = {}
    for row in rows:
        if row.caption is None and row.split:  # MSR-VTT lists its videos apart from their captions
            continue
        annotations = list(clean([row], path))
        video = annotations[0].video
        if video in predictions:
            raise UserError(f"{path} has more than one prediction for {video!r}. Keep one for each video.")
        said = [annotation for annotation in annotations if annotation.caption]
        predictions[video] = PredictedCaption([str(each.caption) for each in said], said[0].events if said else ())
    if not predictions:
        raise UserError(f"{path} holds no predictions. Check the path.")
    return predictions


def _results(results: Mapping[str, Any], path: Path) -> list[Row]:
    rows, unsorted = [], []
    for video, said in results.items():
        try:
            sentences, spans = [each["sentence"] for each in said], [each.get("timestamp") for each in said]
            events = timed_row(video, sentences, spans).events if all(spans) else ()
            starts = [min(map(float, span)) for span in spans] if events else []
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f'{path}: each video under "results" needs a list of {{"sentence": ...}}, with any "timestamp" as '
                f"[start, end] in seconds. Fix the entry for {video!r}."
            ) from error
        rows.append(Row(video, sentences, events=events))
        if starts != sorted(starts):
            unsorted.append(video)
    if unsorted:
        log.warning(
            "%s lists the sentences of %s out of time order: %s. Like the official scorer, we join a paragraph in "
            "the file's order, which lowers its scores. Sort them by their start unless you intend that order.",
            *(path, plural(len(unsorted), "video"), examples(unsorted)),
        )
    corrected = [video for video, said in results.items() if any(each.get("author") == PERSON for each in said)]
    if corrected:
        log.warning(
            "A person has corrected %d of these predictions, so the scores don't measure the model alone.",
            len(corrected),
        )
    return rows


def _times(given: Mapping[str, PredictedCaption], references: Mapping[str, Sequence[Annotation]]) -> Timed:
    events_of = {video: [each.events for each in found if each.events] for video, found in references.items()}
    timed = {video: events for video, events in events_of.items() if events}
    predictions = {video: given[video].events for video in timed if video in given and given[video].sentences}
    untimed = [video for video, events in predictions.items() if not events]
    if untimed:
        if len(untimed) < len(predictions):
            log.warning(
                "No timed scores, since %s times: %s",
                plural(len(untimed), "prediction lacks", "predictions lack"),
                examples(untimed),
            )
        return Timed({}, {})
    return Timed(predictions, timed)


def _refuse_twins(matches: Mapping[str, str | None]) -> None:
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for name, video in matches.items():
        if video is not None and strip_video_extension(name) != name:
            files[video][name.rpartition(".")[2].lower()] = name
    for video, by_extension in files.items():
        if len(by_extension) > 1:
            raise UserError(
                f"The prediction {video!r} could be for {examples(by_extension.values())}. Name one in full."
            )
