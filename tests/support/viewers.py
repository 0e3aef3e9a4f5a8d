"""A client for the viewer."""

import http.client
import json
from urllib.parse import quote, urlsplit

from videoprose.pipeline.outputs.caption_folder import CaptionFolder


class Client:
    def __init__(self, address):
        self.address = address

    def ask(self, path, body=None, **headers):
        place = urlsplit(self.address)
        connection = http.client.HTTPConnection(place.netloc)
        path += "?&"["?" in path] + place.query
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def json(self, path):
        return json.loads(self.ask(path).body)

    def own_headers(self):
        return {"Origin": f"http://{urlsplit(self.address).netloc}"}

    def correct(self, edit, headers=None, video="hall"):
        headers = self.own_headers() if headers is None else headers
        return self.ask(f"/api/corrections?video={quote(video)}", [edit], **headers)


def stored(folder, video="hall"):
    return [sentence[:3] for sentence in CaptionFolder(folder.out).captions()[video].timed_sentences]
