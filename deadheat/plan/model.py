"""The whole plan, checked."""

import os
from typing import Annotated, Any, Self

from msgspec.structs import asdict
from pydantic import AfterValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from deadheat.engines.common.settings import Settings
from deadheat.loadgen.common import limits
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.request import APIS
from deadheat.plan.accuracy import TaskPlans
from deadheat.plan.adapter import AdapterName, AdapterPlan
from deadheat.plan.duration import Duration, checked_duration, seconds_in
from deadheat.plan.engine import EnginePlan, SettingsPlan, Word
from deadheat.plan.hardware import HardwarePlan
from deadheat.plan.hosted import HostedPlan
from deadheat.plan.table import Name, Table, suggest
from deadheat.plan.workload import WorkloadPlan
from deadheat.reports.money.terms import Terms, checked_currency, checked_title
from deadheat.reports.store.run import MARGIN


class Plan(Table):
    """A plan needs at least one table under `engines`."""

    title: Annotated[str, AfterValidator(checked_title)] | None = None
    """The run's name in its report."""
    currency: Annotated[str, AfterValidator(checked_currency)] | None = None
    """A label for prices, such as `"USD"`. Nothing is converted."""
    model: str | None = None
    """A Hugging Face hub id, or a path."""
    revision: Word | None = None
    """The model's branch, tag or commit."""
    tokenizer: str | None = None
    """A hub id, a `tokenizer.json` or its folder. With none, prompt lengths are approximate. Default: a launched
    model's own."""
    seed: int = 0
    """Decides lengths and arrival times."""
    rounds: Annotated[int, Field(gt=0, le=limits.ROUNDS)] = 4
    """How often each entrant is launched afresh, at most. Default: 4, or whatever the budget allows."""
    budget: Duration | None = None
    """Time for the whole race, downloads aside, such as `"30m"`. It stops sooner once decided."""
    margin: Annotated[float, Field(ge=0, le=0.5)] = MARGIN
    """A relative difference this small is a dead heat."""
    allow_unequal_work: bool = False
    """Go on after round 1 even if the entrants did unequal work."""
    hardware: HardwarePlan = Field(default_factory=HardwarePlan)
    """The machine and its price."""
    settings: SettingsPlan = Settings()
    """Engine settings for every entrant."""
    adapters: dict[AdapterName, AdapterPlan] = Field(default_factory=dict)
    """Engines that you describe yourself."""
    engines: Annotated[dict[Name, EnginePlan], Field(min_length=1)]
    """What races."""
    workloads: Annotated[dict[Name, WorkloadPlan], Field(min_length=1)] = Field(
        default_factory=lambda: {"chat": WorkloadPlan()}
    )
    """The traffic. Default: one, `chat`."""
    accuracy: TaskPlans = Field(default_factory=dict)
    """Questions that check the answers' quality."""
    hosted: dict[Name, HostedPlan] = Field(default_factory=dict)
    """Hosted APIs to compare costs with."""

    @model_validator(mode="after")
    def _one_kind_of_work(self) -> Self:
        apis = {workload.work: workload.api for workload in self.workloads.values()}
        if len(apis) > 1:
            raise ValueError(
                f"the workloads use {' and '.join(apis.values())}, which need different kinds of model. "
                "Give each a plan of its own."
            )
        for name, task in self.accuracy.items():
            if "generate" not in apis or (task.api and APIS[task.api].work != "generate"):
                raise ValueError(f"[accuracy.{name}] grades generated text, so it cannot go with embeddings or rerank.")
        return self

    @classmethod
    def from_dict(cls, given: dict[str, Any], source: str = "The plan") -> "Plan":
        """From tables as in the plan file. Raises InputError, naming each key at fault."""
        try:
            return cls.model_validate(_paths_as_text(given))
        except ValidationError as error:
            faults = "\n".join(f"  {explain_fault(fault)}" for fault in error.errors())
            raise InputError(f"{source} cannot be run:\n{faults}") from None

    @property
    def budget_s(self) -> float | None:
        return seconds_in(self.budget) if self.budget else None

    @property
    def most_rounds(self) -> int | None:
        """None if only the budget limits them."""
        return self.rounds if "rounds" in self.model_fields_set or not self.budget else None

    @property
    def terms(self) -> Terms:
        """Each workload has its own demand."""
        hosted = {name: table.prices for name, table in self.hosted.items()}
        return Terms(title=self.title, currency=self.currency, hosted=hosted)

    def with_terms(self, terms: Terms) -> "Plan":
        changes: dict[str, Any] = {"title": terms.title, "currency": terms.currency}
        if terms.hosted:
            changes["hosted"] = self.hosted | {name: HostedPlan(**asdict(own)) for name, own in terms.hosted.items()}
        if terms.demand:
            peak = {"peak_requests_per_s": terms.demand}
            changes["workloads"] = {name: table.model_copy(update=peak) for name, table in self.workloads.items()}
        return self.model_copy(update={key: value for key, value in changes.items() if value})

    def narrowed(
        self, engines: list[str], workloads: list[str], rounds: int | None, budget: str | None = None
    ) -> "Plan":
        changes: dict[str, Any] = {
            "engines": _chosen("engine", self.engines, engines),
            "workloads": _chosen("workload", self.workloads, workloads),
        }
        if rounds:
            if rounds > limits.ROUNDS:
                raise InputError(f"--rounds: the limit is {limits.ROUNDS:,}, not {rounds:,}. Give fewer.")
            changes["rounds"] = rounds
        if budget is not None:
            try:
                changes["budget"] = checked_duration(budget)
            except ValueError as error:
                raise InputError(f"--budget: {error}") from None
        return self.model_copy(update=changes)


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _paths_as_text(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_paths_as_text(inner) for inner in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _chosen(what: str, tables: dict[str, Any], names: list[str]) -> dict[str, Any]:
    for name in names:
        if name not in tables:
            raise InputError(f"The plan has no {what} {name!r}. {suggest(name, tables)}")
    return {name: table for name, table in tables.items() if name in names or not names}


def explain_fault(fault: ErrorDetails) -> str:
    where = ".".join(str(part) for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "value_error":
        said = fault["msg"].removeprefix("Value error, ")
    elif where == "engines" and fault["type"] in ("missing", "too_short"):
        said = "there is nothing to race. Add a table such as [engines.vllm]."
    else:  # Only numbers are echoed: text may be a secret.
        found = f", not {fault['input']}" if isinstance(fault["input"], int | float) else ""
        said = f"{fault['msg'].replace('Input should', 'should')}{found}."
    return f"{where}: {said}" if where else said
