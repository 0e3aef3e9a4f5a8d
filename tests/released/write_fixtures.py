"""Has a release write what it stores, from generated videos, and packs it for the tests here, with its interface.

Run it once for each release, with that release installed:

    PYTHONPATH=tests python tests/released/write_fixtures.py /tmp/project tests/released/format_1
"""

import json
import os
import pkgutil
import shutil
import sys
import tarfile
from pathlib import Path
from unittest import mock

from support.backbones import TINY_XCLIP, save_image_classifier, save_xclip
from support.interfaces import interface
from support.projects import COLOURS, SPLITS, Project

from videoprose.models.training.trainer import Trainer

SETTINGS = f"""\
features:
  appearance: local/vit-tiny
  appearance_weights: weights/vit
  motion: {TINY_XCLIP}
  motion_weights: weights/xclip
  rate: 4
sfg: {{width: 12, heads: 2, anchors: 2, encoder_blocks: 1, decoder_layers: 1}}
sgn: {{stream_width: 8, word_width: 8, phrase_key_width: 8, phrase_inner_width: 8, attention_width: 8, lstm_width: 16}}
train:
  epochs: 4
  min_steps_per_epoch: 60
  learning_rate: 0.02
  word_vectors: null
  validation: {{search: beam, max_words: 16}}
captions: {{max_words: 16, consensus_samples: 16}}
evaluate: {{protocol: paragraph}}
"""

LIBRARIES = ("common", "extract", "models", "eval")
PUBLIC_IN_PIPELINE = ("captioner", "runner", "config", "settings", "datasets.formats")
PUBLIC_IN_PIPELINE += ("outputs.caption", "outputs.writers", "outputs.subtitles")


def write_interface(path):
    names = [f"videoprose.pipeline.{name}" for name in PUBLIC_IN_PIPELINE]
    for library in LIBRARIES:
        package = pkgutil.resolve_name(f"videoprose.{library}")
        names += [each.name for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name in names if (found := interface(name)))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write(project):
    def pipeline(*arguments, status=0):
        result = project.pipeline(*arguments)
        assert result.status == status, result.err

    def replace_in(name, old, new):
        data = (project / name).read_bytes()
        assert old in data
        (project / name).write_bytes(data.replace(old, new, 1))

    save_image_classifier(project / "weights/vit")
    save_xclip(project / "weights/xclip")
    (project / "pipeline.yaml").write_text(SETTINGS)
    (project / "captions.csv").write_text("video,split,caption\n")
    for number, split in enumerate(SPLITS):
        project.add_video(f"v{number:02d}", list(COLOURS)[number % 3], split, frames=45 + 3 * number)
        os.utime(project / f"raw_videos/v{number:02d}.mp4", (1e9, 1e9))  # whole seconds survive an archive

    pipeline("run", "--out", "sfg")
    pipeline("run", "--out", "sgn", "--model", "sgn")
    train_epoch = Trainer._train_epoch

    def until_the_third(trainer, epoch, on_step):
        if epoch == 3:
            raise KeyboardInterrupt
        return train_epoch(trainer, epoch, on_step)

    with mock.patch.object(Trainer, "_train_epoch", until_the_third):
        pipeline("run", "--out", "half_trained", status=130)

    videos = [f"raw_videos/v{number:02d}.mp4" for number in range(8, 12)]
    pipeline("caption", *videos[:2], "--model", "sfg/04_train/model", "--out", "corrected")
    replace_in("corrected/captions.csv", b"wall", b"curtain")
    replace_in("corrected/subtitles/v09.srt", b"shadow", b"cloud")
    pipeline("caption", *videos, "--model", "sfg/04_train/model", "--out", "corrected")
    replace_in("corrected/captions-2.csv", b"floor", b"carpet")
    pipeline("caption", *videos[:2], "--out", "pretrained")


def pack(root, target):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    parts = {"inputs": ["weights", "raw_videos", "pipeline.yaml", "captions.csv"]}
    parts |= {name: [name] for name in ("sfg", "sgn", "half_trained")} | {
        "caption_folders": ["corrected", "pretrained"]
    }
    for part, names in parts.items():
        with tarfile.open(target / f"{part}.tar.xz", "w:xz") as archive:
            for name in names:
                archive.add(root / name, name, filter=anonymous)


if __name__ == "__main__":
    root, target = map(Path, sys.argv[1:])
    root.mkdir()
    write(Project(root))
    pack(root, target)
    shutil.rmtree(root)
    write_interface(target / "interface.json")
