"""The right frames at the right times, upright and in the right shape, read from the frames' own bar codes."""

import socket
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from support.videos import HEIGHT, RATE, WIDTH, frame_number, write_sound, write_tracks, write_video

from videoprose.common.errors import VideoError
from videoprose.extract import container
from videoprose.extract.container import Damage
from videoprose.extract.decoders import decord_frames, pyav_frames, read_frames
from videoprose.extract.probe import probe
from videoprose.extract.sampling import sample_times

GOOD_QUALITY = {"qmax": "3"}
FAST_VPX = {"deadline": "realtime", "cpu-used": "8"}
X265 = {"preset": "ultrafast", "x265-params": "log-level=none"}
ORDINARY = {
    "h264.mp4": {},
    "h264.mov": {},
    "h264.mkv": {},
    "h264.flv": {},
    "h264.ts": {},
    "h264_b_frames.avi": {},
    "open_gop.mp4": {"options": {"x264-params": "open-gop=1"}},
    "scene_cuts.mp4": {"options": {"x264-params": "keyint=7:bframes=5:b-adapt=0"}},
    "interlaced.mp4": {"options": {"flags": "+ildct+ilme"}},
    "fragmented.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "mpeg4_b_frames.avi": {"codec": "mpeg4", "options": {"bf": "2", **GOOD_QUALITY}},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"bf": "2", **GOOD_QUALITY}},
    "wmv2.wmv": {"codec": "wmv2", "options": GOOD_QUALITY},
    "vp8.webm": {"codec": "libvpx", "options": FAST_VPX},
    "vp9_odd_size.webm": {"codec": "libvpx-vp9", "options": FAST_VPX, "size": (127, 95)},
    "browser_without_duration.webm": {"codec": "libvpx", "options": FAST_VPX, "container_options": {"live": "1"}},
    "av1.mp4": {"codec": "libsvtav1", "options": {"preset": "12"}},
    "hevc_10_bit.mp4": {"codec": "libx265", "options": X265, "pixel_format": "yuv420p10le"},
    "grey.mp4": {"pixel_format": "gray"},
    "turned_1.mp4": {"turns": 1},
    "turned_2.mp4": {"turns": 2},
    "turned_3.mp4": {"turns": 3},
    **{f"mirrored_and_turned_{turns}.mp4": {"turns": turns, "mirrored": True} for turns in range(4)},
    "anamorphic.mp4": {"size": (64, 96), "pixel_aspect": Fraction(2)},
    "starts_late.mp4": {"first_tick": 300},
    "starts_after_an_hour.ts": {"first_tick": 108_000},
    "sound_first_and_longer.mp4": {"sound_seconds": 4},
    "sound_longer.mkv": {"sound_seconds": 4},
    "one_frame.mp4": {"numbers": range(1)},
    "variable_rate.mp4": {"numbers": [*range(20), 30, 40, 50, 57, 58, 59]},
    "trimmed_by_edit_list.mp4": {"first_tick": -10},
    "clip:12 -é日本🎬.MP4": {"container_format": "mp4"},
}


def decode(path, times, size=48):
    damage = Damage()
    return list(read_frames(path, probe(path), times, size, damage)), damage.places


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_video(tmp_path / name, **ORDINARY[name]).relative_to(tmp_path)
    skipped = max(0, -ORDINARY[name].get("first_tick", 0))
    shown = [number for number in ORDINARY[name].get("numbers", range(60)) if number >= skipped]
    info = probe(path)
    assert info.duration == pytest.approx((shown[-1] + 1 - skipped) / RATE, abs=1.01 / RATE)
    assert info.warning is None

    asked = [number for number in (0, 1, 2, 14, 15, 16, 16, 29, 35, 48, 49, 59) if number + skipped <= shown[-1]]
    frames, damage = decode(path, [(number + 0.5) / RATE for number in asked])
    assert [frame_number(frame) for frame in frames] == [max(n for n in shown if n <= at + skipped) for at in asked]
    assert {frame.shape for frame in frames} == {(48, 64, 3)}
    assert not damage


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_frames_reordered_by_seconds_are_not_taken_for_a_new_recording(name, tmp_path):
    path = write_video(tmp_path / name, range(40), rate=1, options={"x264-params": "bframes=3:b-adapt=0"})
    assert probe(path).duration == 40
    assert [frame_number(frame) for frame in decode(path, [0.5, 18.5, 39.5])[0]] == [0, 18, 39]


@pytest.mark.parametrize(
    ("name", "lengths", "default", "shown"),
    [
        ("a.mp4", [1, 30], {1}, 1),
        ("a.mkv", [1, 30], {1}, 1),
        ("a.mkv", [30, 30, 30], {2}, 2),
        ("a.mp4", [30, 60], {0}, 0),
        ("a.mp4", [1, 30], {0, 1}, 1),
    ],
)
def test_the_track_is_the_one_that_a_player_shows(name, lengths, default, shown, tmp_path):
    path = write_tracks(tmp_path / name, lengths, default)
    assert probe(path).frames == 30
    assert frame_number(decode(path, [0.51])[0][0]) == 100 * shown + 15


def test_frames_come_from_the_track_that_was_probed(tmp_path):
    path = write_tracks(tmp_path / "a.mkv", [30, 30], {1})
    (pixels,) = read_frames(path, replace(probe(path), track=0), [0.51], 48, Damage())
    assert frame_number(pixels) == 15


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize(("late", "sound", "start"), [(5, 8, 5), (0, 2, 0), (5, 0, 0)])
def test_the_picture_starts_on_the_clock_of_the_earliest_track(name, late, sound, start, tmp_path):
    info = probe(write_video(tmp_path / name, first_tick=late * RATE, sound_seconds=sound))
    assert info.start == pytest.approx(start, abs=0.13)  # AAC at 8 kHz leads in by 0.128 s
    assert (info.has_sound, info.duration) == (bool(sound), pytest.approx(2, abs=0.04))


def test_animated_gif(tmp_path):
    path = write_video(tmp_path / "a.gif", range(10), "gif", pixel_format="rgb8", rate=10)
    assert [frame_number(frame) for frame in decode(path, [0.05, 0.45, 0.95])[0]] == [0, 4, 9]


def test_recordings_joined_end_to_end_restart_their_clock_and_change_size(tmp_path):
    first = write_video(tmp_path / "a.ts", range(60))
    second = write_video(tmp_path / "b.ts", range(60, 120), first_tick=-60, size=(2 * WIDTH, 2 * HEIGHT))
    (tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert probe(tmp_path / "joined.ts").duration == pytest.approx(4)
    frames, _ = decode(tmp_path / "joined.ts", [0.51, 2.51, 3.91])
    assert [(frame_number(frame), frame.shape) for frame in frames] == [(n, (48, 64, 3)) for n in (15, 75, 117)]


def test_a_title_that_is_not_utf8(tmp_path):
    data = write_video(tmp_path / "a.mkv").read_bytes()
    (tmp_path / "a.mkv").write_bytes(data.replace(b"Lavf", b"caf\xe9"))
    assert frame_number(decode(tmp_path / "a.mkv", [1.01])[0][0]) == 30


def assert_decoders_agree(path, size):
    info = probe(path)
    assert info.decord_is_right
    times = sample_times(info.duration, None, 23).tolist()
    pairs = zip(decord_frames(path, info, times, size), pyav_frames(path, info, times, size, Damage()), strict=True)
    assert max(np.abs(ours.astype(int) - theirs).mean() for ours, theirs in pairs) < 1


@pytest.mark.parametrize("size", [38, 96])
@pytest.mark.parametrize("name", ["h264.mp4", "h264.mov", "scene_cuts.mp4", "sound_first_and_longer.mp4"])
def test_where_decord_is_used_it_agrees_with_pyav(name, size, tmp_path):
    pytest.importorskip("decord")
    assert_decoders_agree(write_video(tmp_path / name, **ORDINARY[name]), size)


def test_decord_agrees_with_pyav_on_real_videos(real_data):
    pytest.importorskip("decord")
    for name in ("v_GGSY1Qvo990.mp4", "v_ZNVhz7ctTq0.mp4"):
        assert_decoders_agree(real_data / "videos" / name, 128)


def test_real_msvd_files_give_the_frames_that_a_plain_decode_counts_to(real_data):
    paths = sorted((real_data / "videos").glob("*.avi"))
    assert paths
    for path in paths:
        info = probe(path)
        with av.open(str(path)) as video:
            every = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        numbers = np.linspace(0, len(every) - 1, 6).astype(int)
        frames, _ = decode(path, ((numbers + 0.5) * info.duration / len(every)).tolist(), size=2000)
        assert all(np.abs(frame.astype(int) - every[n]).mean() < 0.01 for frame, n in zip(frames, numbers, strict=True))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_file_cut_short_yields_its_start_with_a_warning(name, tmp_path):
    options = {"movflags": "faststart"} if name == "a.mp4" else None
    data = write_video(tmp_path / name, range(240), container_options=options).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 6 // 10])
    info = probe(tmp_path / name)
    assert 2 < info.duration < 6
    assert "cut short" in info.warning
    assert frame_number(decode(tmp_path / name, [1.51])[0][0]) == 45


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_download_that_stopped_in_the_header_is_called_that(name, tmp_path):
    options = {"movflags": "faststart"} if name == "a.mp4" else None
    path = write_video(tmp_path / name, range(5), sound_seconds=1, container_options=options)
    data = path.read_bytes()
    for length in range(1, data.index(b"mdat" if options else b"\x1f\x43\xb6\x75"), 7):
        path.write_bytes(data[:length])
        with pytest.raises(VideoError, match="get the file again"):
            probe(path)


def test_damage_in_the_middle_is_counted_and_the_rest_is_read(tmp_path):
    data = bytearray(
        write_video(tmp_path / "a.mp4", range(240), container_options={"movflags": "faststart"}).read_bytes()
    )
    middle = len(data) * 6 // 10
    data[middle : middle + 500] = np.random.default_rng(0).bytes(500)
    (tmp_path / "a.mp4").write_bytes(data)
    frames, damage = decode(tmp_path / "a.mp4", [0.51, 7.51])
    assert [frame_number(frame) for frame in frames] == [15, 225]
    assert damage


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("<html>Sign in to watch</html>"), "a web page"),
        (lambda path: path.write_bytes(write_video(path).read_bytes()[:2000]), "unfinished download"),
        (write_sound, "no video track"),
        (lambda path: None, "can't be read"),
    ],
)
def test_what_is_not_a_video_is_refused_with_a_reason(make, reason, tmp_path):
    make(tmp_path / "a.mp4")
    with pytest.raises(VideoError, match=reason):
        probe(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nhttp://127.0.0.1:{port}/other.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file_and_no_address(playlist, tmp_path):
    write_video(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        (tmp_path / "a.mp4").write_text(playlist.format(port=listener.getsockname()[1]))
        with pytest.raises(VideoError, match="playlist"):
            probe(tmp_path / "a.mp4")
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(("width", "height"), [(12000, 9000), (8200, 64), (64, 8200)])
def test_a_frame_past_the_limit_is_refused_from_the_header(width, height, tmp_path):
    (tmp_path / "a.y4m").write_text(f"YUV4MPEG2 W{width} H{height} F25:1 C420\nFRAME\n")
    with pytest.raises(VideoError, match=f"{width}×{height}, past the limit"):
        probe(tmp_path / "a.y4m")


def test_twelve_hours_and_8k_are_within_the_limits_and_three_days_are_not(tmp_path):
    container.check_frame_size(8192, 4320)
    assert probe(write_video(tmp_path / "a.mkv", [0, 12 * 3600], rate=1)).duration == 12 * 3600 + 1
    with pytest.raises(VideoError, match="lasts 72 hours, past the limit"):
        probe(write_video(tmp_path / "b.mkv", [0, 72 * 3600], rate=1))
