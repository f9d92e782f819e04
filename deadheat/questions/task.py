"""An `[accuracy.NAME]` table made ready to ask, before any engine starts."""

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from deadheat.engines.common.spec import RequiredLimits
from deadheat.engines.launch.running import RunningEngine
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.request import APIS, Api, Request
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.workloads.prose import Prose
from deadheat.plan.accuracy import TaskPlan
from deadheat.plan.lengths import TEMPLATE_TOKENS
from deadheat.questions.grounding import grounding_questions
from deadheat.questions.planted import ladder, planted_questions
from deadheat.questions.task_file import read_task
from deadheat.reports.accuracy.sheets import Question, digest_of
from deadheat.reports.store.run import Task

_QUESTIONS = 200
_MARGIN = 0.05


class PreparedTask:
    def __init__(
        self,
        name: str,
        plan: TaskPlan,
        usual_api: Api,
        seed: int,
        tokenizer: Tokenizer,
        prose: Prose,
        max_context: int | None,
        never_thinks: bool = False,
    ) -> None:
        """With `never_thinks`, the race is of a model that does not reason, so that is the model that is asked."""
        self.plan, self.api = plan, plan.api or usual_api
        self.thinking: bool | UnsetType = False if never_thinks and APIS[self.api].carries_messages else UNSET
        self._seed, self._tokenizer, self._prose = seed, tokenizer, prose
        self._questions: list[Question] = []
        self.record = record = Task(name=name, kind="graded", description="", margin=plan.margin or _MARGIN)
        if plan.file:
            candidates, record.notes, record.retrieval_hit_rate = read_task(plan.file, plan, seed)
            usual_cap = 512 if any(question.grader == "numeric" for question in candidates) else 64
            self.output_tokens = plan.output_tokens or usual_cap
            self._choose(candidates, max_context, "from the file")
        elif name == "grounding":
            self.output_tokens = plan.output_tokens or 32
            made = grounding_questions(seed, plan.questions or _QUESTIONS)
            self._choose(made, max_context, "on made-up passages, which leave every third unanswered")
        else:
            self.output_tokens = plan.output_tokens or 24
            record.kind = "truncation"
            record.description = "A fact at the start, middle or end of prompts up to and past the context's limit"
        record.description += f"; up to {self.output_tokens:,} output tokens, at concurrency {plan.concurrency:,}."

    @property
    def demand(self) -> RequiredLimits:
        """Truncation's prompts are meant not to fit, so they ask for no room."""
        longest = max((question.prompt_tokens for question in self._questions), default=0)
        return RequiredLimits(
            max_concurrency=self.plan.concurrency,
            prompt_tokens=longest,
            output_tokens=self.output_tokens,
            request_tokens=longest + self.output_tokens,
            thinking=frozenset(() if self.thinking is UNSET else [(self.api, self.thinking)]),
        )

    @property
    def requests(self) -> int:
        return len(self._questions) or 3 * len(ladder(self.plan.max_context, self.output_tokens))

    def destination(self, engine: RunningEngine) -> Destination:
        return engine.destination(self.api)

    def paper(self, engine: RunningEngine) -> list[tuple[Question, Request]]:
        """What this engine is asked."""
        return [
            (
                asked,
                Request(
                    prompt=asked.prompt,
                    prompt_tokens=asked.prompt_tokens,
                    max_tokens=self.output_tokens,
                    thinking=self.thinking,
                ),
            )
            for asked in self.questions(engine.context)
        ]

    def questions(self, context: int | None) -> list[Question]:
        """For an engine whose context is this long, if that is known."""
        if self.record.kind == "graded":
            return self._questions
        lengths = ladder(self.plan.max_context or context, self.output_tokens)
        return planted_questions(self._seed, lengths, self._tokenizer, self._prose)

    def _choose(self, candidates: list[Question], max_context: int | None, origin: str) -> None:
        record, chosen, too_long = self.record, self._questions, 0
        for question in candidates:
            tokens = self._tokenizer.count(question.prompt)
            if max_context and tokens + TEMPLATE_TOKENS + self.output_tokens > max_context:
                too_long += 1
                continue
            chosen.append(replace(question, prompt_tokens=tokens))
            if len(chosen) == (self.plan.questions or _QUESTIONS):
                break
        if not chosen:
            raise InputError(
                f"No question of [accuracy.{record.name}] fits a context of {max_context:,} tokens with "
                f"{self.output_tokens:,} to answer in. Raise `max_context`, or lower the task's `output_tokens`."
            )
        if too_long:
            record.notes.append(f"Passed over {too_long:,}: longer than the context of {max_context:,} tokens.")
        record.description = f"1 question {origin}" if len(chosen) == 1 else f"{len(chosen):,} questions {origin}"
        record.digest = digest_of(chosen)
