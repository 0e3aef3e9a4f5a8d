"""WebVTT and SRT, in which no sentence is taken for markup."""

import html
from collections.abc import Callable, Iterable

Cue = tuple[str, tuple[float, float]]  # a sentence, and its start and end in seconds

# SRT has no escapes. Players read tags in angle brackets and braces, and commands after a backslash.
_SRT_LOOKALIKES = str.maketrans("<>{}\\", "＜＞｛｝＼")


def _span(seconds: tuple[float, float], decimal_mark: str) -> str:
    start = round(1000 * seconds[0])
    ticks = (start, max(start + 1, round(1000 * seconds[1])))
    return " --> ".join(
        f"{tick // 3_600_000:02d}:{tick // 60_000 % 60:02d}:{tick // 1000 % 60:02d}{decimal_mark}{tick % 1000:03d}"
        for tick in ticks
    )


def _one_line(text: str) -> str:
    return " ".join(text.split())


def webvtt(cues: Iterable[Cue], language: str | None = None) -> str:
    blocks = (f"\n{_span(seconds, '.')}\n{html.escape(_one_line(text), quote=False)}\n" for text, seconds in cues)
    return "WEBVTT\n" + (f"Language: {_one_line(language)}\n" if language else "") + "".join(blocks)


def srt(cues: Iterable[Cue]) -> str:
    return "\n".join(
        f"{number}\n{_span(seconds, ',')}\n{_one_line(text).translate(_SRT_LOOKALIKES)}\n"
        for number, (text, seconds) in enumerate(cues, 1)
    )


SUBTITLE_FORMATS: dict[str, Callable[[Iterable[Cue]], str]] = {"vtt": webvtt, "srt": srt}
