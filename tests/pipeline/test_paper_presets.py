"""A `-paper` preset holds nothing of ours that the paper doesn't need in order to work, setting by setting.

A setting that is added to a model, to training or to decoding fails these tests until it is listed here.
"""

import pytest

from videoprose.common.settings import flatten
from videoprose.pipeline.presets.reading import read_preset
from videoprose.pipeline.settings.layers import build_config


def decoding(**values):
    """The same for validation and for the final captions."""
    plain = {"search": "beam", "block_ngrams": 0, "whole_sentences": False, **values}
    return {f"{group}.{name}": value for group in ("captions", "train.validation") for name, value in plain.items()}


def names(group, text):
    return {f"{group}.{name}" for name in text.split()}


OUR_TRAINING_TURNED_OFF = {
    "train.min_steps_per_epoch": 1,
    "train.patience": 0,
    "train.label_smoothing": 0,
    "train.weight_averaging": 0,
    "train.temporal_dropout": 0,
    "train.mixed_precision": False,
    "train.fast_cpu": False,
    "train.start_from": None,
}
SFG_AS_PRINTED = {
    "sfg.encoder_blocks": 2,
    "sfg.clip_size": 2,
    "sfg.selector": "product",
    "sfg.selection": "soft",
    "sfg.clip_output": "frame",
    "sfg.anchor_start": "triplets",
    "sfg.anchor_spacing": "even",
    "sfg.block_order": "clip_first",
    "sfg.fusion": "concat",
    "sfg.tied_output": False,
    "sfg.intra_weight": 1,
    "sfg.inter_weight": 0.5,
    "sfg.feature_dropout": 0,
    "sfg.sentence_plan": False,
    "sfg.leading_anchors": False,
    "train.batch_size": 32,
    "train.max_words": 60,
    "train.word_vectors": "glove.6B.300d.txt",
    **decoding(beam_width=1, max_words=60),
}
# In the paper, or in the settings that its authors released.
SGN_AS_PRINTED = {
    "sgn.stream_width": 300,
    "sgn.word_width": 300,
    "sgn.phrase_key_width": 32,
    "sgn.phrase_inner_width": 512,
    "sgn.attention_width": 512,
    "sgn.lstm_width": 512,
    "sgn.dropout": 0,
    "sgn.feature_dropout": 0,
    "sgn.feature_noise": 0,
    "sgn.max_frames": 30,
    "sgn.group_by": "phrases",
    "sgn.phrase_attention": "projections",
    "sgn.suppress": True,
    "sgn.similarity_threshold": 0.2,
    "sgn.contrastive_weight": 0.16,
    "sgn.negatives": "video",
    "train.optimizer": "adamax",
    "train.learning_rate": 7e-4,
    "train.warmup": 0,
    "train.weight_decay": 1e-5,
    "train.clip_norm": 5,
    "train.max_words": 15,
    "train.word_vectors": "glove.6B.300d.txt",
    **decoding(beam_width=5, length_penalty=1.6, max_words=15),
}
AS_PRINTED = {
    "activitynet": SFG_AS_PRINTED | {"sfg.anchors": 10},
    "youcook2": SFG_AS_PRINTED | {"sfg.anchors": 14},
    "msvd": SGN_AS_PRINTED | {"train.batch_size": 200, "train.epochs": 20, "triplets.min_count": 1},
    "msrvtt": SGN_AS_PRINTED | {"train.batch_size": 50, "train.epochs": 16, "triplets.min_count": 3},
}
# A model needs a value for these, and its paper states none.
NOT_STATED = {
    "sfg": names("sfg", "width heads decoder_layers dropout max_frames temperature margin")
    | names("train", "epochs optimizer learning_rate warmup weight_decay clip_norm seed")
    | names("triplets", "spacy_model min_count"),
    "sgn": {"train.seed", "triplets.spacy_model"},
}
# These do nothing beside the values above.
UNUSED_BY_BOTH = (
    names("captions", "consensus_samples fluency")
    | names("train.validation", "consensus_samples fluency")
    | names("train", "consensus_validation_videos processes")
)
UNUSED = {
    "sfg": UNUSED_BY_BOTH | {"sfg.keep_positions", "captions.length_penalty", "train.validation.length_penalty"},
    "sgn": UNUSED_BY_BOTH | {"sgn.phrase_sharpness", "sgn.phrase_distance_penalty"},
}


@pytest.mark.parametrize("benchmark", AS_PRINTED)
def test_every_setting_is_the_papers_or_one_that_it_leaves_open(benchmark):
    config = build_config(read_preset(f"{benchmark}-paper"))
    settings = flatten(config.model_dump(include={config.model, "triplets", "train", "captions"}))
    left_open = NOT_STATED[config.model] | UNUSED[config.model]
    assert left_open <= settings.keys()
    decided = {name: value for name, value in settings.items() if name not in left_open}
    assert decided == AS_PRINTED[benchmark] | OUR_TRAINING_TURNED_OFF
