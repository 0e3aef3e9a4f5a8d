"""When each sentence of a finished caption happens, and what the model looked at to write it."""

from collections.abc import Sequence
from itertools import pairwise

import torch

from videoprose.models.batch import Videos
from videoprose.models.caption_model import CaptionModel
from videoprose.models.insight import Insight, Stretch
from videoprose.models.rows import Rows, thinned
from videoprose.models.scenes import Scenes
from videoprose.models.text.sentence import ParsedSentence
from videoprose.models.text.vocabulary import START, Vocabulary

ATTENTION_WEIGHT = 0.25  # against the similarity of a span's frames; chosen on validation


@torch.inference_mode()
def explain(
    model: CaptionModel, vocabulary: Vocabulary, rows: Rows, sentences: Sequence[str]
) -> tuple[list[Stretch], Insight]:
    """Return each sentence's time span, as fractions of the video, and what the report shows of the model.

    The spans run in order and cover the video. Each holds frames that are similar, and that its sentence attended to.
    """
    if not sentences:
        return [], {}
    video = Videos.stack([thinned(rows, model.max_frames)], model.device)
    numbers = vocabulary.encode([ParsedSentence(tuple(text.removesuffix(".").split())) for text in sentences])[:-1]
    words = torch.tensor([[START, *numbers]], device=model.device)
    shares, insight = model.eval().explain(video, words, [vocabulary.tokens[number] for number in numbers])
    count, length = len(sentences), video.features.shape[1]
    if count >= length:
        edges = [sentence / count for sentence in range(count + 1)]
    else:
        scenes = Scenes(model.normalise(video.features[0]).cpu().numpy())
        edges = [frame / length for frame in scenes.edges(count, None if shares is None else ATTENTION_WEIGHT * shares)]
    return list(pairwise(round(edge, 6) for edge in edges)), {"rows": length, **insight}
