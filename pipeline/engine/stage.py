"""What every stage is: inputs that say when it is out of date, and a mark that is written last."""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from videoprose.common.errors import NewerFormatError, UserError, check_format_version
from videoprose.common.files import content_digest, digest, read_json, replacing_folder, write_bytes, write_json
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.step import Policy, Step
from videoprose.pipeline.settings import Config, flatten

FORMAT_VERSION = 1
MARK = "stage.json"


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
    check_format_version(mark.get("format_version"), FORMAT_VERSION, folder / MARK)
    return mark


class Stage(ABC):
    name: ClassVar[str]
    number: ClassVar[int]
    version: ClassVar[int] = 1  # raised when the same inputs would give another result

    def __init__(self, config: Config, *needs: "Stage") -> None:
        self.config, self.needs = config, needs
        self.folder = config.out / f"{self.number:02d}_{self.name}"

    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """Settings by their key, and digests of data by what they are. No paths: moving the project changes nothing."""

    @abstractmethod
    def outputs(self) -> Iterable[str]:
        """The files that it leaves in its folder."""

    @abstractmethod
    def work(self, executor: Executor, policy: Policy) -> str:
        """Do whatever isn't done, write the outputs, and say in a few words what they hold."""

    @property
    def step(self) -> Step[Any] | None:
        """Its per-video work, if it has any."""
        return None

    def upstream(self) -> list["Stage"]:
        """The stages that it builds on, directly or not, in order."""
        stages = {*self.needs, *(stage for need in self.needs for stage in need.upstream())}
        return sorted(stages, key=lambda stage: stage.number)

    def progress(self) -> tuple[int, int, str]:
        """How much is done, of how much, and in what unit."""
        if self.step is None:
            return 0, 0, ""
        return len(self.step.items) - len(self.step.pending()), len(self.step.items), f"{self.step.unit}s"

    def forget(self) -> None:
        """Have the next run redo everything. The outputs stay until they are replaced."""
        (self.home / MARK).unlink(missing_ok=True)
        if self.step is not None:
            self.step.forget()

    def check(self) -> None:  # noqa: B027 - most stages need nothing
        """Fail now, before an earlier stage has worked for hours, if something that this one needs can't be had."""

    def has_run_with(self, key: str, value: object) -> bool:
        mark = read_mark(self.folder)
        return mark is not None and mark["inputs"].get(key) == value

    def failures(self) -> dict[str, str]:
        return {} if self.step is None else self.step.failures()

    def open_outputs(self) -> None:  # noqa: B027 - only outputs that carry a format version need it
        """Read what is there, with the reader that checks its version."""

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
                return State("done", f"{mark['summary']}; {_duration(mark['seconds'])}")
            change = f"{altered[0] if altered else 'some of its work'} is missing or damaged"
        elif mark is None:
            latest = read_mark(self.folder)
            change = None if latest is None else self._change_since(latest)
        done, total, unit = self.progress()
        if 0 < done < total or (done and not change):
            return State("partial", "; ".join(filter(None, [f"{done} of {total} {unit}", change])))
        return State("stale", change) if change else State("not started")

    def intact(self) -> bool:
        return self.step is None or not self.step.pending()

    def run(self, executor: Executor, policy: Policy) -> bool:
        """Returns whether there was anything to do."""
        retrying = policy.retry_failed and bool(self.failures())
        if not retrying and self.state().kind == "done":
            return False
        started = time.monotonic()
        summary = self.work(executor, policy)
        mark = {"inputs": self._marked_inputs(), "summary": summary, "seconds": round(time.monotonic() - started, 1)}
        write_json(self.home / MARK, {"format_version": FORMAT_VERSION, **mark, "outputs": self._output_digests()})
        return True

    @property
    def home(self) -> Path:
        """Where the outputs of the present inputs lie."""
        return self.folder

    def _output_digests(self) -> dict[str, str | None]:
        """These notice damage, and a run that was killed between writing its outputs and its mark."""
        paths = {name: self.home / name for name in self.outputs()}
        return {name: content_digest(path) if path.exists() else None for name, path in paths.items()}

    def _marked_inputs(self) -> dict[str, Any]:
        return {"the stage's version": self.version, **flatten(self.inputs())}

    def _change_since(self, mark: dict[str, Any]) -> str | None:
        then, now = mark["inputs"], self._marked_inputs()
        changes = [
            f"{key} changed" if " " in key else f"{key} changed from {then.get(key)} to {now.get(key)}"
            for key in {**now, **then}
            if then.get(key) != now.get(key)
        ]
        return "; ".join(changes[:3]) + (f"; {len(changes) - 3} more" if len(changes) > 3 else "") or None


class KeyedStage(Stage):
    """Keeps each run under runs/<key>, so that other settings destroy nothing, and copies the latest to its folder."""

    @cached_property
    def home(self) -> Path:
        return self.folder / "runs" / digest(self._marked_inputs())

    def run(self, executor: Executor, policy: Policy) -> bool:
        worked = super().run(executor, policy)
        self.publish()
        return worked

    def publish(self) -> None:
        # Copies, since `cp -r` of a link would take the link and leave the files.
        for name in [*dict.fromkeys(Path(output).parts[0] for output in self.outputs()), MARK]:
            source, target = self.home / name, self.folder / name
            if source.is_dir() and not all(_same(file, target / file.name) for file in source.iterdir()):
                with replacing_folder(target) as fresh:
                    shutil.copytree(source, fresh, dirs_exist_ok=True)
            elif source.is_file() and not _same(source, target):
                write_bytes(target, source.read_bytes())


def _same(first: Path, second: Path) -> bool:
    return second.is_file() and first.read_bytes() == second.read_bytes()


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
