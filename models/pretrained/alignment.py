"""Which of a video's events each sentence of an untimed paragraph is about. Importing this loads no torch.

The sentences keep their order, and spread out as far as they can: they share an event only if there are more of them
than events. Among the alignments that this leaves, the likeliest wins.
"""

import numpy as np
from numpy.typing import NDArray


def possible_events(sentence: int, sentences: int, events: int) -> range:
    """Return the events that a sentence can be aligned to. With as many sentences as events, there is one."""
    spare = events - sentences
    return range(max(0, sentence + min(0, spare)), min(events, sentence + max(0, spare) + 1))


def align(scores: NDArray[np.float64]) -> list[int]:
    """Return each sentence's event, from log-likelihoods [sentences, events]."""
    sentences, events = scores.shape
    best = np.full((sentences, events), -np.inf)

    def before(event: int) -> range:
        return range(event) if sentences <= events else range(max(0, event - 1), event + 1)

    for sentence in range(sentences):
        for event in possible_events(sentence, sentences, events):
            best[sentence, event] = scores[sentence, event] + (
                best[sentence - 1, before(event)].max() if sentence else 0
            )
    path = [int(best[-1].argmax())]
    for row in best[-2::-1]:
        path.append(max(before(path[-1]), key=row.__getitem__))
    return path[::-1]
