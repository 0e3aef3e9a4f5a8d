"""Factuality: how likely each content word of a caption is to be true, judged by its support in the references."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from spacy.lang.en.stop_words import STOP_WORDS
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import content_digest
from videoprose.common.hub import NO_REMOTE_CODE, folder_of
from videoprose.eval.embedding_cache import Embeddings, cached_embeddings
from videoprose.eval.protocols import sentences_in

# A logistic regression on `FactualityScorer.features` under all-MiniLM-L6-v2. benchmarks/factuality.py fits it.
WEIGHTS = (-0.18, 3.73, 1.37, -2.45)
UNSUPPORTED_BELOW = 0.75
MAX_WORDS = 100  # a longer sentence is embedded in parts that fit the encoder
BATCH_SIZE = 64

Words = tuple[str, ...]


class ScoredWord(NamedTuple):
    text: str
    sentence: int  # the index of the caption's sentence that has it
    support: float  # from 0 to 1


class SentenceEmbedding(NamedTuple):
    """Unit vectors."""

    sentence: Tensor  # [width]
    words: Tensor  # [words, width], each in its context


class FactualityScorer:
    def __init__(self, folder: Path) -> None:
        """Load the text encoder in `folder`."""
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
            self._network = transformers.AutoModel.from_pretrained(folder, **NO_REMOTE_CODE).float()
            self.embed([("video",)])
        except Exception as error:  # each file format has errors of its own
            raise UserError(f"Can't load {folder} as a text encoder: {first_line(error)}") from error
        self._encoder_digest = content_digest(folder)
        self._word_embeddings: dict[str, Tensor] = {}  # of words out of context

    def score_words(self, caption: Sequence[str], references: Sequence[str]) -> list[ScoredWord]:
        """Give each content word of the caption its probability of being true."""
        words, features = self.features(caption, references)
        supports = (features @ torch.tensor(WEIGHTS)).sigmoid().tolist()
        return [ScoredWord(*word, support) for word, support in zip(words, supports, strict=True)]

    def features(self, caption: Sequence[str], references: Sequence[str]) -> tuple[list[tuple[str, int]], Tensor]:
        """Return each content word with the index of its sentence, and the regression's inputs for it.

        The inputs are a 1 and three cosines: the word against its nearest in any reference, both in context; its
        sentence against the references' mean; and the word alone against its sentence, since the word that a sentence
        is about is the likeliest to be made up.
        """
        stored = cached_embeddings(self._encoder_digest, references, partial(self._embed_references, references))
        if not len(stored):
            return [], torch.zeros(0, len(WEIGHTS))
        reference_mean, reference_words = torch.from_numpy(stored[0]), torch.from_numpy(stored[1:])

        parts = [(number, words) for number, text in enumerate(caption) for words in _parts(text)]
        self._embed_new_words({word for _, words in parts for word in words} - STOP_WORDS)
        content_words, features = [], []
        for (number, words), embedding in zip(parts, self.embed([words for _, words in parts]), strict=True):
            for word, nearest in zip(words, (embedding.words @ reference_words.T).amax(1), strict=True):
                if word not in STOP_WORDS and len(word) > 1:  # a single letter is, say, the s of "man's"
                    content_words.append((word, number))
                    centrality = embedding.sentence @ self._word_embeddings[word]
                    features.append([1, nearest, embedding.sentence @ reference_mean, centrality])
        return content_words, torch.tensor(features).reshape(-1, len(WEIGHTS))

    @torch.inference_mode()
    def embed(self, sentences: Sequence[Words]) -> list[SentenceEmbedding]:
        """Run the encoder, and pool its tokens by word and by sentence."""
        embeddings = []
        for first in range(0, len(sentences), BATCH_SIZE):
            batch = [list(words) for words in sentences[first : first + BATCH_SIZE]]
            tokens = self._tokenizer(
                batch, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt"
            )
            for index, states in enumerate(self._network(**tokens).last_hidden_state):
                word_of_token = torch.tensor([0 if word is None else word + 1 for word in tokens.word_ids(index)])
                by_word = one_hot(word_of_token, len(batch[index]) + 1)[:, 1:].T.float() @ states
                sentence = states[tokens["attention_mask"][index].bool()].mean(0)
                embeddings.append(SentenceEmbedding(normalize(sentence, dim=0), normalize(by_word)))
        return embeddings

    def _embed_references(self, references: Sequence[str]) -> Embeddings:
        """Return the references' mean sentence vector, followed by every word's vector. Empty if they have no word."""
        embeddings = self.embed([words for text in references for words in _parts(text)])
        if not embeddings:
            return np.zeros((0, 0), np.float32)
        mean = normalize(torch.stack([each.sentence for each in embeddings]).mean(0), dim=0)
        return torch.cat([mean[None], *(each.words for each in embeddings)]).numpy()

    def _embed_new_words(self, words: set[str]) -> None:
        new = sorted(words - self._word_embeddings.keys())
        for word, embedding in zip(new, self.embed([(word,) for word in new]), strict=True):
            self._word_embeddings[word] = embedding.sentence


def load_scorer(model: str) -> FactualityScorer:
    """Return the scorer for a hub name or a folder. The latest one stays loaded."""
    return _scorer_in(folder_of(model, "evaluate.text_encoder").resolve())


_scorer_in = lru_cache(1)(FactualityScorer)


def _parts(text: str) -> list[Words]:
    """Split a text into sentences of at most `MAX_WORDS` words."""
    sentences = sentences_in(text)
    return [tuple(words[at : at + MAX_WORDS]) for words in sentences for at in range(0, len(words), MAX_WORDS)]
