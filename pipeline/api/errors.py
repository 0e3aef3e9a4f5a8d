"""The one shape of every error, and the status of each kind."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.routing import Match

from videoprose.common.errors import UserError
from videoprose.pipeline.api.access import ForbiddenError
from videoprose.pipeline.api.jobs import QueueFullError, StorageError
from videoprose.pipeline.api.uploads import DiskFullError
from videoprose.pipeline.outputs.direct_edits import ConflictError
from videoprose.pipeline.queries.records import Record
from videoprose.pipeline.queries.videos import NotFoundError

RETRY_AFTER_SECONDS = 5
METHODS = ("GET", "POST", "PATCH", "DELETE")
STATUSES: dict[type[Exception], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    QueueFullError: 429,
    DiskFullError: 507,
    StorageError: 507,
}
MEANINGS = {
    400: "The request fits the schema, but not this folder or this video; or it can't be parsed.",
    401: "The token is missing or wrong.",
    403: "The path is outside the allowed folders, or is a URL.",
    404: "There is no such thing.",
    408: "The upload stalled.",
    409: "The sentence has changed since you read it, or the job is no longer queued.",
    413: "The body is past its limit.",
    415: "The body is a form, and not the video's own bytes.",
    422: "The request doesn't fit the schema.",
    429: "The queue is full.",
    507: "The server can't store it.",
}


class Error(Record):
    error: str
    """The cause and the way out, for a person to read."""


def may_answer(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's errors for the schema."""
    described: dict[int | str, dict[str, Any]] = {
        status: {"model": Error, "description": MEANINGS[status]} for status in statuses
    }
    if 429 in described:
        wait = {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}
        described[429]["headers"] = {"Retry-After": wait}
    return described


def add_error_handlers(app: FastAPI) -> None:
    for kind in (UserError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, message = 422, " ".join(map(_describe, error.errors()[:3]))
    elif isinstance(error, UserError):
        status, message = STATUSES.get(type(error), 400), str(error)
    elif isinstance(error, ClientDisconnect):
        status, message = 400, "The connection was closed before the whole body had arrived."
    else:
        status, message = 500, "The server failed. Its log has the cause."
    if status == 429:
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    if status == 405:
        headers["Allow"] = ", ".join(method for method in METHODS if _has_route(request, method))
    return JSONResponse(Error(error=message).model_dump(), status, headers)


def _describe(problem: dict[str, Any]) -> str:
    place = ".".join(map(str, problem["loc"]))
    message = f"{place:.200}: {problem['msg']}."
    if problem["loc"] == ("body",):
        return f"{message} Send a JSON object, with Content-Type: application/json."
    return message


def _has_route(request: Request, method: str) -> bool:
    """Whether any route takes this method at the request's path. Starlette names only the first route's."""
    scope = {"type": "http", "path": request.scope["path"], "method": method, "headers": []}
    return any(route.matches(dict(scope))[0] == Match.FULL for route in request.app.routes)
