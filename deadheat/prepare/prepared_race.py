"""All that a race needs, resolved and checked before any engine starts. It keeps no hold of the plan."""

import dataclasses
import functools
import os
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from deadheat.engines.common.disk import shortages
from deadheat.engines.common.interrupts import stop_signals_interrupt
from deadheat.engines.common.spec import RequiredLimits
from deadheat.engines.gpu.devices import Gpu
from deadheat.engines.launch.features import missing_apis
from deadheat.engines.launch.lifecycle import check_machine
from deadheat.engines.launch.preview import disk_needs, learn_secrets, preview
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.limits import claim_open_files
from deadheat.loadgen.common.request import APIS, SPECIAL_TOKENS, Api
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workloads.prose import Prose
from deadheat.plan.lengths import TEMPLATE_TOKENS
from deadheat.plan.model import Plan
from deadheat.plan.saved import without_secrets
from deadheat.plan.sweep import Setup, expand
from deadheat.plan.workload import WorkloadPlan
from deadheat.prepare.content import ContentMaker
from deadheat.prepare.entrants import (
    PreparedEntrant,
    adapter_for,
    among,
    model_and_revision,
    prepare_entrant,
    refuse_one_price_for_unlike_cards,
)
from deadheat.prepare.feasibility import Feasibility
from deadheat.prepare.inputs import InputsMaker
from deadheat.prepare.machines import Machines
from deadheat.prepare.occupancy import Occupancy
from deadheat.prepare.rules import Rules
from deadheat.prepare.sender import Sender
from deadheat.prepare.skipping import sift
from deadheat.prepare.timing import plan_timing
from deadheat.prepare.workloads import GUESSED_TOKEN_S, PreparedWorkload
from deadheat.questions.agreement import agreement_task
from deadheat.questions.compared import ComparedTask
from deadheat.questions.fidelity import fidelity_problems, fidelity_task
from deadheat.questions.task import PreparedTask
from deadheat.reports import units
from deadheat.reports.store.withholding import redactor_for


class PreparedRace:
    def __init__(self, plan: Plan, *, bare: bool, machines: Machines | None = None, offline_ok: bool = False) -> None:
        """With `offline_ok`, a hub that cannot be reached is one more problem rather than an error."""
        self.hardware, self.machines = plan.hardware, machines or Machines()
        self.terms = plan.terms
        self.rules = Rules(
            seed=plan.seed,
            rounds=plan.rounds,
            most_rounds=plan.most_rounds,
            budget_s=plan.budget_s,
            margin=plan.margin,
            allow_unequal_work=plan.allow_unequal_work,
            bare=bare,
        )
        self._setbacks: list[str] = []
        adapters = [adapter_for(name, engine, plan) for name, engine in plan.engines.items()]
        setups = expand(plan)
        try:
            self.tokenizer = _tokenizer(plan, setups)
        except InputError as error:
            if not offline_ok:
                raise
            self.tokenizer = Tokenizer()
            self._setbacks.append(str(error))
        prose = Prose(self.tokenizer)
        contexts = (setup.engine.settings.max_context or plan.settings.max_context for setup in setups)
        max_context = min(filter(None, contexts), default=None)
        self.workloads = []
        for name, workload in plan.workloads.items():
            all_ignore_eos = all(adapter.runs_to_the_cap(workload.api) for adapter in adapters)
            maker_type = ContentMaker if workload.work == "generate" else InputsMaker
            maker = maker_type(
                workload=workload,
                tokenizer=self.tokenizer,
                prose=prose,
                max_context=max_context and max_context - _template_room(workload),
                ignore_eos=all_ignore_eos if workload.ignore_eos is None else workload.ignore_eos,
            )
            self.workloads.append(PreparedWorkload(name, maker, bare=bare, on_cluster=self.machines.is_cluster))
        used = {workload.api for workload in plan.workloads.values()}
        usual_api: Api = next((api for api in APIS if api in used and APIS[api].carries_messages), "completions")
        never_thinks = all(workload.thinking is False for workload in plan.workloads.values())
        self.tasks: list[PreparedTask | ComparedTask] = [
            fidelity_task(name, task, plan.seed, self.tokenizer, max_context)
            if task.reference
            else PreparedTask(name, task, usual_api, plan.seed, self.tokenizer, prose, max_context, never_thinks)
            for name, task in plan.accuracy.items()
            if not bare
        ]
        demands = [*(workload.demand for workload in self.workloads), *(task.demand for task in self.tasks)]
        self.demand = functools.reduce(_greater, demands)
        prepared = [prepare_entrant(setup, plan, self.demand, self.machines) for setup in setups]
        self.entrants, skipped = sift(prepared, self.ruled_out)
        for each in self.workloads:
            if APIS[each.record.api].work != "generate" and not bare:
                self.tasks.append(agreement_task(each.record, each.content.traffic, each.timeout_s))
            if plan.budget_s and not each.as_listed:
                each.windows = each.windows.within(plan.budget_s / len(self.entrants) / len(self.workloads))
        self.timing = plan_timing(self.rules, self.workloads, self.entrants)
        refuse_one_price_for_unlike_cards(self.entrants, plan)
        self.redact = redactor_for(plan.model_dump(mode="json", exclude_none=True))
        for entrant in prepared:
            for spec in entrant.replicas:
                learn_secrets(self.redact, entrant.adapter, spec)
        self.skipped = {name: self.redact(why) for name, why in skipped.items()}
        self.saved_plan = without_secrets(plan, self.redact)
        self.sender = Sender(
            tokenizer=self.tokenizer,
            redact=self.redact,
            machines=self.machines,
            cpus=tuple(plan.hardware.client_cpus),
            workers=plan.hardware.load_workers,
            io_uring=plan.hardware.io_uring is not False,
        )

    @property
    def gpus(self) -> list[Gpu]:
        in_use = [name for entrant in self.entrants for name in entrant.gpus]
        return among(self.machines.gpus, in_use) if in_use else []

    @property
    def apis(self) -> list[Api]:
        """Those that every entrant must answer on. One that fails a compared task is only marked for it."""
        graded = (task.api for task in self.tasks if isinstance(task, PreparedTask))
        return [*(workload.record.api for workload in self.workloads), *graded]

    def feasibility(self, entrant: PreparedEntrant) -> Feasibility:
        return Feasibility(entrant, self.workloads)

    def ruled_out(self, entrant: PreparedEntrant) -> str:
        """Why its model or its cards cannot do what the plan asks. Empty if they may."""
        return " ".join(self.feasibility(entrant).refusals())

    @functools.cached_property
    def guessed_token_s(self) -> float:
        """The mean over the entrants, none of which can be faster than its card."""
        return statistics.fmean(max(self.feasibility(each).floor_s or 0, GUESSED_TOKEN_S) for each in self.entrants)

    def plan_problems(self) -> list[str]:
        problems = list(self._setbacks)
        for entrant in self.entrants:
            found = [*missing_apis(entrant.adapter, self.apis), *preview(entrant.adapter, entrant.spec).problems]
            problems += [f"{entrant.spec.id}: {said}" for said in found]
        for task in (task.record for task in self.tasks if task.record.kind == "fidelity"):
            problems += fidelity_problems(task, {entrant.spec.id: entrant.adapter for entrant in self.entrants})
        problems += self.beyond_the_cards()
        if not self.machines.is_cluster:
            problems += self.beyond_this_machine()
        return [self.redact(problem) for problem in problems]

    def occupancy(self, *, orphans_removed: bool = False) -> Occupancy:
        return Occupancy.now(orphans_removed=orphans_removed) if self.gpus else Occupancy([])

    def machine_problems(self, occupancy: Occupancy | None = None) -> dict[str, list[str]]:
        """By entrant. A cluster's nodes each check themselves, when a launch reaches them."""
        here = [] if self.machines.is_cluster else self.entrants
        occupancy = occupancy or self.occupancy()
        found: dict[str, list[str]] = {entrant.spec.id: [] for entrant in self.entrants}
        for entrant in here:
            said = [problem for spec in entrant.replicas for problem in check_machine(entrant.adapter, spec)]
            said += occupancy.refusals(entrant) or self._crowded_out(entrant, occupancy.used_gib(entrant))
            found[entrant.spec.id] = list(dict.fromkeys(map(self.redact, said)))
        needs = {e.spec.id: disk_needs(e.adapter, e.spec) for e in here if not found[e.spec.id]}
        for shortage in shortages(need for own in needs.values() for need in own):
            for name in (name for name, own in needs.items() if any(need.size for need in own)):
                found[name].append(shortage)
        return found

    def _crowded_out(self, entrant: PreparedEntrant, used_gib: float) -> list[str]:
        """If the model would fit an empty card, and not this one."""
        feasibility = self.feasibility(entrant)
        problem = feasibility.too_large(used_gib) if used_gib else None
        return [problem] if problem and not feasibility.too_large() else []

    def beyond_the_cards(self) -> list[str]:
        return by_remark({entrant.spec.id: self.feasibility(entrant).refusals() for entrant in self.entrants})

    def beyond_this_machine(self) -> Iterator[str]:
        searched = (w for w in self.workloads if w.load_kind == "concurrency" and (w.record.searched or w.climbs))
        try:
            claim_open_files(max([self.demand.top_concurrency, *(w.demand.max_concurrency for w in searched)]))
        except InputError as error:
            yield str(error)
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
        if missing := {*self.hardware.client_cpus, *self.hardware.engine_cpus} - cores:
            yield f"Cannot pin to cores {sorted(missing)}. Choose from {sorted(cores)}, or pin nothing."


def prepare_race(plan: Plan, *, bare: bool, machines: Machines | None = None) -> PreparedRace:
    """Raises InputError if the plan cannot be raced."""
    with stop_signals_interrupt():
        prepared = PreparedRace(plan, bare=bare, machines=machines)
    if problems := prepared.plan_problems():
        raise InputError("\n".join(problems))
    return prepared


def by_remark(by_entrant: Mapping[str, Iterable[str]]) -> list[str]:
    """Each remark once, after the names of the entrants that it is about."""
    alike = defaultdict(list)
    for name, remarks in by_entrant.items():
        for remark in remarks:
            alike[remark].append(name)
    return [f"{units.some(names)}: {remark}" for remark, names in alike.items()]


def _template_room(workload: WorkloadPlan) -> int:
    """A server adds tokens of its own, so a row that only just fits by our count would be refused or cut."""
    return TEMPLATE_TOKENS if APIS[workload.api].carries_messages else SPECIAL_TOKENS[workload.work]


def _greater(first: RequiredLimits, second: RequiredLimits) -> RequiredLimits:
    pairs = {key: (value, getattr(second, key)) for key, value in dataclasses.asdict(first).items()}
    merged: dict[str, Any] = {key: a | b if isinstance(a, frozenset) else max(a, b) for key, (a, b) in pairs.items()}
    return RequiredLimits(**merged)


def _tokenizer(plan: Plan, setups: list[Setup]) -> Tokenizer:
    """The one named, or the model's own if we launch it. An endpoint's model name need mean nothing."""
    if plan.tokenizer:
        return Tokenizer.named(plan.tokenizer, plan.revision if plan.tokenizer == plan.model else None)
    for setup in setups:
        model, revision = model_and_revision(setup.engine, plan)
        if not model or setup.engine.url or model.endswith(".gguf"):
            continue
        if adapter_for(setup.table, setup.engine, plan).serves_checkpoints():
            return Tokenizer.named(model, revision)
    return Tokenizer()
