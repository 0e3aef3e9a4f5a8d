"""The viewer over HTTP, for whoever on this machine has its secret address."""

import json
import mimetypes
import re
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from videoprose.common.errors import UsageError, UserError, missing_extra

with missing_extra("view"):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.exceptions import HTTPException
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.requests import Request
    from starlette.responses import FileResponse, Response
    from starlette.routing import Route
    from starlette.types import ASGIApp, Receive, Scope, Send

from videoprose.pipeline.inputs.source import Source
from videoprose.pipeline.outputs.caption import PARAGRAPH, SENTENCES, Sentence
from videoprose.pipeline.outputs.direct_edits import ConflictError
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.viewer.session import MissingError, Session

HOST, USUAL_PORT = "127.0.0.1", 8765
LONGEST_SENTENCE = 100_000  # characters
PAGE_FILES = {"/": "viewer.html"} | {
    f"/{name}": name for name in ("viewer.css", "viewer.js", "common.js", "player.js", "editor.js")
}
HEADERS = [
    # Only the page's own script runs, and no other site may frame it or embed its videos.
    (
        "Content-Security-Policy",
        "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-cache"),
]


class PostedRow(BaseModel):
    text: str = Field(max_length=LONGEST_SENTENCE)
    start: FiniteFloat
    end: FiniteFloat
    checked: bool = False
    cells: tuple[tuple[str, str], ...] = ()
    rejected: bool = False
    key: str = Field("", pattern=rf"^([0-9a-f]{{8}}|{PARAGRAPH})?$")

    def sentence(self) -> Sentence:
        return Sentence(**dict(self))


class PostedChange(BaseModel):
    old: PostedRow | None = None
    new: PostedRow | None = None
    track: str = SENTENCES

    def change(self) -> Change:
        return Change(self.old.sentence() if self.old else None, self.new.sentence() if self.new else None, self.track)


class VideoFile(Response):
    """A video, in the ranges that a player asks for. Its source's copy is held until they are sent."""

    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name = source, name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = mimetypes.guess_type(self._name)[0] or ""
        with ExitStack() as stack:
            path = await run_in_threadpool(stack.enter_context, self._source.local_path(self._name))
            await FileResponse(path, media_type=kind if kind.startswith("video/") else "video/mp4")(
                scope, receive, send
            )


class SecretRequired:
    """In every address. A cookie would also go to any other server on this machine, whatever its port."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(parse_qsl(scope["query_string"].decode("latin-1"))).get("token", "")
        if secrets.compare_digest(given.encode(), self._token):
            await self._app(scope, receive, send)
        else:
            refusal = {"error": "Open the whole address that `pipeline view` printed. It is new at each start."}
            await _json(refusal, 403)(scope, receive, send)


def application(session: Session, token: str) -> Starlette:
    def page_file(request: Request) -> Response:
        path = Path(__file__).with_name(PAGE_FILES[request.scope["path"]])
        return Response(path.read_text("utf-8").replace("{token}", token), media_type=mimetypes.guess_type(path)[0])

    async def correct(request: Request) -> Response:
        if request.headers.get("origin") != f"http://{request.headers['host']}":
            raise HTTPException(403, "Edits are taken only from the viewer's own page. Reload it, and try again.")
        try:
            posted = TypeAdapter(list[PostedChange]).validate_python(json.loads(await request.body()))
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{'.'.join(map(str, problem['loc'][1:])) or 'The edit'}: {problem['msg']}.") from error
        except ValueError as error:
            raise UserError("The edits are not JSON.") from error
        changes = [each.change() for each in posted]
        return _json(await run_in_threadpool(session.correct, _text(request, "video"), changes))

    def piece(request: Request) -> Response:
        kind = _text(request, "kind")
        data = session.piece(_text(request, "video"), int(_number(request, "number")), kind)
        return Response(data, media_type=f"video/{kind}")

    def still(request: Request) -> Response:
        return Response(session.still(_text(request, "video"), _number(request, "time")), media_type="image/jpeg")

    def page(request: Request) -> int:
        return int(_number(request, "page"))

    def search(request: Request) -> Response:
        weak = _text(request, "weak") == "true"
        return _json(session.search(_text(request, "q"), page(request), weak, _text(request, "where")))

    routes = [
        *(Route(address, page_file) for address in PAGE_FILES),
        Route("/api/status", lambda _: _json(session.status())),
        Route("/api/videos", lambda request: _json(session.videos(page(request), _text(request, "q")))),
        Route("/api/doubts", lambda request: _json(session.least_confident(page(request)))),
        Route("/api/conflicts", lambda request: _json(session.conflicts(page(request)))),
        Route("/api/search", search),
        Route("/api/caption", lambda request: _json(session.caption(_text(request, "video")))),
        Route("/api/corrections", correct, methods=["POST"]),
        Route("/video", lambda request: VideoFile(*session.file(_text(request, "video")))),
        Route("/still", still),
        Route("/piece", piece),
    ]
    # A site that points its own name at 127.0.0.1 would otherwise count as the same origin.
    local_only = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    handlers: dict[Any, Any] = dict.fromkeys([UserError, HTTPException], _refusal)
    return Starlette(
        routes=routes, middleware=[local_only, Middleware(SecretRequired, token)], exception_handlers=handlers
    )


@contextmanager
def serving(session: Session, port: int | None = None) -> Iterator[str]:
    """Serve on another thread, and give the page's address."""
    token = secrets.token_urlsafe()
    with _listen(port) as listener:
        settings = uvicorn.Config(
            application(session, token), headers=HEADERS, log_level="error", lifespan="off", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise UsageError(f"Can't listen on port {port}: {error}. Choose another --port, or leave it out.") from error


def _text(request: Request, name: str) -> str:
    """Return a query parameter. An id may come from a file name that isn't UTF-8."""
    return dict(parse_qsl(request.scope["query_string"].decode("latin-1"), errors="surrogateescape")).get(name, "")


def _number(request: Request, name: str) -> float:
    text = _text(request, name) or "0"
    if not re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]*)?", text):
        raise UserError(f"{name} is {text!r}, but it should be a number.")
    return float(text)


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")  # in ASCII, which holds any id


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    status = 404 if isinstance(error, MissingError) else 409 if isinstance(error, ConflictError) else 400
    return _json({"error": str(error)}, status)
