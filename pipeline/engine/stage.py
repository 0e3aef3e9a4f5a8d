"""What every stage is: inputs that say when it is out of date, steps that do its work, and a mark written last."""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Literal

from videoprose.common.errors import NewerFormatError, UserError, check_format_version
from videoprose.common.files import (
    content_digest,
    digest,
    read_json,
    read_json_lines,
    replacing_folder,
    write_bytes,
    write_json,
    write_json_lines,
)
from videoprose.common.settings import flatten
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.step import Policy, Step, causes

FORMAT_VERSION = 1
MARK, FAILURES, WARNINGS = "stage.json", "failures.jsonl", "warnings.jsonl"
FORGOTTEN = ".forgotten.jsonl"


@dataclass(frozen=True)
class State:
    kind: Literal["done", "partial", "stale", "not started"]
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.kind} ({self.detail})" if self.detail else self.kind


def read_mark(folder: Path) -> dict[str, Any] | None:
    try:
        mark: dict[str, Any] = read_json(folder / MARK)
    except UserError:  # missing or damaged: the stage runs, and finds in its journal what is done
        return None
    if not (isinstance(mark, dict) and "format_version" in mark):
        return None
    check_format_version(mark["format_version"], FORMAT_VERSION, folder / MARK)
    return mark if mark.keys() >= {"inputs", "summary", "seconds", "outputs"} else None


def write_reasons(path: Path, reasons: Mapping[str, str], what_happened: str | None = None) -> None:
    """A list of failures or warnings, of which the user is told if `what_happened` is given."""
    write_json_lines(path, [{"id": name, "reason": reason} for name, reason in sorted(reasons.items())])
    if reasons and what_happened:
        log.warning("%d of the videos %s; see %s\n%s", len(reasons), what_happened, path, causes(reasons))


def read_reasons(*paths: Path) -> dict[str, str]:
    return {line["id"]: line["reason"] for path in paths for line in read_json_lines(path)}


class Stage(ABC):
    name: ClassVar[str]
    version: ClassVar[int] = 1  # raised when the same inputs would give another result
    skipped: str | None = None  # why this flow has no use for it

    def __init__(self, folder: Path, *needs: "Stage") -> None:
        self.folder, self.needs = folder, needs
        self.shown = folder  # where people look for its outputs
        Stage.reopen(self)

    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """Settings by their key, and digests of data by what they are. No paths: moving the project changes nothing."""

    @abstractmethod
    def outputs(self) -> Iterable[str]:
        """The files that it leaves in its folder."""

    @abstractmethod
    def work(self, executor: Executor, policy: Policy) -> str:
        """Do whatever isn't done, write the outputs, and say in a few words what they hold."""

    def make_steps(self) -> Iterator[Step[Any]]:
        """Its steps. Each is asked for once the one before has finished, so it may be made from that one's results."""
        yield from ()

    def check(self) -> None:  # noqa: B027 - most stages need nothing
        """Fail now, before an earlier stage has worked for hours, if something that this one needs can't be had."""

    def settle(self, executor: Executor) -> None:  # noqa: B027
        """Before it works, note what its `auto` settings come to there. That may change its inputs."""

    def open_outputs(self) -> None:  # noqa: B027 - only outputs that carry a format version need it
        """Read what is there, with the reader that checks its version."""

    def publish(self) -> None:  # noqa: B027 - most outputs are read where they are written
        """Put the outputs where people look for them. It is called even when the stage is up to date."""

    @property
    def home(self) -> Path:
        """Where the outputs of the present inputs lie."""
        return self.folder

    def steps(self) -> Iterator[Step[Any]]:
        """As far as the first that is left unfinished."""
        for number in count():
            if number == len(self._steps):
                if (step := next(self._planner, None)) is None:
                    return
                self._steps.append(step)
            yield self._steps[number]
            if self._steps[number].pending():
                return

    def run_steps(self, executor: Executor, policy: Policy) -> None:
        Stage.reopen(self)
        for step in self._planner:
            self._steps.append(step)
            if (self.folder / FORGOTTEN).exists():
                self.forget_step(step)
            step.run(executor, policy)

    def upstream(self) -> list["Stage"]:
        """The stages that it builds on, directly or not, in order."""
        return list(dict.fromkeys(stage for need in self.needs for stage in (*need.upstream(), need)))

    def progress(self) -> tuple[int, int, str]:
        """How much is done, of how much, and in what unit."""
        for step in [step for step in self.steps() if step.items][-1:]:
            total = len(set(step.keys.values()))
            return total - len(step.pending()), total, f"{step.unit}s"
        return 0, 0, ""

    def failures(self) -> dict[str, str]:
        return {name: reason for step in self.steps() for name, reason in step.failures().items()}

    def forget(self) -> None:
        """Have the next run redo everything. The outputs stay until they are replaced."""
        (self.home / MARK).unlink(missing_ok=True)
        write_bytes(self.folder / FORGOTTEN, b"")  # each step is forgotten when it is reached

    def forget_step(self, step: Step[Any]) -> None:
        """Once, however often the run that redoes it is interrupted."""
        forgotten, name = Journal(self.folder / FORGOTTEN), "/".join(step.journal.path.parts[-2:])
        if name not in forgotten.records:
            step.forget()
            forgotten.add({name: {}})

    def has_run_with(self, key: str, value: object) -> bool:
        mark = read_mark(self.shown)
        return mark is not None and mark["inputs"].get(key) == value

    def intact(self) -> bool:
        return not any(step.pending() for step in self.steps())

    def state(self) -> State:
        try:
            self.open_outputs()
        except NewerFormatError:
            raise
        except UserError:
            pass  # missing or damaged, which the mark will show
        mark = read_mark(self.home)
        if mark is not None and (change := self._change_since(mark)) is None:
            altered = [name for name, found in self._output_digests().items() if found != mark["outputs"].get(name)]
            if not altered and self.intact():
                return self.done_state()
            change = f"{altered[0] if altered else 'some of its work'} is missing or damaged"
        elif mark is None:
            latest = read_mark(self.shown)
            change = None if latest is None else self._change_since(latest)
        done, total, unit = self.progress()
        if 0 < done < total or (not change and (done or sum(bool(step.items) for step in self._steps) > 1)):
            return State("partial", "; ".join(filter(None, [f"{done} of {total} {unit}", change])))
        return State("stale", change) if change else State("not started")

    def done_state(self) -> State:
        mark = {} if self.skipped else read_mark(self.home) or {}
        return State("done", self.skipped or f"{mark['summary']}; {_duration(mark['seconds'])}")

    def state_as_input(self) -> State:
        """For a run that starts after it."""
        return self.state()

    def run(self, executor: Executor, policy: Policy) -> bool:
        """Returns whether there was anything to do."""
        worked = self.state().kind != "done" or (
            policy.retry_failed and any(each.pending(True) for each in self.steps())
        )
        if worked:
            self.settle(executor)
            interrupted = Journal(self.folder / ".interrupted.jsonl")  # the time of commands that didn't finish it
            started = time.monotonic() - interrupted.records.get(self.home.name, {}).get("seconds", 0)
            try:
                summary = self.work(executor, policy)
            except BaseException:
                with suppress(UserError):
                    interrupted.add({self.home.name: {"seconds": time.monotonic() - started}})
                raise
            mark = {"inputs": self._key(), "summary": summary, "seconds": round(time.monotonic() - started, 1)}
            write_json(self.home / MARK, {"format_version": FORMAT_VERSION, **mark, "outputs": self._output_digests()})
            for finished_with in (interrupted.path, self.folder / FORGOTTEN):
                finished_with.unlink(missing_ok=True)
        self.publish()
        return worked

    def reopen(self) -> None:
        """Plan afresh, from the journals as they are now."""
        self._steps: list[Step[Any]] = []
        self._planner = self.make_steps()

    def _output_digests(self) -> dict[str, str | None]:
        """These notice damage, and a run that was killed between writing its outputs and its mark."""
        paths = {name: self.home / name for name in self.outputs()}
        return {name: content_digest(path) if path.exists() else None for name, path in paths.items()}

    def _key(self) -> dict[str, Any]:
        return {"the stage's version": self.version, **flatten(self.inputs())}

    def _change_since(self, mark: dict[str, Any]) -> str | None:
        then, now = mark["inputs"], self._key()
        changes = [
            f"{key} changed" if " " in key else f"{key} changed from {then.get(key)} to {now.get(key)}"
            for key in {**now, **then}
            if then.get(key) != now.get(key)
        ]
        return "; ".join(changes[:3]) + (f"; {len(changes) - 3} more" if len(changes) > 3 else "") or None


class KeyedStage(Stage):
    """Keeps each run under runs/<key>, so that other settings destroy nothing, and copies the latest to `shown`."""

    @cached_property
    def home(self) -> Path:
        return self.folder / "runs" / digest(self._key())

    def publish(self) -> None:
        for name in [*dict.fromkeys(Path(output).parts[0] for output in self.outputs()), MARK]:
            copy_if_changed(self.home / name, self.shown / name)


def copy_if_changed(source: Path, target: Path) -> None:
    """A copy, since `cp -r` of a link would take the link and leave the files."""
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
