"""Which files of the watched folders are complete and yet to be captioned."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from videoprose.common.errors import check_format_version, examples
from videoprose.common.video_names import videos_among
from videoprose.common.wording import plural
from videoprose.pipeline.engine.console import status_log
from videoprose.pipeline.engine.indexed_journal import IndexedJournal
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.source import UNREADABLE, Folder, file_signature
from videoprose.pipeline.watch.open_files import open_for_writing
from videoprose.pipeline.watch.scanning import is_finished_name, listen_until, scan_until

FORMAT_VERSION = 1
JOURNAL = "files.jsonl"
LONGEST_WAIT_SECONDS = 120  # for a file that has stopped changing, even if it is still open or has paused before
SECONDS_TO_REAPPEAR = 30  # under another name, before a file that went away counts as lost

# The states of a file. One that has no record, or another signature than its record has, is waiting.
BACKLOG = "backlog"  # it was there when the folder was first watched, and is yet to be captioned
QUIET = "quiet"  # it was backlog, and has been captioned without raising alerts
DONE = "done"
BAD = "bad"  # it can't be captioned as it is


@dataclass
class Arrival:
    """One state of a file, from when it is first seen until it has been captioned."""

    root: Path
    name: str  # its path below the root
    signature: str
    earlier: Record  # what the journal has for its name
    is_backlog: bool = False
    seen_at: float = field(default_factory=time.monotonic)  # by our own clock, since a share's may be wrong
    due_at: float = 0
    attempts: int = 0
    failed_for_now: bool = False  # its last failure was no fault of the file's

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def modified_at(self) -> float:
        """In seconds, by the clock of the machine that holds the file."""
        return _size_and_time(self.signature)[1]

    def has_changed(self) -> bool:
        return file_signature(self.path) != self.signature


class Arrivals:
    """A file is complete once its size and time have stood still for `settle` seconds, and nobody here is writing it.

    Its journal has a record for each file that has been dealt with, and for each folder whose backlog is known.
    """

    def __init__(self, folder: Path, roots: Sequence[Path], settle: float, redoes_quiet: bool) -> None:
        """With `redoes_quiet`, the backlog that an earlier watcher captioned without alerts is taken again."""
        self._journal, self._settle = IndexedJournal(folder / JOURNAL), settle
        self._prefixes = {root: f"{os.path.relpath(root.resolve(), folder.resolve())}/" for root in roots}
        self._waiting: dict[Path, Arrival] = {}
        self._gone: dict[str, tuple[Path, float]] = {}  # before their turn, by signature: which file, and when
        self._backlog: deque[tuple[Path, str]] = deque()
        self._lock, self._started = threading.Lock(), time.monotonic()
        self._backlog_states = (BACKLOG, QUIET) if redoes_quiet else (BACKLOG,)
        for root, prefix in self._prefixes.items():
            if self.knows(root):
                check_format_version(self._journal.records[prefix].get("format_version"), FORMAT_VERSION, folder)

    def count_backlog(self) -> int:
        """Count the files of the backlog that are still there. The recorder may have deleted some since."""
        with self._lock:
            backlog = list(self._backlog)
        return sum(file_signature(root / name) != UNREADABLE for root, name in backlog)

    def waits(self) -> list[float]:
        """Return the seconds for which each new file has been ready for its first try."""
        now = time.monotonic()
        with self._lock:
            untried = [each for each in self._waiting.values() if not (each.is_backlog or each.attempts)]
        return [now - each.due_at for each in untried if each.due_at <= now]

    def knows(self, root: Path) -> bool:
        """Tell whether the folder has been watched before."""
        return self._prefixes[root] in self._journal.records

    def find_backlog(self) -> None:
        """Record what each new folder holds as its backlog. Whatever comes later is new, watched or not."""
        for root, prefix in self._prefixes.items():
            if not self.knows(root):
                files = (start + name for _, start, names in Folder(str(root)).walk() for name in names)
                names = filter(is_finished_name, videos_among(files, str(root), is_local=True))
                records = {prefix + name: {"state": BACKLOG, "stamp": file_signature(root / name)} for name in names}
                self._journal.add(records | {prefix: {"format_version": FORMAT_VERSION}}, is_precious=True)
        for key, record in self._journal.records.items():
            for root, prefix in self._prefixes.items():
                if record.get("state") in self._backlog_states and key.startswith(prefix):
                    self._backlog.append((root, key.removeprefix(prefix)))

    @contextmanager
    def noticing(self) -> Iterator[None]:
        """Look out for files for the length of a `with` block."""
        stopping = threading.Event()
        scanners, listeners = (
            [threading.Thread(target=target, args=(stopping, root, self.look), daemon=True) for root in self._prefixes]
            for target in (scan_until, listen_until)
        )
        for thread in (*listeners, *scanners):
            thread.start()
        try:
            yield
        finally:
            stopping.set()
            for thread in (*listeners, *scanners):
                thread.join(timeout=2)  # one may hang on a dead share

    def look(self, root: Path, name: str) -> None:
        """Start or restart the wait for a file, if it isn't as it was last seen. Any thread may call this."""
        path = root / name
        signature = file_signature(path)
        with self._lock:
            if path in self._waiting and self._waiting[path].signature == signature:
                return
            replaced = self._waiting.pop(path, None)
            earlier = self._journal.records.get(self._prefixes[root] + name, {})
            if signature == UNREADABLE:
                is_ready = replaced and (replaced.attempts or replaced.due_at <= time.monotonic())
                if replaced and is_ready and not replaced.is_backlog:
                    self._note_gone(replaced)
                return
            if signature != earlier.get("stamp"):
                self._gone.pop(signature, None)  # it was only renamed, or out of reach
                arrival = self._waiting[path] = Arrival(root, name, signature, earlier)
                arrival.due_at = arrival.seen_at + self._seconds_to_wait(arrival)
            elif earlier["state"] in self._backlog_states and not self._backlog:  # it was out of reach in its turn
                self._backlog.append((root, name))

    def complete(self, most: int) -> list[Arrival]:
        """Return files of one folder that are ready to be captioned: new ones if there are any, and else backlog."""
        now = time.monotonic()
        self._warn_of_lost_files(now)
        if now >= self._started + self._settle:
            self._queue_backlog(most)
        with self._lock:
            due = [each for each in self._waiting.values() if each.due_at <= now]
        due.sort(key=lambda each: (each.is_backlog, each.attempts, each.modified_at))
        alike = (each for each in due if (each.root, each.is_backlog) == (due[0].root, due[0].is_backlog))
        unchanged = []
        for arrival in islice(alike, most):
            if arrival.has_changed():
                self.look(arrival.root, arrival.name)
            else:
                unchanged.append(arrival)
        still_open = open_for_writing([each.path for each in unchanged if now < each.seen_at + LONGEST_WAIT_SECONDS])
        for arrival in unchanged:
            if arrival.path in still_open:
                arrival.due_at = now + 1
        return [each for each in unchanged if each.path not in still_open]

    def postpone(self, arrival: Arrival, seconds: float) -> None:
        arrival.attempts += 1
        arrival.due_at = time.monotonic() + seconds

    def finish(self, arrival: Arrival, state: str, video: str, version: str, reason: str | None) -> None:
        """Record that this state of a file has been dealt with, under this id and version of its caption."""
        record: Record = {"state": state, "stamp": arrival.signature, "id": video, "version": version, "reason": reason}
        if arrival.earlier.get("state") in (DONE, QUIET) and arrival.earlier["id"] == video:  # it has grown since
            record["pause"] = round(arrival.modified_at - _size_and_time(arrival.earlier["stamp"])[1], 3)
        with self._lock:
            self._journal.add({self._prefixes[arrival.root] + arrival.name: record})
            later = self._waiting.pop(arrival.path, arrival)
            self._gone.pop(arrival.signature, None)  # it was deleted after it had been read
        if later is not arrival:
            self.look(arrival.root, arrival.name)

    def _note_gone(self, arrival: Arrival) -> None:
        """Remember a file that went away, unless it has been seen under a new name. The lock must be held."""
        if not any(each.signature == arrival.signature for each in self._waiting.values()):
            self._gone[arrival.signature] = arrival.path, time.monotonic()

    def _warn_of_lost_files(self, now: float) -> None:
        with self._lock:
            overdue = [signature for signature, (_, at) in self._gone.items() if now - at >= SECONDS_TO_REAPPEAR]
            paths = [self._gone.pop(signature)[0] for signature in overdue]
        if paths:
            message = "%s went away before it could be captioned, so it raised no alert: %s."
            if len(paths) > 1:
                message = "%s went away before they could be captioned, so they raised no alerts: %s."
            status_log.warning(message, plural(len(paths), "file"), examples(paths))

    def _queue_backlog(self, most: int) -> None:
        """Move the next files of the backlog among the waiting ones, so that those stay few."""
        with self._lock:
            wanted = most - sum(each.is_backlog and not each.due_at for each in self._waiting.values())
            for _ in range(min(wanted, len(self._backlog))):
                root, name = self._backlog.popleft()
                earlier = self._journal.records[self._prefixes[root] + name]
                if earlier["state"] in self._backlog_states:
                    arrival = Arrival(root, name, earlier["stamp"], earlier, is_backlog=True)
                    self._waiting.setdefault(arrival.path, arrival)

    def _seconds_to_wait(self, arrival: Arrival) -> float:
        """A file that has grown after a pause gets twice as long, so that it isn't captioned anew at every pause."""
        pause = arrival.earlier.get("pause", 0)
        is_growing = pause and _size_and_time(arrival.signature)[0] > _size_and_time(arrival.earlier["stamp"])[0]
        return max(self._settle, min(2 * pause, LONGEST_WAIT_SECONDS) if is_growing else 0)


def _size_and_time(signature: str) -> tuple[int, float]:
    size, _, nanoseconds = signature.partition("|")
    return (0, 0) if signature == UNREADABLE else (int(size), int(nanoseconds) / 1e9)
