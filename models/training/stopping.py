"""Which epoch is best, and when more of them are unlikely to help."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Standing:
    best_epoch: int = 0
    best_scores: list[float] = field(default_factory=list)  # per validation video
    epochs_behind: int = 0

    def record(self, epoch: int, scores: Sequence[float]) -> bool:
        """Returns whether this epoch is the new best. A tie goes to the later, as does having no validation at all.

        An epoch counts as behind only if it trails the best by more than the standard error of the difference, taken
        video by video. A small validation split has a large error, so its noise stops nothing.
        """
        if not self.best_scores or np.mean(scores) >= np.mean(self.best_scores):
            self.best_epoch, self.best_scores, self.epochs_behind = epoch, list(scores), 0
            return True
        gaps = np.subtract(self.best_scores, scores)
        clearly_behind = len(gaps) > 1 and gaps.mean() > gaps.std(ddof=1) / np.sqrt(len(gaps))
        self.epochs_behind = self.epochs_behind + 1 if clearly_behind else 0
        return False
