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
    """How training captions are parsed into subject-verb-object triplets and a vocabulary."""

    spacy_model: str = "en_core_web_sm"
    """The spaCy pipeline that parses the captions, by package name or folder. It must have a dependency parser."""
    min_count: int | None = Field(None, ge=1)
    """How often a word must occur in the training captions to enter the vocabulary. null means 4, or less if that would
    leave a tenth of the text unknown."""


class SFGSettings(Settings):
    """The SFG model, which is trained from scratch and writes a paragraph for an untrimmed video."""

    width: int = Field(128, ge=2, multiple_of=2)
    """The model's hidden size, for frames, anchors and words alike."""
    heads: int = Field(4, ge=1)
    """The number of attention heads. It must divide width."""
    encoder_blocks: int = Field(2, ge=1)
    """The number of encoder blocks. Each has clip-level grouping, video-level grouping and a transformer layer."""
    decoder_layers: int = Field(2, ge=1)
    """The number of transformer layers in the decoder."""
    dropout: float = Field(0.15, ge=0, lt=1)
    """The dropout rate inside the model."""
    feature_dropout: float = Field(0.4, ge=0, lt=1)
    """The dropout rate on the video features."""
    max_frames: int = Field(400, ge=1)
    """The most feature vectors per video. A longer video is subsampled evenly."""
    clip_size: int = Field(2, ge=1)
    """Clip-level grouping keeps one frame out of this many. 1 turns it off."""
    anchors: int = Field(6, ge=0)
    """The number of anchors, which each pick a key frame in video-level grouping. 0 turns off that grouping, both
    contrastive losses and the decoder's attention to anchors."""
    selector: Literal["likeness", "projections", "product"] = "likeness"
    """How an anchor scores frames: by similarity and salience (likeness), by learned queries and keys (projections), or
    by the dot product of the paper's Eq. 6 (product)."""
    selection: Literal["hard", "soft"] = "hard"
    """In training, an anchor takes one frame (hard), or the weighted sum of all frames in Eq. 7 (soft). Inference
    always takes one frame."""
    clip_output: Literal["sum", "frame"] = "sum"
    """What represents a clip after grouping: its anchor plus the selected frame (sum), or that frame alone, as in the
    paper's §3.2 (frame)."""
    keep_positions: bool = False
    """Keep the original positions of the frames that train.temporal_dropout leaves. With false, they are renumbered
    without gaps."""
    anchor_start: Literal["frames", "triplets", "mixed"] = "frames"
    """What initializes the anchors in training: frames, the caption's triplets as in the paper, or either at random
    (mixed). Inference always uses frames."""
    anchor_spacing: Literal["even", "random"] = "even"
    """Whether the frames that initialize the anchors are evenly spaced or random."""
    block_order: Literal["clip_first", "clip_last"] = "clip_first"
    """Whether the last encoder block runs clip-level grouping before or after its other parts (Fig. 5, a and b)."""
    fusion: Literal["none", "add", "concat"] = "concat"
    """How the decoder combines its attention to anchors with its attention to frames. none ignores the anchors."""
    tied_output: bool = True
    """Share the weights of the word embedding and the output layer. The contrastive losses then update both."""
    intra_weight: float = Field(0.3, ge=0)
    """The weight of the intra-contrastive loss, λ1."""
    inter_weight: float = Field(0.5, ge=0)
    """The weight of the inter-contrastive loss, λ2."""
    temperature: float = Field(0.1, gt=0)
    """The temperature of the intra-contrastive loss, τ."""
    margin: float = Field(0.2, ge=0)
    """The margin of the inter-contrastive loss, σ."""
    sentence_plan: bool = True
    """Predict the number of sentences, and steer each one to its own scene. This is not in the paper."""
    leading_anchors: bool = False
    """Steer each sentence with the next anchors in time order. This is not in the paper, and needs sentence_plan to be
    false."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.leading_anchors and (self.sentence_plan or not self.anchors):
            raise ValueError("leading_anchors needs sentence_plan to be false, and anchors to be above 0")
        return self


class SGNSettings(Settings):
    """The SGN model, which is trained from scratch and writes one sentence for a clip."""

    stream_width: int = Field(256, ge=1)
    """The size that each feature stream is projected to."""
    word_width: int = Field(128, ge=2, multiple_of=2)
    """The size of the word and phrase embeddings."""
    phrase_key_width: int = Field(32, ge=1)
    """The size of the phrase encoder's keys and values."""
    phrase_inner_width: int = Field(128, ge=1)
    """The size of the phrase encoder's feed-forward layer."""
    attention_width: int = Field(64, ge=1)
    """The hidden size of the semantic aligner and of the decoder's attention."""
    lstm_width: int = Field(256, ge=1)
    """The hidden size of the decoder's LSTM."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The dropout rate on the decoder's input and output."""
    feature_dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout rate on the video features."""
    feature_noise: float = Field(0.5, ge=0)
    """The standard deviation of the Gaussian noise that training adds to a clip's normalised features."""
    max_frames: int = Field(30, ge=1)
    """The most feature vectors per video. A longer video is subsampled evenly."""
    group_by: Literal["phrases", "words", "none"] = "phrases"
    """What frames are grouped by. With none, the decoder attends to single frames, as in the paper's temporal attention
    baseline."""
    phrase_attention: Literal["likeness", "projections"] = "likeness"
    """How words are combined into phrases: by cosine similarity (likeness), or by the paper's learned queries and keys
    (projections). With projections, only one phrase survives suppression."""
    phrase_sharpness: float = Field(3.0, ge=0)
    """The scale of the cosine similarity between words, when phrase_attention is likeness."""
    phrase_distance_penalty: float = Field(0.5, ge=0)
    """What the score of two words loses for each position between them, when phrase_attention is likeness. Lower
    values give longer phrases."""
    suppress: bool = True
    """Drop phrases that are similar to another phrase (the paper's Algorithm 1)."""
    similarity_threshold: float = Field(0.2, ge=0)
    """The paper's τ: two phrases count as similar when their attention to words overlaps by more than this."""
    contrastive_weight: float = Field(0.16, ge=0)
    """The weight of the contrastive attention loss, λ."""
    negatives: Literal["caption", "video"] = "caption"
    """How negative videos are sampled: they share no words with the caption being learned (caption), or with any
    caption of its video (video)."""


class PretrainedSettings(Settings):
    """The pretrained vision-language model that runs on this machine. It is the default for `pipeline caption`."""

    model: str = SIZES["small"]
    """small, medium, large, or a Hugging Face model's name or folder. If you don't set it, a new output folder gets the
    largest size that suits the machine."""
    prompt: str = Field(PICTURE_PROMPT, min_length=1, max_length=10_000)
    """The prompt for each segment. The answer to the default prompt is trimmed to one sentence; the answer to your own
    is kept whole."""
    frames_per_event: int = Field(4, ge=1, le=64)
    """How many frames of each segment the model sees. If you don't set it, Qwen models get two frames for every 64
    visual_tokens, up to 16."""
    visual_tokens: int | None = Field(None, ge=16, le=100_000)
    """The token budget for a segment's frames, which are scaled down to fit. It applies to models such as Qwen, and is
    256 for them if you don't set it. null leaves the frames' size to the model."""
    max_frames: int | None = Field(None, ge=1)
    """The most frames that the model sees of one video. Segments are merged to stay within it. null means no limit."""
    event_price: float = Field(1.5, gt=0)
    """The penalty for each boundary when a video is split into segments. Lower values give more and shorter segments. A
    boundary is placed only where the difference between its two sides, times their length in seconds, exceeds it."""
    max_tokens: int = Field(60, ge=1, le=2000)
    """The most tokens that the model may generate for one answer."""
    tiles: bool = True
    """Tile several frames into one image for SmolVLM, which is faster. With false, it gets the frames as other models
    do: as a video with timestamps, or as separate images."""
    frames_per_picture: int = Field(4, ge=1, le=16)
    """How many frames are tiled into each image for SmolVLM, whose cost grows with the number of images."""
    samples: int | None = Field(None, ge=1, le=2000)
    """How many sentences are sampled for each segment, to keep the best supported one. 1 is greedy decoding. If you
    don't set it, SmolVLM samples 9, or 48 once fine-tuned, and other models or your own prompt use 1. Setting it to
    null gives any model SmolVLM's numbers."""
    precision: Literal["auto", "float32", "bfloat16", "mixed", "int8"] = "auto"
    """The model's numeric precision. auto chooses one for the device. Two are for x86 CPUs only: mixed uses bfloat16 in
    the linear layers, and int8 quantizes the vision encoder."""
    revision: str | None = None
    """The commit of a Hugging Face model. null means the commit that videoprose pins, or else the cached one, or else
    the latest. A fine-tuned model keeps its own."""
    clip_seconds: float | None = Field(None, ge=0)
    """A video of up to this many seconds is not split, and gets one sentence. With null, fine-tuning sets it if each
    training caption is a single sentence."""
    rank: int = Field(8, ge=1, le=256)
    """The rank of the LoRA adapters that fine-tuning adds."""
    sentences_per_segment: int = Field(10, ge=1)
    """The most reference sentences of one segment that an epoch of fine-tuning uses. The next epoch uses others."""

    @field_validator("model")
    @classmethod
    def _by_hub_name(cls, model: str) -> str:
        return SIZES.get(model.lower(), model)


class DecodingSettings(Settings):
    """How SFG and SGN decode captions. Changing these retrains nothing."""

    search: Literal["beam", "consensus"] = "consensus"
    """beam finds the most likely caption. consensus samples many and keeps the one that agrees most with the others
    (minimum Bayes risk decoding)."""
    consensus_samples: int = Field(256, ge=2, le=2000)
    """How many candidates consensus samples for each sentence."""
    fluency: float = Field(0.3, ge=0, lt=1)
    """Under consensus, the share of its score that a candidate loses for each 4-gram that is not in the training
    captions."""
    beam_width: int = Field(1, ge=1, le=100)
    """The beam size of beam search. 1 is greedy decoding."""
    length_penalty: float = Field(1.0, ge=0, le=10)
    """The length penalty α: beams are ranked by log-probability / ((5 + length) / 6) ** α."""
    block_ngrams: int = Field(4, ge=0)
    """Never repeat an n-gram of this length, or a whole sentence. 0 allows repeats."""
    whole_sentences: bool = True
    """Never end a sentence on a word such as "the", or cut it short. Consensus also prefers sentences that have a
    verb."""
    max_words: int = Field(100, ge=1, le=2000)
    """The most words in a generated caption."""


class ValidationSettings(DecodingSettings):
    """How captions are decoded for validation after each epoch. Changing these retrains the model."""

    consensus_samples: int = Field(64, ge=2, le=2000)
    """How many candidates consensus samples for each sentence. The default is low because this runs every epoch."""


class TrainSettings(Settings):
    """Training from scratch, and fine-tuning."""

    epochs: int = Field(7, ge=0)
    """The number of epochs. Training may stop earlier. 0 uses a pretrained model without fine-tuning."""
    min_steps_per_epoch: int = Field(40, ge=1)
    """The fewest steps in an epoch. A small dataset is repeated to reach it."""
    patience: int = Field(3, ge=0)
    """Stop early after this many epochs in a row whose validation score is clearly below the best. 0 never stops
    early."""
    batch_size: int = Field(32, ge=1)
    """The number of captions in a training step."""
    optimizer: Literal["adamw", "adamax"] = "adamw"
    """AdamW decouples weight decay from the gradient. Adamax adds it to the gradient."""
    learning_rate: float = Field(3e-3, gt=0)
    """The peak learning rate of the cosine schedule."""
    warmup: float = Field(0.05, ge=0, lt=1)
    """The share of the schedule over which the learning rate rises to its peak."""
    weight_decay: float = Field(0.05, ge=0)
    """The weight decay, for weight matrices only. Biases and normalization layers get none."""
    clip_norm: float = Field(1.0, gt=0)
    """Gradients are clipped to this norm."""
    max_words: int = Field(100, ge=1)
    """Training captions are truncated to this many words, at the end of a sentence where possible. References for
    scoring never are."""
    word_vectors: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """What initializes the word embeddings: a GloVe text file, or a text encoder by Hugging Face name or folder. null
    initializes them at random."""
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """Label smoothing: the probability that is spread over the words other than the target."""
    weight_averaging: float = Field(1.0, ge=0)
    """The half-life, in epochs, of a moving average of the weights, which is validated and saved. 0 turns averaging
    off."""
    temporal_dropout: float = Field(0.3, ge=0, lt=1)
    """Data augmentation: each time a video is used, up to this share of its feature vectors is dropped."""
    mixed_precision: bool = True
    """Train in bfloat16 on GPUs that support it, and with fast_cpu also on CPUs that do."""
    fast_cpu: bool = False
    """Train SFG or SGN faster on a CPU, with bfloat16, cheaper dropout and less padding. The same seed then gives a
    different model."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The random seed. On a CPU, the same seed gives the same model."""
    consensus_validation_videos: int = Field(100, ge=0)
    """If the validation split has more videos than this, it is decoded with beam search, because consensus is slow."""
    processes: int | None = Field(None, ge=1, le=64)
    """The number of data-parallel processes for fine-tuning. null means one per GPU, up to the batch size."""
    start_from: Path | None = None
    """The folder of a trained SFG or SGN model to continue training from. Its model settings are kept, and the new
    captions' words are added to its vocabulary."""
    validation: ValidationSettings = ValidationSettings()
    """How validation captions are decoded. It is apart from `captions`, so that changing those retrains nothing."""

    def validation_of(self, videos: int) -> DecodingSettings:
        is_large = videos > self.consensus_validation_videos
        return self.validation.model_copy(update={"search": "beam"}) if is_large else self.validation
