"""`--shots` and `export` on a long video whose joins are known, beside PySceneDetect with ffmpeg if it is named.

A boundary is right if it lies within a frame of a true transition, which may have several. CPU time is that
of whole commands, their imports included, without the captioning. Then copies, black and freezes are planted.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from runs import prepared_videos
from timing import cost_of

from videoprose.extract.probe import probe
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import build_config

Span = Sequence[float]
PLANTED, PLANTED_SECONDS, COPIED_SECONDS = 10, 4, 240


def cut(videos: Path, out: Path, shots: str) -> list[Caption]:
    """As `caption --shots` does, with one sentence for all in place of a model's."""
    config = build_config({"model": "served", "segments.shots": shots, "executor": "local", "out": out})
    folder = CaptionFolder(out)
    LastRun(videos=[str(videos)]).write(folder.work)
    corpus = prepared_videos(config, videos)
    captions = []
    for video in corpus.videos:
        segments = corpus.segments_of(video)
        caption = Caption.for_video(video, "nobody").with_sentences(
            ["A clip."] * len(segments), [(each.share_of_video(0), each.share_of_video(1)) for each in segments]
        )
        captions.append(caption.with_measures((corpus.shots or {})[video.id]))
    folder.write(captions)
    return captions


def accuracy(found: Sequence[Span], truth: Sequence[Span], slack: float) -> str:
    right = [[a[0] <= b[1] + slack and a[1] >= b[0] - slack for b in truth] for a in found]
    precision, recall = sum(map(any, right)) / len(found), sum(map(any, zip(*right, strict=True))) / len(truth)
    return f"precision {precision:.2f}, recall {recall:.2f}"


def spoiled(clips: Sequence[Span], truth: Sequence[Span], slack: float) -> str:
    count = sum(any(a[0] + slack < b[1] and b[0] < a[1] - slack for b in truth) for a in clips)
    return f"{count} of {len(clips)} clips hold a transition; {sum(end - start for start, end in clips):.0f} s in all"


def peer_scenes(peer: Path, video: Path, work: Path, *options: str) -> tuple[list[Span], float]:
    cost = cost_of([peer, "-q", "-i", video, "-o", work, *options, "list-scenes", "-s", "-f", "scenes.csv"])
    rows = csv.DictReader((work / "scenes.csv").read_text().splitlines())
    return [(float(row["Start Time (seconds)"]), float(row["End Time (seconds)"])) for row in rows], cost.cpu_seconds


def plant(video: Path, work: Path) -> None:
    def ffmpeg(*arguments: object) -> None:
        subprocess.run(["ffmpeg", "-v", "error", "-i", video, *map(str, arguments)], check=True)

    videos = work / "planted"
    videos.mkdir()
    (videos / "long.mp4").symlink_to(video.absolute())
    ffmpeg("-t", COPIED_SECONDS, "-vf", "scale=trunc(iw/4)*2:-2", "-crf", 32, videos / "small.mp4")
    ffmpeg(
        "-ss",
        COPIED_SECONDS,
        "-t",
        COPIED_SECONDS,
        "-vf",
        "scale=2*iw:-2",
        "-c:v",
        "mpeg4",
        "-q:v",
        8,
        videos / "large.avi",
    )
    for number in range(PLANTED):
        at, hold = 30 + 55 * number, f"tpad=stop_duration={PLANTED_SECONDS}:stop_mode="
        ffmpeg("-vf", f"trim={at}:{at + 0.3},setpts=PTS-STARTPTS,{hold}clone", videos / f"frozen{number}.mp4")
        ffmpeg(
            "-vf",
            f"trim={at}:{at + 0.3},setpts=PTS-STARTPTS,{hold}add,noise=alls={number}:allf=t",
            videos / f"black{number}.mp4",
        )
    captions = cut(videos, work / "all", "3-10")
    subprocess.run(
        [sys.executable, "-m", "videoprose.pipeline", "export", work / "all", "--out", work / "kept"], check=True
    )
    rows = map(json.loads, (work / "kept/metadata.jsonl").read_text().splitlines())
    kept = {(row["source"], row["source_start"]) for row in rows}
    gone = {
        each.id: [said.span for said in each.timed_sentences if (each.id, said.start) not in kept] for each in captions
    }
    for kind in ("small", "large", "frozen", "black"):
        some = [each for each in captions if each.id.startswith(kind)]
        left_out = sum(len(gone[each.id]) for each in some)
        print(f"{kind}: {left_out} of {sum(len(each.sentences) for each in some)} left out")
    stand_ins = [start + COPIED_SECONDS for name, start in kept if name == "large"]  # the larger copy is the one kept
    replaced = [span for span in gone["long"] if any(abs(span[0] - start) < 1 for start in stand_ins)]
    others = [span for span in gone["long"] if span not in replaced]
    print(f"long: {len(replaced)} give way to their larger copies. Also left out: {others}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("events", type=Path, help="the joined clips, in the format of ActivityNet Captions")
    parser.add_argument("--inner", type=Path, help="a JSON list of the transitions inside those clips")
    parser.add_argument("--peer", type=Path, help="the scenedetect command")
    parser.add_argument("--cut-into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cut_into:
        cut(options.video, options.cut_into, "3-10")
        return
    clips, slack = (
        json.loads(options.events.read_text())[options.video.stem]["timestamps"],
        1.1 * probe(options.video).step,
    )
    joins = [(a[1], b[0]) for a, b in pairwise([(0, clips[0][0]), *clips])]
    truth = joins + (json.loads(options.inner.read_text()) if options.inner else [])

    def report(name: str, shots: Sequence[Span], kept: Sequence[Span], seconds: float) -> None:
        found = [(a[1], b[0]) for a, b in pairwise(shots)]
        print(f"{name}: {accuracy(found, truth, slack)}; by the joins alone {accuracy(found, joins, slack)}")
        print(f"  {spoiled(kept, truth, slack)}; {seconds:.1f} CPU-seconds", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        cutting = cost_of([sys.executable, __file__, options.video, options.events, "--cut-into", work / "ours"])
        export = ["export", work / "ours", "--out", work / "clips", "--keep", "all", "--executor", "local"]
        seconds = cutting.cpu_seconds + cost_of([sys.executable, "-m", "videoprose.pipeline", *export]).cpu_seconds
        shots, kept = (cut(options.video, work / "ours", each)[0].timestamps or [] for each in ("0-600", "3-10"))
        report("ours", shots, kept, seconds)
        for detector in ("detect-adaptive", "detect-content") if options.peer else ():
            split = (
                "-m",
                "3s",
                "--drop-short-scenes",
                detector,
                "split-video",
                "--rate-factor",
                "18",
                "--preset",
                "veryfast",
            )
            shots = peer_scenes(options.peer, options.video, work / detector, detector)[0]
            report(detector, shots, *peer_scenes(options.peer, options.video, work / detector, *split))
        plant(options.video, work)


if __name__ == "__main__":
    main()
