"""The `[accuracy.NAME]` tables."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from deadheat.loadgen.common import limits
from deadheat.loadgen.common.request import Api
from deadheat.plan.lengths import Tokens
from deadheat.plan.table import Name, Seconds, Table

BUILT_IN = ("grounding", "truncation", "fidelity")
_FOR_FILES = ("grader", "question_column", "choices_column", "answer_column", "answer_is", "encoding", "max_skipped")


def _spelled(name: Any) -> Any:
    return name.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(name, str) else name


def _one_or_more(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


Columns = Annotated[list[str], Field(min_length=1, max_length=26), BeforeValidator(_one_or_more)]
AnswerIs = Literal["letter", "text", "from_0", "from_1"]
GraderName = Annotated[Literal["exact", "numeric", "contains", "multiple_choice", "regex"], BeforeValidator(_spelled)]


class TaskPlan(Table):
    """docs/reference/plan.md explains every key."""

    file: Annotated[str, Field(min_length=1)] | None = None
    grader: GraderName | None = None
    question_column: Columns | None = None
    choices_column: Columns | None = None
    answer_column: str | None = None
    answer_is: Annotated[AnswerIs, BeforeValidator(_spelled)] | None = None
    encoding: str | None = None
    max_skipped: Annotated[float, Field(ge=0, le=1)] | None = None
    questions: Annotated[int, Field(ge=1, le=100_000)] | None = None
    margin: Annotated[float, Field(gt=0, lt=1)] | None = None
    max_context: Annotated[int, Field(ge=128, le=limits.PROMPT_TOKENS // 2)] | None = None
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8
    output_tokens: Tokens | None = None
    api: Api | None = None
    reference: Annotated[str, Field(min_length=1)] | None = None
    timeout_s: Seconds = 300


def _complete(tasks: dict[str, TaskPlan]) -> dict[str, TaskPlan]:
    for name, task in tasks.items():
        if task.file:
            task.none_of(["max_context", "reference"], f"in [accuracy.{name}], which has a file")
        elif name not in BUILT_IN:
            raise ValueError(f"[accuracy.{name}] needs a `file`. Those built in are {', '.join(BUILT_IN)}.")
        elif name == "fidelity":
            task.none_of([*_FOR_FILES, "margin", "max_context", "output_tokens", "api"], "in [accuracy.fidelity]")
            if not task.reference:
                raise ValueError('[accuracy.fidelity] needs an entrant to compare with. Add reference = "ENTRANT".')
        else:
            unused = ["max_context"] if name == "grounding" else ["questions", "margin"]
            task.none_of([*_FOR_FILES, *unused, "reference"], f"in the built-in [accuracy.{name}]")
    return tasks


TaskPlans = Annotated[dict[Name, TaskPlan], AfterValidator(_complete)]
