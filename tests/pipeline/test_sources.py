"""Any fsspec address, through its file system in memory."""

import fsspec
import pytest

from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.source import Cache
from videoprose.pipeline.settings.tree import Config


@pytest.fixture
def memory():
    files = fsspec.filesystem("memory")
    files.pipe({"one/a.mp4": b"1" * 100, "one/b.mp4": b"2" * 100, "two/a.mp4": b"3" * 100})
    yield
    files.rm(["one", "two"], recursive=True)


def contents(video):
    with video.source.local_path(video.file) as path:
        return path.read_bytes()[:1]


def test_one_name_in_several_places_gives_each_its_own_id(memory, tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"4")
    videos = find_videos(["memory://one", "memory://two", tmp_path / "a.mp4"], Cache(1e6, tmp_path / "cache"))
    found = {name: contents(video) for name, video in videos.items()}
    assert found == {"one/a": b"1", "b": b"2", "two/a": b"3", str(tmp_path / "a").lstrip("/"): b"4"}


def test_the_cache_evicts_neither_what_is_in_use_nor_what_is_not_its_own(memory, tmp_path):
    (tmp_path / "holiday.mov").write_bytes(bytes(500))
    (tmp_path / "folder").mkdir()
    first, *others = find_videos(["memory://one", "memory://two"], Cache(150, tmp_path)).values()
    with first.source.local_path(first.file) as held:
        assert len(set(map(contents, others))) == 2
        assert sorted(path.stat().st_size for path in tmp_path.glob("[!.f]*")) == [100, 100, 500]
        assert held.exists()


def test_a_clusters_copies_are_private_and_lie_outside_the_output(memory, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "node"))
    cache = Config(out=tmp_path / "out", ray_address="auto").video_cache
    (video,) = find_videos(["memory://two"], cache).values()
    with video.source.local_path(video.file) as path:
        assert (path.is_relative_to(tmp_path / "node"), path.stat().st_mode & 0o777) == (True, 0o600)
