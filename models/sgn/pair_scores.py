"""uᵀ tanh(query + key) for every pair of a caption's phrases and frames, which is most of SGN's work.

The direct formula makes a tensor of [phrases, frames, width] that is far larger than a CPU's cache, and keeps it for
the backward pass. Here it is computed in chunks, and computed again for the gradients. The code also uses
tanh(q + k) = 1 − 2 / (1 + e^2q · e^2k), which takes one exponential for each query and key instead of each pair.
benchmarks/sgn_backward.py measures what this saves.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

VALUES_PER_CHUNK = 1 << 17
LARGEST_INPUT = 20  # past this the product of two exponentials could overflow


def pair_scores(queries: Tensor, keys: Tensor, owners: Tensor, u: Tensor) -> Tensor:
    """Score `queries` [queries, width] against `keys[owners]` [queries, frames, width]. Returns [queries, frames]."""
    if not _suits_chunks(queries, keys):
        return keys.index_select(0, owners).add_(queries[:, None]).tanh_() @ u
    order = owners.argsort(stable=True)
    counts = owners.bincount(minlength=len(keys)).tolist()
    scores: Tensor = _ChunkedScores.apply(queries.index_select(0, order), keys, u, counts)
    return scores.index_select(0, order.argsort())


def _suits_chunks(queries: Tensor, keys: Tensor) -> bool:
    """Whether chunks are both faster, which takes a CPU and several queries for each owner, and safe from overflow."""
    if queries.is_cuda or len(queries) <= 3 * len(keys):
        return False
    return all(part.detach().abs().max() <= LARGEST_INPUT for part in (queries, keys))


class _ChunkedScores(torch.autograd.Function):
    """The scores and their gradients. The queries are sorted by owner, with `counts[owner]` of each."""

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor, u: Tensor, counts: list[int]) -> Tensor:
        queries, keys = (2 * queries).exp_(), (2 * keys).exp_()
        context.save_for_backward(queries, keys, u)
        context.counts = counts
        return u.sum() - 2 * torch.cat([r @ u for _, _, r in _chunks(queries, keys, counts)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, u = context.saved_tensors
        to_queries, to_keys, weighted_r = torch.empty_like(queries), torch.zeros_like(keys), torch.zeros_like(u)
        for owner, chunk, r in _chunks(queries, keys, context.counts):
            weighted_r.addmv_(r.flatten(0, 1).T, gradient[chunk].flatten())
            slope = r.addcmul_(r, r, value=-1).mul_(gradient[chunk, :, None])  # tanh′ = 4 r (1 − r)
            torch.sum(slope, 1, out=to_queries[chunk])
            to_keys[owner] += slope.sum(0)
        return to_queries.mul_(4 * u), to_keys.mul_(4 * u), gradient.sum() - 2 * weighted_r, None


def _chunks(queries: Tensor, keys: Tensor, counts: list[int]) -> Iterator[tuple[int, slice, Tensor]]:
    """Yield r = 1 / (1 + query · key) for a few queries of one owner at a time. Each chunk overwrites the last."""
    chunk_size = max(1, VALUES_PER_CHUNK // keys[0].numel())
    buffer, one, end = keys.new_empty(chunk_size, *keys.shape[1:]), keys.new_ones(()), 0
    for owner, count in enumerate(counts):
        start, end = end, end + count
        for first in range(start, end, chunk_size):
            chunk = slice(first, min(first + chunk_size, end))
            r = buffer[: chunk.stop - first]
            yield owner, chunk, torch.addcmul(one, queries[chunk, None], keys[owner], out=r).reciprocal_()
