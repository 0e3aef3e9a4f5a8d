"""The batching that a GPU uses, run on a CPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
from support.backbones import TINY_TIMM, TINY_XCLIP, save_timm, save_xclip
from support.projects import wait_for

from videoprose.common.errors import UserError
from videoprose.extract.backbones import load_backbone
from videoprose.extract.inference import CpuRunner, GpuRunner

CPU = torch.device("cpu")


class Brightness(torch.nn.Module):
    """A backbone that runs out of memory past `room` frames, and waits at `gate`."""

    window = None

    def __init__(self, room=10**6):
        super().__init__()
        self.room, self.sizes, self.gate = room, [], threading.Event()
        self.gate.set()

    def prepare(self, windows):
        return windows.float().mean((2, 3, 4)).flatten()[:, None]

    def forward(self, frames):
        self.gate.wait()
        if len(frames) > self.room:
            raise torch.OutOfMemoryError
        self.sizes.append(len(frames))
        return frames


def grey(values, side=4):
    return np.broadcast_to(np.array(values, np.uint8)[..., None, None, None], (*np.shape(values), side, side, 3))


@pytest.fixture
def backbones(tmp_path):
    return {
        "appearance": load_backbone("appearance", TINY_TIMM, save_timm(tmp_path / "a.safetensors")),
        "motion": load_backbone("motion", TINY_XCLIP, save_xclip(tmp_path / "xclip")),
    }


def test_shared_batches_equal_separate_ones_for_videos_of_any_shape(backbones):
    rng = np.random.default_rng(0)
    requests = [
        (stream, rng.integers(0, 255, (count, window, *shape, 3), np.uint8))
        for count, shape in [(3, (40, 60)), (1, (64, 32)), (5, (48, 48))]
        for stream, window in [("appearance", 1), ("motion", 4)]
    ]
    rows = []
    for runner in (CpuRunner(backbones, 1), GpuRunner(backbones, CPU, torch.float32)):
        with closing(runner):
            rows.append([answer.result() for answer in [runner.submit(*request) for request in requests]])
    for separate, shared in zip(*rows, strict=True):
        np.testing.assert_allclose(separate, shared, atol=5e-3)


def test_frames_are_prepared_on_the_device_that_holds_them(backbones):
    for backbone in backbones.values():
        windows = torch.empty(2, backbone.window.size, 3, 40, 60, dtype=torch.uint8, device="meta")
        assert backbone.prepare(windows).is_meta


def test_what_waited_for_the_device_shares_a_batch():
    backbone = Brightness()
    backbone.gate.clear()
    runner = GpuRunner({"a": backbone}, CPU, torch.float32)
    with ThreadPoolExecutor(20) as callers:
        calls = [callers.submit(runner.submit, "a", grey([[number]], side=2 + number)) for number in range(20)]
        wait_for(lambda: len(runner.batcher._waiting) == 20)
        backbone.gate.set()
        assert [call.result().result().item() for call in calls] == list(range(20))
    assert len(backbone.sizes) <= 2


def test_a_loaded_runner_leaves_other_models_their_threads():
    class Threads(Brightness):
        def forward(self, frames):
            return torch.full((1, 1), torch.get_num_threads())

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with closing(CpuRunner({"a": Threads()}, 3)) as runner:
            assert {runner.submit("a", grey([[0]]).copy()).result().item() for _ in range(9)} == {1}
            assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_batches_shrink_until_they_fit_and_stay_so():
    backbone, values = Brightness(room=10), np.arange(120).reshape(30, 4)
    with closing(GpuRunner({"a": backbone}, CPU, torch.float32)) as runner:
        assert runner.submit("a", grey(values)).result().ravel().tolist() == list(range(120))
        assert (set(backbone.sizes), runner.batcher.capacity < 16) == ({8}, True)


def test_when_one_window_does_not_fit_the_error_says_what_to_do():
    with (
        closing(GpuRunner({"motion": Brightness(room=3)}, CPU, torch.float32)) as runner,
        pytest.raises(UserError, match="too little free memory for the motion backbone"),
    ):
        runner.submit("motion", grey(np.zeros((5, 4)))).result()
