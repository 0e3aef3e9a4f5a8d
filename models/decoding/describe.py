"""From features to sentences. Validation and captioning both go through here."""

from collections.abc import Iterable

import torch

from videoprose.models.batch import Videos
from videoprose.models.caption_model import CaptionModel
from videoprose.models.decoding.beam import beam_search
from videoprose.models.decoding.consensus import consensus_search
from videoprose.models.decoding.rules import Rules
from videoprose.models.rows import Rows, thinned
from videoprose.models.settings import DecodingSettings
from videoprose.models.text.vocabulary import END, STOP, Vocabulary


@torch.inference_mode()
def describe(
    model: CaptionModel, vocabulary: Vocabulary, videos: Iterable[Rows], settings: DecodingSettings
) -> list[list[str]]:
    """Caption each video with the search that `settings` names, and return its sentences."""
    model.eval()
    rules = Rules(vocabulary, model.roles, settings.block_ngrams, settings.whole_sentences)
    inputs = [thinned(rows, model.max_frames) for rows in videos]
    if settings.search == "consensus":
        found = [consensus_search(model, Videos.stack([rows], model.device), settings, rules) for rows in inputs]
    else:
        found = beam_search(model, Videos.stack(inputs, model.device), settings, rules)
    captions = []
    for words in found:
        sentences = vocabulary.decode(words)
        if settings.whole_sentences and words[-1] not in (END, STOP) and len(sentences) > 1:
            sentences.pop()  # max_words cut it short
        captions.append(list(dict.fromkeys(sentences)) if settings.block_ngrams else sentences)
    return captions
