"""Common cards and their peaks.

The figures are NVIDIA's, all at second hand, with any sparse rates halved:

- B200, H200 SXM, H100 SXM and PCIe, A100, L40S: github.com/stas00/ml-engineering, compute/accelerator/README.md
- H100 NVL, A100 PCIe: NVIDIA's product page and datasheet, as quoted in public repositories
- A100 SXM: glennklockwood.com/garden/processors/A100
- H200 NVL: morphllm.com/nvidia-h200 and aiwiki.ai/wiki/nvidia_h200
- L40, L4, A10, T4: github.com/Lightning-AI/pytorch-lightning, fabric/utilities/throughput.py
- L40: hmc-tech.com/gpus/nvidia-b200-vs-nvidia-l40
- L4: inferenceengineering.tech/cheat-sheets/hardware
- A10, A10G: baseten.co/blog/nvidia-a10-vs-a10g-for-ml-model-inference
- T4: sysrqmts.com/it/gpus/compare/nvidia-tesla-t10-processor-vs-nvidia-tesla-t4
- A40: github.com/astroC86/gpu-datasheet
- RTX PRO 6000, RTX 6000 Ada: yottalabs.ai/post/which-nvidia-rtx-6000-gpu-is-right-for-you-in-2026
- RTX A6000: llmperf.net/categories/gpu/Nvidia-A6000-GPUs
- RTX 5090: spheron.network/blog/nvidia-rtx-5090-specs
- RTX 4090: waredb.com/processor/nvidia-geforce-rtx-4090
- RTX 3090: cuttingedgegamer.com/2022/12
"""

import re

import msgspec

from deadheat.engines.model.precision import Precision


class Card(msgspec.Struct, frozen=True):
    """One GPU. Rates are dense: NVIDIA's headline figures assume sparse weights, and are twice these."""

    name: str
    memory_gib: float | None = None
    bandwidth_gb_s: float | None = None
    tflops: float | None = None
    """In float16 or bfloat16."""
    fp8_tflops: float | None = None
    int8_tflops: float | None = None

    def peak_flops(self, precision: Precision) -> float | None:
        """None for float32, which runs at one of two very different rates as the engine chooses."""
        tflops = {"16-bit": self.tflops, "fp8": self.fp8_tflops, "int8": self.int8_tflops}.get(precision)
        return tflops and tflops * 1e12


# Each with its other names: NVML's first. Before Ada, FP8 weights are widened and run at the 16-bit rate.
# On a data centre's GDDR cards ECC is on by default, and takes a sixteenth of the memory.
_CARDS = {
    Card("B200", 180, 8000, 2250, 4500, 4500): (),
    Card("H200 SXM", 141, 4800, 989, 1979, 1979): ("H200",),
    Card("H200 NVL", 141, 4800, 835, 1671): (),
    Card("H100 SXM", 80, 3350, 989, 1979, 1979): ("H100 80GB HBM3", "H100 SXM5", "H100 SXM5 80GB"),
    Card("H100 NVL", 94, 3900, 835, 1671, 1671): (),
    Card("H100 PCIe", 80, 2000, 756, 1513, 1513): ("H100 PCIe 80GB",),
    Card("A100 SXM 80GB", 80, 2039, 312, 312, 624): ("A100-SXM4-80GB",),
    Card("A100 SXM 40GB", 40, 1555, 312, 312, 624): ("A100-SXM4-40GB",),
    Card("A100 PCIe 80GB", 80, 1935, 312, 312, 624): (),
    Card("A100 PCIe 40GB", 40, 1555, 312, 312, 624): (),
    Card("L40S", 45, 864, 362, 733, 733): (),
    Card("L40", 45, 864, 181, 362, 362): (),
    Card("L4", 22.5, 300, 121, 242, 242): (),
    Card("A40", 45, 696, 150, 150, 299): (),
    Card("A10", 22.5, 600, 125, 125, 250): (),
    Card("A10G", 22.5, 600): (),  # Not an A10: its tensor cores are slower.
    Card("T4", 15, 320, 65, 65, 130): (),
    Card("RTX PRO 6000 Workstation", 96, 1792): ("RTX PRO 6000 Blackwell Workstation Edition",),
    Card("RTX 6000 Ada", 48, 960): ("RTX 6000 Ada Generation",),
    Card("RTX A6000", 48, 768, 155, 155, 310): ("A6000",),
    Card("RTX 5090", 32, 1792): (),
    Card("RTX 4090", 24, 1008, 165, 330, 661): (),  # Summing in float32, as engines do.
    Card("RTX 3090", 24, 936): (),
}


def find_card(name: str) -> Card | None:
    """Every word must match, in any order: "H100" is three cards, and a MIG slice is none of them."""
    wanted = _words(name)
    return next((card for card, others in _CARDS.items() if wanted in map(_words, (card.name, *others))), None)


def is_kind(name: str, wanted: str) -> bool:
    """Whether two names can be of one card, when either may be the shorter: "H100", "H100 SXM", or NVML's."""
    ours, theirs, card = _words(name), _words(wanted), find_card(name)
    return ours <= theirs or theirs <= ours or (card is not None and card == find_card(wanted))


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower().replace(" gb", "gb"))) - {"nvidia", "tesla", "geforce"}
