"""The files that hold every caption. A new output format is a function and a line in `WRITERS`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from videoprose.models.objects.tracking import TrackSummary
from videoprose.pipeline.inputs.tables import MODEL_LABELLED, table_lines
from videoprose.pipeline.inputs.values import NO
from videoprose.pipeline.outputs.caption import SCREEN_TEXT, SPEECH, Caption, Sentence
from videoprose.pipeline.outputs.facts import (
    DUPLICATES,
    MEASURES,
    OF_THE_RECORDING,
    answer_cells,
    corrected_answers,
    is_object_field,
    measures_of,
    objects_of,
    recording_facts,
)
from videoprose.pipeline.outputs.outline import outline_of

RESULTS, TABLE, PARAGRAPHS, REPORT = "captions.json", "captions.csv", "paragraphs.csv", "report.html"
COLUMNS = ("video", "start", "end", "caption", "checked", "confidence", "provenance", "key")
PARAGRAPH_COLUMNS = ("video", "caption", "provenance")
RECORDINGS = "recordings"  # in `captions.json`
MEASURED = "measured "  # goes before a measure's name, if a person's own column had that name first
KEY = re.compile(r"s(\w{8})?\.(\w{12})")  # of a row: the sentence's own key, and the version that the row shows
# A spreadsheet would save these back as numbers, dates or truth values, or a reader would trim them.
_FRAGILE_ID = re.compile(
    r"[\d\s.(]|.*\s$|(true|false)$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*[-/ ]?\d+$", re.I
)


class ExtraColumns(NamedTuple):
    """What the table has beside `COLUMNS`."""

    own: Sequence[str] = ()  # the columns that people added
    waiting_rows: Sequence[Mapping[str, str]] = ()  # that people added, for videos that have no caption
    observed: Sequence[str] = ()  # the columns of measures and answers
    duplicates: Mapping[tuple[str, str], str] = {}  # each sentence's group, by its video and key

    def heading(self, name: str) -> str:
        """Return the heading of an observed column."""
        is_measured = name in (*MEASURES, DUPLICATES, *OF_THE_RECORDING) or is_object_field(name)
        return MEASURED + name if is_measured and name in self.own else name


def results(captions: Iterable[Caption], extra: ExtraColumns | None = None) -> Iterator[str]:
    """Yield `captions.json` in pieces, in ActivityNet's layout. Without `extra` it has only what is scored."""
    models: set[str] = set()
    older = []
    by_video: dict[str, dict[str, object]] = defaultdict(dict, {"provenance": {}, SPEECH: {}})
    yield '{\n "version": "VERSION 1.0",\n "results": {'
    for caption in captions:
        separator = "," if models else ""
        yield separator + _members({caption.id: _json_sentences(caption)}, indent=" ")
        models.add(caption.model)
        if caption.older:
            older.append(caption.id)
        for name, value in _video_entries(caption, with_prose=extra is not None).items():
            by_video[name][caption.id] = value
    details = f"{MODEL_LABELLED} by {', '.join(sorted(models))}, with pretrained visual features"
    rest = {"external_data": {"used": True, "details": details}, "provenance": None, "older": older, **by_video}
    yield "\n }," if models else "},"
    yield _members({name: value for name, value in rest.items() if value}, indent="") + "\n}\n"


def table(captions: Iterable[Caption], extra: ExtraColumns) -> Iterator[str]:
    """Yield the lines of `captions.csv`."""
    rows = chain((row for caption in captions for row in _table_rows(caption, extra)), extra.waiting_rows)
    return table_lines(COLUMNS, rows, list(dict.fromkeys([*map(extra.heading, extra.observed), *extra.own])))


def paragraphs(captions: Iterable[Caption], _: ExtraColumns) -> Iterator[str]:
    """Yield the lines of `paragraphs.csv`."""
    rows = (
        {"video": row_name(each), "caption": each.paragraph, "provenance": _paragraph_provenance(each)}
        for each in captions
    )
    return table_lines(PARAGRAPH_COLUMNS, rows)


WRITERS: dict[str, Callable[[Iterable[Caption], ExtraColumns], Iterable[str]]] = {
    RESULTS: results,
    TABLE: table,
    PARAGRAPHS: paragraphs,
}


def row_name(caption: Caption) -> str:
    """Return a video's name in a table: its id, with its file's extension where a spreadsheet would change that."""
    if not (caption.file and _FRAGILE_ID.match(caption.id)):
        return caption.id
    suffix = PurePosixPath(caption.file).suffix
    return caption.id.removesuffix(suffix) + suffix


def outline_entries(caption: Caption) -> dict[str, object]:
    """Return a long video's summary and chapters, as `captions.json` has them."""
    outline = outline_of(caption)
    if outline is None:
        return {}
    chapters = [{"title": title, "timestamp": seconds} for title, *seconds in outline.chapters]
    return {"summaries": outline.summary, "chapters": chapters}


def recording_entry(caption: Caption) -> dict[str, str]:
    """Return a video's camera and start, as `captions.json` has them."""
    entry = {"camera": caption.camera}
    if caption.clock_start:
        start = caption.clock_start
        entry |= {"start": start.time, "source": start.source, "note": start.note}
    return {name: value for name, value in entry.items() if value}


def _video_entries(caption: Caption, with_prose: bool) -> dict[str, object]:
    """Return what `captions.json` has for a video beside its sentences, by the key that it stands under."""
    entries: dict[str, object] = {"provenance": caption.correction} if caption.correction else {}
    for name, cues in ((SPEECH, caption.speech), (SCREEN_TEXT, caption.screen_text)):
        if cues is not None:
            entries[name] = [{"text": cue[0], "timestamp": cue[1:3]} for cue in cues]
    if caption.object_tracks is not None:
        entries["tracks"] = list(map(_json_track, caption.object_tracks))
    if caption.camera or caption.clock_start:
        entries[RECORDINGS] = recording_entry(caption)
    if with_prose:
        entries["paragraphs"] = caption.paragraph
        entries |= outline_entries(caption)
    return entries


def _json_track(track: TrackSummary) -> dict[str, object]:
    entry: dict[str, object] = {
        "label": track.label,
        "timestamp": [track.start, track.end],
        "seconds": round(track.end - track.start, 1),
        "from": track.entry_side,
        "to": track.exit_side,
    }
    return entry | {"zones": dict(track.zones)} if track.zones else entry


def _members(members: Mapping[str, object], indent: str) -> str:
    """Return a JSON object's members, without its braces."""
    return json.dumps(members, indent=1, ensure_ascii=False)[1:-2].replace("\n", f"\n{indent}")


def _json_sentences(caption: Caption) -> list[dict[str, object]]:
    return [_json_sentence(caption, each) for each in caption.timed_sentences]


def _json_sentence(caption: Caption, sentence: Sentence) -> dict[str, object]:
    answers: dict[str, dict[str, object]] = {}
    for question, answer in corrected_answers(caption, sentence).items():
        answers[question] = {"answer": answer.text}
        if answer.probability is not None:
            answers[question]["probability"] = answer.probability
    optional = {
        "clock_time": caption.clock_text(sentence.start) or None,
        "confidence": sentence.confidence,
        "author": sentence.author if caption.correction else None,
        "checked": sentence.checked or None,
        "answers": answers or None,
        "measures": measures_of(caption, sentence) or None,
        "objects": objects_of(caption, sentence) or None,
    }
    timestamp = None if caption.duration is None else caption.timestamp_of(sentence)
    given = {name: value for name, value in optional.items() if value is not None}
    return {"sentence": sentence.text, "timestamp": timestamp, **given}


def _table_rows(caption: Caption, extra: ExtraColumns) -> Iterator[dict[str, str | float]]:
    """Yield a video's rows of the table. A video with no sentence has an empty row, in which to write one."""
    video = row_name(caption)
    for sentence in caption.rows:
        measures = measures_of(caption, sentence) | {DUPLICATES: extra.duplicates.get((caption.id, sentence.key), "")}
        computed = recording_facts(caption, sentence.start) | measures | objects_of(caption, sentence)
        row = {extra.heading(name): value for name, value in computed.items()}
        row |= answer_cells(corrected_answers(caption, sentence)) | dict(sentence.cells)
        if caption.duration is not None:
            row |= {"start": sentence.start, "end": sentence.end}
        if sentence.confidence is not None:
            row["confidence"] = sentence.confidence
        yield row | {
            "video": video,
            "caption": sentence.text,
            "checked": "" if sentence.review == NO else sentence.review,
            "provenance": caption.provenance_of(sentence),
            "key": f"s{sentence.key}.{caption.version}",
        }
    if not caption.rows:
        row = {extra.heading(name): value for name, value in recording_facts(caption, caption.start).items()}
        yield row | {"video": video, "provenance": caption.provenance, "key": f"s.{caption.version}"}


def _paragraph_provenance(caption: Caption) -> str:
    """Say who wrote a paragraph. It is model-labelled while any of its sentences is, unless a person wrote it."""
    if caption.written_paragraph:
        return caption.provenance.partition("; the rest by")[0]
    if caption.correction and not all(each.is_reviewed for each in caption.timed_sentences):
        return f"{MODEL_LABELLED} in part: {caption.provenance}"
    return caption.provenance
