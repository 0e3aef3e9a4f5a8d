"""Each way of storing colours gives the picture that was stored. The encoders here follow the standards' own text."""

from fractions import Fraction

import av
import numpy as np
import pytest

from videoprose.common.errors import VideoError
from videoprose.extract.container import Damage
from videoprose.extract.decoders import read_frames
from videoprose.extract.probe import probe

PATCHES = np.array([[180, 60, 40], [50, 150, 70], [40, 70, 170], [118, 118, 118], [170, 130, 100], [20, 20, 20]])
BT2020_FROM_BT709 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
WEIGHTS = np.array([0.2627, 0.6780, 0.0593])
LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096


def nits(rgb):
    return 203 * (rgb / 255) ** 2.4 @ BT2020_FROM_BT709.T


def pq(light):
    power = (light / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(scene):
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(abs(12 * scene - 0.28466892)) + 0.55991073)


def scene_light(light):
    return light / 1000 * (light @ WEIGHTS / 1000)[:, None] ** (-0.2 / 1.2)


def ycbcr(signal, weights=WEIGHTS):
    luma = signal @ weights
    return luma, (signal[:, 2] - luma) / (2 - 2 * weights[2]), (signal[:, 0] - luma) / (2 - 2 * weights[0])


def ycgco(rgb):
    return np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4 @ (rgb / 255).T


def ictcp(lms, second=(6610, -13613, 7003), third=(17933, -17390, -543)):
    return np.array([(2048, 2048, 0), second, third]) / 4096 @ lms.T


def wide_signal(rgb):
    return (nits(rgb) / 203) ** (1 / 2.4)


def constant_luminance(signal):
    light = np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45)) @ WEIGHTS
    luma = np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)
    blue, red = signal[:, 2] - luma, signal[:, 0] - luma
    return luma, blue / np.where(blue <= 0, 1.9404, 1.5816), red / np.where(red <= 0, 1.7184, 0.9936)


# The matrix, the transfer and the primaries, by their codes in H.273.
ENCODINGS = {
    "BT.709": ((1, 1, 1), lambda rgb: ycbcr(rgb / 255, np.array([0.2126, 0.7152, 0.0722]))),
    "YCgCo": ((8, 1, 1), ycgco),
    "BT.2020": ((9, 14, 9), lambda rgb: ycbcr(wide_signal(rgb))),
    "derived from the primaries": ((12, 14, 9), lambda rgb: ycbcr(wide_signal(rgb))),
    "constant luminance": ((10, 14, 9), lambda rgb: constant_luminance(wide_signal(rgb))),
    "HDR10": ((9, 16, 9), lambda rgb: ycbcr(pq(nits(rgb)))),
    "HLG": ((9, 18, 9), lambda rgb: ycbcr(hlg(scene_light(nits(rgb))))),
    "ICtCp with PQ": ((14, 16, 9), lambda rgb: ictcp(pq(nits(rgb) @ LMS.T))),
    "ICtCp with HLG": (
        (14, 18, 9),
        lambda rgb: ictcp(hlg(scene_light(nits(rgb)) @ LMS.T), (3625, -7465, 3840), (9500, -9212, -288)),
    ),
}


def decoded_patches(path, tags, planes, bits=10):
    luma, *chroma = planes
    codes = np.stack([16 + 219 * luma, *(128 + 224 * plane for plane in chroma)]) * 2 ** (bits - 8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "1", "preset": "ultrafast"})
        stream.width, stream.height, stream.pix_fmt = 32 * len(luma), 32, "yuv420p10le" if bits == 10 else "yuv420p"
        context = stream.codec_context
        context.colorspace, context.color_trc, context.color_primaries = tags
        for number in range(2):
            frame = av.VideoFrame(stream.width, stream.height, stream.pix_fmt)
            for plane, values in zip(frame.planes, codes.round(), strict=True):
                rows = np.frombuffer(plane, np.uint16 if bits == 10 else np.uint8).reshape(plane.height, -1)
                rows[:, : plane.width] = values.repeat(plane.width // len(values))
            frame.pts, frame.time_base = number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    (pixels,) = read_frames(path, probe(path), [0], 24, Damage())
    step = pixels.shape[1] // len(luma)
    return pixels[pixels.shape[0] // 2, step // 2 :: step].astype(int)


@pytest.mark.parametrize(("bits", "within"), [(10, 3), (8, 12)])
@pytest.mark.parametrize("name", ENCODINGS)
def test_colours_come_back(name, bits, within, tmp_path):
    tags, encode = ENCODINGS[name]
    assert np.abs(decoded_patches(tmp_path / "a.mp4", tags, encode(PATCHES), bits) - PATCHES).max() <= within


def test_highlights_stay_apart_and_paper_stays_bright(tmp_path):
    greys = np.array([100, 203, 400, 1000])[:, None].repeat(3, 1)
    shown = decoded_patches(tmp_path / "a.mp4", (9, 16, 9), ycbcr(pq(greys)))[:, 1]
    assert np.diff(shown).min() >= 5
    assert 220 < shown[1] < 240


def test_a_matrix_that_is_not_read_is_named(tmp_path):
    with pytest.raises(VideoError, match="SMPTE 2085"):
        decoded_patches(tmp_path / "a.mp4", (11, 16, 9), ycgco(PATCHES))
