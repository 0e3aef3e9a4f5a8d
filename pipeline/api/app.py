"""The API's application: its routes, the checks on every request, and the viewer beside it."""

import secrets
from functools import partial
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from videoprose.pipeline.api import caption_routes, correction_routes, job_routes
from videoprose.pipeline.api.errors import add_error_handlers, may_answer
from videoprose.pipeline.api.parameters import TheService
from videoprose.pipeline.api.service import Service
from videoprose.pipeline.queries.records import Record
from videoprose.pipeline.viewer import server

PREFIX, SCHEMA, UPLOADS = "/v1", "/openapi.json", "/v1/uploads"
MAX_JSON_BYTES = 1_000_000
DESCRIPTION = """\
Submit videos, follow their jobs, and read, search and correct their timed sentences.

Every request needs `Authorization: Bearer TOKEN`. Every error is `{"error": "the cause and the way out"}`.
"""

router = APIRouter(tags=["Server"])


class Status(Record):
    videos: int
    """How many are captioned."""
    queued: int
    """Jobs that are waiting."""
    running: int
    """Jobs that are being captioned."""
    trouble: str | None
    """Why the last job had to be put off, such as a model server that is down. null once a job has run."""
    max_jobs: int
    """The limit on jobs that are arriving, queued or running."""
    max_upload_bytes: int
    """The limit on one upload."""
    allowed_folders: list[str]
    """Where a submitted path may lie."""
    viewer: str
    """The path of the viewer's page on this server. It holds the viewer's own token, which is new at each start."""


@router.get("/status")
def get_status(service: TheService, request: Request) -> Status:
    """Get the state of the queue, and the server's limits."""
    return Status(
        videos=service.catalog.count(),
        queued=service.queue.count("queued"),
        running=service.queue.count("running"),
        trouble=service.worker.trouble,
        max_jobs=service.options.max_jobs,
        max_upload_bytes=service.options.max_upload_bytes,
        allowed_folders=[str(folder) for folder in service.options.allowed.folders],
        viewer=request.app.state.viewer,
    )


class BodyLimit:
    """Middleware that refuses a body as soon as it is known to be too large, by its header or by counting."""

    def __init__(self, app: ASGIApp, max_upload_bytes: int) -> None:
        self._app, self._max_upload_bytes = app, max_upload_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == UPLOADS:
            limit, way_out = self._max_upload_bytes, " Cut the video into parts, or submit it by path."
        else:
            limit, way_out = MAX_JSON_BYTES, ""
        too_large = HTTPException(413, f"The body is past the limit of {limit:,} bytes.{way_out}")
        received = 0

        def check_declared(request: Request) -> None:
            if int(request.headers.get("content-length", 0)) > limit:
                raise too_large

        async def counting_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        await server.Guard(self._app, check_declared)(scope, counting_receive, send)


def application(service: Service, fixed_token: str | None, viewer_token: str) -> ASGIApp:
    """Return the API, with the viewer at every other path.

    The viewer's token travels in addresses, which browsers and proxies keep, so it is never the fixed one. Without a
    fixed token the API takes the viewer's, and both answer only under a loopback name.
    """
    api = _api(service, fixed_token or viewer_token, is_local_only=fixed_token is None)
    api.state.viewer = f"/?token={viewer_token}"
    viewer = server.application(service.session, viewer_token, is_local_only=fixed_token is None)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        is_for_api = scope["path"] in (SCHEMA, PREFIX) or scope["path"].startswith(f"{PREFIX}/")
        await (api if is_for_api else viewer)(scope, receive, send)

    return dispatch


def _api(service: Service, token: str, is_local_only: bool) -> FastAPI:
    api = FastAPI(
        title="videoprose",
        version=version("videoprose"),
        description=DESCRIPTION,
        openapi_url=SCHEMA,
        docs_url=None,  # both pages would load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # By default it reports requests and errors to any OpenTelemetry exporter that the environment sets up.
        telemetry={
            "tracing": False,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
    )
    api.state.service = service
    # This only puts the token in the schema. The guard below checks it, before any of a body is read.
    in_schema = Depends(HTTPBearer(scheme_name="token", auto_error=False))
    for routes in (job_routes.router, caption_routes.router, correction_routes.router, router):
        api.include_router(routes, prefix=PREFIX, dependencies=[in_schema], responses=may_answer(400, 401, 422))
    add_error_handlers(api)
    api.add_middleware(BodyLimit, service.options.max_upload_bytes)
    api.add_middleware(server.Guard, partial(_check_bearer_token, token))
    if is_local_only:
        api.add_middleware(server.Guard, server.check_host)
    return api


def _check_bearer_token(token: str, request: Request) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), token.encode()):
        message = "Send the server's token in a header: Authorization: Bearer TOKEN."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
