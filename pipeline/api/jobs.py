"""The queue of videos to caption. Each change is on the disk before its call returns."""

import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from videoprose.common.errors import UserError, check_format_version
from videoprose.common.wording import plural
from videoprose.pipeline.outputs.direct_edits import ConflictError
from videoprose.pipeline.queries.videos import NotFoundError

FILE, FORMAT_VERSION = "jobs.sqlite", 1
SCHEMA = f"""
    BEGIN;
    CREATE TABLE jobs (number INTEGER PRIMARY KEY, id UNIQUE, state, due_at, job);
    CREATE INDEX by_state ON jobs (state, number);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
LONGEST_PAUSE = 60  # seconds before a job is tried again
MOST_CRASHES = 5  # while one job was running. Its video may be their cause, as by filling the memory

State = Literal["queued", "running", "done", "failed", "cancelled"]
UNFINISHED: tuple[State, ...] = ("queued", "running")


class QueueFullError(UserError):
    pass


class StorageError(UserError):
    pass


@dataclass(frozen=True)
class Job:
    id: str
    folder: str | None  # the allowed one that holds the video, or None for an upload
    file: str  # the video's path inside that
    submitted: str
    state: State = "queued"
    finished: str | None = None
    video: str | None = None  # its caption's id
    error: str | None = None  # why it failed, or why it has to wait
    delays: int = 0  # how often it was put back
    refusals: int = 0  # how often the model server failed it, and yet answered a trial request
    crashes: int = 0
    due_at: float = 0  # when it is due, in seconds since the epoch


class JobQueue:
    """Threads may share one. Only one process may have its file open."""

    def __init__(self, work: Path, limit: int) -> None:
        """It puts back the jobs that a killed server left running."""
        self.limit, self._path = limit, work / FILE
        self._lock, self._reserved = threading.RLock(), 0
        self._last_was_delayed = False  # whether the job that started last had been put back before
        self.has_news = threading.Event()  # set when a job is added
        with self._storage():
            self._connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            ((version,),) = self._connection.execute("PRAGMA user_version")
            check_format_version(version, FORMAT_VERSION, self._path)
            if version == 0:
                self._connection.executescript(SCHEMA)
        for job in self._select("WHERE state = 'running'"):
            if job.crashes + 1 < MOST_CRASHES:
                self._save(replace(job, state="queued", crashes=job.crashes + 1))
            else:
                cause = f"The server died {MOST_CRASHES} times while captioning it, perhaps for lack of memory."
                self.fail(job, cause)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def reserve(self) -> None:
        """Hold a place until `release`, so that an upload which has begun to arrive is sure of one."""
        with self._lock:
            if sum(map(self.count, UNFINISHED)) + self._reserved >= self.limit:
                raise QueueFullError(f"The queue is at its limit of {plural(self.limit, 'job')}. Try again later.")
            self._reserved += 1

    def release(self) -> None:
        with self._lock:
            self._reserved -= 1

    def add(self, folder: Path | None, file: str) -> Job:
        """Add a job, for which a place has been reserved."""
        job = Job(secrets.token_hex(8), str(folder) if folder else None, file, _now(), due_at=time.time())
        with self._storage():
            row = job.id, job.state, job.due_at, json.dumps(asdict(job))
            self._connection.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?)", row)
        self.has_news.set()
        return job

    def get(self, job_id: str) -> Job:
        found = self._select("WHERE id = ?", job_id)
        if not found:
            raise NotFoundError(f"There is no job {job_id!r:.80}.")
        return found[0]

    def count(self, state: State | None) -> int:
        with self._storage():
            condition, values = _in_state(state)
            return int(self._connection.execute(f"SELECT count(*) FROM jobs {condition}", values).fetchone()[0])

    def newest(self, state: State | None, offset: int, limit: int) -> list[Job]:
        condition, values = _in_state(state)
        return self._select(f"{condition} ORDER BY number DESC LIMIT ? OFFSET ?", *values, limit, offset)

    def cancel(self, job_id: str) -> Job:
        with self._lock:
            job = self.get(job_id)
            if job.state == "cancelled":
                return job
            if job.state != "queued":
                raise ConflictError(f"The job is {job.state}. Only one that is queued can be cancelled.")
            return self._save(replace(job, state="cancelled", error=None, finished=_now()))

    def start(self, most: int) -> list[Job]:
        """Mark the jobs that have been due for longest as running, and return them. They are all from one folder.

        So that videos which cause trouble hold back no others, a job that has been tried before runs alone, and two
        delayed jobs never run in a row while a new one waits.
        """
        with self._lock:
            # Only a delayed job waits, and not for longer if the clock is set back.
            is_waiting = "json_extract(job, '$.delays') AND due_at BETWEEN ? AND ?"
            now = time.time()
            order = "json_extract(job, '$.delays') > 0, due_at" if self._last_was_delayed else "due_at"
            clauses = f"WHERE state = 'queued' AND NOT ({is_waiting}) ORDER BY {order} LIMIT ?"
            jobs = self._select(clauses, now, now + LONGEST_PAUSE, most)
            batch = jobs[:1]
            if batch:
                self._last_was_delayed = batch[0].delays > 0
            if batch and _is_untried(batch[0]):
                batch = [job for job in jobs if _is_untried(job) and job.folder == jobs[0].folder]
            return [self._save(replace(job, state="running")) for job in batch]

    def finish(self, job: Job, video: str) -> None:
        self._save(replace(job, state="done", video=video, error=None, finished=_now()))

    def fail(self, job: Job, cause: str) -> None:
        self._save(replace(job, state="failed", error=cause, finished=_now()))

    def delay(self, job: Job, cause: str) -> None:
        """Put a job back, for twice as long as the last time."""
        due_at = time.time() + min(2 ** min(job.delays, 10), LONGEST_PAUSE)
        self._save(replace(job, state="queued", error=cause, delays=job.delays + 1, due_at=due_at))

    def put_back_running(self) -> None:
        for job in self._select("WHERE state = 'running'"):
            self._save(replace(job, state="queued"))

    def _select(self, clauses: str, *values: object) -> list[Job]:
        with self._storage():
            rows = self._connection.execute(f"SELECT job FROM jobs {clauses}", values).fetchall()
        return [Job(**json.loads(record)) for (record,) in rows]

    def _save(self, job: Job) -> Job:
        with self._storage():
            row = job.state, job.due_at, json.dumps(asdict(job)), job.id
            self._connection.execute("UPDATE jobs SET state = ?, due_at = ?, job = ? WHERE id = ?", row)
        return job

    @contextmanager
    def _storage(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            raise StorageError(f"Can't use {self._path}: {error}. Make room, or let it be written.") from error
        except sqlite3.DatabaseError as error:
            way_out = "Restore it, or delete it and submit the unfinished jobs again. The captions are kept."
            raise StorageError(f"Can't use {self._path}: {error}. {way_out}") from error


def _in_state(state: State | None) -> tuple[str, list[str]]:
    return ("WHERE state = ?", [state]) if state else ("", [])


def _is_untried(job: Job) -> bool:
    return not (job.delays or job.crashes)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
