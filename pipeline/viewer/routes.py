"""What the viewer's page asks for: its own files, the folder's captions, and the videos."""

import json
import mimetypes
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qsl, quote

from pydantic import Base64Bytes, BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from videoprose.common.errors import UserError, missing_extra

with missing_extra("view"):
    from starlette.concurrency import run_in_threadpool
    from starlette.exceptions import HTTPException
    from starlette.requests import Request
    from starlette.responses import FileResponse, Response
    from starlette.routing import Route
    from starlette.types import Receive, Scope, Send

from videoprose.models.objects.zones import Zone
from videoprose.pipeline.inputs.source import Source
from videoprose.pipeline.outputs.caption import PARAGRAPH, SENTENCES, Sentence
from videoprose.pipeline.outputs.direct_edits import ConflictError
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.viewer.session import MissingError, Session
from videoprose.pipeline.viewer.zones import ZoneChange

LONGEST_SENTENCE = 100_000  # characters
LONGEST_BODY = 20_000_000  # bytes
PAGE_FOLDER = Path(__file__).with_name("page")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# How one of the page's files names another: in an import, or in a tag's src or href.
OWN_FILE = re.compile(r'(\bfrom |\bsrc=|\bhref=)"(\.\.?/[\w./-]+)"')

Posted = TypeVar("Posted")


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


class PostedZone(BaseModel):
    name: str
    corners: list[tuple[FiniteFloat, FiniteFloat]]

    def zone(self) -> Zone:
        return Zone(" ".join(self.name.split()), self.corners)


class PostedZoneChange(BaseModel):
    old: PostedZone | None = None
    new: PostedZone | None = None

    def change(self) -> ZoneChange:
        return ZoneChange(self.old.zone() if self.old else None, self.new.zone() if self.new else None)


class PostedPicture(BaseModel):
    picture: Base64Bytes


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


def page_routes(session: Session, token: str) -> list[Route]:
    """Return the page's routes. The server checks each request's token, host and origin before it reaches one."""

    page_files = {path.relative_to(PAGE_FOLDER).as_posix(): path for path in PAGE_FOLDER.rglob("*")}

    def page_file(request: Request) -> Response:
        """Serve one of the page's files. The token is added wherever it names another, since each request needs it."""
        path = page_files.get(request.path_params.get("name", "index.html"))
        if path is None or path.suffix not in MEDIA_TYPES:
            raise HTTPException(404, "The page has no such file.")
        text = OWN_FILE.sub(rf'\1"\2?token={quote(token, safe="")}"', path.read_text("utf-8"))
        return Response(text, media_type=MEDIA_TYPES[path.suffix])

    async def correct(request: Request) -> Response:
        changes = [each.change() for each in await _posted(request, list[PostedChange])]
        return json_response(await run_in_threadpool(session.correct, _text(request, "video"), changes))

    async def change_zones(request: Request) -> Response:
        changes = [each.change() for each in await _posted(request, list[PostedZoneChange])]
        return json_response(await run_in_threadpool(session.change_zones, _text(request, "video"), changes))

    async def search(request: Request) -> Response:
        picture = (await _posted(request, PostedPicture)).picture if request.method == "POST" else None
        where = [each for each in _texts(request, "where") if each.strip()]
        terms = _text(request, "q"), where, _text(request, "weak") == "true", picture
        return json_response(await run_in_threadpool(session.search, _page(request), *terms))

    def videos(request: Request) -> Response:
        return json_response(session.lists.videos(_page(request), _text(request, "q")))

    def day(request: Request) -> Response:
        hour = int(_number(request, "hour")) if _text(request, "hour") else -1
        return json_response(session.lists.day(_page(request), _text(request, "day"), hour if hour >= 0 else None))

    def piece(request: Request) -> Response:
        kind = _text(request, "kind")
        data = session.piece(_text(request, "video"), int(_number(request, "number")), kind)
        return Response(data, media_type=f"video/{kind}")

    def still(request: Request) -> Response:
        return Response(session.still(_text(request, "video"), _number(request, "time")), media_type="image/jpeg")

    return [
        Route("/", page_file),
        Route("/page/{name:path}", page_file),
        Route("/api/status", lambda _: json_response(session.status())),
        Route("/api/videos", videos),
        Route("/api/doubts", lambda request: json_response(session.lists.least_confident(_page(request)))),
        Route("/api/conflicts", lambda request: json_response(session.lists.conflicts(_page(request)))),
        Route("/api/days", day),
        Route("/api/search", search, methods=["GET", "POST"]),
        Route("/api/caption", lambda request: json_response(session.caption(_text(request, "video")))),
        Route("/api/corrections", correct, methods=["POST"]),
        Route("/api/zones", change_zones, methods=["POST"]),
        Route("/video", lambda request: VideoFile(*session.file(_text(request, "video")))),
        Route("/still", still),
        Route("/piece", piece),
    ]


async def _posted(request: Request, kind: type[Posted]) -> Posted:
    """Read a request's body as JSON of this type."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LONGEST_BODY:
            raise HTTPException(413, f"The request is larger than the limit of {LONGEST_BODY // 10**6} MB.")
    try:
        return TypeAdapter(kind).validate_python(json.loads(body))
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(part for part in problem["loc"] if isinstance(part, str))
        raise UserError(f"{field or 'The request'}: {problem['msg']}.") from error
    except ValueError as error:
        raise UserError("The request is not JSON.") from error


def _texts(request: Request, name: str) -> list[str]:
    """Return a query parameter's values. An id may come from a file name that isn't UTF-8."""
    pairs = parse_qsl(request.scope["query_string"].decode("latin-1"), errors="surrogateescape")
    return [value for key, value in pairs if key == name]


def _text(request: Request, name: str) -> str:
    values = _texts(request, name)
    return values[-1] if values else ""


def _page(request: Request) -> int:
    return int(_number(request, "page"))


def _number(request: Request, name: str) -> float:
    text = _text(request, name) or "0"
    if not re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]*)?", text):
        raise UserError(f"{name} is {text!r}, but it should be a number.")
    return float(text)


def json_response(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")  # in ASCII, which holds any id


def refusal(_: Request, error: Exception) -> Response:
    """Turn an error that a route raised into the JSON that the page shows."""
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code)
    status = 404 if isinstance(error, MissingError) else 409 if isinstance(error, ConflictError) else 400
    return json_response({"error": str(error)}, status)
