"""Batched beam search. A beam of one is greedy decoding."""

import torch
from torch import Tensor

from videoprose.models.batch import Videos
from videoprose.models.caption_model import CaptionModel
from videoprose.models.decoding.rules import Rules
from videoprose.models.settings import DecodingSettings
from videoprose.models.text.vocabulary import END, PAD, START


def beam_search(model: CaptionModel, videos: Videos, settings: DecodingSettings, rules: Rules) -> list[list[int]]:
    """Return each video's best caption. A finished hypothesis stays in the beam until its video's have all ended."""
    count, width, device = len(videos.features), settings.beam_width, videos.features.device
    state = model.start(videos)
    state.select(torch.arange(count, device=device).repeat_interleave(width))
    searching = torch.arange(count, device=device)
    words = torch.full((count * width, 1), START, device=device)
    totals = torch.full((count, width), -torch.inf, device=device)
    totals[:, 0] = 0  # the beams start alike, so only one of them may branch
    best: dict[int, list[int]] = {}

    for length in range(1, settings.max_words + 1):
        scores = model.step(state, words).float().log_softmax(-1)
        rules.forbid_broken_prose(scores, words)
        rules.forbid_repeats(scores, words)
        ended = _has_ended(words) | scores.amax(1).isinf()
        scores[ended] = -torch.inf
        scores[ended, PAD] = 0

        scores, choices = scores.topk(min(width, scores.shape[1]))  # no hypothesis needs more continuations
        candidates = (totals.view(-1, 1) + scores).view(len(searching), -1)
        lengths = (words[:, 1:] != PAD).sum(1, keepdim=True) + (choices != PAD)
        penalties = ((5 + lengths.view_as(candidates)) / 6) ** settings.length_penalty
        chosen = (candidates / penalties).topk(width).indices  # best first
        totals = candidates.gather(1, chosen)
        parents = (chosen // choices.shape[1] + width * torch.arange(len(searching), device=device)[:, None]).flatten()
        words = torch.cat([words[parents], choices.view_as(candidates).gather(1, chosen).view(-1, 1)], 1)
        if width > 1:
            state.reorder(parents)

        done = (_has_ended(words).view_as(totals) | totals.isinf()).all(1) | (length == settings.max_words)
        if done.any():
            best.update(zip(searching[done].tolist(), words[::width][done, 1:].tolist(), strict=True))
            if done.all():
                break
            unfinished = (~done).repeat_interleave(width)
            searching, totals, words = searching[~done], totals[~done], words[unfinished]
            state.select(unfinished)
    return [[word for word in best[video] if word != PAD] for video in range(count)]


def _has_ended(words: Tensor) -> Tensor:
    return (words[:, -1] == END) | (words[:, -1] == PAD)
