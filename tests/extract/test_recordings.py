"""Files from recorders and editors that are no ordinary MP4."""

import io
import struct
from contextlib import closing

import av
import numpy as np
import pytest

from videoprose.common.errors import VideoError
from videoprose.common.video_names import videos_among
from videoprose.extract.decoder_process import DecoderProcess


def encoded(file, pictures, codec, layout, container=None, tag=None, **options):
    with av.open(file, "w", container, {"strict": "unofficial"}) as out:
        stream = out.add_stream(codec, 10, options, width=64, height=48, pix_fmt=layout)
        if tag:
            stream.codec_context.codec_tag = tag
        for pixels in pictures:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgba")))
        out.mux(stream.encode())
    return file


def greys(count):
    return [np.full((48, 64, 4), (8 * at, 8 * at, 8 * at, 255), np.uint8) for at in range(count)]


def frames_of(path, *times):
    with closing(DecoderProcess(60)) as decoder:
        info = decoder.probe(path)
        return info.duration, list(decoder.frames(path, info, times, 48))


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [("a.mov", "qtrle", "argb"), ("a.mov", "prores_ks", "yuva444p10le"), ("a.avi", "png", "rgba")],
)
def test_a_shape_shows_against_a_transparent_ground(tmp_path, name, codec, layout, ink):
    pixels = np.full((48, 64, 4), (ink, ink, ink, 0), np.uint8)
    pixels[10:30, 10:30, 3] = 255
    _, (frame,) = frames_of(encoded(tmp_path / name, [pixels] * 3, codec, layout), 0.1)
    assert (frame[20, 20].tolist(), frame[40, 50].tolist()) == (pytest.approx([ink] * 3, abs=3), [128] * 3)


def test_a_recorders_dav_is_read(tmp_path):
    raw = encoded(io.BytesIO(), greys(30), "libx264", "yuv420p", "h264", bf="0").getvalue()
    with av.open(io.BytesIO(raw)) as stream, (path := tmp_path / "a.dav").open("wb") as file:
        for at, packet in enumerate(each for each in stream.demux() if each.size):
            about = bytes([0x80, 0, 64 // 8, 48 // 8, 0x81, 0, 0x08, 10])  # its size; H.264, and its rate
            length, date = 24 + len(about) + packet.size + 8, 24 << 26 | 1 << 22 | 1 << 17 | at // 10
            kind = 0xFD if packet.is_keyframe else 0xFC
            file.write(struct.pack("<4s4B3IH2B", b"DHAV", kind, 0, 0, 0, at, length, date, 100 * at, len(about), 0))
            file.write(about + bytes(packet) + b"dhav" + struct.pack("<I", length))
    duration, frames = frames_of(path, 0.55, 2.55)
    assert (duration, [each.mean() for each in frames]) == (pytest.approx(3, abs=0.1), pytest.approx([40, 200], abs=4))


@pytest.mark.parametrize(("transfer", "is_refused"), [("unknown", True), ("arib-std-b67", False)])
def test_dolby_vision_is_refused_by_name_unless_an_ordinary_picture_lies_beneath(tmp_path, transfer, is_refused):
    options = {"x265-params": f"log-level=none:pools=none:transfer={transfer}"}
    path = encoded(tmp_path / "a.mp4", greys(3), "libx265", "yuv420p10le", tag="dvh1", **options)
    if is_refused:
        with pytest.raises(VideoError, match="Dolby Vision profile 5"):
            frames_of(path, 0)
    else:
        assert frames_of(path, 0)[0] == pytest.approx(0.3)


def test_files_of_an_unknown_kind_are_named_as_left_out(caplog):
    names = [
        "a.MP4",
        "b.264",
        "c.dav",
        "d.r3d",
        "e/f.R3D",
        "a.srt",
        "a.vtt",
        "a.jpg",
        "a.THM",
        "notes.txt",
        "v1.2/README",
    ]
    assert list(videos_among(names, "card")) == names[:3]
    assert ("2 files are left out of card: " in caplog.text, "'e/f.R3D'" in caplog.text) == (True, True)
