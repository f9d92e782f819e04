"""How each engine of a drafted plan is started: in the first way that passes the checks of a dry run."""

import shutil
from typing import Any, NamedTuple

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.launch.lifecycle import check_machine
from deadheat.engines.launch.preview import preview
from deadheat.loadgen.common.errors import InputError
from deadheat.plan.flags import plan_from_tables
from deadheat.prepare.entrants import PreparedEntrant
from deadheat.prepare.prepared_race import PreparedRace


class _Way(NamedTuple):
    table: dict[str, Any]
    words: str


def choose_runtimes(tables: dict[str, Any], adapters: dict[str, Adapter]) -> tuple[PreparedRace, list[str]]:
    """Fills in the engines' tables. Returns the trial in which every way was an entrant, and a sentence for each."""
    on_gpu = bool(tables["hardware"]["gpus"])
    ways = {name: _ways(name, adapter, on_gpu) for name, adapter in adapters.items()}
    entrants = {f"{name} {at}": way.table | {"adapter": name} for name in ways for at, way in enumerate(ways[name])}
    trial = PreparedRace(plan_from_tables(tables | {"engines": entrants}), bare=False, offline_ok=True)
    prepared = {entrant.spec.id: entrant for entrant in trial.entrants}
    sentences = []
    for name, own in ways.items():
        faults: list[list[str]] = []
        for at in range(len(own)):  # One at a time, since a check may have to ask a package index.
            faults.append(_faults(prepared[f"{name} {at}"]))
            if not faults[-1]:
                break
        # If none passes, the checks before the race name the faults of the nearest, and the ways out.
        best = faults.index(min(faults, key=len))
        tables["engines"][name] = own[best].table
        passed_over = dict.fromkeys(found[0].partition(". ")[0].rstrip(".") + "." for found in faults[:best])
        sentences.append(" ".join([f"{name} runs {own[best].words}.", *list(passed_over)[:2]]))
    return trial, sentences


def _ways(name: str, adapter: Adapter, on_gpu: bool) -> list[_Way]:
    """The best first. An image is the makers' own build, and a program that is here needs no download."""
    if not adapter.program:
        raise InputError(f"The {name} adapter starts nothing. Race a running server with --url.")
    images = dict.fromkeys(filter(None, [adapter.image, *(needs.image for needs in adapter.needs)]))
    pins = dict.fromkeys(filter(None, [adapter.pip_packages, *((needs.pip,) for needs in adapter.needs if needs.pip)]))
    in_images = [_Way({"image": image}, f"in Docker, from {image}") for image in images]
    if shutil.which("apptainer"):
        in_images += [_Way({"runtime": "apptainer", "image": image}, f"in Apptainer, from {image}") for image in images]
    from_pip = [_Way({"pip": list(pin)}, f"in an environment of its own, from {' '.join(pin)}") for pin in pins]
    program = shutil.which(adapter.program[0])
    installed = [_Way({"runtime": "process"}, f"as the {adapter.program[0]} on your PATH")] if program else []
    spec = EngineSpec(id=name, model=None, runtime="process")
    from_conda = [_Way({"conda": True}, "from conda-forge")] if adapter.conda_packages(spec) else []
    if on_gpu:
        ways = [*in_images, *installed, *from_pip, *from_conda]
    elif any(needs.cuda for needs in adapter.needs) and not from_conda:
        ways = installed
    else:
        ways = [*installed, *from_conda, *from_pip, *in_images]
    if not ways:
        raise InputError(
            f"{name} is not on your PATH, and the builds that deadheat can fetch need an NVIDIA GPU, which this "
            "machine lacks. Install a build for the CPU, or race llama-cpp and ollama on a GGUF file. "
            "`deadheat init` with no flags writes a plan for a machine with a GPU."
        )
    return ways


def _faults(entrant: PreparedEntrant) -> list[str]:
    return [*check_machine(entrant.adapter, entrant.spec), *preview(entrant.adapter, entrant.spec).problems]
