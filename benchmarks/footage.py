"""Videos to time, made by the ffmpeg program."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

CLIP_SECONDS = 10


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def sample_video(path: Path, seconds: int, b_frames: int = 3) -> Path:
    """A noisy test pattern in 720p H.264, at 30 frames a second and 3 Mbit/s. Its name makes its bytes its own."""
    clip = path.with_name(f".clip-{b_frames}.mp4")
    if not clip.exists():
        pattern = f"testsrc2=size=1280x720:rate=30:duration={CLIP_SECONDS},noise=alls=6:allf=t"
        coding = ["-c:v", "libx264", "-preset", "veryfast", "-b:v", "3M", "-bf", b_frames, "-pix_fmt", "yuv420p"]
        ffmpeg("-f", "lavfi", "-i", pattern, *coding, clip)
    ffmpeg(
        "-stream_loop", seconds // CLIP_SECONDS - 1, "-i", clip, "-c", "copy", "-metadata", f"title={path.stem}", path
    )
    return path


def joined(clips: Sequence[Path], path: Path, height: int = 1080, with_sound: bool = False) -> Path:
    """Join clips end to end, with a camera's noise, in H.264 at 30 frames a second: 8 Mbit/s at 1080p, 3.6 at 720p."""
    size = f"{height * 16 // 9}:{height}"
    scaled = "".join(f"[{at}:v]scale={size},setsar=1,fps=30[v{at}];" for at in range(len(clips)))
    concatenated = "".join(f"[v{at}]" for at in range(len(clips))) + f"concat={len(clips)},noise=alls=4:allf=t[v]"
    inputs = [word for clip in clips for word in ("-i", clip)]
    coding = [
        "-c:v",
        "libx264",
        "-preset",
        "veryfast",
        "-b:v",
        round(8e6 * (height / 1080) ** 2),
        "-pix_fmt",
        "yuv420p",
    ]
    if with_sound:
        inputs += ["-f", "lavfi", "-i", "anoisesrc=color=pink:amplitude=0.1:seed=0"]
        coding += ["-map", f"{len(clips)}:a", "-ac", 2, "-shortest"]
    ffmpeg(*inputs, "-filter_complex", scaled + concatenated, "-map", "[v]", *coding, path)
    return path


def sample_project(folder: Path, videos: int, seconds: int) -> list[str]:
    """Returns the flags that name it."""
    (folder / "raw_videos").mkdir(parents=True)
    paths = [sample_video(folder / f"raw_videos/{number}.mp4", seconds) for number in range(videos)]
    (folder / "captions.csv").write_text("video,caption\n" + "".join(f"{path.name},A pattern.\n" for path in paths))
    return ["--videos", str(folder / "raw_videos"), "--annotations", str(folder / "captions.csv")]
