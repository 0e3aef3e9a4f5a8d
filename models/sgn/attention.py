"""The additive attention of both Eq. 3 and Eq. 6."""

from torch import Tensor, nn

from videoprose.models.fast_cpu import Linear
from videoprose.models.sgn.pair_scores import pair_scores


class AdditiveAttention(nn.Module):
    """uᵀ tanh(U query + H key + b). Callers project each query and key once, however often they are paired."""

    def __init__(self, query_width: int, key_width: int, width: int) -> None:
        super().__init__()
        self.query = Linear(query_width, width, bias=False)  # U
        self.key = Linear(key_width, width)  # H and b
        self.score = Linear(width, 1, bias=False)  # u

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Score pairs of a projected query and a projected key. `queries` is overwritten."""
        return self.score(queries.add_(keys).tanh_()).squeeze(-1).float()

    def every_pair(self, queries: Tensor, keys: Tensor, owners: Tensor) -> Tensor:
        """Score each projected query against all of `keys[owner]`."""
        return pair_scores(queries, keys, owners, self.score.weight[0]).float()
