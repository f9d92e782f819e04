"""Which model and which card an entrant's efficiency and fit are reckoned from, or why they cannot be."""

from collections.abc import Iterator

from msgspec.structs import replace
from pydantic import ValidationError

from deadheat.engines.adapters.base import Adapter, Expressed
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.gpu.cards import Card, find_card, is_kind
from deadheat.engines.gpu.devices import Gpu
from deadheat.engines.model.architecture import UnaccountedError
from deadheat.engines.model.checkpoint import find_config
from deadheat.engines.model.shape import ModelShape, shape_of
from deadheat.plan.hardware import HardwarePlan
from deadheat.reports.store.run import Entrant

_BEARING_ON_SIZE = ("dtype", "quantization", "kv_dtype", "tensor_parallel", "max_context", "memory_share")


def sized(record: Entrant, adapter: Adapter, spec: EngineSpec, hardware: HardwarePlan, gpus: list[Gpu]) -> Entrant:
    """The record with its `card`, `shape` and `efficiency_notes`. Nothing here fails a run."""
    if record.on_cpu or (spec.endpoint and not record.gpu):
        return record
    try:
        record = replace(
            record, card=_endpoint_card(record, hardware) if spec.endpoint else _card(record, hardware, gpus)
        )
        record = replace(record, shape=_shape(adapter, spec))
    except UnaccountedError as reason:
        return replace(
            record, efficiency_notes=[f"GPU efficiency and whether the model fits are not estimated: {reason}."]
        )
    return replace(record, efficiency_notes=list(_gaps(record)))


def settings_in_force(adapter: Adapter, spec: EngineSpec) -> Settings:
    """Those that reach the engine, with what the plan's own `args` and `env` put in their place."""
    if spec.endpoint:
        return spec.settings
    asked = adapter.defaults(spec) | spec.settings.model_dump(exclude_none=True)
    sent = {name: value for name, value in asked.items() if isinstance(adapter.express(name, value, spec), Expressed)}
    for name in _BEARING_ON_SIZE:
        if name in adapter.flags and (given := adapter.given(adapter.flags[name], spec)):
            sent[name] = None if given == "auto" else given
    try:
        return Settings(**sent)
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise UnaccountedError(f"the {key} in `args` or `env` was not understood; give it in `settings`") from None


def _shape(adapter: Adapter, spec: EngineSpec) -> ModelShape:
    if spec.demand.work != "generate":
        raise UnaccountedError("they are reckoned only for generated text")
    if adapter.expressible and not adapter.serves_checkpoints():
        raise UnaccountedError(f"{adapter.name} may serve files that config.json does not describe")
    config = spec.model and find_config(spec.model, spec.settings.revision, download=not spec.endpoint)
    if not config:
        where = " on this machine" if spec.endpoint else ""
        raise UnaccountedError(f"the model's config.json was not found{where}")
    shape = shape_of(config, settings_in_force(adapter, spec))
    return replace(shape, speculative=True) if mentions(spec, "speculat") else shape


def mentions(spec: EngineSpec, *stems: str) -> bool:
    """Whether the plan's own `args` or `env` turn on something that engines spell in many ways, all with one stem."""
    written = " ".join([*spec.args, *spec.env]).lower()
    return any(stem in written for stem in stems)


def _card(record: Entrant, hardware: HardwarePlan, gpus: list[Gpu]) -> Card:
    """What is here comes before the plan's name, which may be left over from another machine."""
    if len({gpu.name for gpu in gpus}) > 1:
        raise UnaccountedError("its GPUs are not all alike")
    asks_for_another = record.gpu and hardware.gpu and not is_kind(record.gpu, hardware.gpu)
    if gpus:
        is_known = find_card(gpus[0].name) or gpus[0].is_slice
        card = _named(gpus[0].name if is_known else hardware.gpu or gpus[0].name)
        if sizes := [gpu.memory_mib for gpu in gpus if gpu.memory_mib]:
            card = replace(card, memory_gib=min(sizes) / 1024)
    elif (hardware.gpu or hardware.card_figures) and not asks_for_another:
        card = _named(hardware.gpu or "GPU")
    else:
        raise UnaccountedError("its GPU is not on this machine; name it with `gpu` under [hardware]")
    return replace(card, **hardware.card_figures)


def _endpoint_card(record: Entrant, hardware: HardwarePlan) -> Card:
    if record.gpu_count_assumed:
        raise UnaccountedError("it has no `gpu_count`")
    return _card(record, hardware, []) if record.gpu == hardware.gpu else _named(record.gpu or "")


def _named(name: str) -> Card:
    return find_card(name) or Card(name)


def _gaps(record: Entrant) -> Iterator[str]:
    shape, card = record.shape, record.card
    assert shape and card
    if not card.bandwidth_gb_s:
        yield (
            f"{card.name} is not a card that deadheat knows. Under [hardware], give its `gpu_tflops` and "
            "`gpu_bandwidth_gb_s`" + ("." if card.memory_gib else " and `gpu_memory_gib`, or its whole name as `gpu`.")
        )
    elif not (card.tflops and card.peak_flops(shape.precision)):
        lacking = shape.precision if card.tflops else "16-bit"
        yield f"The use of FLOPs is not estimated: the {lacking} peak of the {card.name} is not known."
    if shape.shards * record.replicas != record.gpu_count:
        yield "Bandwidth use and memory fit are not estimated: `tensor_parallel` is not its number of GPUs."
    elif record.replicas > 1:
        yield "Bandwidth use is not estimated: each replica's batches are not known."
    elif shape.speculative:
        yield "It decodes speculatively, so bandwidth use is not estimated, and the memory fit omits any draft model."
