"""The order of a conformance run: start the engine as a race would, put each question, stop it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from deadheat.conformance import generation, server
from deadheat.conformance.hang_up import stops_when_dropped
from deadheat.conformance.probe import Probe
from deadheat.conformance.results import Check, Conformance, Finding
from deadheat.conformance.subject import ONLY_GENERATION, plan_for
from deadheat.engines.common.cache import cache_dir
from deadheat.engines.common.interrupts import stop_signals_interrupt
from deadheat.engines.common.spec import EngineError
from deadheat.engines.gpu.claims import claimed
from deadheat.engines.gpu.devices import describe
from deadheat.engines.launch.lifecycle import check_machine, launched
from deadheat.engines.launch.running import RunningEngine
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.request import APIS, Api
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.plan.model import Plan
from deadheat.prepare.prepared_race import prepare_race
from deadheat.race.observer import Observer

_Question = tuple[str, str | None, Callable[[], Finding]]
_ON_EACH_API = {
    "streams": generation.streams,
    "counts_tokens": generation.counts_tokens,
    "cap": generation.obeys_the_cap,
    "ignore_eos": generation.ignores_eos,
    "greedy": generation.is_greedy,
    "multi_byte": generation.keeps_text_whole,
}
_LONGEST_SEEN = 240


def conform(
    name: str,
    *,
    plan: Plan | str | os.PathLike[str] | None = None,
    model: str | None = None,
    url: str | None = None,
    image: str | None = None,
    api_key_env: str | None = None,
    max_context: int | None = None,
    apis: Sequence[Api] = (),
    observer: Observer | None = None,
) -> Conformance:
    """Check an engine of `plan`, or else the adapter `name`. It raises if the engine does not start."""
    observer = observer or Observer()
    keys = {"model": model, "url": url, "image": image, "api_key_env": api_key_env}
    prepared = prepare_race(plan_for(name, plan, keys, max_context), bare=True)
    if any(APIS[api].work != "generate" for api in (*apis, *prepared.apis)):
        raise InputError(ONLY_GENERATION)
    if name in prepared.skipped:
        raise InputError(f"{name} would not race: {prepared.skipped[name]}")
    entrant = next((found for found in prepared.entrants if found.spec.id == name), prepared.entrants[0])
    adapter, spec = entrant.adapter, entrant.spec
    if entrant.others:
        observer.note(f"{spec.id} has {len(entrant.replicas)} replicas. Only the first is checked.")
    if problems := check_machine(adapter, spec):
        raise EngineError(prepared.redact("\n".join(problems)))
    apis = list(dict.fromkeys(apis or [workload.record.api for workload in prepared.workloads]))
    log = cache_dir() / "conform" / (re.sub(r"[^\w-]+", "-", spec.id) + ".log")
    with (
        stop_signals_interrupt(),
        claimed(describe(spec.local_gpus), f"the conformance check of {spec.id}"),
        launched(adapter, spec, apis=apis, log_path=log, redact=prepared.redact, on_status=observer.status) as engine,
    ):
        for warning in engine.warnings:
            observer.warning(prepared.redact(warning))
        questions = _questions([Probe(engine, spec, api, prepared.tokenizer) for api in apis])
        checks = tuple(_put(questions, engine, observer))
    return Conformance(entrant=spec.id, version=engine.version, checks=checks)


def _questions(probes: list[Probe]) -> Iterator[_Question]:
    first = probes[0]
    for name, check in _ON_EACH_API.items():
        yield from ((name, probe.api, partial(check, probe)) for probe in probes)
    yield from (("hang_up", probe.api, partial(stops_when_dropped, probe)) for probe in probes)
    asked = [outcome for outcome in first.engine.settings if outcome.asked is not None]
    yield from (("setting", outcome.name, partial(server.confirms, first, outcome)) for outcome in asked)
    if not asked:
        yield "setting", None, lambda: Finding("cannot tell", "none was asked for; list some under [settings]")
    yield "metrics", None, partial(server.exports_metrics, first)
    # Late, since it is the request most likely to bring an engine down.
    yield from (("long_prompt", probe.api, partial(generation.bounds_the_prompt, probe)) for probe in probes)
    yield "shutdown", None, partial(server.shuts_down, first)


def _put(questions: Iterator[_Question], engine: RunningEngine, observer: Observer) -> Iterator[Check]:
    dead = False
    for name, about, ask in questions:
        observer.status(f"checking {name}")
        try:
            finding = Finding("cannot tell", "the engine had died") if dead else _answer(name, ask, engine)
            seen = " ".join(engine.redact(finding.seen).split())
            seen = seen if len(seen) <= _LONGEST_SEEN else seen[:_LONGEST_SEEN] + "…"
        except EngineError as death:
            dead, finding, seen = True, Finding("no", "", fails=True), engine.redact(str(death))
        yield Check(name=name, about=about, answer=finding.answer, seen=seen, fails=finding.fails)


def _answer(name: str, ask: Callable[[], Finding], engine: RunningEngine) -> Finding:
    """Raises EngineError if the engine is dead."""
    engine.raise_if_dead()
    try:
        return ask()
    except StreamError as error:
        engine.raise_if_dead()
        seen = f"the request failed ({error.kind}): {error.message}"
        # That of `streams` is as plain as any in a race.
        return Finding("no", seen, fails=True) if name == "streams" else Finding("cannot tell", seen)
