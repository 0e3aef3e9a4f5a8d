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
from videoprose.models.text.sentence import Length
from videoprose.models.text.vocabulary import END, START, STOP

CANDIDATE_TEMPERATURE = 0.5  # candidates must read well; the voters, at 1, need only be typical
CANDIDATE_STOP_PENALTY = 0.7  # cooling favours stopping, and a candidate can't win with words that it lacks
LENGTH_SIGMA = 4.0
MOST_STRETCH = 1.5
FEWEST_WHOLE = 0.1  # of the candidates. With fewer, the model has learned that such a video gets a phrase
ORDERS = range(1, 5)

Vector = dict[tuple[int, ...], float]


def consensus_search(model: CaptionModel, video: Videos, settings: DecodingSettings, rules: Rules) -> list[int]:
    """Decode one video's words by consensus. The draws are seeded afresh, so they depend on no other video."""
    generator, idf = torch.Generator().manual_seed(0), model.rarity.tolist()
    state, words = model.start(video), [START]
    while words[-1] != END and len(words) <= settings.max_words:
        sampled = _sample_sentences(model, state, words, settings, rules, generator)
        candidates, voters = sampled[: len(sampled) // 2], sampled[len(sampled) // 2 :]
        closed = [each for each in candidates if each[-1] in (STOP, END)]
        if not closed:
            return words[1:] + candidates[0]
        whole = [each for each in closed if each[:-1] and rules.is_whole(each[:-1])]
        closed = list(
            {tuple(each): each for each in (whole if len(whole) >= FEWEST_WHOLE * len(closed) else closed)}.values()
        )
        fluencies = [(1 - settings.fluency) ** count_unseen(each, model.ngrams) for each in closed]
        aim = _length_to_aim_for(voters, words, model.planned_length(state))
        fits = [math.exp(-((len(each) - aim) ** 2) / (2 * LENGTH_SIGMA**2)) for each in closed]
        *sentence, _ = closed[int(np.argmax(np.prod([_agreements(closed, voters, idf), fits, fluencies], 0)))]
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
    branch = torch.zeros_like(sampling)  # samples that agree so far share one
    state, words = state.branch(branch[:1]), torch.tensor([prefix], device=device)
    sentences: dict[int, list[int]] = {}
    while True:
        scores = model.step(state, words).float()
        polished = scores.clone()
        rules.forbid_broken_prose(polished, words)
        rules.forbid_repeats(polished, words)
        polished[:, [STOP, END]] -= CANDIDATE_STOP_PENALTY
        candidates, voters = branch[sampling < count // 2], branch[sampling >= count // 2]
        uniform = torch.rand(count, 1, generator=generator).to(device)[sampling]
        drawn = _draw(torch.cat([polished[candidates] / CANDIDATE_TEMPERATURE, scores[voters]]), uniform)
        longer = torch.cat([words[branch], drawn], 1)
        done = (drawn[:, 0] == STOP) | (drawn[:, 0] == END) | (longer.shape[1] > settings.max_words)
        sentences.update(zip(sampling[done].tolist(), longer[done, len(prefix) :].tolist(), strict=True))
        if done.all():
            return [sentences[number] for number in range(count)]
        size = scores.shape[1]
        sampling, (grown, branch) = sampling[~done], (branch * size + drawn[:, 0])[~done].unique(return_inverse=True)
        state, words = state.branch(grown // size), torch.cat([words[grown // size], grown[:, None] % size], 1)


def _draw(scores: Tensor, uniform: Tensor) -> Tensor:
    scores[scores.amax(1).isinf(), END] = 0  # the rules left no word
    cumulative = scores.softmax(1).cumsum(1)
    return torch.searchsorted(cumulative, (1 - uniform) * cumulative[:, -1:])  # above 0, so never a forbidden word


def _length_to_aim_for(voters: list[list[int]], written: list[int], planned: Length | None) -> float:
    """Return the length that the next sentence should have, with its closing mark.

    Fluency favours short sentences, so a paragraph that has fallen behind its planned length aims for longer ones.
    """
    usual = sum(map(len, voters)) / len(voters)
    if planned is None:
        return usual
    left = planned.words + planned.sentences - (len(written) - 1)
    return float(
        np.clip(left / max(1, planned.sentences - written.count(STOP)), usual / MOST_STRETCH, usual * MOST_STRETCH)
    )


def _agreements(candidates: list[list[int]], voters: list[list[int]], idf: Sequence[float]) -> list[float]:
    """Score each candidate by its mean cosine with the voters, over n-gram counts weighted by IDF, as in CIDEr."""
    pooled: Counter[tuple[int, ...]] = Counter()
    for voter in voters:
        pooled.update(_unit_vector(voter[:-1], idf))
    vectors = (_unit_vector(candidate[:-1], idf) for candidate in candidates)
    return [sum(weight * pooled[gram] for gram, weight in vector.items()) for vector in vectors]


def _unit_vector(words: list[int], idf: Sequence[float]) -> Vector:
    """Return a sentence's n-gram vector, of unit length for each order. An n-gram weighs as much as its rarest word."""
    vector: Vector = {}
    for size in ORDERS:
        grams = Counter(tuple(words[at : at + size]) for at in range(len(words) - size + 1))
        weights = {gram: max(idf[word] for word in gram) for gram in grams}
        norm = math.hypot(*(weights[gram] * count for gram, count in grams.items()))
        vector |= {gram: weight / norm for gram, weight in weights.items() if weight}
    return vector
