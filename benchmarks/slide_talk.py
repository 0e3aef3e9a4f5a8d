"""A generated talk of 30 minutes, with slides, speech and a clock: what --read-text finds there, and what it costs.

It needs ffmpeg and eSpeak NG. The cost is against the same command without --read-text, in another folder.
"""

import argparse
import json
import random
import subprocess
import sys
import wave
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from timing import cost_of

from videoprose.pipeline import Captioner

SECTIONS = {
    "Soil and water": "clay sand compost drainage rainfall mulch",
    "Raising seedlings": "trays lamps germination thinning potting hardening",
    "Pests in summer": "aphids slugs beetles netting ladybirds mildew",
    "Fruit trees": "grafting pruning blossom rootstock pollination canker",
    "Keeping bees": "hives queens swarms nectar frames smoke",
    "Harvest and storage": "cellars drying pickling crates freezing seeds",
    "Tools for the year": "spades shears hoses barrows sharpening gloves",
}
TITLES = ("Why {} matters", "Planning for {}", "Common mistakes with {}", "A closer look at {}", "The cost of {}")
POINTS = ("Check the {} every week", "Keep notes on {}", "Too much {} does harm", "Ask a neighbour about {}")
MINUTES, SECTION_SECONDS, RATE = 30, 8, 22_050


def slide(title: str, points: list[str]) -> Image.Image:
    image = Image.new("RGB", (1280, 720), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 680, 1280, 720), "navy")
    if not points:
        draw.text((640, 340), title, "navy", ImageFont.load_default(72), "mm")
        return image
    draw.text((70, 50), title, "navy", ImageFont.load_default(52))
    for number, point in enumerate(points):
        draw.text((100, 190 + 90 * number), f"- {point}", "black", ImageFont.load_default(34))
    return image


def make_talk(folder: Path, seed: int) -> list[tuple[str, float, float, bool]]:
    """Each slide's title, its times, and whether it opens a section."""
    chance, slides = random.Random(seed), []
    for section, words in SECTIONS.items():
        slides.append((section, [], 0.0))
        for topic in chance.sample(words.split(), chance.randint(4, 6)):
            points = [each.format(chance.choice(words.split())) for each in chance.sample(POINTS, chance.randint(2, 4))]
            slides.append((chance.choice(TITLES).format(topic), points, chance.uniform(1, 3)))
    scale = (60 * MINUTES - SECTION_SECONDS * len(SECTIONS)) / sum(weight for *_, weight in slides)
    truth, listing, now = [], "", 0
    with wave.open(str(folder / "voice.wav"), "w") as voice:
        voice.setparams((1, 2, RATE, 0, "NONE", ""))
        for number, (title, points, weight) in enumerate(slides):
            seconds = round(scale * weight) or SECTION_SECONDS
            slide(title, points).save(folder / f"{number}.png")
            listing += f"file {number}.png\nduration {seconds}\n"
            # The voice never says a title, so that only reading can find it.
            words = ". ".join(["Here is some advice", *points]) if points else "Now we move on."
            spoken = subprocess.run(
                ["espeak-ng", "-s", "140", "--stdout", words], check=True, capture_output=True
            ).stdout[44:]
            voice.writeframes((bytes(2 * RATE) + spoken + bytes(2 * RATE * seconds))[: 2 * RATE * seconds])
            truth.append((title, now, now + seconds, not points))
            now += seconds
    (folder / "slides.txt").write_text(f"{listing}file {len(slides) - 1}.png\n")
    clock = r"fps=5,drawtext=text='%{pts\:gmtime\:36000\:%T}':x=1150:y=690:fontsize=24:fontcolor=white,format=yuv420p"
    inputs = ["-f", "concat", "-i", "slides.txt", "-i", "voice.wav", "-t", str(now)]
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *inputs, "-vf", clock, "-preset", "ultrafast", "talk.mp4"],
        cwd=folder,
        check=True,
    )
    return truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True)
    truth = make_talk(folder, options.seed)
    command = [sys.executable, "-m", "videoprose.pipeline", "caption", folder / "talk.mp4", "--executor", "local"]
    plain = cost_of([*command, "--out", folder / "plain"]).cpu_seconds
    reading = cost_of([*command, "--out", folder / "read", "--read-text"]).cpu_seconds
    print(
        f"{plain:.0f} CPU-seconds without --read-text and {reading:.0f} with: {reading / plain:.2f} times", flush=True
    )
    cost_of([*command, "--out", folder / "read", "--speech"])
    found = 0
    for title, start, end, _ in truth:
        hits = Captioner.load().search(title, folder / "read", top=1)
        found += any(hit.timestamp and start - 1 <= hit.timestamp[0] < hit.timestamp[1] <= end + 1 for hit in hits)
    starts = [
        each["timestamp"][0] for each in json.loads((folder / "read/captions.json").read_text())["chapters"]["talk"]
    ]
    sections = sum(any(abs(at - start) <= 10 for at in starts) for _, start, _, is_section in truth if is_section)
    print(f"{found} of {len(truth)} titles are the first hit, within their slide's times")
    print(f"{sections} of {len(SECTIONS)} sections start one of the {len(starts)} chapters")
    print((folder / "read/chapters/talk.txt").read_text())


if __name__ == "__main__":
    main()
