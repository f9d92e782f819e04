"""The runs of a merged report, under names that tell apart whatever must not be confused."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.analysis import Analysis
from deadheat.reports.compare.accuracy import Examined
from deadheat.reports.fairness.setups import traffic_of
from deadheat.reports.money.terms import Terms, with_terms
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.renaming import with_ids, with_names
from deadheat.reports.store.run import Run, Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.verdict.what_if import Prices, refuse_unlike_cards, with_prices, with_targets


@dataclass
class Member:
    label: str
    folder: RunFolder
    original: Run
    run: Run
    """Renamed, with its entrants and workloads in the original's order."""

    @cached_property
    def examined(self) -> Examined:
        analysis = Analysis(self.folder, self.run)
        return Examined(analysis.summary(), analysis.sheets)

    @property
    def summary(self) -> Summary:
        return self.examined.summary

    @cached_property
    def old_names(self) -> dict[str, str]:
        return {new.id: old.id for new, old in zip(self.run.entrants, self.original.entrants, strict=True)}


def read_members(
    paths: Sequence[Path], slo: Mapping[str, float] | None, per_gpu_hour: Prices, per_hour: Prices, terms: Terms
) -> list[Member]:
    folders = [RunFolder(path) for path in paths]
    runs = [folder.read() for folder in folders]
    for index, run in enumerate(runs):
        if run in runs[:index]:
            raise InputError(f"{paths[runs.index(run)]} and {paths[index]} are the same run. Give each run once.")
    if slo is not None:
        runs = [with_targets(run, slo) for run in runs]
    labelled = dict(zip(_labels(paths), runs, strict=True))
    members = [
        Member(label, folder, run, _renamed(label, labelled))
        for folder, (label, run) in zip(folders, labelled.items(), strict=True)
    ]
    names = Counter(name for member in members for name in member.old_names)
    if clash := [name for name, count in names.items() if count > 1]:
        raise InputError(f"Two entrants would both be called {clash[0]}. Rename one of the folders.")
    currencies = list(dict.fromkeys(run.currency for run in runs if run.currency))
    terms = replace(terms, currency=terms.currency or next(iter(currencies), None))
    for member in members:
        if len(currencies) > 1 and member.run.currency not in (None, terms.currency):
            member.run = _unpriced(member.run)
        member.run = with_terms(member.run, _own_terms(terms, member, members))
    for prices in (per_gpu_hour, per_hour):
        _refuse_unknown_names(prices, members)
        _refuse_shared_by_unlike_cards(prices, members)
    for member in members:
        member.run = with_prices(member.run, _own(per_gpu_hour, member), _own(per_hour, member))
    return members


def _unpriced(run: Run) -> Run:
    """Nothing is converted, so its prices cannot stand beside those in another currency."""
    entrants = [structs.replace(entrant, price_per_hour=None, token_prices=None) for entrant in run.entrants]
    return structs.replace(run, entrants=entrants, hosted={})


def _labels(paths: Sequence[Path]) -> list[str]:
    """The folders' names, or as much of their paths as tells them apart."""
    parts = [path.resolve().parts for path in paths]
    depth = 1
    while len({own[-depth:] for own in parts}) < len(set(parts)):
        depth += 1
    return [str(Path(*own[-depth:])) for own in parts]


def _renamed(label: str, runs: Mapping[str, Run]) -> Run:
    run, others = runs[label], [other for name, other in runs.items() if name != label]
    entrants = {entrant.id for other in others for entrant in other.entrants}
    tasks = {task.name for other in others for task in other.tasks}
    renamed = with_names(
        run,
        {e.id: f"{e.id}@{label}" if e.id in entrants else e.id for e in run.entrants},
        {workload.name: _workload_name(workload, runs) for workload in run.workloads},
        {task.name: f"{task.name}@{label}" if task.name in tasks else task.name for task in run.tasks},
    )
    return with_ids(renamed, lambda old: f"{label}/{old}")


def _workload_name(workload: Workload, runs: Mapping[str, Run]) -> str:
    """Namesakes stay one workload only if they sent the same traffic and had the same targets."""
    alike = {
        label: traffic_of(other) == traffic_of(workload)
        for label, run in runs.items()
        for other in run.workloads
        if other.name == workload.name
    }
    return workload.name if all(alike.values()) else f"{workload.name}@{next(filter(alike.get, alike))}"


def _refuse_unknown_names(prices: Prices, members: Sequence[Member]) -> None:
    names = [name for member in members for name in (member.label, *member.old_names)]
    old_names = [name for member in members for name in member.old_names.values()]
    for name in prices if isinstance(prices, Mapping) else ():
        if name not in names + old_names:
            raise InputError(f"There is no run or entrant {name!r} to price. There are {', '.join(names)}.")


def _refuse_shared_by_unlike_cards(prices: Prices, members: Sequence[Member]) -> None:
    sharing = defaultdict(list)
    for member in members:
        names = _names_priced(prices, member) if isinstance(prices, Mapping) else {}
        for entrant in member.run.entrants:
            if entrant.id in names or isinstance(prices, int | float):
                sharing[names.get(entrant.id)].append(entrant)
    for entrants in sharing.values():
        refuse_unlike_cards(entrants)


def _own(prices: Prices, member: Member) -> Prices:
    if not isinstance(prices, Mapping):
        return prices
    hosted = {entrant.id for entrant in member.run.entrants if entrant.is_hosted}
    priced = _names_priced(prices, member).items()
    return {entrant: prices[name] for entrant, name in priced if not (entrant in hosted and name == member.label)}


def _own_terms(terms: Terms, member: Member, members: Sequence[Member]) -> Terms:
    """Hosted prices name an entrant as it is called here or in its own run, or else an API that none raced."""
    raced = {name for each in members for pair in each.old_names.items() for name in pair}
    hosted = {name: prices for name, prices in terms.hosted.items() if name not in raced}
    for new, old in member.old_names.items():
        if prices := terms.hosted.get(new) or terms.hosted.get(old):
            hosted[new] = prices
    return replace(terms, hosted=hosted)


def _names_priced(prices: Mapping[str, float], member: Member) -> dict[str, str]:
    """By entrant. The most exact name wins: the entrant's here, its name in its own run, and then that run's."""
    return {new: name for new, old in member.old_names.items() for name in (member.label, old, new) if name in prices}
