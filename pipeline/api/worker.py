"""Captioning the queue's videos. A job fails only for its own video's fault, and waits out any other trouble."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from videoprose.common.errors import UserError, first_line
from videoprose.models.served import Key, ServedModel, ServedSettings, ServerDownError, is_rate_limit, is_temporary
from videoprose.pipeline.api.access import AllowedFolders
from videoprose.pipeline.api.jobs import Job, JobQueue, StorageError
from videoprose.pipeline.captioner import Captioner
from videoprose.pipeline.engine.console import status_log
from videoprose.pipeline.engine.runner import FolderBusyError
from videoprose.pipeline.live_folder import LiveFolder
from videoprose.pipeline.outputs.caption import Caption

IDLE_SECONDS = 0.5  # between looks for a delayed job that has become due
MOST_REFUSALS = 5  # tries of one video that the model server fails, while it answers a trial request


class JobWorker:
    """Use it on one thread, which should be the main one, where Ray can start."""

    def __init__(
        self, captioner: Captioner, out: Path, reset: bool, queue: JobQueue, uploads: Path, allowed: AllowedFolders
    ) -> None:
        self._captioner, self._out, self._reset = captioner, out, reset
        self._queue, self._uploads, self._allowed = queue, uploads, allowed
        self._opened = ExitStack()
        self._folder: LiveFolder | None = None
        self._served: ServedSettings | None = None
        self._batch_size = 1  # with a local model, more would only keep the first client waiting
        self.trouble: str | None = None  # why jobs are waiting

    def check(self) -> None:
        """Refuse a wrong model or setting now. A server that is down, or a folder that is busy, may yet recover."""
        try:
            self._open_folder()
        except (ServerDownError, FolderBusyError) as error:
            self._report(str(error))

    def close(self) -> None:
        self._queue.put_back_running()
        self._opened.close()

    def work(self) -> None:
        """Caption the next jobs, or wait a moment for some."""
        self._queue.has_news.clear()
        try:
            self._queue.put_back_running()  # any whose result could not be stored
            jobs = self._queue.start(self._batch_size)
            if jobs:
                self._run(jobs)
                return
        except StorageError as error:
            self._report(str(error))
        self._queue.has_news.wait(IDLE_SECONDS)

    def _open_folder(self) -> LiveFolder:
        if self._folder is None:
            self._folder = self._opened.enter_context(self._captioner.open_folder(self._out, self._reset))
            if self._folder.config.endpoint:
                self._served = ServedSettings(**self._folder.config.model_dump()["served"])
                self._batch_size = self._served.requests
        return self._folder

    def _run(self, started: Sequence[Job]) -> None:
        jobs = [job for job in started if self._is_still_allowed(job)]
        if not jobs:
            return
        root = Path(jobs[0].folder or self._uploads)
        try:
            captions = self._open_folder().add([root / job.file for job in jobs], root, retry_failed=True)
        except (UserError, OSError) as error:
            for job in jobs:
                self._delay(job, str(error))
        except Exception as error:  # a fault of ours, which must not end the server
            status_log.error("Captioning raised an error that it should not have.", exc_info=error)
            cause = f"videoprose failed on it, with {type(error).__name__}: {first_line(error)}"
            for job in jobs:
                if len(jobs) == 1:
                    self._fail(job, cause)
                else:  # each is tried alone next
                    self._queue.delay(job, "It is to be tried again, since a video in its batch caused an error.")
        else:
            self.trouble = None
            self._record(list(zip(jobs, captions, strict=True)))

    def _is_still_allowed(self, job: Job) -> bool:
        """Check a path again, and fail its job if need be. A link may have taken its place, or --allow changed."""
        if job.folder is None:
            return True
        try:
            self._allowed.find(f"{job.folder}/{job.file}")
        except UserError as error:
            self._fail(job, str(error))
            return False
        return True

    def _record(self, results: Sequence[tuple[Job, Caption]]) -> None:
        """End each job of a batch, or put it back if the model server may answer it later."""
        unanswered = []
        for job, caption in results:
            if caption.failure is None:
                self._queue.finish(job, caption.id)
            elif is_rate_limit(caption.failure):
                self._delay(job, _cause_for_client(caption.failure))
            elif is_temporary(caption.failure):
                unanswered.append((job, _cause_for_client(caption.failure)))
            else:
                self._fail(job, _cause_for_client(caption.failure))
        is_server_up = bool(unanswered) and self._is_server_answering()
        for job, cause in unanswered:
            if is_server_up:
                self._count_refusal(job, cause)
            else:
                self._delay(job, f"{cause} The model server fails a trial request too, so the job waits for it.")

    def _is_server_answering(self) -> bool:
        assert self._served
        with closing(ServedModel(self._served, Key.of(self._served))) as model:
            return model.is_answering()

    def _count_refusal(self, job: Job, cause: str) -> None:
        """Put back a job that a working server could not answer, or fail it if that keeps happening."""
        job = replace(job, refusals=job.refusals + 1)
        cause += " The model server answers a trial request, so this video may be the cause."
        if job.refusals < MOST_REFUSALS:
            self._queue.delay(job, f"{cause} That was try {job.refusals} of {MOST_REFUSALS}.")
        else:
            self._fail(job, f"{cause} It was tried {MOST_REFUSALS} times. See that server's log, and submit it again.")

    def _fail(self, job: Job, cause: str) -> None:
        status_log.warning("Job %s failed, for %r. %s", job.id, job.file, cause)
        self._queue.fail(job, cause)

    def _delay(self, job: Job, cause: str) -> None:
        self._report(cause)
        self._queue.delay(job, cause)

    def _report(self, trouble: str) -> None:
        if trouble != self.trouble:
            status_log.warning("Jobs are kept, and will be tried again. %s", trouble)
        self.trouble = trouble


def _cause_for_client(failure: str) -> str:
    """Turn a video's failure into a sentence. Its advice is for `caption`, whose --retry-failed a client can't give."""
    cause = failure.removesuffix("; try --retry-failed").replace("by the server", "by the model server")
    return "The file " + re.sub(r"(try|run with) --retry-failed", "submit it again", cause) + "."
