"""Delivering journalled alerts, and trying again until each has arrived."""

import base64
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.console import status_log
from videoprose.pipeline.watch.alert_journal import AlertJournal
from videoprose.pipeline.watch.destinations import DeliveryError, Destination

SENDERS = 4  # threads for each destination
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 60.0
SECONDS_TO_FINISH = 3  # that the alerts in flight are given when the watcher stops


class Outbox:
    """The alerts that one destination is owed. Each has its own backoff, so one that fails holds up no other."""

    def __init__(self, destination: Destination, journal: AlertJournal, out: Path) -> None:
        self._destination, self._journal, self._out = destination, journal, out
        self._changed, self._is_stopping = threading.Condition(), False
        self._waiting = dict.fromkeys(journal.owed_to(destination.kind), (0, 0.0))  # by id: failures, and when due
        self._failing: set[str] = set()  # the ids whose last attempt failed
        self._problems: set[str] = set()  # that have been reported since none was failing

    def add(self, alert_id: str) -> None:
        with self._changed:
            self._waiting[alert_id] = 0, 0
            self._changed.notify()

    @contextmanager
    def sending(self) -> Iterator[None]:
        threads = [threading.Thread(target=self._send_until_stopped, daemon=True) for _ in range(SENDERS)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._is_stopping = True
                self._changed.notify_all()
            deadline = time.monotonic() + SECONDS_TO_FINISH
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))

    def _send_until_stopped(self) -> None:
        for alert_id, failures in iter(self._next, None):
            try:
                self._destination.send(alert_id, self._body(alert_id))
            except DeliveryError as error:
                self._retry_later(alert_id, failures, str(error))
                continue
            with suppress(UserError):  # the disk is full, so the next watcher sends it again
                self._journal.mark_delivered(alert_id, self._destination.kind)
            with self._changed:
                self._failing.discard(alert_id)
                if self._problems and not self._failing:
                    self._problems.clear()
                    status_log.info("The %s has now taken the alerts that had failed.", self._destination.kind)

    def _next(self) -> tuple[str, int] | None:
        """Wait until an alert is due, and return its id and its failures so far. New alerts go before retries."""
        with self._changed:
            while not self._is_stopping:
                now = time.monotonic()
                due = [alert_id for alert_id, (_, due_at) in self._waiting.items() if due_at <= now]
                if due:
                    alert_id = min(due, key=self._waiting.__getitem__)
                    return alert_id, self._waiting.pop(alert_id)[0]
                self._changed.wait(min((due_at - now for _, due_at in self._waiting.values()), default=None))
        return None

    def _retry_later(self, alert_id: str, failures: int, problem: str) -> None:
        delay = min(FIRST_RETRY_SECONDS * 2 ** min(failures, 20), LONGEST_RETRY_SECONDS)
        with self._changed:
            self._waiting[alert_id] = failures + 1, time.monotonic() + delay
            self._failing.add(alert_id)
            if problem not in self._problems:
                self._problems.add(problem)
                status_log.warning("The %s %s. Alerts are kept, and sent again.", self._destination.kind, problem)
            self._changed.notify()

    def _body(self, alert_id: str) -> bytes:
        """Return the alert as JSON, with its frame: by its full path, and as a JPEG in Base64."""
        try:
            alert = self._journal.alert(alert_id)
        except (OSError, KeyError):
            raise DeliveryError("can't be sent an alert, since the journal of alerts can't be read") from None
        path, picture = None, None
        with suppress(OSError):  # someone has deleted it
            if alert["frame"]:
                picture = base64.b64encode((self._out / alert["frame"]).read_bytes()).decode()
                path = str((self._out / alert["frame"]).absolute())
        return json.dumps(alert | {"frame": path, "frame_base64": picture}).encode()
