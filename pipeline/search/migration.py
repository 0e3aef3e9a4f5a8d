"""An index of format 1 is LanceDB tables. Its pictures are carried over, and its words are in the catalog."""

import shutil
from pathlib import Path

from videoprose.common.errors import missing_extra
from videoprose.pipeline.search.pictures import PictureFile

BATCH = 20_000


def is_needed(folder: Path) -> bool:
    return any(folder.glob("words*")) or any(folder.glob("pictures-*/"))


def migrate(folder: Path, target: Path) -> None:
    """The old tables go last, and only if they are in the `target`, which may be written."""
    databases = list(folder.glob("pictures-*/"))
    for database in databases:
        with missing_extra("search"):
            import lancedb

        pictures, tables = (
            PictureFile(target, database.name.removeprefix("pictures-")),
            lancedb.connect(database.absolute()),
        )
        for name in tables.list_tables().tables:
            for rows in tables.open_table(name).search().limit(None).to_batches(BATCH):
                keys, vectors = rows["picture"].to_pylist(), rows["vector"].flatten().to_numpy()
                if lacking := pictures.lacks(keys):
                    new = [at for at, key in enumerate(keys) if key in lacking]
                    pictures.add([keys[at] for at in new], vectors.reshape(len(keys), -1)[new])
    if target == folder:
        for path in (*databases, *folder.glob("words*.lance")):
            shutil.rmtree(path.rename(path.with_name(f".{path.name}")))  # a kill leaves no half of a table in sight
        (folder / "words.json").unlink(missing_ok=True)
