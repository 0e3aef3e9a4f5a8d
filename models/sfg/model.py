"""The whole SFG network (Fig. 2)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from videoprose.models.batch import Batch, Videos
from videoprose.models.caption_model import CaptionModel, DecodingState, Prediction
from videoprose.models.insight import Insight
from videoprose.models.rows import Rows
from videoprose.models.settings import SFGSettings
from videoprose.models.sfg.decoder import Decoder
from videoprose.models.sfg.encoder import Encoder, Encoding, Triplets
from videoprose.models.sfg.losses import inter_loss, intra_loss, unit_mean
from videoprose.models.sfg.reading import grouping_insight, sentence_shares
from videoprose.models.text.sentence import Length
from videoprose.models.text.vocabulary import PAD, STOP


class SFG(CaptionModel):
    def __init__(self, settings: SFGSettings, stream_widths: Sequence[int], vocabulary_size: int) -> None:
        super().__init__(stream_widths, vocabulary_size, settings.max_frames)
        self.settings = settings
        self.embedding = nn.Embedding(vocabulary_size, settings.width)  # also the output layer
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.triplet_projection = nn.Linear(settings.width, settings.width)
        self.encoder = Encoder(settings, stream_widths)
        self.decoder = Decoder(settings, sum(stream_widths))

    def calibrate(self, rows_of: Callable[[int], Rows], lengths: Sequence[Length]) -> None:
        super().calibrate(rows_of, lengths)
        if (guide := self.decoder.plan or self.decoder.leads) is not None:
            videos = (torch.from_numpy(rows_of(video)).to(self.device) for video in range(len(lengths)))
            guide.fit(map(self.normalise, videos), lengths)

    def forward(self, batch: Batch) -> Prediction:
        triplets = self._embed_triplets(batch.triplets)
        features, real = self.normalise(batch.videos.rows), batch.videos.real
        encoding = self.encoder(features, real, triplets)
        state = self.decoder.start(encoding, features, real, (batch.words == STOP).sum(1) + 1)
        previous = batch.previous_words
        outputs = self.decoder(state, previous, self.embed(previous))
        intra, inter = self._contrastive_losses(encoding, triplets, batch.video_numbers)
        return Prediction(
            logits=self.logits(outputs[batch.real_words]),
            auxiliary_loss=self.settings.intra_weight * intra + self.settings.inter_weight * inter,  # Eq. 11
            measures={"intra_loss": intra, "inter_loss": inter, **encoding.measures},
        )

    def start(self, videos: Videos) -> DecodingState:
        features = self.normalise(videos.rows)
        return self.decoder.start(self.encoder(features, videos.real), features, videos.real)

    def step(self, state: DecodingState, words: Tensor) -> Tensor:
        return self.logits(self.decoder(state, words, self.embed(words[:, -1:]))[:, 0])

    def planned_length(self, state: DecodingState) -> Length | None:
        length = Length(*state.fixed["lengths"][0].tolist()) if self.decoder.plan is not None else None
        return length if length and length.words > 0 else None

    def explain(self, video: Videos, words: Tensor, spelled: Sequence[str]) -> tuple[Rows, Insight]:
        features, sentence = self.normalise(video.rows), (words == STOP).cumsum(1)
        encoding = self.encoder(features, video.real)
        layers: list[list[Tensor]] = []
        state = self.decoder.start(encoding, features, video.real, sentence[:, -1] + 1)
        self.decoder(state, words, self.embed(words), layers)
        by_source = zip(self.decoder.sources, zip(*layers, strict=True), strict=True)
        attention = {source: torch.cat(weights).mean(0) for source, weights in by_source}
        rows = features.shape[1]
        return sentence_shares(encoding, attention, sentence[0], rows), grouping_insight(encoding, rows)

    def embed(self, words: Tensor) -> Tensor:
        return self.embedding(words) * self.settings.width**0.5

    def logits(self, outputs: Tensor) -> Tensor:
        return linear(outputs, self.embedding.weight, self.word_bias)

    def _embed_triplets(self, words: Tensor) -> Triplets:
        """§3.2: a = Linear(Σ y)."""
        real = words != PAD
        return Triplets(self.triplet_projection((self.embed(words) * real.unsqueeze(-1)).sum(2)), real.any(2))

    def _contrastive_losses(self, encoding: Encoding, triplets: Triplets, videos: Tensor) -> tuple[Tensor, Tensor]:
        if encoding.anchors is None or encoding.unpicked is None:
            return triplets.values.new_zeros(()), triplets.values.new_zeros(())
        anchors, unpicked, text = (
            unit_mean(part.values, part.real) for part in (encoding.anchors, encoding.unpicked, triplets)
        )
        described = triplets.real.any(1)
        contrasted = described & encoding.unpicked.real.any(1)  # in a short video the anchors may pick every frame
        return (
            intra_loss(anchors[described], text[described], videos[described], self.settings.temperature),
            inter_loss(anchors[contrasted], unpicked[contrasted], text[contrasted], self.settings.margin),
        )
