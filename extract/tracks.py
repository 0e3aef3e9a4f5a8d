"""What sound and subtitle tracks have in common: an order of preference, a language, and packets with times."""

from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from videoprose.extract.container import Damage
from videoprose.extract.video import CLOCK_RESET_SECONDS

SEEK_MARGIN_SECONDS = 10
# ISO 639-2 has two codes for these languages, and files use both.
_TWINS = """alb:sqi arm:hye baq:eus bur:mya chi:zho cze:ces dut:nld fre:fra geo:kat ger:deu gre:ell ice:isl mac:mkd
    mao:mri may:msa per:fas rum:ron slo:slk tib:bod wel:cym"""
_SAME_LANGUAGE = dict(pair.split(":") for pair in _TWINS.split())


def by_preference(streams: Iterable[Any]) -> list[Any]:
    """Return the streams that have a decoder, the default ones first."""
    readable = (stream for stream in streams if stream.codec_context is not None)
    return sorted(readable, key=lambda stream: not stream.disposition & Disposition.default)


def language_of(stream: Any) -> str | None:
    code = (stream.language or "und").lower()
    return None if code in ("und", "mul", "mis", "zxx") else _SAME_LANGUAGE.get(code, code)


def timed_packets(
    container: InputContainer, stream: Any, start: float, end: float, seekable: bool = True
) -> Iterator[tuple[float, Any]]:
    """Yield a track's packets with their times, from somewhat before `start` until `end`.

    A player's clock starts with the earliest track. Recordings that were joined end to end restart their clock,
    and so aren't `seekable`.
    """
    origin = container.start_time or 0
    if start > SEEK_MARGIN_SECONDS and seekable:
        container.seek(origin + round((start - SEEK_MARGIN_SECONDS) * av.time_base))
    time = expected = 0.0
    shift = -origin / av.time_base  # from the file's times to the player's
    for packet in Damage().packets(container, stream):
        if packet.pts is not None:
            time = float(packet.pts * stream.time_base) + shift
        if not seekable and time < expected - CLOCK_RESET_SECONDS:
            time, shift = expected, shift + expected - time
        expected = time + float((packet.duration or 0) * stream.time_base)
        if time >= end:
            return
        if time >= start - SEEK_MARGIN_SECONDS or seekable:
            yield time, packet
