"""Warm start: initialising a captioner from a trained one, whose vocabulary the new one extends."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from videoprose.models.caption_model import CaptionModel

RIDGE = 0.1  # as a share of the mean square of a word vector's column


@torch.no_grad()
def inherit(model: CaptionModel, earlier: CaptionModel) -> None:
    """Copy `earlier`'s weights and statistics into `model`, whose vocabulary begins with `earlier`'s."""
    vectors = model.embedding.weight.clone()
    for parameter, learned in zip(model.parameters(), earlier.parameters(), strict=True):
        parameter.copy_(learned if learned.shape == parameter.shape else _with_new_words(learned, vectors))
    model.normalise.adopt(earlier.normalise)
    model.ngrams = earlier.ngrams
    model.roles[: len(earlier.roles)] = earlier.roles


def _with_new_words(learned: Tensor, vectors: Tensor) -> Tensor:
    """Extend a parameter that has a row for each word.

    A new word's row is predicted from its pretrained vector by ridge regression, so "puppy" starts near "dog".
    """
    known, new = (pad(part, (0, 1), value=1.0) for part in vectors.split([len(learned), len(vectors) - len(learned)]))
    gram = known.T @ known
    ridge = RIDGE * gram.diagonal()[:-1].mean() * torch.eye(len(gram), device=gram.device)
    return torch.cat([learned, new @ torch.linalg.solve(gram + ridge, known.T @ learned)])
