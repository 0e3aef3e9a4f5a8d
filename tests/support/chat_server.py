"""A mock of an OpenAI-compatible server, on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY, MODEL = "sk-made-up-key", "maker/seer"


def said(text, ending="stop", **message):
    choice = {"index": 0, "finish_reason": ending, "message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}, {}


def refused(status, message, headers=None, **error):
    return status, {"error": {"message": message, **error}}, headers or {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        problem = self._wrong_key() or (body["model"] != MODEL and refused(404, "no such model"))
        if problem:
            return self._send(problem)
        if body["messages"][0]["content"][-1]["text"] == "Say OK.":
            server.probes.append(body)
            return self._send(server.probed(body))
        with server.lock:
            server.requests.append((time.monotonic(), body))
            number, server.in_flight = len(server.requests), server.in_flight + 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        reply = server.answer(number, body)
        with server.lock:
            server.in_flight -= 1
        self._send(reply)

    def _wrong_key(self):
        self.server.headers.append(str(self.headers))
        given = self.headers["Authorization"]
        return self.server.wants_key and given != f"Bearer {KEY}" and refused(401, f"wrong key: {given}")

    def _send(self, reply):
        status, document, headers = reply
        data = json.dumps(document).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def chat_server(wants_key=True):
    """Set its `answer(number, body)` to change what it says, and `probed(body)` for the first trial."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.lock, server.in_flight, server.most_in_flight = [], threading.Lock(), 0, 0
        server.wants_key, server.headers = wants_key, []
        server.answer = lambda number, body: said(f"Sure! Thing {number} happens. And more.")
        server.probes, server.probed = [], lambda body: said("OK")
        server.flags = ("--model", MODEL, "--endpoint", f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
