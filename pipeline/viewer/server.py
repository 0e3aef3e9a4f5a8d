"""The viewer over HTTP, for whoever on this machine has its secret address."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl

from videoprose.common.errors import UsageError, UserError, missing_extra

with missing_extra("view"):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.datastructures import Headers
    from starlette.exceptions import HTTPException
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.types import ASGIApp, Receive, Scope, Send

from videoprose.pipeline.viewer.routes import json_response, page_routes, refusal
from videoprose.pipeline.viewer.session import Session

HOST, USUAL_PORT = "127.0.0.1", 8765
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


class SecretRequired:
    """In every address. A cookie would also go to any other server on this machine, whatever its port."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(parse_qsl(scope["query_string"].decode("latin-1"))).get("token", "")
        if secrets.compare_digest(given.encode(), self._token):
            await self._app(scope, receive, send)
        else:
            message = {"error": "Open the whole address that `pipeline view` printed. It is new at each start."}
            await json_response(message, 403)(scope, receive, send)


class SameOriginWrites:
    """Refuse a request that could change something, unless the viewer's own page sent it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if scope["method"] in ("GET", "HEAD") or headers.get("origin") == f"http://{headers['host']}":
            await self._app(scope, receive, send)
        else:
            message = {"error": "Edits are taken only from the viewer's own page. Reload it, and try again."}
            await json_response(message, 403)(scope, receive, send)


def application(session: Session, token: str) -> Starlette:
    # A site that points its own name at 127.0.0.1 would otherwise count as the same origin.
    local_only = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    handlers: dict[Any, Any] = dict.fromkeys([UserError, HTTPException], refusal)
    guards = [local_only, Middleware(SecretRequired, token), Middleware(SameOriginWrites)]
    return Starlette(routes=page_routes(session, token), middleware=guards, exception_handlers=handlers)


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
