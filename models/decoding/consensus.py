"""Consensus decoding, which neither paper has: minimum Bayes risk, one sentence at a time.

The likeliest sentence is short and vague, because many longer ones share the rest of the probability. So this samples
what the model thinks people might say next, and writes the candidate that has the most in common with all of them.
That alone favours a splice of several popular phrases, so a candidate pays for joins that no person wrote.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from videoprose.models.batch import Videos
from videoprose.models.caption_model import CaptionModel, DecodingState
from videoprose.models.decoding.rules import Rules
from videoprose.models.settings import DecodingSettings
from videoprose.models.text.ngrams import count_unseen
from videoprose.models.text.vocabulary import END, START, STOP

CANDIDATE_TEMPERATURE = 0.5  # candidates must read well; the voters, at 1, need only be typical
CANDIDATE_STOP_PENALTY = 0.7  # cooling favours stopping, and a candidate can't win with words that it lacks
LENGTH_SIGMA = 4.0
ORDERS = range(1, 5)

Vector = dict[tuple[int, ...], float]


def consensus_search(model: CaptionModel, video: Videos, settings: DecodingSettings, rules: Rules) -> list[int]:
    """One video's words. The draws are seeded afresh, so they depend on nothing else."""
    generator, rarity = torch.Generator().manual_seed(0), model.rarity.tolist()
    state, words = model.start(video), [START]
    while words[-1] != END and len(words) <= settings.max_words:
        sampled = _sample_sentences(model, state, words, settings, rules, generator)
        candidates, voters = sampled[: len(sampled) // 2], sampled[len(sampled) // 2 :]
        if not (closed := [each for each in candidates if each[-1] in (STOP, END)]):
            return words[1:] + candidates[0]
        fluencies = [(1 - settings.fluency) ** count_unseen(each, model.ngrams) for each in closed]
        *sentence, _ = closed[int(np.argmax(np.multiply(_agreements(closed, voters, rarity), fluencies)))]
        goes_on = sum(each[-1] == STOP for each in voters) > len(voters) / 2
        for word in (*sentence, STOP if goes_on else END):
            if goes_on:
                model.step(state, torch.tensor([words], device=model.device))
            words.append(word)
    return words[1:]


def _sample_sentences(
    model: CaptionModel,
    state: DecodingState,
    prefix: list[int],
    settings: DecodingSettings,
    rules: Rules,
    generator: torch.Generator,
) -> list[list[int]]:
    """Next sentences, each with its STOP or END: the candidates, and then as many voters."""
    count, device = settings.consensus_samples, model.device
    sampling = torch.arange(count, device=device)
    state = DecodingState(state.fixed, state.moving)
    state.keep(torch.zeros_like(sampling))
    words = torch.tensor([prefix], device=device).expand(count, -1)
    sentences: dict[int, list[int]] = {}
    while len(sampling):
        scores = model.step(state, words).float()
        is_candidate = (sampling < count // 2)[:, None]
        polished = scores.clone()
        rules.forbid_broken_prose(polished, words)
        rules.forbid_repeats(polished, words)
        polished[:, [STOP, END]] -= CANDIDATE_STOP_PENALTY
        scores = torch.where(is_candidate, polished / CANDIDATE_TEMPERATURE, scores)
        draws = torch.rand(count, 1, generator=generator).to(device)[sampling]
        words = torch.cat([words, _draw(scores, draws)], 1)
        done = (words[:, -1] == STOP) | (words[:, -1] == END) | (words.shape[1] > settings.max_words)
        if done.any():
            sentences.update(zip(sampling[done].tolist(), words[done, len(prefix) :].tolist(), strict=True))
            sampling, words = sampling[~done], words[~done]
            state.keep(~done)
    return [sentences[number] for number in range(count)]


def _draw(scores: Tensor, uniform: Tensor) -> Tensor:
    scores[scores.amax(1).isinf(), END] = 0  # the rules left no word
    cumulative = scores.softmax(1).cumsum(1)
    return torch.searchsorted(cumulative, (1 - uniform) * cumulative[:, -1:])  # above 0, so never a forbidden word


def _agreements(candidates: list[list[int]], voters: list[list[int]], rarity: Sequence[float]) -> list[float]:
    """The mean cosine of n-gram counts, in which rare words count for more, as in CIDEr."""
    pooled: Counter[tuple[int, ...]] = Counter()
    for voter in voters:
        pooled.update(_unit_vector(voter[:-1], rarity))
    mean_length = sum(map(len, voters)) / len(voters)

    def agreement(candidate: list[int]) -> float:
        shared = sum(weight * pooled[gram] for gram, weight in _unit_vector(candidate[:-1], rarity).items())
        return shared * math.exp(-((len(candidate) - mean_length) ** 2) / (2 * LENGTH_SIGMA**2))

    return list(map(agreement, candidates))


def _unit_vector(words: list[int], rarity: Sequence[float]) -> Vector:
    """Of unit length for each order. An n-gram weighs as much as its rarest word, and a repeat only dilutes."""
    vector: Vector = {}
    for size in ORDERS:
        grams = Counter(tuple(words[at : at + size]) for at in range(len(words) - size + 1))
        weights = {gram: max(rarity[word] for word in gram) for gram in grams}
        norm = math.hypot(*(weights[gram] * count for gram, count in grams.items()))
        vector |= {gram: weight / norm for gram, weight in weights.items() if weight}
    return vector
