"""uᵀ tanh(query + key) for every pair of a caption's phrases and frames, which is most of SGN's work.

Written out, it makes a tensor of [phrases, frames, width] that is far larger than a CPU's cache, and keeps it for the
backward pass. Here it is made a piece at a time, and made again for the gradients. It also uses
tanh(q + k) = 1 − 2 / (1 + e^2q · e^2k), which takes one exponential for each query and key instead of each pair.

At the paper's sizes a training step takes 1.2 CPU-seconds with this, and 1.9 without (benchmarks/sgn_backward.py).
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

NUMBERS_PER_PIECE = 1 << 17
LARGEST_INPUT = 20  # past this the product of two exponentials could overflow


def pair_scores(queries: Tensor, keys: Tensor, owners: Tensor, u: Tensor) -> Tensor:
    """[queries, frames], for `queries` [queries, width] against `keys[owners]` [queries, frames, width]."""
    pays = not queries.is_cuda and len(queries) > 3 * len(keys)
    if not pays or any(torch.linalg.vector_norm(part.detach(), torch.inf) > LARGEST_INPUT for part in (queries, keys)):
        return keys.index_select(0, owners).add_(queries[:, None]).tanh_() @ u
    order = owners.argsort(stable=True)
    counts = owners.bincount(minlength=len(keys)).tolist()
    scores: Tensor = _InPieces.apply(queries.index_select(0, order), keys, u, counts)
    return scores.index_select(0, order.argsort())


class _InPieces(torch.autograd.Function):
    """The queries are sorted by owner, `counts[owner]` of each."""

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor, u: Tensor, counts: list[int]) -> Tensor:
        queries, keys = (2 * queries).exp_(), (2 * keys).exp_()
        context.save_for_backward(queries, keys, u)
        context.counts = counts
        return u.sum() - 2 * torch.cat([r @ u for _, _, r in _pieces(queries, keys, counts)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, u = context.saved_tensors
        to_queries, to_keys, weighted_r = torch.empty_like(queries), torch.zeros_like(keys), torch.zeros_like(u)
        for owner, piece, r in _pieces(queries, keys, context.counts):
            weighted_r.addmv_(r.flatten(0, 1).T, gradient[piece].flatten())
            slope = r.addcmul_(r, r, value=-1).mul_(gradient[piece, :, None])  # tanh′ = 4 r (1 − r)
            torch.sum(slope, 1, out=to_queries[piece])
            to_keys[owner] += slope.sum(0)
        return to_queries.mul_(4 * u), to_keys.mul_(4 * u), gradient.sum() - 2 * weighted_r, None


def _pieces(queries: Tensor, keys: Tensor, counts: list[int]) -> Iterator[tuple[int, slice, Tensor]]:
    """r = 1 / (1 + query · key), for a few queries of one owner at a time. Each piece overwrites the last."""
    most = max(1, NUMBERS_PER_PIECE // keys[0].numel())
    room, one, end = keys.new_empty(most, *keys.shape[1:]), keys.new_ones(()), 0
    for owner, count in enumerate(counts):
        start, end = end, end + count
        for first in range(start, end, most):
            piece = slice(first, min(first + most, end))
            r = room[: piece.stop - first]
            yield owner, piece, torch.addcmul(one, queries[piece, None], keys[owner], out=r).reciprocal_()
