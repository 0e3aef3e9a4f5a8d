"""Each command of docs/guides/papers.md, on excerpts of the real annotation files, with tiny videos and models."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support.backbones import TINY_TIMM
from support.projects import Project
from support.videos import write_video

COMMANDS = re.findall(r"^pipeline (.*)$", (Path(__file__).parents[2] / "docs/guides/papers.md").read_text(), re.M)
TINY = [f"features.appearance={TINY_TIMM}", "features.motion=null", "train.epochs=1", "train.min_steps_per_epoch=1"]
SIZES = {
    "sfg": ["sfg.width=16", "captions.max_words=12", "train.validation.max_words=12"],
    "sgn": [f"sgn.{part}_width=8" for part in ("stream", "word", "phrase_inner", "attention", "lstm")],
}


def activitynet(data, folder):
    shutil.copy(data / "formats/activitynet_train.json", folder / "train.json")
    for number in (1, 2):
        shutil.copy(data / f"scoring/anet_timed_val_{number}.json", folder / f"val_{number}.json")
    train, held_out = (json.loads((folder / name).read_text()) for name in ("train.json", "val_1.json"))
    for name, half in (("val", list(held_out)[:50]), ("test", list(held_out)[50:])):
        (folder / f"anet_entities_{name}_1.json").write_text(json.dumps({video: held_out[video] for video in half}))
    return [*list(train)[:5], *list(held_out)[47:52]], "5 train, 3 val, 2 test"


def youcook2(data, folder):
    videos = json.loads(Path(shutil.copy(data / "formats/youcookii_annotations_trainval.json", folder)).read_text())
    shutil.copy(data / "formats/glove.6B.50d.sample.txt", folder / "glove.6B.300d.txt")
    paths = sorted(f"{each['subset']}/{each['recipe_type']}/{video}" for video, each in videos["database"].items())
    return [*paths[:5], *paths[-2:]], "5 train, 2 val, 0 test"


def msvd(data, folder):
    shutil.copy(data / "formats/msvd_descriptions.txt", folder / "AllVideoDescriptions.txt")
    videos = sorted(path.stem for path in data.glob("videos/*.avi"))
    for name, part in (("train", videos[:3]), ("valid", videos[3:5]), ("test", videos[5:])):
        (folder / f"{name}.list").write_text(json.dumps(part, indent=2))
    return [f"YouTubeClips/{video}" for video in videos], "3 train, 2 val, 2 test"


def msrvtt(data, folder):
    excerpt = json.loads((data / "formats/train_val_videodatainfo.json").read_text())
    videos = [each["video_id"] for each in excerpt["videos"]]
    for each in excerpt["videos"][-2:]:
        each["split"] = "test"
    for name, part in (("train_val", videos[:-2]), ("test", videos[-2:])):
        own = {key: [each for each in excerpt[key] if each["video_id"] in part] for key in ("videos", "sentences")}
        (folder / f"{name}_videodatainfo.json").write_text(json.dumps(own))
    return [*videos[:4], *videos[-4:]], "4 train, 2 val, 2 test"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
@pytest.mark.usefixtures("shared_meteor")
@pytest.mark.parametrize("download", [activitynet, youcook2, msvd, msrvtt])
def test_each_command_gets_from_the_download_to_scores(download, real_data, untouched_project, tmp_path):
    videos, sizes = download(real_data, tmp_path)
    for number, video in enumerate(videos):
        write_video(tmp_path / f"videos/{video}.mp4", range(40 + number))
    model, protocol = ("sgn", "coco") if download in (msvd, msrvtt) else ("sfg", "paragraph")
    weights = f"features.appearance_weights={untouched_project / 'weights/resnet.safetensors'}"
    flags = ["--executor=local", *(f"--set={each}" for each in (*TINY, *SIZES[model], weights))]
    first, *others = (command.split() for command in COMMANDS if f"--preset {download.__name__}" in command)
    project = Project(tmp_path)

    assert f"Splits    {sizes}" in project.pipeline(*first, *flags, "--dry-run").out
    result = project.pipeline(*first, *flags)
    assert result.out.startswith(f"{protocol} protocol, 2 videos, 0 without"), result.err
    for command in others:
        if command[0] == "ablate":
            result = project.pipeline(*command, *flags, "--seeds=1")
            assert re.match(r"\| Row .* CIDEr gain .*\n.*\n\| 1: ", result.out), result.err
        else:
            result = project.pipeline(*command, *flags)
            assert result.out.startswith(f"{protocol} protocol, {3 if 'ae-val' in command else 2} videos"), result.err
            assert ("train: up to date" in result.err) == ("ae-val" in command)
