from contextlib import ExitStack, contextmanager

import pytest
from support.api_client import TOKEN, ApiClient
from support.chat_server import MODEL
from support.videos import write_video

from videoprose.pipeline import Captioner
from videoprose.pipeline.api import worker
from videoprose.pipeline.api.access import AllowedFolders
from videoprose.pipeline.api.app import application
from videoprose.pipeline.api.service import ServiceOptions, open_service
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer import server as http_server


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """The bytes of three different videos."""
    folder = tmp_path_factory.mktemp("clips")
    for number in range(3):
        write_video(folder / f"{number}.mp4", range(30 + number))
    return [path.read_bytes() for path in sorted(folder.iterdir())]


@pytest.fixture
def start_api(tmp_path, server, monkeypatch):
    """Starts the API with a mock of a served model. Jobs wait until the test calls the client's `work`."""
    monkeypatch.setattr(worker, "IDLE_SECONDS", 0)
    (tmp_path / "videos").mkdir(exist_ok=True)

    @contextmanager
    def start(max_upload_bytes=10**6, max_jobs=20, fixed_token=TOKEN, endpoint=server.flags[-1], **settings):
        settings = {
            "served.endpoint": endpoint,
            "served.retries": 0,
            "executor": "local",
        } | settings
        allowed = AllowedFolders([tmp_path / "videos"])
        options = ServiceOptions(tmp_path / "captions", allowed, max_upload_bytes, max_jobs)
        with ExitStack() as stack:
            captioner = stack.enter_context(Captioner(MODEL, settings))
            service = stack.enter_context(open_service(captioner, options, Config()))
            listener = stack.enter_context(http_server.listen("127.0.0.1", 0))
            stack.enter_context(http_server.running(application(service, fixed_token, "for-the-viewer"), listener))
            client = ApiClient(http_server.address_of(listener), fixed_token or "for-the-viewer")
            client.work, client.service = service.worker.work, service
            yield client

    return start


@pytest.fixture
def api(start_api):
    with start_api() as client:
        yield client
