"""What each trainer of video models asks of its clips, and the files by which it finds them."""

import json
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UsageError
from videoprose.pipeline.dataset.metadata import Row
from videoprose.pipeline.dataset.shapes import FrameRule, Shape, Size


class TrainerFiles(NamedTuple):
    texts: dict[str, str]  # by their names in the dataset's folder
    usage: str  # how to give them to the trainer


class TrainerFormat(NamedTuple):
    frames: FrameRule
    rate: Fraction | None  # None where the trainer reads each clip's own
    bucket_multiple: int
    largest_bucket: Size
    has_a_folder_for_each_size: bool
    files: Callable[[Path, Sequence[Row]], TrainerFiles]  # from the dataset's absolute path and its rows

    def complete(self, shape: Shape) -> Shape:
        """Fill in what the user's flags leave open. Frame counts that the trainer would cut short are refused."""
        if shape.frames and not shape.frames.obeys(self.frames):
            raise UsageError(f"This trainer needs {self.frames} frames, such as 49 or 81. Change --frames, or drop it.")
        if shape.bucket_multiple and shape.bucket_multiple % self.bucket_multiple:
            raise UsageError(f"This trainer needs sides that are divisible by {self.bucket_multiple}. Drop --buckets.")
        return replace(
            shape,
            frames=shape.frames or self.frames,
            rate=shape.rate or self.rate,
            bucket_multiple=shape.bucket_multiple or self.bucket_multiple,
            largest_bucket=self.largest_bucket,
        )


def _musubi_files(folder: Path, rows: Sequence[Row]) -> TrainerFiles:
    """Write a dataset for each size, so that the trainer's own buckets come out as ours."""
    sections = [_toml_table("[general]", caption_extension=".txt", batch_size=1, enable_bucket=True)]
    for size, counts in _frame_counts(rows).items():
        dataset = _toml_table(
            "[[datasets]]",
            video_directory=str(folder / str(size)),
            cache_directory=str(folder / "cache" / str(size)),
            resolution=list(size),
            frame_extraction="full",
            max_frames=counts[-1],
        )
        sections.append(dataset)
    usage = f"--dataset_config {shlex.quote(str(folder / 'dataset.toml'))}"
    return TrainerFiles({"dataset.toml": "\n".join(sections)}, f"Give musubi-tuner's scripts: {usage}")


def _diffusion_pipe_files(folder: Path, rows: Sequence[Row]) -> TrainerFiles:
    """Write a directory for each size, with a frame bucket for each length, so that no clip is resized or cut."""
    by_size = _frame_counts(rows)
    sections = [_toml_table("", resolutions=[list(next(iter(by_size)))], enable_ar_bucket=True)]  # it needs both here
    for size, counts in by_size.items():
        directory = _toml_table(
            "[[directory]]",
            path=str(folder / str(size)),
            resolutions=[list(size)],
            ar_buckets=[list(size)],
            frame_buckets=counts,
            num_repeats=1,
        )
        sections.append(directory)
    usage = _toml_table("", dataset=str(folder / "dataset.toml")).strip()
    return TrainerFiles({"dataset.toml": "\n".join(sections)}, f"Put this in diffusion-pipe's config: {usage}")


def _ltx_files(folder: Path, rows: Sequence[Row]) -> TrainerFiles:
    """Return the files for LTX-Video's and LTX-2's trainers, which read the same columns and take buckets as a flag."""
    entries = [{"caption": row["caption"], "media_path": row["file_name"]} for row in rows]
    buckets = ";".join(f"{size}x{count}" for size, counts in _frame_counts(rows).items() for count in counts)
    usage = shlex.join([str(folder / "dataset.json"), "--resolution-buckets", buckets])
    return TrainerFiles({"dataset.json": _json(entries)}, f"Give LTX's preprocessing script: {usage}")


def _finetrainers_files(folder: Path, rows: Sequence[Row]) -> TrainerFiles:
    """Return finetrainers' config. It needs no more, since it loads `metadata.jsonl` as a `videofolder`."""
    buckets = [[count, size.height, size.width] for size, counts in _frame_counts(rows).items() for count in counts]
    dataset = {
        "data_root": str(folder),
        "dataset_type": "video",
        "video_resolution_buckets": buckets,
        "reshape_mode": "bicubic",
    }
    usage = f"--dataset_config {shlex.quote(str(folder / 'dataset_config.json'))}"
    return TrainerFiles({"dataset_config.json": _json({"datasets": [dataset]})}, f"Give finetrainers: {usage}")


def _frame_counts(rows: Sequence[Row]) -> dict[Size, list[int]]:
    """Return the lengths that occur in each size, both in order."""
    counts = defaultdict[Size, set[int]](set)
    for row in rows:
        counts[Size(row["clip_width"], row["clip_height"])].add(row["frames"])
    return {size: sorted(counts[size]) for size in sorted(counts)}


def _toml_table(header: str, **values: object) -> str:
    """Write a TOML table. JSON's strings, numbers, booleans and lists are TOML's too."""
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]
    return "".join(f"{line}\n" for line in (header, *lines) if line)


def _json(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


# Three of them train several models. The rate and the size are those of Wan 2.1.
_WAN_FRAMES, _WAN_RATE, _WAN_SIZE = FrameRule(multiple=4, remainder=1), Fraction(16), Size(832, 480)
TRAINERS = {
    "musubi": TrainerFormat(_WAN_FRAMES, _WAN_RATE, 16, _WAN_SIZE, True, _musubi_files),
    "ltx": TrainerFormat(FrameRule(multiple=8, remainder=1), None, 32, Size(960, 544), False, _ltx_files),
    "diffusion-pipe": TrainerFormat(_WAN_FRAMES, _WAN_RATE, 32, _WAN_SIZE, True, _diffusion_pipe_files),
    "finetrainers": TrainerFormat(_WAN_FRAMES, _WAN_RATE, 16, _WAN_SIZE, False, _finetrainers_files),
}
