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
from videoprose.extract import inference
from videoprose.extract.backbones import load_backbone
from videoprose.extract.inference import SeparateBatches, SharedBatches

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
    for maker in (SeparateBatches(backbones, 1), SharedBatches(backbones, CPU, torch.float32)):
        with closing(maker):
            rows.append([answer.result() for answer in [maker.submit(*request) for request in requests]])
    for separate, shared in zip(*rows, strict=True):
        np.testing.assert_allclose(separate, shared, atol=5e-3)


def test_frames_are_prepared_on_the_device_that_holds_them(backbones):
    for backbone in backbones.values():
        windows = torch.empty(2, backbone.window.size, 3, 40, 60, dtype=torch.uint8, device="meta")
        assert backbone.prepare(windows).is_meta


def test_callers_wait_at_a_full_queue_and_what_waited_shares_a_batch(monkeypatch):
    monkeypatch.setattr(inference, "GPU_REQUESTS_WAITING", 6)
    monkeypatch.setattr(inference, "GPU_LANES", 1)
    backbone = Brightness()
    backbone.gate.clear()
    with closing(SharedBatches({"a": backbone}, CPU, torch.float32)) as maker, ThreadPoolExecutor(20) as callers:
        first = maker.submit("a", grey([[99]]))
        wait_for(maker._waiting.empty)
        calls = [callers.submit(maker.submit, "a", grey([[number]], side=2 + number)) for number in range(20)]
        wait_for(maker._waiting.full)
        accepted = sum(call.done() for call in calls)
        backbone.gate.set()
        assert [call.result().result().item() for call in calls] == list(range(20))
    assert first.result().item() == 99
    assert accepted <= 12  # the queue, and at most as many again that the lane took with the first
    assert max(backbone.sizes) >= 6


def test_batches_shrink_until_they_fit_and_stay_so():
    backbone, values = Brightness(room=10), np.arange(120).reshape(30, 4)
    with closing(SharedBatches({"a": backbone}, CPU, torch.float32)) as maker:
        assert maker.submit("a", grey(values)).result().ravel().tolist() == list(range(120))
        assert 4 <= maker.frames_per_batch <= 10


def test_when_one_window_does_not_fit_the_error_says_what_to_do():
    with (
        closing(SharedBatches({"motion": Brightness(room=3)}, CPU, torch.float32)) as maker,
        pytest.raises(UserError, match="too little free memory for the motion backbone"),
    ):
        maker.submit("motion", grey(np.zeros((5, 4)))).result()


def test_memory_that_the_other_lane_holds_shrinks_nothing():
    class OneAtATime(Brightness):
        in_use, collided = threading.Lock(), threading.Event()

        def forward(self, frames):
            if not self.in_use.acquire(blocking=False):
                self.collided.set()
                raise torch.OutOfMemoryError
            self.collided.wait()
            self.in_use.release()
            return frames

    with closing(SharedBatches({"a": OneAtATime()}, CPU, torch.float32)) as maker:
        first = maker.submit("a", grey([[1]]))
        wait_for(OneAtATime.in_use.locked)
        assert [answer.result().item() for answer in (maker.submit("a", grey([[2]])), first)] == [2, 1]
        assert maker.frames_per_batch == inference.GPU_FRAMES_PER_BATCH
