"""Anyone's predictions, paired with their references."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from videoprose.common.errors import UserError, examples
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.inputs.annotations import clean, read_annotations
from videoprose.pipeline.inputs.documents import read_document
from videoprose.pipeline.inputs.formats import Row, read_rows
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.labels import PRECEDENCE, given_splits, nothing_matches

log = logging.getLogger(__name__)

Texts = dict[str, list[str]]


def read_predictions(path: Path) -> Texts:
    """Each video's sentences: from ActivityNet's results layout, or any annotation format with one row a video."""
    document = read_document(path)
    in_results = isinstance(document.json, dict) and isinstance(document.json.get("results"), dict)
    if in_results:
        try:
            rows = [Row(video, [each["sentence"] for each in said]) for video, said in document.json["results"].items()]
        except (KeyError, TypeError) as error:
            raise UserError(f'{path}: each video under "results" needs a list of {{"sentence": ...}}.') from error
    else:
        rows = [] if document.json in ([], {}) else read_rows(document)[0]
    predictions: Texts = {}
    for row in rows:
        if row.caption is None and row.split:  # MSR-VTT lists its videos apart from their captions
            continue
        annotations = list(clean([row], path))
        if (video := annotations[0].video) in predictions:
            raise UserError(f"{path} has more than one prediction for {video!r}. Keep one for each video.")
        predictions[video] = [annotation.caption for annotation in annotations if annotation.caption]
    if not predictions:
        raise UserError(f"{path} holds no predictions. Check the path.")
    return predictions


def pair_up(predictions_file: Path, reference_files: Sequence[Path]) -> tuple[Texts, Texts]:
    """Predictions and references under the references' ids, for the splits that the predictions are about."""
    annotations = read_annotations(reference_files)
    given = read_predictions(predictions_file)
    # Names are looked up among the predictions, so that two spellings of one video in the references meet there.
    matches = IdIndex({video: video for video in given}).match(each.video for each in annotations)
    names = {name: video or strip_video_extension(name) for name, video in matches.items()}
    references: Texts = defaultdict(list)
    splits = {video: min(found, key=PRECEDENCE.index) for video, found in given_splits(annotations, names).items()}
    _refuse_twins(matches)
    for each in annotations:
        if each.caption:
            references[names[each.video]].append(each.caption)
    if not (matched := given.keys() & references.keys()):
        raise nothing_matches("predictions", given, "references", references)
    if strays := [video for video in given if video not in matched]:
        log.warning("%d predictions have no reference and are not scored: %s", len(strays), examples(strays))
    covered = {splits.get(video) for video in matched}
    scored = {video: texts for video, texts in references.items() if splits.get(video) in covered}
    if len(scored) < len(references):
        log.info("Scoring the splits that have predictions: %s", ", ".join(sorted(map(str, covered))))
    return given, scored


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
