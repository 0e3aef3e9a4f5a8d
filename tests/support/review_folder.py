"""A folder with one of everything that the viewer shows, and one server that many tests can share."""

import threading
from dataclasses import replace
from functools import partial

from support.archives import MARKUP, Captioned, save_siglip
from support.projects import pipeline
from videoprose.common.errors import UserError
from videoprose.models.objects.tracking import TrackSummary
from videoprose.pipeline.inputs.clock import ClockStart
from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption import Caption, Observation

TALK, LONG, FILM, DOOR = "café talk", "lecture", "<i>old\udce9 & film", "lobby/door"
QUESTION = "Is it indoors?"
WALKS, WAVES, WRITES, LEAVES = "A man walks to the desk and sits down.", "He waves.", "He writes.", "He leaves."
CLIPS, SENTENCES_PER_CLIP = 24, 50


def make_review_folder(root):
    folder = Captioned(root)
    clips = [
        Caption(f"zoo/{number:02d}", duration=100, model="toy").with_sentences(["A kite flies."] * SENTENCES_PER_CLIP)
        for number in range(CLIPS)
    ]
    folder.publish([_talk(folder), _lecture(folder), _film(folder), *_recordings(folder), *clips])
    save_siglip(root / "siglip")
    assert pipeline("search", "red", "--model", "siglip", cwd=root).status == 0
    return folder


def _blank(folder, video, colours, seconds, suffix="mp4", codec="libx264"):
    folder.add_video(f"{video}.{suffix}", *colours, codec=codec, seconds=seconds)
    return replace(folder.caption(video, [], suffix=suffix), duration=seconds)


def _talk(folder):
    spans = [(0, 29), (29, 33), (33, 36), (36, 40)]
    caption = replace(
        _blank(folder, TALK, ["red"], 40),
        speech=(("Good morning, I am Amelia from the harbour office.", 30.0, 32.0),),
        screen_text=(ScreenText(f"Quarterly results\n{MARKUP}", 33, 36),),
        observations=tuple(Observation(*span, ((QUESTION, "no", 0.1), ("Who?", "Ann.", None))) for span in spans),
    )
    shares = [(start / 40, end / 40) for start, end in spans]
    return caption.with_sentences([WALKS, WAVES, WRITES, LEAVES], shares, [0.1, 0.2, 0.3, 0.4])


def _lecture(folder):
    texts = [f"Slide {number} appears." for number in range(40)]
    return _blank(folder, LONG, ["green"], 80).with_sentences(texts, confidences=[0.5 + at / 100 for at in range(40)])


def _film(folder):
    blank = _blank(folder, FILM, ["green", "green", "blue"], 30, "avi", "mpeg4")
    return blank.with_sentences(["An old film.", "A flash.", "Its end."], [(0, 0.9), (0.9, 0.901), (0.901, 1)])


def _recordings(folder):
    """A still camera, at which someone walks from left to right, and a night's recording by another."""
    path = ((2, 4, 0.1, 0.2, 0.3, 0.8), (4, 6, 0.5, 0.2, 0.7, 0.8))
    door = replace(
        _blank(folder, DOOR, ["red"], 10),
        object_tracks=(TrackSummary("person", 2, 6, path=path),),
        observations=(Observation(2, 6, objects=(("people", 1), ("vehicles", 0), ("animals", 0))),),
        camera="lobby",
        clock_start=ClockStart("2026-03-14T09:00:00", "name"),
    )
    night = Caption("yard/night", duration=7200, camera="yard", clock_start=ClockStart("2026-03-13T23:00:00", "name"))
    return door.with_sentences(["Someone passes."], [(0.2, 0.6)]), night.with_sentences(["A fox."], [(0.75, 0.8)])


class SessionSwitch:
    """Stands in for a Session, so that one server can serve each test's own folder, and fail or stall on request."""

    def __init__(self):
        self.use(None)

    def use(self, session):
        self.session, self.failing, self.calls, self._gates = session, set(), [], {}

    def hold(self, method):
        """Make calls of a method wait until the event that this returns is set."""
        return self._gates.setdefault(method, threading.Event())

    def __getattr__(self, name):
        if self.session is None:
            raise UserError("No test is running.")
        found = getattr(self.session, name)
        return partial(self._call, name, found) if callable(found) else found

    def _call(self, name, method, *arguments):
        self.calls.append(name)
        if name in self._gates:
            self._gates[name].wait(60)
        if name in self.failing:
            raise UserError("The disk is busy.")
        return method(*arguments)
