"""The least that a family can be. It says the start of the first training caption, whatever it is shown."""

from functools import partial

import torch

from videoprose.common.files import digest, write_json_lines
from videoprose.common.settings import Settings
from videoprose.models.bundle import Bundle
from videoprose.pipeline.families.base import LOG, Family, ModelType, write_bundle
from videoprose.pipeline.ops.assembly import assemble, join_sentences
from videoprose.pipeline.ops.processing import one_by_one, segment_op


class ParrotSettings(Settings):
    words: int = 5
    """How many it remembers."""


class Parrot(Family):
    def train(self, run, corpus, folder):
        words = corpus.split("train")[0].captions[0].split()[: self.settings.words]
        write_bundle(self, corpus, folder, {"letters": torch.tensor(list(" ".join(words).encode()))})
        write_json_lines(folder / LOG, [])
        return f"{len(words)} words"

    def caption(self, run, corpus, journals):
        sentence = bytes(Bundle.read(self.bundle).load_weights(self.bundle)["letters"].tolist()).decode()
        op = segment_op("captions", journals / f"{digest(self.caption_key())}.jsonl", one_by_one(repeat, sentence))
        return assemble(corpus, run.map(op, corpus.all_segments()), partial(join_sentences, self.author))


def repeat(sentence, worker, segment):
    return {"sentences": [sentence]}


PARROT = ModelType(Parrot, "repeats one caption", "parrot", ParrotSettings)
