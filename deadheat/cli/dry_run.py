"""`deadheat run --dry-run`: what would happen, and what stands in its way."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from deadheat.engines.launch.lifecycle import machine_warnings, unchecked
from deadheat.engines.launch.preview import preview
from deadheat.engines.model.fit import Fit, gib
from deadheat.plan.engine import EnginePlan
from deadheat.plan.model import Plan
from deadheat.plan.workload import WorkloadPlan
from deadheat.prepare.entrants import PreparedEntrant
from deadheat.prepare.estimate import forecast, guess_step
from deadheat.prepare.machines import Machines
from deadheat.prepare.occupancy import Occupancy
from deadheat.prepare.prepared_race import PreparedRace, by_remark
from deadheat.prepare.workloads import PreparedWorkload
from deadheat.progress import roughly
from deadheat.race.remote import remote_problems
from deadheat.reports import units
from deadheat.reports.intervals import LAUNCH_SPREAD

_MOST_LISTED = 6


def rehearse(plan: Plan, bare: bool, machines: Machines) -> int:
    """Print plain lines, so that a command can be copied whole, and return the exit code."""
    prepared = PreparedRace(plan, bare=bare, machines=machines, offline_ok=True)
    occupancy = prepared.occupancy()
    for workload in prepared.workloads:
        print(f"Workload {workload.name}: {workload.record.description}")
        print(f"  steps: {_steps(workload, bool(plan.budget))}")
        for note in [*workload.content.notes, *_repeats(prepared, workload, plan.workloads[workload.name])]:
            print(f"  {note}")
    for task in prepared.tasks:
        print(f"Accuracy {task.record.name}: {task.record.description}", *task.record.notes, sep="\n  ")
    if not prepared.tokenizer.file:
        print("There is no tokenizer, so prompt lengths are approximate.")
    for entrant in _worth_showing(prepared):
        planned = [preview(entrant.adapter, spec) for spec in entrant.replicas]
        print(f"\nEntrant {entrant.spec.id} ({entrant.spec.runtime}):")
        for replica in planned:
            print(f"  {prepared.redact(replica.command)}")
        for warning in [*planned[0].warnings, *entrant.record.efficiency_notes, *occupancy.notes(entrant)]:
            print(f"  note: {prepared.redact(warning)}")
        if fit := prepared.feasibility(entrant).fit(occupancy.used_gib(entrant)):
            for line in _memory(fit, prepared.workloads):
                print(f"  {line}")
    for line in _sweeps(prepared, plan.engines):
        print(line)
    print("", *_time(prepared, plan.budget), sep="\n")
    return _verdict(prepared, occupancy)


def _verdict(prepared: PreparedRace, occupancy: Occupancy) -> int:
    in_plan = prepared.plan_problems() + remote_problems(prepared)
    in_machine = by_remark(prepared.machine_problems(occupancy))
    doubts = by_remark({each.spec.id: _doubts(prepared, each, occupancy) for each in prepared.entrants})
    skipped = by_remark({each.spec.id: _unchecked(prepared, each, occupancy) for each in prepared.entrants})
    for label, lines in {"problem": [*in_plan, *in_machine], "warning": doubts, "not checked": skipped}.items():
        for line in lines:
            print(f"{label}: {prepared.redact(line)}")
    if not (in_plan or in_machine or doubts):
        checks = "the checks that could be made" if skipped else "every check"
        print(f"The plan and this {'cluster' if prepared.machines.is_cluster else 'machine'} passed {checks}.")
    if in_plan:
        return 2
    return 1 if in_machine else 0


def _doubts(prepared: PreparedRace, entrant: PreparedEntrant, occupancy: Occupancy) -> Iterator[str]:
    """These are estimates, so they do not set the exit code."""
    yield from machine_warnings(entrant.spec)
    feasibility, used_gib = prepared.feasibility(entrant), occupancy.used_gib(entrant)
    is_refused = occupancy.refusals(entrant) or feasibility.too_large(used_gib)
    if not is_refused and (fit := feasibility.fit(used_gib)) and (doubt := fit.doubt()):
        yield doubt


def _unchecked(prepared: PreparedRace, entrant: PreparedEntrant, occupancy: Occupancy) -> Iterator[str]:
    if entrant.spec.endpoint:
        yield "whether it is up, since a dry run does not contact a running server"
    elif prepared.machines.is_cluster:
        yield "whether a node can start it, which each finds out when a launch reaches it"
    else:
        yield from unchecked(entrant.adapter, entrant.spec)
    yield from prepared.feasibility(entrant).unchecked()
    yield from occupancy.unchecked(entrant)


def _steps(workload: PreparedWorkload, budgeted: bool) -> str:
    listed = units.load(*workload.loads)
    if workload.climbs:
        listed += ", until throughput stops rising"
    if workload.record.searched:
        listed = f"a search for capacity; then, if time is left, {listed}" if budgeted else f"{listed}; then a search"
    return f"{listed}; and steps at random arrivals, for the bill" if workload.needs_bill_steps else listed


def _time(prepared: PreparedRace, budget: str | None) -> Iterator[str]:
    guess, budget_s = forecast(prepared), prepared.rules.budget_s
    rounds = f"{guess.rounds} round{'s' if guess.rounds > 1 else ''}"
    machine = " of one machine" if prepared.machines.is_cluster else ""
    if not budget_s:
        yield f"{rounds} will take {roughly(guess.total_s)}{machine}, at a guess, besides any downloads."
    else:
        yield f"At a guess, the budget of {budget}{machine} is enough for {rounds}. Downloads are extra."
        shares = {
            "starting the engines afresh in each round": guess.rounds * guess.starting_s,
            "measuring in round 1, to find roughly where the limit is": guess.first_round_s,
            "measuring in later rounds, only near that limit": (guess.rounds - 1) * guess.later_round_s,
            "steps with random arrivals, to size the monthly bill": guess.bill_s,
            "steps with other prompt and reply lengths, for predictions": guess.timing_s,
        }
        yield from (f"  {what}: {roughly(seconds)}" for what, seconds in shares.items() if seconds)
        if guess.total_s > budget_s:
            yield f"Two rounds always run, so it may take {roughly(guess.total_s)}, which is over the budget."
        if guess.curves_s:
            curves = roughly(guess.starting_s + guess.curves_s)
            yield f"A clear answer ends the race early. Any time that is left goes to the curves, which take {curves}."
    if guess.lead:
        yield (
            f"That should find a lead of {guess.lead:.0%} or more, if launches vary by {LAUNCH_SPREAD:.0%}. "
            "A smaller one needs more rounds."
        )


def _worth_showing(prepared: PreparedRace) -> list[PreparedEntrant]:
    """Of a large sweep, the first with each model: the others differ from it by a few flags."""
    sizes = Counter(entrant.record.sweep for entrant in prepared.entrants)
    shown: dict[object, PreparedEntrant] = {}
    for entrant in prepared.entrants:
        sweep = entrant.record.sweep
        shown.setdefault(
            (sweep, entrant.spec.model) if sweep and sizes[sweep] > _MOST_LISTED else entrant.spec.id, entrant
        )
    return list(shown.values())


def _sweeps(prepared: PreparedRace, engines: Mapping[str, EnginePlan]) -> Iterator[str]:
    if not (sizes := Counter(entrant.record.sweep for entrant in prepared.entrants if entrant.record.sweep)):
        return
    for name, size in sizes.items():
        factors = " × ".join(f"{key} ({len(values)})" for key, values in engines[name].sweep.items())
        rest = " The first with each model is shown above." if size > _MOST_LISTED else ""
        yield f"\nSweep {name}: {size:,} entrants, from {factors}.{rest}"
    alike = defaultdict(list)
    for name, why in prepared.skipped.items():
        alike[why].append(name)
    for why, names in alike.items():
        yield f"  skipped {len(names):,}, as {why}\n    {units.some(names, '; ')}"
    launches = forecast(prepared).rounds * len(prepared.entrants)
    steps = launches * sum(len(workload.loads) for workload in prepared.workloads)
    searches = ", and the searches' own" if any(workload.record.searched for workload in prepared.workloads) else ""
    baseline = prepared.entrants[0].spec.id
    yield f"That is {launches:,} launches and {steps:,} steps{searches}. The baseline is {baseline}."


def _memory(fit: Fit, workloads: list[PreparedWorkload]) -> Iterator[str]:
    shape = fit.shape
    active = f" ({units.quantity(shape.active_parameters)} active)" if shape.routed_bytes else ""
    others = f", less {fit.used_gib:.1f} GiB in use" if fit.used_gib >= 0.1 else ""
    yield (
        f"weights: {gib(shape.weight_bytes)} for {units.quantity(shape.parameters)} parameters{active}, "
        f"in {fit.memory_share:.0%} of {shape.shards} × {fit.card} ({fit.memory_gib:.3g} GiB){others}"
    )
    if not fit.cache_tokens:
        return
    yield f"KV cache: about {gib(fit.cache_bytes)}, or {units.quantity(fit.cache_tokens)} tokens"
    for workload in workloads:
        tokens, top = workload.demand.request_tokens, workload.demand.top_concurrency
        held = fit.requests_of(tokens)
        must_wait = workload.load_kind == "concurrency" and held < top
        crowded = f"; at {units.load(units.Load(concurrency=top))}, some may wait" if must_wait else ""
        yield f"{workload.name}: room for about {held:,} of its longest requests ({tokens:,} tokens) at once{crowded}"


def _repeats(prepared: PreparedRace, workload: PreparedWorkload, table: WorkloadPlan) -> list[str]:
    """Said of any file: a fast engine can get through it more often than we guess."""
    if not (rows := workload.content.file_rows):
        return []
    how = "untouched, so it may be cached" if table.reuse else "with a fresh marker, so it is not cached"
    which = "The shortest file" if table.mix else "The file"
    counted = f"{rows:,} rows" if rows > 1 else "1 row"
    lines = [f"{which} has {counted}, and starts again after that many, each time {how}."]
    top = workload.loads[-1]
    sent = guess_step(prepared, workload, top)[1] * workload.content.rows_per_request
    if not table.mix and (passes := sent / rows) > 1:
        lines.append(f"At {units.load(top)} it will be sent about {units.number(passes)} times.")
    return lines
