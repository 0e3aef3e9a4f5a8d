"""The quick test of whether a folder is up to date: no file that its last command read or wrote has changed.

A finished command records the signatures (size and time of change) of those files. While they hold, `status` and `run`
needn't read the annotations, the manifest and the journals, which takes far longer.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from videoprose.common.errors import UserError
from videoprose.common.files import digest, encoded, read_json, text_digest, write_json
from videoprose.common.hub import known_revision
from videoprose.common.settings import flatten
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.stage import State
from videoprose.pipeline.inputs.source import Folder, Source, file_signature, opened_folder
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.outputs import catalog
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.settings import last_run
from videoprose.pipeline.settings.layers import NAME_OR_PATH
from videoprose.pipeline.settings.tree import Config

FILE = ".stamps.json"
# In one of a store's 256 folders. Feature files are only ever replaced whole, so past this the folder's own signature
# stands for them. One that is damaged in place is then noticed when it is read.
MOST_FEATURE_FILES = 100
MOST_VIDEOS_FOR_STATUS = 20_000
FIRST_VIDEOS = 50
UNKEYED = {"out", "videos", "executor", "ray_address", "workers", "device", "cache", "max_failure_share"}
# Viewing, searching and alerts write these, and change no stage's result.
IGNORED = (catalog.FILE, catalog.PUBLISHED, "edited", "search", "trials", "watch", "beside.jsonl")
ONLY_FOR_REPORT = (catalog.CORRECTIONS,)  # in a caption folder, where the edition tells


class Finished(NamedTuple):
    states: dict[str, State]
    failures: dict[str, str]
    videos: list[str]  # the first that didn't fail
    edition: str  # of the captions that its report shows

    def announce(self) -> None:
        for name, state in self.states.items():
            log.info("%s: up to date (%s)", name, state.detail)


class FileSignatures:
    """Make it before the stages run, so that an input which changes meanwhile is noticed."""

    def __init__(self, folder: Path, config: Config, addresses: Sequence[str | Path], is_quick: bool = False) -> None:
        """Read the signatures of the settings' files and of the videos.

        With `is_quick`, a large source is judged by its folders' signatures alone, and `record` can't be used.
        """
        self._folder, self._store, self._sources = folder, config.features.store, list(map(source_at, addresses))
        # A bucket would have to be listed twice, and a pattern names no folder.
        self._usable = not config.imported_features and not any(each.is_remote for each in self._sources)
        self._folders: dict[str, str] = {}
        self._settings = _digest(_setting_signatures(config, self._sources)) if self._usable else ""
        self._videos = self._video_signatures() if self._usable and not is_quick else None

    def record(
        self, states: Mapping[str, State], failures: Mapping[str, str], videos: Iterable[str] = (), edition: str = ""
    ) -> None:
        """Record the signatures, once every stage is done."""
        if self._usable:
            details = {name: state.detail for name, state in states.items()}
            first = list(islice((each for each in videos if each not in failures), FIRST_VIDEOS))
            signatures = {
                "settings": self._settings,
                "videos": self._videos,
                "folders": self._folders,
                "work": self._work(),
            }
            write_json(self._folder / FILE, signatures | {"states": details, "finished": [failures, first, edition]})

    def recall(self) -> Finished | None:
        """Return how the last command ended, or None if anything has changed since."""
        with suppress(UserError, KeyError, TypeError):
            recorded = read_json(self._folder / FILE)
            if (
                recorded["settings"] == self._settings
                and recorded["work"] == self._work()
                and self._has_same_videos(recorded)
            ):
                return Finished(
                    {name: State("done", text) for name, text in recorded["states"].items()}, *recorded["finished"]
                )
        return None

    def _has_same_videos(self, recorded: Mapping[str, Any]) -> bool:
        folders = recorded["folders"] if self._videos is None else {}
        if folders and all(file_signature(path) == signature for path, signature in folders.items()):
            log.info(
                "No video was added, removed or renamed. In a folder this large, `status` doesn't check whether a "
                "video's content has changed; `caption` and `run` do."
            )
            return True
        return bool(recorded["videos"] == (self._videos or self._video_signatures()))

    def _video_signatures(self) -> str:
        found, count = hashlib.sha256(), 0
        for source in self._sources:
            assert isinstance(source, Folder)
            if source.is_file() or not source.exists():
                found.update(
                    self._folders.setdefault(os.path.realpath(source.root), file_signature(source.root)).encode()
                )
                continue
            for folder, prefix, files in source.walk():
                self._folders[os.path.realpath(folder)] = file_signature(folder)
                with opened_folder(folder) as inside:
                    names = [name for name in files if strip_video_extension(name) != name]
                    found.update(
                        encoded("".join([f"{prefix}{name}|{file_signature(name, inside)}\n" for name in names]))
                    )
                count += len(names)
        if count <= MOST_VIDEOS_FOR_STATUS:
            self._folders = {}
        return found.hexdigest()

    def _work(self) -> list[str]:
        return [_digest(_signatures_under(path, ONLY_FOR_REPORT)) for path in filter(None, [self._folder, self._store])]


def _setting_signatures(config: Config, sources: Sequence[Source]) -> Iterator[str]:
    yield f"{shutil.which('java')}"
    yield from _signatures_under(Path(__file__).parent)  # another release may want more
    for key, value in flatten(
        config.model_dump(exclude=dict.fromkeys(UNKEYED, True) | {"served": {"key_variable"}})
    ).items():
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, Path) or (key in NAME_OR_PATH and each and Path(each).exists()):
                yield from (key, os.path.realpath(each), *(() if key == "features.store" else _signatures_under(each)))
            else:
                number = float(each) if isinstance(each, int) else each  # a default of 120 is recalled as 120.0
                yield digest([key, number, isinstance(each, str) and known_revision(each)])
    yield from (os.path.realpath(each.root) for each in sources)


def _signatures_under(path: str | Path, also_passed_over: tuple[str, ...] = ()) -> list[str]:
    passed_over: tuple[str, ...] = (".", "__pycache__", last_run.FILE)
    if str(path).endswith(WORK_FOLDER):
        passed_over += (*IGNORED, *also_passed_over)
    with suppress(OSError), opened_folder(path) as inside, os.scandir(inside) as listing:
        entries, signatures = list(islice(listing, MOST_FEATURE_FILES + 1)), []
        if entries[MOST_FEATURE_FILES:] and all(entry.name.endswith(".h5") for entry in entries):
            return [file_signature(path)]
        for entry in chain(entries, listing):
            if entry.name == WORK_FOLDER or not entry.name.startswith(passed_over):
                is_folder = entry.is_dir(follow_symlinks=False)
                signatures += (
                    _signatures_under(f"{path}/{entry.name}")
                    if is_folder
                    else [f"{entry.name}|{file_signature(entry.name, inside)}"]
                )
        return signatures
    return [file_signature(path)]


def _digest(signatures: Iterable[str]) -> str:
    return text_digest("\n".join(signatures))
