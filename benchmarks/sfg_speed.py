"""Decoding 60 words with SFG on one thread, with the cache of keys and values and without it.

Without it, each step runs the decoder over all the words so far. The video is encoded and projected beforehand, and
either way only the last word's logits are computed. The weights are random, which changes no cost.
"""

from functools import partial

import torch
from timing import side_by_side
from torch import Tensor

from videoprose.models.batch import Videos
from videoprose.models.caption_model import DecodingState
from videoprose.models.settings import VIDEOS_PER_BATCH, SFGSettings
from videoprose.models.sfg.model import SFG
from videoprose.models.text.vocabulary import START
from videoprose.pipeline.presets.reading import read_preset
from videoprose.pipeline.settings.layers import build_config

WORDS, ROWS, WIDTHS, VOCABULARY = 60, 100, [512, 512], 5000


def decode(model: SFG, encoded: DecodingState, cached: bool) -> Tensor:
    state = DecodingState(encoded.static, {})
    words = torch.full((len(state.static["frames.mask"]), 1), START)
    for _ in range(WORDS):
        if cached:
            logits = model.step(state, words)
        else:
            logits = model.logits(model.decoder(DecodingState(state.static, {}), words, model.embed(words))[:, -1])
        words = torch.cat([words, logits.argmax(1, keepdim=True)], 1)
    return words


@torch.inference_mode()
def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    preset = build_config(read_preset("activitynet-paper")).sfg
    for name, settings in (("default sizes", SFGSettings()), ("the activitynet-paper preset", preset)):
        model = SFG(settings, WIDTHS, VOCABULARY).eval()
        for count in (VIDEOS_PER_BATCH, 1):
            videos = Videos(torch.randn(count, ROWS, sum(WIDTHS)), torch.ones(count, ROWS, dtype=torch.bool))
            ways = {way: partial(decode, model, model.start(videos), way == "cached") for way in ("cached", "plain")}
            if not torch.equal(ways["cached"](), ways["plain"]()):
                raise SystemExit("The two ways wrote different words.")
            cached, plain, encoding = side_by_side(ways | {"start": partial(model.start, videos)}, 3).values()
            print(
                f"{name}, {count} at once: {cached:.2f} s cached, {plain:.2f} s not: {plain / cached:.1f}×, "
                f"after {encoding:.2f} s of encoding"
            )


if __name__ == "__main__":
    main()
