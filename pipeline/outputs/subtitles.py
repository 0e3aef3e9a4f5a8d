"""WebVTT and SRT, in which no sentence is taken for markup."""

import html
import os
from collections.abc import Callable, Iterable

from videoprose.common.files import digest
from videoprose.common.spans import Cue
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.outputs.caption import SCREEN_TEXT, Caption
from videoprose.pipeline.outputs.outline import outline_of

LONGEST_NAME = 255  # bytes, on the usual file systems
SUBTITLES, TRANSCRIPTS, CHAPTERS = "subtitles", "transcripts", "chapters"  # folders, as SCREEN_TEXT is too

# SRT has no escapes. Players read tags in angle brackets and braces, and commands after a backslash.
_SRT_LOOKALIKES = str.maketrans("<>{}\\", "＜＞｛｝＼")


def webvtt(cues: Iterable[Cue], language: str | None = None) -> str:
    header = f"WEBVTT\nLanguage: {_one_line(language)}\n" if language else "WEBVTT\n"
    blocks = (
        f"\n{_times(start, end, '.')}\n{html.escape(_one_line(text), quote=False)}\n" for text, start, end in cues
    )
    return header + "".join(blocks)


def srt(cues: Iterable[Cue]) -> str:
    numbered = enumerate(cues, 1)
    return "\n".join(
        f"{number}\n{_times(start, end, ',')}\n{srt_text(text)}\n" for number, (text, start, end) in numbered
    )


SUBTITLE_FORMATS: dict[str, Callable[[Iterable[Cue]], str]] = {"vtt": webvtt, "srt": srt}


def subtitle_files(caption: Caption) -> dict[str, str]:
    """Return the text of each of a video's own files, by its path inside the folder."""
    files = {}
    if caption.timed_sentences and caption.duration is not None:
        cues = [(each.text, *caption.timestamp_of(each)) for each in caption.timed_sentences]
        for suffix, render in SUBTITLE_FORMATS.items():
            text = render(cues)
            files[_name(SUBTITLES, caption.id, suffix)] = _with_authors(text, caption) if suffix == "vtt" else text
    if caption.speech is not None:
        files[_name(TRANSCRIPTS, caption.id, "vtt")] = webvtt(caption.speech, caption.language)
    if caption.screen_text:
        files[_name(SCREEN_TEXT, caption.id, "vtt")] = webvtt(each[:3] for each in caption.screen_text)
    outline = outline_of(caption)
    if outline:
        files[_name(CHAPTERS, caption.id, "vtt")] = webvtt(outline.chapters)
        files[_name(CHAPTERS, caption.id, "txt")] = outline.lines()
    return files


def srt_text(text: str) -> str:
    """Return a text as SRT can hold it."""
    return _one_line(text).translate(_SRT_LOOKALIKES)


def from_srt(text: str, original: str) -> str:
    """Put back the characters that `original` has, and that SRT had in other forms."""
    return text.translate({form: plain for plain, form in _SRT_LOOKALIKES.items() if chr(plain) in original})


def _times(start: float, end: float, decimal_mark: str) -> str:
    first = round(1000 * start)
    milliseconds = (first, max(first + 1, round(1000 * end)))
    return " --> ".join(
        f"{each // 3_600_000:02d}:{each // 60_000 % 60:02d}:{each // 1000 % 60:02d}{decimal_mark}{each % 1000:03d}"
        for each in milliseconds
    )


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _with_authors(text: str, caption: Caption) -> str:
    """Add a comment that says which cues a person wrote. SRT has no way to."""
    if not caption.correction:
        return text
    numbers = ", ".join(str(number) for number, each in enumerate(caption.timed_sentences, 1) if each.author == PERSON)
    note = f"NOTE {html.escape(_one_line(caption.correction))}\nCues by a person: {numbers or 'none'}\n"
    return text.replace("\n", f"\n\n{note}", 1)


def _name(folder: str, video: str, suffix: str) -> str:
    """Return a file's path. A name that would be too long is cut, and ends in a digest of the whole."""
    parent, slash, name = video.rpartition("/")
    if len(os.fsencode(f"{name}.{suffix}")) > LONGEST_NAME:
        name = f"{os.fsencode(name)[:200].decode(errors='ignore')}-{digest(name)}"
    return f"{folder}/{parent}{slash}{name}.{suffix}"
