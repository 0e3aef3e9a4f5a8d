"""Bringing a list of stages up to date, one command at a time in a folder, and saying where each stands."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from videoprose.common.errors import UserError
from videoprose.common.files import cannot_write, read_json, write_json
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import Stage, State, read_mark
from videoprose.pipeline.engine.step import Policy

FORCING = ".forcing.json"


@contextmanager
def only_run_in(folder: Path) -> Iterator[None]:
    """The system drops the lock when its holder dies, however it dies."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise UserError(
            f"Another run is working in {folder}. Wait for it, stop it, or choose another --out."
        ) from error
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def check_stages(stages: Sequence[Stage]) -> None:
    """Whatever they build on, directly or not, must be up to date, and whatever they need must be at hand."""
    for earlier in dict.fromkeys(need for stage in stages for need in stage.upstream() if need not in stages):
        if not earlier.skipped and (state := earlier.state_as_input()).kind != "done":
            raise UserError(
                f"{stages[0].name} needs {earlier.name}, which in {earlier.folder.parent} is {state}. "
                f"Run with --from {earlier.name}, or with the settings that made it."
            )
    for stage in stages:
        if not stage.skipped:
            stage.check()


def run_stages(stages: Sequence[Stage], executor: Executor, policy: Policy, force: str | None = None) -> list[str]:
    """Returns the names of those that had something to do. `force`, a name for their items, redoes each of them."""
    worked, forcing = [], stages[0].folder.with_name(FORCING)
    for stage in stages:
        if stage.skipped:
            log.info("%s: skipped (%s)", stage.name, stage.skipped)
            continue
        if force:
            _forget_once(stage, forcing, f"{stages[0].name} to {stages[-1].name} of {force}")
        if did_work := stage.run(executor, policy):
            worked.append(stage.name)
        mark = read_mark(stage.home) or {}
        log.info(
            "%s: %s (%s)", stage.name, f"done in {mark['seconds']} s" if did_work else "up to date", mark["summary"]
        )
    forcing.unlink(missing_ok=True)
    return worked


def stage_states(stages: Sequence[Stage]) -> dict[str, State]:
    """What `run_stages` would find. It writes nothing."""
    states: dict[str, State] = {}
    for stage in stages:
        waits_for = next((need.name for need in stage.needs if states[need.name].kind != "done"), None)
        if stage.skipped:
            states[stage.name] = stage.done_state()
        elif waits_for is not None:
            started = read_mark(stage.shown) is not None
            states[stage.name] = State("stale", f"{waits_for} isn't done") if started else State("not started")
        else:
            states[stage.name] = stage.state() if stage.folder.exists() else State("not started")
    return states


def _forget_once(stage: Stage, record: Path, stretch: str) -> None:
    """So that a forced run which was interrupted carries on, like any other, when its command is repeated."""
    forgotten = read_json(record).get(stretch, []) if record.exists() else []
    if stage.name not in forgotten:
        stage.forget()
        write_json(record, {stretch: [*forgotten, stage.name]})
