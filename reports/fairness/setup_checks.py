"""Checks on how the entrants were set up, which need no recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from deadheat.engines.common.settings import differs
from deadheat.reports import units
from deadheat.reports.fairness.nodes import several_nodes
from deadheat.reports.store.prices import unlike_cards
from deadheat.reports.store.run import Run, Workload
from deadheat.reports.store.summary import Check, Step

Result = tuple[str, list[str], str, str]
"""A check's name, the entrants at fault, its words if there are none, and its words if there are."""


def check_setup(run: Run, workload: Workload, steps: Sequence[Step]) -> list[Check]:
    results = [*_settings(run), *_speculation(run, workload, steps), *_nodes(run), *_pods(run)]
    if len(run.entrants) > 1:
        results += [*_chunks(steps), *_fields(run, workload), *_hardware(run), *_servers(run)]
    elif run.entrants[0].replicas > 1:
        results += _hardware(run)
    return [
        Check(name=name, workload=workload.name, passed=not faulty, message=bad if faulty else good, entrants=faulty)
        for name, faulty, good, bad in results
    ]


def _settings(run: Run) -> Iterator[Result]:
    doubts: dict[str, dict[str, None]] = defaultdict(dict)
    asked = [
        (launch, o) for launch in run.launches if launch.status == "ok" for o in launch.settings if o.asked is not None
    ]
    for launch, outcome in asked:
        if differs(outcome):
            doubts[launch.entrant][f"{outcome.name} is {outcome.effective}, not {outcome.asked}"] = None
    if asked:
        listed = units.some((f"{entrant}: {', '.join(names)}" for entrant, names in doubts.items()), "; ")
        yield (
            "settings",
            list(doubts),
            "No engine reported a setting other than the one asked for.",
            f"Not every setting is as the plan asks. {listed}. Set it with the engine's args, or drop it for all.",
        )


def _fields(run: Run, workload: Workload) -> Iterator[Result]:
    finished = (launch for launch in run.launches if launch.status == "ok")
    lacked = {launch.entrant: ", ".join(launch.left_out.get(workload.name, ())) for launch in finished}
    if len(set(lacked.values())) > 1:
        listed = units.some((f"{entrant} got no {fields}" for entrant, fields in lacked.items() if fields), "; ")
        yield (
            "same_fields",
            [entrant for entrant, fields in lacked.items() if fields],
            "",
            f"They were not asked the same: {listed}. Remove that for every entrant, with a null in extra_body.",
        )


def _speculation(run: Run, workload: Workload, steps: Sequence[Step]) -> Iterator[Result]:
    on = (
        launch
        for launch in run.launches
        for o in launch.settings
        if o.name == "speculation" and (o.sent or o.effective)
    )
    seen = (step.entrant for step in steps if step.speculation)
    if (names := list(dict.fromkeys([*(launch.entrant for launch in on), *seen]))) and workload.synthetic:
        yield (
            "speculation",
            names,
            "",
            f"{units.some(names)} decodes speculatively, and synthetic text distorts how often drafts are accepted. "
            "Use a file of your own prompts.",
        )


def _nodes(run: Run) -> Iterator[Result]:
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for launch in run.launches:
        if launch.place and launch.status == "ok":
            kinds[launch.entrant][launch.place.hardware] = None
    if kinds:
        mixed = {entrant: " and ".join(own) for entrant, own in kinds.items() if len(own) > 1}
        yield (
            "same_kind",
            list(mixed),
            "Each entrant had the same kind of hardware in every round.",
            f"Rounds ran on different hardware ({units.some((f'{e}: {own}' for e, own in mixed.items()), '; ')}), so "
            "figures and costs are a blend. Give each kind its own accelerator_type in Ray, and name it with `gpu`.",
        )


def _pods(run: Run) -> Iterator[Result]:
    ours = {entrant.id for entrant in run.entrants if entrant.relaunched}
    finished = [launch for launch in run.launches if launch.status == "ok" and launch.entrant in ours]
    if not any(launch.node for launch in finished):
        return
    nodes = several_nodes(finished)
    yield (
        "same_node",
        list(dict.fromkeys(launch.entrant for launch in finished if nodes)),
        "Every launch ran on the same node.",
        f"They did not all run on one node, but on {' and '.join(nodes)}, so the machines are compared as well.",
    )
    tunnelled = list(dict.fromkeys(launch.entrant for launch in finished if launch.tunnelled))
    yield (
        "no_tunnel",
        tunnelled,
        "The pods were reached directly, from inside the cluster.",
        f"{units.some(tunnelled)}: timed through a port-forward, so the figures are the tunnel's as much as the "
        "engine's. Run deadheat as a Job inside the cluster.",
    )


def _chunks(steps: Sequence[Step]) -> Iterator[Result]:
    sizes = defaultdict(list)
    for step in steps:
        if step.tokens_per_chunk:
            sizes[step.entrant].append(step.tokens_per_chunk)
    typical = {entrant: median(values) for entrant, values in sizes.items()}
    if len(typical) > 1:
        yield (
            "chunks",
            [entrant for entrant, size in typical.items() if size > 1.05 * min(typical.values())],
            "The entrants send as many tokens to a chunk, so their ITL can be compared.",
            f"Tokens to a chunk differ ({units.some(f'{name} {size:.2f}' for name, size in typical.items())}), so "
            "ITL does not rank these entrants. Compare, and set targets on, TPOT instead.",
        )


def _hardware(run: Run) -> Iterator[Result]:
    if crowded := [e.id for e in run.entrants if e.gpu_count and e.gpu_count < e.replicas]:
        advice = "gpu_count (--gpu-count) is the total: unless they share GPUs, its figures are too good."
        yield "gpu_count", crowded, "", f"{', '.join(crowded)}: fewer GPUs than addresses. {advice}"
    unpriced = [entrant.id for entrant in run.entrants if not entrant.is_priced]
    if unpriced and (len(unpriced) < len(run.entrants) or unlike_cards(run.entrants)):
        yield "prices", unpriced, "", f"They cannot be ranked by cost. Give {', '.join(unpriced)} a price."


def _servers(run: Run) -> Iterator[Result]:
    """Entrants get the same prompts, so on one server the second finds them cached."""
    endpoints = {entrant.id: entrant.model for entrant in run.entrants if not entrant.relaunched}
    sharing = defaultdict(set)
    for launch in run.launches:
        for address in launch.addresses if launch.entrant in endpoints else ():
            sharing[address, endpoints[launch.entrant]].add(launch.entrant)
    if names := sorted({name for group in sharing.values() if len(group) > 1 for name in group}):
        yield (
            "own_server",
            names,
            "",
            f"{', '.join(names)} share an address, so one may find the other's prompts cached. Give each its own.",
        )
