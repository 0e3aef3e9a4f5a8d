"""PyTorch's answers are made up here, as it gives them for each kind of machine."""

import warnings

import pytest
import torch

from videoprose.common import devices
from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError


@pytest.fixture
def warned(monkeypatch):
    messages = []
    devices._warn_once.cache_clear()
    monkeypatch.setattr(devices.log, "warning", lambda text, *values: messages.append(text % values))
    return messages


def pretend(monkeypatch, capability=None, complaint=None):
    def is_available():
        if complaint:
            warnings.warn(complaint, stacklevel=1)
        return capability is not None

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"])


@pytest.mark.parametrize(("capability", "device"), [(None, "cpu"), ((7, 5), "cuda"), ((12, 1), "cuda")])
def test_a_usable_card_or_none_needs_no_warning(capability, device, monkeypatch, warned):
    pretend(monkeypatch, capability)
    assert (choose_device("auto").type, warned) == (device, [])


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"capability": (7, 0)}, "compute capability 7.0, and this PyTorch needs 7.5"),
        ({"complaint": "CUDA initialization: The NVIDIA driver on your system is too old"}, "driver on your system"),
    ],
)
def test_an_old_card_or_driver_means_the_cpu_with_one_warning(machine, cause, monkeypatch, warned):
    pretend(monkeypatch, **machine)
    assert choose_device("auto").type == choose_device("auto").type == "cpu"
    assert [cause in message for message in warned] == [True]
    with pytest.raises(UsageError, match=cause):
        choose_device("cuda")


def test_a_containers_limit_counts_as_the_machines_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "CONTAINER_MEMORY_LIMIT", tmp_path / "memory.max")
    whole = devices.Hardware.of("cpu").gigabytes
    for limit, gigabytes in (("max", whole), (2**29, 0.5), (2**60, whole)):
        (tmp_path / "memory.max").write_text(f"{limit}\n")
        assert devices.Hardware.of("cpu").gigabytes == gigabytes


def test_the_speed_is_measured_once():
    assert 0 < devices.measure_gigaflops("cpu") == devices.measure_gigaflops("cpu")
