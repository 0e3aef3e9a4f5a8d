"""Toy models that many tests save, built only once."""

import tempfile
from functools import cache, wraps
from pathlib import Path


def built_once(save):
    """Decorate `save(folder, *arguments)`, so that later calls write the files that the first one made."""

    @cache
    def files(*arguments):
        with tempfile.TemporaryDirectory() as scratch:
            save(Path(scratch), *arguments)
            paths = (path for path in Path(scratch).rglob("*") if path.is_file())
            return {path.relative_to(scratch): path.read_bytes() for path in paths}

    @wraps(save)
    def write(folder, *arguments):
        for name, data in files(*arguments).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder

    return write
