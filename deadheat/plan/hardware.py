"""The `[hardware]` table."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, model_validator

from deadheat.plan.engine import Cores, Gpus
from deadheat.plan.table import Name, Table


class HardwarePlan(Table):
    gpus: Gpus | None = None
    """Indices or UUIDs, within any `CUDA_VISIBLE_DEVICES`. `[]` is the CPU. Default: the first GPU."""
    gpu: Name | None = None
    """A card's name, such as `"H100 SXM"`, for efficiency and fit. Default: the card found.

    Naming one also makes `gpus` default to `[0]`.
    """
    gpu_memory_gib: PositiveFloat | None = None
    """One GPU's memory. Default: the card's, as for the next four."""
    gpu_bandwidth_gb_s: PositiveFloat | None = None
    """Its memory bandwidth."""
    gpu_tflops: PositiveFloat | None = None
    """Its dense 16-bit arithmetic rate."""
    gpu_fp8_tflops: PositiveFloat | None = None
    """Its dense FP8 rate."""
    gpu_int8_tflops: PositiveFloat | None = None
    """Its dense INT8 rate."""
    price_per_gpu_hour: PositiveFloat | None = None
    """One GPU's hourly price. Entrants on unlike cards need their own."""
    price_per_hour: PositiveFloat | None = None
    """The whole machine's hourly price, instead."""
    engine_cpus: Cores = Field(default_factory=list)
    """Cores to pin the engine to."""
    client_cpus: Cores = Field(default_factory=list)
    """Cores to pin the load generator to."""
    load_workers: Annotated[int, Field(ge=1, le=256)] | None = None
    """Processes that send load. Default: as needed."""
    io_uring: bool | None = None
    """With `false`, replies are always read with epoll. Default: `true`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.only_one_of("price_per_gpu_hour", "price_per_hour")
        return self

    @property
    def card_figures(self) -> dict[str, Any]:
        """Those that the plan gives, as a Card names them."""
        return {key.removeprefix("gpu_"): value for key, value in self if key.startswith("gpu_") and value}
