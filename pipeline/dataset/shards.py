"""Clips and their rows, packed as Hugging Face `datasets` reads them."""

import io
import json
import tarfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from videoprose.common.errors import missing_extra
from videoprose.common.files import digest, encoded

SHARD_BYTES = 500e6
CLIPS_PER_ROW_GROUP = 20  # which a reader holds at once

Row = dict[str, Any]  # whose `file_name` is its clip's
Packer = Callable[[BinaryIO, Sequence[Row], Path, Mapping[str, type]], None]


def sharded(rows: Sequence[Row], total_bytes: int, suffix: str) -> dict[str, list[Row]]:
    """By a hash of their names, which shuffles them, and leaves the other shards as they are when one clip changes."""
    count, shards = 2 ** int(total_bytes / SHARD_BYTES).bit_length(), defaultdict(list)
    for row in sorted(rows, key=lambda row: digest(row["file_name"])):
        shards[f"shard-{int(digest(row['file_name']), 16) % count:05d}-of-{count:05d}.{suffix}"].append(row)
    return shards


def pack_tar(file: BinaryIO, rows: Sequence[Row], clips: Path, _: Mapping[str, type]) -> None:
    with tarfile.open(fileobj=file, mode="w") as archive:
        for row in rows:
            clip = clips / row["file_name"]
            members = {"mp4": clip.read_bytes(), "txt": encoded(row["caption"]), "json": json.dumps(row).encode()}
            for suffix, data in members.items():
                (member := tarfile.TarInfo(f"{clip.stem}.{suffix}")).size = len(data)
                archive.addfile(member, io.BytesIO(data))


def pack_parquet(file: BinaryIO, rows: Sequence[Row], clips: Path, kinds: Mapping[str, type]) -> None:
    pyarrow = arrow()
    types = {str: pyarrow.string(), float: pyarrow.float64(), int: pyarrow.int64()}
    video = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    features = {"huggingface": json.dumps({"info": {"features": {"video": {"_type": "Video"}}}})}
    schema = pyarrow.schema({"video": video} | {name: types[kind] for name, kind in kinds.items()}, features)
    with pyarrow.parquet.ParquetWriter(file, schema, compression="none") as writer:
        for first in range(0, len(rows), CLIPS_PER_ROW_GROUP):
            group = [
                row | {"video": {"bytes": (clips / row["file_name"]).read_bytes(), "path": row["file_name"]}}
                for row in rows[first : first + CLIPS_PER_ROW_GROUP]
            ]
            writer.write_table(pyarrow.Table.from_pylist(group, schema))


def arrow() -> Any:
    with missing_extra("parquet"):
        import pyarrow.parquet
    return pyarrow


PACKERS: dict[str, tuple[str, Packer]] = {"parquet": ("parquet", pack_parquet), "webdataset": ("tar", pack_tar)}
