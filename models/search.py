"""Batched beam search, shared by every captioner. A beam of one is greedy decoding."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from videoprose.models.batch import Rows, Videos, thinned
from videoprose.models.captioner import CaptionModel
from videoprose.models.settings import DecodingSettings
from videoprose.models.text.vocabulary import END, PAD, START, STOP, UNKNOWN, Vocabulary

# No sentence ends with one of these.
DANGLING_WORDS = ("a", "an", "the", "and", "or", "their", "its")


@torch.inference_mode()
def describe(
    model: CaptionModel, vocabulary: Vocabulary, videos: Iterable[Rows], settings: DecodingSettings
) -> list[list[str]]:
    """The sentences of each video."""
    model.eval()
    batch = Videos.stack([thinned(rows, model.max_frames) for rows in videos], model.device)
    captions = []
    for words in beam_search(model, batch, settings, vocabulary.known(DANGLING_WORDS)):
        sentences = vocabulary.decode(words)
        if END not in words and words[-1] != STOP and len(sentences) > 1:
            sentences.pop()  # max_words cut it short
        captions.append(list(dict.fromkeys(sentences)) if settings.block_ngrams else sentences)
    return captions


def beam_search(
    model: CaptionModel, videos: Videos, settings: DecodingSettings, dangling: Sequence[int] = ()
) -> list[list[int]]:
    """Each video's best words. A finished hypothesis stays in the beam, and a video leaves when all of its have."""
    count, width, device = len(videos.rows), settings.beam_width, videos.rows.device
    cannot_close = torch.tensor([START, STOP, *dangling], device=device)
    state = model.start(videos)
    state.keep(torch.arange(count, device=device).repeat_interleave(width))
    searching = torch.arange(count, device=device)
    words = torch.full((count * width, 1), START, device=device)
    totals = torch.full((count, width), -torch.inf, device=device)
    totals[:, 0] = 0  # the beams start alike, so only one of them may branch
    best: dict[int, list[int]] = {}

    for length in range(1, settings.max_words + 1):
        scores = model.step(state, words).float().log_softmax(-1)
        _forbid_broken_prose(scores, words, cannot_close)
        _forbid_repeats(scores, words, settings.block_ngrams)
        ended = _has_ended(words) | scores.amax(1).isinf()
        scores[ended] = -torch.inf
        scores[ended, PAD] = 0

        scores, choices = scores.topk(min(width, scores.shape[1]))  # no hypothesis has more heirs than this
        candidates = (totals.view(-1, 1) + scores).view(len(searching), -1)
        lengths = (words[:, 1:] != PAD).sum(1, keepdim=True) + (choices != PAD)
        penalties = ((5 + lengths.view_as(candidates)) / 6) ** settings.length_penalty
        chosen = (candidates / penalties).topk(width).indices  # best first
        totals = candidates.gather(1, chosen)
        parents = (chosen // choices.shape[1] + width * torch.arange(len(searching), device=device)[:, None]).flatten()
        words = torch.cat([words[parents], choices.view_as(candidates).gather(1, chosen).view(-1, 1)], 1)
        if width > 1:
            state.follow(parents)

        done = (_has_ended(words).view_as(totals) | totals.isinf()).all(1) | (length == settings.max_words)
        if done.any():
            best.update(zip(searching[done].tolist(), words[::width][done, 1:].tolist(), strict=True))
            if done.all():
                break
            going = (~done).repeat_interleave(width)
            searching, totals, words = searching[~done], totals[~done], words[going]
            state.keep(going)
    return [[word for word in best[video] if word != PAD] for video in range(count)]


def _has_ended(words: Tensor) -> Tensor:
    return (words[:, -1] == END) | (words[:, -1] == PAD)


def _forbid_broken_prose(scores: Tensor, words: Tensor, cannot_close: Tensor) -> None:
    scores[:, [PAD, START, UNKNOWN]] = -torch.inf
    unfinished = torch.isin(words[:, -1], cannot_close)
    scores[unfinished, END] = scores[unfinished, STOP] = -torch.inf


def _forbid_repeats(scores: Tensor, words: Tensor, size: int) -> None:
    """Forbid a word twice in a row, and a run of `size` words that an earlier sentence, or this one, already has."""
    if not size:
        return
    scores.scatter_(1, words[:, -1:], -torch.inf)
    if words.shape[1] > size:
        runs = words[:, 1:].unfold(1, size, 1)  # [hypotheses, runs, size]
        recent = words[:, None, words.shape[1] - size + 1 :]
        repeats = (runs[..., :-1] == recent).all(-1) & (runs != STOP).all(-1)
        scores.scatter_(1, runs[..., -1].where(repeats, PAD), -torch.inf)
