"""The additive attention of both Eq. 3 and Eq. 6."""

from torch import Tensor, nn

from videoprose.models.sgn.pair_scores import pair_scores


class AdditiveAttention(nn.Module):
    """uᵀ tanh(U query + H key + b). Callers project each query and key once, however often they are paired."""

    def __init__(self, query_width: int, key_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_width, width, bias=False)  # U
        self.key = nn.Linear(key_width, width)  # H and b
        self.score = nn.Linear(width, 1, bias=False)  # u

    def forward(self, gathered: Tensor, other: Tensor) -> Tensor:
        """Scores projected pairs. `gathered` is overwritten."""
        return self.score(gathered.add_(other).tanh_()).squeeze(-1).float()

    def every_pair(self, queries: Tensor, keys: Tensor, owners: Tensor) -> Tensor:
        """Scores each projected query against all of `keys[owner]`."""
        return pair_scores(queries, keys, owners, self.score.weight[0]).float()
