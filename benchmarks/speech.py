"""Word error rate and start times of transcripts, on eSpeak's speech around a minute of silence and one of tones."""

import argparse
import subprocess
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from footage import ffmpeg

from videoprose.common.hub import folder_of
from videoprose.eval.protocols import letters_only
from videoprose.models.speech import SAMPLE_RATE, Transcriber
from videoprose.pipeline.settings.common import SpeechSettings

SAID = {
    3: "Good morning, and welcome to the kitchen.",
    9: "Today we are going to make a simple soup.",
    15: "First, cut the onions into small pieces.",
    82: "Now put them in the water and wait a little.",
    88: "While it cooks, we can clean the table.",
    156: "The soup is ready when it smells good.",
    162: "Thank you for watching, and see you next week.",
}
SILENCE, TONES, SECONDS = (20, 80), (94, 154), 168
THINGS = ["coffee", "football", "music", "weather"]
PHRASES = {
    "train": ["I really love the {} here.", "Let me tell you about the {}.", "The {} was good today.", "We have {}."],
    "val": ["What do you think of the {}?"],
    "test": ["My brother never liked {}.", "Is there more {} tomorrow?", "This is all about {}."],
}


def spoken(text: str) -> np.ndarray:
    wav = subprocess.run(["espeak-ng", "-v", "en-us", "-s", "150", "--stdout", text], capture_output=True, check=True)
    command = ["ffmpeg", "-v", "error", "-i", "-", "-ar", str(SAMPLE_RATE), "-f", "s16le", "-"]
    return np.trim_zeros(np.frombuffer(subprocess.run(command, input=wav.stdout, capture_output=True).stdout, np.int16))


def sound() -> np.ndarray:
    rng = np.random.default_rng(0)
    samples, clock = rng.normal(0, 10, SECONDS * SAMPLE_RATE), np.arange(SAMPLE_RATE) / SAMPLE_RATE
    for second in range(*TONES):
        chord = 220 * 2 ** (rng.integers(0, 24, (3, 1)) / 12)
        samples[second * SAMPLE_RATE :][:SAMPLE_RATE] += 3000 * np.sin(2 * np.pi * chord * clock).sum(0)
    for start, text in SAID.items():
        words = spoken(text)
        samples[start * SAMPLE_RATE :][: len(words)] += words
    return samples.clip(-32768, 32767).astype(np.int16)


def write_project(folder: Path) -> None:
    """Videos that all look the same, so that only what is said tells them apart."""
    (folder / "raw_videos").mkdir(parents=True)
    rows = ["video,split,caption"]
    for split, phrases in PHRASES.items():
        for phrase, thing in product(phrases, THINGS):
            (folder / "sound.pcm").write_bytes(bytes(SAMPLE_RATE) + spoken(phrase.format(thing)).tobytes())
            heard = ["-f", "s16le", "-ar", SAMPLE_RATE, "-i", folder / "sound.pcm"]
            ffmpeg("-f", "lavfi", "-i", "testsrc2=d=4:r=5", *heard, folder / f"raw_videos/{len(rows)}.mp4")
            rows.append(f"{len(rows)},{split},A man talks about {thing}.")
    (folder / "captions.csv").write_text("\n".join(rows))


def edit_distance(first: list[str], second: list[str]) -> int:
    row = list(range(len(second) + 1))
    for word in first:
        above, row = row, [row[0] + 1]
        for at, other in enumerate(second):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SpeechSettings().model)
    parser.add_argument("--project", type=Path, help="only write videos for `pipeline run` to this folder")
    options = parser.parse_args()
    if options.project:
        return write_project(options.project)
    transcriber = Transcriber(folder_of(options.model, "speech.model"), None, torch.device("cpu"))
    torch.set_num_threads(1)
    samples, truth = sound(), letters_only(" ".join(SAID.values()))
    cues, language = transcriber.transcribe(samples)
    errors = edit_distance(truth, letters_only(" ".join(text for text, *_ in cues)))
    late = max(min(abs(start - true) for _, start, _ in cues) for true in SAID)
    invented = [cue for cue in cues for first, last in (SILENCE, TONES) if cue[1] < last and cue[2] > first]
    print(*cues, sep="\n")
    print(
        f"{language}: {errors} errors in {len(truth)} words; starts within {late:.2f} s; {len(invented)} invented cues"
    )
    for name, (first, last) in {"all": (0, SECONDS), "silence": SILENCE, "tones": TONES}.items():
        started = time.process_time()
        transcriber.transcribe(samples[first * SAMPLE_RATE : last * SAMPLE_RATE])
        print(f"{name}: {time.process_time() - started:.1f} CPU-seconds for {last - first} s")


if __name__ == "__main__":
    main()
