"""The least that a family can be. It says the start of the first training caption, whatever it is shown."""

from functools import partial

import torch

from videoprose.common.files import digest, write_json_lines
from videoprose.common.settings import Settings
from videoprose.models.bundle import Bundle
from videoprose.pipeline.engine.executors.job import ItemWorker, Job
from videoprose.pipeline.families.base import BUNDLE, LOG, Describer, Family


class ParrotSettings(Settings):
    words: int = 5
    """How many it remembers."""


class Parrot(Family):
    purpose, group, settings = "repeats one caption", "parrot", ParrotSettings

    def train(self, corpus, run):
        words = corpus.split("train")[0].captions[0].split()[: self.own.words]
        weights = {"letters": torch.tensor(list(" ".join(words).encode()))}
        self.bundle_of(corpus, weights).write(run / BUNDLE, weights)
        write_json_lines(run / LOG, [])
        return f"{len(words)} words"

    def load(self, bundle, corpus, journals):
        sentence = bytes(Bundle.read(bundle).load_weights(bundle)["letters"].tolist()).decode()
        return Repeating(journals / f"{digest(self.caption_inputs(bundle))}.jsonl", corpus, sentence)


class Repeating(Describer):
    def __init__(self, journal, corpus, sentence):
        super().__init__(journal, corpus, "parrot")
        self.sentence = sentence

    def plan(self, pending):
        return Job("captions", partial(Repeater, self.sentence), most_in_process=1000), pending


class Repeater(ItemWorker):
    def __init__(self, sentence, resources):
        self.sentence = sentence

    def process(self, segment):
        return {"sentences": [self.sentence]}
