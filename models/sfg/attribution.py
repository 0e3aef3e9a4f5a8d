"""Which input frames SFG kept and picked, and which of them each sentence attended to."""

import numpy as np
import torch
from torch import Tensor

from videoprose.models.insight import Insight
from videoprose.models.rows import Rows
from videoprose.models.sfg.encoder import Encoding


def sentence_shares(encoding: Encoding, attention: dict[str, Tensor], sentence: Tensor, frame_count: int) -> Rows:
    """Return how the attention on each input frame is shared among one video's sentences: [sentences, frames].

    `attention` is [words, frames or anchors] for each source, and `sentence` [words] is each word's sentence.
    """
    by_word = attention["frames"].new_zeros(len(sentence), frame_count)
    by_word.index_add_(1, encoding.frames.indices[0], attention["frames"])
    if encoding.anchors is not None and "anchors" in attention:
        parts = [encoding.anchors.indices, *encoding.picks]  # an anchor is the sum of these frames
        for indices in parts:
            by_word.index_add_(1, indices[0], attention["anchors"] / len(parts))
    by_sentence = by_word.new_zeros(int(sentence[-1]) + 1, frame_count).index_add(0, sentence, by_word)
    weights = (by_sentence / by_sentence.sum(1, keepdim=True)).cpu().numpy()
    attended = np.flatnonzero(weights.sum(0))  # grouping dropped the other frames, which are interpolated
    shares = weights[:, attended] / weights[:, attended].sum(0)
    return np.stack([np.interp(np.arange(frame_count), attended, share) for share in shares], dtype=np.float32)


def grouping_insight(encoding: Encoding, frame_count: int) -> Insight:
    """Return, for the report, where one video's kept frames, anchors and picks lie."""

    def relative(indices: Tensor) -> list[float]:
        return [round((index + 0.5) / frame_count, 4) for index in indices.tolist()]

    insight: Insight = {"kept": relative(encoding.frames.indices[0])}
    if encoding.anchors is not None:
        pairs = zip(relative(encoding.anchors.indices[0]), torch.cat(encoding.picks).T, strict=True)
        insight["anchors"] = [{"start": start, "picks": relative(picks)} for start, picks in pairs]
    return insight
