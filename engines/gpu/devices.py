"""The GPUs, as NVML sees them."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import psutil

from deadheat.engines.common.spec import EngineError
from deadheat.loadgen.common.errors import InputError

_MIB = 2**20
_SLACK_MIB = 256  # A display or the driver moves the reading by this much; no model is so small.
_POLL_S = 0.5
_BUSY_SHARE = 0.25  # More than a desktop takes.


class Gpu(msgspec.Struct, frozen=True, kw_only=True):
    """A card, or a MIG slice of one."""

    index: int
    uuid: str
    name: str
    memory_mib: int | None
    """The machine's own, if the card shares it. None if NVML will not say."""
    driver: str
    cuda: tuple[int, int] | None = None
    """The newest CUDA that the driver supports."""
    capability: tuple[int, int] | None = None
    used_mib: int | None = None
    """By others, when the card was looked at."""
    has_desktop: bool = False

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")

    @property
    def id(self) -> str:
        """What to call it in `gpus`. The slices of a card share its index."""
        return self.uuid if self.is_slice else str(self.index)

    @property
    def lacks_bfloat16(self) -> bool:
        return self.capability is not None and self.capability < (8, 0)

    @property
    def is_busy(self) -> bool:
        return bool(self.used_mib and self.memory_mib and self.used_mib > _BUSY_SHARE * self.memory_mib)

    def __str__(self) -> str:
        return f"GPU {self.id} ({self.name})"


def present() -> list[Gpu]:
    """All the GPUs that work, whoever they are meant for. `visible` says which are ours."""
    try:
        with _nvml() as nvml:
            return list(_Survey(nvml).handles)
    except InputError:
        return []


def any_installed() -> bool:
    """Whether there is a card, working or not. A race must not move to the CPU because its card has failed."""
    try:
        with _nvml() as nvml:
            return bool(nvml.nvmlDeviceGetCount())
    except InputError:
        return False


def visible(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Those that an inherited CUDA_VISIBLE_DEVICES leaves us, in its order, read as CUDA reads it."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None and gpus and in_slurm_job():
        raise InputError(
            "This Slurm job was given no GPU, so those of this machine may be someone else's. Ask for one with "
            "--gres=gpu:1, or race on the CPU with `gpus = []` under [hardware]. If they are yours, list them in "
            "CUDA_VISIBLE_DEVICES."
        )
    if listed is None or not gpus:
        return list(gpus)
    entries, found = [entry.strip() for entry in listed.split(",")], list[Gpu]()
    for entry in entries:
        by_uuid = [gpu for gpu in gpus if entry.startswith(("GPU-", "MIG-")) and gpu.uuid.startswith(entry)]
        by_index = [gpu for gpu in gpus if entry == str(gpu.index)][:1]
        if len(matches := by_uuid or by_index) != 1:
            break  # CUDA ignores all that follows an entry that it does not know.
        found += matches
    if not found and entries[0] not in ("", "-1", "NoDevFiles"):
        raise InputError(
            f"CUDA_VISIBLE_DEVICES is {listed!r}, which names no usable GPU: this machine has {_listed(gpus)}. "
            "Correct it, or unset it."
        )
    is_numbered = entries[0].isdigit() and set(found) != set(gpus)
    are_unlike = len({gpu.name for gpu in gpus if not gpu.is_slice}) > 1
    if is_numbered and are_unlike and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        raise InputError(
            f"CUDA_VISIBLE_DEVICES is {listed!r}, but CUDA numbers unlike cards by speed, and nvidia-smi by slot: "
            f"{_listed(gpus)}. If you mean those numbers, set CUDA_DEVICE_ORDER=PCI_BUS_ID. Otherwise list UUIDs."
        )
    return list(dict.fromkeys(found))


def in_slurm_job() -> bool:
    return "SLURM_JOB_ID" in os.environ


def describe(gpus: Sequence[str]) -> list[Gpu]:
    """The GPUs with these indices or UUIDs."""
    if not gpus:
        return []
    with _nvml() as nvml:
        return list(map(_Survey(nvml).pick, gpus))


def memory_used(gpus: Sequence[str]) -> dict[str, int]:
    """The MiB in use, under the names that the GPUs were given by. One that does not say is left out."""
    found = zip(gpus, describe(gpus), strict=True)
    return {name: gpu.used_mib for name, gpu in found if gpu.used_mib is not None}


def wait_while_busy(gpus: Sequence[str], timeout_s: float) -> None:
    """The driver takes a while to free what a dead engine held."""
    deadline = time.monotonic() + timeout_s
    while any(gpu.is_busy for gpu in describe(gpus)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def memory_info(nvml: Any, handle: Any) -> Any:
    """`total` and `used` in bytes, as nvidia-smi gives them. NVML's older call counts the driver's reserve as used."""
    try:
        return nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2)
    except nvml.NVMLError:
        return nvml.nvmlDeviceGetMemoryInfo(handle)


def wait_for_baseline(baseline: dict[str, int], timeout_s: float = 120) -> None:
    """Wait until the last engine's memory is free. Whoever holds it may be a stranger, and is left alone."""
    deadline = time.monotonic() + timeout_s
    while held := [
        f"GPU {gpu} still holds {used} MiB, against {baseline[gpu]} MiB before the race"
        for gpu, used in memory_used(list(baseline)).items()
        if used > baseline[gpu] + _SLACK_MIB
    ]:
        if time.monotonic() >= deadline:
            raise EngineError(
                f"After {timeout_s:g} s, {'; '.join(held)}. An engine started now would have less memory "
                "than its rivals. See who holds it with nvidia-smi, then go on with --resume."
            )
        time.sleep(_POLL_S)


@contextmanager
def opened(gpus: Sequence[str]) -> Iterator[tuple[Any, list[Any]]]:
    """The library, and its handle for each of these GPUs."""
    with _nvml() as nvml:
        survey = _Survey(nvml)
        yield nvml, [survey.handles[survey.pick(gpu)] for gpu in gpus]


@contextmanager
def _nvml() -> Iterator[Any]:
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            yield pynvml
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise InputError(
            f"No NVIDIA GPU can be used here ({error}). Check the driver with nvidia-smi, "
            "or race on the CPU with `gpus = []` under [hardware]."
        ) from None


class _Survey:
    """Each card is read by itself, and each fact about it, so that one failure hides nothing else."""

    def __init__(self, nvml: Any) -> None:
        self._nvml = nvml
        self.handles: dict[Gpu, Any] = {}
        self._unusable: dict[str, str] = {}
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                self._add(index, nvml.nvmlDeviceGetHandleByIndex(index))
            except nvml.NVMLError as error:
                self._unusable[str(index)] = (
                    f"GPU {index} does not answer ({error}). Check it with nvidia-smi, "
                    "or change `gpus` under [hardware]."
                )

    def pick(self, wanted: str) -> Gpu:
        for gpu in self.handles:
            if wanted in (gpu.id, gpu.uuid):
                return gpu
        absent = f"There is no GPU {wanted}: this machine has {_listed(list(self.handles))}."
        raise InputError(self._unusable.get(wanted, f"{absent} Change `gpus` under [hardware]."))

    def _add(self, index: int, card: Any) -> None:
        nvml = self._nvml
        mig_now, _ = self._ask(nvml.nvmlDeviceGetMigMode, card) or (False, False)
        if not mig_now:
            self.handles[self._read(index, card, card)] = card
            return
        places = range(self._ask(nvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0)
        handles = (self._ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, card, place) for place in places)
        slices = {self._read(index, card, handle): handle for handle in handles if handle}
        self.handles |= slices
        way_out = f"Put one of its slices in `gpus`: {_listed(list(slices))}." if slices else "No slice of it is here."
        self._unusable[str(index)] = self._unusable[nvml.nvmlDeviceGetUUID(card)] = (
            f"GPU {index} is split by MIG, so no engine can have all of it. {way_out} "
            f"To race on the whole card, turn MIG off with `nvidia-smi -i {index} -mig 0`."
        )

    def _read(self, index: int, card: Any, handle: Any) -> Gpu:
        """`handle` is the card's, or that of a slice of it."""
        nvml = self._nvml
        total_mib, used_mib = self._memory_mib(handle)
        cuda = self._ask(nvml.nvmlSystemGetCudaDriverVersion)
        return Gpu(
            index=index,
            uuid=nvml.nvmlDeviceGetUUID(handle),
            name=self._ask(nvml.nvmlDeviceGetName, handle) or "unnamed GPU",
            memory_mib=total_mib,
            driver=self._ask(nvml.nvmlSystemGetDriverVersion) or "unknown",
            cuda=(cuda // 1000, cuda % 1000 // 10) if cuda else None,
            capability=self._ask(nvml.nvmlDeviceGetCudaComputeCapability, card),
            used_mib=used_mib,
            has_desktop=bool(self._ask(nvml.nvmlDeviceGetGraphicsRunningProcesses, handle)),
        )

    def _memory_mib(self, handle: Any) -> tuple[int | None, int | None]:
        try:
            memory = memory_info(self._nvml, handle)
        except self._nvml.NVMLError_NotSupported:  # It has none of its own, as on a GB10.
            return psutil.virtual_memory().total // _MIB, None
        except self._nvml.NVMLError_GpuIsLost:
            raise
        except self._nvml.NVMLError:
            return None, None
        return memory.total // _MIB, memory.used // _MIB

    def _ask(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except self._nvml.NVMLError:
            return None


def _listed(gpus: Sequence[Gpu]) -> str:
    return ", ".join(f"{gpu.id} ({gpu.name})" for gpu in gpus) or "none"
