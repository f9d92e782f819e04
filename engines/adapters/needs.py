"""Which release of an engine a plan names, and what that needs of a machine and a model."""

import platform
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.gpu.devices import Gpu

_RELEASE = r"\d+\.\d+\.\d+(?:\.post\d+)?"
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}
_FIRST_DRIVERS = {(12, 0): 525, (13, 0): 580}


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What some releases of an engine need. A launch is refused for any lack, so state only what is certain."""

    releases: str | None = None
    """Such as ">=0.20,<0.33". None for whatever the adapter starts, unless the plan names another image."""
    image: str | None = None
    """The one of them to suggest. Others are known by the same name, and the same ending to their tag."""
    pip: str | None = None
    """The one of them to suggest, as NAME==RELEASE. Others are known by the same name."""
    cuda: tuple[int, int] | None = None
    """The least that the driver must support. A build for CUDA 12.9 runs on a driver for 12.0."""
    min_capability: tuple[int, int] | None = None
    max_capability: tuple[int, int] | None = None
    processors: tuple[str, ...] = ()
    """Such as "x86_64" and "aarch64". Empty for any."""
    model_types: Collection[str] = ()
    """Values of `model_type` in a model's config.json. Empty for any."""
    compatibility_variable: str | None = None
    """Set to 1, it lets the image run on the `compatible_drivers` too, unless the card is a GeForce."""
    compatible_drivers: tuple[int, ...] = ()
    advice: str = ""
    """A way out besides another release, as a whole sentence."""

    def covers(self, spec: EngineSpec, default_image: str | None) -> bool:
        if self.releases is None:
            return spec.image in (None, default_image)
        release = None
        if spec.in_container and self.image:
            name, release, variant = _image_parts(spec.image or default_image)
            own_name, _, own_variant = _image_parts(self.image)
            if (name, variant) != (own_name, own_variant):
                return False
        elif self.pip:
            release = _pinned_release(self.pip.partition("==")[0], spec.pip)
        return release is not None and release in SpecifierSet(self.releases)

    def lacks(self, gpu: Gpu, *, compatibility: bool = False) -> Iterator[str]:
        """What it needs and this card, its driver or this machine has not. Each completes a sentence about it."""
        if self.cuda and gpu.cuda and gpu.cuda < self.cuda and not (compatibility and self.can_bridge(gpu)):
            branch = f" (R{_FIRST_DRIVERS[self.cuda]} or newer)" if self.cuda in _FIRST_DRIVERS else ""
            yield (
                f"needs an NVIDIA driver for CUDA {_dotted(self.cuda)}{branch}, "
                f"and driver {gpu.driver} supports CUDA {_dotted(gpu.cuda)}"
            )
        if gpu.capability:
            has = f"and the {gpu.name} has {_dotted(gpu.capability)}"
            if self.min_capability and gpu.capability < self.min_capability:
                yield f"needs compute capability {_dotted(self.min_capability)} or more, {has}"
            if self.max_capability and gpu.capability > self.max_capability:
                yield f"has kernels only up to compute capability {_dotted(self.max_capability)}, {has}"
        processor = _PROCESSORS.get(platform.machine().lower(), platform.machine())
        if self.processors and processor not in self.processors:
            yield f"is built only for {' and '.join(self.processors)}, and this machine is {processor}"

    def runs_on(self, gpus: Sequence[Gpu], *, compatibility: bool = False) -> bool:
        return not any(lack for gpu in gpus for lack in self.lacks(gpu, compatibility=compatibility))

    def can_bridge(self, gpu: Gpu) -> bool:
        """Whether NVIDIA's compatibility libraries work with this card and driver."""
        is_consumer_card = re.search("GeForce|TITAN", gpu.name)
        return not is_consumer_card and gpu.driver.partition(".")[0] in map(str, self.compatible_drivers)


def names_release_before(release: tuple[int, ...], package: str, spec: EngineSpec) -> bool:
    """Whether the image's tag or a pin names an older release. If neither tells, it is taken to be recent."""
    name, tagged, _ = _image_parts(spec.image)
    # An image under another name counts its own releases: `serving:0.1.0` may hold the newest engine.
    named = tagged if name.startswith(package) else _pinned_release(package, spec.pip or spec.conda)
    return named is not None and Version(named).release < release


def _image_parts(image: str | None) -> tuple[str, str | None, str]:
    """Its name without the registry, its release if the tag has one, and its variant, such as "-cu129"."""
    name, _, tag = (image or "").partition("@")[0].rpartition("/")[2].partition(":")
    found = re.fullmatch(rf"v?({_RELEASE})(.*)", re.sub("-(x86_64|aarch64|amd64|arm64)", "", tag))
    return (name, found[1], found[2]) if found else (name, None, "")


def _pinned_release(package: str, pins: Sequence[str] | None) -> str | None:
    """From pip's "vllm[audio]==0.35.0" or conda's "vllm 0.35.0 cuda*". A local build, as in "+cpu", is another."""
    pattern = rf"{re.escape(package)}(?:\[.*\])?[ =]+({_RELEASE})(?![\d+]|\.post)"
    matches = (re.match(pattern, pin.strip(), re.IGNORECASE) for pin in pins or ())
    return next((found[1] for found in matches if found), None)


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
