"""Opening a video file with PyAV, within the limits."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from videoprose.common.errors import VideoError, unreadable_video

MAX_SIDE = 8192
MAX_PIXELS = MAX_SIDE * MAX_SIDE
MAX_HOURS = 48
NO_FRAME = "has no frame that can be decoded; get the file again"
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}

# Formats that hold their own pixels. FFmpeg also reads playlists, whatever the file's name, and opens what they list.
FORMATS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,gif,ogg,mxf,dv,rm,yuv4mpegpipe,ivf,nut,wtv,h264,hevc,m4v,dhav"


@contextmanager
def open_video(path: Path, track: int | None = None) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a file, with the given one of its `video_tracks`, or else the one that a player shows."""
    try:
        container = av.open(
            str(path.absolute()),  # or FFmpeg reads "clip:12.mp4" as an address
            container_options={"format_whitelist": FORMATS, "protocol_whitelist": "file"},
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        _check_readable(path)  # FFmpeg also reports a header that ends early as an input/output error
        raise VideoError(
            "is not a video that can be opened: it may be an unfinished download or recording, a web page, a "
            "playlist, or a recorder's own encrypted format; get the file again, or export it as MP4"
        ) from error
    with container:
        tracks = video_tracks(container)
        if track is None:
            stream = max(tracks, key=_preference, default=None)
        else:
            stream = tracks[track] if track < len(tracks) else None
        if stream is None or stream.codec_context is None:
            if next(Damage().packets(container), None) is None:  # the header was cut before it named the picture
                raise VideoError("ends before its first frame: it may be an unfinished download; get the file again")
            if stream is None:
                raise VideoError("has no video track, only sound, text or a cover; use a file that has the video")
            raise VideoError("uses a codec that FFmpeg can't decode; convert it to H.264")
        check_frame_size(stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.thread_count = 1  # videos are decoded side by side, not frames
        stream.codec_context.options = {"max_pixels": str(2 * MAX_PIXELS)}  # the size may change midway
        yield container, stream


def _check_readable(path: Path) -> None:
    try:
        with path.open("rb") as file:
            file.read(1)
    except OSError as error:
        raise unreadable_video(error) from error


def video_tracks(container: InputContainer) -> list[av.VideoStream]:
    return [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]


def _preference(stream: av.VideoStream) -> tuple[bool, bool]:
    """Rank a track. The default comes first, and where several are marked so, or none, one that isn't a still."""
    is_still = stream.frames == 1 or stream.disposition & Disposition.still_image
    return bool(stream.disposition & Disposition.default), not is_still


def check_frame_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise VideoError(f"has frames of {width}×{height}, past the limit of {MAX_SIDE} pixels a side; scale it down")


def check_duration(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise VideoError(f"lasts {seconds / 3600:,.0f} hours, past the limit of {MAX_HOURS}; cut it into parts")


def _decoder_for(stream: av.VideoStream) -> av.VideoCodecContext:
    """Return a stream's own decoder, or libvpx for a WebM with an alpha layer, which FFmpeg's own leave out."""
    own = stream.codec_context
    has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    if not (has_alpha and own.name in ALPHA_DECODERS):
        return own
    decoder = av.VideoCodecContext.create(ALPHA_DECODERS[own.name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count, decoder.options = 1, {"max_pixels": str(2 * MAX_PIXELS)}
    return decoder


class Damage:
    """Reads packets and frames past damage, and counts the places that had to be skipped."""

    def __init__(self) -> None:
        self.places = 0
        self._decoder: tuple[av.VideoStream, av.VideoCodecContext] | None = None

    def packets(self, container: InputContainer, *streams: av.VideoStream) -> Iterator["av.Packet[Any]"]:
        try:
            # An empty packet would flush the decoder.
            yield from (packet for packet in container.demux(*streams) if packet.size)
        except av.FFmpegError:
            self.places += 1

    def frames(self, stream: av.VideoStream, packets: Iterable["av.Packet[Any]"]) -> Iterator[av.VideoFrame]:
        for packet in packets:
            yield from self.decode(stream, packet)
        yield from self.decode(stream, None)

    def decode(self, stream: av.VideoStream, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        if self._decoder is None or self._decoder[0] is not stream:
            self._decoder = stream, _decoder_for(stream)
        try:
            frames = self._decoder[1].decode(packet)
        except av.FFmpegError:
            self.places += 1
            return []
        self.places += sum(frame.is_corrupt for frame in frames)
        return frames
