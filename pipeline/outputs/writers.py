"""The files that captions are written to. A new output format is a function and a line in `WRITERS`."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import zip_longest

from videoprose.pipeline.inputs.tables import MODEL_LABELLED, table_text
from videoprose.pipeline.outputs.caption import Caption

TABLE, REPORT = "captions.csv", "report.html"
# A spreadsheet would save these back as numbers, dates or truth values, or a reader would trim them.
_FRAGILE_ID = re.compile(
    r"[\d\s.(]|.*\s$|(true|false)$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*[-/ ]?\d+$", re.I
)


def _sentences(caption: Caption) -> list[dict[str, object]]:
    said = zip_longest(caption.sentences, caption.timestamps or (), caption.confidences)
    return [
        {"sentence": text, "timestamp": seconds} | ({} if confidence is None else {"confidence": confidence})
        for text, seconds, confidence in said
    ]


def _activitynet_json(captions: Sequence[Caption]) -> str:
    results = {caption.id: _sentences(caption) for caption in captions}
    models = ", ".join(sorted({caption.model for caption in captions}))
    external = {"used": True, "details": f"{MODEL_LABELLED} by {models}, with pretrained visual features"}
    document: dict[str, object] = {"version": "VERSION 1.0", "results": results, "external_data": external}
    if speech := {
        each.id: [{"text": text, "timestamp": seconds} for text, *seconds in each.speech]
        for each in captions
        if each.speech is not None
    }:
        document["speech"] = speech
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _table(captions: Sequence[Caption]) -> str:
    rows = (
        {
            "video": each.file if each.file and _FRAGILE_ID.match(each.id) else each.id,
            "caption": each.text,
            "provenance": f"{MODEL_LABELLED} by {each.model}",
        }
        for each in captions
    )
    return table_text(["video", "caption", "provenance"], rows)


WRITERS: dict[str, Callable[[Sequence[Caption]], str]] = {"captions.json": _activitynet_json, TABLE: _table}
