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
from videoprose.models.insight import Insight, word_choice
from videoprose.models.settings import SGNSettings
from videoprose.models.sgn.attention import AdditiveAttention
from videoprose.models.sgn.phrases import PhraseEncoder, select_alive, visible_words
from videoprose.models.sgn.recurrence import State, UnrolledLSTM


@dataclass(frozen=True)
class Groups:
    """What the decoder attends to at one step: semantic groups or, in the TA baseline, frames."""

    alive: Tensor  # [captions, slots]
    values: Tensor  # [alive slots, width]
    keys: Tensor  # [alive slots, attention width]


class SGN(CaptionModel):
    def __init__(self, settings: SGNSettings, stream_widths: Sequence[int], vocabulary_size: int) -> None:
        super().__init__(stream_widths, vocabulary_size, settings.max_frames)
        self.settings = settings
        self.grouped = settings.group_by != "none"
        self.needs_negatives = self.grouped and settings.contrastive_weight > 0
        word_width, frame_width = settings.word_width, settings.stream_width * len(stream_widths)
        group_width = frame_width + word_width * self.grouped
        self.embedding = nn.Embedding(vocabulary_size, word_width)
        nn.init.normal_(self.embedding.weight, std=0.5)
        self.feature_dropout = nn.Dropout(settings.feature_dropout)
        self.streams = nn.ModuleList(nn.Linear(width, settings.stream_width) for width in stream_widths)
        self.phrase_encoder = PhraseEncoder(settings) if settings.group_by == "phrases" else None
        if self.grouped:
            self.aligner = AdditiveAttention(word_width, frame_width, settings.attention_width)
        self.attention = AdditiveAttention(settings.lstm_width, group_width, settings.attention_width)
        self.dropout = nn.Dropout(settings.dropout)
        self.lstm = nn.LSTMCell(group_width + word_width, settings.lstm_width)
        self.out = nn.Linear(settings.lstm_width, vocabulary_size)

    def forward(self, batch: Batch) -> Prediction:
        state = self.start(batch.videos)
        words, wanted = self.embedding(batch.previous_words), batch.real_words.T
        contrastive = words.new_zeros(())
        if self.grouped:
            alive, phrases = self._phrases(words, visible_words(words.shape[1], words.device), wanted)
            steps, relevance = self._semantic_groups(state.fixed, alive, phrases)
            if self.needs_negatives and batch.negatives is not None:
                negative = self._relevance(self._encode(batch.negatives), alive, phrases)
                contrastive = (
                    torch.cat([relevance, negative], 1).logsumexp(1) - relevance.logsumexp(1)
                ).mean()  # Eq. 12
            measures = {"contrastive_loss": contrastive, "phrases_per_word": alive.sum() / wanted.sum()}
        else:
            steps, measures = [self._frame_groups(state.fixed)] * len(wanted), {}
        lstm = UnrolledLSTM(self.lstm, *wanted.shape)
        outputs = [self._advance(lstm, state, *step) for step in zip(steps, words.unbind(1), strict=True)]
        logits = self.out(self.dropout(torch.stack(outputs, 1)[batch.real_words]))  # Eq. 9
        return Prediction(logits, self.settings.contrastive_weight * contrastive, measures)

    def start(self, videos: Videos) -> DecodingState:
        zeros = videos.rows.new_zeros(len(videos.rows), self.settings.lstm_width)
        return DecodingState(self._encode(videos), {"hidden": zeros, "cell": zeros})

    def step(self, state: DecodingState, words: Tensor) -> Tensor:
        embedded = self.embedding(words)
        if self.grouped:
            wanted = torch.ones(1, len(words), dtype=torch.bool, device=words.device)
            alive, phrases = self._phrases(embedded, visible_words(words.shape[1], words.device)[-1:], wanted)
            (groups,), _ = self._semantic_groups(state.fixed, alive, phrases)
        else:
            groups = self._frame_groups(state.fixed)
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
                alive, phrases = self._phrases(embedded, visible[step : step + 1], video.real.new_ones(1, 1))
                (groups,), relevance = self._semantic_groups(state.fixed, alive, phrases)
                weights = self._group_weights(state.moving["hidden"], groups)
                shown = weights, phrase_words[step][groups.alive][:, 1 : step + 1], relevance.softmax(1)
            else:
                groups = self._frame_groups(state.fixed)
                weights = self._group_weights(state.moving["hidden"], groups)
                shown = weights.new_ones(1), weights.new_ones(1, 0), weights[None]
            steps.append(word_choice(word, *((100 * part).round().int().tolist() for part in shown)))
            self._advance(self.lstm, state, groups, embedded[:, step])
        return None, {"steps": steps}

    def _encode(self, videos: Videos) -> dict[str, Tensor]:
        """The Visual Encoder (Eq. 1), with the frames' keys."""
        streams = self.feature_dropout(self.normalise(videos.rows)).split(self.normalise.stream_widths, -1)
        frames = torch.cat([project(stream) for project, stream in zip(self.streams, streams, strict=True)], -1)
        keys = (self.aligner if self.grouped else self.attention).key(frames)
        return {"frames": frames, "keys": keys, "real": videos.real}

    def _phrases(self, words: Tensor, visible: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        if self.phrase_encoder is not None:
            return self.phrase_encoder(words, visible, wanted)
        alive = visible[:, None] & wanted[..., None]
        return alive, select_alive(words, alive)

    def _relevance(self, video: dict[str, Tensor], alive: Tensor, phrases: Tensor) -> Tensor:
        """Eq. 3 before its softmax: [phrases, frames]."""
        caption = alive.nonzero()[:, 1]
        scores = self.aligner.every_pair(self.aligner.query(phrases), video["keys"], caption)
        return scores.masked_fill(~video["real"][caption], -torch.inf)

    def _semantic_groups(self, video: dict[str, Tensor], alive: Tensor, phrases: Tensor) -> tuple[list[Groups], Tensor]:
        """The Semantic Aligner (Eq. 3 to 5). Returns each step's groups, and the relevance scores."""
        relevance = self._relevance(video, alive, phrases)
        # Lined up by caption, all of a caption's phrases meet its frames in one product.
        by_caption = alive.transpose(0, 1)
        rank = (by_caption.flatten(1).cumsum(1) - 1).view_as(by_caption).transpose(0, 1)[alive]
        captions, most = alive.shape[1], int(rank.max()) + 1
        places = alive.nonzero()[:, 1] * most + rank
        weights = relevance.new_zeros(captions * most, relevance.shape[1]).index_copy(0, places, relevance.softmax(1))
        aligned = (weights.unflatten(0, (captions, most)) @ video["frames"]).flatten(0, 1).index_select(0, places)
        groups = torch.cat([phrases, aligned], 1)
        sizes = alive.sum((1, 2)).tolist()
        steps = zip(alive, groups.split(sizes), self.attention.key(groups).split(sizes), strict=True)
        return [Groups(*step) for step in steps], relevance

    def _frame_groups(self, video: dict[str, Tensor]) -> Groups:
        return Groups(video["real"], video["frames"][video["real"]], video["keys"][video["real"]])

    def _advance(
        self, lstm: Callable[[Tensor, State], State], state: DecodingState, groups: Groups, word: Tensor
    ) -> Tensor:
        """Eq. 7 and 8."""
        hidden, cell = state.moving["hidden"], state.moving["cell"]
        caption = groups.alive.nonzero()[:, 0]
        weighted = self._group_weights(hidden, groups)[:, None] * groups.values
        context = weighted.new_zeros(len(hidden), weighted.shape[1]).index_add(0, caption, weighted)
        hidden, cell = lstm(self.dropout(torch.cat([context, word], 1)), (hidden, cell))
        state.moving = {"hidden": hidden, "cell": cell}
        return hidden

    def _group_weights(self, hidden: Tensor, groups: Groups) -> Tensor:
        """Eq. 6: β of each group that is alive."""
        queries = self.attention.query(hidden).index_select(0, groups.alive.nonzero()[:, 0])
        scores = self.attention(queries, groups.keys)
        return scores.new_full(groups.alive.shape, -1e9).masked_scatter(groups.alive, scores).softmax(1)[groups.alive]
