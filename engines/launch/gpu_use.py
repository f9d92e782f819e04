"""Whether a container that was given GPUs has them. Podman and Apptainer start one without, and say nothing."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.gpu.devices import memory_used, opened
from deadheat.loadgen.common.errors import InputError

_LEAST_MIB = 64  # Less than CUDA itself takes, before any model.
_NEXT_STEPS = {
    "apptainer": "`apptainer exec --nv IMAGE nvidia-smi` lists the GPUs",
    "docker": "`nvidia-smi` lists the GPUs in a container started with the flags that --dry-run prints",
}


class _Holders(NamedTuple):
    used_mib: dict[str, int]
    pids: set[int]


class GpuUse:
    """Make it just before the engine starts."""

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        self._gpus = spec.gpus if spec.runtime in _NEXT_STEPS else ()
        self._before = self._holders()

    def check(self, log_path: Path) -> list[str]:
        """For an engine that has generated. Raises if it is on none of its GPUs, and warns if that cannot be told."""
        if not self._gpus:
            return []
        before, now = self._before, self._holders()
        # Either sign will do: NVML lists no processes in some containers, and no memory on some cards.
        taken_mib = [used - before.used_mib[gpu] for gpu, used in now.used_mib.items() if gpu in before.used_mib]
        if now.pids - before.pids or any(taken >= _LEAST_MIB for taken in taken_mib):
            return []
        if len(taken_mib) < len(self._gpus):
            return ["Whether it really runs on its GPUs was not checked, since NVML does not say who uses them."]
        raise EngineError(
            f"The engine was given GPU {' and '.join(self._gpus)}, and answers without using any, so its figures "
            f"would be the CPU's. Check that the image is a build for CUDA, and that {_NEXT_STEPS[self._spec.runtime]}"
            f". To race on the CPU, set `gpus = []`.\nThe whole log is in {log_path}"
        )

    def _holders(self) -> _Holders:
        used_mib: dict[str, int] = {}
        pids: set[int] = set()
        if self._gpus:
            with suppress(InputError), opened(self._gpus) as (nvml, handles):
                used_mib = memory_used(self._gpus)
                pids = {each.pid for handle in handles for each in nvml.nvmlDeviceGetComputeRunningProcesses(handle)}
        return _Holders(used_mib, pids)
