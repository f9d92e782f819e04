"""An engine's life: checked, started, found ready, read back, and stopped whatever happens."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.common.client import Client
from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.gpu.devices import Gpu, describe
from deadheat.engines.launch.assembly import assemble, site_for
from deadheat.engines.launch.cold_start import StartTimer
from deadheat.engines.launch.endpoint import located, served_model
from deadheat.engines.launch.features import held_loras, missing_apis, try_features
from deadheat.engines.launch.gpu_use import GpuUse
from deadheat.engines.launch.post_mortem import PostMortem
from deadheat.engines.launch.preview import example_recipe, learn_secrets, preview, screened
from deadheat.engines.launch.readiness import Refusal, Wait
from deadheat.engines.launch.running import RunningEngine, usual_fields
from deadheat.engines.launch.suitability import machine_obstacles, open_questions
from deadheat.engines.launch.vision import try_pictures
from deadheat.engines.model import hub
from deadheat.engines.runtimes import ports, runtime_for
from deadheat.engines.runtimes.base import Recipe
from deadheat.engines.runtimes.log import EngineLog
from deadheat.engines.runtimes.process import inherited
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.harmless import masked
from deadheat.loadgen.common.redaction import Redactor
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.destination import Destination

_GRACE_S = 15


def check_machine(adapter: Adapter, spec: EngineSpec) -> list[str]:
    """What this machine lacks for the launch. Starts nothing."""
    if not spec.is_relaunched or not adapter.program:
        return []
    recipe = example_recipe(adapter, spec)
    problems = list(runtime_for(spec).machine_problems(recipe))
    if not spec.is_local:
        return problems
    try:
        problems += machine_obstacles(adapter, spec, describe(spec.gpus))
    except InputError as error:
        problems.append(str(error))
    if spec.port and (problem := ports.problem(spec.port)):
        problems.append(problem)
    missing = [path for path in recipe.local_paths if not path.exists()]
    return problems + [f"{path} does not exist. Check the plan's paths to models." for path in missing]


def machine_warnings(spec: EngineSpec) -> list[str]:
    return list(runtime_for(spec).machine_warnings()) if spec.is_relaunched else []


def unchecked(adapter: Adapter, spec: EngineSpec) -> list[str]:
    """Which checks of the launch could not be made, and why. GPUs that are not here are `check_machine`'s to name."""
    if not spec.is_relaunched or not adapter.program:
        return []
    if not spec.is_local:
        return ["whether a node has room for it and can pull its image and run it, which the first launch finds out"]
    questions = list(open_questions(adapter, spec, _gpus_here(spec)))
    if spec.gpus and adapter.serves_gguf and not spec.footprint:
        questions.append("whether its slots fit the GPU, since the size of the model's cache is not known")
    return questions


def with_memory_of(gpus: Sequence[Gpu], spec: EngineSpec) -> EngineSpec:
    if not gpus:
        return spec
    taken_mib = max(gpu.used_mib or 0 for gpu in gpus)
    return replace(spec, memory_mib=min(gpu.memory_mib or 0 for gpu in gpus) or None, taken_mib=taken_mib)


def _gpus_here(spec: EngineSpec) -> list[Gpu]:
    with suppress(InputError):
        return describe(spec.local_gpus)
    return []


@contextmanager
def launched(
    adapter: Adapter,
    spec: EngineSpec,
    *,
    apis: Sequence[Api],
    log_path: Path,
    redact: Redactor,
    on_status: Callable[[str], None],
    probe: bool = True,
    on_prepared: Callable[[ColdStart], None] = lambda _: None,
    on_left_behind: Callable[[str], None] | None = None,
) -> Iterator[RunningEngine]:
    """The engine, once it has generated a token on each of `apis`. Without `probe`, once it answers.

    `on_prepared` hears how long its pull and downloads took, which is of use even if it then fails to start.
    `on_left_behind` hears why it could not be removed. That must not hide an interrupt, a death or a finished launch.
    """
    learn_secrets(redact, adapter, spec)
    redact.add(os.environ.get("HF_TOKEN"))
    if spec.runtime == "process":
        redact.add_inherited(os.environ)
    spec = with_memory_of(_gpus_here(spec), spec)  # What was held when the plan was read may be free by now.
    planned = preview(adapter, spec)
    if problems := [*missing_apis(adapter, apis), *planned.problems]:
        raise EngineError(redact("\n".join(problems)))
    probed = tuple(dict.fromkeys(apis)) if probe else ()
    if spec.endpoint and not spec.is_relaunched:
        life = _attached(adapter, spec, spec.endpoint, probed, redact, on_status)
    else:
        log = EngineLog(log_path, redact)
        life = _started(adapter, spec, probed, log, redact, on_status, on_prepared, on_left_behind or on_status)
    try:
        with life as engine:
            engine.warnings[:0] = planned.warnings
            if probed:
                try_features(engine, spec, probed)
                try_pictures(engine, spec)
            yield engine
    except EngineError as error:
        raise EngineError(redact(str(error))) from None


@contextmanager
def _attached(
    adapter: Adapter,
    spec: EngineSpec,
    endpoint: Endpoint,
    probed: Sequence[Api],
    redact: Redactor,
    on_status: Callable[[str], None],
) -> Iterator[RunningEngine]:
    endpoint = _with_body(endpoint if spec.cold_after_s else located(endpoint), spec)
    cold_start = _wake(adapter, spec, endpoint, probed[0], on_status) if spec.cold_after_s and probed else None
    with Client(endpoint) as client:
        model, listed = served_model(client, spec.served_name or spec.model, will_probe=bool(probed))
        engine = RunningEngine(
            adapter=adapter,
            endpoint=endpoint,
            client=client,
            redact=redact,
            model=model,
            listed=listed,
            work=spec.demand.work,
            command=preview(adapter, replace(spec, endpoint=endpoint)).command,
            facts={"tls": "unverified"} if endpoint.tls and endpoint.insecure else {},
            cold_start=cold_start,
        )
        if spec.cold_after_s and not probed:
            engine.warnings.append("Its cold start was not timed: that takes a request, which --bare forbids.")
        wait = Wait(since=time.monotonic(), timeout_s=spec.startup_timeout_s, on_status=on_status)
        try:
            engine.probe(wait, probed, spec.demand)
        except Refusal as refusal:
            if listed and model not in listed:
                raise EngineError(f"{refusal}\nIt lists {', '.join(listed[:10])}, and not {model}.") from None
            raise
        engine.loras = held_loras(engine, spec)
        engine.read_back(spec)
        yield engine


def _wake(
    adapter: Adapter, spec: EngineSpec, endpoint: Endpoint, api: Api, on_status: Callable[[str], None]
) -> ColdStart:
    """Nothing may be sent before the timed request: even a list of models can wake a serverless endpoint."""
    on_status(f"leaving it idle for {spec.cold_after_s:g} s")
    time.sleep(spec.cold_after_s or 0)
    destination = Destination(
        endpoint, adapter.dialect(api, {}), spec.served_name or spec.model or "", usual_fields(adapter, api)
    )
    wait = Wait(since=time.monotonic(), timeout_s=spec.startup_timeout_s, on_status=on_status)
    _, first_token_s = wait.until_generating(destination, api, spec.demand)
    return ColdStart(idle_s=spec.cold_after_s, first_token_s=None if wait.pauses.paused_s else first_token_s)


@contextmanager
def _started(
    adapter: Adapter,
    spec: EngineSpec,
    probed: Sequence[Api],
    log: EngineLog,
    redact: Redactor,
    on_status: Callable[[str], None],
    on_prepared: Callable[[ColdStart], None],
    on_left_behind: Callable[[str], None],
) -> Iterator[RunningEngine]:
    runtime = runtime_for(spec)
    timer = StartTimer(spec.model or "", runtime)
    redact.add(hub.token())
    fetched = timer.prepare(example_recipe(adapter, spec), on_status)
    site = site_for(adapter, spec, runtime.listen_host, *_ports(spec))
    recipe = assemble(adapter, spec, site)
    if fetched and fetched.model_file:
        redact.allow(fetched.model_file, fetched.projector)
        by_path = replace(spec, model=fetched.model_file, served_name=adapter.served_name(spec))
        by_path = replace(by_path, projector=fetched.projector)
        recipe = replace(recipe, args=assemble(adapter, by_path, site).args)
    key = _api_key(adapter, spec, recipe)
    redact.add(key)
    gpu_use = GpuUse(spec)
    post_mortem = PostMortem(runtime, log, adapter.symptoms)
    grace_s = 0  # One that never became ready has nothing to finish, and may not yet heed a signal.
    try:
        timer.place(recipe, on_status)
        on_prepared(timer.finish(ColdStart(), ready_s=None, first_token_s=None))
        on_status("starting")
        wait = Wait(
            since=time.monotonic(),
            timeout_s=spec.startup_timeout_s,
            on_status=on_status,
            raise_if_dead=post_mortem.raise_if_dead,
        )
        runtime.start(recipe, log)
        endpoint = _with_body(Endpoint(f"http://{runtime.host}:{runtime.tunnel_port or site.port}", api_key=key), spec)
        with Client(endpoint) as client:
            engine = RunningEngine(
                adapter=adapter,
                endpoint=endpoint,
                client=client,
                redact=redact,
                model=adapter.served_name(spec),
                work=spec.demand.work,
                loras=spec.settings.lora_adapters or {},
                command=runtime.command_line(screened(recipe, spec, redact, masked)),
                raise_if_dead=post_mortem.raise_if_dead_or_frozen,
                ask_to_stop=lambda: runtime.ask_to_stop(_GRACE_S),
                gpus=spec.local_gpus,
                gpu_names=runtime.gpu_names,
                node=runtime.node,
                is_tunnelled=bool(runtime.tunnel_port),
                root_pid=runtime.root_pid(),
                image=runtime.image,
                image_digest=runtime.image_digest,
                facts=dict(runtime.facts),
                warnings=list(runtime.warnings),
            )
            with post_mortem.on_failure():
                wait.until_listening(client, adapter.health_route)
            ready_s = time.monotonic() - wait.since
            for command in recipe.then:
                on_status("setting up the model")
                post_mortem.check_set_up(*runtime.execute(command))
            with post_mortem.on_failure():
                first_token_s = engine.probe(wait, probed, spec.demand)
            engine.startup_s = None if wait.pauses.paused_s else time.monotonic() - wait.since
            grace_s = _GRACE_S
            engine.read_back(spec, log.text())
            engine.cold_start = timer.finish(adapter.read_start(log.end_start()), ready_s, first_token_s)
            if probed:
                engine.warnings += gpu_use.check(log.path)
            yield engine
            if not probed and not runtime.ending():  # Some engines load their model only for the first request.
                gpu_use.check(log.path)
    finally:
        try:
            runtime.stop(grace_s)
        except EngineError as error:
            on_left_behind(redact(str(error)))
        log.drain()


def _ports(spec: EngineSpec) -> tuple[int, int]:
    """In a pod, the plan's `port` need not be free on this machine."""
    port, spare = ports.choose(spec.port if spec.is_local else None)
    return spec.port or port, spare


def _with_body(endpoint: Endpoint, spec: EngineSpec) -> Endpoint:
    return replace(endpoint, extra_body=endpoint.extra_body | spec.extra_body)


def _api_key(adapter: Adapter, spec: EngineSpec, recipe: Recipe) -> str | None:
    """The key that the engine will demand. A process inherits our environment, and may find one there."""
    if not adapter.api_key_option:
        return None
    seen = replace(spec, env=inherited(recipe) | spec.env) if spec.runtime == "process" else spec
    return (adapter.given(adapter.api_key_option, seen) or "").split(",")[0] or None
