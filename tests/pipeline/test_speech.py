import json
import re
import shutil

import numpy as np
import pytest
import torch
from support.scenes import add_sound, ffmpeg, scene, spoken, write_frames
from transformers import StoppingCriteriaList

from videoprose.common.hub import model_folder
from videoprose.models.served import PROMPT
from videoprose.models.speech import Transcriber
from videoprose.pipeline.ops import speech as speech_op

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["ffmpeg", "espeak-ng"])), reason="needs ffmpeg and espeak-ng"
)
CAPTION = ("caption", "new", "--config", "pipeline.yaml", "--set", "features.motion=null", "--executor", "local")
SPEECH = ("--speech", "--set", "speech.model=openai/whisper-tiny")
SECOND = 16_000


def speech_of(project):
    return json.loads((project / "captions/captions.json").read_text())["speech"]


@pytest.mark.slow
def test_words_have_their_times_across_parts_and_silence_and_tones_have_none(fresh, server, monkeypatch):
    monkeypatch.setattr(speech_op, "PART_SECONDS", 15)
    sound = np.zeros(30 * SECOND)
    sound[7 * SECOND : 12 * SECOND] = 8000 * np.sin(np.arange(5 * SECOND) * 0.17)
    for start, text in (
        (2, "Good morning, how are you today?"),
        (14, "Thank you very much."),
        (25, "This is the end."),
    ):
        words = spoken(text)
        sound[start * SECOND :][: len(words)] = words
    silent = write_frames(fresh / "new/silent.mp4", scene(1, 30))
    add_sound(silent, sound, fresh / "new/talk.mp4")
    assert fresh.pipeline(*CAPTION, *server.flags, *SPEECH, "--set", "speech.in_prompt=true").status == 0
    cues = speech_of(fresh)["talk"]
    np.testing.assert_allclose([cue["timestamp"][0] for cue in cues], [2, 14, 25], atol=0.5)
    assert re.fullmatch("Good morning.* Thank you very much.* This is the end.", " ".join(cue["text"] for cue in cues))
    assert speech_of(fresh)["silent"] == []
    assert "Thank you" in (fresh / "captions/transcripts/talk.vtt").read_text()
    assert "Thank you" in (fresh / "captions/report.html").read_text()
    assert sum("Thank you" in json.dumps(body) for _, body in server.requests) == 1


@pytest.mark.parametrize(("name", "codec"), [("film.mkv", "ass"), ("film.mp4", "mov_text")])
def test_a_subtitle_track_takes_whispers_place(fresh, server, name, codec, monkeypatch):
    monkeypatch.setattr(Transcriber, "transcribe", None)
    (fresh / "words.srt").write_text("1\n00:00:01,000 --> 00:00:02,500\n<i>Guten</i>\nTag, 1 < 2\n")
    picture = write_frames(fresh / "new/.picture.mp4", scene(1, 4))
    ffmpeg(
        "-i", picture, "-i", fresh / "words.srt", "-c:s", codec, "-metadata:s:s", "language=ger", fresh / "new" / name
    )
    assert fresh.pipeline(*CAPTION, *server.flags, *SPEECH).status == 0
    assert speech_of(fresh) == {"film": [{"text": "Guten Tag, 1 < 2", "timestamp": [1, 2.5]}]}
    assert "ger" in (fresh / "captions/transcripts/film.vtt").read_text()


@pytest.mark.slow
def test_sfg_tells_apart_by_a_third_stream_what_looks_the_same(fresh):
    shutil.rmtree(fresh / "raw_videos")
    (fresh / "captions.csv").write_text("video,split,caption\n")
    picture, topics = write_frames(fresh / "raw_videos/.picture.mp4", scene(1, 2)), ("cooking", "football")
    for number, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2):
        (fresh / "words.srt").write_text(f"1\n00:00:00,00{number} --> 00:00:02,000\nI love {topics[number % 2]}\n")
        ffmpeg("-i", picture, "-i", fresh / "words.srt", "-c:v", "copy", fresh / f"raw_videos/v{number}.mkv")
        fresh.add_caption(f"v{number}", f"A man talks about {topics[number % 2]}.", split)
    stream = ("--set", "features.speech=sentence-transformers/all-MiniLM-L6-v2", "--set", "train.epochs=6")
    result = fresh.pipeline("run", "--to", "captions", *SPEECH, *stream)
    assert result.status == 0, result.err
    assert [said[0]["sentence"] for said in fresh.captions().values()] == [f"A man talks about {x}." for x in topics]
    again = fresh.pipeline("caption", "raw_videos/v7.mkv", "--model", "artifacts/04_train/model", *SPEECH[1:])
    assert again.out == "v7: A man talks about football.\n"


@pytest.mark.parametrize(
    "cue",
    [
        "F/2.8, SS 320.00, ISO 100, EV 0, GPS (8.5417, 47.3769, 19), D 24.26m, H 6.00m",
        "[iso : 100] [shutter : 1/640.0] [fnum : 280] [latitude: 47.376912] [longitude: 8.541702]",
        "$GPRMC,081836,A,4722.61,N,00832.50,E,000.0,360.0,130998,011.3,E*62",
    ],
)
def test_a_drones_telemetry_is_no_speech_and_is_sent_nowhere(fresh, server, cue):
    (fresh / "track.srt").write_text(f"1\n00:00:00,200 --> 00:00:01,200\n{cue}\n")
    ffmpeg("-i", fresh / "raw_videos/v00.mp4", "-i", fresh / "track.srt", "-c:s", "mov_text", fresh / "drone.mp4")
    command = ("caption", "drone.mp4", *CAPTION[2:], *server.flags, *SPEECH, "--set", "speech.in_prompt=true")
    assert (fresh.pipeline(*command).status, speech_of(fresh)) == (0, {"drone": []})
    assert server.requests[0][1]["messages"][0]["content"][-1]["text"] == PROMPT


@pytest.mark.slow
def test_the_microphone_is_found_on_a_second_track_with_its_channels_out_of_phase(fresh, server):
    picture = write_frames(fresh / "new/.picture.mp4", scene(1, 5))
    voice = fresh / "new/.voice.mp4"
    add_sound(picture, np.pad(spoken("Thank you very much."), SECOND), voice)
    tracks = ("-map", "0:v", "-map", "1", "-map", "0:a", "-filter:a:1", "pan=stereo|c0=c0|c1=-1*c0")
    ffmpeg("-i", voice, "-f", "lavfi", "-i", "sine=d=4", *tracks, "-c:a", "aac", fresh / "new/talk.mkv")
    assert fresh.pipeline(*CAPTION, *server.flags, *SPEECH).status == 0
    (cue,) = speech_of(fresh)["talk"]
    assert (cue["text"][:19], cue["timestamp"][0]) == ("Thank you very much", pytest.approx(1, abs=0.4))


@pytest.mark.slow
def test_a_sentence_in_telugu_has_room_for_its_tokens_and_the_longest_utterance_fits_whisper(monkeypatch):
    transcriber = Transcriber(model_folder("openai/whisper-tiny", "speech.model"), "te", torch.device("cpu"))
    (processor, model), allowed = transcriber._whisper, []
    generate, at_once = model.generate, StoppingCriteriaList([lambda tokens, *_, **__: torch.ones(len(tokens)).bool()])

    def one_token(max_new_tokens, **options):
        allowed.append(max_new_tokens)
        return generate(max_new_tokens=max_new_tokens, stopping_criteria=at_once, **options)

    monkeypatch.setattr(model, "generate", one_token)
    for seconds in (3, 16):
        transcriber._words([np.zeros(seconds * SECOND, np.float32)])
    needed = len(processor.tokenizer.tokenize("పిల్లలు తోటలో ఆడుకుంటున్నారు"))
    assert 12 * 3 + 10 < needed <= allowed[0] < allowed[1]
