"""The fidelity task: fixed passages, cut off after a word, for each entrant to give the next token's probabilities."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.resources import files
from itertools import zip_longest
from random import Random

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.common.spec import RequiredLimits
from deadheat.engines.launch.running import RunningEngine
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.transport.destination import Destination
from deadheat.plan.accuracy import TaskPlan
from deadheat.plan.table import suggest
from deadheat.questions.compared import ComparedTask, unkeyed
from deadheat.reports.accuracy.sheets import Question, digest_of
from deadheat.reports.store.run import Task

_POSITIONS = 200
_FEWEST_WORDS = 4  # With fewer, a model has little to go on.
_ADDED_TOKENS = 3  # A server's own opening tokens, and the one that it writes.


def fidelity_task(name: str, plan: TaskPlan, seed: int, tokenizer: Tokenizer, max_context: int | None) -> ComparedTask:
    counted = ((question, tokenizer.count(question.prompt)) for question in _positions(seed))
    fitting = [each for each in counted if not max_context or each[1] + _ADDED_TOKENS <= max_context]
    if not (chosen := fitting[: plan.questions or _POSITIONS]):
        raise InputError(f"No text of [accuracy.{name}] fits a context of {max_context:,} tokens. Raise `max_context`.")
    record = Task(
        name=name,
        kind="fidelity",
        description=f"The next token's probabilities at {len(chosen):,} places in short built-in passages, at "
        f"concurrency {plan.concurrency:,}.",
        margin=0,
        digest=digest_of([question for question, _ in chosen]),
        reference=plan.reference,
    )
    if len(chosen) < (plan.questions or _POSITIONS):
        record.notes.append(f"The passages have only {len(chosen):,} places that fit the context.")
    longest = max(tokens for _, tokens in chosen)
    return ComparedTask(
        record=record,
        plan=plan,
        asked=[(asked, Request(prompt=asked.prompt, prompt_tokens=tokens, max_tokens=1)) for asked, tokens in chosen],
        destination=_destination,
        demand=RequiredLimits(
            max_concurrency=plan.concurrency,
            prompt_tokens=longest,
            output_tokens=1,
            request_tokens=longest + _ADDED_TOKENS,
        ),
    )


def fidelity_problems(task: Task, adapters: Mapping[str, Adapter]) -> Iterator[str]:
    """`adapters` are by entrant."""
    if task.reference not in adapters:
        yield (
            f"[accuracy.{task.name}] has the reference {task.reference!r}, which is not an entrant of this race. "
            + suggest(task.reference or "", adapters)
        )
    for entrant, adapter in adapters.items():
        if not adapter.next_token_dialect({}):
            yield (
                f"{entrant}: The {adapter.name} adapter cannot ask for the probabilities of tokens, which "
                f"[accuracy.{task.name}] compares. Take it out of this race, or remove that table."
            )


def _positions(seed: int) -> Iterator[Question]:
    """One from each passage in turn, so that any number of them weighs the passages alike."""
    passages = files(__package__).joinpath("passages.txt").read_text("utf-8").split("\n---\n")
    by_passage = []
    for number, passage in enumerate(passages, 1):
        # Only before a space, where a cut leaves the tokens as they are in the whole passage.
        ends = [word.end() for word in re.finditer(r"\S(?= \S)", passage)][_FEWEST_WORDS - 1 :]
        Random(f"fidelity/{seed}/{number}").shuffle(ends)
        by_passage.append([unkeyed(f"{number}:{end}", passage[:end]) for end in ends])
    return (question for turn in zip_longest(*by_passage) for question in turn if question)


def _destination(engine: RunningEngine) -> Destination:
    dialect = engine.adapter.next_token_dialect(engine.loras)
    assert dialect
    return replace(engine.destination("completions"), dialect=dialect)
