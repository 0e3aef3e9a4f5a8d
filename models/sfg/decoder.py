"""The transformer decoder, whose words attend to the kept frames and to the anchors (Table 6)."""

import torch
from torch import Tensor, nn

from videoprose.models.caption_model import DecodingState
from videoprose.models.fast_cpu import Dropout, Linear
from videoprose.models.layers import sinusoids
from videoprose.models.settings import SFGSettings
from videoprose.models.sfg.attention import FeedForward, SelfAttention, attend, attention_weights
from videoprose.models.sfg.encoder import Encoding
from videoprose.models.sfg.leading_anchors import LeadingAnchors
from videoprose.models.sfg.plan import SentencePlan
from videoprose.models.text.vocabulary import START, STOP


class Layer(nn.Module):
    def __init__(self, settings: SFGSettings, sources: list[str]) -> None:
        super().__init__()
        width = settings.width
        self.heads = settings.heads
        self.concat = settings.fusion == "concat"
        self.attention = SelfAttention(width, settings.heads, settings.dropout)
        self.query = nn.Sequential(nn.LayerNorm(width), Linear(width, width))
        self.key_value = nn.ModuleDict({source: Linear(width, 2 * width) for source in sources})
        self.fuse = nn.Sequential(
            Linear(width * len(sources) if self.concat else width, width), Dropout(settings.dropout)
        )
        self.feed_forward = FeedForward(width, settings.dropout)

    def forward(
        self,
        x: Tensor,
        memories: list[tuple[Tensor, Tensor]],
        cache: Tensor | None,
        attention_log: list[list[Tensor]] | None,
    ) -> tuple[Tensor, Tensor]:
        """Apply the layer. `memories` has each source's keys and values, with the bias on its attention scores."""
        x, cache = self.attention.causal(x, cache)
        query = self.query(x)
        if attention_log is not None:
            attention_log.append([attention_weights(query, memory, self.heads, bias) for memory, bias in memories])
        attended = [attend(query, memory, self.heads, bias.to(query.dtype)) for memory, bias in memories]
        x = x + self.fuse(torch.cat(attended, -1) if self.concat else sum(attended))
        return self.feed_forward(x), cache


class Decoder(nn.Module):
    def __init__(self, settings: SFGSettings, feature_width: int) -> None:
        super().__init__()
        self.width = settings.width
        self.sources = ["frames", "anchors"] if settings.anchors and settings.fusion != "none" else ["frames"]
        self.plan = SentencePlan(settings.width, settings.heads, feature_width) if settings.sentence_plan else None
        self.leads = LeadingAnchors(settings.width, settings.anchors) if settings.leading_anchors else None
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(Layer(settings, self.sources) for _ in range(settings.decoder_layers))
        self.norm = nn.LayerNorm(settings.width)

    def start(self, encoding: Encoding, features: Tensor, mask: Tensor, counts: Tensor | None = None) -> DecodingState:
        """Prepare the sentence plan, and project the video's keys and values once for all words."""
        static = {}
        if self.plan is not None:
            static["lengths"], scenes = self.plan.prepare(features, mask, counts)
            for source in self.sources:
                static[f"{source}.scene"] = scenes.gather(1, getattr(encoding, source).indices)
        if self.leads is not None and encoding.anchors is not None:
            static["counts"], static["leads"] = self.leads.prepare(encoding.anchors, features, mask, counts)
        for source in self.sources:
            frames = getattr(encoding, source)
            static[f"{source}.mask"] = frames.mask
            for number, layer in enumerate(self.layers):
                assert isinstance(layer, Layer)
                static[f"{source}.{number}"] = layer.key_value[source](frames.values)
        return DecodingState(static, incremental={})

    def forward(
        self, state: DecodingState, words: Tensor, embedded: Tensor, attention_log: list[list[Tensor]] | None = None
    ) -> Tensor:
        """Decode `embedded`, which holds all of `words`, or only the last where `state` has cached the others.

        If `attention_log` is given, each layer appends its attention weights for each source.
        """
        new = slice(-embedded.shape[1], None)
        positions = torch.arange(words.shape[1], device=words.device).expand_as(words)
        biases = {
            source: torch.where(state.static[f"{source}.mask"], 0.0, -1e9)[:, None, None] for source in self.sources
        }
        sentence = (words == STOP).cumsum(1)[:, new]
        if self.plan is not None or self.leads is not None:
            # Words are counted from the start of their own sentence, so every sentence teaches every other.
            opens_sentence = (words == STOP) | (words == START)
            positions = positions - positions.where(opens_sentence, 0).cummax(1).values
        if self.leads is not None:
            embedded = embedded + self.leads.embed(sentence, state.static["counts"], state.static["leads"])
        if self.plan is not None:
            embedded = embedded + self.plan.embed(sentence, state.static["lengths"][:, 0].long())
            for source in self.sources:
                scene_bias = self.plan.attention_bias(sentence, state.static[f"{source}.scene"])
                biases[source] = biases[source] + scene_bias
        x = self.dropout(embedded + sinusoids(positions[:, new], self.width))
        for number, layer in enumerate(self.layers):
            memories = [(state.static[f"{source}.{number}"], biases[source]) for source in self.sources]
            x, state.incremental[f"words.{number}"] = layer(
                x, memories, state.incremental.get(f"words.{number}"), attention_log
            )
        return self.norm(x)
