"""Stands in for the pynvml module: bytes, percent, milliwatts and millijoules. Every call fails outside nvmlInit."""

import time
from dataclasses import dataclass, field
from types import SimpleNamespace

MIB = 2**20


class NVMLError(Exception):
    pass


@dataclass
class Card:
    uuid: str
    used_mib: int = 500
    name: str = "NVIDIA H100 80GB HBM3"
    total_mib: int = 81559
    reserved_mib: int = 480
    """The driver's own, which the first version of the memory call counts as used."""
    next_readings: list[int] = field(default_factory=list)
    """Each session with the library moves `used_mib` on to the next of these."""
    watts: int = 400
    busy_percent: int = 90
    reasons: int = 0
    pids: tuple[int, ...] = ()
    nvlink: bool = True
    unsupported: tuple[str, ...] = ()


class Nvml:
    NVMLError = NVMLError
    nvmlMemory_v2 = 0x02000028
    NVML_CLOCK_SM, NVML_TEMPERATURE_GPU, NVML_P2P_CAPS_INDEX_NVLINK = 1, 0, 2
    NVML_P2P_STATUS_OK, NVML_P2P_STATUS_NOT_SUPPORTED, NVML_P2P_STATUS_UNKNOWN = 0, 5, 6

    def __init__(self, *cards, driver="580.65.06"):
        self.cards = cards
        self.driver = driver
        self.open = False

    def nvmlInit(self):
        if not self.driver:
            raise NVMLError("NVML Shared Library Not Found")
        self.open = True
        for card in self.cards:
            if card.next_readings:
                card.used_mib = card.next_readings.pop(0)

    def nvmlShutdown(self):
        self.open = self._answer(False)

    def nvmlSystemGetDriverVersion(self):
        return self._answer(self.driver)

    def nvmlDeviceGetCount(self):
        return self._answer(len(self.cards))

    def nvmlDeviceGetHandleByIndex(self, index):
        return self._answer(self.cards[index])

    def nvmlDeviceGetUUID(self, card):
        return self._answer(card.uuid)

    def nvmlDeviceGetName(self, card):
        return self._answer(card.name)

    def nvmlDeviceGetMemoryInfo(self, card, version=None):
        used_mib = card.used_mib + (0 if version else card.reserved_mib)
        memory = SimpleNamespace(total=card.total_mib * MIB, used=used_mib * MIB)
        return self._if_supported(card, "memory_v2" if version else "memory", memory)

    def nvmlDeviceGetUtilizationRates(self, card):
        return self._if_supported(card, "utilization", SimpleNamespace(gpu=card.busy_percent, memory=40))

    def nvmlDeviceGetPowerUsage(self, card):
        return self._if_supported(card, "power", card.watts * 1000)

    def nvmlDeviceGetTotalEnergyConsumption(self, card):
        return self._if_supported(card, "energy", round(time.monotonic() * card.watts * 1000))

    def nvmlDeviceGetClockInfo(self, card, clock):
        return self._answer(1980 if clock == self.NVML_CLOCK_SM else 2619)

    def nvmlDeviceGetTemperatureV(self, card, sensor):
        raise NVMLError("Function Not Found")  # as with a binding that is newer than the driver

    def nvmlDeviceGetTemperature(self, card, sensor):
        return self._answer(61)

    def nvmlDeviceGetCurrentClocksEventReasons(self, card):
        return self._if_supported(card, "reasons", card.reasons)

    def nvmlDeviceGetComputeRunningProcesses(self, card):
        return self._if_supported(card, "processes", [SimpleNamespace(pid=pid) for pid in card.pids])

    def nvmlDeviceGetP2PStatus(self, first, second, kind):
        joined = kind != self.NVML_P2P_CAPS_INDEX_NVLINK or (first.nvlink and second.nvlink)
        status = self.NVML_P2P_STATUS_OK if joined else self.NVML_P2P_STATUS_NOT_SUPPORTED
        return self._if_supported(first, "p2p", status)

    def _if_supported(self, card, quantity, value):
        if quantity in card.unsupported:
            raise NVMLError("Not Supported")
        return self._answer(value)

    def _answer(self, value):
        if not self.open:
            raise NVMLError("Uninitialized")
        return value
