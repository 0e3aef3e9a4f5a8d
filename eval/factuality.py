"""How likely each content word of a caption is to be true, by its support in the references. CIDEr hardly notices."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from spacy.lang.en.stop_words import STOP_WORDS
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from videoprose.common.errors import UserError, first_line
from videoprose.common.hub import folder_of
from videoprose.eval.protocols import sentences_in

# A logistic regression under all-MiniLM-L6-v2, which benchmarks/factuality.py fits and checks. See `cues`.
WEIGHTS = (-0.18, 3.73, 1.37, -2.45)
UNSUPPORTED_BELOW = 0.75
MOST_WORDS = 100  # a longer sentence is read in parts, which the encoder has room for
BATCH = 64

Words = tuple[str, ...]


class Word(NamedTuple):
    text: str
    sentence: int  # the number of the caption's text that has it
    support: float  # from 0 to 1


class Reading(NamedTuple):
    """Unit vectors."""

    whole: Tensor
    words: Tensor  # [words, width], each in its context


class Judge:
    def __init__(self, folder: Path) -> None:
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
            self._network = transformers.AutoModel.from_pretrained(folder, weights_only=True).float()
            self.read([("video",)])
        except Exception as error:  # each file format has errors of its own
            raise UserError(f"Can't load {folder} as a text encoder: {first_line(error)}") from error
        self._alone: dict[str, Tensor] = {}

    def words(self, caption: Sequence[str], references: Sequence[str]) -> list[Word]:
        found, cues = self.cues(caption, references)
        supports = (cues @ torch.tensor(WEIGHTS)).sigmoid().tolist()
        return [Word(*each, support) for each, support in zip(found, supports, strict=True)]

    def cues(self, caption: Sequence[str], references: Sequence[str]) -> tuple[list[tuple[str, int]], Tensor]:
        """Each content word with the number of its text, and for each a 1 and three cosines.

        The word against its nearest in any reference, both in context; its sentence against the references' mean; and
        the word alone against its sentence, since the word that a sentence is about is the likeliest to be made up.
        """
        ours = [(number, words) for number, text in enumerate(caption) for words in _parts(text)]
        theirs = self.read([words for text in references for words in _parts(text)])
        if not theirs:
            return [], torch.zeros(0, len(WEIGHTS))
        their_words = torch.cat([each.words for each in theirs])
        topic = normalize(torch.stack([each.whole for each in theirs]).mean(0), dim=0)
        new = sorted({word for _, words in ours for word in words} - STOP_WORDS - self._alone.keys())
        self._alone |= zip(new, (each.whole for each in self.read([(word,) for word in new])), strict=True)
        found, cues = [], []
        for (number, words), reading in zip(ours, self.read([words for _, words in ours]), strict=True):
            for word, nearest in zip(words, (reading.words @ their_words.T).amax(1), strict=True):
                if word not in STOP_WORDS and len(word) > 1:  # the s of "man's"
                    found.append((word, number))
                    cues.append([1, nearest, reading.whole @ topic, reading.whole @ self._alone[word]])
        return found, torch.tensor(cues).reshape(-1, len(WEIGHTS))

    @torch.inference_mode()
    def read(self, sentences: Sequence[Words]) -> list[Reading]:
        readings = []
        for first in range(0, len(sentences), BATCH):
            batch = [list(words) for words in sentences[first : first + BATCH]]
            tokens = self._tokenizer(
                batch, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt"
            )
            for at, states in enumerate(self._network(**tokens).last_hidden_state):
                owners = torch.tensor([0 if word is None else word + 1 for word in tokens.word_ids(at)])
                by_word = one_hot(owners, len(batch[at]) + 1)[:, 1:].T.float() @ states
                whole = states[tokens["attention_mask"][at].bool()].mean(0)
                readings.append(Reading(normalize(whole, dim=0), normalize(by_word)))
        return readings


def judge_named(model: str) -> Judge:
    return _judge_in(folder_of(model, "evaluate.text_encoder").resolve())


_judge_in = lru_cache(1)(Judge)


def _parts(text: str) -> list[Words]:
    return [
        tuple(words[at : at + MOST_WORDS]) for words in sentences_in(text) for at in range(0, len(words), MOST_WORDS)
    ]
