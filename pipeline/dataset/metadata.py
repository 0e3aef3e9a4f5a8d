"""The row that describes each clip, in `metadata.jsonl` or in a shard, and the files by which loaders find them."""

from collections.abc import Sequence
from typing import Any

import yaml

from videoprose.common.files import encoded
from videoprose.models.text.prose import without_code_fences
from videoprose.pipeline.dataset.selection import ClipCandidate
from videoprose.pipeline.outputs.facts import OF_THE_RECORDING, VIDEO

Row = dict[str, Any]  # whose `file_name` is its clip's

METADATA = "metadata.jsonl"
# The columns that come from the clip, and so can't be edited.
OF_THE_CLIP = ("provenance", "source", "split", "frames", "fps", "clip_width", "clip_height", "trimmed")
# `datasets` takes these for a clip's own file, or `pipeline run` for its times or its split.
RESERVED_NAMES: tuple[str, ...] = ("video", "id", "file", "subset", "start", "end", "from", "to", "text", "language")
# finetrainers hands every column to the model's processors, and drops any result of theirs that has a column's name.
RESERVED_NAMES += ("width", "height", "num_frames", "image")


def row_of(candidate: ClipCandidate, file_name: str, trigger: str) -> Row:
    spec, sentence, info = candidate.spec, candidate.sentence, candidate.video.info
    assert spec
    assert info
    row: Row = {
        "file_name": file_name,
        "caption": ", ".join(filter(None, [trigger.strip(" ,"), without_code_fences(sentence.text)])),
        "provenance": candidate.provenance,
        "source": candidate.video.id,
        "source_start": sentence.start,
        "source_end": sentence.end,
        "split": candidate.split,
        "frames": spec.frames,
        "fps": round(float(spec.rate), 3),
        "clip_width": spec.width,
        "clip_height": spec.height,
        "trimmed": round(max(0.0, info.start + spec.start - sentence.start), 3),
    }
    taken = {*row, *RESERVED_NAMES}
    # A set is made to be passed on, so it doesn't say when and where its clips were recorded.
    private = {VIDEO, *OF_THE_RECORDING} - dict(candidate.sentence.cells).keys()
    facts = {name: fact for name, fact in candidate.facts.items() if name not in private}
    return row | {f"your {name}" if name.lower() in taken else name: fact for name, fact in facts.items()}


def with_uniform_columns(rows: Sequence[Row]) -> tuple[list[Row], dict[str, type]]:
    """Give every row every column, and each column one type, as Arrow needs. Also returns those types."""
    types: dict[str, type] = {}
    for row in rows:
        for name, value in row.items():
            types[name] = max(types.get(name, int), type(value), key=[int, float, str].index)

    def cell(value: object, kind: type) -> object:
        if value is None:
            return None
        return encoded(str(value)).decode() if kind is str else kind(value)

    return [{name: cell(row.get(name), kind) for name, kind in types.items()} for row in rows], types


def files_beside_clips(rows: Sequence[Row]) -> dict[str, str]:
    """Return each clip's `.txt`, and the settings with which `pipeline run` trains on the set."""
    texts = {row["file_name"].removesuffix("mp4") + "txt": f"{row['caption']}\n" for row in rows}
    # Or a set of one video would have some of its clips drawn for validation.
    return texts | {"pipeline.yaml": f"videos: .\nannotations: {METADATA}\ndraw_splits: false\n"}


def dataset_card(patterns: Sequence[str], usage: str = "") -> str:
    """Return the README, which tells `datasets` what to load. Without it, the clips' texts would be the data."""
    header = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": list(patterns)}]})
    text = f"---\n{header}---\n\nVideo clips with captions. Each row's `provenance` says who wrote its caption.\n"
    return f"{text}\n    {usage}\n" if usage else text
