"""`pipeline view`, over HTTP and in a real browser."""

import http.client
import json
import re
import shutil
import signal
import socket
from urllib.parse import quote, urlsplit

import psutil
import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait
from support.archives import MARKUP, Captioned, make_captioned
from support.browser import offline_chromium
from support.projects import Project, pipeline, wait_for

from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.search.archive import Archive
from videoprose.pipeline.settings import Config
from videoprose.pipeline.viewer.server import application, serving
from videoprose.pipeline.viewer.session import Session

DOOR = {"text": "A door opens.", "start": 0, "end": 2}
EDIT = {"old": DOOR, "new": DOOR | {"text": "Ingeborg enters."}}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = make_captioned(tmp_path_factory.mktemp("captioned"))
    assert pipeline("search", "red", "--model", "siglip", cwd=folder.root).status == 0
    return folder


@pytest.fixture
def folder(searched, tmp_path):
    return Captioned(shutil.copytree(searched.root, tmp_path / "project"))


@pytest.fixture
def viewer(folder):
    session = Session(Archive(folder.out), Config())
    with serving(session, 0) as address:
        yield Client(address)
    session.close()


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

    def correct(self, edit, headers=None):
        return self.ask("/api/corrections?video=hall", edit, **(self.own_headers() if headers is None else headers))


def stored(folder, video="hall"):
    return [sentence[:3] for sentence in CaptionFolder(folder.out).captions()[video].timed_sentences]


def test_only_the_folders_own_videos_are_served(viewer, folder):
    part = viewer.ask(f"/video?video={quote('trips/lawn #1')}", Range="bytes=10-19")
    assert (part.status, part.body) == (206, (folder.root / "videos/trips/lawn #1.mp4").read_bytes()[10:20])
    assert part.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    folder.add_video("private.mp4", "red")
    for name in ("private", "../captions/captions.csv", str(folder.root / "videos/private.mp4"), "hall.mp4", ""):
        assert {viewer.ask(f"/{route}?video={quote(name)}").status for route in ("video", "still")} == {404}
    assert {viewer.ask(path).status for path in ("/captions.csv", "/server.py", "/../viewer.js")} == {404}
    assert viewer.ask("/api/videos", Host="rebound.example").status == 400
    (folder.root / "videos/hall.mp4").unlink()
    assert (viewer.ask("/video?video=hall").status, viewer.json("/api/caption?video=hall")["reachable"]) == (404, False)


@pytest.mark.parametrize("secret", ["", "token=", "token=guess", "token=%C3%A9"])
def test_without_the_secret_every_route_is_refused(viewer, folder, secret):
    stranger, before = Client(f"{viewer.address.partition('?')[0]}?{secret}"), stored(folder)
    paths = [f"{route.path}?video=hall&q=door" for route in application(None, "").routes]
    answers = [*map(stranger.ask, [*paths, "/unknown"]), stranger.correct(EDIT)]
    assert (len(paths), {each.status for each in answers}, stored(folder)) == (11, {403}, before)
    assert not any(urlsplit(viewer.address).query[6:].encode() in each.body for each in answers)
    assert {viewer.ask(path).status for path in paths} == {200, 405}


def test_edits_are_taken_only_from_its_own_page(viewer, folder):
    before = stored(folder)
    for headers in [{}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}]:
        assert viewer.correct(EDIT, headers).status == 403
    assert stored(folder) == before
    assert viewer.correct(EDIT).status == 200
    assert stored(folder) == [("Ingeborg enters.", 0, 2), before[1]]


def test_a_wrong_late_or_untimely_edit_is_refused_with_its_reason(viewer, folder):
    def refusal(edit):
        response = viewer.correct(edit)
        return response.status, json.loads(response.body)["error"]

    before = stored(folder)
    for wrong in ({"text": " "}, {"start": 3}, {"start": -1}, {"end": float("nan")}, {"start": 9, "end": 10}):
        assert refusal({"old": DOOR, "new": DOOR | wrong})[0] == 400
    with only_run_in(folder.out / ".videoprose"):
        assert refusal(EDIT) == (409, f"A run is working in {folder.out}. Try again when it has ended.")
    assert stored(folder) == before
    table = folder.out / "captions.csv"
    table.write_text(table.read_text().replace("A door opens", "A gate opens"))
    assert "changed elsewhere" in refusal(EDIT)[1]
    assert viewer.json("/api/search?q=gate")["items"][0]["sentence"] == "A gate opens."


def test_an_edit_does_not_read_the_folder_again(viewer, monkeypatch):
    monkeypatch.setattr(CaptionFolder, "captions", None)
    assert viewer.correct(EDIT).status == 200
    assert viewer.json("/api/search?q=ingeborg")["items"][0]["video"] == "hall"


def test_the_command_listens_on_loopback_and_leaves_its_edits_in_the_files(folder):
    with Project(folder.root).running("view", "--port", "0", "--no-index") as process:
        (listener,) = wait_for(
            lambda: [c for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]
        )
        assert listener.laddr.ip == "127.0.0.1"
        address = wait_for(lambda: re.search(r"http://\S+", (folder.root / "stdout.txt").read_text()))[0]
        assert Client(address).correct(EDIT).status == 200
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    for name in ("captions.csv", "captions.json", "subtitles/hall.vtt"):
        assert "Ingeborg enters." in (folder.out / name).read_text()


def test_a_taken_port_is_named(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = pipeline("view", "--port", taken.getsockname()[1], cwd=folder.root)
    assert (result.status, "Choose another --port" in result.err) == (2, True)


@pytest.fixture(scope="module")
def browser():
    with offline_chromium("--mute-audio", loopback=True) as driver:
        yield driver


class Page:
    def __init__(self, browser, address, width=1200):
        self.browser = browser
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get("about:blank")
        browser.get_log("browser")
        browser.get(address)

    def until(self, condition):
        return WebDriverWait(self.browser, 60, 0.05, [StaleElementReferenceException]).until(lambda _: condition())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def __getitem__(self, selector):
        return self.until(lambda: [each for each in self.all(selector) if each.is_displayed()])[0]

    def shows(self, selector, *texts):
        """Waits until the first matches read so."""
        self.until(lambda: tuple(each.text for each in self.all(selector)[: len(texts)]) == texts)

    def type(self, selector, *keys):
        self[selector].send_keys(Keys.CONTROL, "a")
        self[selector].send_keys(*keys)


@pytest.mark.parametrize("width", [1200, 360])
@pytest.mark.slow
def test_search_then_play_then_correct(browser, viewer, folder, width):
    page = Page(browser, viewer.address, width)
    page.type("#search input", "red shadow", Keys.ENTER)
    page.shows("#items .text", "A shadow crosses the floor.", "A door opens.")
    page.until(lambda: page["#items img"].get_property("naturalWidth"))
    page["#items button"].click()
    page.until(lambda: page["#player"].get_property("currentTime") > 2)
    assert browser.execute_script("return player.played.start(0)") == pytest.approx(2, abs=0.1)

    page["#sentences .jump"].click()
    page.shows("#sentences [aria-current=true] .text", "A door opens.")
    page.shows("#sentences [aria-current=true] .text", "A shadow crosses the floor.")

    page["#sentences .edit"].click()
    page.type(".editor [name=end]", "soon", Keys.ENTER)
    assert "is not a time" in page[".editor .error"].text
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    page.type(".editor [name=end]", "0:01,5")
    page.type(".editor textarea", "Ingeborg enters.", Keys.ENTER)
    page.shows("#sentences .figure", "corrected", "20%")
    assert stored(folder)[0] == ("Ingeborg enters.", 0, 1.5)
    page.type("#search input", "Ingeborg", Keys.ENTER)
    page.shows("#items .when", "0:00.0–0:01.5")
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_the_least_confident_come_first_and_text_stays_text(browser, viewer, folder):
    page = Page(browser, viewer.address)
    page["[data-list=doubts]"].click()
    page.shows("#items .figure", "10%", "20%", "50%", "70%", "80%", "90%")
    page["#items button"].click()
    page.shows("#sentences .text", "Waves break.", MARKUP)
    assert page["#sentences q"].text == "Welcome to Zanzibar"
    page["#sentences .edit"].click()
    page[".editor [name=delete]"].click()
    browser.switch_to.alert.accept()
    page.shows("#items .figure", "20%", "50%")
    page["#add"].click()
    page.type(".editor [name=start]", "0")
    page.type(".editor [name=end]", "1")
    page.type(".editor textarea", "<b>Surf</b>", Keys.ENTER)
    page.shows("#sentences .text", "<b>Surf</b>", MARKUP)
    assert (page.all("#sentences b, img[src=x]"), browser.title) == ([], "captions · videoprose")
    assert stored(folder, "sea") == [("<b>Surf</b>", 0, 1), (MARKUP, 2, 4)]


@pytest.mark.slow
def test_paging_odd_names_and_a_format_that_browsers_lack(browser, folder):
    odd = "<i>caf\udce9 & co"
    folder.add_video(f"{odd}.avi", "green", codec="mpeg4")
    many = [Caption(f"clip{number:03d}", (f"Scene {number}.",), 5, model="toy") for number in range(120)]
    folder.publish([folder.caption(odd, ["An old film."], suffix="avi"), *many])
    session = Session(Archive(folder.out), Config())
    with serving(session, 0) as address:
        page = Page(browser, address)
        page.shows("#count", "121 videos")
        page["#items button"].click()
        assert "can't play this format" in page["#trouble"].text
        assert page.until(lambda: page["#still"].get_property("naturalWidth")) == 128
        page["[name=next]"].click()
        page.shows("#items .name", "clip049")
        page.type("[name=page]", "3", Keys.ENTER)
        page.shows("#items .name", "clip099")
        assert (len(page.all("#items li")), page["[name=next]"].is_enabled()) == (21, False)
        page.type("#named", "P11")
        page.shows("#count", "10 videos")
        page["#items button"].click()
        page.until(lambda: "is not where it was captioned" in page["#trouble"].text)
    session.close()
