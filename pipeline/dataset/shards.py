"""Clips and their rows, packed as Hugging Face `datasets` reads them."""

import io
import json
import tarfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from videoprose.common.errors import missing_extra
from videoprose.common.files import digest, encoded, replacing_file
from videoprose.pipeline.dataset.clips import ClipFolder
from videoprose.pipeline.dataset.metadata import Row

SHARD_BYTES = 500e6
CLIPS_PER_ROW_GROUP = 20  # which a reader holds at once

Packer = Callable[[BinaryIO, Sequence[Row], Path, Mapping[str, type]], None]


def write_shards(
    kind: str, rows: Sequence[Row], types: Mapping[str, type], clips: ClipFolder, out: Path, inside: str
) -> list[str]:
    """Pack the clips that lie in `out / inside`, and return the shards' names. The clips' journal notes them too.

    A hash of its name gives a clip its shard. That shuffles them, and leaves the other shards alone when one changes.
    """
    suffix, pack = PACKERS[kind]
    total_bytes = sum(record["bytes"] for record in clips.made.values())
    count = 2 ** int(total_bytes / SHARD_BYTES).bit_length()  # a power of two, so that it seldom changes
    shards = defaultdict[str, list[Row]](list)
    for row in sorted(rows, key=lambda row: digest(row["file_name"])):
        number = int(digest(row["file_name"]), 16) % count
        shards[f"shard-{number:05d}-of-{count:05d}.{suffix}"].append(row)
    for name, members in shards.items():
        path = out / name
        record = {"made from": digest([[row, clips.made[inside + row["file_name"]]] for row in members])}
        if not (path.exists() and clips.journal.records.get(name) == record | {"bytes": path.stat().st_size}):
            with replacing_file(path) as file:
                pack(file, members, out / inside, types)
            clips.journal.add({name: record | {"bytes": path.stat().st_size}})
    return list(shards)


def pack_tar(file: BinaryIO, rows: Sequence[Row], clips: Path, _: Mapping[str, type]) -> None:
    with tarfile.open(fileobj=file, mode="w") as archive:
        for row in rows:
            clip = clips / row["file_name"]
            members = {"mp4": clip.read_bytes(), "txt": encoded(row["caption"]), "json": json.dumps(row).encode()}
            for suffix, data in members.items():
                member = tarfile.TarInfo(f"{clip.stem}.{suffix}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def pack_parquet(file: BinaryIO, rows: Sequence[Row], clips: Path, types: Mapping[str, type]) -> None:
    pyarrow = import_pyarrow()
    arrow_types = {str: pyarrow.string(), float: pyarrow.float64(), int: pyarrow.int64()}
    video = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    features = {"huggingface": json.dumps({"info": {"features": {"video": {"_type": "Video"}}}})}
    schema = pyarrow.schema({"video": video} | {name: arrow_types[kind] for name, kind in types.items()}, features)
    with pyarrow.parquet.ParquetWriter(file, schema, compression="none") as writer:
        for first in range(0, len(rows), CLIPS_PER_ROW_GROUP):
            group = [
                row | {"video": {"bytes": (clips / row["file_name"]).read_bytes(), "path": row["file_name"]}}
                for row in rows[first : first + CLIPS_PER_ROW_GROUP]
            ]
            writer.write_table(pyarrow.Table.from_pylist(group, schema))


def import_pyarrow() -> Any:
    with missing_extra("parquet"):
        import pyarrow.parquet
    return pyarrow


PACKERS: dict[str, tuple[str, Packer]] = {"parquet": ("parquet", pack_parquet), "webdataset": ("tar", pack_tar)}
