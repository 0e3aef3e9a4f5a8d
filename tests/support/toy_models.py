"""Small captioners with random weights, and batches for them."""

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from videoprose.models.batch import Batch, Videos
from videoprose.models.registry import build_model
from videoprose.models.text.sentence import Length
from videoprose.models.text.vocabulary import END, STOP, Vocabulary

CPU = torch.device("cpu")
VOCABULARY = Vocabulary(["a", "man", "dog", "runs", "jumps", "ball", "red", "over", "the", "and", "fast", "park"])
WIDTHS = [5, 3]
SMALL = {
    "sfg": {"width": 16, "heads": 2, "anchors": 3},
    "sgn": {"stream_width": 6, "word_width": 8, "phrase_inner_width": 8, "attention_width": 7, "lstm_width": 9},
}
CAPTIONS = [
    [5, 6, 8, STOP, 5, 7, 9, 12, 13, 10, END],
    [7, END],
    [5, 11, 10, 9, 15, 8, 12, END],
    [6, 8, STOP, 7, 9, END],
]

# Table 3's eight rows, then Tables 4, 5 and 6, Fig. 5, the anchor starts, and our own settings.
SFG_VARIANTS = [
    {"clip_size": 1, "anchors": 0},
    {"anchors": 0},
    {"clip_size": 1, "inter_weight": 0},
    {"clip_size": 1, "intra_weight": 0},
    {"clip_size": 1},
    {"inter_weight": 0},
    {"intra_weight": 0},
    {},
    {"anchor_spacing": "random"},
    {"clip_size": 3, "anchors": 8},
    {"fusion": "none"},
    {"fusion": "add"},
    {"block_order": "clip_last"},
    {"anchor_start": "triplets"},
    {"anchor_start": "mixed"},
    {"sentence_plan": False},
    {"sentence_plan": False, "leading_anchors": True},
    {"sentence_plan": False, "leading_anchors": True, "anchors": 1},
    {"selector": "projections"},
    {"selector": "product", "selection": "soft", "clip_output": "frame", "tied_output": False},
    {"clip_output": "frame", "keep_positions": True},
]
# Table 2's four rows, then Table 3, and format 1's phrases.
SGN_VARIANTS = [
    {"group_by": "none"},
    {"suppress": False, "contrastive_weight": 0},
    {"suppress": True, "contrastive_weight": 0},
    {"suppress": True},
    {"group_by": "words"},
    {"phrase_attention": "projections"},
]
VARIANTS = [("sfg", each) for each in SFG_VARIANTS] + [("sgn", each) for each in SGN_VARIANTS]


def random_videos(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, sum(WIDTHS))).astype(np.float32) for length in lengths]


def toy_model(name, seed=0, **settings):
    torch.manual_seed(seed)
    model = build_model(name, SMALL[name] | settings, WIDTHS, len(VOCABULARY))
    model.calibrate(random_videos([3, 9, 20, 30]).__getitem__, [Length(count, 4 * count) for count in (1, 1, 2, 3)])
    return model.eval()


def toy_batch(captions=CAPTIONS, lengths=(21, 1, 8, 14), seed=0):
    triplets = torch.zeros(len(captions), 2, 3, dtype=torch.long)
    for row, words in enumerate(captions):
        triplets[row, : 1 + (STOP in words)] = words[0]
    return Batch(
        videos=Videos.stack(random_videos(lengths, seed), CPU),
        video_numbers=torch.arange(len(captions)),
        words=pad_sequence([torch.tensor(words) for words in captions], batch_first=True),
        triplets=triplets,
        negatives=Videos.stack(random_videos(lengths[::-1], seed + 1), CPU),
    )
