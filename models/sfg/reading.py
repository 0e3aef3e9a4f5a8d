"""What SFG's decoder read for each sentence, traced back to the video's rows."""

import numpy as np
import torch
from torch import Tensor

from videoprose.models.insight import Insight
from videoprose.models.rows import Rows
from videoprose.models.sfg.encoder import Encoding


def sentence_shares(encoding: Encoding, attention: dict[str, Tensor], sentence: Tensor, rows: int) -> Rows:
    """[sentences, rows]: how the attention that reaches each row is shared among the sentences of one video.

    `attention` is [words, frames] for each source, and `sentence` [words] numbers each word's sentence.
    """
    read = attention["frames"].new_zeros(len(sentence), rows).index_add(1, encoding.frames.rows[0], attention["frames"])
    if encoding.anchors is not None and "anchors" in attention:
        absorbed = [encoding.anchors.rows, *encoding.picks]  # an anchor is made of all these frames
        for frames in absorbed:
            read.index_add_(1, frames[0], attention["anchors"] / len(absorbed))
    by_sentence = read.new_zeros(int(sentence[-1]) + 1, rows).index_add(0, sentence, read)
    weights = (by_sentence / by_sentence.sum(1, keepdim=True)).cpu().numpy()
    seen = np.flatnonzero(weights.sum(0))  # grouping dropped the other rows, which take after their neighbours
    shares = weights[:, seen] / weights[:, seen].sum(0)
    return np.stack([np.interp(np.arange(rows), seen, share) for share in shares], dtype=np.float32)


def grouping_insight(encoding: Encoding, rows: int) -> Insight:
    def places(numbers: Tensor) -> list[float]:
        return [round((number + 0.5) / rows, 4) for number in numbers.tolist()]

    insight: Insight = {"kept": places(encoding.frames.rows[0])}
    if encoding.anchors is not None:
        pairs = zip(places(encoding.anchors.rows[0]), torch.cat(encoding.picks).T, strict=True)
        insight["anchors"] = [{"start": start, "picks": places(picks)} for start, picks in pairs]
    return insight
