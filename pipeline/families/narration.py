"""A sentence for each segment from a vision-language model, whether it runs here or on a server."""

from collections.abc import Sequence
from itertools import count, starmap, zip_longest
from pathlib import Path

from videoprose.extract.video import Pixels
from videoprose.models.pretrained.grounding import Evidence
from videoprose.models.pretrained.model import Answer, Conversation, Model
from videoprose.models.pretrained.prose import Choice, paragraph
from videoprose.models.pretrained.writer import PARTS, Writer
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.families.base import Corpus, Describer, FrameWorker
from videoprose.pipeline.families.matching import Matcher
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import Caption

SHOWN_EARLY = 3
RUNNERS_UP = 7


def conversation_about(segment: Segment, frames: Sequence[Pixels], writer: Writer) -> Conversation:
    return writer.conversation(frames, [time - segment.start for time in segment.frames], segment.speech)


class Narration(Describer):
    """Its records hold whole answers, and the name of the part that is their caption."""

    def __init__(self, journal: Path, corpus: Corpus, author: str, usual_part: str = "all") -> None:
        super().__init__(journal, corpus, author)
        self._usual_part, self._shown = usual_part, count()

    def finished(self, record: Record) -> None:
        """The first few are shown, so that a poor prompt is noticed before hours have gone by."""
        if "sentences" in record and next(self._shown) < SHOWN_EARLY:
            log.info("For example: %s", self._choices(record)[0].text)

    def caption(self, video: Video, said: Sequence[tuple[Segment, Record]]) -> Caption:
        caption = super().caption(video, said)
        stretches = [(segment.place(0), segment.place(1)) for segment, _ in said]
        kept = paragraph(zip((self._choices(record) for _, record in said), stretches, strict=True))
        texts, confidences = [choice.text for choice, _ in kept], [choice.confidence for choice, _ in kept]
        return caption.saying(texts, [stretch for _, stretch in kept], confidences)

    def _choices(self, record: Record) -> list[Choice]:
        part = PARTS[record.get("part", self._usual_part)]
        return [Choice(part(text)[0], sure) for text, sure in record.get("choices") or [(*record["sentences"], None)]]


class NarrationWorker(FrameWorker):
    def __init__(self, model: Model, writer: Writer, store: FrameStore, matcher: Matcher | None) -> None:
        """`matcher` is for a writer that is grounded."""
        super().__init__(store)
        self._model, self._writer, self._matcher = model, writer, matcher

    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]:
        conversations = [conversation_about(*each, self._writer) for each in zip(segments, frames, strict=True)]
        evidence = list(map(self._matcher.evidence, segments, frames)) if self._matcher else []
        return list(
            starmap(self._record, zip_longest(self._writer.write(self._model, conversations, evidence), evidence))
        )

    def close(self) -> None:
        super().close()
        self._model.close()

    def _record(self, answers: Sequence[Answer], evidence: Evidence | None) -> Record:
        if not (choices := self._writer.ranked(answers, evidence)):
            way_out = (
                "try another prompt" if answers[0].is_finished else "if it thinks first, raise pretrained.max_tokens"
            )
            return {"failure": answers[0].problem or f"got no words from the model; {way_out}"}
        kept = [(text, sure and round(sure, 3)) for text, sure in choices[: 1 + RUNNERS_UP]]
        return {"sentences": [choices[0].text], "choices": kept, "part": self._writer.part}
