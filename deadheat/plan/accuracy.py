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
    """Every launch answers these after its timed steps. `grounding`, `truncation` and `fidelity` are built in, and any
    other NAME needs a `file`."""

    file: Annotated[str, Field(min_length=1)] | None = None
    """Your questions with their answers, or a log of retrieval-augmented requests."""
    grader: GraderName | None = None
    """`exact`, `numeric`, `contains`, `multiple_choice` or `regex`. Default: detected, as for the next five."""
    question_column: Columns | None = None
    """The question's field, or several to join."""
    choices_column: Columns | None = None
    """The field or fields with the choices."""
    answer_column: str | None = None
    """The right answer's field."""
    answer_is: Annotated[AnswerIs, BeforeValidator(_spelled)] | None = None
    """How an answer names its choice: `letter`, `text`, `from_0` or `from_1`.

    `text` also keeps an answer such as `[0, 1]` from being read as a list.
    """
    encoding: str | None = None
    """The file's text encoding."""
    max_skipped: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of rows that may be unusable. Default: 0.2."""
    questions: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """The most to ask. Default: 200.

    They are drawn by the plan's `seed`. Those too long for the context are passed over, and counted.
    """
    margin: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The loss of score that matters. Default: 0.05, or 5 points."""
    max_context: Annotated[int, Field(ge=128, le=limits.PROMPT_TOKENS // 2)] | None = None
    """The limit that `truncation` probes. Default: the engine's."""
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8
    """Questions asked at once."""
    output_tokens: Tokens | None = None
    """The cap on replies. Raise it for a model that reasons. Default: 24 to 512, by the task.

    That is 32 for grounding, 24 for truncation, 512 for a file with numeric answers, and otherwise 64.
    """
    api: Api | None = None
    """The API to ask through. Default: `chat`, unless no workload uses it."""
    reference: Annotated[str, Field(min_length=1)] | None = None
    """The entrant that `fidelity` compares the others with."""
    timeout_s: Seconds = 300
    """The limit for one question."""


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
