"""A folder of captions, and its table in a spreadsheet."""

import base64
import csv
import io
import json

import pysubs2

from videoprose.pipeline.outputs.caption import Caption, Observation
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

FIRST, SECOND = "A man paints a wall.", "Then he sweeps the floor."
SIGNATURE = base64.b64encode(bytes(400)).decode()  # of a black clip


def caption(name, sentences=(FIRST, SECOND), content=None, model="M", duration=12.0, **more):
    return Caption(
        name, duration=duration, model=model, file=f"{name}.mp4", fingerprint=content or name, **more
    ).with_sentences(sentences)


def cut(name, spans, model="M", as_clips=False, answers=(), duration=12.0, **more):
    """A caption with a sentence and these answers for each span. Clips are what --shots and --segments make."""
    measures, signature = ((("motion", 0.1),), SIGNATURE) if as_clips else ((), "")
    observations = tuple(Observation(start, end, tuple(answers), measures, signature) for start, end in spans)
    blank = caption(name, [], model=model, duration=duration, observations=observations, **more)
    texts = [f"{model} sees {start:g} to {end:g}." for start, end in spans]
    return blank.with_sentences(texts, [(start / duration, end / duration) for start, end in spans])


class Sheet:
    """It stays as it was opened, whatever happens to the file."""

    def __init__(self, path):
        self.path = path
        csv.field_size_limit(10**7)
        self.rows = list(csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))

    def save(self, rows=None):
        rows = self.rows if rows is None else rows
        text = io.StringIO()
        writer = csv.DictWriter(text, list({name: None for row in self.rows for name in row}))
        writer.writeheader()
        writer.writerows({name: cell[:32_767] for name, cell in row.items()} for row in rows)
        self.path.write_bytes(text.getvalue().encode())


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, *captions, prune=True):
        captions = [caption(each) if isinstance(each, str) else each for each in captions or "ab"]
        CaptionFolder(self.path).write(captions, prune=prune)

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def save(self, name, text):
        (self.path / name).write_bytes(text.encode())

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.save(name, self.read(name).replace(old, new, 1))

    def sheet(self):
        return Sheet(self.path / "captions.csv")

    def cells(self, column, video="a"):
        return [row[column] for row in self.sheet().rows if row["video"] == video]

    def paragraphs(self):
        return {row["video"]: row["caption"] for row in Sheet(self.path / "paragraphs.csv").rows}

    def said(self, video="a"):
        """Each sentence and its times, once all five outputs agree on them."""
        said = [(each["sentence"], *each["timestamp"]) for each in self.results()[video]]
        rows = zip(*(self.cells(column, video) for column in ("caption", "start", "end")), strict=True)
        assert [(text, float(start), float(end)) for text, start, end in rows] == said
        assert self.paragraphs()[video] == " ".join(text for text, _, _ in said)
        for suffix in ("srt", "vtt"):
            cues = pysubs2.load(str(self.path / f"subtitles/{video}.{suffix}"))
            assert [(cue.text, cue.start / 1000, cue.end / 1000) for cue in cues] == said
        return said

    def texts(self, video="a"):
        return [text for text, _, _ in self.said(video)]

    def results(self):
        return json.loads(self.read("captions.json"))["results"]
