"""The transformer decoder, whose words attend to the kept frames and to the anchors (Table 6)."""

import torch
from torch import Tensor, nn

from videoprose.models.caption_model import DecodingState
from videoprose.models.layers import sinusoids
from videoprose.models.settings import SFGSettings
from videoprose.models.sfg.attention import FeedForward, SelfAttention, attend, attention_weights
from videoprose.models.sfg.encoder import Encoding
from videoprose.models.sfg.leads import LeadingAnchors
from videoprose.models.sfg.plan import SentencePlan
from videoprose.models.text.vocabulary import START, STOP


class Layer(nn.Module):
    def __init__(self, settings: SFGSettings, sources: list[str]) -> None:
        super().__init__()
        width = settings.width
        self.heads = settings.heads
        self.concat = settings.fusion == "concat"
        self.attention = SelfAttention(width, settings.heads, settings.dropout)
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.key_value = nn.ModuleDict({source: nn.Linear(width, 2 * width) for source in sources})
        self.fuse = nn.Sequential(
            nn.Linear(width * len(sources) if self.concat else width, width), nn.Dropout(settings.dropout)
        )
        self.feed_forward = FeedForward(width, settings.dropout)

    def forward(
        self, x: Tensor, views: list[tuple[Tensor, Tensor]], cache: Tensor | None, watched: list[list[Tensor]] | None
    ) -> tuple[Tensor, Tensor]:
        """`views` has the keys and values of each source, with the bias on its attention scores."""
        x, cache = self.attention.causal(x, cache)
        query = self.query(x)
        if watched is not None:
            watched.append([attention_weights(query, memory, self.heads, bias) for memory, bias in views])
        seen = [attend(query, memory, self.heads, bias.to(query.dtype)) for memory, bias in views]
        x = x + self.fuse(torch.cat(seen, -1) if self.concat else sum(seen))
        return self.feed_forward(x), cache


class Decoder(nn.Module):
    def __init__(self, settings: SFGSettings, feature_width: int) -> None:
        super().__init__()
        self.width = settings.width
        self.sources = ["frames", "anchors"] if settings.anchors and settings.fusion != "none" else ["frames"]
        self.plan = SentencePlan(settings.width, settings.heads, feature_width) if settings.sentence_plan else None
        self.leads = LeadingAnchors(settings.width, settings.anchors) if settings.leading_anchors else None
        self.dropout = nn.Dropout(settings.dropout)
        self.layers = nn.ModuleList(Layer(settings, self.sources) for _ in range(settings.decoder_layers))
        self.norm = nn.LayerNorm(settings.width)

    def start(self, encoding: Encoding, features: Tensor, real: Tensor, counts: Tensor | None = None) -> DecodingState:
        """Lay out the plan, and project the video's keys and values once for all words."""
        fixed = {}
        if self.plan is not None:
            fixed["lengths"], scenes = self.plan.lay_out(features, real, counts)
            fixed |= {f"{each}.scene": scenes.gather(1, getattr(encoding, each).rows) for each in self.sources}
        if self.leads is not None and encoding.anchors is not None:
            fixed["counts"], fixed["leads"] = self.leads.lay_out(encoding.anchors, features, real, counts)
        for source in self.sources:
            frames = getattr(encoding, source)
            fixed[f"{source}.real"] = frames.real
            for number, layer in enumerate(self.layers):
                assert isinstance(layer, Layer)
                fixed[f"{source}.{number}"] = layer.key_value[source](frames.values)
        return DecodingState(fixed, moving={})

    def forward(
        self, state: DecodingState, words: Tensor, embedded: Tensor, watched: list[list[Tensor]] | None = None
    ) -> Tensor:
        """`embedded` holds all of `words`, or only the last where `state` has cached the others.

        Each layer adds to `watched`, if it is given, its attention to each source.
        """
        new = slice(-embedded.shape[1], None)
        positions = torch.arange(words.shape[1], device=words.device).expand_as(words)
        biases = {
            source: torch.where(state.fixed[f"{source}.real"], 0.0, -1e9)[:, None, None] for source in self.sources
        }
        sentence = (words == STOP).cumsum(1)[:, new]
        if self.plan is not None or self.leads is not None:
            # Words are counted from the start of their own sentence, so every sentence teaches every other.
            positions = positions - (positions * ((words == STOP) | (words == START))).cummax(1).values
        if self.leads is not None:
            embedded = embedded + self.leads.embed(sentence, state.fixed["counts"], state.fixed["leads"])
        if self.plan is not None:
            embedded = embedded + self.plan.embed(sentence, state.fixed["lengths"][:, 0].long())
            for source in self.sources:
                steer = self.plan.attention_bias(sentence, state.fixed[f"{source}.scene"])
                biases[source] = biases[source] + steer
        x = self.dropout(embedded + sinusoids(positions[:, new], self.width))
        for number, layer in enumerate(self.layers):
            views = [(state.fixed[f"{source}.{number}"], biases[source]) for source in self.sources]
            x, state.moving[f"words.{number}"] = layer(x, views, state.moving.get(f"words.{number}"), watched)
        return self.norm(x)
