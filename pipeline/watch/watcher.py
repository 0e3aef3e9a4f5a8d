"""The loop of `caption --watch`: take the files that are complete, caption them, raise their alerts, mark them done.

Each step can be repeated without effect, and the mark is written last, so a kill at any moment loses nothing.
"""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from videoprose.common.errors import UsageError, UserError, first_line
from videoprose.common.wording import plural
from videoprose.models.served import ServerDownError, is_temporary
from videoprose.pipeline.captioner import Captioner
from videoprose.pipeline.engine.console import status_log, status_messages_only
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.live_folder import LiveFolder
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.watch.alert_journal import AlertJournal
from videoprose.pipeline.watch.alerts import Alerter, AlertSettings
from videoprose.pipeline.watch.arrivals import BAD, DONE, JOURNAL, QUIET, Arrival, Arrivals
from videoprose.pipeline.watch.delay import DelayReporter
from videoprose.pipeline.watch.delivery import Outbox
from videoprose.pipeline.watch.destinations import Command, Destination, Webhook
from videoprose.pipeline.watch.names import NameCheck
from videoprose.pipeline.watch.rules import AlertRule

FOLDER = "watch"  # in the work folder
IDLE_SECONDS = 0.1
BATCH_SECONDS, LARGEST_BATCH = 3, 32  # a batch grows only while it takes less, so that a new file needn't wait long
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2.0, 300.0  # for one file
LONGEST_PAUSE_SECONDS = 30.0  # for a server that is down
SETTLES_BEFORE_BAD = 4  # further ones that a file gets to become readable, such as an MP4 that has no index yet
UNREADABLE_FOR_NOW = ("can't be read (", "is out of reach")  # a share or a permission can mend without a change


@dataclass(frozen=True, kw_only=True)
class WatchJob:
    roots: Sequence[Path]
    out: Path
    settle: float
    alerts: AlertSettings = AlertSettings()  # noqa: RUF009 - it is immutable
    destinations: Sequence[Destination] = ()
    reset: bool = False
    on_caption: Callable[[Caption], object]
    on_alert: Callable[[Record], object]
    warm_up: Callable[[LiveFolder], object] = lambda folder: None


def watch(captioner: Captioner, job: WatchJob) -> None:
    """Caption the files of the job's folders as they arrive, until interrupted."""
    _check_apart(job.roots)
    state = job.out / WORK_FOLDER / FOLDER
    with ExitStack() as stack:
        with _undone_if_refused(state, job.out):
            stack.enter_context(only_run_in(state))
            arrivals = Arrivals(state, job.roots, job.settle, redoes_quiet=job.alerts.for_backlog)
            for root in job.roots:
                if not (root.is_dir() or arrivals.knows(root)):  # a share that is known may not be mounted yet
                    raise UsageError(
                        f"{root} is not a folder. --watch takes folders on this machine or a mounted share."
                    )
            arrivals.find_backlog()  # before anything slow, so that what arrives meanwhile counts as new
            journal = AlertJournal(state, [each.kind for each in job.destinations])
            _warn_of_undeliverable(journal, job.destinations)
            outboxes = [Outbox(each, journal, job.out) for each in job.destinations]
            stack.callback(_warn_of_undelivered, journal, job.destinations)  # once the outboxes have stopped
            for outbox in outboxes:
                stack.enter_context(outbox.sending())
            quiet = stack.enter_context(ExitStack())  # which outlasts the folder, whose last write would be announced
            folder = _open_when_server_is_up(stack, captioner, job)
        quiet.enter_context(status_messages_only())
        stack.enter_context(arrivals.noticing())
        rules = _rules(job, folder.config)
        alerter, names = Alerter(folder, journal, rules, job.alerts), NameCheck(rules, job.roots, folder.config)
        names.warn_of_unknown_names()
        job.warm_up(folder)
        _announce(job, folder.config, arrivals.count_backlog())
        _Loop(job, folder, arrivals, alerter, names, outboxes).run()


@dataclass
class _Loop:
    job: WatchJob
    folder: LiveFolder
    arrivals: Arrivals
    alerter: Alerter
    names: NameCheck
    outboxes: Sequence[Outbox]
    batch_size: int = 1
    trouble: str | None = None  # that is no file's fault, and has been reported

    def run(self) -> None:
        pause, delay = FIRST_RETRY_SECONDS, DelayReporter()
        while True:
            batch = self.arrivals.complete(self.batch_size)
            delay.report(self.arrivals.waits())
            if not batch:
                time.sleep(IDLE_SECONDS)
                continue
            try:
                self.names.warn_of_unknown_names()
                self._caption(batch)
                pause = FIRST_RETRY_SECONDS
            except BrokenPipeError:  # nobody reads the output any more
                raise
            except ServerDownError as error:
                self._put_back(batch, first_line(error), lambda _: 0)
                time.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            except (UserError, OSError) as error:
                self._put_back(batch, str(error), _backoff)
            except Exception as error:  # a fault of ours, which one odd file must not turn into the end of all alerts
                self._put_back(batch, f"Captioning {batch[0].path} failed unexpectedly: {error!r}.", _backoff)

    def _caption(self, batch: Sequence[Arrival]) -> None:
        started, root = time.monotonic(), batch[0].root
        versions = [self.folder.version_of(each.path, root) for each in batch]
        retries = any(each.failed_for_now for each in batch)
        captions = self.folder.add([each.path for each in batch], root, retry_failed=retries)
        is_quick = time.monotonic() - started < BATCH_SECONDS
        self.batch_size = min(2 * len(batch), LARGEST_BATCH) if is_quick else max(1, len(batch) // 2)
        for arrival, caption, version in zip(batch, captions, versions, strict=True):
            # A backlog may have been captioned by a plain `caption`, and any file may merely have been touched.
            shown = version if arrival.is_backlog else arrival.earlier.get("version")
            self._conclude(arrival, caption, is_new=caption.version != shown)
        if self.trouble and not any(each.failure for each in captions):
            self.trouble = None
            status_log.info("Captioning works again.")

    def _conclude(self, arrival: Arrival, caption: Caption, is_new: bool) -> None:
        """Raise a file's alerts, and then mark it as dealt with, or have it tried again."""
        if is_new and caption.failure is None:
            self.job.on_caption(caption)
        for alert in () if caption.older else self.alerter.raise_for(caption, arrival):
            for outbox in self.outboxes:
                outbox.add(alert["id"])
            self.job.on_alert(alert)
        if caption.failure is None:
            state = QUIET if arrival.is_backlog and not self.job.alerts.for_backlog else DONE
            self.arrivals.finish(arrival, state, caption.id, caption.version, None)
        else:
            self._handle_failure(arrival, caption, caption.failure)

    def _handle_failure(self, arrival: Arrival, caption: Caption, reason: str) -> None:
        if arrival.has_changed():  # it wasn't complete after all, or is gone
            self.arrivals.look(arrival.root, arrival.name)
        elif is_temporary(reason) or any(phrase in reason for phrase in UNREADABLE_FOR_NOW):
            if not arrival.failed_for_now:
                status_log.warning("%s %s. It will be tried again.", arrival.path, reason.rpartition("; ")[0] or reason)
            arrival.failed_for_now = True
            self.arrivals.postpone(arrival, _backoff(arrival))
        elif not arrival.attempts:
            self.arrivals.postpone(arrival, SETTLES_BEFORE_BAD * self.job.settle)
        else:
            if reason != arrival.earlier.get("reason"):
                status_log.warning("%s %s. It is tried again if it changes.", arrival.path, reason)
            self.arrivals.finish(arrival, BAD, caption.id, caption.version, reason)

    def _put_back(self, batch: Sequence[Arrival], trouble: str, delay: Callable[[Arrival], float]) -> None:
        """Have the files tried again one at a time, in case the trouble comes with only one of them."""
        if trouble != self.trouble:
            status_log.warning("%s Still watching: the files will be tried again.", trouble)
        self.trouble, self.batch_size = trouble, 1
        for arrival in batch:
            arrival.failed_for_now = True
            self.arrivals.postpone(arrival, delay(arrival))


def _backoff(arrival: Arrival) -> float:
    return float(min(FIRST_RETRY_SECONDS * 2 ** min(arrival.attempts, 20), LONGEST_RETRY_SECONDS))


def _rules(job: WatchJob, config: Config) -> list[AlertRule]:
    if job.alerts.conditions and (config.segments.shots or config.segments.table):
        raise UsageError(
            "--alert can't go with --shots or --segments, because they leave parts of a video without a sentence, and "
            f"so without an alert. If {job.out} remembers one of them, give the watcher another --out."
        )
    return [AlertRule.parse(text, config) for text in dict.fromkeys(job.alerts.conditions)]


def _open_when_server_is_up(stack: ExitStack, captioner: Captioner, job: WatchJob) -> LiveFolder:
    def open_folder() -> LiveFolder:
        opening = captioner.open_folder(job.out, job.reset, job.roots, check=lambda config: _rules(job, config))
        return stack.enter_context(opening)

    try:
        return open_folder()
    except ServerDownError as error:
        status_log.warning("%s Waiting for the server. If it should be up, check --endpoint.", first_line(error))
    pause = FIRST_RETRY_SECONDS
    while True:
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        with suppress(ServerDownError), status_messages_only():
            return open_folder()


@contextmanager
def _undone_if_refused(state: Path, out: Path) -> Iterator[None]:
    """Leave nothing of a first start that is refused, so that the backlog is what the next one finds."""
    is_first = not (state / JOURNAL).exists()
    made = [folder for folder in (state.parent, out) if not folder.exists()]
    try:
        yield
    except UserError:
        if is_first:
            shutil.rmtree(state, ignore_errors=True)
            with suppress(OSError):  # it holds something else by now
                for folder in made:
                    folder.rmdir()
        raise


def _check_apart(roots: Sequence[Path]) -> None:
    for inner, outer in permutations(roots, 2):
        if inner.resolve().is_relative_to(outer.resolve()):
            raise UsageError(f"{inner} is within {outer}, whose subfolders are watched too. Name only {outer}.")


def _warn_of_undeliverable(journal: AlertJournal, destinations: Sequence[Destination]) -> None:
    for kind in sorted({Webhook.kind, Command.kind} - {each.kind for each in destinations}):
        owed = len(journal.owed_to(kind))
        if owed:
            message = "%s not reached the %s yet. Its address isn't stored: name it again with --alert-%s."
            status_log.warning(message, plural(owed, "alert has", "alerts have"), kind, kind)


def _warn_of_undelivered(journal: AlertJournal, destinations: Sequence[Destination]) -> None:
    for destination in destinations:
        owed = len(journal.owed_to(destination.kind))
        if owed:
            message = "%s not reached the %s, and will be sent when the watcher runs again."
            status_log.warning(message, plural(owed, "alert has", "alerts have"), destination.kind)


def _announce(job: WatchJob, config: Config, backlog: int) -> None:
    status_log.info("Watching %s. Captions go to %s. Ctrl-C stops.", ", ".join(map(str, job.roots)), job.out)
    if config.endpoint:
        status_log.info("Frames of every video will be sent to %s.", config.endpoint)
    if backlog:
        is_quiet = job.alerts.conditions and not job.alerts.for_backlog
        note = " The backlog raises no alerts without --alert-backlog." if is_quiet else ""
        status_log.info("%s there already. New files go first.%s", plural(backlog, "video was", "videos were"), note)
