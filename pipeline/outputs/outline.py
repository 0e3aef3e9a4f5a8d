"""A long video's chapters and summary. They are made from its caption as it stands, and so follow corrections."""

from typing import NamedTuple

from videoprose.models.text.chapters import LONG_SECONDS, Chapter, chapters, gist
from videoprose.models.text.paragraphs import Event, built_paragraph
from videoprose.pipeline.outputs.caption import BUILT, Caption


class Outline(NamedTuple):
    chapters: list[Chapter]
    summary: str

    def lines(self) -> str:
        """As video sites read them under a video: the first is at 0:00."""
        starts = [0, *(int(each.start) for each in self.chapters[1:])]
        clocks = (f"{at // 3600}:{at // 60 % 60:02d}:{at % 60:02d}".removeprefix("0:") for at in starts)
        lines = (f"{clock} {each.title}\n" for clock, each in zip(clocks, self.chapters, strict=True))
        return f"{self.summary}\n\n" + "".join(lines)


def outline_of(caption: Caption) -> Outline | None:
    if (caption.duration or 0) <= LONG_SECONDS:
        return None
    sentences, speech = [each[:3] for each in caption.timed_sentences], caption.speech or ()
    texts = [each[:3] for each in caption.screen_text or ()]
    cards = [each[:3] for each in caption.screen_text or () if each.is_title_card]
    if not (parts := chapters((caption.start, round(caption.end, 3)), sentences, speech, texts, cards)):
        return None
    is_a_talk = sum(len(text) for text, _, _ in speech) > 2 * len(caption.text)
    if is_a_talk and (said := gist(parts, speech)):
        return Outline(parts, " … ".join(f'"{each}"' for each in said))
    seen = gist(parts, sentences)
    return Outline(parts, built_paragraph(list(map(Event, seen))) if caption.style == BUILT else " ".join(seen))
