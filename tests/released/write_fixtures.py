"""Has a release write what it stores, from generated videos, and packs it for the tests here.

Run it with that release installed, and name the parts that the release can write:

    PYTHONPATH=tests python tests/released/write_fixtures.py /tmp/project tests/released/format_3 sfg sgn served

A part may need earlier ones, so name them in the order in which they stand below.
"""

import json
import os
import re
import shutil
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from support.backbones import TINY_XCLIP, save_image_classifier, save_xclip
from support.chat_server import KEY, chat_server, said
from support.folders import Sheet
from support.footage import scene, slide, write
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
# A bundle has their absolute paths, and a folder remembers these relative ones, which hold wherever it is unpacked.
WEIGHTS = ("--set=features.appearance_weights=weights/vit", "--set=features.motion_weights=weights/xclip")
QUESTIONS = ("--ask", "Is there a ball?", "--ask", "What colour is it?")
REQUESTS = (*QUESTIONS, "--read-text", "--speech", "--shots", "1-2", "--context", "about.csv", "--executor", "local")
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
        flags = ("--model", "sfg/04_train/model", *WEIGHTS, "--out", "corrected")
        self._run("caption", *VIDEOS[:2], *flags)
        self._replace("corrected/captions.csv", b"wall", b"curtain")
        self._replace("corrected/subtitles/v09.srt", b"shadow", b"cloud")
        self._run("caption", *VIDEOS, *flags)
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
        with self._server() as server:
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

    def tiny_tuned(self):
        """A fine-tuning of a toy network, which takes a tenth of the room of the default model's."""
        from support.narrators import save_narrator

        save_narrator(self / "narrator", "gemma3")
        (self / "tuning.yaml").write_text(TUNING.replace("rank: 1", "model: narrator, rank: 1"))
        self._run("run", "--config", "tuning.yaml", *TINY_FEATURES)
        self._run("caption", VIDEOS[0], "--model", "tuned_run/04_train/model", "--out", "by_tuned")
        shutil.copy(self / "by_tuned/captions.json", self / "tuned.json")
        return ["narrator", "tuning.yaml", "tuned_run", "tuned.json"]

    def footage(self):
        """A film of six shots and a talk of two slides, each with a track of subtitles."""
        shots = [frame for seed in range(6) for frame in scene(seed, 20, pan=seed % 2)]
        slides = [slide("Keeping bees", "By Zbigniew Nowak")] * 20 + [slide("Harvest")] * 20
        (self / "footage").mkdir()
        videos = (("film", shots, (64, 48), "Watch the ball."), ("talk", slides, None, "I am Zbigniew."))
        for name, frames, size, words in videos:
            silent = write(self / "silent.mp4", frames, rate=10, size=size, quality=32)
            (self / "track.srt").write_text(f"1\n00:00:00,200 --> 00:00:01,200\n{words}\n")
            tracks = ("-i", silent, "-i", self / "track.srt", "-c:v", "copy", "-c:s", "mov_text")
            ffmpeg(*tracks, self / f"footage/{name}.mp4")
        (self / "about.csv").write_text("video,place\nfilm,Oslo\ntalk,Bergen\n")
        self._date("footage")
        return ["footage", "about.csv"]

    def asked_pretrained(self):
        """The default model, with questions, on-screen text, shots, context and speech."""
        self._run("caption", "footage/talk.mp4", *REQUESTS, "--out", "asked_pretrained")
        return ["asked_pretrained"]

    def asked_served(self):
        """The same of a server, which also drafts the paragraphs. The user's own spans are in a second folder."""
        (self / "spans.csv").write_text("video,start,end\nfilm,0,4\nfilm,3,7.5\n")
        with self._server() as server:
            self._run("caption", "footage", *server.flags, *REQUESTS, "--out", "asked_served")
            spans = ("--segments", "spans.csv", "--context", "A test film", "--language", "de")
            self._run("caption", "footage/film.mp4", *server.flags, *spans, "--out", "own_spans")
        return ["asked_served", "spans.csv", "own_spans"]

    def edited(self):
        """Every kind of correction. `edited.json` has the rows that the release showed before two unread edits."""
        shutil.copytree(self / "footage", self / "reviewed")
        write(self / "reviewed/replaced.mp4", scene(7, 20), rate=10, size=(64, 48))
        self._date("reviewed")
        with self._server() as server:
            flags = (*server.flags, *REQUESTS, "--set=report.thumbnails=false", "--beside", "srt")
            command = ("caption", "reviewed", *flags, "--out", "edited")
            self._run(*command)
            self._edit_every_column(Sheet(self / "edited/captions.csv"))
            self._replace("edited/subtitles/film.srt", b"shows a thing", b"has a rival wording")
            self._replace("edited/transcripts/film.vtt", b"Watch the ball", b"Watch the white ball")
            self._run(*command)
            document = json.loads((self / "edited/captions.json").read_text())
            document["paragraphs"]["talk"] = "A beekeeper gives a talk."
            (self / "edited/captions.json").write_text(json.dumps(document))
            write(self / "reviewed/replaced.mp4", scene(8, 20), rate=10, size=(64, 48))
            self._date("reviewed")
            self._run(*command)
        (self / "edited.json").write_text(json.dumps(Sheet(self / "edited/captions.csv").rows, indent=1))
        self._replace("edited/captions.csv", b"A bird flies past.", b"A swift flies past.")
        self._replace("edited/subtitles/replaced.srt", b"Scene", b"The last scene")
        return ["reviewed", "edited", "edited.json"]

    def datasets(self):
        """Of `asked_served`, in each format, and the clips of a search. One caption is edited, and one file added."""
        for kind in ("files", "parquet", "webdataset"):
            self._run("export", "asked_served", "--out", f"dataset_{kind}", "--format", kind, "--size", "64")
        min((self / "dataset_files").glob("film*.txt")).write_text("A caption that was edited in the dataset.\n")
        (self / "dataset_files/notes.txt").write_text("Mine.\n")
        self._run("search", "harvest", "--by", "words", "--out", "asked_served", "--clips", "hits")
        return ["dataset_files", "dataset_parquet", "dataset_webdataset", "hits"]

    def _edit_every_column(self, sheet):
        film, (replaced,), talk = (
            [row for row in sheet.rows if row["video"] == video] for video in ("film", "replaced", "talk")
        )
        film[0] |= {"caption": "My own words.", "consent": "x"}
        film[1] |= {"start": "2.5", "What colour is it?": "white"}
        film[2] |= {"checked": "x", "Is there a ball?": "no"}
        film[3] |= {"caption": ""}
        film[4] |= {"caption": "The ball starts."}
        film[5] |= {"provenance": "seen by the editor"}
        replaced["caption"] = "Words for the earlier content."
        talk[0]["consent"] = "x"
        sheet.rows.insert(5, film[4] | {"caption": "The ball stops."})
        sheet.rows.append({"video": "film", "start": "6.5", "end": "7.5", "caption": "A bird flies past."})
        sheet.rows.append({"video": "later", "caption": "A row that waits for its video."})
        sheet.save()

    @contextmanager
    def _server(self):
        """A mock that numbers its sentences, says yes to a question about a ball, and red to one about a colour."""

        def answer(_, body):
            prompt = body["messages"][0]["content"][-1]["text"]
            if len(body["messages"][0]["content"]) == 1:  # no frames, so it is asked for a paragraph
                return said(" Then ".join(re.findall(r"Scene \d+ shows a thing\.", prompt)))
            if "ball?" in prompt or "colour" in prompt:
                return said("Yes." if "ball?" in prompt else "Red.")
            sentences.append(f"Scene {len(sentences) + 1} shows a thing.")
            return said(sentences[-1])

        sentences = []
        with chat_server() as server, mock.patch.dict(os.environ, OPENAI_API_KEY=KEY):
            server.answer = answer
            server.flags = ("--set=served.requests=1", *server.flags)
            with mock.patch.dict(os.environ, OPENAI_BASE_URL=server.flags[-1]):
                yield server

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
    target.mkdir(exist_ok=True)
    for part in ("inputs", *sys.argv[3:]):
        names = getattr(Writer(root), part)()
        with tarfile.open(target / f"{part}.tar.xz", "w:xz") as archive:
            for name in names:
                archive.add(root / name, name, filter=anonymous)
    shutil.rmtree(root)
