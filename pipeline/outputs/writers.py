"""The files that captions are written to. A new output format is a function and a line in `WRITERS`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import PurePosixPath

from videoprose.pipeline.inputs.tables import MODEL_LABELLED, table_text
from videoprose.pipeline.outputs.caption import Caption

RESULTS, TABLE, REPORT = "captions.json", "captions.csv", "report.html"
COLUMNS = ("video", "caption", "provenance")
# A spreadsheet would save these back as numbers, dates or truth values, or a reader would trim them.
_FRAGILE_ID = re.compile(
    r"[\d\s.(]|.*\s$|(true|false)$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*[-/ ]?\d+$", re.I
)


def _sentences(caption: Caption) -> list[dict[str, object]]:
    said = zip_longest(caption.sentences, caption.timestamps or (), caption.confidences, caption.authors)
    return [
        {"sentence": text, "timestamp": seconds}
        | {name: value for name, value in (("confidence", confidence), ("author", author)) if value is not None}
        for text, seconds, confidence, author in said
    ]


def _activitynet_json(captions: Sequence[Caption]) -> str:
    results = {caption.id: _sentences(caption) for caption in captions}
    models = ", ".join(sorted({caption.model for caption in captions}))
    external = {"used": True, "details": f"{MODEL_LABELLED} by {models}, with pretrained visual features"}
    document: dict[str, object] = {"version": "VERSION 1.0", "results": results, "external_data": external}
    if corrected := {each.id: each.correction for each in captions if each.correction}:
        document["provenance"] = corrected
    if older := [each.id for each in captions if each.older]:
        document["older"] = older
    if speech := {
        each.id: [{"text": text, "timestamp": seconds} for text, *seconds in each.speech]
        for each in captions
        if each.speech is not None
    }:
        document["speech"] = speech
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def row_name(video: str, file: str | None) -> str:
    """With its file's extension, where the id alone would not survive a spreadsheet."""
    if not (file and _FRAGILE_ID.match(video)):
        return video
    return video if video.endswith(suffix := PurePosixPath(file).suffix) else video + suffix


def table(
    captions: Sequence[Caption], own_columns: Sequence[str] = (), own_rows: Sequence[Mapping[str, str]] = ()
) -> str:
    """With the columns and rows that a person has added."""
    rows = [
        {
            "video": row_name(each.id, each.file),
            "caption": each.text,
            "provenance": each.provenance,
            **dict(each.columns),
        }
        for each in captions
    ]
    header = list(dict.fromkeys(chain(COLUMNS, own_columns, *rows, *own_rows)))
    # A person's headings may hold anything, so the header is written as a row, and only ours lose their quotes.
    places = [str(at) for at in range(len(header))]
    cells = ([row.get(name, "") for name in header] for row in (*rows, *own_rows))
    text = table_text(places, (dict(zip(places, row, strict=True)) for row in chain([header], cells)))
    return "\ufeff" + text.partition("\n")[2].replace('"', "", 2 * len(COLUMNS))


WRITERS: dict[str, Callable[[Sequence[Caption]], str]] = {RESULTS: _activitynet_json, TABLE: table}
