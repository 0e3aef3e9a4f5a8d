"""What the viewer's page asks for: its own files, the folder's captions, and the videos."""

import json
import mimetypes
import re
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from videoprose.common.errors import UserError, missing_extra

with missing_extra("view"):
    from starlette.concurrency import run_in_threadpool
    from starlette.exceptions import HTTPException
    from starlette.requests import Request
    from starlette.responses import FileResponse, Response
    from starlette.routing import Route
    from starlette.types import Receive, Scope, Send

from videoprose.pipeline.inputs.source import Source
from videoprose.pipeline.outputs.caption import PARAGRAPH, SENTENCES, Sentence
from videoprose.pipeline.outputs.direct_edits import ConflictError
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.viewer.session import MissingError, Session

LONGEST_SENTENCE = 100_000  # characters
PAGE_FILES = {"/": "viewer.html"} | {
    f"/{name}": name for name in ("viewer.css", "viewer.js", "common.js", "player.js", "editor.js")
}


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


def page_routes(session: Session, token: str) -> list[Route]:
    """Return the page's routes. The server checks each request's token, host and origin before it reaches one."""

    def page_file(request: Request) -> Response:
        path = Path(__file__).with_name(PAGE_FILES[request.scope["path"]])
        return Response(path.read_text("utf-8").replace("{token}", token), media_type=mimetypes.guess_type(path)[0])

    async def correct(request: Request) -> Response:
        try:
            posted = TypeAdapter(list[PostedChange]).validate_python(json.loads(await request.body()))
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{'.'.join(map(str, problem['loc'][1:])) or 'The edit'}: {problem['msg']}.") from error
        except ValueError as error:
            raise UserError("The edits are not JSON.") from error
        changes = [each.change() for each in posted]
        return json_response(await run_in_threadpool(session.correct, _text(request, "video"), changes))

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
        return json_response(session.search(_text(request, "q"), page(request), weak, _text(request, "where")))

    return [
        *(Route(address, page_file) for address in PAGE_FILES),
        Route("/api/status", lambda _: json_response(session.status())),
        Route("/api/videos", lambda request: json_response(session.videos(page(request), _text(request, "q")))),
        Route("/api/doubts", lambda request: json_response(session.least_confident(page(request)))),
        Route("/api/conflicts", lambda request: json_response(session.conflicts(page(request)))),
        Route("/api/search", search),
        Route("/api/caption", lambda request: json_response(session.caption(_text(request, "video")))),
        Route("/api/corrections", correct, methods=["POST"]),
        Route("/video", lambda request: VideoFile(*session.file(_text(request, "video")))),
        Route("/still", still),
        Route("/piece", piece),
    ]


def _text(request: Request, name: str) -> str:
    """Return a query parameter. An id may come from a file name that isn't UTF-8."""
    return dict(parse_qsl(request.scope["query_string"].decode("latin-1"), errors="surrogateescape")).get(name, "")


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
