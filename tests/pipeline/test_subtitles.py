import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def cues(path):
    """As ffmpeg reads them: the times, and the text in its own format, where markup would stand in braces."""
    show = ["ffprobe", "-v", "error", "-of", "json", "-show_entries", "packet=pts_time,duration_time", path]
    packets = json.loads(subprocess.check_output(show))["packets"]
    script = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, "-f", "ass", "-"], encoding="utf-8")
    texts = [line.split(",", 9)[9] for line in script.splitlines() if line.startswith("Dialogue")]
    times = [(float(each["pts_time"]), float(each["pts_time"]) + float(each["duration_time"])) for each in packets]
    return times, texts


@pytest.mark.parametrize(
    ("suffix", "markup"), [("vtt", "<b>Tom</b> &amp; 1 --> 2."), ("srt", "＜b＞Tom＜/b＞ &amp; 1 --＞ 2.")]
)
def test_ffmpeg_reads_back_the_times_and_takes_nothing_for_markup(suffix, markup, tmp_path):
    sentences = ("Ça va,\n\nbien.", "<b>Tom</b> &amp; 1 --> 2.", "3")
    caption = Caption("trip/day.1", duration=8000.5).with_sentences(sentences, ((0, 0.001), (0.001, 0.5), (0.5, 1)))
    CaptionFolder(tmp_path).write([caption])
    times, texts = cues(tmp_path / f"subtitles/trip/day.1.{suffix}")
    assert times == [pytest.approx(span) for span in caption.timestamps]
    assert texts == ["Ça va, bien.", markup, "3"]


def test_caption_writes_subtitles_with_the_times_of_its_json(finished):
    assert finished.pipeline("caption", "raw_videos/v10.mp4", "--model", "artifacts/04_train/model").status == 0
    said = finished.captions()["v10"]
    assert len(said) == 2
    assert 0 < said[0]["timestamp"][1] == said[1]["timestamp"][0] < 2.5
    for suffix in ("vtt", "srt"):
        times, texts = cues(finished / f"captions/subtitles/v10.{suffix}")
        assert times == [pytest.approx(each["timestamp"]) for each in said]
        assert texts == [each["sentence"] for each in said]


def test_cues_follow_the_players_clock_and_speech_gets_a_transcript(tmp_path):
    heard = {"speech": (("Bonjour.", 1.0, 2.5),), "language": "fr"}
    caption = Caption("a", duration=4.0, start=5).with_sentences(
        ("A wall.", "A door."), ((0, 0.25), (0.5, 1)), (0.5, None)
    )
    CaptionFolder(tmp_path).write([replace(caption, **heard), Caption("blank", (), 4.0)])
    assert cues(tmp_path / "subtitles/a.srt")[0] == [(5, 6), (7, 9)]
    assert cues(tmp_path / "transcripts/a.vtt") == ([(1, 2.5)], ["Bonjour."])
    document = json.loads((tmp_path / "captions.json").read_text())
    assert document["speech"] == {"a": [{"text": "Bonjour.", "timestamp": [1, 2.5]}]}
    assert [each.get("confidence", "none") for each in document["results"]["a"]] == [0.5, "none"]
