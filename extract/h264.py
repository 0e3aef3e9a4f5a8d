"""Which packets of an H.264 stream can be left undecoded without changing a pixel of the frames that are wanted.

Two kinds can: a frame that nothing refers to, and everything between the last wanted frame and the next IDR frame,
after which nothing looks back. Packets must be as MP4 and Matroska store them, with four-byte lengths and true times.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import av
import numpy as np

IDR_SLICE, SEQUENCE_PARAMETERS, PICTURE_PARAMETERS = 5, 7, 8  # types of NAL unit
MOST_BYTES_HELD = 32 << 20
MOST_PACKETS_HELD = 2000
MOST_REORDERED = 16  # so the first frame to be shown is among this many and one


class NalUnits(NamedTuple):
    """What the headers of a packet's NAL units say."""

    kinds: frozenset[int]
    is_reference: bool
    whole: bool  # their lengths add up to the packet's
    sets_parameters: bool  # which later frames need, whatever they refer to


def read_nal_units(packet: "av.Packet[Any]") -> NalUnits:
    data, kinds = memoryview(packet), set()
    at, is_reference = 0, False
    while at + 4 < len(data):
        kinds.add(data[at + 4] & 0x1F)
        is_reference |= bool(data[at + 4] & 0x60)  # nal_ref_idc
        at += 4 + int.from_bytes(data[at : at + 4])
    # Clips that were joined without re-encoding may bring their parameters beside the packet, not in it.
    sets_parameters = bool(kinds & {SEQUENCE_PARAMETERS, PICTURE_PARAMETERS}) or packet.has_sidedata("new_extradata")
    return NalUnits(frozenset(kinds), is_reference, at == len(data), sets_parameters)


def needed_packets(
    packets: Iterable["av.Packet[Any]"], ticks: Sequence[float], origin: int | None = None
) -> Iterator["av.Packet[Any]"]:
    """Yield the packets that must be decoded to show the frames at `ticks`.

    Those are ascending, in the stream's time base, and counted from its first frame. `origin` is that
    frame's time, where the packets start later.
    """
    moments = np.asarray(ticks)
    for run, next_start in _runs(packets):
        shown = np.sort([packet.pts for packet, _ in run if not packet.is_discard])
        wanted = set(shown[-1:] if next_start is None else ())
        if len(shown):
            if origin is None:
                origin = shown[0]
                wanted.add(origin)  # the decoder's clock starts from it
            # A frame stays on screen until the next. Where a run was cut, one from the other part may come sooner.
            edges = np.append(shown, shown[-1] if next_start is None else next_start) - origin
            wanted.update(shown[np.diff(moments.searchsorted(edges)) > 0])
        needs = [packet.pts in wanted or units.sets_parameters for packet, units in run]
        last = len(run) if next_start is None else max(np.flatnonzero(needs), default=-1)
        for (packet, units), needed in zip(run[: last + 1], needs, strict=False):
            if needed or units.is_reference:
                yield packet
        if origin is not None and next_start is not None and next_start - origin > moments.max(initial=0):
            return  # or each segment of a long video would be read to the video's end


def _runs(packets: Iterable["av.Packet[Any]"]) -> Iterator[tuple[list[tuple["av.Packet[Any]", NalUnits]], int | None]]:
    """Yield the packets up to each IDR frame, with that frame's time, or None where memory or the file ran out."""
    run: list[tuple[av.Packet[Any], NalUnits]] = []
    held = shown = 0
    for packet in packets:
        units = read_nal_units(packet)
        starts_afresh = IDR_SLICE in units.kinds and not packet.is_discard
        full = shown > MOST_REORDERED and (held > MOST_BYTES_HELD or len(run) >= MOST_PACKETS_HELD)
        if run and (starts_afresh or full):
            yield run, packet.pts if starts_afresh else None
            run, held = [], 0
        run.append((packet, units))
        held, shown = held + packet.size, shown + (not packet.is_discard)
    yield run, None
