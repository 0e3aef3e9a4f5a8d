"""What people have made of a video's caption, and how an edit of any earlier version of it is made to it now."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from videoprose.extract.video import Cue
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.outputs.caption import CHECKED, CORRECTED, Caption, Sentence, as_tuples, sentences_from

FORMAT_VERSION = 2

Conflict = tuple[str, str]  # two texts for one sentence. The second is empty where it was deleted


class Edit(NamedTuple):
    """Without `old` a sentence is added, and without `new` one is removed."""

    old: Sentence | None
    new: Sentence | None


@dataclass(frozen=True)
class Correction:
    video: str  # its id at the time
    said: tuple[Sentence, ...] = ()  # by the model
    sentences: tuple[Sentence, ...] = ()  # what people made of that
    clock: float = 0  # a player's, at the first frame
    revision: int = 0
    conflicts: tuple[Conflict, ...] = ()  # of which both sides stand among the sentences
    speech: tuple[Cue, ...] | None = None
    paragraph: str = ""  # as a person wrote it, until the sentences are reworded again

    @classmethod
    def from_record(cls, record: Record) -> Self:
        plain = {name: as_tuples(record[name]) for name in ("video", "clock", "revision", "conflicts", "speech")}
        plain["paragraph"] = record.get("paragraph", "")
        return cls(**plain, said=sentences_from(record["said"]), sentences=sentences_from(record["sentences"]))

    @classmethod
    def between(cls, said: Caption, shown: Caption) -> Self:
        speech = shown.speech if shown.speech != said.speech else None
        return cls(said.id, said.timed_sentences, shown.timed_sentences, said.start, shown.revision, (), speech)

    def record(self) -> Record:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    @property
    def is_undone(self) -> bool:
        return self.sentences == self.said and self.speech is None and not self.paragraph

    def apply(self, caption: Caption) -> Caption:
        """A model's caption, as corrected."""
        sentences, speech = self._on(caption), caption.speech if self.speech is None else self.speech
        provenance = CHECKED * any(each.checked for each in sentences)
        if [each[:4] for each in sentences] != [each[:4] for each in caption.timed_sentences] or self.paragraph:
            provenance = CORRECTED + f", revision {self.revision}" * (self.revision > 1)
        if provenance and not all(each.is_reviewed for each in sentences):
            provenance += f"; the rest by {caption.model}"
        shown = replace(caption, timed_sentences=sentences, speech=speech, revision=self.revision)
        return replace(shown, correction=provenance).drafted(self.paragraph)

    def edited(self, caption: Caption, base: Caption, edits: Iterable[Edit]) -> tuple[Self, list[Conflict]]:
        """Over a model's caption, with edits that were made to the version `base`."""
        late, before = caption.start - base.start, self._on(caption)
        edits = [Edit(*(each and each.moved(late) for each in edit)) for edit in edits]
        merge = Merge(before, {each.key for each in base.timed_sentences}, caption.start)
        # The model's own words, typed back, are the model's again.
        own = {(each.key, each.text): each for each in caption.timed_sentences}
        sentences = tuple(_as_by(own.get((each.key, each.text), each), each) for each in merge.make(edits))
        if sentences == before:
            return self, merge.conflicts
        texts = {each.text for each in sentences}
        standing = tuple(pair for pair in dict.fromkeys([*self.conflicts, *merge.conflicts]) if texts >= {*pair})
        now = caption.id, caption.timed_sentences, sentences, caption.start, self.revision + 1, standing
        is_reworded = [each.text for each in sentences] != [each.text for each in before]
        return type(self)(*now, self.speech, "" if is_reworded else self.paragraph), merge.conflicts

    def _on(self, caption: Caption) -> tuple[Sentence, ...]:
        """Another model's sentences show wherever no person has written, checked or removed one."""
        late, now = caption.start - self.clock, {each.key: each for each in caption.timed_sentences}
        was = {each.key: each.moved(late) for each in self.said}
        mine = [each.moved(late) for each in self.sentences]
        lapsed = {each.key: each for each in mine if not each.is_reviewed and each.key not in now}
        staying = [each if each.is_reviewed else _as_by(now[each.key], each) for each in mine if each.key not in lapsed]
        claimed = [each for each in staying if each.is_reviewed]
        claimed += (each for key, each in was.items() if key not in lapsed and key not in now)
        unchecked = [each for key, each in lapsed.items() if key not in was]  # an earlier model's, which hid others
        known = {key for key, each in was.items() if not any(overlap(each, other) for other in unchecked)}
        known |= {each.key for each in staying}
        for new in (each for key, each in now.items() if key not in known):
            if not any(overlap(new, each) for each in claimed):
                staying.append(_inheriting(new, mine, [(was.get(key, each), each) for key, each in lapsed.items()]))
        return tuple(sorted(staying, key=lambda each: each.start))


class Merge:
    """A sentence's words, its times, its mark and each of its cells change apart. Only words can conflict."""

    def __init__(self, sentences: Iterable[Sentence], seen: Collection[str], clock: float) -> None:
        """`seen` are the keys of the version that was edited."""
        self._sentences, self._seen, self._clock = list(sentences), seen, clock
        self.conflicts: list[Conflict] = []

    def make(self, edits: Iterable[Edit]) -> tuple[Sentence, ...]:
        for old, new in edits:
            if old is not None:
                self._change(old, new)
            elif new is not None:
                self._add(new._replace(author=PERSON, confidence=None))
        return tuple(sorted(self._sentences, key=lambda each: each.start))

    def _add(self, new: Sentence) -> None:
        """The same edit comes twice where it was made in two files, or a command was killed after taking it in."""
        if not any(each[:3] == new[:3] for each in self._sentences):
            taken = {"", *(each.key for each in self._sentences)}
            self._sentences.append(new.keyed(self._clock, taken) if new.key in taken else new)

    def _change(self, old: Sentence, new: Sentence | None) -> None:
        if (now := self._find(old)) is None:
            self._change_heirs(old, new)
            return
        is_reworded = now.text != old.text and now.author == PERSON
        if new is None and is_reworded:
            self.conflicts.append((now.text, ""))
        elif new is None:
            self._sentences.remove(now)
        elif is_reworded and new.text not in (old.text, now.text):
            self.conflicts.append((now.text, new.text))
            self._add(changed(now, old, new))
        else:
            self._sentences[self._sentences.index(now)] = changed(now, old, new)

    def _find(self, old: Sentence) -> Sentence | None:
        """By its key; but one side of a conflict has its words under another."""
        keyed = next((each for each in self._sentences if each.key == old.key), None)
        if keyed and keyed.text == old.text:
            return keyed
        later = (each for each in self._sentences if each.key not in self._seen)
        return next((each for each in later if each.text == old.text and overlap(each, old)), keyed)

    def _change_heirs(self, old: Sentence, new: Sentence | None) -> None:
        """It has been removed since, or another model's sentences have taken its place."""
        later = (each for each in self._sentences if each.key not in self._seen and not each.is_reviewed)
        heirs = [each for each in later if overlap(each, old)]
        self._sentences = [each for each in self._sentences if each not in heirs]
        if new and (new.text != old.text or new.checked > old.checked):
            self._add(changed(old, old, new))
        elif new:
            self._sentences += (_inheriting(each, [new], [(old, new)]) for each in heirs)


def changed(now: Sentence, old: Sentence, new: Sentence) -> Sentence:
    """`now`, with whatever differs between the other two."""
    names = (name for name in ("text", "start", "end", "checked") if getattr(new, name) != getattr(old, name))
    result = now._replace(**{name: getattr(new, name) for name in names})
    if result.start > result.end:  # each has moved one end
        result = result._replace(start=new.start, end=new.end)
    before, after = dict(old.cells), dict(new.cells)
    cells = dict(now.cells) | {
        name: after.get(name, "") for name in before | after if before.get(name) != after.get(name)
    }
    result = result._replace(cells=tuple(sorted(pair for pair in cells.items() if pair[1])))
    return result if result.text == now.text else result._replace(author=PERSON, confidence=None)


def overlap(first: Sentence, second: Sentence) -> bool:
    """By at least half of the shorter."""
    return 2 * _shared(first, second) >= min(first.end - first.start, second.end - second.start)


def _shared(first: Sentence, second: Sentence) -> float:
    """Seconds; below 0, those between them."""
    return min(first.end, second.end) - max(first.start, second.start)


def _as_by(writer: Sentence, sentence: Sentence) -> Sentence:
    return sentence._replace(author=writer.author, confidence=writer.confidence)


def _inheriting(new: Sentence, earlier: Sequence[Sentence], lapsed: Iterable[tuple[Sentence, Sentence]]) -> Sentence:
    """With the cells of the sentences in its place, and the times that a person gave to one of much the same span."""
    ranked = sorted(earlier, key=lambda each: _shared(each, new))
    cells = {
        name: cell for each in [*(s for s in ranked if _shared(s, new) > 0), *ranked[-1:]] for name, cell in each.cells
    }
    for was, retimed in lapsed:
        if was.span != retimed.span and 3 * _shared(was, new) > 2 * max(was.end - was.start, new.end - new.start):
            new = changed(new, was, was._replace(start=retimed.start, end=retimed.end))
            break
    return new._replace(cells=tuple(sorted(cells.items())))
