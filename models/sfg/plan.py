"""The sentence plan, which the paper doesn't have.

With few training videos, a decoder finds it hard to learn which events it has described, and when to stop. The plan
cuts the video into as many scenes as there are sentences. Each sentence attends mostly to its own scene, and is told
how many sentences remain. No event times are used. The number of sentences is the caption's own in training, and is
estimated in inference.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from videoprose.models.rows import Rows
from videoprose.models.scenes import Scenes
from videoprose.models.text.sentence import Length

MAX_REMAINING = 2  # the decoder is told that none, one, or at least this many sentences remain
SCENE_PENALTIES = (2.0, 3.0, 4.5, 7.0)  # each gives one count of the video's scenes
MAX_SCENES = 20
FEATURE_RIDGE = 4.0  # times the number of features: a strong penalty, since the mean feature predicts only a little


class SentencePlan(nn.Module):
    count_weights: Tensor  # of the regression: [sentences and words, predictors]
    count_range: Tensor  # the fewest and the most sentences in training

    def __init__(self, width: int, heads: int, feature_width: int) -> None:
        super().__init__()
        self.remaining = nn.Embedding(MAX_REMAINING + 1, width)
        self.opening = nn.Embedding(2, width)
        for embedding in (self.remaining, self.opening):
            nn.init.normal_(embedding.weight, std=0.3)
        self.log_focus = nn.Parameter(torch.linspace(2.3, 1.3, heads))  # from a strict head to a looser one
        count_penalties = [1.0] * (2 + len(SCENE_PENALTIES))
        feature_penalties = [FEATURE_RIDGE * feature_width] * feature_width
        self._penalties = [0.0, *count_penalties, *feature_penalties]  # in the order of `_predictors`
        self.register_buffer("count_weights", torch.zeros(len(Length._fields), len(self._penalties)))
        self.register_buffer("count_range", torch.ones(2))

    def fit(self, videos: Iterable[Tensor], lengths: Sequence[Length]) -> None:
        """Fit a ridge regression of a caption's length on the video's length, scene counts and mean feature."""
        predictors = torch.from_numpy(np.stack([_predictors(video.cpu().numpy()) for video in videos]))
        counts = torch.tensor(lengths)
        self.count_weights.copy_(ridge_regression(predictors, counts, self._penalties).T)
        self.count_range.copy_(torch.stack(counts[:, 0].aminmax()))

    def prepare(self, features: Tensor, mask: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return each video's numbers of sentences and words [videos, 2], and each frame's scene [videos, frames].

        If the `counts` of sentences are given, they are used as they are, and the number of words is 0.
        """
        videos = [video[video_mask].cpu().numpy() for video, video_mask in zip(features, mask, strict=True)]
        words = features.new_zeros(len(videos))
        if counts is None:
            predictors = features.new_tensor(np.stack([_predictors(video) for video in videos]))
            sentences, words = self.count_weights @ predictors.T
            counts = sentences.clamp(*self.count_range).round().long()
        scenes = [Scenes(video).of_each_vector(count) for video, count in zip(videos, counts.tolist(), strict=True)]
        packed = torch.from_numpy(np.concatenate(scenes)).to(mask.device)
        return torch.stack([counts, words], 1), torch.zeros_like(mask, dtype=torch.long).masked_scatter(mask, packed)

    def embed(self, sentence: Tensor, counts: Tensor) -> Tensor:
        """Embed how many sentences remain after each word's, and whether it is the first.

        `sentence` [videos, words] is the index of each word's sentence.
        """
        remaining = (counts[:, None] - 1 - sentence).clamp(0, MAX_REMAINING)
        return self.remaining(remaining) + self.opening((sentence == 0).long())

    def attention_bias(self, sentence: Tensor, scene: Tensor) -> Tensor:
        """Penalise each frame by its scene's distance from the word's sentence: [videos, heads, words, frames]."""
        distance = (scene[:, None] - sentence[..., None]).abs()  # [videos, words, frames]
        return -self.log_focus.exp()[:, None, None] * distance[:, None]


def ridge_regression(predictors: Tensor, targets: Tensor, penalties: Sequence[float]) -> Tensor:
    """Return the least-squares weights, under an L2 penalty of its own for each predictor."""
    predictors = predictors.double()
    gram = predictors.T @ predictors + torch.tensor(penalties).diag()
    return torch.linalg.solve(gram, predictors.T @ targets.double())


def _predictors(video: Rows) -> NDArray[np.float64]:
    scene_counts = Scenes(video).natural_counts(SCENE_PENALTIES, MAX_SCENES)
    return np.concatenate([[1, len(video), math.log(len(video))], scene_counts, video.mean(0)])
