"""A clip has the frames, the colours and the sound of its span, however its video was stored."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from support.footage import read
from support.scenes import ffmpeg
from support.videos import frame_number, write_video

from videoprose.common.box import CropBox
from videoprose.extract.clips import write_clips
from videoprose.extract.probe import probe
from videoprose.extract.thumbnails import read_thumbnails
from videoprose.models.video_scan import scan_video
from videoprose.pipeline.dataset.shapes import Footage, Shape, Size, plan_clips

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
NTSC = Fraction(30000, 1001)
QUICK = ("-preset", "ultrafast", "-threads", 1)
AS_IT_IS = Shape()


def cut(video, *spans, shape=AS_IT_IS, picture=None):
    """Measure and cut as `export` does. Returns the clips' files."""
    info = probe(video)
    scan = scan_video(filter(None, read_thumbnails(video, info, 0, info.duration)), info.duration, info.step)
    picture = picture or CropBox(0, 0, info.width, info.height)
    footage = {f"clip{at}.mp4": Footage(*span, scan.rate_of(span), picture) for at, span in enumerate(spans)}
    clips = [(spec, video.with_name(name)) for name, spec in plan_clips(footage, shape)[0].items()]
    assert [each.warning for each in write_clips(video, info, clips, 1) if each] == [None] * len(spans)
    return [file for _, file in clips]


def numbers(clip):
    return [frame_number(frame) for frame in read(clip)]


def rate_of(clip):
    with av.open(str(clip)) as container:
        return container.streams.video[0].average_rate


def sound_of(clip):
    with av.open(str(clip)) as container:
        frames = list(container.decode(audio=0))
        return frames[0].sample_rate, np.concatenate([frame.to_ndarray() for frame in frames], 1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
@pytest.mark.parametrize("rate", [25, NTSC, Fraction(24000, 1001), 60])
def test_a_dropout_elsewhere_changes_neither_a_clips_frames_nor_its_rate(name, rate, tmp_path):
    video = write_video(tmp_path / name, [*range(70), *range(110, 200)], rate=rate, options={"preset": "ultrafast"})
    before, after = cut(video, (10 / rate, 60 / rate), (120 / rate, 200 / rate))
    assert (numbers(before), numbers(after)) == (list(range(10, 60)), list(range(120, 200)))
    assert rate_of(before) == rate_of(after) == rate


def test_a_dropout_inside_a_span_holds_the_picture_so_that_the_rest_keeps_its_time(tmp_path):
    (clip,) = cut(write_video(tmp_path / "a.mp4", [*range(20), *range(25, 60)]), (0.5, 1))
    assert numbers(clip) == [*range(15, 20), *[19] * 5, *range(25, 30)]


def test_a_span_that_starts_between_frames_repeats_and_skips_none(tmp_path):
    video = write_video(tmp_path / "a.mkv", range(60), rate=NTSC)
    for clip in cut(video, *((start / NTSC, (start + 30) / NTSC) for start in (10.49, 10.5, 10.51))):
        assert np.diff(numbers(clip)).tolist() == [1] * 29


def test_a_clip_far_into_a_video_is_found_by_seeking(tmp_path):
    video = write_video(tmp_path / "a.mp4", range(250), rate=5)
    assert [numbers(clip) for clip in cut(video, (1, 2), (45, 46))] == [[*range(5, 10)], [*range(225, 230)]]


@pytest.mark.parametrize(
    ("rate", "expected"), [(15, [31, 33, 35]), (60, [30, 30, 31, 31, 32, 32, 33, 33, 34, 34, 35, 35])]
)
def test_another_rate_takes_frames_evenly_and_none_from_past_the_end(rate, expected, tmp_path):
    (clip,) = cut(write_video(tmp_path / "a.mkv"), (1, 1.2), shape=Shape(rate=Fraction(rate)))
    assert numbers(clip) == expected


@pytest.mark.parametrize("stored", [{"turns": 1}, {"turns": 2}, {"turns": 3, "mirrored": True}, {"pixel_aspect": 2}])
def test_a_crop_is_of_the_upright_picture(stored, tmp_path):
    video = write_video(tmp_path / "a.mp4", [15], **stored)
    width = probe(video).width
    (clip,) = cut(video, (0, 1 / 30), picture=CropBox(0, 0, width // 2, 20))  # the four white boxes, at the top left
    assert (read(clip)[0].shape, read(clip)[0][:, :-2].min() > 220) == ((20, width // 2, 3), True)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "coding"),
    [
        ("a.ts", ("-c:v", "mpeg2video", "-q:v", 2)),
        ("a.mp4", ("-c:v", "libx264", "-crf", 10)),
        ("a.mov", ("-c:v", "prores_ks", "-profile:v", 0)),
    ],
)
@pytest.mark.parametrize("first_field", ["tff", "bff"])
def test_interlaced_video_is_exported_without_combs(name, coding, first_field, tmp_path):
    bar = "color=black:s=160x128:r=50:d=0.6[a];color=white:s=24x128:r=50[b];[a][b]overlay=x=t*200:shortest=1"
    ffmpeg("-f", "lavfi", "-i", f"{bar},interlace={first_field}:0", "-flags", "+ildct+ilme", *coding, tmp_path / name)

    def combing(video):
        return np.abs(np.diff(np.array(read(video), int), axis=1)).mean()

    (clip,) = cut(tmp_path / name, (0, 0.6))
    assert (combing(tmp_path / name) > 8, combing(clip) < 1, len(read(clip))) == (True, True, 15)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("size", "matrix", "stored"),
    [
        ("1280x720", "bt709", "yuv420p"),
        ("720x1280", "bt709", "yuv422p10le"),
        ("640x480", "bt601", "yuv420p"),
        ("640x480", "bt601", "yuvj420p"),
    ],
)
@pytest.mark.parametrize("wanted", [None, 120, Size(160, 96)])
def test_untagged_video_keeps_the_colours_that_a_player_gives_it(size, matrix, stored, wanted, tmp_path):
    red = f"color=0xD02020:s={size}:r=10:d=0.2,format=rgb24,scale=out_color_matrix={matrix},format={stored}"
    ffmpeg("-f", "lavfi", "-i", f"{red},setparams=colorspace=unknown", *QUICK, tmp_path / "a.mp4")
    (clip,) = cut(tmp_path / "a.mp4", (0, 0.2), shape=Shape(size=wanted))
    assert np.abs(read(clip)[0][40, 40] - np.array([208, 32, 32])).max() <= 4


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels"),
    [
        ("a.mkv", "pcm_s16le", 48_000, 2),
        ("a.mp4", "aac", 44_100, 1),
        ("a.ts", "ac3", 48_000, 6),
        ("a.mkv", "libopus", 48_000, 2),
        ("a.avi", "pcm_s16le", 22_050, 2),
        ("a.mov", "pcm_s24le", 96_000, 4),
    ],
)
def test_sound_keeps_its_rate_and_each_of_its_channels(name, codec, rate, channels, tmp_path):
    pitches = [300, 500, 700, 60, 900, 1100][:channels] if channels == 6 else [300, 500, 700, 900][:channels]
    tones = "|".join(f"0.3*sin(2*PI*{pitch}*t)" for pitch in pitches)
    sources = ("-f", "lavfi", "-i", "testsrc=s=64x48:d=2", "-f", "lavfi", "-i", f"aevalsrc={tones}:s={rate}:d=2")
    ffmpeg(*sources, "-c:v", "libx264", *QUICK, "-c:a", codec, tmp_path / name)
    found_rate, samples = sound_of(*cut(tmp_path / name, (0.4, 1.4)))
    assert (found_rate, np.abs(np.fft.rfft(samples[:, :rate])).argmax(1).tolist()) == (rate, pitches)
    assert samples.shape[1] == pytest.approx(rate, abs=1024)


@needs_ffmpeg
@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "pcm_s16le"), ("a.mkv", "flac"), ("a.ts", "mp2")])
@pytest.mark.parametrize("gap", [0, 0.03, 0.08, 0.5])
def test_sound_stays_in_sync_after_a_gap(name, codec, gap, tmp_path):
    beep = "aevalsrc='0.6*sin(2*PI*1000*t)*between(t,1.6,1.8)':s=48000:d=2"
    whole, video = tmp_path / f"whole{name}", tmp_path / name
    sources = ("-f", "lavfi", "-i", "testsrc=s=64x48:d=2", "-f", "lavfi", "-i", f"{beep},asetnsamples=960")
    ffmpeg(*sources, "-c:v", "libx264", *QUICK, "-c:a", codec, "-frame_size", 1152, whole)
    lose_packets = f"noise=drop=between((pts-startpts)*tb\\,0.5\\,{0.5 + gap})*gt({gap}\\,0)"
    ffmpeg("-i", whole, "-c", "copy", "-bsf:a", lose_packets, "-pes_payload_size", 0, video)
    rate, (samples,) = sound_of(*cut(video, (0.2, 2)))
    assert (np.abs(samples) > 0.2).argmax() / rate == pytest.approx(1.4, abs=0.025)


def test_jitter_in_the_times_of_sound_leaves_no_holes(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        picture = container.add_stream("mpeg4", 25, width=64, height=48)
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        for number in range(25):
            frame = av.AudioFrame.from_ndarray(np.full((1, 320), 16_000, np.int16), "s16", "mono")
            frame.sample_rate, frame.pts = 8000, 320 * number + 200 * (number % 3 == 1)
            container.mux([*picture.encode(av.VideoFrame(64, 48)), *sound.encode(frame)])
        container.mux([*picture.encode(), *sound.encode()])
    assert sound_of(*cut(tmp_path / "a.mkv", (0, 1)))[1][0, 1000:7000].min() > 0.3
