"""Random sequences of what people do to a folder, and in a sheet. Every edit holds a word of its own."""

import copy
import json
import os
import random
import re
from collections import defaultdict
from contextlib import suppress
from itertools import count
from unittest import mock

import pytest
from support.folders import Sheet

from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

TABLE, MARKER = "captions.csv", re.compile(r"edit\d+x")


class People:
    def __init__(self, path, seed):
        self.path, self.numbers, self.rng = path, count(), random.Random(seed)
        self.videos = {"a.mp4": "first", "b.mp4": "second"}  # each file's content
        self.model = 2  # which is also how many sentences it writes
        self.edits = {}  # each word's content
        self.retracted = set()  # words that a person saw and wrote over
        self.unread = {}  # by file: the words that no command has had the chance to see
        self.opened = self.stale = None
        self.ever_saved, self.last_saved = defaultdict(set), {}  # by a row's key

    def captions(self):
        stems = [file.split(".")[0] for file in self.videos]
        return [
            Caption(
                stem if stems.count(stem) == 1 else file, (), 6.0, 0, f"M{self.model}", file, content
            ).with_sentences(
                [f"The {content} clip, part {at} of {self.model}, of {content}." for at in range(self.model)]
            )
            for stem, (file, content) in zip(stems, self.videos.items(), strict=True)
        ]

    def read(self, name):
        return (self.path / name).read_bytes().decode("utf-8-sig")

    def edited(self, name, text, rewrite):
        """One of the file's sentences gains a word, or is written anew."""
        sentences = list(re.finditer(r"(?:The|New) (\w+) [^.\"\n]*\.", text.partition('"paragraphs"')[0]))
        if not sentences:
            return text
        found, word = self.rng.choice(sentences), f"edit{next(self.numbers)}x"
        self.edits[word] = found[1]
        self.unread.setdefault(name, set()).add(word)
        if rewrite:
            self.retracted |= set(MARKER.findall(found[0]))
        new = f"New {found[1]} {word}." if rewrite else f"{found[0][:-1]} {word}."
        return text[: found.start()] + new + text[found.end() :]

    def edit(self):
        kind = self.rng.choice([TABLE, "*.json", "subtitles/*.srt", "subtitles/*.vtt"])
        paths = sorted(self.path.glob(kind))
        if paths:
            name = self.rng.choice(paths).relative_to(self.path).as_posix()
            (self.path / name).write_bytes(self.edited(name, self.read(name), self.rng.random() < 0.3).encode())
            self.note_the_table()

    def open_the_table(self):
        self.opened = Sheet(self.path / TABLE)

    def copy_the_open_table(self):
        self.stale = copy.deepcopy(self.opened)

    def save_the_stale_copy(self):
        self.save(self.stale, self.stale.rows)

    def save(self, sheet, rows):
        held = set(MARKER.findall(str(rows)))
        self.retracted |= self.unread.get(TABLE, set()) - held  # the spreadsheet's doing
        self.unread[TABLE] = held
        sheet.save(rows)
        self.note_the_table()

    def note_the_table(self):
        """A row that is saved with other new words is a second thought, even if it comes from another copy."""
        now = defaultdict(set)
        for row in Sheet(self.path / TABLE).rows:
            now[row["key"]] |= set(MARKER.findall(row["caption"])) or ({"emptied"} if not row["caption"] else set())
        for key, words in now.items():
            if words - self.ever_saved[key]:
                self.retracted |= self.last_saved.get(key, set()) - words
            self.ever_saved[key] |= words
        self.last_saved |= now

    def work_in_the_open_table(self):
        rows = self.opened.rows
        shown = rows
        filled = [at for at, row in enumerate(rows) if row["caption"]]
        if filled:
            at = self.rng.choice(filled)
            video, content, word = rows[at]["video"], rows[at]["caption"].split()[1], f"edit{next(self.numbers)}x"
            action = self.rng.choice(
                [self.amend, self.retype, self.split, self.join, self.paste, self.delete, self.sort]
            )
            print(action.__name__, rows[at], word)
            action(rows, at, content, word)
            self.edits |= {word: content} if word in str(rows) else {}
            shown = [row for row in rows if row["video"] == video] if self.rng.random() < 0.2 else rows  # a filter
        self.save(self.opened, shown)

    def amend(self, rows, at, _, word):
        rows[at]["caption"] = f"{rows[at]['caption'].rstrip('.')} {word}."

    def retype(self, rows, at, _, word):
        rows[at]["caption"] = f"{rows[at]['caption'].lower().replace('.', '').replace(',', '')} {word}"

    def split(self, rows, at, content, word):
        first, second = rows[at]["caption"].split()[:3], rows[at]["caption"].split()[3:]
        parts = (f"{' '.join(first)} {word}.", f"New {content} {' '.join(second).rstrip('.')} {word}.")
        rows[at : at + 1] = (rows[at] | {"caption": each} for each in parts)

    def join(self, rows, at, content, word):
        if rows[at + 1 :] and rows[at + 1]["caption"].split()[1:2] == [content]:
            rows[at]["caption"] = f"{rows[at]['caption'].rstrip('.')} {word} and {rows[at + 1]['caption']}"
            rows[at + 1]["caption"] = ""

    def paste(self, rows, at, content, word):
        rows.insert(self.rng.randrange(len(rows) + 1), rows[at] | {"caption": f"New {content} {word}."})

    def delete(self, rows, at, *_):
        self.retracted |= set(MARKER.findall(rows[at]["caption"]))
        rows[at]["caption"] = ""

    def sort(self, rows, *_):
        self.rng.shuffle(rows)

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

        with mock.patch.object(os, "fsync", dying(os.fsync)), suppress(KeyboardInterrupt):
            CaptionFolder(self.path).write(self.captions(), prune=self.rng.random() < 0.5)

    def rows(self):
        rows = Sheet(self.path / TABLE).rows
        return {
            video: " ".join(row["caption"] for row in rows if row["video"] == video)
            for video in {row["video"] for row in rows}
        }

    def rerun(self):
        self.unread = {}
        CaptionFolder(self.path).write(self.captions(), prune=self.rng.random() < 0.5)
        listed = {each.fingerprint: each for each in CaptionFolder(self.path).captions().values()}
        results, rows = json.loads(self.read("captions.json"))["results"], self.rows()
        assert rows.keys() == results.keys()
        assert {video for video in results if results[video]} == {path.stem for path in self.path.glob("subtitles/*")}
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
                assert bool(MARKER.search(each["sentence"])) == (each.get("author") == "person")
                assert each["sentence"].split()[1] == caption.fingerprint
                assert each.get("author") == "person" or each["sentence"] in caption.sentences


STEPS = ["edit"] * 4 + ["rerun"] * 3 + ["work_in_the_open_table"] * 6
STEPS += ["open_the_table", "copy_the_open_table", "save_the_stale_copy"]
STEPS += ["add_or_replace", "rename_or_remove", "change_the_model", "interrupt", "kill"]


@pytest.mark.parametrize("seed", range(40))
def test_no_edit_is_lost(seed, tmp_path):
    people = People(tmp_path, seed)
    for step in ["rerun", "open_the_table", "copy_the_open_table", *people.rng.choices(STEPS, k=25), "rerun"]:
        print(step, people.videos, people.model, people.unread)  # shown if it fails
        getattr(people, step)()
