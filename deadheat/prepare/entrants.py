"""From the plan's engine tables to entrants that are ready to launch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from deadheat.engines.adapters.base import Adapter, Expressed
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import USUAL_MEMORY_SHARE, EngineSpec, Purpose, RequiredLimits, RuntimeName
from deadheat.engines.gpu.cards import find_card, is_kind
from deadheat.engines.gpu.devices import Gpu, visible
from deadheat.engines.launch.lifecycle import with_memory_of
from deadheat.engines.model.checkpoint import checkpoint_dtype, find_config
from deadheat.engines.model.footprint import find_footprint
from deadheat.engines.model.projector import projector_beside
from deadheat.engines.model.purpose import checkpoint_purpose, gguf_purpose
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.harmless import masked, screen_url
from deadheat.loadgen.workers.balance import Balance
from deadheat.plan.engine import EnginePlan
from deadheat.plan.hardware import HardwarePlan
from deadheat.plan.model import Plan
from deadheat.plan.pod_file import read_pod_file
from deadheat.plan.sweep import Setup
from deadheat.plugins.registry import adapter_names, find_adapter
from deadheat.prepare.machines import KubernetesNodes, Machines
from deadheat.prepare.sizing import mentions, sized
from deadheat.reports.store.prices import priced_by_hardware_table, unlike_cards
from deadheat.reports.store.run import Entrant


@dataclass(frozen=True)
class PreparedEntrant:
    adapter: Adapter
    spec: EngineSpec
    """Of its first replica."""
    record: Entrant
    others: tuple[EngineSpec, ...] = ()
    """Its other replicas, which differ only in their GPUs or their address."""
    balance: Balance = "round_robin"

    @property
    def replicas(self) -> tuple[EngineSpec, ...]:
        return self.spec, *self.others

    @property
    def gpus(self) -> list[str]:
        """Those that it takes of the machine that launches it."""
        return [gpu for spec in self.replicas for gpu in spec.local_gpus]

    def placed_on(self, gpus: Sequence[str], present: Sequence[Gpu], hardware: HardwarePlan) -> "PreparedEntrant":
        """With the first of these GPUs shared out among its replicas, and its record saying what they are."""
        each = len(self.spec.gpus)
        shares = [tuple(gpus[number * each :][:each]) for number in range(len(self.replicas))]
        spec, *others = (
            with_memory_of(among(present, share), replace(spec, gpus=share))
            for share, spec in zip(shares, self.replicas, strict=True)
        )
        own = among(present, gpus[: len(self.gpus)])
        names = " + ".join(dict.fromkeys(gpu.name for gpu in own))
        record = msgspec.structs.replace(self.record, gpu=names or self.record.gpu, efficiency_notes=[])
        return replace(self, spec=spec, others=tuple(others), record=sized(record, self.adapter, spec, hardware, own))


def among(present: Sequence[Gpu], wanted: Sequence[str]) -> list[Gpu]:
    return [gpu for gpu in present if {gpu.id, gpu.uuid} & set(wanted)]


def adapter_for(name: str, engine: EnginePlan, plan: Plan) -> Adapter:
    any_server = engine.url and not engine.adapter and name.lower() not in (*plan.adapters, *adapter_names())
    return find_adapter("openai" if any_server else engine.adapter or name, plan.adapters)


def model_and_revision(engine: EnginePlan, plan: Plan) -> tuple[str | None, str | None]:
    model = engine.model or plan.model
    inherited = plan.revision if model == plan.model else None
    return model, engine.settings.revision or engine.revision or inherited or plan.settings.revision


def prepare_entrant(setup: Setup, plan: Plan, demand: RequiredLimits, machines: Machines) -> PreparedEntrant:
    name, engine = setup.table, setup.engine
    adapter = adapter_for(name, engine, plan)
    model = engine.model or plan.model
    if not model and not engine.url:
        raise InputError(f'engines.{name} has no model. Add model = "ORG/NAME" at the top of the plan.')
    if engine.cold_after_s and not (model or engine.served_name):
        raise InputError(f"engines.{name} has cold_after_s, and asking for its model would wake it. Set `model`.")
    if in_a_pod := engine.runs_on == "kubernetes":
        if machines.is_cluster:
            raise InputError(f'engines.{name} has runtime = "kubernetes", which needs no Ray. Leave out --ray.')
        machines = KubernetesNodes()
    gpus, replicas = () if engine.url else _gpus(name, engine, plan, machines), engine.replica_count
    endpoints: Sequence[Endpoint | None] = [_endpoint(name, engine, url) for url in engine.urls]
    endpoints = endpoints or [None] * replicas
    request_s = max(10, *(workload.timeout_s for workload in plan.workloads.values()))
    is_up = engine.url and not engine.cold_after_s
    spec = EngineSpec(
        id=setup.id,
        model=model,
        runtime=_runtime(engine, adapter),
        settings=_settings(engine, plan, adapter, gpus=gpus, cards=among(machines.gpus, gpus) if gpus else []),
        demand=demand,
        gpus=gpus[: len(gpus) // replicas],
        cpus=() if engine.url else tuple(plan.hardware.engine_cpus),
        args=tuple(engine.args),
        env=engine.env,
        extra_body=engine.extra_body,
        port=engine.port,
        served_name=engine.served_name,
        startup_timeout_s=engine.startup_timeout_s or (request_s if is_up else EngineSpec.startup_timeout_s),
        image=engine.image,
        shm_size=engine.shm_size,
        pod=read_pod_file(engine.pod) if engine.pod else {},
        environment=engine.environment,
        conda=_packages(engine.conda),
        pip=_packages(engine.pip),
        endpoint=endpoints[0],
        cold_after_s=engine.cold_after_s,
    )
    spec = _with_model_read(spec, adapter)
    spec = replace(spec, purpose=_purpose(spec, adapter))
    named_gpu = engine.gpu or (plan.hardware.gpu if in_a_pod and gpus else None)
    if in_a_pod and named_gpu:
        spec = replace(spec, memory_mib=_memory_mib(named_gpu, plan.hardware))
    gpu_count = engine.gpu_count or len(gpus) or None
    record = Entrant(
        id=setup.id,
        adapter=adapter.name,
        runtime=spec.runtime,
        local=spec.is_local,
        relaunched=spec.is_relaunched,
        model=model and screen_url(model, masked),
        settings=spec.settings.model_dump(exclude_none=True),
        gpu=named_gpu,
        gpu_count=gpu_count,
        gpu_count_assumed=bool(engine.url) and engine.gpu_count is None,
        replicas=replicas,
        price_per_hour=None if plan.hosted.keys() & {name, setup.id} else _price(name, engine, plan, gpu_count),
        sweep=name if setup.swept else None,
        swept=setup.swept,
    )
    others = tuple(replace(spec, endpoint=endpoint) for endpoint in endpoints[1:])
    entrant = PreparedEntrant(adapter, spec, record, others, engine.balance or "round_robin")
    return entrant.placed_on(gpus, machines.gpus if gpus else [], plan.hardware)


def _memory_mib(gpu: str, hardware: HardwarePlan) -> int | None:
    """Of a card that cannot be looked at before its engine is sized."""
    card = find_card(gpu)
    gib = (gpu == hardware.gpu and hardware.gpu_memory_gib) or (card and card.memory_gib)
    return round(gib * 1024) if gib else None


def _packages(given: bool | list[str] | None) -> tuple[str, ...] | None:
    """`true` names none, which stands for the adapter's own."""
    if given is True:
        return ()
    return tuple(given) if given else None


def _with_model_read(spec: EngineSpec, adapter: Adapter) -> EngineSpec:
    """An adapter does no I/O, so it is handed what it may need to know of the model."""
    if spec.endpoint or not spec.model:
        return spec
    if adapter.serves_checkpoints():
        return replace(spec, model_config=find_config(spec.model, spec.settings.revision, download=True) or {})
    if not adapter.serves_gguf:
        return spec
    projector = projector_beside(spec.model) if spec.demand.pictures else None
    footprint = find_footprint(spec.model, adapter.given("--hf-file", spec) or "") if spec.gpus else None
    if footprint and projector:
        footprint = replace(footprint, weight_bytes=footprint.weight_bytes + Path(projector).stat().st_size)
    return replace(spec, projector=projector, footprint=footprint)


def _purpose(spec: EngineSpec, adapter: Adapter) -> Purpose | None:
    """None if it is not known, or the plan's own `args` make something else of the model."""
    if spec.endpoint or not spec.model or mentions(spec, "override", "--convert", "--pooling", "--pooler"):
        return None
    if adapter.serves_gguf:
        return gguf_purpose(spec.model, adapter.given("--hf-file", spec) or "")
    return checkpoint_purpose(spec.model, spec.settings.revision, spec.model_config)


def _runtime(engine: EnginePlan, adapter: Adapter) -> RuntimeName:
    """With no image to start, the program is looked for on PATH."""
    wants_container = engine.runtime or engine.image or engine.shm_size or adapter.image
    return "process" if engine.runs_on == "docker" and not wants_container else engine.runs_on


def _gpus(name: str, engine: EnginePlan, plan: Plan, machines: Machines) -> tuple[str, ...]:
    replicas = engine.replica_count
    of_kind = [gpu for gpu in machines.gpus if not engine.gpu or is_kind(gpu.name, engine.gpu)]
    chosen = plan.hardware.gpus if engine.gpus is None else engine.gpus
    ours = [] if chosen == [] else visible(machines.gpus)
    if chosen is None:
        usual = [gpu.id for gpu in sorted(ours, key=lambda gpu: gpu not in of_kind)]
        beyond = (str(index) for index in range(replicas) if str(index) not in usual)  # A cluster's, or refused.
        is_wanted = (ours if machines.gpus else machines.has_gpus) or plan.hardware.gpu or engine.gpu
        chosen = [*usual, *beyond][:replicas] if is_wanted else []
    gpus = tuple(dict.fromkeys(chosen))
    if len(gpus) % replicas:
        raise InputError(
            f"engines.{name} has {replicas} replicas, and `gpus` lists {len(gpus)}. Each needs as many as the "
            "others, and GPUs of its own. Change one of them."
        )
    if engine.gpu and not gpus:
        raise InputError(f"engines.{name} asks for a {engine.gpu}, and `gpus` is empty. Remove one of them.")
    if hidden := next((gpu for gpu in among(machines.gpus, gpus) if gpu not in ours), None):
        left = ", ".join(gpu.id for gpu in ours) or "none"
        raise InputError(
            f"engines.{name} would use {hidden}, which may be someone else's: of this machine's GPUs, "
            f"CUDA_VISIBLE_DEVICES leaves {left}. Change that variable or `gpus`, which are nvidia-smi's numbers. "
            "Without `gpus`, the first that it leaves is used."
        )
    if len(gpus) > replicas and any(gpu.is_slice for gpu in among(machines.gpus, gpus)):
        raise InputError(
            f"engines.{name} cannot spread one model over MIG slices. List one for each replica in `gpus`."
        )
    if other := next((gpu for gpu in among(machines.gpus, gpus) if gpu not in of_kind), None):
        raise InputError(
            f"engines.{name} asks for a {engine.gpu}, and GPU {other.index} here is a {other.name}. Change `gpu` or "
            "`gpus`, or race on a cluster that has one (--ray)."
        )
    return gpus


def _settings(engine: EnginePlan, plan: Plan, adapter: Adapter, *, gpus: Sequence[str], cards: list[Gpu]) -> Settings:
    model, revision = model_and_revision(engine, plan)
    values = plan.settings.model_dump(exclude_none=True) | engine.settings.model_dump(exclude_none=True)
    values["revision"] = revision
    # Left to themselves, engines choose different types for one checkpoint.
    if model and not engine.url and "dtype" in adapter.expressible and not {"dtype", "quantization"} & {*values}:
        dtype = checkpoint_dtype(model, revision)
        too_old = dtype == "bfloat16" and any(card.lacks_bfloat16 for card in cards)
        values["dtype"] = "float16" if too_old or (dtype == "float32" and not _all_run(dtype, plan)) else dtype
    if gpus and "memory_share" in adapter.expressible:  # And different shares of the card.
        values.setdefault("memory_share", USUAL_MEMORY_SHARE)
    return Settings(**values)


def _all_run(dtype: str, plan: Plan) -> bool:
    adapters = (adapter_for(name, engine, plan) for name, engine in plan.engines.items() if not engine.url)
    spec = EngineSpec(id="", model=plan.model, runtime="docker")
    choosing = (adapter for adapter in adapters if "dtype" in adapter.expressible)
    return all(isinstance(adapter.express("dtype", dtype, spec), Expressed) for adapter in choosing)


def _endpoint(name: str, engine: EnginePlan, url: str) -> Endpoint:
    api_key = os.environ.get(engine.api_key_env or "", "").strip() or None
    if engine.api_key_env and not api_key:  # The name is not echoed, as people put the key itself there.
        raise InputError(
            f"{name}: the variable that api_key_env (--api-key-env) names is not set. Export the key in a "
            "variable, and give that variable's name."
        )
    ca_file = Path(engine.ca_file) if engine.ca_file else None
    endpoint = Endpoint(url, api_key, engine.headers, ca_file=ca_file, insecure=bool(engine.insecure))
    if engine.ca_file:
        endpoint.tls_context()
    return endpoint


def refuse_one_price_for_unlike_cards(entrants: Sequence[PreparedEntrant], plan: Plan) -> None:
    sharing = priced_by_hardware_table((entrant.record for entrant in entrants), plan.model_dump())
    if cards := unlike_cards(sharing):
        tables = dict.fromkeys(f"[engines.{entrant.sweep or entrant.id}]" for entrant in sharing)
        raise InputError(
            f"The one price under [hardware] cannot be that of unlike cards ({', '.join(cards)}). Remove it, and put "
            f"a price_per_gpu_hour or a price_per_hour in each of {', '.join(tables)}."
        )


def _price(name: str, engine: EnginePlan, plan: Plan, gpu_count: int | None) -> float | None:
    priced = engine if engine.price_per_hour or engine.price_per_gpu_hour else plan.hardware
    if not priced.price_per_gpu_hour:
        return priced.price_per_hour
    if not gpu_count:
        raise InputError(
            f"{name} has a price per GPU-hour, but no GPU count. Set gpu_count (--gpu-count) for an endpoint "
            "or gpus for a launch, or use price_per_hour (--price-per-hour)."
        )
    return priced.price_per_gpu_hour * gpu_count
