"""A stage: a part of a flow with its own folder. Its completion marker says which inputs gave its outputs."""

import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

from videoprose.common.errors import UserError, check_format_version
from videoprose.common.files import content_digest, digest, read_json, replacing_folder, write_bytes, write_json
from videoprose.common.settings import flatten
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.failures import commonest_reasons, write_reasons
from videoprose.pipeline.engine.journal import Journal

FORMAT_VERSION = 1
MARKER, FAILURES, WARNINGS = "stage.json", "failures.jsonl", "warnings.jsonl"
INVALIDATED = ".forgotten.jsonl"  # exists while a forced run of the stage is unfinished
INTERRUPTED = ".interrupted.jsonl"  # the time spent by commands that didn't finish the stage


@dataclass(frozen=True)
class State:
    kind: Literal["done", "partial", "stale", "not started"]
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.kind} ({self.detail})" if self.detail else self.kind


class Progress(NamedTuple):
    done: int
    total: int
    unit: str


class StageNotDoneError(Exception):
    """Ends the block of a stage that is only being inspected, once it proves to have something to compute."""


@dataclass(frozen=True)
class Stage:
    name: str
    folder: Path
    outputs: tuple[str, ...]  # the files that it writes
    needs: tuple[str, ...] = ()  # the stages that it builds on
    version: int = 1  # raised when the same inputs would give another result
    failure_phrase: str | None = None  # completes "3 of the videos ...", if it lists its failures
    published: Path | None = None  # if set, it keeps each result under runs/<key>, and the latest is copied here
    skipped: str | None = None  # why this flow has no use for it

    def latest_marker(self) -> dict[str, Any] | None:
        return read_marker(self.published or self.folder)

    def has_run_with(self, key: str, value: object) -> bool:
        """Whether its latest result was made with this input."""
        marker = self.latest_marker()
        return marker is not None and marker["inputs"].get(key) == value


class StageRun:
    """One pass through a stage's `with run.stage(name)` block, which calls `depends_on` and then `finish`."""

    def __init__(self, stage: Stage, computes: bool, uses_marker: bool, on_keyed: Callable[["StageRun"], None]) -> None:
        self.stage, self.folder, self.computes = stage, stage.folder, computes
        self.home = stage.folder  # where the outputs of the present inputs lie
        self.failures: dict[str, str] = {}
        self.warnings: dict[str, str] = {}
        self.progress = Progress(0, 0, "")  # of the latest operation that had items
        self.operations = 0  # that had items
        self.has_pending = False  # it is being inspected, and that operation lacks results
        self.did_work = False
        self.state = State("not started")
        self._uses_marker, self._on_keyed = uses_marker, on_keyed
        self._inputs: dict[str, Any] = {"the stage's version": stage.version}
        self._started = time.monotonic()

    def depends_on(self, inputs: Mapping[str, Any]) -> None:
        """Add to what its outputs depend on: settings by their key, and digests of data by a phrase.

        No input is a path, so that moving the project changes nothing.
        """
        self._inputs |= flatten(inputs)
        if self.stage.published:
            self.home = self.folder / "runs" / digest(self._inputs)
            self._on_keyed(self)

    def warn(self, name: str, reason: str) -> None:
        earlier = self.warnings.get(name)
        if earlier is None:
            self.warnings[name] = reason
        elif reason not in earlier:
            self.warnings[name] = f"{earlier}; {reason}"

    def finish(self, write: Callable[[], str], is_intact: Callable[[], bool] = lambda: True) -> None:
        """Complete the stage. Unless it is up to date, `write` is called to write its outputs and return a summary.

        `is_intact` is a further test of outputs that have the right inputs and checksums.
        """
        if not self._uses_marker:
            return
        if self.has_pending:
            self.give_up()
        marker = read_marker(self.home)
        if self.did_work or marker is None or self._change_since(marker) or self.damaged_output() or not is_intact():
            if not self.computes:
                self.give_up()
            self.did_work = True
            marker = self._write(write)
        self.state = State("done", f"{marker['summary']}; {_duration(marker['seconds'])}")
        if self.computes:
            outcome = f"done in {marker['seconds']} s" if self.did_work else "up to date"
            log.info("%s: %s (%s)", self.stage.name, outcome, marker["summary"])

    def damaged_output(self) -> str | None:
        """Return the first output whose checksum differs from the marker's, as after damage or a kill."""
        expected = (read_marker(self.home) or {"outputs": {}})["outputs"]
        return next((name for name, found in self._output_digests().items() if found != expected.get(name)), None)

    def give_up(self, state: State | None = None) -> NoReturn:
        """End the block of a stage that is being inspected, and isn't done."""
        self.state = state or self._unfinished_state()
        raise StageNotDoneError

    def _unfinished_state(self) -> State:
        if not self.folder.exists():
            return State("not started")
        own_marker = read_marker(self.home)
        marker = own_marker or self.stage.latest_marker()
        change = self._change_since(marker) if marker else None
        if own_marker and not change:
            change = f"{self.damaged_output() or 'some of its work'} is missing or damaged"
        done, total, unit = self.progress
        if 0 < done < total or (not change and (done or self.operations > 1)):
            return State("partial", "; ".join(filter(None, [f"{done} of {total} {unit}", change])))
        return State("stale", change) if change else State("not started")

    def invalidate(self) -> None:
        """Have all of its work done again. The outputs stay until they are replaced."""
        (self.home / MARKER).unlink(missing_ok=True)
        write_bytes(self.home / INVALIDATED, b"")

    def invalidated(self) -> Journal | None:
        """Return the journal of what --force has invalidated so far, or None unless the stage is being redone."""
        return Journal(self.home / INVALIDATED) if (self.home / INVALIDATED).exists() else None

    def note_interruption(self) -> None:
        """Keep the time that it has taken, and the failures that it has met."""
        if self.computes and self._uses_marker and self.did_work:
            with suppress(UserError):  # the disk may be what stopped it
                Journal(self.folder / INTERRUPTED).add({self.home.name: {"seconds": self._seconds()}})
                self._write_reasons()

    def publish(self, *names: str) -> None:
        """Copy these outputs, and then the marker, to where people look for them."""
        assert self.stage.published
        for name in (*names, MARKER):
            copy_if_changed(self.home / name, self.stage.published / name)

    def _write(self, write: Callable[[], str]) -> dict[str, Any]:
        summary = write()
        self._write_reasons()
        marker = {
            "format_version": FORMAT_VERSION,
            "inputs": self._inputs,
            "summary": summary,
            "seconds": round(self._seconds(), 1),
            "outputs": self._output_digests(),
        }
        write_json(self.home / MARKER, marker)
        (self.folder / INTERRUPTED).unlink(missing_ok=True)
        (self.home / INVALIDATED).unlink(missing_ok=True)
        return marker

    def _write_reasons(self) -> None:
        if self.stage.failure_phrase is None:
            return
        lists = {FAILURES: (self.failures, self.stage.failure_phrase), WARNINGS: (self.warnings, "had a warning")}
        for name, (reasons, phrase) in lists.items():
            if name in self.stage.outputs:
                write_reasons(self.home / name, reasons)
                if reasons:
                    details = commonest_reasons(reasons)
                    log.warning("%d of the videos %s; see %s\n%s", len(reasons), phrase, self.home / name, details)

    def _seconds(self) -> float:
        earlier: float = Journal(self.folder / INTERRUPTED).records.get(self.home.name, {}).get("seconds", 0)
        return earlier + time.monotonic() - self._started

    def _output_digests(self) -> dict[str, str | None]:
        paths = {name: self.home / name for name in self.stage.outputs}
        return {name: content_digest(path) if path.exists() else None for name, path in paths.items()}

    def _change_since(self, marker: Mapping[str, Any]) -> str | None:
        then, now = marker["inputs"], self._inputs
        changes = [
            f"{key} changed" if " " in key else f"{key} changed from {then.get(key)} to {now.get(key)}"
            for key in {**now, **then}
            if then.get(key) != now.get(key)
        ]
        if len(changes) > 3:
            changes[3:] = [f"{len(changes) - 3} more"]
        return "; ".join(changes) or None


def read_marker(folder: Path) -> dict[str, Any] | None:
    """Return the completion marker in a stage's folder, or None if it is missing or damaged."""
    try:
        marker: dict[str, Any] = read_json(folder / MARKER)
    except UserError:
        return None
    if not (isinstance(marker, dict) and "format_version" in marker):
        return None
    check_format_version(marker["format_version"], FORMAT_VERSION, folder / MARKER)
    return marker if marker.keys() >= {"inputs", "summary", "seconds", "outputs"} else None


def copy_if_changed(source: Path, target: Path) -> None:
    """Copy a file or a flat folder. It is no link, since `cp -r` would take the link and leave the files."""
    if source.is_dir() and not all(_same(file, target / file.name) for file in source.iterdir()):
        with replacing_folder(target) as fresh:
            for file in source.iterdir():
                shutil.copyfile(file, fresh / file.name)
    elif source.is_file() and not _same(source, target):
        write_bytes(target, source.read_bytes())


def _same(first: Path, second: Path) -> bool:
    return second.is_file() and first.read_bytes() == second.read_bytes()


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
