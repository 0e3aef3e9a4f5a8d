"""SGN's equations and Algorithm 1, one caption, one step and one phrase at a time, on the fast model's weights."""

import torch

from videoprose.models.layers import sinusoids
from videoprose.models.text.vocabulary import START


def visual_encoder(model, rows):
    """Eq. 1."""
    streams = model.normalise(rows).split(model.normalise.stream_widths, -1)
    return torch.cat([project(stream) for project, stream in zip(model.streams, streams, strict=True)], -1)


def phrase_encoder(encoder, words, positions):
    """Eq. 2: P and A from the words so far, and from nothing else."""
    x = words + sinusoids(torch.tensor(positions), words.shape[1])
    queries = encoder.query(x)
    if encoder.key is None:
        distances = torch.tensor([[abs(mine - theirs) for theirs in positions] for mine in positions])
        scores = (
            encoder.sharpness * torch.cosine_similarity(queries[:, None], queries, -1)
            - encoder.distance_penalty * distances
        )
    else:
        scores = queries @ encoder.key(x).T / encoder.key.out_features**0.5
    attention = scores.softmax(1)
    x = encoder.attention_norm(x + encoder.out(attention @ encoder.value(x)))
    return encoder.norm(x + encoder.feed_forward(x)), attention


def phrase_suppressor(attention, threshold):
    """Algorithm 1, without the diagonal, and with the earlier of a tied pair surviving."""
    count = len(attention)
    r = [[float(attention[i].detach() @ attention[j].detach()) for j in range(count)] for i in range(count)]
    sums = [sum(r[i][k] for k in range(count) if k != i) for i in range(count)]
    surviving = set(range(count))
    for i in range(count):
        for j in range(i + 1, count):
            if r[i][j] > threshold:
                surviving.discard(i if sums[i] > sums[j] else j)
    return sorted(surviving)


def score(attention, query, key):
    """The right-hand side of Eq. 3 and of Eq. 6."""
    inner = attention.query.weight @ query + attention.key.weight @ key + attention.key.bias
    return attention.score.weight[0] @ torch.tanh(inner)


def caption_step_by_step(model, rows, negative_rows, caption):
    """The logits of each word, and −log p_ca of every semantic group on the way."""
    settings = model.settings
    frames, negative_frames = visual_encoder(model, rows), visual_encoder(model, negative_rows)
    hidden = cell = torch.zeros(settings.lstm_width, dtype=rows.dtype)
    so_far = [START, *caption]
    logits, contrastive = [], []
    for t in range(len(caption)):
        positions = list(range(1, t + 1)) or [0]  # <SOS> is ignored after the first step
        phrases = model.embedding.weight[[so_far[position] for position in positions]]
        if settings.group_by == "phrases":
            phrases, attention = phrase_encoder(model.phrase_encoder, phrases, positions)
            if settings.suppress:
                phrases = phrases[phrase_suppressor(attention, settings.similarity_threshold)]
        groups = list(frames) if settings.group_by == "none" else []
        for phrase in phrases if settings.group_by != "none" else []:
            positive = torch.stack([score(model.aligner, phrase, frame) for frame in frames])  # Eq. 3
            aligned = sum(alpha * frame for alpha, frame in zip(positive.softmax(0), frames, strict=True))  # Eq. 4
            groups.append(torch.cat([phrase, aligned]))  # Eq. 5
            negative = torch.stack([score(model.aligner, phrase, frame) for frame in negative_frames])
            contrastive.append(-torch.cat([positive, negative]).softmax(0)[: len(frames)].sum().log())  # Eq. 12
        betas = torch.stack([score(model.attention, hidden, group) for group in groups]).softmax(0)  # Eq. 6
        x = sum(beta * group for beta, group in zip(betas, groups, strict=True))  # Eq. 7
        hidden, cell = model.lstm(torch.cat([x, model.embedding.weight[so_far[t]]]), (hidden, cell))  # Eq. 8
        logits.append(model.out(hidden))  # Eq. 9
    return torch.stack(logits), contrastive
