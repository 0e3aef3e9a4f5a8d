"""A sentence for each segment from a vision-language model, whether it runs here or on a server."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, starmap, zip_longest
from pathlib import Path
from typing import Any

from videoprose.extract.video import Pixels
from videoprose.models.pretrained.drafts import Notes
from videoprose.models.pretrained.grounding import Evidence
from videoprose.models.pretrained.model import Answer, Conversation, Model
from videoprose.models.pretrained.writer import PARTS, Writer
from videoprose.models.text.prose import Choice, joined_events
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus, Describer, FrameWorker
from videoprose.pipeline.families.follow_ups import Drafting, Host, Metered, Questioning, notes_on
from videoprose.pipeline.families.matching import Matcher
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import AS_WRITTEN, BUILT, COUNTED, Caption
from videoprose.pipeline.settings.common import CommonSettings

SHOWN_EARLY = 3
RUNNERS_UP = 7


def conversation_about(segment: Segment, frames: Sequence[Pixels], writer: Writer) -> Conversation:
    return writer.conversation(frames, segment.times_within, segment.told)


class Narration(Metered[Segment], Describer):
    """Its records hold whole answers, and the name of the part that is their caption."""

    usual_part = "all"

    def __init__(self, journal: Path, corpus: Corpus, author: str, host: Host, config: CommonSettings) -> None:
        super().__init__(journal, corpus, author)
        self._host, self._config, self._shown = host, config, count()
        self._drafts = not host.is_small if config.paragraphs.drafted is None else config.paragraphs.drafted
        self._questioning = Questioning(journal.parent, self.items, config.questions, host)
        self._drafting = self._drafting_of({})

    def finished(self, record: Record) -> None:
        """The first few are shown, so that a poor prompt is noticed before hours have gone by."""
        super().finished(record)
        if "sentences" in record and next(self._shown) < SHOWN_EARLY:
            log.info("For example: %s", self._choices(record)[0].text)

    def follow_ups(self) -> Iterator[Step[Any]]:
        yield self._questioning
        if self._drafts:
            self._drafting = self._drafting_of(
                {each.id: notes for each in self.captions() if (notes := self._notes(each))}
            )
            yield self._drafting

    def captions(self) -> list[Caption]:
        answers, captions = self._questioning.answers(), []
        for caption in super().captions():
            caption = caption.answered(answers.get(caption.id, {}))
            notes = self._drafts and self._notes(caption)
            captions.append(caption.drafted(self._drafting.paragraph(notes)) if notes else caption)
        return captions

    def caption(self, video: Video, said: Sequence[tuple[Segment, Record]]) -> Caption:
        events = [(self._choices(record), (segment.place(0), segment.place(1))) for segment, record in said]
        kept = joined_events(events) if self.corpus.shots is None else [(some[0], span) for some, span in events]
        texts, confidences = [choice.text for choice, _ in kept], [choice.confidence for choice, _ in kept]
        is_own = any(record.get("part", self.usual_part) == "all" for _, record in said)  # an answer to a user's prompt
        caption = replace(
            super().caption(video, said), style=AS_WRITTEN if is_own else COUNTED if self.corpus.language else BUILT
        )
        return caption.saying(texts, [stretch for _, stretch in kept], confidences)

    def _notes(self, caption: Caption) -> Notes | None:
        return notes_on(caption, self.corpus.contexts.get(caption.id, ""))

    def _drafting_of(self, notes: Mapping[str, Notes]) -> Drafting:
        return Drafting(self.journal.path.parent, notes, self._host, self._config.triplets.spacy_model)

    def _choices(self, record: Record) -> list[Choice]:
        part = PARTS[record.get("part", self.usual_part)]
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
