"""Submitting videos, and following their jobs."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Annotated

import anyio
from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from videoprose.common.errors import UserError
from videoprose.pipeline.api import jobs
from videoprose.pipeline.api.errors import may_answer
from videoprose.pipeline.api.parameters import LONGEST_TEXT, Body, Limit, Offset, TheService
from videoprose.pipeline.api.uploads import IncomingFile
from videoprose.pipeline.queries.records import Page, Record, next_offset

STALL_SECONDS = 60  # without a byte, after which an upload gives up its place in the queue
WRITE_BYTES = 1 << 20
LONGEST_WAIT, POLL_SECONDS = 60, 0.2
VIDEO_BODY = {
    "required": True,
    "description": "The video's bytes, and not a form.",
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary", "minLength": 1}}},
}

router = APIRouter(tags=["Jobs"])
JobId = Annotated[str, Path(max_length=LONGEST_TEXT, description="The job's `id`.")]


class Job(Record):
    """One video to caption. It is kept through restarts."""

    id: str
    """Its name in `/v1/jobs/{id}`."""
    state: jobs.State
    """It ends as `done`, `failed` or `cancelled`."""
    file: str
    """The video's path inside its allowed folder, or the name that its upload was stored under."""
    video: str | None
    """The id of its caption, for `/v1/videos/{video}`, once it is done."""
    error: str | None
    """Why it failed. For an unfinished job, why its last try had to be put off, such as a model server that is down."""
    next_try: datetime | None
    """For a queued job that was put off, the earliest time at which it is tried again."""
    submitted: datetime
    """When it was accepted."""
    finished: datetime | None
    """When it ended."""

    @classmethod
    def of(cls, job: jobs.Job) -> "Job":
        next_try = datetime.fromtimestamp(job.due_at, UTC) if job.state == "queued" and job.delays else None
        return cls.model_validate({**vars(job), "next_try": next_try})


class JobPage(Page):
    jobs: list[Job]
    """The newest first."""


class PathToCaption(Body):
    path: str = Field(min_length=1, max_length=LONGEST_TEXT, pattern=r"^[^\x00]+$", examples=["door/clip.mp4"])
    """A video on the server: its path inside an allowed folder, or its absolute path."""


@router.post(
    "/uploads",
    status_code=202,
    responses=may_answer(408, 413, 415, 429, 507),
    openapi_extra={"requestBody": VIDEO_BODY},
)
async def upload_video(
    service: TheService,
    request: Request,
    response: Response,
    name: Annotated[
        str, Query(max_length=LONGEST_TEXT, description="The file's name, which gives its id and may give its time.")
    ] = "video.mp4",
    camera: Annotated[
        str, Query(max_length=100, description="A subfolder to keep it in, which starts its id and names its camera.")
    ] = "",
) -> Job:
    """Upload a video, and queue it. Both are on the disk when this answers.

    The same bytes under the same name are the same video, so an upload can safely be repeated.
    """
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the video's bytes as the body, and not in a form. With curl, use -T FILE.")
    async with _place_in(service.queue):
        with service.uploads.receiving(int(request.headers.get("content-length", 0))) as incoming:
            await _receive(request, incoming)
            file = await run_in_threadpool(service.uploads.keep, incoming, name, camera)
        return _accepted(await run_in_threadpool(service.queue.add, None, file), response)


@router.post("/jobs", status_code=202, responses=may_answer(403, 404, 413, 429, 507))
async def submit_path(service: TheService, body: PathToCaption, response: Response) -> Job:
    """Queue a video that is in a folder which the operator allowed. The job is on the disk when this answers."""
    file = await run_in_threadpool(service.options.allowed.find, body.path)
    async with _place_in(service.queue):
        return _accepted(await run_in_threadpool(service.queue.add, file.folder, file.name), response)


@router.get("/jobs")
def list_jobs(
    service: TheService,
    state: Annotated[jobs.State | None, Query(description="Only those in this state.")] = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> JobPage:
    """List the jobs."""
    total, page = service.queue.count(state), service.queue.newest(state, offset, limit)
    return JobPage(total=total, next_offset=next_offset(total, offset, limit), jobs=list(map(Job.of, page)))


@router.get("/jobs/{id}", responses=may_answer(404))
async def get_job(
    service: TheService,
    id: JobId,
    wait: Annotated[int, Query(ge=0, le=LONGEST_WAIT, description="The most seconds to wait for it to end.")] = 0,
) -> Job:
    """Get a job, at once or when it has ended."""
    deadline = time.monotonic() + wait
    while True:
        job = await run_in_threadpool(service.queue.get, id)
        if job.state not in jobs.UNFINISHED or time.monotonic() >= deadline:
            return Job.of(job)
        await anyio.sleep(POLL_SECONDS)


@router.post("/jobs/{id}/cancel", responses=may_answer(404, 409, 507))
def cancel_job(service: TheService, id: JobId) -> Job:
    """Cancel a job that is queued. One that is running, done or failed gets a 409."""
    return Job.of(service.queue.cancel(id))


@asynccontextmanager
async def _place_in(queue: jobs.JobQueue) -> AsyncIterator[None]:
    await run_in_threadpool(queue.reserve)
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await run_in_threadpool(queue.release)


async def _receive(request: Request, incoming: IncomingFile) -> None:
    """Write a request's body to the file as it arrives."""
    chunks, pending = request.stream(), bytearray()
    while True:
        try:
            with anyio.fail_after(STALL_SECONDS):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise HTTPException(408, f"Nothing arrived for {STALL_SECONDS} s. Upload the video again.") from None
        pending += chunk or b""
        if chunk is None or len(pending) >= WRITE_BYTES:
            await run_in_threadpool(incoming.write, bytes(pending))
            pending.clear()
        if chunk is None:
            break
    if not incoming.size:
        raise UserError("The body is empty. Send the video's bytes. With curl, use -T FILE.")


def _accepted(job: jobs.Job, response: Response) -> Job:
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return Job.of(job)
