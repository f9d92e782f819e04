"""How many load processes a step needs."""

import math
import os

# Measured with `make bench`, on a slow virtual machine.
_CPU_S_PER_TOKEN = 12e-6
_CPU_S_PER_REQUEST = 250e-6
_CPU_S_PER_INPUT = 40e-6
_BUSIEST = 0.7  # of a core: any more, and a burst finds no slack


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers_needed(tokens_per_s: float, requests_per_s: float, cores: int, batch: int = 0) -> int:
    busy_cores = tokens_per_s * _CPU_S_PER_TOKEN + requests_per_s * (_CPU_S_PER_REQUEST + batch * _CPU_S_PER_INPUT)
    return max(1, min(math.ceil(busy_cores / _BUSIEST), cores))
