"""deadheat from Python. The first paragraph of each public docstring is its line in the reference."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from deadheat.loadgen.common.errors import InputError
from deadheat.plan.file import load_plan
from deadheat.plan.model import Plan
from deadheat.plan.paths import anchored
from deadheat.progress import NotebookProgress, notebook_shell
from deadheat.race.observer import Observer
from deadheat.reports.analysis import Analysis
from deadheat.reports.compare import gate
from deadheat.reports.compare.accuracy import Examined
from deadheat.reports.compare.limits import TOLERANCE, Share
from deadheat.reports.compare.merge.combine import combine
from deadheat.reports.compare.merge.members import read_members
from deadheat.reports.compare.values import Comparison
from deadheat.reports.money.terms import Hosted, Terms, with_terms
from deadheat.reports.render import tables
from deadheat.reports.render.export import export
from deadheat.reports.render.pages import notebook
from deadheat.reports.render.pages.text import printable
from deadheat.reports.render.pages.timing import of_predictions
from deadheat.reports.render.site.publish import add_to_site
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.timing import Predictions
from deadheat.reports.store.verdicts import Verdict
from deadheat.reports.verdict.what_if import Prices, with_prices, with_targets

AnyPath = str | os.PathLike[str]
RUNS = Path("runs")


class Result:
    """A run folder, and all that follows from it."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    @property
    def folder(self) -> Path:
        """Where the run is saved."""
        return self._analysis.folder.path

    @cached_property
    def summary(self) -> Summary:
        """Every figure, as a `Summary`."""
        return self._analysis.summary()

    @property
    def verdicts(self) -> list[Verdict]:
        """Each `Verdict`."""
        return self.summary.verdicts

    def steps(self) -> pa.Table:
        """An Arrow table with a row for each load that was measured."""
        return tables.steps_table(self.summary)

    def requests(self) -> pa.Table:
        """An Arrow table of every request. A step's figures cover those with `in_window`."""
        return tables.requests_table(self._analysis)

    def export(self, path: AnyPath) -> None:
        """Write the report in the suffix's format. Only an earlier report is ever replaced."""
        export(self.summary, Path(path))

    def __str__(self) -> str:
        damage = dict.fromkeys(check.message for check in self._analysis.damage())
        return "\n".join([*damage, *(f"{answer.workload}: {answer.sentence}" for answer in self.summary.answers)])

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/html": notebook.render(self.summary), "text/plain": printable(str(self))}


def run(
    plan: Plan | AnyPath | dict[str, Any] = "benchmarks.toml",
    *,
    out: AnyPath | None = None,
    resume: bool = False,
    bare: bool = False,
    observer: Observer | None = None,
    ray: str | None = None,
) -> Result:
    """Race a `Plan`, a plan file or a dict of its tables. An engine that fails raises nothing.

    The failure is in the result. An interrupt is raised once all is saved. In a notebook the race shows its progress,
    unless it is given an `observer`.
    """
    from deadheat.cluster import machines_at
    from deadheat.prepare.prepared_race import prepare_race
    from deadheat.race.runner import run_race

    if isinstance(plan, dict):
        plan = anchored(Plan.from_dict(plan), Path.cwd())
    elif not isinstance(plan, Plan):
        plan = load_plan(plan)
    folder = choose_folder(out, resume).absolute()
    watching = NotebookProgress() if not observer and notebook_shell() else nullcontext(observer or Observer())
    with watching as observer, machines_at(ray, plan.engines.values()) as machines:
        analysis = run_race(prepare_race(plan, bare=bare, machines=machines), folder, resume=resume, observer=observer)
    if analysis.run.status == "interrupted":  # All is saved by now, and the caller's own loop should stop too.
        raise KeyboardInterrupt
    return Result(analysis)


def open_run(
    folder: AnyPath,
    *,
    slo: Mapping[str, float] | None = None,
    price_per_gpu_hour: Prices = None,
    price_per_hour: Prices = None,
    demand: float | None = None,
    currency: str | None = None,
    hosted: Hosted | None = None,
    title: str | None = None,
) -> Result:
    """Open a saved run, at its own targets and prices or at new ones. A price may be a dict by entrant.

    `slo` and `hosted` are as in a plan, such as `hosted={"acme": {"input": 0.2, "output": 0.6}}`.
    """
    run_folder = RunFolder(Path(folder).absolute())
    terms = Terms.checked(demand, currency, hosted, title)
    record = with_prices(with_terms(run_folder.read(), terms), price_per_gpu_hour, price_per_hour)
    return Result(Analysis(run_folder, record if slo is None else with_targets(record, slo)))


def merge(
    *folders: AnyPath,
    slo: Mapping[str, float] | None = None,
    price_per_gpu_hour: Prices = None,
    price_per_hour: Prices = None,
    demand: float | None = None,
    currency: str | None = None,
    hosted: Hosted | None = None,
    title: str | None = None,
) -> Summary:
    """Join several runs, and say what differs between them."""
    if len(folders) < 2:
        raise InputError("Give at least two run folders to merge, or open one with open_run.")
    terms = Terms.checked(demand, currency, hosted, title)
    return combine(read_members([*map(Path, folders)], slo, price_per_gpu_hour, price_per_hour, terms))


def compare(
    old: Result | AnyPath,
    new: Result | AnyPath,
    *,
    tolerance: Share = TOLERANCE,
    fail_on: Mapping[str, Share] | None = None,
) -> Comparison:
    """Check whether a new run is worse than an old one. Write a share as 0.1 or as "10%"."""
    results = (given if isinstance(given, Result) else open_run(given) for given in (old, new))
    before, after = (Examined(result.summary, result._analysis.sheets) for result in results)
    return gate.compare(before, after, tolerance=tolerance, fail_on=fail_on)


def predict(
    run: Result | AnyPath,
    *,
    workload: str | None = None,
    price_per_gpu_hour: Prices = None,
    price_per_hour: Prices = None,
    **keys: Any,
) -> Predictions:
    """Estimate a workload with other plan keys, such as `prompt_tokens=1024, rate=[5, 10]`."""
    from deadheat.predicting.answer import answer, find_workload
    from deadheat.predicting.question import Question

    if shell := notebook_shell():  # The type belongs to the store, which knows no page.
        as_html = shell.display_formatter.formatters["text/html"]
        as_html.for_type(Predictions, lambda found: notebook.render_blocks(of_predictions(found)))
    result = run if isinstance(run, Result) else open_run(run)
    summary, priced = result.summary, with_prices(result._analysis.run, price_per_gpu_hour, price_per_hour)
    question = Question(find_workload(summary, workload), keys)
    return answer(replace(summary, entrants=priced.entrants), question, result._analysis.sample)


def publish(
    *folders: AnyPath, site: AnyPath, with_text: bool = False, with_addresses: bool = False, with_all_data: bool = False
) -> Path:
    """Add runs to a static site, and return its front page."""
    return add_to_site(
        [*map(Path, folders)],
        Path(site),
        with_text=with_text,
        with_addresses=with_addresses,
        with_all_data=with_all_data,
    )


def choose_folder(out: AnyPath | None, resume: bool) -> Path:
    if out is not None:
        return Path(out)
    if not resume:
        return RUNS / datetime.now().strftime("%Y-%m-%d-%H%M%S-%f")  # Two runs may begin in one second.
    if not (manifests := list(RUNS.glob("*/run.json"))):
        raise InputError(f"There is no run to resume in {RUNS}/. Name its folder with --out.")
    return max(manifests, key=lambda path: path.stat().st_mtime).parent
