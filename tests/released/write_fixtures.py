"""Has a release write what it stores, from generated videos, and packs it for the tests here.

Run it with that release installed, and name the parts that the release can write:

    PYTHONPATH=tests python tests/released/write_fixtures.py /tmp/project tests/released/format_2 sfg sgn served
"""

import os
import shutil
import sys
import tarfile
from pathlib import Path
from unittest import mock

from support.backbones import TINY_XCLIP, save_image_classifier, save_xclip
from support.chat_server import KEY, chat_server, said
from support.projects import Project
from support.scenes import ffmpeg
from support.videos import write_video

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

TUNING = """\
out: tuned_run
model: vlm
executor: local
pretrained: {rank: 1, samples: 1, max_tokens: 12}
train: {epochs: 1}
"""

VIDEOS = [f"raw_videos/v{number:02d}.mp4" for number in range(8, 12)]
TINY_FEATURES = ("--set=features.appearance=local/vit-tiny", "--set=features.appearance_weights=weights/vit")
TELEMETRY = "F/2.8, SS 320.00, ISO 100, EV 0, GPS (8.5417, 47.3769, 19), D 24.26m, H 6.00m, H.S 2.10m/s"


class Writer(Project):
    """Each public method writes a part, and returns the folders that it consists of."""

    def inputs(self):
        save_image_classifier(self / "weights/vit")
        save_xclip(self / "weights/xclip")
        (self / "pipeline.yaml").write_text(SETTINGS)
        self.add_twelve_videos()
        self._date("raw_videos")
        return ["weights", "raw_videos", "pipeline.yaml", "captions.csv"]

    def sfg(self):
        self._run("run", "--out", "sfg")
        return ["sfg"]

    def sgn(self):
        self._run("run", "--out", "sgn", "--model", "sgn")
        return ["sgn"]

    def half_trained(self):
        train_epoch = Trainer._train_epoch

        def until_the_third(trainer, epoch, on_step):
            if epoch == 3:
                raise KeyboardInterrupt
            return train_epoch(trainer, epoch, on_step)

        with mock.patch.object(Trainer, "_train_epoch", until_the_third):
            self._run("run", "--out", "half_trained", status=130)
        return ["half_trained"]

    def caption_folders(self):
        """The last edit is left unread."""
        self._run("caption", *VIDEOS[:2], "--model", "sfg/04_train/model", "--out", "corrected")
        self._replace("corrected/captions.csv", b"wall", b"curtain")
        self._replace("corrected/subtitles/v09.srt", b"shadow", b"cloud")
        self._run("caption", *VIDEOS, "--model", "sfg/04_train/model", "--out", "corrected")
        self._replace(min((self / "corrected").glob("*.csv")), b"green floor", b"green carpet")
        self._run("caption", *VIDEOS[:2], "--out", "pretrained")
        return ["corrected", "pretrained"]

    def misread(self):
        """Videos that the first release showed or timed wrongly, beside one that it read well."""
        plain = write_video(self / "odd/plain.mp4")
        write_video(self / "odd/mirrored.mp4", mirrored=True)
        write_video(self / "odd/late.mkv", first_tick=30, sound_seconds=3)
        hlg = "h264_metadata=colour_primaries=9:transfer_characteristics=18:matrix_coefficients=9"
        ffmpeg("-i", plain, "-c", "copy", "-bsf:v", hlg, self / "odd/hdr.mp4")
        self._date("odd")
        shutil.copytree(self / "sfg/04_train/model", self / "misread_by")
        self._run("caption", "odd", "--model", "misread_by", "--out", "misread")
        return ["odd", "misread", "misread_by"]

    def tuned(self):
        """The bundle, and what it wrote."""
        small = ("pretrained.rank=1", "pretrained.samples=1", "pretrained.precision=float32", "train.epochs=1")
        (self / "empty.yaml").touch()
        flags = ("--config", "empty.yaml", "--model", "vlm", *TINY_FEATURES, *(f"--set={each}" for each in small))
        self._run("run", "--out", "vlm", "--to", "train", *flags)
        shutil.copytree(self / "vlm/04_train/model", self / "tuned")
        self._run("caption", VIDEOS[0], "--model", "tuned", "--out", "by_tuned")
        shutil.copy(self / "by_tuned/captions.json", self / "tuned.json")
        return ["tuned", "tuned.json"]

    def tuned_run(self):
        """On untimed paragraphs. Its checkpoint and its tokens are large, and a finished run reads neither."""
        (self / "tuning.yaml").write_text(TUNING)
        self._run("run", "--config", "tuning.yaml", *TINY_FEATURES)
        for path in [*(self / "tuned_run").rglob("checkpoint.safetensors"), *(self / "tuned_run").rglob("*.npy")]:
            path.unlink()
        return ["tuning.yaml", "tuned_run"]

    def served(self):
        for name, words in (("talk", "Good morning, Zoe."), ("drone", TELEMETRY)):
            (self / "track.srt").write_text(f"1\n00:00:00,200 --> 00:00:01,200\n{words}\n")
            (self / "tracks").mkdir(exist_ok=True)
            ffmpeg("-i", self / VIDEOS[0], "-i", self / "track.srt", "-c:s", "mov_text", self / f"tracks/{name}.mp4")
        self._date("tracks")
        with chat_server() as server, mock.patch.dict(os.environ, OPENAI_API_KEY=KEY):
            server.answer = lambda number, body: said(f"Thing {number} happens. And more.")
            flags = (*server.flags, *TINY_FEATURES)
            self._run("caption", *VIDEOS[:2], *flags, "--out", "served", "--set", "report.thumbnails=false")
            self._run("caption", *VIDEOS[:2], *flags, "--out", "prompted", "--set", "served.prompt=List it all.")
            self._run("caption", "tracks", *flags, "--out", "spoken", "--speech")
            self._run("run", *server.flags, "--out", "served_run")
        return ["tracks", "served", "prompted", "spoken", "served_run"]

    def searched(self):
        """A name is typed in, indexed, and taken out again in a way that leaves the report as it was."""
        from support.archives import save_siglip

        save_siglip(self / "siglip")
        command = ("caption", *VIDEOS, "--model", "sfg/04_train/model", "--out", "searched")
        self._run(*command)
        self._replace("searched/captions.csv", b"A shadow", b"Zbigniew")
        self._run(*command)
        self._run("search", "red", "--out", "searched", "--model", "siglip")
        self._replace("searched/captions.csv", b"Zbigniew", b"A neighbour")
        self._run("search", "red", "--out", "searched")
        return ["siglip", "searched"]

    def _run(self, *arguments, status=0):
        result = self.pipeline(*arguments)
        assert result.status == status, result.err

    def _replace(self, name, old, new):
        data = (self / name).read_bytes()
        assert old in data
        (self / name).write_bytes(data.replace(old, new, 1))

    def _date(self, folder):
        for path in (self / folder).iterdir():
            os.utime(path, (1e9, 1e9))  # whole seconds survive an archive


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    root, target = map(Path, sys.argv[1:3])
    root.mkdir()
    for part in ("inputs", *sys.argv[3:]):
        names = getattr(Writer(root), part)()
        with tarfile.open(target / f"{part}.tar.xz", "w:xz") as archive:
            for name in names:
                archive.add(root / name, name, filter=anonymous)
    shutil.rmtree(root)
