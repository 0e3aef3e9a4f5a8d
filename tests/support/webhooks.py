"""A receiver of alerts, on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "made-up-secret"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(OSError, ValueError):  # the sender was killed
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = self.server.status(alert)
            self.server.posts.append(alert)
            if status < 300:
                self.server.accepted.append(alert | {"received_at": time.time()})
            self.send_response(status)
            self.send_header("Location", self.server.location)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    """Set its `status(alert)` to change how it answers. `posts` has every alert, `accepted` those that got a 2xx."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.accepted, server.status, server.location = [], [], lambda alert: 200, ""
        server.address = f"http://user:{SECRET}@127.0.0.1:{server.server_port}/hooks/{SECRET}?token={SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
