"""WebVTT and SRT, in which no sentence is taken for markup."""

import html
import os
from collections.abc import Callable, Iterable

from videoprose.common.files import digest
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.outline import outline_of

LONGEST_NAME = 255  # bytes, on the usual file systems
TRANSCRIPTS, CHAPTERS, SCREEN_TEXT = "transcripts", "chapters", "screen_text"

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


def srt_text(text: str) -> str:
    return _one_line(text).translate(_SRT_LOOKALIKES)


def from_srt(text: str, original: str) -> str:
    """With the characters back that `original` has, and that SRT had in other forms."""
    return text.translate({form: plain for plain, form in _SRT_LOOKALIKES.items() if chr(plain) in original})


def webvtt(cues: Iterable[Cue], language: str | None = None) -> str:
    blocks = (f"\n{_span(seconds, '.')}\n{html.escape(_one_line(text), quote=False)}\n" for text, seconds in cues)
    return "WEBVTT\n" + (f"Language: {_one_line(language)}\n" if language else "") + "".join(blocks)


def srt(cues: Iterable[Cue]) -> str:
    return "\n".join(
        f"{number}\n{_span(seconds, ',')}\n{srt_text(text)}\n" for number, (text, seconds) in enumerate(cues, 1)
    )


SUBTITLE_FORMATS: dict[str, Callable[[Iterable[Cue]], str]] = {"vtt": webvtt, "srt": srt}


def subtitle_files(caption: Caption) -> dict[str, str]:
    files = {}
    if cues := list(zip(caption.sentences, caption.timestamps or (), strict=False)):
        for suffix, render in SUBTITLE_FORMATS.items():
            text = render(cues)
            files[_name("subtitles", caption.id, suffix)] = _with_authors(text, caption) if suffix == "vtt" else text
    if caption.speech is not None:
        spoken = [(text, (start, end)) for text, start, end in caption.speech]
        files[_name(TRANSCRIPTS, caption.id, "vtt")] = webvtt(spoken, caption.language)
    if caption.screen_text:
        files[_name(SCREEN_TEXT, caption.id, "vtt")] = webvtt((each.text, each[1:3]) for each in caption.screen_text)
    if outline := outline_of(caption):
        files[_name(CHAPTERS, caption.id, "vtt")] = webvtt((each.title, each[1:]) for each in outline.chapters)
        files[_name(CHAPTERS, caption.id, "txt")] = outline.lines()
    return files


def _with_authors(text: str, caption: Caption) -> str:
    """In a comment, which SRT has no way to write."""
    if not caption.correction:
        return text
    numbers = ", ".join(str(number) for number, each in enumerate(caption.timed_sentences, 1) if each.author == PERSON)
    note = f"NOTE {html.escape(_one_line(caption.correction))}\nCues by a person: {numbers or 'none'}\n"
    return text.replace("\n", f"\n\n{note}", 1)


def _name(folder: str, video: str, suffix: str) -> str:
    """A name that would be too long is cut, and ends in a digest of the whole."""
    parent, slash, name = video.rpartition("/")
    if len(os.fsencode(f"{name}.{suffix}")) > LONGEST_NAME:
        name = f"{os.fsencode(name)[:200].decode(errors='ignore')}-{digest(name)}"
    return f"{folder}/{parent}{slash}{name}.{suffix}"
