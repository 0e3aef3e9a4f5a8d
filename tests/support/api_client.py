"""A client for `pipeline serve`."""

import http.client
import json
import re
from urllib.parse import quote, urlencode, urlsplit

from support.projects import wait_for

TOKEN = "a-made-up-token-for-tests"


class ApiClient:
    def __init__(self, address, token=TOKEN):
        self.address, self.token = address, token

    @classmethod
    def of_command(cls, root, token=None):
        """For a server whose output goes to stdout.txt. Without a `token`, it uses the one that was printed."""
        printed = wait_for(
            lambda: re.search(r"(?s)(http://[^/]+)/v1.*Token: +(\S+).*\n", (root / "stdout.txt").read_text())
        )
        return cls(printed[1], token or printed[2])

    def connect(self):
        return http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=120)

    def ask(self, method, path, body=None, headers=None, **query):
        """Return the response, with its `body` and, if that is JSON, its `json`."""
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        connection = self.connect()
        connection.request(method, f"{path}?{urlencode(query, doseq=True)}" if query else path, body, headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        if response.headers["Content-Type"] == "application/json" and response.body:
            response.json = json.loads(response.body)
        return response

    def get(self, path, **query):
        response = self.ask("GET", path, **query)
        assert response.status == 200, response.body
        return response.json

    def upload(self, data, **query):
        return self.ask("POST", "/v1/uploads", data, **query)

    def submit(self, path):
        return self.ask("POST", "/v1/jobs", {"path": str(path)})

    def job(self, accepted, wait=0):
        assert accepted.status == 202, accepted.body
        return self.get(accepted.headers["Location"], wait=wait)

    def video(self, name, **query):
        return self.get(f"/v1/videos/{quote(name, safe='')}", **query)
