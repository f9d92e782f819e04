"""An adapter's description and the plan's wishes, put together as something that a runtime can start."""

import json
import os
import shutil
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.adapters.translation import arguments, translate, unreplaced, variables
from deadheat.engines.common.cache import cache_dir
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.model.hub import Download, Format, download_for
from deadheat.engines.runtimes.base import Recipe

_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
_PYTORCH_WITH_CUDA_BYTES = 5 * 10**9  # Unpacked. An image's own size is told only during its pull.


def site_for(adapter: Adapter, spec: EngineSpec, host: str, port: int, spare_port: int) -> Site:
    # One folder per runtime, since what a container leaves behind belongs to root.
    state_dir = cache_dir() / "state" / f"{adapter.name}-{spec.runtime}"
    return Site(host=host, port=port, spare_port=spare_port, state_dir=str(state_dir))


def assemble(adapter: Adapter, spec: EngineSpec, site: Site) -> Recipe:
    launch = adapter.launch(spec, site)
    translation = translate(adapter, spec)
    options = launch.essential | translation.options | unreplaced(launch.options, adapter, spec)
    sent = {name: outcome.asked for name, outcome in translation.outcomes.items() if outcome.sent}
    add_ons = [*sent.get("lora_adapters", {}).values(), sent.get("speculation", {}).get("model", "")]
    tokenizer = (adapter.tokenizer_option and adapter.given(adapter.tokenizer_option, spec)) or ""
    revision = adapter.given("--revision", spec) or sent.get("revision")
    others = [
        *(download_for(name, None, "checkpoint") for name in add_ons),
        download_for(tokenizer, adapter.given("--tokenizer-revision", spec) or sent.get("revision"), "tokenizer"),
    ]
    projector = (adapter.projector_option and adapter.given(adapter.projector_option, spec)) or spec.projector or ""
    files = (spec.model or "", *add_ons, tokenizer, projector)
    own = (*adapter.own_variables, *adapter.flags.values())
    is_own_image = spec.image in (None, adapter.image)
    return Recipe(
        site=site,
        program=tuple(launch.entrypoint) or adapter.program,
        replaces_entrypoint=bool(launch.entrypoint),
        args=(*launch.positional, *arguments(options), *(spec.args if adapter.takes_args else ())),
        env=_NO_TELEMETRY | variables(options) | spec.env,
        then=tuple(tuple(command) for command in launch.then),
        image=spec.image or adapter.image,
        least_image_bytes=_PYTORCH_WITH_CUDA_BYTES if is_own_image and adapter.serves_checkpoints() else 0,
        conda=None if spec.conda is None else spec.conda or adapter.conda_packages(spec),
        pip=None if spec.pip is None else spec.pip or adapter.pip_packages,
        without_docker=_without_docker(adapter, spec),
        local_paths=tuple(path for path in map(Path, files) if path.is_absolute()),
        model_download=_model_download(adapter, spec, revision),
        other_downloads=tuple(filter(None, others)) if adapter.hub_format == "checkpoint" else (),
        withheld=tuple(name for name in sorted(os.environ) if any(fnmatchcase(name, pattern) for pattern in own)),
    )


def _without_docker(adapter: Adapter, spec: EngineSpec) -> str:
    if spec.runtime == "docker" and shutil.which("apptainer"):
        return 'Apptainer is here, and can run the same image: put `runtime = "apptainer"` in the engine\'s table.'
    if packages := adapter.pip_packages:
        line = f"pip = {json.dumps(packages if len(packages) > 1 else packages[0])}"
    elif adapter.conda_packages(spec):
        line = "conda = true"
    elif adapter.image:
        return (
            f"deadheat knows no package of {adapter.name}, so it needs its image. Race on a machine with Docker, or "
            f"rent a pod that runs {adapter.image} and give its `url`. "
            "Or race an engine that `pip` can install, such as vLLM or SGLang."
        )
    else:
        return "To have deadheat install it, list its packages as `pip` or `conda`."
    sources = ("image", "shm_size", "environment", "conda", "pip")
    replaced = [f"`{key}`" for key in sources if getattr(spec, key) is not None]
    replaced += ["any `runtime`"] if spec.in_container else []
    in_place = f", in place of {' and '.join(replaced)}" if replaced else ""
    return f"deadheat can install it without Docker: put `{line}` in the engine's table{in_place}."


def _model_download(adapter: Adapter, spec: EngineSpec, revision: str | None) -> Download | None:
    if not adapter.hub_format:
        return None
    format: Format = "mistral" if adapter.given("--load-format", spec) == "mistral" else adapter.hub_format
    download = download_for(spec.model or "", revision, format, gguf=adapter.given("--hf-file", spec) or "")
    return download and replace(download, with_projector=bool(spec.demand.pictures))
