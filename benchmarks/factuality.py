"""Factuality against people's marks on false words, beside each word's nearest reference word out of context.

The file is FactVC's (Liu and Wan, EMNLP 2023): by video, `references` and each of the `systems`' sentences, with false
words in [brackets]. The videos are sorted, and every other one is for tuning. The rest are held out.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.lang.en.stop_words import STOP_WORDS
from spacy.tokens import Doc

from videoprose.common.files import read_json
from videoprose.eval.factuality import UNSUPPORTED_BELOW, WEIGHTS, load_scorer
from videoprose.eval.protocols import letters_only
from videoprose.eval.scoring import bootstrap_interval
from videoprose.eval.settings import EvaluateSettings
from videoprose.models.text import spacy_model

Floats = NDArray[np.float64]


class Paragraph(NamedTuple):
    """The arrays have an entry for each content word."""

    cues: Floats
    nearest: Floats
    is_false: NDArray[np.bool_]
    is_noun: NDArray[np.bool_]
    false_share: float  # of all its words


def marked_words(sentence: str) -> list[tuple[str, bool]]:
    return [(word, part[:1] == "[") for part in re.split(r"(\[.*?\])", sentence) for word in letters_only(part)]


def judged(videos: list[dict[str, Any]]) -> Iterator[list[Paragraph]]:
    scorer, nlp = load_scorer(str(EvaluateSettings().text_encoder)), spacy_model.load("en_core_web_sm")
    alone: dict[str, torch.Tensor] = {}
    for video in videos:
        theirs = {word for text in video["references"] for word in letters_only(text)} - STOP_WORDS
        systems = [list(filter(None, map(marked_words, each))) for each in video["systems"].values()]
        new = sorted((theirs | {word for each in systems for words in each for word, _ in words}) - alone.keys())
        alone |= zip(new, (each.sentence for each in scorer.embed([(word,) for word in new])), strict=True)
        their_vectors, paragraphs = torch.stack([alone[word] for word in theirs]), []
        for sentences in filter(None, systems):
            found, cues = scorer.features(
                [" ".join(word for word, _ in each) for each in sentences], video["references"]
            )
            content = {word for word, _ in found}
            parsed = nlp.pipe(Doc(nlp.vocab, [word for word, _ in each]) for each in sentences)
            marks = [mark for each in sentences for mark in each]
            nouns = [token.pos_ == "NOUN" for each in parsed for token in each]
            kept = np.array([(mark, noun) for (word, mark), noun in zip(marks, nouns, strict=True) if word in content])
            nearest = np.array([(their_vectors @ alone[word]).max() for word, _ in found]).round(5)
            paragraphs.append(Paragraph(cues.numpy(), nearest, *kept.T, np.mean([mark for _, mark in marks])))
        yield paragraphs


def fitted(paragraphs: list[Paragraph]) -> Floats:
    """Logistic regression, by Newton's method."""
    cues, is_true = (
        np.concatenate([each.cues for each in paragraphs]),
        ~np.concatenate([each.is_false for each in paragraphs]),
    )
    weights = np.zeros(cues.shape[1])
    for _ in range(12):
        chances = 1 / (1 + np.exp(-cues @ weights))
        weights += np.linalg.solve(cues.T * chances * (1 - chances) @ cues, cues.T @ (is_true - chances))
    return weights


def support(paragraph: Paragraph) -> Floats:
    return 1 / (1 + np.exp(-paragraph.cues @ WEIGHTS))


def measures(paragraphs: list[Paragraph], by_word: list[Floats]) -> Floats:
    """The AUC for false nouns, and Pearson's r of a paragraph's mean with its share of true words."""
    nouns = np.concatenate([scores[each.is_noun] for each, scores in zip(paragraphs, by_word, strict=True)])
    is_false = np.concatenate([each.is_false[each.is_noun] for each in paragraphs])
    false = np.sort(nouns[is_false])
    auc = np.mean([false.searchsorted(nouns[~is_false], side) for side in ("left", "right")]) / len(false)
    return np.array(
        [auc, -np.corrcoef([each.mean() for each in by_word], [each.false_share for each in paragraphs])[0, 1]]
    )


def report(name: str, videos: list[list[Paragraph]]) -> None:
    def both(numbers: Any) -> tuple[Floats, Floats]:
        chosen = [each for number in numbers for each in videos[number]]
        return measures(chosen, list(map(support, chosen))), measures(chosen, [each.nearest for each in chosen])

    every = range(len(videos))
    ours, plain = both(every)
    print(f"{name}: {len(videos)} videos")
    for at, measure in enumerate(("AUC for nouns", "Pearson by paragraph")):
        low, high = bootstrap_interval(every, lambda drawn, at=at: np.subtract(*both(drawn))[at])
        print(f"  {measure}: {ours[at]:.3f} against {plain[at]:.3f}, a gain of {low:+.3f} to {high:+.3f}")
    is_marked = np.concatenate([support(each) < UNSUPPORTED_BELOW for video in videos for each in video])
    is_false = np.concatenate([each.is_false for video in videos for each in video])
    print(f"  {is_false.mean():.0%} of content words are false; {is_false[is_marked].mean():.0%} of those marked are,")
    print(f"  and the marks find {is_marked[is_false].mean():.0%} of them")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("marks", type=Path)
    data = read_json(parser.parse_args().marks)
    videos = list(judged([data[video] for video in sorted(data)]))
    print("Weights from the tuning videos:", fitted([each for video in videos[::2] for each in video]).round(2))
    report("Held out", videos[1::2])


if __name__ == "__main__":
    main()
