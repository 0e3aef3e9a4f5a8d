"""Sound and subtitle tracks as recorders, editors and downloaders leave them."""

import shutil
import wave

import numpy as np
import pytest
from support.scenes import ffmpeg
from support.videos import write_video

from videoprose.common.errors import VideoError
from videoprose.extract.probe import probe
from videoprose.extract.sound import read_sound
from videoprose.extract.subtitles import read_subtitles

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")

RATE = 16_000


def tone(pitch=300, level=8000):
    return level * np.sin(2 * np.pi * pitch * np.arange(3 * RATE) / RATE)


@pytest.fixture
def recording(tmp_path):
    """From the channels of each sound track, the text of each subtitle track, and flags for ffmpeg."""
    write_video(tmp_path / "picture.mp4")

    def write(sounds=(), texts=(), flags="", name="video.mkv"):
        files = [tmp_path / "picture.mp4"]
        for channels in sounds:
            files.append(tmp_path / f"{len(files)}.wav")
            with wave.open(str(files[-1]), "wb") as file:
                file.setparams((len(channels), 2, RATE, 0, "NONE", ""))
                file.writeframes(np.stack(channels, 1).astype("<i2").tobytes())
        for text in texts:
            files.append(tmp_path / f"{len(files)}.vtt")
            files[-1].write_text("WEBVTT\n\n" + (text if "-->" in text else f"00:01.000 --> 00:02.000\n{text}\n"))
        inputs = [part for file in files for part in ("-i", file)]
        maps = [part for number in range(len(files)) for part in ("-map", number)]
        codecs = ["-c:v", "copy", "-c:a", "alac", "-c:s", "srt" if name.endswith("mkv") else "mov_text"]
        ffmpeg(*inputs, *maps, *codecs, *flags.split(), tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("level", [200, 32_000])
@pytest.mark.parametrize(("gains", "kept"), [([1], 1), ([1, 1], 1), ([1, -1], 1), ([1, -0.6], 0.8), ([0, 1], 0.5)])
def test_no_channel_cancels_another(gains, kept, level, recording):
    samples = read_sound(recording([[gain * tone(level=level) for gain in gains]]), 0, 3)
    assert np.abs(samples).max() == pytest.approx(kept * level, rel=0.03)


def test_other_tracks_follow_the_default_but_no_dub_or_commentary(recording):
    flags = "-disposition:a 0 -disposition:a:1 default -disposition:a:3 comment "
    flags += "-metadata:s:a:0 language=deu -metadata:s:a:1 language=ger -metadata:s:a:2 language=fre"
    video = recording([[tone(pitch)] for pitch in (200, 300, 400, 500)], flags=flags)
    *heard, past_the_last = (read_sound(video, 0, 1, track) for track in range(3))
    assert ([np.abs(np.fft.rfft(each)).argmax() for each in heard], past_the_last) == ([300, 200], None)


def test_sound_with_no_decoder_is_told_apart_from_none(recording):
    video = recording([[tone()]], name="video.mov")
    video.write_bytes(video.read_bytes().replace(b"alac", b"apac"))
    with pytest.raises(VideoError, match="can't decode"):
        read_sound(video, 0, 3)
    assert read_sound(recording(), 0, 3) is None


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-metadata:s:s:0 title=Forced", "second"),
        ("-metadata:s:s:0 title=English_(SIGNS)", "second"),
        ("-metadata:s:s:0 title=non-forced", "first"),
        ("-metadata:s:a language=eng -metadata:s:s:0 language=ger -metadata:s:s:1 language=eng", "second"),
        ("-metadata:s:a language=fra -metadata:s:s:1 language=fre", "second"),
        ("-metadata:s:a language=jpn -metadata:s:s language=eng", None),
        ("-metadata:s:s:0 language=ger -metadata:s:s:1 language=eng", None),
    ],
)
def test_only_the_spoken_words_in_full_stand_for_speech(flags, expected, recording):
    found = read_subtitles(recording([[tone()]], ["first", "second"], flags), 0, 10)
    assert (found and found[0][0][0]) == expected


@pytest.mark.parametrize("name", ["video.mkv", "video.mp4"])
def test_a_line_that_rolls_up_counts_once_and_one_that_is_said_again_twice(name, recording):
    cues = [(0, 0.9, "one"), (0.9, 1, "one"), (1, 2, "one\ntwo"), (2, 3, "one\ntwo\nthree"), (3, 4, "two\nthree\nno")]
    text = "".join(f"00:{start:06.3f} --> 00:{end:06.3f}\n{words}\n\n" for start, end, words in [*cues, (5, 6, "no")])
    video = recording(texts=[text], name=name)
    assert [cue[:2] for cue in read_subtitles(video, 0, 10)[0]] == [
        ("one", 0),
        ("two", 1),
        ("three", 2),
        ("no", 3),
        ("no", 5),
    ]
    assert read_subtitles(video, 2, 3)[0] == [("three", 2, 3)]


@pytest.mark.parametrize(("suffix", "codec"), [("ts", "aac"), ("mpg", "mp2")])
def test_recordings_that_are_joined_end_to_end_keep_their_places(suffix, codec, tmp_path):
    for pitch in (300, 500, 700):
        sources = ("-f", "lavfi", "-i", "testsrc=s=64x48:d=8", "-f", "lavfi", "-i", f"sine={pitch}:d=8")
        part = tmp_path / f"{pitch}.{suffix}"
        ffmpeg(*sources, "-c:v", "mpeg2video", "-c:a", codec, part)
        joined = tmp_path / f"joined.{suffix}"
        with joined.open("ab") as file:
            file.write(part.read_bytes())
    heard = (read_sound(joined, start, start + 1, 0, probe(joined).seekable) for start in (6, 9, 14, 17, 22))
    assert [np.abs(np.fft.rfft(each)).argmax() for each in heard] == [300, 500, 500, 700, 700]
