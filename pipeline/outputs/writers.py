"""The files that captions are written to. A new output format is a function and a line in `WRITERS`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from videoprose.common.files import write_json, write_text
from videoprose.pipeline.datasets.tables import MODEL_LABELLED, table_text
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.subtitles import SUBTITLE_FORMATS


def _activitynet_json(path: Path, captions: Sequence[Caption]) -> None:
    results = {
        caption.id: [
            {"sentence": sentence, "timestamp": caption.timestamps and caption.timestamps[number]}
            for number, sentence in enumerate(caption.sentences)
        ]
        for caption in captions
    }
    models = ", ".join(sorted({caption.model for caption in captions}))
    external = {"used": True, "details": f"{MODEL_LABELLED} by {models}, with pretrained visual features"}
    write_json(path, {"version": "VERSION 1.0", "results": results, "external_data": external})


def _csv(path: Path, captions: Sequence[Caption]) -> None:
    rows = (
        {"video": each.id, "caption": each.text, "provenance": f"{MODEL_LABELLED} by {each.model}"} for each in captions
    )
    write_text(path, table_text(["video", "caption", "provenance"], rows))


WRITERS: dict[str, Callable[[Path, Sequence[Caption]], None]] = {
    "captions.json": _activitynet_json,
    "captions.csv": _csv,
}


def write_captions(folder: Path, captions: Sequence[Caption]) -> None:
    for name, write in WRITERS.items():
        write(folder / name, [caption for caption in captions if caption.failure is None])


def write_subtitles(folder: Path, captions: Sequence[Caption]) -> None:
    """A file per video and format, in the same subfolders as the videos."""
    for caption in captions:
        if timestamps := caption.timestamps:
            for suffix, render in SUBTITLE_FORMATS.items():
                write_text(folder / f"{caption.id}.{suffix}", render(zip(caption.sentences, timestamps, strict=True)))
