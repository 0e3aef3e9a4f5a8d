"""Zones that are drawn in the viewer, and the `caption` that counts them. The detector is a stand-in."""

import shlex
from contextlib import closing

import numpy as np
import pytest
from support.chat_server import said
from support.scenes import RATE, backdrop, with_visitor, write_frames

from videoprose.common.errors import UserError
from videoprose.models.objects.zones import Zone
from videoprose.pipeline.inputs.zones import read_zones
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.session import Session
from videoprose.pipeline.viewer.zones import ZoneChange

pytestmark = pytest.mark.slow

ROOM = backdrop(3)
VISIT = [ROOM] * 4 * RATE + [with_visitor(ROOM, place) for place in np.linspace(0, 1, 6 * RATE)] + [ROOM] * 4 * RATE
LEFT = Zone("left: half", [(0, 0), (0.5, 0), (0.5, 1), (0, 1)])


@pytest.fixture
def caption(fresh, server):
    server.answer = lambda *_: said("Someone is walking.")
    write_frames(fresh / "door.mp4", VISIT)

    def run(*flags):
        result = fresh.pipeline("caption", "door.mp4", "--executor", "local", *server.flags, *flags)
        assert result.status == 0, result.err

    return run


def opened(fresh):
    return closing(Session(SearchIndex(fresh / "captions"), Config()))


def test_the_next_caption_counts_a_drawn_zone_unasked(caption, fresh):
    caption()
    with opened(fresh) as session:
        (track,) = session.caption("door")["tracks"]
        lefts = [left for _, _, left, *_ in track["path"]]
        assert (lefts == sorted(lefts), lefts[0] < 0.2, lefts[-1] > 0.6) == (True, True, True)
        session.change_zones("door", [ZoneChange(None, LEFT)])
        zones = session.caption("door")["zones"]
        seconds = zones["shapes"][0]["seconds"]
        assert (zones["areStale"], seconds) == (True, pytest.approx(3, abs=1))
        assert shlex.split(zones["command"])[3::2] == ["--out", "--zones", "--endpoint"]
        caption()
        counted = session.caption("door")
        (objects,) = counted["objects"].values()
        assert not counted["zones"]["areStale"]
        assert objects["seconds in left: half"] == pytest.approx(seconds, abs=0.11)  # each is rounded to a tenth
        session.change_zones("door", [ZoneChange(LEFT, None)])
        assert (session.caption("door")["zones"]["areStale"], (fresh / "captions/zones.yaml").exists()) == (True, False)
        caption()
        assert not session.caption("door")["zones"]["areStale"]


@pytest.mark.parametrize("name", ["mine.yaml", "mine.json"])
def test_a_persons_own_file_keeps_its_zones_and_gets_a_copy(caption, fresh, name):
    own, text = fresh / name, '{"ceiling": [0, 0, 96, 10]}  # in pixels\n'
    own.write_text(text)
    caption("--zones", name)
    (ceiling,) = read_zones(own, "utf-8")
    with opened(fresh) as session:
        assert not session.caption("door")["zones"]["areStale"]
        refused = {
            "named 'Ceiling' already": ZoneChange(None, LEFT._replace(name="Ceiling")),
            "Give the zone a name": ZoneChange(None, LEFT._replace(name="")),
            "from 3 to 200 corners": ZoneChange(None, LEFT._replace(corners=[(0, 0)])),
            "must keep one zone": ZoneChange(ceiling, None),
            "changed elsewhere": ZoneChange(LEFT, None),
        }
        for reason, change in refused.items():
            with pytest.raises(UserError, match=reason):
                session.change_zones("door", [change])
        assert own.read_text() == text
        session.change_zones("door", [ZoneChange(None, LEFT)])
    assert read_zones(own, "utf-8") == [ceiling, LEFT]
    assert [each.read_text() for each in (fresh / "captions/.videoprose/edited").glob(f"*{name}")] == [text]
