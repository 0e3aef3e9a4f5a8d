"""The viewer in real browsers. The tests share each browser and one server, and each has its own copy of the folder."""

import shutil
from contextlib import ExitStack
from functools import cache

import pytest
from support.archives import Captioned
from support.browser import offline_chromium, offline_firefox, set_screen
from support.review_folder import SessionSwitch, make_review_folder
from support.viewer_page import Page
from support.viewers import Client

from videoprose.pipeline.search import FLOORS
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.server import serving
from videoprose.pipeline.viewer.session import Session

SIZES = ("1366x650", "390x720", "844x390")
# Every test runs at each size in Chromium, and at the first in Firefox. One of the layout runs at each in both.
SCREENS = (*(f"chromium-{size}" for size in SIZES), f"firefox-{SIZES[0]}")
EVERY_SCREEN = (*SCREENS, *(f"firefox-{size}" for size in SIZES[1:]))


def pytest_generate_tests(metafunc):
    if "screen" in metafunc.fixturenames:
        metafunc.parametrize("screen", EVERY_SCREEN if metafunc.definition.path.stem == "test_layout" else SCREENS)


@pytest.fixture(scope="package")
def browsers():
    """Starts a browser, by its name, the first time that a test needs it."""
    starters = {"chromium": lambda: offline_chromium(loopback=True), "firefox": offline_firefox}
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(starters[name]()))


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    return make_review_folder(tmp_path_factory.mktemp("review"))


@pytest.fixture(scope="package")
def shared_server():
    switch = SessionSwitch()
    with serving(switch, 0) as address:
        yield switch, address


@pytest.fixture
def folder(original, tmp_path):
    return Captioned(shutil.copytree(original.root, tmp_path / "project"))


@pytest.fixture
def server(shared_server, folder, monkeypatch):
    switch, _ = shared_server
    session = Session(SearchIndex(folder.out), Config())
    monkeypatch.setitem(FLOORS, session.index.model, 0.5)
    switch.use(session)
    yield switch
    switch.use(None)
    session.close()


@pytest.fixture
def other_tab(shared_server, server):
    return Client(shared_server[1])


@pytest.fixture
def page(screen, browsers, shared_server, server):
    name, size = screen.split("-")
    browser = browsers(name)
    set_screen(browser, *map(int, size.split("x")))
    page = Page(browser, shared_server[1])
    page.load()
    yield page
    errors = page.errors()
    page.leave()
    assert errors == []
