"""What a video really holds, from its packets and its first frame. Headers are often absent or wrong."""

import math
from array import array
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from videoprose.common.errors import VideoError
from videoprose.extract.colour import check_dolby_vision, is_ordinary
from videoprose.extract.container import NO_FRAME, Damage, check_duration, check_frame_size, open_video, video_tracks
from videoprose.extract.h264 import IDR_SLICE, read_nal_units
from videoprose.extract.picture_digest import PictureDigest
from videoprose.extract.time_tags import time_tags
from videoprose.extract.video import CLOCK_RESET_SECONDS, VideoInfo

SEEKABLE = {"mp4", "matroska", "mpegts", "avi", "flv", "asf", "mxf"}
ENCODER_DELAY_SECONDS = 0.1  # tracks that start closer together than this were meant to start together


def probe(path: Path) -> VideoInfo:
    if path.is_file() and path.stat().st_size == 0:
        raise VideoError("is empty; get the file again")
    with open_video(path) as (container, stream):
        declared = (container.duration or 0) / av.time_base
        check_duration(float((stream.duration or 0) * (stream.time_base or 0)))
        scan = _PacketScan(container, stream)
        first = scan.first_frame
        if first is None:
            raise VideoError(NO_FRAME)
        check_frame_size(first.width, first.height)
        check_dolby_vision(first, stream.codec_context.codec_tag)
        duration = scan.duration()
        check_duration(duration)
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        turns, mirrored = _orientation(first)
        width, height = max(1, round(first.width * pixel_aspect)), first.height
        # The header's length may count from zero or from the first packet. Only falling short of both is a cut.
        cut_short = max(scan.last_end, duration) < declared - max(0.5, 0.01 * declared)
        formats = set(container.format.name.split(","))
        intact_h264 = stream.codec_context.name == "h264" and not first.interlaced_frame and scan.is_intact()
        may_skip = intact_h264 and formats & {"mp4", "matroska"} and scan.is_timed_from(first)
        plain_h264 = (
            is_ordinary(first)
            and intact_h264
            and "mp4" in formats
            and first.format.name == "yuv420p"
            and pixel_aspect == 1
            and (turns, mirrored) == (0, False)
            and len(container.streams.video) == 1
        )
        return VideoInfo(
            duration=round(duration, 6),
            width=height if turns % 2 else width,
            height=width if turns % 2 else height,
            frames=max(len(scan.times), 1),
            turns=turns,
            decord_is_right=plain_h264 and not cut_short and scan.is_regular(),
            warning=f"is cut short: {duration:.1f} s of {declared:.1f} s can be read" if cut_short else None,
            skippable=round(scan.unreferenced / len(scan.times), 3) if may_skip else None,
            start=_start(container, stream, first),
            has_sound=bool(container.streams.audio),
            mirrored=mirrored,
            track=video_tracks(container).index(stream),
            seekable=bool(formats & SEEKABLE) and scan.has_one_clock(needs_pts="avi" not in formats),
            pictures=scan.pictures.name(),
            openings=scan.pictures.openings,
            time_tags=time_tags(container),
        )


def read_time_tags(path: Path) -> dict[str, str]:
    """Return what `probe` gives as `time_tags`, from the header alone."""
    with open_video(path) as (container, _):
        return time_tags(container)


def _orientation(frame: av.VideoFrame) -> tuple[int, bool]:
    """Read a frame's display matrix as quarter turns anticlockwise, and whether it is mirrored before them."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 0, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    mirrored = a * d < b * c
    angle = math.atan2(b, -a) if mirrored else math.atan2(-b, a)
    return round(math.degrees(angle) / 90) % 4, mirrored


def _start(container: InputContainer, stream: av.VideoStream, first: av.VideoFrame) -> float:
    """Return when a player shows the first frame. It counts from the earliest track, whatever the file's times."""
    if first.pts is None or container.start_time is None:
        return 0.0
    delay = float(first.pts * (stream.time_base or 0)) - container.start_time / av.time_base
    return round(delay, 6) if delay >= ENCODER_DELAY_SECONDS else 0.0


class _PacketScan:
    """One pass over the packets, decoding only until the first frame appears."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.times = array("d")
        self.first_frame: av.VideoFrame | None = None
        self.pictures = PictureDigest(stream)
        self.last_end = 0.0  # of any track, since sound may outlast the picture
        self.unreferenced = 0  # H.264 frames
        self._trimmed = self._broken = self._untimed = self._misleads_decord = False
        self._last_length = 0.0
        self._resets: list[int] = []  # where the clock starts again
        decoded_at = -math.inf
        self._fallback_length = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        self._tick = float(stream.time_base or 0)
        self._damage = Damage()
        is_h264 = stream.codec_context.name == "h264"
        for packet in self._damage.packets(container):
            if packet.time_base is None:
                continue
            stamp = packet.pts if packet.pts is not None else packet.dts
            tick = float(packet.time_base)
            if stamp is not None:
                self.last_end = max(self.last_end, (stamp + (packet.duration or 0)) * tick)
            if packet.stream.index != stream.index:
                continue
            if self.first_frame is None:
                self.first_frame = next(iter(self._damage.decode(stream, packet)), None)
            self.pictures.add(packet)
            self._broken |= packet.is_corrupt
            self._untimed |= packet.pts is None
            if is_h264:
                self._look_inside(packet)
            if packet.dts is not None:  # presentation times also step back where frames are merely reordered
                if packet.dts * tick < decoded_at - CLOCK_RESET_SECONDS:
                    self._resets.append(len(self.times))
                decoded_at = packet.dts * tick
            if packet.is_discard:
                self._trimmed = True
            elif stamp is not None:
                self.times.append(stamp * tick)
                self._last_length = (packet.duration or 0) * tick
            else:
                self.times.append(self.times[-1] + self._fallback_length if self.times else 0)
        self.first_frame = self.first_frame or next(iter(self._damage.decode(stream, None)), None)

    def duration(self) -> float:
        """Add up the length of each stretch of the clock. Recordings that were joined end to end restart it."""
        times = np.asarray(self.times or [0.0])
        stretches = [stretch for stretch in np.split(times, self._resets) if len(stretch)]
        return float(sum(np.ptp(stretch) + (self._last_length or self._fallback_length) for stretch in stretches))

    def is_intact(self) -> bool:
        return not (self._broken or self._damage.places)

    def has_one_clock(self, needs_pts: bool) -> bool:
        return not (self._resets or (needs_pts and self._untimed))

    def is_timed_from(self, first: av.VideoFrame) -> bool:
        """Say whether the packets alone say when each frame is shown."""
        if self._untimed or self._resets or not self.times or first.pts is None:
            return False
        return min(self.times) == first.pts * self._tick and len(np.unique(self.times)) == len(self.times)

    def is_regular(self) -> bool:
        """Say whether frame number n is shown at n / rate, which is all that decord knows of time."""
        if self._trimmed or self._misleads_decord or len(self.times) < 2:
            return False
        times, step = np.sort(self.times), self.duration() / len(self.times)
        return bool(np.abs(times - np.arange(len(times)) * step).max() < step / 20)

    def _look_inside(self, packet: "av.Packet[Any]") -> None:
        units = read_nal_units(packet)
        self._broken |= not units.whole
        self.unreferenced += not units.is_reference
        # decord knows one frame size, and miscounts after seeking to a key frame that isn't IDR, as in open GOPs.
        self._misleads_decord |= units.sets_parameters or (packet.is_keyframe and IDR_SLICE not in units.kinds)
