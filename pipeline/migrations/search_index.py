"""A search index of format 1 is LanceDB tables. Its pictures are carried over, and its words are in the catalog."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from videoprose.common.errors import missing_extra
from videoprose.common.files import replacing_file

BATCH = 20_000


def is_needed(folder: Path) -> bool:
    return any(folder.glob("words*")) or any(folder.glob("pictures-*/"))


def migrate(folder: Path, target: Path) -> None:
    """Write the pictures to `target`. The old tables go last, and only if that is their own folder."""
    databases = list(folder.glob("pictures-*/"))
    for database in databases:
        with missing_extra("search"):
            import lancedb

        connection = lancedb.connect(database.absolute())
        tables = [connection.open_table(name) for name in connection.list_tables().tables]
        if tables:
            width = tables[0].schema.field("vector").type.list_size
            with replacing_file(target / f"{database.name}-{width}.f16") as file:
                for table in tables:
                    for batch in table.search().limit(None).to_batches(BATCH):
                        file.write(_in_format_2(batch, width))
    if target == folder:
        for path in (*databases, *folder.glob("words*.lance")):
            shutil.rmtree(path.rename(path.with_name(f".{path.name}")))  # a kill leaves no half of a table in sight
        (folder / "words.json").unlink(missing_ok=True)


def _in_format_2(batch: Any, width: int) -> bytes:
    """Encode rows in format 2: a segment's key as a number, and its vector in half floats."""
    rows = np.empty(len(batch), [("key", "<u8"), ("vector", "<f2", (width,))])
    rows["key"] = [int(key, 16) for key in batch["picture"].to_pylist()]
    rows["vector"] = batch["vector"].flatten().to_numpy().reshape(-1, width)
    return rows.tobytes()
