"""Decoded frames as RGB for an ordinary screen, which is what the models were trained on.

FFmpeg scales every frame and converts the usual ones. Its scaler refuses YCgCo, constant luminance and ICtCp, and for
HDR takes seconds to build a table that then clips the highlights. So those are worked out here, on the scaled frame.
The codes are those of ITU-T H.273, and the equations those of ITU-R BT.2020 and BT.2100.
"""

from collections.abc import Callable

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from videoprose.common.errors import VideoError
from videoprose.extract.video import Pixels

Planes = NDArray[np.float32]  # [3, pixels]

BT709, UNSPECIFIED, RESERVED, BT601 = 1, 2, 3, 6
YCGCO, BT2020_NCL, BT2020_CL, DERIVED_NCL, DERIVED_CL, ICTCP = 8, 9, 10, 12, 13, 14  # matrices
PQ, HLG = 16, 18  # transfers
BT2020, DISPLAY_P3 = 9, 12  # primaries
LIMITED_RANGE, FULL_RANGE = 1, 2

UNREAD_MATRICES = {11: "SMPTE 2085", 15: "Dolby Vision's IPT", 16: "YCgCo-R", 17: "YCgCo-R"}
DOLBY_TAGS = ("dvh1", "dvhe", "dva1", "dvav", "dav1")
SCREEN_GAMMA = 2.4
WHITE_NITS = 203  # a sheet of paper in HDR, by BT.2408
KNEE = 0.5  # light up to this share of white is kept as it is


def _matrix(*rows: tuple[float, float, float]) -> Planes:
    return np.array(rows, np.float32)


LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
RGB_FROM_YCGCO = _matrix((1, -1, 1), (1, 1, 0), (1, -1, -1))
RGB_FROM_LMS = np.linalg.inv(_matrix((1688, 2146, 262), (683, 2951, 462), (99, 309, 3688)) / 4096)
LMS_FROM_ICTCP = {
    PQ: np.linalg.inv(_matrix((2048, 2048, 0), (6610, -13613, 7003), (17933, -17390, -543)) / 4096),
    HLG: np.linalg.inv(_matrix((2048, 2048, 0), (3625, -7465, 3840), (9500, -9212, -288)) / 4096),
}
BT709_FROM = {
    BT2020: _matrix((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),
    DISPLAY_P3: _matrix((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0983)),
}


def is_ordinary(frame: av.VideoFrame) -> bool:
    """Say whether a plain conversion gives the right colours."""
    if frame.colorspace in UNREAD_MATRICES:
        raise VideoError(
            f"stores its colours as {UNREAD_MATRICES[frame.colorspace]}, which can't be read; "
            "export it with BT.709 colours, or as HDR10 or HLG"
        )
    usual_matrix = frame.colorspace < YCGCO and frame.colorspace != RESERVED
    return (usual_matrix or frame.colorspace == BT2020_NCL) and not _is_wide(frame)


def check_dolby_vision(frame: av.VideoFrame, codec_tag: str) -> None:
    """Refuse profile 5. It has no ordinary picture beneath its own, and so names no transfer, as the others do."""
    if frame.color_trc == UNSPECIFIED and (
        codec_tag in DOLBY_TAGS or frame.side_data.get("DOVI_RPU_BUFFER") is not None
    ):
        raise VideoError(
            "is Dolby Vision profile 5, whose colours can't be read; export it as HDR10, or with BT.709 colours"
        )


def guess_missing_colours(frame: av.VideoFrame) -> None:
    """Tag a frame that names no colour matrix with the one that a player assumes: BT.709 for HD, and else BT.601.

    Players guess from the size, so an untagged frame would change colour once it is resized.
    """
    if frame.colorspace != UNSPECIFIED or _is_wide(frame):
        return
    shorter, longer = sorted((frame.width, frame.height))
    frame.colorspace = BT709 if longer >= 1280 or shorter > 576 else BT601


class YuvScaler:
    """Scales frames for an encoder: to yuv420p in limited range, tagged with their colours."""

    def __init__(self, width: int, height: int) -> None:
        self._width, self._height, self._reformatter = width, height, VideoReformatter()
        self._to_rgb = RgbScaler(width, height)

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.format.is_rgb or _may_be_transparent(frame) or not is_ordinary(frame):
            return self.from_rgb(self._to_rgb(frame))
        # Its matrix stays, since converting takes time and loses precision.
        return self._reformatter.reformat(
            frame,
            self._width,
            self._height,
            "yuv420p",
            interpolation="BICUBIC",
            dst_color_range=LIMITED_RANGE,
            threads=1,
        )

    def from_rgb(self, pixels: Pixels) -> av.VideoFrame:
        rgb = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame = self._reformatter.reformat(
            rgb, self._width, self._height, "yuv420p", dst_colorspace=BT709, dst_color_range=LIMITED_RANGE, threads=1
        )
        frame.colorspace = frame.color_primaries = frame.color_trc = BT709
        return frame


class RgbScaler:
    """Scales frames, and converts them to RGB."""

    def __init__(self, width: int, height: int) -> None:
        self._width, self._height, self._reformatter = width, height, VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        if is_ordinary(frame):
            if _may_be_transparent(frame):
                return _on_grey(np.asarray(self._scale(frame, "rgba", frame.colorspace), np.uint8))
            return np.asarray(self._scale(frame, "rgb24", frame.colorspace), np.uint8)
        signal = self._signal(frame)
        if _is_wide(frame):
            signal = _screen_signal(_light(signal, frame), frame)
        return (255 * signal.clip(0, 1) + 0.5).astype(np.uint8).T.reshape(self._height, self._width, 3)

    def _signal(self, frame: av.VideoFrame) -> Planes:
        """Return the scaled frame as R'G'B' from 0 to 1, or L'M'S' for ICtCp."""
        if frame.colorspace not in (YCGCO, BT2020_CL, DERIVED_CL, ICTCP):
            derived = BT2020_NCL if frame.color_primaries == BT2020 else BT709
            matrix = {RESERVED: UNSPECIFIED, DERIVED_NCL: derived}.get(frame.colorspace, frame.colorspace)
            return _planes(self._scale(frame, "rgb48le", matrix)) / np.float32(65535)
        codes = _planes(self._scale(frame, "yuv444p16le", UNSPECIFIED, LIMITED_RANGE)) / 256
        planes = np.stack([(codes[0] - 16) / 219, *((codes[1:] - 128) / 224)])
        if frame.colorspace == YCGCO:
            return RGB_FROM_YCGCO @ planes
        if frame.colorspace == ICTCP:
            return LMS_FROM_ICTCP.get(frame.color_trc, LMS_FROM_ICTCP[PQ]) @ planes
        return _from_constant_luminance(planes, HDR_CURVES.get(frame.color_trc, _camera_curve))

    def _scale(self, frame: av.VideoFrame, layout: str, matrix: int, levels: int | None = None) -> NDArray[np.generic]:
        tagged, frame.colorspace = frame.colorspace, matrix
        scaled = self._reformatter.reformat(
            frame, self._width, self._height, layout, interpolation="BILINEAR", dst_color_range=levels, threads=1
        )
        pixels = scaled.to_ndarray(channel_last=True)
        frame.colorspace = tagged
        return pixels


def _may_be_transparent(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(component.is_alpha for component in frame.format.components)


def _on_grey(pixels: Pixels) -> Pixels:
    """Lay RGBA pixels over grey, against which both a black shape and a white one show."""
    opacity = pixels[..., 3:] / np.float32(255)
    return (pixels[..., :3] * opacity + 128 * (1 - opacity) + 0.5).astype(np.uint8)


def _planes(pixels: NDArray[np.generic]) -> Planes:
    return np.ascontiguousarray(pixels.reshape(-1, 3).T, np.float32)


def _is_wide(frame: av.VideoFrame) -> bool:
    """Say whether the frame holds more light or more colours than the screen shows."""
    return frame.color_trc in HDR_CURVES or frame.color_primaries == BT2020 or frame.colorspace == ICTCP


def _pq_curve(signal: Planes) -> Planes:
    """Convert a PQ signal to linear light, where 1 is 10,000 nits."""
    power = signal.clip(0, 1) ** (32 / 2523)
    return ((power - 3424 / 4096).clip(0) / (2413 / 128 - 2392 / 128 * power)) ** (16384 / 2610)


def _hlg_curve(signal: Planes) -> Planes:
    signal = signal.clip(0, 1)
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)


def _camera_curve(signal: Planes) -> Planes:
    signal = signal.clip(0, 1)
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))


HDR_CURVES: dict[int, Callable[[Planes], Planes]] = {PQ: _pq_curve, HLG: _hlg_curve}


def _from_constant_luminance(planes: Planes, curve: Callable[[Planes], Planes]) -> Planes:
    ramp = np.linspace(0, 1, 1024, dtype=np.float32)
    luma, blue_difference, red_difference = planes

    def primary(difference: Planes, weight: float) -> Planes:
        below, above = np.interp([1 - weight, weight], curve(ramp), ramp)
        return luma + 2 * difference * np.where(difference <= 0, below, 1 - above)

    red, blue = primary(red_difference, LUMINANCE[0]), primary(blue_difference, LUMINANCE[2])
    green = (curve(luma) - LUMINANCE[0] * curve(red) - LUMINANCE[2] * curve(blue)) / LUMINANCE[1]
    return np.stack([red, np.interp(green, curve(ramp), ramp), blue], dtype=np.float32)


def _light(signal: Planes, frame: av.VideoFrame) -> Planes:
    """Convert a signal to linear RGB as a display gives it off, where 1 is white."""
    curve = HDR_CURVES.get(frame.color_trc)
    light = curve(signal) if curve else signal.clip(0, 1) ** SCREEN_GAMMA
    if frame.colorspace == ICTCP:
        light = RGB_FROM_LMS @ light
    if frame.color_trc == HLG:  # it records the scene's light, which a display of 1,000 nits shows with more contrast
        return light * (LUMINANCE @ light).clip(0) ** 0.2 * (1000 / WHITE_NITS)
    return light * (10_000 / WHITE_NITS) if frame.color_trc == PQ else light


def _screen_signal(light: Planes, frame: av.VideoFrame) -> Planes:
    """Tone-map linear light to the BT.709 signal of an ordinary screen."""
    primaries = BT2020 if frame.color_primaries == UNSPECIFIED else frame.color_primaries
    if primaries in BT709_FROM:
        light = BT709_FROM[primaries] @ light
    light = light.clip(0)
    if frame.color_trc in HDR_CURVES:
        # Reinhard's curve above the knee, on the brightest channel so that hues stay.
        peak = light.max(0).clip(KNEE)
        excess = (peak - KNEE) / (1 - KNEE)
        light *= (KNEE + (1 - KNEE) * excess / (1 + excess)) / peak
    return light ** (1 / SCREEN_GAMMA)
