"""Random sequences of edit, add, rename, replace, rerun and interrupt. Every edit holds a word of its own."""

import csv
import io
import json
import random
import re
from contextlib import suppress
from itertools import count
from unittest import mock

import pytest

from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.outputs import written_files
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

TABLE, MARK = "captions.csv", re.compile(r"edit\d+x")


class People:
    def __init__(self, path, seed):
        self.path, self.numbers, self.rng = path, count(), random.Random(seed)
        self.videos = {"a.mp4": "first", "b.mp4": "second"}  # each file's content
        self.model = 2  # which is also how many sentences it writes
        self.edits = {}  # each word's content
        self.retracted = set()  # words that a person saw and wrote over
        self.unread = {}  # by file: the words that no command has had the chance to see
        self.opened = None

    def captions(self):
        stems = [file.split(".")[0] for file in self.videos]
        return [
            Caption(
                stem if stems.count(stem) == 1 else file,
                tuple(f"The {content} clip, part {at} of {self.model}, of {content}." for at in range(self.model)),
                6.0,
                stretches=tuple((at / self.model, (at + 1) / self.model) for at in range(self.model)),
                model=f"M{self.model}",
                file=file,
                fingerprint=content,
            )
            for stem, (file, content) in zip(stems, self.videos.items(), strict=True)
        ]

    def read(self, name):
        return (self.path / name).read_bytes().decode("utf-8-sig")

    def edited(self, name, text, rewrite):
        """One of the file's sentences gains a word, or is written anew."""
        if not (sentences := list(re.finditer(r"(?:The|New) (\w+) [^.]*\.", text))):
            return text
        found, word = self.rng.choice(sentences), f"edit{next(self.numbers)}x"
        self.edits[word] = found[1]
        self.unread.setdefault(name, set()).add(word)
        if rewrite:
            self.retracted |= set(MARK.findall(found[0]))
        new = f"New {found[1]} {word}." if rewrite else f"{found[0][:-1]} {word}."
        return text[: found.start()] + new + text[found.end() :]

    def edit(self):
        kind = self.rng.choice(["*.csv", "*.json", "subtitles/*.srt", "subtitles/*.vtt"])
        if paths := sorted(self.path.glob(kind)):
            name = self.rng.choice(paths).relative_to(self.path).as_posix()
            (self.path / name).write_bytes(self.edited(name, self.read(name), self.rng.random() < 0.3).encode())

    def open_the_table(self):
        self.opened = self.read(TABLE)

    def save_the_open_table(self):
        self.retracted |= self.unread.pop(TABLE, set()) - set(MARK.findall(self.opened))  # the spreadsheet's doing
        self.opened = self.edited(TABLE, self.opened, rewrite=False)
        self.unread[TABLE] |= set(MARK.findall(self.opened))
        (self.path / TABLE).write_bytes(self.opened.encode())

    def add_or_replace(self):
        file = self.rng.choice(["a.mp4", "a.mov", "b.mp4", "c.mp4"])
        self.videos[file] = f"content{next(self.numbers)}"

    def rename_or_remove(self):
        to = self.rng.choice(["a.mp4", "b.mp4", "d.mp4", None])
        if to not in self.videos and (to or len(self.videos) > 1):
            content = self.videos.pop(self.rng.choice(sorted(self.videos)))
            self.videos |= {to: content} if to else {}

    def change_the_model(self):
        self.model = self.rng.randint(1, 3)

    def interrupt(self):
        finished, before = self.rng.randint(0, 2), set(CaptionFolder(self.path).captions())
        CaptionFolder(self.path).write(self.captions()[:finished])
        self.unread = {}
        assert before <= self.rows().keys()

    def kill(self):
        after, writes = self.rng.randint(0, 16), count()

        def dying(function):
            def call(*arguments):
                if next(writes) >= after:
                    raise KeyboardInterrupt
                return function(*arguments)

            return call

        with (
            mock.patch.object(Journal, "add", dying(Journal.add)),
            mock.patch.object(written_files, "write_text", dying(written_files.write_text)),
            suppress(KeyboardInterrupt),
        ):
            CaptionFolder(self.path).write(self.captions(), prune=self.rng.random() < 0.5)

    def rows(self):
        return {row["video"]: row["caption"] for row in csv.DictReader(io.StringIO(self.read(TABLE), newline=""))}

    def rerun(self):
        self.unread = {}
        CaptionFolder(self.path).write(self.captions(), prune=self.rng.random() < 0.5)
        listed = {each.fingerprint: each for each in CaptionFolder(self.path).captions().values()}
        results, rows = json.loads(self.read("captions.json"))["results"], self.rows()
        assert rows.keys() == results.keys() == {path.stem for path in self.path.glob("subtitles/*")}
        for word, content in self.edits.items():
            if word in self.retracted:
                continue
            if content in listed:
                video = listed[content].id
                subtitles = [self.read(f"subtitles/{video}.{suffix}") for suffix in ("srt", "vtt")]
                assert all(word in text for text in (rows[video], str(results[video]), *subtitles))
            else:
                assert word in self.read("conflicts.jsonl")
        for caption in self.captions():  # and nothing else passes for a person's, or lands on another video
            for each in results[caption.id]:
                assert bool(MARK.search(each["sentence"])) == (each.get("author") == "person")
                assert each["sentence"].split()[1] == caption.fingerprint
                assert each.get("author") == "person" or each["sentence"] in caption.sentences


STEPS = ["edit"] * 4 + ["rerun"] * 3 + ["open_the_table", "save_the_open_table", "save_the_open_table"]
STEPS += ["add_or_replace", "rename_or_remove", "change_the_model", "interrupt", "kill"]


@pytest.mark.parametrize("seed", range(30))
def test_no_edit_is_lost(seed, tmp_path):
    people = People(tmp_path, seed)
    for step in ["rerun", "open_the_table", *people.rng.choices(STEPS, k=25), "rerun"]:
        print(step, people.videos, people.model, people.unread)  # shown if it fails
        getattr(people, step)()
