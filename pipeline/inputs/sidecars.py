"""Files that hold one video's captions and are named after it: subtitles, or plain text."""

import html
import os
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from videoprose.common.errors import UserError, first_line
from videoprose.common.telemetry import is_telemetry
from videoprose.common.video_names import VIDEO_EXTENSIONS, strip_video_extension
from videoprose.pipeline.inputs.rows import Event, Row, ends_a_sentence, timed_row

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
SIDECAR_SUFFIXES = (*SUBTITLE_SUFFIXES, ".txt")

_FLAGS = ("sdh", "cc", "default")  # as in walk.en.sdh.srt
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(?:[-_][A-Za-z]{2,4})?")
_WORD_TIME = re.compile(r"<[\d:.]+>")
_SENTENCE_START = re.compile(r"(an?|the) |[A-Z][a-z]*,? [a-z]|[^\x00-\u2e7f]\S*$")


def is_sidecar(path: Path, text: str) -> bool:
    """Whether a file holds the captions of one video.

    A .txt may also be MSVD's list, whose lines start with an id where these start with a sentence.
    """
    if path.suffix.lower() != ".txt":
        return path.suffix.lower() in SUBTITLE_SUFFIXES
    if strip_video_extension(path.stem) != path.stem or _has_video_beside(path):
        return True
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    starts = [lines[0], *(line for before, line in pairwise(lines) if ends_a_sentence(before))]
    return not any("\t" in line for line in lines) and all(map(_SENTENCE_START.match, starts))


def sidecar_row(path: Path, text: str, folder: Path | None = None) -> Row:
    """Read a sidecar as a row. The video's name is the file's, relative to `folder` if one is given."""
    tags, language = _tags_of(path)
    name = path.relative_to(folder or path.parent).with_suffix("").as_posix().removesuffix(tags)
    if path.suffix.lower() == ".txt":
        return Row(name, text, language=language)
    cues = read_cues(path, text)
    events = [] if is_telemetry([cue.sentence for cue in cues]) else _whole_sentences(cues)
    row = timed_row(name, [event.sentence for event in events], [event[:2] for event in events])
    return row._replace(language=language)


def _tags_of(path: Path) -> tuple[str, str | None]:
    """Return what follows the video's name in the file's, and the language among that.

    Tags are flags and one language, in any order. They end where the rest of the name is a video's.
    """
    name, language = path.stem, None
    while strip_video_extension(name) == name and not _has_video_beside(path.with_name(name + path.suffix)):
        rest, _, tag = name.rpartition(".")
        if not rest:
            break
        if tag.lower() not in _FLAGS:
            code = _language_of(tag)
            # Alone, hi is Hindi. After a language, it is for the hearing impaired.
            if code is None or language not in (None, "hi"):
                break
            language = code
        name = rest
    return path.stem.removeprefix(name), language


def _language_of(tag: str) -> str | None:
    """Return the language that a tag gives, by its code or by its English name."""
    if _LANGUAGE_CODE.fullmatch(tag) or tag == "HI":
        return tag.replace("HI", "hi")
    return _language_codes().get(tag.partition("(")[0].strip().casefold())


@cache
def _language_codes() -> dict[str, str]:
    """Map names to codes, for languages with two-letter codes. The names of some others are everyday words."""
    from babel import Locale

    return {name.casefold(): code for code, name in Locale("en").languages.items() if len(code) == 2}


def read_cues(path: Path, text: str) -> list[Event]:
    """Parse subtitles into cues, in the file's order, each as plain text on one line."""
    import pysubs2

    kind = path.suffix.lower()[1:]
    try:
        subtitles = pysubs2.SSAFile.from_string(_WORD_TIME.sub("", text), kind)
    except (pysubs2.Pysubs2Error, ValueError, IndexError, KeyError) as error:
        raise UserError(
            f"{path} can't be read as subtitles ({first_line(error)}). Fix it, or save it again."
        ) from error
    if kind in ("srt", "vtt"):
        _check_times(path, text, len(subtitles))
    cues = []
    for cue in subtitles:
        # pysubs2 leaves WebVTT's escapes in the text, and with them the notes and the name that precede the next cue.
        words = html.unescape(re.split(r"\n\s*\n", cue.plaintext)[0]) if kind == "vtt" else cue.plaintext
        if words.strip() and not cue.is_comment:
            cues.append(Event(cue.start / 1000, cue.end / 1000, " ".join(words.split())))
    return cues


def _check_times(path: Path, text: str, cues: int) -> None:
    """Refuse a line of times that can't be parsed, since it would become part of the cue before it."""
    from pysubs2.formats import SubripFormat, WebVTTFormat

    times = (WebVTTFormat if path.suffix.lower() == ".vtt" else SubripFormat).TIMESTAMP
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"\s*\d[\d:.,\s]*-+>", line) and len(times.findall(line)) != 2:
            raise UserError(
                f"{path}, line {number}: the times can't be read. Write them as 00:00:01.000 --> 00:00:02.500."
            )
    if not cues and text.strip() and not text.lstrip().startswith("WEBVTT"):
        raise UserError(f"{path} holds no cue with times. If it is plain text, name it {path.stem}.txt.")


def _whole_sentences(cues: list[Event]) -> list[Event]:
    """Join the cues that one sentence was broken over. Where nothing has a full stop, each cue is a sentence."""
    has_stops = any(ends_a_sentence(cue.sentence) for cue in cues)
    events: list[Event] = []
    for cue in sorted(cues, key=lambda cue: cue.start):
        if has_stops and events and not ends_a_sentence(events[-1].sentence) and cue.sentence[0].islower():
            start, _, opening = events.pop()
            cue = Event(start, cue.end, f"{opening} {cue.sentence}")
        events.append(cue)
    return events


def _has_video_beside(path: Path) -> bool:
    suffixes = (f".{spelling}" for each in VIDEO_EXTENSIONS for spelling in (each, each.upper()))
    return any(os.path.isfile(path.with_suffix(suffix)) for suffix in suffixes)  # noqa: PTH113 - takes any length
