"""Settings of the text side, the captioners, training and decoding. Importing this loads no torch."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from videoprose.common.settings import Settings

PICTURE_PROMPT = "Provide a one-sentence caption for the provided image."
SIZES = {
    "small": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "medium": "Qwen/Qwen3.5-2B",
    "large": "Qwen/Qwen3.5-9B",
}
VIDEOS_PER_BATCH = 32  # in beam search


class TripletSettings(Settings):
    spacy_model: str = "en_core_web_sm"
    """A spaCy pipeline with a parser, by package name or folder."""
    min_count: int | None = Field(None, ge=1)
    """Rarer words stay out of the vocabulary. null is 4, or less if that would leave a tenth of the text unknown."""


class SFGSettings(Settings):
    width: int = Field(128, ge=2, multiple_of=2)
    """Width of frames, anchors and words."""
    heads: int = Field(4, ge=1)
    """Attention heads. They must divide the width."""
    encoder_blocks: int = Field(2, ge=1)
    """Blocks of clip-level grouping, video-level grouping and a transformer layer."""
    decoder_layers: int = Field(2, ge=1)
    """Transformer layers that write the paragraph."""
    dropout: float = Field(0.15, ge=0, lt=1)
    """Dropout inside the model."""
    feature_dropout: float = Field(0.4, ge=0, lt=1)
    """Dropout on the video features."""
    max_frames: int = Field(400, ge=1)
    """A video with more rows is thinned evenly to this many."""
    clip_size: int = Field(2, ge=1)
    """Clip-level grouping keeps one frame in this many. 1 turns it off."""
    anchors: int = Field(6, ge=0)
    """Anchors of video-level grouping. 0 turns it off, with both contrastive losses and anchor attention."""
    selector: Literal["likeness", "projections", "product"] = "likeness"
    """How an anchor scores frames: by similarity and salience, by learned queries and keys, or by Eq. 6's product."""
    selection: Literal["hard", "soft"] = "hard"
    """In training, an anchor takes one frame, or Eq. 7's weighted sum of all. In inference it always takes one."""
    clip_output: Literal["sum", "frame"] = "sum"
    """What stands for a clip: its anchor plus the selected frame, or that frame alone, as §3.2 describes it."""
    keep_positions: bool = False
    """Frames keep their positions under train.temporal_dropout. With false they are renumbered, and close the gaps."""
    anchor_start: Literal["frames", "triplets", "mixed"] = "frames"
    """What anchors start from in training. Inference always uses frames."""
    anchor_spacing: Literal["even", "random"] = "even"
    """Which frames start the anchors."""
    block_order: Literal["clip_first", "clip_last"] = "clip_first"
    """Whether the last block groups clips before or after its other parts (Fig. 5, a and b)."""
    fusion: Literal["none", "add", "concat"] = "concat"
    """How a word's view of the anchors joins its view of the frames."""
    tied_output: bool = True
    """Use the word embedding as the output layer too. The contrastive losses then move that layer as well."""
    intra_weight: float = Field(0.3, ge=0)
    """λ1, the weight of the intra-contrastive loss."""
    inter_weight: float = Field(0.5, ge=0)
    """λ2, the weight of the inter-contrastive loss."""
    temperature: float = Field(0.1, gt=0)
    """τ of the intra-contrastive loss."""
    margin: float = Field(0.2, ge=0)
    """σ of the inter-contrastive loss."""
    sentence_plan: bool = True
    """Beyond the paper: estimate the number of sentences, and steer each to a scene of its own."""
    leading_anchors: bool = False
    """Beyond the paper, and in place of the plan: each sentence is led by the anchors that come next."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.leading_anchors and (self.sentence_plan or not self.anchors):
            raise ValueError("leading_anchors needs sentence_plan to be false, and anchors to be above 0")
        return self


class SGNSettings(Settings):
    stream_width: int = Field(256, ge=1)
    """Each feature stream is projected to this width."""
    word_width: int = Field(128, ge=2, multiple_of=2)
    """Width of words and phrases."""
    phrase_key_width: int = Field(32, ge=1)
    """Width of the phrase encoder's keys and values."""
    phrase_inner_width: int = Field(128, ge=1)
    """Width of the phrase encoder's feed-forward layer."""
    attention_width: int = Field(64, ge=1)
    """Width of the semantic aligner and of the decoder's attention."""
    lstm_width: int = Field(256, ge=1)
    """Width of the decoder's state."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """Dropout on the decoder's input and output."""
    feature_dropout: float = Field(0.3, ge=0, lt=1)
    """Dropout on the video features."""
    max_frames: int = Field(30, ge=1)
    """A video with more rows is thinned evenly to this many."""
    group_by: Literal["phrases", "words", "none"] = "phrases"
    """What frames are grouped around. With none the decoder attends to frames, as in the TA baseline."""
    phrase_attention: Literal["likeness", "projections"] = "likeness"
    """How words join into phrases. With projections, the paper's queries and keys, only one phrase survives."""
    phrase_sharpness: float = Field(3.0, ge=0)
    """With likeness, the scale of the cosine between two words. Lower values give phrases of more words."""
    suppress: bool = True
    """Drop phrases that resemble another (Algorithm 1)."""
    similarity_threshold: float = Field(0.2, ge=0)
    """τ: two phrases whose word attentions overlap by more resemble each other."""
    contrastive_weight: float = Field(0.16, ge=0)
    """λ, the weight of the contrastive attention loss."""
    negatives: Literal["caption", "video"] = "caption"
    """Whose words a negative video avoids: those of the caption being learned, or of all of its video's captions."""


class PretrainedSettings(Settings):
    model: str = SIZES["small"]
    """small, medium, large, a hub name or a folder. Left out, a new folder takes the largest that suits the machine."""
    prompt: str = Field(PICTURE_PROMPT, min_length=1, max_length=10_000)
    """What it is asked about each event. An answer to your own is kept whole, and to this one as a sentence."""
    frames_per_event: int = Field(4, ge=1, le=64)
    """Frames that it is shown of each event. Left out, Qwen gets two for every 64 visual_tokens, and at most 16."""
    visual_tokens: int | None = Field(None, ge=16, le=100_000)
    """An event's frames are scaled down to cost Qwen and its like so many tokens. Left out it is 256; null is all."""
    max_frames: int | None = Field(None, ge=1)
    """The most frames that it is shown of one video, which merges events to fit. null is as many as they need."""
    event_price: float = Field(1.5, gt=0)
    """How much a cut must part unlike frames, in seconds times their unlikeness. Lower gives more events."""
    max_tokens: int = Field(60, ge=1, le=2000)
    """The longest answer, in the model's tokens."""
    tiles: bool = True
    """false gives SmolVLM its frames as other models get them: as a video with its times, or as separate pictures."""
    frames_per_picture: int = Field(4, ge=1, le=16)
    """SmolVLM is shown so many frames tiled into each picture, and its cost is by the picture."""
    samples: int | None = Field(None, ge=1, le=2000)
    """Sentences written to choose one. null is 9, 48 if tuned, 1 for your prompt. Left out, all but SmolVLM write 1."""
    precision: Literal["auto", "float32", "bfloat16", "mixed", "int8"] = "auto"
    """On x86, mixed is bfloat16 for linear layers alone, and int8 is for the tower alone. auto suits the device."""
    revision: str | None = None
    """The commit of a hub model. null is the pinned one, or that in the cache, or the latest. A bundle has its own."""
    clip_seconds: float | None = Field(None, ge=0)
    """A video up to this long is one event. null has training set it if the captions are single sentences."""
    rank: int = Field(8, ge=1, le=256)
    """Of the adapters that fine-tuning adds."""
    sentences_per_segment: int = Field(10, ge=1)
    """At most so many of a segment's sentences are trained on in an epoch, and the next epoch takes others."""

    @field_validator("model")
    @classmethod
    def _by_hub_name(cls, model: str) -> str:
        return SIZES.get(model.lower(), model)


class DecodingSettings(Settings):
    search: Literal["beam", "consensus"] = "consensus"
    """beam finds the likeliest caption. consensus samples many, and keeps what most of them agree on."""
    consensus_samples: int = Field(256, ge=2, le=2000)
    """Sentences sampled for each one that consensus writes."""
    fluency: float = Field(0.3, ge=0, lt=1)
    """The share of its merit that a candidate of consensus loses for each four words in a row that nobody wrote."""
    beam_width: int = Field(1, ge=1, le=100)
    """Of beam search. 1 is greedy decoding."""
    length_penalty: float = Field(1.0, ge=0, le=10)
    """α: beams are ranked by log-probability over ((5 + length) / 6) ** α."""
    block_ngrams: int = Field(4, ge=0)
    """No run of this many words, and no sentence, is written twice. 0 allows repeats."""
    whole_sentences: bool = True
    """No sentence ends on a word such as "the" or is cut short, and consensus prefers those that have a verb."""
    max_words: int = Field(100, ge=1, le=2000)
    """The longest caption that is written."""


class ValidationSettings(DecodingSettings):
    consensus_samples: int = Field(64, ge=2, le=2000)
    """Fewer than for the final captions, since this is paid every epoch."""


class TrainSettings(Settings):
    epochs: int = Field(7, ge=0)
    """The length of the schedule. Training may stop earlier. 0 takes a pretrained model as it is."""
    min_steps_per_epoch: int = Field(40, ge=1)
    """An epoch passes over a small dataset as often as it takes to make this many steps."""
    patience: int = Field(3, ge=0)
    """Stop after this many epochs in a row that score clearly below the best. 0 never stops early."""
    batch_size: int = Field(32, ge=1)
    """Captions in a step."""
    optimizer: Literal["adamw", "adamax"] = "adamw"
    """AdamW decays weights apart from the gradient; Adamax adds the decay to it."""
    learning_rate: float = Field(3e-3, gt=0)
    """The peak of the cosine schedule."""
    warmup: float = Field(0.05, ge=0, lt=1)
    """The share of the schedule over which the learning rate rises."""
    weight_decay: float = Field(0.05, ge=0)
    """Applied to matrices, not to biases or norms."""
    clip_norm: float = Field(1.0, gt=0)
    """Gradients are scaled down to this norm."""
    max_words: int = Field(100, ge=1)
    """Longer training captions are cut, at a sentence's end where possible. References never are."""
    word_vectors: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """Where word vectors start from: a GloVe text file, or a text encoder by hub name or folder. null is noise."""
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """Probability spread over the other words."""
    weight_averaging: float = Field(1.0, ge=0)
    """Validate and keep a moving average of the weights, with this half-life in epochs. 0 is off."""
    temporal_dropout: float = Field(0.3, ge=0, lt=1)
    """Each time a video is seen, up to this share of its rows is left out."""
    mixed_precision: bool = True
    """Use bfloat16 on GPUs that have it, and with fast_cpu on such CPUs."""
    fast_cpu: bool = False
    """Train SFG or SGN faster on a CPU, with bfloat16, cheaper dropout and less padding. A seed gives another model."""
    seed: int = Field(0, ge=0, lt=2**32)
    """On a CPU, the same seed gives the same model."""
    consensus_validation_videos: int = Field(100, ge=0)
    """A validation split with more videos than this is decoded by beam, since consensus is slow."""
    processes: int | None = Field(None, ge=1, le=64)
    """How many share each step of the vision-language model's. null is one for each GPU, up to the batch size."""
    start_from: Path | None = None
    """An SFG or SGN bundle to carry on from, on these videos. It gives the model's settings, and gains their words."""
    validation: ValidationSettings = ValidationSettings()
    """How validation captions are decoded. It is apart from `captions`, so that changing those retrains nothing."""

    def validation_of(self, videos: int) -> DecodingSettings:
        is_large = videos > self.consensus_validation_videos
        return self.validation.model_copy(update={"search": "beam"}) if is_large else self.validation
