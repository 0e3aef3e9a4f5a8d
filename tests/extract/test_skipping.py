"""Leaving H.264 packets undecoded changes no pixel."""

from dataclasses import replace

import av
import numpy as np
import pytest
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from hypothesis import given
from hypothesis import strategies as st
from support.videos import write_video

from videoprose.extract import h264
from videoprose.extract.container import Damage
from videoprose.extract.decoders import pyav_frames
from videoprose.extract.probe import probe

PYRAMID = {"x264-params": "bframes=5:b-adapt=0:b-pyramid=normal:ref=4"}
FILES = {
    "pyramid.mp4": {"options": PYRAMID},
    "pyramid.mkv": {"options": PYRAMID},
    "no_b_frames.mp4": {"options": {"bf": "0"}},
    "open_gop.mp4": {"options": {"x264-params": "open-gop=1:b-adapt=0"}},
    "repeated_headers.mp4": {"options": {"x264-params": "repeat-headers=1:b-adapt=0"}},
    "trimmed.mp4": {"options": PYRAMID, "first_tick": -20},
    "variable_rate.mp4": {"options": PYRAMID, "numbers": [*range(20), 30, 40, 50, *range(57, 80)]},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skipping")
    paths = [write_video(folder / name, **{"numbers": range(80)} | options) for name, options in FILES.items()]
    return {path.name: (path, probe(path)) for path in paths}


def assert_same_pixels(path, info, times):
    assert info.skippable is not None
    skipping, plain = (
        list(pyav_frames(path, each, times, 96, Damage())) for each in (info, replace(info, skippable=None))
    )
    assert np.array_equal(skipping, plain)


@pytest.mark.parametrize("name", FILES)
@given(times=st.lists(st.floats(0, 3), min_size=1, max_size=6), held=st.sampled_from([4, 7, 2000]))
def test_at_any_times_and_wherever_memory_cuts_a_run(videos, name, times, held):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(h264, "MOST_PACKETS_HELD", held)
        assert_same_pixels(*videos[name], sorted(times))


def test_parameters_that_change_beside_an_unwanted_packet_still_reach_the_decoder(tmp_path):
    parts = [
        write_video(tmp_path / f"{coder}.mp4", range(45), options={"coder": coder}) for coder in ("cabac", "cavlc")
    ]
    with av.open(tmp_path / "joined.mp4", "w") as joined:
        for number, part in enumerate(parts):
            with av.open(part) as source:
                track = source.streams.video[0]
                stream = joined.streams.video[0] if number else joined.add_stream_from_template(track)
                for packet in Damage().packets(source, track):
                    if number and packet.pts == 0:
                        kind = packet_sidedata_type_from_literal("new_extradata")
                        parameters = PacketSideData(kind, track.codec_context.extradata_size)
                        parameters.update(track.codec_context.extradata)
                        packet.set_sidedata(parameters)
                    packet.pts, packet.dts = (stamp + number * track.duration for stamp in (packet.pts, packet.dts))
                    packet.stream = stream
                    joined.mux(packet)
    assert_same_pixels(tmp_path / "joined.mp4", probe(tmp_path / "joined.mp4"), [0.2, 2.7])


def test_on_real_videos(real_data):
    for path in [*(real_data / "videos").glob("*.mp4"), *sorted((real_data / "msrvtt/raw_videos").iterdir())[:5]]:
        info = probe(path)
        assert_same_pixels(path, info, np.arange(0.5, info.duration, 2.3).tolist())


def test_sparse_sampling_decodes_few_packets(videos):
    with av.open(videos["pyramid.mp4"][0]) as container:
        stream = container.streams.video[0]
        packets = list(Damage().packets(container, stream))
        assert len(list(h264.needed_packets(packets, [1.2 / stream.time_base]))) < len(packets) / 5


@pytest.mark.parametrize("name", ["a.avi", "a.ts"])
def test_containers_whose_packets_lack_true_times_or_lengths_are_decoded_whole(name, tmp_path):
    assert probe(write_video(tmp_path / name)).skippable is None
