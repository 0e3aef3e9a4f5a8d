"""Captions, and the files that they are written to. A new output format is a function and a line in `WRITERS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from videoprose.common.files import write_json, write_text
from videoprose.pipeline.datasets.tables import table_text


@dataclass(frozen=True)
class Caption:
    id: str
    sentences: tuple[str, ...] = ()
    duration: float | None = None  # seconds; None where features have no times
    failure: str | None = None  # why there are no sentences

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


def _activitynet_json(path: Path, captions: Sequence[Caption]) -> None:
    results = {
        caption.id: [
            {"sentence": sentence, "timestamp": None if caption.duration is None else [0.0, caption.duration]}
            for sentence in caption.sentences
        ]
        for caption in captions
    }
    external = {"used": True, "details": "pretrained visual features"}
    write_json(path, {"version": "VERSION 1.0", "results": results, "external_data": external})


def _csv(path: Path, captions: Sequence[Caption]) -> None:
    write_text(path, table_text(["video", "caption"], ({"video": each.id, "caption": each.text} for each in captions)))


WRITERS: dict[str, Callable[[Path, Sequence[Caption]], None]] = {
    "captions.json": _activitynet_json,
    "captions.csv": _csv,
}


def write_captions(folder: Path, captions: Sequence[Caption]) -> None:
    for name, write in WRITERS.items():
        write(folder / name, [caption for caption in captions if caption.failure is None])
