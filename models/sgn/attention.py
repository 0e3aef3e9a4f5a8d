"""The additive attention of both Eq. 3 and Eq. 6."""

from torch import Tensor, nn


class AdditiveAttention(nn.Module):
    """uᵀ tanh(U query + H key + b). Callers project each query and key once, however often they are paired."""

    def __init__(self, query_width: int, key_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_width, width, bias=False)  # U
        self.key = nn.Linear(key_width, width)  # H and b
        self.score = nn.Linear(width, 1, bias=False)  # u

    def forward(self, gathered: Tensor, other: Tensor) -> Tensor:
        """Scores projected pairs. `gathered` is overwritten: it is the model's largest tensor."""
        return self.score(gathered.add_(other).tanh_()).squeeze(-1).float()
