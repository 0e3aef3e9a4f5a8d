"""What a flow is written with: `run.map` applies an operation, and `run.stage` marks the stage that it belongs to."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from videoprose.common.errors import UserError
from videoprose.common.files import read_json, write_json
from videoprose.pipeline.engine.computing import compute
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.op import Item, Op, Results
from videoprose.pipeline.engine.stage import Progress, Stage, StageNotDoneError, StageRun, State

Result = TypeVar("Result")

REDO: Record = {"redo": True}  # takes the place of a result that --force has invalidated
FORCING = ".forcing.json"  # the stages that an unfinished forced run has invalidated


class Timing(NamedTuple):
    label: str
    unit: str
    seconds: float  # for all of the operation's items, at the pace of those that were computed


class _FlowEndedError(Exception):
    """Leaves a flow at a stage that is not to be entered."""


@dataclass
class Run:
    """One pass through a flow. Two switches give the four ways in which a flow is used:

    executor   tracks_stages
    given      True            the command itself
    given      False           some of its videos, or a trial: results are cached, and no stage counts as done
    None       True            `status`: a stage ends once it has something to compute
    None       False           whatever is cached already, with the rest left out
    """

    executor: Executor | None
    stages: Sequence[Stage] = ()
    tracks_stages: bool = False  # whether stages read and write their completion markers
    first: str | None = None  # the stages before it must be done already, and are only inspected
    last: str | None = None
    # With --force: a digest of the inputs. Each stage is redone once for it, so the same command resumes after a kill.
    force_id: str | None = None
    retry_failed: bool = False
    max_failure_share: float = 1
    before_first_stage: Callable[[], object] = lambda: None  # called once the earlier stages are known to be done
    journals: dict[Path, Journal] = field(default_factory=dict)  # each is read once, so passes may share these
    open_journal: Callable[[Path], Journal] = Journal
    retried: set[tuple[Path, str]] = field(default_factory=set)  # shared too, so that a failure is retried once

    entered: dict[str, StageRun] = field(default_factory=dict, init=False)
    timings: list[Timing] = field(default_factory=list, init=False)
    tokens: list[tuple[int, int]] = field(default_factory=list, init=False)  # read and written, for each paid result
    unfinished: set[str] = field(default_factory=set, init=False)  # the names that `map` has left out
    _current: StageRun | None = field(default=None, init=False)

    @property
    def computes(self) -> bool:
        """Whether `map` computes the results that aren't cached. If not, the flow must write nothing either."""
        return self._current.computes if self._current else self.executor is not None

    @property
    def is_status(self) -> bool:
        return self.executor is None and self.tracks_stages

    def map(self, op: Op[Item], items: Iterable[Item]) -> Results[Item]:
        """Return the result for each item, after computing those that the operation's journal lacks."""
        stage = self._current
        if stage and stage.has_pending:
            stage.give_up()
        keyed = [(op.key(item), item) for item in items]
        by_key = dict(keyed)
        pending = self._pending(op, by_key)
        if stage and by_key:
            stage.progress = Progress(len(by_key) - len(pending), len(by_key), f"{op.unit}s")
            stage.operations += 1
            stage.has_pending = bool(pending) and self.tracks_stages and not self.computes
        if pending and self.computes:
            try:
                self._compute(op, by_key, pending)
            except BaseException:
                self._collect(op, keyed, self._pending(op, by_key))  # so that the stage lists its failures so far
                raise
            pending = {}
        return self._collect(op, keyed, pending)

    def pending(self, op: Op[Item], items: Iterable[Item]) -> list[Item]:
        """Return the items that `map` would compute, one for each key."""
        return list(self._pending(op, {op.key(item): item for item in items}).values())

    def journal(self, path: Path) -> Journal:
        if path not in self.journals:
            self.journals[path] = self.open_journal(path)
        return self.journals[path]

    def warn(self, name: str, reason: str) -> None:
        """Add a warning to the current stage's list."""
        if self._current:
            self._current.warn(name, reason)

    def fail(self, name: str, reason: str) -> None:
        """Add a failure that no operation's record has to the current stage's list."""
        if self._current:
            self._current.failures[name] = reason

    def execute(self, flow: Callable[["Run"], Result]) -> Result | None:
        """Call a flow. Returns None if it ended early: after `last`, or at a stage that `status` can't enter."""
        result = None
        with suppress(_FlowEndedError):
            result = flow(self)
        if self.executor and self.tracks_stages and self.force_id:
            self._forcing_record.unlink(missing_ok=True)
        return result

    def again(self, **changes: Any) -> "Run":
        """Return a run like this one, for another pass over the same journals."""
        return replace(self, before_first_stage=lambda: None, **changes)

    def untracked(self) -> "Run":
        return self.again(tracks_stages=False, first=None, last=None, force_id=None)

    def without_computing(self) -> "Run":
        return self.untracked().again(executor=None)

    @contextmanager
    def stage(self, name: str) -> Iterator[StageRun]:
        """Enter a stage, for a `with` block.

        The block ends early if the stage can't be completed, so code that uses its results belongs in it or in a later
        stage's block.
        """
        stage = self._enter(self.stage_named(name))
        self._current = self.entered[name] = stage
        try:
            yield stage
        except StageNotDoneError:
            pass  # it has recorded its state, which decides whether a later stage is entered
        except BaseException:
            stage.note_interruption()
            raise
        finally:
            self._current = None
        if self.executor:
            self.executor.stage_ended()

    def stage_named(self, name: str) -> Stage:
        return next(stage for stage in self.stages if stage.name == name)

    def states(self) -> dict[str, State]:
        """Return the state of each stage, once the flow has ended."""
        states: dict[str, State] = {}
        for stage in self.stages:
            waits_for = [need for need in stage.needs if states[need].kind != "done"]
            if stage.skipped:
                states[stage.name] = State("done", stage.skipped)
            elif stage.name in self.entered:
                states[stage.name] = self.entered[stage.name].state
            elif waits_for and stage.latest_marker():
                states[stage.name] = State("stale", f"{waits_for[0]} isn't done")
            else:
                states[stage.name] = State("not started")
        return states

    def failures(self) -> dict[str, str]:
        """Return the reason for each name that failed in a stage which this run computed."""
        computed = (stage for stage in self.entered.values() if stage.computes)
        return {name: reason for stage in computed for name, reason in stage.failures.items()}

    def _pending(self, op: Op[Item], items: Mapping[str, Item]) -> dict[str, Item]:
        journal, retries = self.journal(op.journal), self.retry_failed and self.computes
        self._invalidate_if_forced(journal, items)
        pending = {}
        for key, item in items.items():
            record = journal.records.get(key, REDO)
            if "failure" in record:
                is_missing = retries and (op.journal, key) not in self.retried
            else:
                is_missing = record == REDO or not record.keys() >= op.fields
            if is_missing or not op.is_valid(item, record):
                pending[key] = item
        return pending

    def _compute(self, op: Op[Item], items: Mapping[str, Item], pending: Mapping[str, Item]) -> None:
        assert self.executor
        if self._current:
            self._current.did_work = True
        if self.retry_failed:
            self.retried.update((op.journal, key) for key in pending)
        pace = compute(op, items, pending, self.journal(op.journal), self.executor, self.max_failure_share)
        self.timings.append(Timing(op.label, op.unit, pace * len(items)))

    def _collect(self, op: Op[Item], keyed: Sequence[tuple[str, Item]], pending: Mapping[str, Item]) -> Results[Item]:
        records, results = self.journal(op.journal).records, Results[Item]()
        for key, item in keyed:
            if key in pending:
                results.unfinished.add(op.name(item))
                continue
            record = records[key]
            if "failure" in record:
                results.failures[op.name(item)] = record["failure"]
            else:
                results.done.append((item, record))
            if record.get("warning"):
                self.warn(op.name(item), record["warning"])
            if "tokens" in record:
                self.tokens.append(record["tokens"])
        self.unfinished |= results.unfinished
        if self._current and not op.is_optional:
            self._current.failures |= results.failures
        return results

    def _enter(self, stage: Stage) -> StageRun:
        names = [each.name for each in self.stages]
        position, first = names.index(stage.name), names.index(self.first or names[0])
        if position > names.index(self.last or names[-1]):
            raise _FlowEndedError
        computes = self.executor is not None and position >= first
        if self.tracks_stages:
            self._check_needs(stage, names[first])
            if not self.executor and not stage.needs and not stage.folder.exists():
                raise _FlowEndedError  # nothing has run here, so its inputs needn't exist
        if computes and position == first:
            self.before_first_stage()
        if computes and self.tracks_stages and stage.skipped:
            log.info("%s: skipped (%s)", stage.name, stage.skipped)
        entered = StageRun(stage, computes, self.tracks_stages, on_keyed=self._force_once)
        if not stage.published:  # otherwise its inputs decide which of its results is redone
            self._force_once(entered)
        return entered

    def _check_needs(self, stage: Stage, first: str) -> None:
        for need in map(self.stage_named, stage.needs):
            state = self.entered[need.name].state
            if need.skipped or state.kind == "done":
                continue
            if not self.executor:
                raise _FlowEndedError
            raise UserError(
                f"The stage {first} needs {need.name}, which in {need.folder.parent} is {state}. Run with --from "
                f"{need.name}, or with the settings that {need.name} last ran with."
            )

    @property
    def _forcing_record(self) -> Path:
        return self.stages[0].folder.with_name(FORCING)

    def _force_once(self, stage: StageRun) -> None:
        """Invalidate a stage, unless this same command did so before it was interrupted."""
        if not (self.force_id and self.tracks_stages and stage.computes) or stage.stage.skipped:
            return
        command = f"{self.first} to {self.last} of {self.force_id}"
        forced = read_json(self._forcing_record).get(command, []) if self._forcing_record.exists() else []
        if stage.stage.name not in forced:
            stage.invalidate()
            write_json(self._forcing_record, {command: [*forced, stage.stage.name]})

    def _invalidate_if_forced(self, journal: Journal, keys: Iterable[str]) -> None:
        """Mark each result as missing if its stage is being redone with --force. A resumed run doesn't repeat this."""
        stage = self._current
        if not (stage and stage.computes and self.tracks_stages):
            return
        invalidated = stage.invalidated()
        others = (each.folder for each in self.stages if each is not stage.stage)
        if invalidated is None or any(map(journal.path.is_relative_to, others)):
            return
        prefix = "/".join(journal.path.parts[-2:])
        new = [key for key in keys if f"{prefix}/{key}" not in invalidated.records]
        if new:
            journal.add(dict.fromkeys(new, REDO))
            invalidated.add({f"{prefix}/{key}": {} for key in new})
