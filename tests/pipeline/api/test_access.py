"""Who may use `pipeline serve`, and what its schema promises."""

import os
import re
import sys

import pytest
from support.api_client import TOKEN
from support.projects import pipeline

from videoprose.pipeline.api.access import read_fixed_token


def operations(schema):
    return [
        (method.upper(), path, each) for path, methods in schema["paths"].items() for method, each in methods.items()
    ]


def test_every_route_needs_the_token_in_its_header(api):
    routes = [("GET", "/openapi.json"), ("GET", "/v1/unknown")]
    routes += [(method, re.sub(r"{\w+}", "x", path)) for method, path, _ in operations(api.get("/openapi.json"))]
    assert len(routes) > 12
    for header in ("", "Bearer", "Bearer guess", "Bearer é", f"Basic {TOKEN}", "Bearer for-the-viewer"):
        for method, path in routes:
            response = api.ask(method, path, headers={"Authorization": header}, token=TOKEN)
            assert (response.status, response.headers["WWW-Authenticate"], [*response.json]) == (
                401,
                "Bearer",
                ["error"],
            )


def test_the_viewer_has_a_token_of_its_own_so_that_the_fixed_one_enters_no_address(api):
    page = api.ask("GET", api.get("/v1/status")["viewer"], headers={"Host": "cameras.example"})
    assert (page.status, TOKEN.encode() in page.body) == (200, False)
    assert api.ask("GET", "/", token=TOKEN).status == 403


def test_without_a_fixed_token_it_answers_only_under_a_loopback_name(start_api):
    with start_api(fixed_token=None) as api:
        for path in ("/v1/status", "/?token=for-the-viewer"):
            hosts = ("localhost:1", "[::1]:1", "rebound.example", "127.0.0.1.example")
            assert [api.ask("GET", path, headers={"Host": host}).status for host in hosts] == [200, 200, 400, 400]


def test_every_error_has_one_shape(api, monkeypatch):
    monkeypatch.setattr(api.service.queue, "count", None)
    responses = [
        api.ask("POST", "/v1/jobs", b"\xff", {"Content-Type": "application/json"}),
        api.ask("GET", "/v1/search", where="colour=red"),
        api.ask("GET", "/v1/unknown"),
        api.ask("GET", "/v1/videos/absent"),
        api.ask("PUT", "/v1/jobs"),
        api.ask("POST", "/v1/jobs", {"file": "a.mp4"}),
        api.ask("GET", "/v1/videos", limit=0),
        api.ask("GET", "/v1/status"),
    ]
    assert [each.status for each in responses] == [400, 400, 404, 404, 405, 422, 422, 500]
    assert all([*each.json] == ["error"] and isinstance(each.json["error"], str) for each in responses)
    assert responses[4].headers["Allow"] == "GET, POST"


def test_the_schema_describes_everything_and_nothing_comes_from_elsewhere(api):
    response = api.ask("GET", "/openapi.json")
    assert not re.search(rb"https?://", response.body)
    for name, model in response.json["components"]["schemas"].items():
        for field, described in model["properties"].items():
            assert described.get("description"), (name, field)
            assert described.keys() & {"type", "anyOf", "$ref"}, (name, field)
    for _, path, operation in operations(response.json):
        assert (bool(operation["description"]), operation["security"]) == (True, [{"token": []}]), path
        assert all(each["description"] for each in operation.get("parameters", ())), path
    assert {api.ask("GET", path, token="for-the-viewer").status for path in ("/docs", "/redoc")} == {404}


def test_no_request_is_reported_to_opentelemetry(start_api, monkeypatch):
    from opentelemetry import trace

    spans = []

    class Provider(trace.TracerProvider):
        def get_tracer(self, *names, **_):
            spans.append(names)
            return trace.NoOpTracer()

    monkeypatch.setattr(trace, "_TRACER_PROVIDER", Provider())
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    with start_api() as api:
        api.get("/v1/status")
    assert spans == []


@pytest.mark.parametrize(
    ("flags", "token", "message"),
    [
        (["--host", "0.0.0.0"], "", "needs a fixed token"),
        (["--host", ""], " ", "needs a fixed token"),
        ([], "hunter2", "at least 16"),
        (["--allow", "absent"], "", "not a folder"),
        (["--max-upload", "nan"], "", "above 0"),
    ],
)
def test_an_unsafe_or_wrong_start_is_refused_before_anything_is_written(flags, token, message, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDEOPROSE_TOKEN", token)
    result = pipeline("serve", *flags, cwd=tmp_path)
    assert (result.status, message in result.err, "hunter2" in result.err) == (2, True, False)
    assert not any(tmp_path.iterdir())


def test_a_token_is_read_as_an_editor_saves_it_and_no_child_inherits_it(tmp_path, monkeypatch):
    monkeypatch.setenv("VIDEOPROSE_TOKEN", "another-long-made-up-token")
    (tmp_path / "token.txt").write_text(f"{TOKEN}\r\n", "utf-8-sig")
    assert (read_fixed_token(tmp_path / "token.txt"), "VIDEOPROSE_TOKEN" in os.environ) == (TOKEN, False)


@pytest.mark.parametrize(("command", "package"), [("serve", "fastapi"), ("mcp", "mcp")])
def test_a_missing_extra_is_named(command, package, tmp_path, monkeypatch):
    for name in list(sys.modules):
        if name.startswith((f"{package}.", "videoprose.pipeline.api.app", "videoprose.pipeline.assistant.server")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    assert f'pip install ".[{command}]"' in pipeline(command, cwd=tmp_path).err
