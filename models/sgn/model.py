"""The whole SGN network (Fig. 3).

Phrases depend on the words alone, so training groups the frames for every step before the LSTM runs. Only phrases that
survive, in captions that haven't ended, are computed: they lie packed in one list, ordered by step and then by caption.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from videoprose.models.batch import Batch, Videos
from videoprose.models.caption_model import CaptionModel, DecodingState, Prediction
from videoprose.models.fast_cpu import Dropout, Linear
from videoprose.models.insight import Insight, word_choice
from videoprose.models.settings import SGNSettings
from videoprose.models.sgn.attention import AdditiveAttention
from videoprose.models.sgn.phrases import PhraseEncoder, Phrases, select_kept, visible_words
from videoprose.models.sgn.recurrence import State, UnrolledLSTM


@dataclass(frozen=True)
class Groups:
    """What the decoder attends to at one step: semantic groups or, in the TA baseline, frames."""

    kept: Tensor  # [captions, slots]
    values: Tensor  # [kept slots, width]
    keys: Tensor  # [kept slots, attention width]


class SGN(CaptionModel):
    def __init__(self, settings: SGNSettings, stream_widths: Sequence[int], vocabulary_size: int) -> None:
        super().__init__(stream_widths, vocabulary_size, settings.max_frames)
        self.settings = settings
        self.grouped = settings.group_by != "none"
        if self.grouped and settings.contrastive_weight > 0:
            self.negatives_avoid = settings.negatives
        word_width, frame_width = settings.word_width, settings.stream_width * len(stream_widths)
        group_width = frame_width + word_width if self.grouped else frame_width
        self.embedding = nn.Embedding(vocabulary_size, word_width)
        nn.init.normal_(self.embedding.weight, std=0.5)
        self.feature_dropout = Dropout(settings.feature_dropout)
        self.streams = nn.ModuleList(Linear(width, settings.stream_width) for width in stream_widths)
        self.phrase_encoder = PhraseEncoder(settings) if settings.group_by == "phrases" else None
        if self.grouped:
            self.aligner = AdditiveAttention(word_width, frame_width, settings.attention_width)
        self.attention = AdditiveAttention(settings.lstm_width, group_width, settings.attention_width)
        self.dropout = Dropout(settings.dropout)
        self.lstm = nn.LSTMCell(group_width + word_width, settings.lstm_width)
        self.out = Linear(settings.lstm_width, vocabulary_size)

    def forward(self, batch: Batch) -> Prediction:
        state = self.start(batch.videos)
        words, active = self.embedding(batch.previous_words), batch.word_mask.T
        contrastive = words.new_zeros(())
        if self.grouped:
            phrases = self._phrases(words, visible_words(words.shape[1], words.device), active)
            steps, relevance = self._semantic_groups(state.static, phrases)
            if self.negatives_avoid is not None and batch.negatives is not None:
                contrastive = _contrastive_loss(relevance, self._relevance(self._encode(batch.negatives), phrases))
            measures = {
                "contrastive_loss": contrastive,
                "phrases_per_word": phrases.kept.sum() / active.sum(),
                "own_attention": phrases.own_attention.mean(),
            }
        else:
            steps, measures = [self._frame_groups(state.static)] * len(active), {}
        lstm = UnrolledLSTM(self.lstm, *active.shape)
        outputs = [self._advance(lstm, state, *step) for step in zip(steps, words.unbind(1), strict=True)]
        logits = self.out(self.dropout(torch.stack(outputs, 1)[batch.word_mask]))  # Eq. 9
        return Prediction(logits, self.settings.contrastive_weight * contrastive, measures)

    def start(self, videos: Videos) -> DecodingState:
        zeros = videos.features.new_zeros(len(videos.features), self.settings.lstm_width)
        return DecodingState(self._encode(videos), {"hidden": zeros, "cell": zeros})

    def step(self, state: DecodingState, words: Tensor) -> Tensor:
        embedded = self.embedding(words)
        if self.grouped:
            active = torch.ones(1, len(words), dtype=torch.bool, device=words.device)
            phrases = self._phrases(embedded, visible_words(words.shape[1], words.device)[-1:], active)
            (groups,), _ = self._semantic_groups(state.static, phrases)
        else:
            groups = self._frame_groups(state.static)
        return self.out(self._advance(self.lstm, state, groups, embedded[:, -1]))

    def explain(self, video: Videos, words: Tensor, spelled: Sequence[str]) -> tuple[None, Insight]:
        """Fig. 4: for each word, the groups that the decoder weighed most, with their words and their frames."""
        state, embedded = self.start(video), self.embedding(words[:, :-1])
        visible, steps = visible_words(len(spelled), words.device), []
        phrase_words = torch.eye(len(spelled), device=words.device).expand(len(spelled), 1, -1, -1)
        if self.phrase_encoder is not None:
            _, phrase_words = self.phrase_encoder.attend(embedded, visible)
        for step, word in enumerate(spelled):
            if self.grouped:
                phrases = self._phrases(embedded, visible[step : step + 1], video.mask.new_ones(1, 1))
                (groups,), relevance = self._semantic_groups(state.static, phrases)
                weights = self._group_weights(state.incremental["hidden"], groups)
                shown = weights, phrase_words[step][groups.kept][:, 1 : step + 1], relevance.softmax(1)
            else:
                groups = self._frame_groups(state.static)
                weights = self._group_weights(state.incremental["hidden"], groups)
                shown = weights.new_ones(1), weights.new_ones(1, 0), weights[None]
            percentages = [(100 * part).round().int().tolist() for part in shown]
            steps.append(word_choice(word, *percentages))
            self._advance(self.lstm, state, groups, embedded[:, step])
        return None, {"steps": steps}

    def _encode(self, videos: Videos) -> dict[str, Tensor]:
        """Run the Visual Encoder (Eq. 1). Return the frames, their attention keys and their mask."""
        features = self.feature_dropout(self.normalise(videos.features))
        if self.training and self.settings.feature_noise:
            # All frames of a clip share one draw. Attention would average out noise that differed between them.
            features = features + self.settings.feature_noise * torch.randn_like(features[:, :1])
        streams = features.split(self.normalise.stream_widths, -1)
        frames = torch.cat([project(stream) for project, stream in zip(self.streams, streams, strict=True)], -1)
        keys = (self.aligner if self.grouped else self.attention).key(frames)
        return {"frames": frames, "keys": keys, "mask": videos.mask}

    def _phrases(self, words: Tensor, visible: Tensor, active: Tensor) -> Phrases:
        """Make the phrases of every step. With `group_by: words`, each word is a phrase."""
        if self.phrase_encoder is not None:
            phrases: Phrases = self.phrase_encoder(words, visible, active)
            return phrases
        kept = visible[:, None] & active[..., None]
        values = select_kept(words, kept)
        return Phrases(kept, values, values.new_ones(len(values)))

    def _relevance(self, video: dict[str, Tensor], phrases: Phrases) -> Tensor:
        """Score each phrase against its video's frames: Eq. 3 before its softmax, [phrases, frames]."""
        caption = phrases.kept.nonzero()[:, 1]
        scores = self.aligner.every_pair(self.aligner.query(phrases.values), video["keys"], caption)
        return scores.masked_fill(~video["mask"][caption], -torch.inf)

    def _semantic_groups(self, video: dict[str, Tensor], phrases: Phrases) -> tuple[list[Groups], Tensor]:
        """Run the Semantic Aligner (Eq. 3 to 5). Return each step's groups, and the relevance scores."""
        kept, relevance = phrases.kept, self._relevance(video, phrases)
        # Lined up by caption, all of a caption's phrases meet its frames in one product.
        by_caption = kept.transpose(0, 1)
        rank = (by_caption.flatten(1).cumsum(1) - 1).view_as(by_caption).transpose(0, 1)[kept]
        captions, slot_count = kept.shape[1], int(rank.max()) + 1
        slots = kept.nonzero()[:, 1] * slot_count + rank
        weights = relevance.new_zeros(captions * slot_count, relevance.shape[1]).index_copy(
            0, slots, relevance.softmax(1)
        )
        aligned = (weights.unflatten(0, (captions, slot_count)) @ video["frames"]).flatten(0, 1).index_select(0, slots)
        groups = torch.cat([phrases.values, aligned], 1)
        sizes = kept.sum((1, 2)).tolist()
        steps = zip(kept, groups.split(sizes), self.attention.key(groups).split(sizes), strict=True)
        return [Groups(*step) for step in steps], relevance

    def _frame_groups(self, video: dict[str, Tensor]) -> Groups:
        """Make each frame a group of its own, as the temporal attention baseline does."""
        return Groups(video["mask"], video["frames"][video["mask"]], video["keys"][video["mask"]])

    def _advance(
        self, lstm: Callable[[Tensor, State], State], state: DecodingState, groups: Groups, word: Tensor
    ) -> Tensor:
        """Attend to the groups, and take one LSTM step (Eq. 7 and 8). Returns the new hidden state."""
        hidden, cell = state.incremental["hidden"], state.incremental["cell"]
        caption = groups.kept.nonzero()[:, 0]
        weighted = self._group_weights(hidden, groups)[:, None] * groups.values
        context = weighted.new_zeros(len(hidden), weighted.shape[1]).index_add(0, caption, weighted)
        hidden, cell = lstm(self.dropout(torch.cat([context, word], 1)), (hidden, cell))
        state.incremental = {"hidden": hidden, "cell": cell}
        return hidden

    def _group_weights(self, hidden: Tensor, groups: Groups) -> Tensor:
        """Return the attention weight β of each group (Eq. 6)."""
        queries = self.attention.query(hidden).index_select(0, groups.kept.nonzero()[:, 0])
        scores = self.attention(queries, groups.keys)
        return scores.new_full(groups.kept.shape, -1e9).masked_scatter(groups.kept, scores).softmax(1)[groups.kept]


def _contrastive_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Eq. 12: the mean of −log p_ca, the share of a phrase's attention that goes to its own video's frames."""
    return (torch.cat([positive, negative], 1).logsumexp(1) - positive.logsumexp(1)).mean()
