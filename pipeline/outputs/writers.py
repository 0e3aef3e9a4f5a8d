"""The files that hold every caption. A new output format is a function and a line in `WRITERS`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from videoprose.pipeline.inputs.tables import MODEL_LABELLED, table_lines
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.facts import DUPLICATES, MEASURES, answer_cells, corrected_answers, measures_of
from videoprose.pipeline.outputs.outline import outline_of

RESULTS, TABLE, PARAGRAPHS, REPORT = "captions.json", "captions.csv", "paragraphs.csv", "report.html"
COLUMNS = ("video", "start", "end", "caption", "checked", "confidence", "provenance", "key")
KEY = re.compile(r"s(\w{8})?\.(\w{12})")  # of a row: the sentence's own key, and the version that the row shows
# A spreadsheet would save these back as numbers, dates or truth values, or a reader would trim them.
_FRAGILE_ID = re.compile(
    r"[\d\s.(]|.*\s$|(true|false)$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*[-/ ]?\d+$", re.I
)


class Added(NamedTuple):
    """To the table: by a person, and by questions and measures."""

    columns: Sequence[str] = ()
    rows: Sequence[Mapping[str, str]] = ()  # that belong to no sentence
    observed: Sequence[str] = ()
    duplicates: Mapping[tuple[str, str], str] = {}

    def heading(self, name: str) -> str:
        """Of an observed column. A person's own may have had a measure's name first."""
        return f"measured {name}" if name in self.columns and name in (*MEASURES, DUPLICATES) else name


def results(captions: Iterable[Caption], added: Added | None = None) -> Iterator[str]:
    """In ActivityNet's layout. Without `added` it has only what is scored."""
    models, older, comma = set(), [], ""
    by_video: dict[str, dict[str, object]] = defaultdict(dict, {"provenance": {}, "speech": {}})
    yield '{\n "version": "VERSION 1.0",\n "results": {'
    for each in captions:
        yield comma + _indented({each.id: _sentences(each)}, " ")
        comma = ","
        models.add(each.model)
        older += [each.id] * each.older
        for name, value in _of_the_video(each, tells=added is not None).items():
            by_video[name][each.id] = value
    details = f"{MODEL_LABELLED} by {', '.join(sorted(models))}, with pretrained visual features"
    rest = {"external_data": {"used": True, "details": details}, "provenance": None, "older": older, **by_video}
    yield "\n " * bool(comma) + "}," + _indented({name: value for name, value in rest.items() if value}, "") + "\n}\n"


def _of_the_video(caption: Caption, tells: bool) -> dict[str, object]:
    found: dict[str, object] = {"provenance": caption.correction} if caption.correction else {}
    for name, cues in (("speech", caption.speech), ("screen_text", caption.screen_text)):
        found |= {} if cues is None else {name: [{"text": each[0], "timestamp": each[1:3]} for each in cues]}
    if tells:
        found["paragraphs"] = caption.paragraph
    if tells and (outline := outline_of(caption)):
        found["summaries"] = outline.summary
        found["chapters"] = [{"title": title, "timestamp": seconds} for title, *seconds in outline.chapters]
    return found


def _indented(members: Mapping[str, object], more: str) -> str:
    return json.dumps(members, indent=1, ensure_ascii=False)[1:-2].replace("\n", f"\n{more}")


def _sentences(caption: Caption) -> list[dict[str, object]]:
    found, spans = list[dict[str, object]](), caption.timestamps
    for at, each in enumerate(caption.timed_sentences):
        more: dict[str, object] = {"confidence": each.confidence, "author": each.author if caption.correction else None}
        answers = {
            question: {"answer": answer} | ({} if probability is None else {"probability": probability})
            for question, (answer, probability) in corrected_answers(caption, each).items()
        }
        more |= {
            "checked": each.checked or None,
            "answers": answers or None,
            "measures": measures_of(caption, each) or None,
        }
        more = {name: value for name, value in more.items() if value is not None}
        found.append({"sentence": each.text, "timestamp": spans and spans[at], **more})
    return found


def row_name(caption: Caption) -> str:
    """With its file's extension, where the id alone would not survive a spreadsheet."""
    if not (caption.file and _FRAGILE_ID.match(caption.id)):
        return caption.id
    return caption.id.removesuffix(suffix := PurePosixPath(caption.file).suffix) + suffix


def table(captions: Iterable[Caption], added: Added) -> Iterator[str]:
    rows = chain((row for each in captions for row in _rows(each, added)), added.rows)
    return table_lines(COLUMNS, rows, list(dict.fromkeys([*map(added.heading, added.observed), *added.columns])))


def _rows(caption: Caption, added: Added) -> Iterator[dict[str, str | float]]:
    """A video with no sentence has an empty row, in which to write one."""
    video, version = row_name(caption), caption.version
    for each in caption.timed_sentences:
        measures = measures_of(caption, each) | {DUPLICATES: added.duplicates.get((caption.id, each.key), "")}
        yield {
            **{added.heading(name): value for name, value in measures.items()},
            **answer_cells(corrected_answers(caption, each)),
            **dict(each.cells),
            **({} if caption.duration is None else {"start": each.start, "end": each.end}),
            **({} if each.confidence is None else {"confidence": each.confidence}),
            "video": video,
            "caption": each.text,
            "checked": "yes" if each.checked else "rejected" if each.rejected else "",
            "provenance": caption.provenance_of(each),
            "key": f"s{each.key}.{version}",
        }
    if not caption.timed_sentences:
        yield {"video": video, "provenance": caption.provenance, "key": f"s.{version}"}


def paragraphs(captions: Iterable[Caption], _: Added) -> Iterator[str]:
    rows = ({"video": row_name(each), "caption": each.paragraph, "provenance": _as_a_whole(each)} for each in captions)
    return table_lines(("video", "caption", "provenance"), rows)


def _as_a_whole(caption: Caption) -> str:
    """A paragraph is model-labelled while any of its sentences is."""
    if caption.correction and not all(each.is_reviewed for each in caption.timed_sentences):
        return f"{MODEL_LABELLED} in part: {caption.provenance}"
    return caption.provenance


WRITERS: dict[str, Callable[[Iterable[Caption], Added], Iterable[str]]] = {
    RESULTS: results,
    TABLE: table,
    PARAGRAPHS: paragraphs,
}
