"""A finished command notes the stamps of all that it read and wrote. While they hold, its work is still done.

That spares `status` and `run` reading the annotations, the manifest and the journals, which takes far longer.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json, write_json
from videoprose.common.hub import known_revision
from videoprose.common.settings import flatten
from videoprose.pipeline import last_run
from videoprose.pipeline.config import NAME_OR_PATH
from videoprose.pipeline.engine.stage import Stage, State
from videoprose.pipeline.inputs.source import file_stamp
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.settings import Config

FILE = ".standing.json"
# In one of a store's 256 folders. Feature files are only ever replaced whole, so past this the folder's own stamp
# stands for them. One that is damaged in place is then noticed when it is read.
MOST_FEATURES_STAMPED = 100
UNKEYED = {"out", "videos", "executor", "ray_address", "workers", "device", "cache", "max_failure_share"}


class Finished(NamedTuple):
    states: dict[str, State]
    failures: dict[str, str]


class Standing:
    """Make it before the stages run, so that an input which changes meanwhile is noticed."""

    def __init__(self, folder: Path, config: Config, addresses: Sequence[str | Path]) -> None:
        self._folder, self._store = folder, config.features.store
        # A bucket would have to be listed twice, and a pattern names no folder.
        self._usable = not config.imported_features and not any(source_at(each).is_remote for each in addresses)
        self._inputs = _digest(_input_stamps(config, addresses)) if self._usable else ""

    def note(self, stages: Sequence[Stage], failures: Mapping[str, str]) -> None:
        """Once they are all done."""
        if self._usable:
            states = {stage.name: stage.done_state().detail for stage in stages}
            write_json(self._folder / FILE, {"stamps": self._stamps(), "states": states, "failures": failures})

    def recall(self) -> Finished | None:
        """None if anything has changed since."""
        with suppress(UserError, KeyError, TypeError):
            noted = read_json(self._folder / FILE)
            if noted["stamps"][0] == self._inputs and noted["stamps"] == self._stamps():
                states = {name: State("done", detail) for name, detail in noted["states"].items()}
                return Finished(states, noted["failures"])
        return None

    def _stamps(self) -> list[str]:
        return [self._inputs, *(_digest(_stamps_under(path)) for path in filter(None, [self._folder, self._store]))]


def _input_stamps(config: Config, addresses: Sequence[str | Path]) -> Iterator[str]:
    yield f"{shutil.which('java')}"
    yield from _stamps_under(Path(__file__).parent)  # another release may want more
    for key, value in flatten(
        config.model_dump(exclude=dict.fromkeys(UNKEYED, True) | {"served": {"key_variable"}})
    ).items():
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, Path) or (key in NAME_OR_PATH and each and Path(each).exists()):
                yield from (key, os.path.realpath(each), *(() if key == "features.store" else _stamps_under(each)))
            else:
                number = float(each) if isinstance(each, int) else each  # a default of 120 is recalled as 120.0
                yield digest([key, number, isinstance(each, str) and known_revision(each)])
    for source in map(source_at, addresses):
        yield os.path.realpath(source.root)
        if source.is_file() or not source.exists():
            yield file_stamp(source.root)
        else:
            yield from (f"{name}|{source.stamp(name)}" for name in source.names())


def _stamps_under(path: str | Path) -> list[str]:
    stamps = []
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)  # a name is found far sooner from here than a path is
    except OSError:
        return [file_stamp(path)]
    try:
        entries = list(os.scandir(descriptor))
        if len(entries) > MOST_FEATURES_STAMPED and all(entry.name.endswith(".h5") for entry in entries):
            return [file_stamp(path)]
        for entry in entries:
            if entry.name.startswith((".", "__pycache__", last_run.FILE)) and entry.name != WORK_FOLDER:
                continue
            if entry.is_dir(follow_symlinks=False):
                stamps += _stamps_under(f"{path}/{entry.name}")
                continue
            try:
                status = entry.stat()
            except OSError:
                continue
            stamps.append(f"{entry.name}|{status.st_size}|{status.st_mtime_ns}")
    finally:
        os.close(descriptor)
    return stamps


def _digest(stamps: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(stamps).encode(errors="backslashreplace")).hexdigest()
