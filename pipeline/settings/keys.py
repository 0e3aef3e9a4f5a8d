"""What goes into a key: whatever changes the result, and nothing else, so that keys outlive releases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from videoprose.common.settings import Settings
from videoprose.pipeline.engine.journal import Journal

_DECODING = "search consensus_samples beam_width length_penalty block_ngrams max_words"
# These are in a key even at their defaults. Changing this list would stale every stored run.
ALWAYS_KEYED = {
    "triplets": "spacy_model min_count",
    "sfg": """width heads encoder_blocks decoder_layers dropout feature_dropout max_frames clip_size anchors
        anchor_start anchor_spacing block_order fusion intra_weight inter_weight temperature margin sentence_plan""",
    "sgn": """stream_width word_width phrase_key_width phrase_inner_width attention_width lstm_width dropout
        feature_dropout max_frames group_by suppress similarity_threshold contrastive_weight""",
    "train": """epochs min_steps_per_epoch patience batch_size optimizer learning_rate warmup weight_decay clip_norm
        max_words word_vectors label_smoothing weight_averaging temporal_dropout mixed_precision seed
        consensus_validation_videos validation""",
    "validation": _DECODING,
    "captions": _DECODING,
    "evaluate": "protocol",
    "report": "videos thumbnails",
}
# Settings whose default changed the result when they were added, with the value that gives the result of before.
NEUTRAL_VALUES = {("sgn", "feature_noise"): 0}


def keyed(group: str, settings: Settings) -> dict[str, Any]:
    """Return a group's part of a cache key.

    A setting outside `ALWAYS_KEYED` is included only when it differs from its neutral value, which is usually its
    default. So adding a setting changes no key.
    """
    always, values = ALWAYS_KEYED.get(group, "").split(), settings.model_dump(mode="json")
    key = {}
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if name in always or value != NEUTRAL_VALUES.get((group, name), field.default):
            key[name] = keyed(name, value) if isinstance(value, Settings) else values[name]
    return key


class ResolvedNames:
    """Records what names have resolved to in a folder: a hub model's revision, or the precision of `auto`.

    Cache keys hold the name, which stands for whatever it resolved to when the folder first used it. Any other value
    joins the key. Where this machine can't tell, as when the model isn't in its cache, the last value holds.
    """

    def __init__(self, folder: Path, shared_folder: Path | None = None) -> None:
        self._first = Journal((shared_folder or folder) / ".first_meanings.jsonl")
        self._last = Journal(folder / ".last_meanings.jsonl")

    def last(self, name: str) -> dict[str, str]:
        return self._last.records.get(name, {})

    def changes(self, name: str, **now: str | None) -> dict[str, str]:
        """Return those of the name's latest values that differ from its first."""
        first, latest = self._first.records.get(name, {}), self.last(name) | _known(now)
        return {fact: value for fact, value in latest.items() if first.get(fact, value) != value}

    def record(self, name: str, **now: str | None) -> None:
        first, last = self._first.records.get(name, {}), self.last(name)
        for journal, old, new in ((self._first, first, _known(now) | first), (self._last, last, last | _known(now))):
            if new != old:
                journal.add({name: new})


def _known(facts: Mapping[str, str | None]) -> dict[str, str]:
    return {fact: value for fact, value in facts.items() if value is not None}
