"""Training pairs, and the batches of an epoch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from videoprose.models.batch import Batch, Videos
from videoprose.models.caption_model import CaptionModel
from videoprose.models.rows import Rows, thinned
from videoprose.models.settings import TrainSettings
from videoprose.models.text.grammar import word_roles
from videoprose.models.text.sentence import Length, Paragraph, ParsedSentence
from videoprose.models.text.vocabulary import PAD, SPECIAL, Vocabulary
from videoprose.models.training.negatives import NegativeSampler

CACHE_BYTES = 2 << 30  # features past this are read from disk each time, so a dataset larger than memory trains
BATCHES_SORTED_TOGETHER = 8  # pairs of similar length share a batch, which then holds little padding


@dataclass(frozen=True, slots=True)
class Pair:
    """A video and one of its captions, as numbers."""

    video: int
    words: list[int]
    triplets: list[list[int]]  # one per sentence


def truncated(paragraph: Paragraph, max_words: int) -> Paragraph:
    """Keep the sentences that fit in `max_words`. If even the first doesn't fit, keep its start."""
    sentence_ends = np.cumsum([len(sentence.words) for sentence in paragraph])
    fitting = int(np.searchsorted(sentence_ends, max_words, "right"))
    first = paragraph[0]
    return paragraph[:fitting] or [ParsedSentence(first.words[:max_words], first.subject, first.verb, first.object)]


class TrainingData:
    def __init__(
        self,
        read_rows: Callable[[int], Rows],
        captions: Sequence[Sequence[Paragraph]],
        vocabulary: Vocabulary,
        model: CaptionModel,
        settings: TrainSettings,
    ) -> None:
        """`captions[video]` are the paragraphs of the video whose features `read_rows(video)` returns."""
        self._read_rows, self._model, self._settings = read_rows, model, settings
        self._cache: dict[int, Rows] = {}
        self._cached_bytes = 0
        self._frame_counts: dict[int, int] = {}
        self.pairs: list[Pair] = []
        self.lengths: list[Length] = []  # by video, the mean of its captions'
        self.roles = word_roles([each for video in captions for paragraph in video for each in paragraph], vocabulary)
        for video, paragraphs in enumerate(captions):
            kept = [truncated(paragraph, settings.max_words) for paragraph in paragraphs]
            words = sum(len(sentence.words) for paragraph in kept for sentence in paragraph)
            self.lengths.append(Length(sum(map(len, kept)) / len(kept), words / len(kept)))
            self.pairs += [
                Pair(video, vocabulary.encode(paragraph), [vocabulary.known(part.triplet) for part in paragraph])
                for paragraph in kept
            ]
        self._batch_size = min(settings.batch_size, len(self.pairs))
        steps_per_pass = ceil(len(self.pairs) / self._batch_size)
        self._passes = ceil(settings.min_steps_per_epoch / steps_per_pass)
        self.steps_per_epoch = self._passes * steps_per_pass
        self._negatives = self._negative_sampler(vocabulary) if model.negatives_avoid and len(captions) > 1 else None

    def rows(self, video: int) -> Rows:
        """Return a video's features, subsampled to the model's `max_frames`."""
        rows = self._cache.get(video)
        if rows is None:
            rows = thinned(self._read_rows(video), self._model.max_frames)
            if self._cached_bytes < CACHE_BYTES:
                self._cache[video] = rows
                self._cached_bytes += rows.nbytes
        return rows

    def word_idf(self, earlier: Tensor | None = None) -> Tensor:
        """Return each word's inverse document frequency: log((videos + 1) / videos whose captions have the word).

        The videos behind an `earlier` IDF count too. No caption has the padding token, so its IDF gives their number.
        """
        videos, videos_with = len(self.lengths) + 1, torch.zeros(len(self._model.rarity))
        if earlier is not None:
            videos += round(earlier[PAD].exp().item()) - 1
            videos_with[: len(earlier)] = (earlier[PAD] - earlier).exp().round()
        for _, pairs in groupby(self.pairs, key=lambda pair: pair.video):
            videos_with[list({word for pair in pairs for word in pair.words})] += 1
        return (videos / videos_with.clamp(min=1)).log()

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield one epoch's batches, in random order. A small dataset is passed over several times."""
        size, pool_size = self._batch_size, self._batch_size * BATCHES_SORTED_TOGETHER
        for _ in range(self._passes):
            shuffled = [self.pairs[index] for index in rng.permutation(len(self.pairs))]
            batches = []
            for start in range(0, len(shuffled), pool_size):
                pool = sorted(shuffled[start : start + pool_size], key=self._length)
                batches += [pool[at : at + size] for at in range(0, len(pool), size)]
            for index in rng.permutation(len(batches)):
                yield self._batch(batches[index], rng)

    def _length(self, pair: Pair) -> int:
        """Return the length by which pairs are batched: their words, and with `fast_cpu` their frames too."""
        if not self._settings.fast_cpu:
            return len(pair.words)
        if pair.video not in self._frame_counts:
            self._frame_counts[pair.video] = len(self.rows(pair.video))
        return self._frame_counts[pair.video] + len(pair.words)

    def _batch(self, pairs: list[Pair], rng: np.random.Generator) -> Batch:
        device, negatives = self._model.device, None
        if self._negatives is not None:
            by_video = self._model.negatives_avoid == "video"
            drawn = [self._negatives.draw(pair.video, None if by_video else pair.words, rng) for pair in pairs]
            negatives = self._videos(drawn, rng)
        return Batch(
            videos=self._videos([pair.video for pair in pairs], rng),
            video_numbers=torch.tensor([pair.video for pair in pairs], device=device),
            words=pad_sequence([torch.tensor(pair.words) for pair in pairs], True, PAD).to(device),
            triplets=_pad_triplets([pair.triplets for pair in pairs]).to(device),
            negatives=negatives,
        )

    def _videos(self, numbers: list[int], rng: np.random.Generator) -> Videos:
        """Stack these videos after temporal dropout, with each remaining frame's position in the whole video."""
        features, positions = [], []
        for number in numbers:
            rows = self.rows(number)
            dropped = int(len(rows) * rng.uniform(0, self._settings.temporal_dropout))
            kept = np.sort(rng.permutation(len(rows))[dropped:])
            features.append(rows[kept])
            positions.append(kept)
        return Videos.stack(features, self._model.device, positions)

    def _negative_sampler(self, vocabulary: Vocabulary) -> NegativeSampler:
        from spacy.lang.en.stop_words import STOP_WORDS

        stopwords = {*range(len(SPECIAL)), *vocabulary.known(STOP_WORDS)}
        return NegativeSampler(((pair.video, pair.words) for pair in self.pairs), len(self.lengths), stopwords)


def _pad_triplets(paragraphs: list[list[list[int]]]) -> Tensor:
    """Pad the triplets of a batch to [paragraphs, sentences, words of a triplet]."""
    longest = max(len(triplet) for triplets in paragraphs for triplet in triplets)
    padded = np.full((len(paragraphs), max(map(len, paragraphs)), max(longest, 1)), PAD)
    for row, triplets in enumerate(paragraphs):
        for sentence, triplet in enumerate(triplets):
            padded[row, sentence, : len(triplet)] = triplet
    return torch.from_numpy(padded)
