"""Random edits of every field, re-cuts, model changes, remuxes and exports, against a record of what was typed.

`Reference` is the rules at their plainest. It knows no keys, versions, journals or files.
"""

import json
import random
from dataclasses import dataclass, field, replace
from itertools import count, pairwise

import pytest
from support.folders import Folder, cut
from support.footage import scene, write
from support.projects import Project, read_lines

from videoprose.pipeline.inputs.video import ScreenText, fingerprint
from videoprose.pipeline.outputs.caption import PARAGRAPH, SCREEN_TEXT, SPEECH, Sentence
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.settings.last_run import LastRun

SECONDS, GRID, WHO = 12, 2, "Who is it?"
CUE_SPANS = [(1.0, 2.0), (5.0, 7.0)]


@dataclass
class Reference:
    model: str = "M0"
    cut: list = field(default_factory=lambda: [(0, 4), (4, 8), (8, 12)])
    as_clips: bool = False
    typed: dict = field(default_factory=dict)  # by span: what was typed in each field
    seen: dict = field(default_factory=dict)  # by span: the model's words when it was edited
    added: set = field(default_factory=set)
    cues: dict = field(default_factory=dict)  # by track and span
    paragraph: str = ""

    def predicted(self, span):
        return f"{self.model} sees {span[0]:g} to {span[1]:g}."

    def type(self, span, name, value):
        typed = self.typed.setdefault(span, {})
        if span in self.cut and not typed.keys() & {"caption", "checked"}:
            self.seen[span] = self.predicted(span)
        typed[name] = value
        if name in ("checked", "note") and not value:
            del typed[name]
        if not typed:
            del self.typed[span]

    def rows(self):
        """By the span that each began as."""
        left_over = self.typed.keys() - set(self.cut) - self.added
        covered = {second for start, end in left_over for second in range(start, end)}
        spans = [span for span in self.cut if self.as_clips or not covered.issuperset(range(*span))]
        rows = {}
        for span in {*spans, *self.typed}:
            typed = self.typed.get(span, {})
            words = self.predicted(span) if span in self.cut and "checked" not in typed else self.seen.get(span)
            rows[span] = {"caption": words, "times": span, "checked": "", "note": "", WHO: "Nobody."} | typed
        return {span: row for span, row in rows.items() if row["caption"]}

    def exported(self):
        rows = self.rows()
        rejected = [row["times"] for row in rows.values() if row["checked"] == "rejected"]
        for span, row in rows.items():
            is_reviewed = row["checked"] == "yes" or "caption" in self.typed.get(span, {})
            start, end = row["times"]
            overlaps = any(min(end, other[1]) - max(start, other[0]) > 0.1 for other in rejected)
            if row["checked"] != "rejected" and (is_reviewed or not overlaps):
                yield row["caption"], start, end, row["note"]


class Session:
    """A person at a folder. Whatever they do, they also tell the reference."""

    def __init__(self, root, video, seed):
        self.project, self.folder, self.rng = Project(root), Folder(root / "captions"), random.Random(seed)
        self.reference, self.numbers, self.video = Reference(), count(1), root / "footage/a.mp4"
        self.video.parent.mkdir()
        self.video.write_bytes(video)
        LastRun(videos=[str(self.video.parent)]).write(self.folder.path / WORK_FOLDER)

    def caption(self):
        reference = self.reference
        cues = {
            SPEECH: tuple((f"{reference.model} hears {start}.", start, end) for start, end in CUE_SPANS),
            SCREEN_TEXT: tuple(ScreenText(f"{reference.model} reads {start}.", start, end) for start, end in CUE_SPANS),
        }
        answers = [(WHO, "Nobody.", None)]
        predicted = cut("a", reference.cut, reference.model, reference.as_clips, answers, **cues)
        self.folder.write(replace(predicted, fingerprint=fingerprint(self.video), pictures="the same"))

    def words(self):
        return f"Typed{next(self.numbers)}."

    def edit_a_sentence(self):
        if not self.reference.rows():
            return
        span, row = self.rng.choice(sorted(self.reference.rows().items()))
        start = round(row["times"][0] + 0.03, 3)
        name, value = self.rng.choice(
            [
                ("caption", self.words()),
                ("caption", ""),
                ("times", (start, row["times"][1])),
                ("checked", self.rng.choice(["yes", "rejected"])),
                ("checked", self.rng.choice(["yes", ""])),
                ("note", self.rng.choice([self.words(), ""])),
                (WHO, self.words()),
            ]
        )
        ways = [self.in_the_table, self.from_a_program]
        if value and name in ("caption", "times", WHO) and row["checked"] != "rejected":
            ways += [self.in_the_json] if name == WHO else [self.in_the_json, self.in_a_subtitle]
        if value != row[name]:
            way = self.rng.choice(ways)
            print(way.__name__, span, name, value)
            way(row, name, value)
            self.reference.type(span, name, value)

    def in_the_table(self, row, name, value):
        sheet = self.folder.sheet()
        (cells,) = (each for each in sheet.rows if each["caption"] == row["caption"])
        cells |= {"start": str(value[0])} if name == "times" else {name: value}
        sheet.save(self.rng.sample(sheet.rows, len(sheet.rows)))

    def from_a_program(self, row, name, value):
        folder = CaptionFolder(self.folder.path)
        (old,) = (each for each in folder.captions()["a"].rows if each.text == row["caption"])
        if name == "caption":
            new = old._replace(text=value) if value else None
        elif name == "times":
            new = old._replace(start=value[0])
        elif name == "checked":
            new = old._replace(checked=value == "yes", rejected=value == "rejected")
        else:
            new = old._replace(
                cells=tuple(pair for pair in sorted((dict(old.cells) | {name: value}).items()) if pair[1])
            )
        folder.correct("a", old, new)

    def in_the_json(self, row, name, value):
        document = json.loads(self.folder.read("captions.json"))
        (entry,) = (each for each in document["results"]["a"] if each["sentence"] == row["caption"])
        entry |= {"caption": {"sentence": value}, "times": {"timestamp": value}}.get(name) or {"answers": {WHO: value}}
        self.folder.save("captions.json", json.dumps(document))

    def in_a_subtitle(self, row, name, value):
        def cue(text, start, end):
            return f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}"

        new = row | {name: value}
        self.folder.edit("subtitles/a.vtt", cue(row["caption"], *row["times"]), cue(new["caption"], *new["times"]))

    def add_a_sentence(self):
        start = self.rng.randrange(0, SECONDS, GRID) + 0.25
        span, text = (start, start + 0.5), self.words()
        if span not in self.reference.added:
            if self.rng.random() < 0.5:
                CaptionFolder(self.folder.path).correct("a", None, Sentence(text, *span))
            else:
                sheet = self.folder.sheet()
                sheet.save([*sheet.rows, {"video": "a", "start": str(span[0]), "end": str(span[1]), "caption": text}])
            self.reference.added.add(span)
            self.reference.type(span, "caption", text)

    def edit_a_cue(self):
        track, at, text = self.rng.choice([SPEECH, SCREEN_TEXT]), self.rng.randrange(2), self.words()
        old = CaptionFolder(self.folder.path).captions()["a"].track(track)[at]
        name = self.rng.choice([None, "captions.json", "transcripts/a.vtt" if track == SPEECH else "screen_text/a.vtt"])
        if name:
            self.folder.edit(name, old.text, text)
        else:
            CaptionFolder(self.folder.path).correct("a", old, old._replace(text=text), track)
        self.reference.cues[track, at] = text

    def edit_the_paragraph(self):
        (old,) = CaptionFolder(self.folder.path).captions()["a"].track(PARAGRAPH)
        text = self.rng.choice([self.words(), ""])
        if self.rng.random() < 0.5:
            self.folder.edit("paragraphs.csv", f'"a","{old.text}"', f'"a","{text}"')
        else:
            CaptionFolder(self.folder.path).correct("a", old, old._replace(text=text), PARAGRAPH)
        self.reference.paragraph = text

    def cut_again(self):
        edges = sorted({0, SECONDS, *self.rng.sample(range(0, SECONDS, GRID), self.rng.randint(0, 3))})
        self.reference.cut, self.reference.as_clips = list(pairwise(edges)), self.rng.random() < 0.5

    def change_the_model(self):
        self.reference.model = f"M{self.rng.randrange(3)}"

    def remux(self):
        self.video.write_bytes(self.video.read_bytes() + b"\0\0\0\x08free")

    def check(self):
        expected, shown = self.reference.rows().values(), self.folder.sheet().rows
        columns = ("caption", "checked", "note", WHO)
        assert sorted(
            (float(row["start"]), float(row["end"]), *(row.get(name, "") for name in columns))
            for row in shown
            if row["caption"]
        ) == sorted((*row["times"], *(row[name] for name in columns)) for row in expected)
        document = json.loads(self.folder.read("captions.json"))
        assert sorted(each["sentence"] for each in document["results"]["a"]) == sorted(
            row["caption"] for row in expected if row["checked"] != "rejected"
        )
        for track, verb in ((SPEECH, "hears"), (SCREEN_TEXT, "reads")):
            predicted = (f"{self.reference.model} {verb} {start}." for start, _ in CUE_SPANS)
            cues = [self.reference.cues.get((track, at), text) for at, text in enumerate(predicted)]
            assert [each["text"] for each in document[track]["a"]] == cues
        automatic = " ".join(each["sentence"] for each in document["results"]["a"])
        assert self.folder.paragraphs()["a"] == (self.reference.paragraph or automatic)
        assert not (self.folder.path / "conflicts.jsonl").exists()

    def check_the_index(self):
        """It was kept up row by row, and must be what indexing the journals from their start gives."""
        catalog = CaptionFolder(self.folder.path).catalog
        query = """SELECT video, key, picture, review_order, moment, facts, text, (SELECT digest FROM edition)
            FROM moments JOIN words ON words.rowid = id ORDER BY moment"""
        kept_up = catalog.rows(query)
        catalog.delete()
        catalog.catch_up()
        assert kept_up == catalog.rows(query)

    def check_an_export(self):
        result = self.project.pipeline("export", "captions", "--out", "dataset", "--keep", "all", "--executor", "local")
        expected = sorted(self.reference.exported())
        assert result.status == (0 if expected else 1), result.err
        rows = read_lines(self.project / "dataset/metadata.jsonl") if expected else []
        assert (
            sorted((row["caption"], row["source_start"], row["source_end"], row.get("note") or "") for row in rows)
            == expected
        )


STEPS = ["edit_a_sentence"] * 9 + ["cut_again"] * 2
STEPS += ["add_a_sentence", "edit_a_cue", "edit_the_paragraph", "change_the_model", "remux", "check_the_index"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write(tmp_path_factory.mktemp("video") / "a.mp4", scene(0, 4 * SECONDS), rate=4, size=(32, 32)).read_bytes()


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))])
def test_the_outputs_hold_what_was_typed(tmp_path, video, seed, caplog):
    session = Session(tmp_path, video, seed)
    session.caption()
    for step in session.rng.choices(STEPS, k=25):
        print(step, session.reference)  # shown if it fails
        getattr(session, step)()
        if step == "edit_a_sentence" and session.rng.random() < 0.3:
            session.check_the_index()
        session.caption()
        session.check()
    assert [each.message for each in caplog.records if each.levelname == "WARNING"] == []
    session.check_an_export()
