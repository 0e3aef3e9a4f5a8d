"""The plain transformer parts of SFG's encoder and decoder. Each normalises its input, not its output."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from videoprose.models.fast_cpu import Dropout, Linear


def attend(queries: Tensor, memory: Tensor, heads: int, mask: Tensor | None = None, causal: bool = False) -> Tensor:
    """Multi-head attention. `memory` holds keys and values side by side. `mask` is boolean, or added to the scores."""
    split = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (queries, *memory.chunk(2, -1)))
    query, key, value = split  # [batch, heads, length, width / heads]
    attended = scaled_dot_product_attention(query, key, value, attn_mask=mask, is_causal=causal)
    return attended.transpose(1, 2).flatten(2)


def attention_weights(queries: Tensor, memory: Tensor, heads: int, bias: Tensor) -> Tensor:
    """Return the weights that `attend` gives the values, averaged over the heads."""
    query, key = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (queries, memory.chunk(2, -1)[0]))
    return (query @ key.mT / query.shape[-1] ** 0.5 + bias).softmax(-1).mean(1)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query = Linear(width, width)
        self.key_value = Linear(width, 2 * width)
        self.out = nn.Sequential(Linear(width, width), Dropout(dropout))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        normed = self.norm(x)
        return x + self.out(attend(self.query(normed), self.key_value(normed), self.heads, mask[:, None, None]))

    def causal(self, x: Tensor, cache: Tensor | None) -> tuple[Tensor, Tensor]:
        """Attend causally over whole captions, or from one new word to those in `cache`. Also returns the new cache."""
        normed = self.norm(x)
        memory = self.key_value(normed) if cache is None else torch.cat([cache, self.key_value(normed)], 1)
        return x + self.out(attend(self.query(normed), memory, self.heads, causal=cache is None)), memory


class FeedForward(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, 2 * width),
            nn.ReLU(),
            Linear(2 * width, width),
            Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)
