"""A long video's chapters and summary. They are made from its caption as it stands, and so follow corrections."""

from typing import NamedTuple

from videoprose.models.text.chapters import LONG_SECONDS, Chapter, chapters, gist, unusual
from videoprose.models.text.paragraphs import built_paragraph
from videoprose.models.text.visits import overview
from videoprose.pipeline.outputs.caption import BUILT, Caption


class Outline(NamedTuple):
    chapters: list[Chapter]
    summary: str

    def lines(self) -> str:
        """Return the text that video sites read chapters from, in which the first is at 0:00."""
        starts = [0, *(int(each.start) for each in self.chapters[1:])]
        clocks = (f"{at // 3600}:{at // 60 % 60:02d}:{at % 60:02d}".removeprefix("0:") for at in starts)
        lines = (f"{clock} {each.title}\n" for clock, each in zip(clocks, self.chapters, strict=True))
        return f"{self.summary}\n\n" + "".join(lines)


def outline_of(caption: Caption) -> Outline | None:
    """Return the chapters and the summary of a long video, or None for a short one."""
    if (caption.duration or 0) <= LONG_SECONDS:
        return None
    sentences, speech = [each.cue for each in caption.timed_sentences], caption.speech or ()
    screen_text = [each[:3] for each in caption.screen_text or ()]
    title_cards = [each[:3] for each in caption.screen_text or () if each.is_title_card]
    parts = chapters((caption.start, round(caption.end, 3)), sentences, speech, screen_text, title_cards)
    if not parts:
        return None
    is_a_talk = sum(len(text) for text, _, _ in speech) > 2 * len(caption.text)
    quotes = gist(parts, speech) if is_a_talk else []
    if quotes:
        return Outline(parts, " … ".join(f'"{text}"' for text, _, _ in quotes))
    chosen = gist(parts, sentences, first=unusual(sentences))
    if caption.style != BUILT:
        return Outline(parts, " ".join(text for text, _, _ in chosen))
    visits = overview(caption.object_tracks or (), (caption.start, caption.end))
    return Outline(parts, f"{visits} {built_paragraph(chosen)}".strip())
