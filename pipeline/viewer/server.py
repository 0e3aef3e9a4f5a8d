"""The viewer over HTTP, for whoever has its secret address: listening, and the checks on every request."""

import ipaddress
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from videoprose.common.errors import UsageError, UserError, missing_extra

with missing_extra("view"):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.middleware import Middleware
    from starlette.requests import Request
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


class Guard:
    """Middleware that passes a request on unless `check` raises an HTTPException for it."""

    def __init__(self, app: ASGIApp, check: Callable[[Request], None]) -> None:
        self._app, self._check = app, check

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._check(Request(scope))
        except HTTPException as error:
            response = json_response({"error": error.detail}, error.status_code)
            response.headers.update(error.headers or {})
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def application(session: Session, token: str, is_local_only: bool = True) -> Starlette:
    """Return the viewer's page and its routes, behind their guards."""
    guards = [Middleware(Guard, partial(_check_token_in_address, token)), Middleware(Guard, _check_origin)]
    if is_local_only:
        guards.insert(0, Middleware(Guard, check_host))
    handlers: dict[Any, Any] = dict.fromkeys([UserError, HTTPException], refusal)
    return Starlette(routes=page_routes(session, token), middleware=guards, exception_handlers=handlers)


@contextmanager
def serving(session: Session, port: int | None = None) -> Iterator[str]:
    """Serve the viewer on another thread, and give the page's address. Without a `port`, any free one will do."""
    token = secrets.token_urlsafe()
    try:
        listener = listen(HOST, USUAL_PORT if port is None else port)
    except UsageError:
        if port is not None:
            raise
        listener = listen(HOST, 0)
    with listener, running(application(session, token), listener):
        yield f"{address_of(listener)}/?token={token}"


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        other = "--port" if host == HOST else "--port or --host"
        raise UsageError(f"Can't listen on port {port} of {host}: {error}. Choose another {other}.") from error
    # Or each answer on a connection that is kept open would wait 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Answer requests on another thread. They are not logged, since an address may hold a token."""
    settings = uvicorn.Config(
        app, headers=HEADERS, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_host(request: Request) -> None:
    """Refuse any name but this machine's. A site that points its own name here would count as the same origin."""
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name):
        raise HTTPException(400, f"This server answers only as {HOST} or localhost.")


def _check_token_in_address(token: str, request: Request) -> None:
    """Require the token in every address. A cookie would also go to any other server on this machine."""
    given = dict(parse_qsl(request.scope["query_string"].decode("latin-1"))).get("token", "")
    if not secrets.compare_digest(given.encode(), token.encode()):
        raise HTTPException(403, "Open the viewer's whole address, with its token. It is new at each start.")


def _check_origin(request: Request) -> None:
    """Refuse a request that could change something, unless the viewer's own page sent it."""
    host = request.headers.get("host")
    is_own = request.headers.get("origin") in (f"http://{host}", f"https://{host}")  # a proxy may add TLS
    if not (request.method in ("GET", "HEAD") or is_own):
        raise HTTPException(403, "Edits are taken only from the viewer's own page. Reload it, and try again.")
