import sys

import pytest

from engines import gpu
from engines.spec import EngineError
from loadgen.errors import InputError
from tests.doubles.nvml import Card, Nvml


@pytest.fixture
def nvml(monkeypatch):
    nvml = Nvml(Card("GPU-aaaa"), Card("GPU-bbbb"))
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monkeypatch.setattr(gpu, "_POLL_S", 0)
    return nvml


def test_gpus_are_found_by_index_or_uuid(nvml):
    second = gpu.Gpu(index=1, uuid="GPU-bbbb", name="NVIDIA H100 80GB HBM3", memory_mib=81559, driver="580.65.06")
    assert gpu.describe(["1", "GPU-bbbb"]) == [second, second]
    assert [each.index for each in gpu.present()] == [0, 1]
    assert gpu.memory_used(["GPU-aaaa"]) == {"GPU-aaaa": 500}
    assert not nvml.open


def test_the_drivers_reserve_counts_as_used_only_if_the_driver_cannot_tell_it_apart(nvml):
    nvml.cards[1].unsupported = ("memory_v2",)
    assert gpu.memory_used(["0", "1"]) == {"0": 500, "1": 500 + nvml.cards[1].reserved_mib}


def test_an_absent_gpu_is_named_beside_those_present(nvml):
    with pytest.raises(InputError, match=r"no GPU 2: this machine has 0 \(NVIDIA H100"):
        gpu.describe(["2"])


def test_without_a_driver_only_asking_for_a_gpu_is_an_error(nvml):
    nvml.driver = None
    assert (gpu.present(), gpu.describe([]), gpu.memory_used([])) == ([], [], {})
    gpu.wait_for_baseline({})
    with pytest.raises(InputError, match=r"Library Not Found.*gpus = \[\]"):
        gpu.describe(["0"])


def test_the_next_engine_waits_for_every_gpu_to_be_freed(nvml):
    baseline = gpu.memory_used(["0", "1"])
    nvml.cards[1].next_readings = [70000, 70000, 510, 1]
    gpu.wait_for_baseline(baseline)
    assert nvml.cards[1].next_readings == [1]


def test_memory_that_is_never_freed_names_the_gpu_and_the_amount(nvml):
    nvml.cards[1].used_mib = 70000
    with pytest.raises(EngineError, match="s, GPU 1 still holds 70000 MiB, against 500 MiB"):
        gpu.wait_for_baseline({"0": 500, "1": 500}, timeout_s=0)
