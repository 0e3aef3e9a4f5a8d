"""Early stopping: which epoch to keep, and when more epochs are unlikely to help."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

STANDARD_ERRORS = 2
MAX_RELATIVE_DROP = 1 / 3  # a larger drop from the highest score counts, however few the videos


@dataclass
class EarlyStopping:
    best_epoch: int = 0  # the latest that is not clearly behind
    best_scores: list[float] = field(default_factory=list)  # the highest so far, per validation video
    epochs_behind: int = 0

    def record(self, epoch: int, scores: Sequence[float]) -> bool:
        """Note an epoch's scores, and return whether to keep it. It is kept unless it clearly trails the highest.

        CIDEr is noisy, and blind to grammar: an early epoch that can't yet write a sentence may top it by luck. So the
        gap is measured against its standard error, video by video.
        """
        gaps = np.subtract(self.best_scores or scores, scores)
        noise = STANDARD_ERRORS * gaps.std(ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else np.inf
        if self.best_scores and gaps.mean() > min(noise, MAX_RELATIVE_DROP * np.mean(self.best_scores)):
            self.epochs_behind += 1
            return False
        self.best_epoch, self.epochs_behind = epoch, 0
        if gaps.sum() <= 0:
            self.best_scores = list(scores)
        return True
