"""The whole SFG network (Fig. 2)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from videoprose.models.batch import Batch, Videos
from videoprose.models.caption_model import CaptionModel, DecodingState, Prediction
from videoprose.models.fast_cpu import linear
from videoprose.models.insight import Insight
from videoprose.models.rows import Rows
from videoprose.models.settings import SFGSettings
from videoprose.models.sfg.attribution import grouping_insight, sentence_shares
from videoprose.models.sfg.decoder import Decoder
from videoprose.models.sfg.encoder import Encoder, Encoding, Triplets
from videoprose.models.sfg.losses import inter_loss, intra_loss, unit_mean
from videoprose.models.text.sentence import Length
from videoprose.models.text.vocabulary import PAD, STOP


class SFG(CaptionModel):
    def __init__(self, settings: SFGSettings, stream_widths: Sequence[int], vocabulary_size: int) -> None:
        super().__init__(stream_widths, vocabulary_size, settings.max_frames)
        self.settings = settings
        self.embedding = nn.Embedding(vocabulary_size, settings.width)
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.triplet_projection = nn.Linear(settings.width, settings.width)
        self.encoder = Encoder(settings, stream_widths)
        self.decoder = Decoder(settings, sum(stream_widths))
        self.output_weight = None
        if not settings.tied_output:
            self.output_weight = nn.Parameter(torch.randn(vocabulary_size, settings.width) * settings.width**-0.5)

    def calibrate(self, rows_of: Callable[[int], Rows], lengths: Sequence[Length]) -> None:
        super().calibrate(rows_of, lengths)
        planner = self.decoder.plan or self.decoder.leads
        if planner is not None:
            videos = (torch.from_numpy(rows_of(video)).to(self.device) for video in range(len(lengths)))
            planner.fit(map(self.normalise, videos), lengths)

    def forward(self, batch: Batch) -> Prediction:
        triplets = self._embed_triplets(batch.triplets)
        features, mask = self.normalise(batch.videos.features), batch.videos.mask
        positions = batch.videos.positions if self.settings.keep_positions else None
        encoding = self.encoder(features, mask, triplets, positions)
        sentence_counts = (batch.words == STOP).sum(1) + 1
        state = self.decoder.start(encoding, features, mask, sentence_counts)
        previous = batch.previous_words
        outputs = self.decoder(state, previous, self.embed(previous))
        intra, inter = self._contrastive_losses(encoding, triplets, batch.video_numbers)
        return Prediction(
            logits=self.logits(outputs[batch.word_mask]),
            auxiliary_loss=self.settings.intra_weight * intra + self.settings.inter_weight * inter,  # Eq. 11
            measures={"intra_loss": intra, "inter_loss": inter, **encoding.measures},
        )

    def start(self, videos: Videos) -> DecodingState:
        features = self.normalise(videos.features)
        return self.decoder.start(self.encoder(features, videos.mask), features, videos.mask)

    def step(self, state: DecodingState, words: Tensor) -> Tensor:
        return self.logits(self.decoder(state, words, self.embed(words[:, -1:]))[:, 0])

    def planned_length(self, state: DecodingState) -> Length | None:
        if self.decoder.plan is None:
            return None
        length = Length(*state.static["lengths"][0].tolist())
        return length if length.words > 0 else None

    def explain(self, video: Videos, words: Tensor, spelled: Sequence[str]) -> tuple[Rows, Insight]:
        features, sentence = self.normalise(video.features), (words == STOP).cumsum(1)
        encoding = self.encoder(features, video.mask)
        layers: list[list[Tensor]] = []
        state = self.decoder.start(encoding, features, video.mask, sentence[:, -1] + 1)
        self.decoder(state, words, self.embed(words), layers)
        attention = {
            source: torch.cat([layer[number] for layer in layers]).mean(0)
            for number, source in enumerate(self.decoder.sources)
        }
        frame_count = features.shape[1]
        return sentence_shares(encoding, attention, sentence[0], frame_count), grouping_insight(encoding, frame_count)

    def embed(self, words: Tensor) -> Tensor:
        return self.embedding(words) * self.settings.width**0.5

    def logits(self, outputs: Tensor) -> Tensor:
        weight = self.embedding.weight if self.output_weight is None else self.output_weight
        return linear(outputs, weight, self.word_bias)

    def _embed_triplets(self, words: Tensor) -> Triplets:
        """Embed each sentence's triplet: a = Linear(Σ y), as in §3.2."""
        mask = words != PAD
        return Triplets(self.triplet_projection((self.embed(words) * mask.unsqueeze(-1)).sum(2)), mask.any(2))

    def _contrastive_losses(self, encoding: Encoding, triplets: Triplets, videos: Tensor) -> tuple[Tensor, Tensor]:
        """Return L_intra and L_inter, over the videos for which each is defined."""
        if encoding.anchors is None or encoding.unpicked is None:
            return triplets.values.new_zeros(()), triplets.values.new_zeros(())
        anchors, unpicked, text = (
            unit_mean(part.values, part.mask) for part in (encoding.anchors, encoding.unpicked, triplets)
        )
        has_triplet = triplets.mask.any(1)
        has_negative = has_triplet & encoding.unpicked.mask.any(1)  # in a short video the anchors may pick every frame
        return (
            intra_loss(anchors[has_triplet], text[has_triplet], videos[has_triplet], self.settings.temperature),
            inter_loss(anchors[has_negative], unpicked[has_negative], text[has_negative], self.settings.margin),
        )
