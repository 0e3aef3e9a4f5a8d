"""A name for a video's coded pictures, which stays the same when they are retagged or put in another container."""

import hashlib
from collections.abc import Iterator
from typing import Any

import av

START_CODE = b"\0\0\1"


class PictureDigest:
    """H.264 and HEVC are framed in two ways, and a muxer may add units to them. So only their slices count."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._digest, self._codec = hashlib.sha256(), stream.codec_context.name
        self._has_lengths = (stream.codec_context.extradata or b"")[:1] == b"\1"  # as in MP4 and Matroska
        self._packets = 0
        self.openings = ""  # see `VideoInfo`

    def add(self, packet: "av.Packet[Any]") -> None:
        if self._packets.bit_count() == 1:  # only now is the packet before known to be whole
            self.openings += self._digest.hexdigest()[:8]
        self._packets += 1
        if self._codec not in ("h264", "hevc"):
            self._digest.update(packet)
            return
        for unit in self._units(bytes(packet)):
            if unit and self._is_slice(unit[0]):
                self._digest.update(unit.rstrip(b"\0"))

    def name(self) -> str:
        return self._digest.hexdigest()[:32]

    def _units(self, data: bytes) -> Iterator[bytes]:
        if not self._has_lengths:
            yield from data.split(START_CODE)[1:]
            return
        at = 0
        while at + 4 < len(data):
            end = at + 4 + int.from_bytes(data[at : at + 4])
            yield data[at + 4 : end]
            at = end

    def _is_slice(self, header: int) -> bool:
        return 1 <= header & 0x1F <= 5 if self._codec == "h264" else header >> 1 < 32
