"""Recognises what a record of a task file asks, and how its answer is graded, by its fields.

The usual names of the fields are below, and the constants here and in `choices` have all the others.

- `question` and `answer`: graded as a number if it is one, and otherwise exactly. A list gives several right answers.
- An answer that ends in `#### 18` is GSM8K's. It is asked step by step with no examples, and graded on that number.
- `system`, `instruction` and `input` join the question in one prompt.
- An answer of true or false makes a yes-or-no question, and either word is right.
- `choices`, or columns such as `A` and `B`, make it multiple choice, as in MMLU, ARC and HellaSwag. TruthfulQA's
  choices keep the file's order, which puts the right one first. SciQ's are in alphabetical order.
- `context` makes it a question on that text, and the reply must contain the answer.
- `passages`, with an `answer` or a `right_passage`, make it a log of retrieval (RAG). Retrieval hit if the right
  passage is among them or, with none given, if one contains the answer. After a miss, the right reply is to decline.
  An answer of over 12 words, or a yes or no, cannot be looked for, so its row needs a `right_passage`.
"""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from deadheat.loadgen.files.common.fields import Fields
from deadheat.loadgen.files.common.record import Record, Unusable, keyed, shown
from deadheat.loadgen.files.common.unsent import Unsent
from deadheat.plan.accuracy import TaskPlan
from deadheat.questions.cells import ADVICE, contents_of, is_number_list, named, text_of, texts_in, whole
from deadheat.questions.choices import Choices, choices_of, same_text, take_distractors
from deadheat.questions.grounding import with_passages
from deadheat.questions.keys import Key, key_of
from deadheat.questions.unasked import refuse_unread_choices, spare_fields
from deadheat.reports.accuracy.graders import NUMBER, contains, final_number
from deadheat.reports.accuracy.sheets import Grader, Question

_ASKED = ("question", "prompt", "query", "problem", "user_input", "question_stem", "question_text")
_UNFINISHED = ("ctx", "goal", "sentence")
QUESTIONS = (*_ASKED, "input", "instruction", *_UNFINISHED)
_TRUTHS = ("right_answer", "expected", "target", "reference", "ground_truth", "ground_truths", "expected_output")
_ANSWERS = ("answer", "answers", *_TRUTHS, "answer_key", "correct_answer", "expected_answer", "answers.text")
_KEYS = ("label", "answer_index", "answer_idx", "correct", "correct_option", "correct_answer_num", "gold", "cop")
_RETRIEVED = ("passages", "retrieved_passages", "retrieved_contexts", "retrieved", "contexts", "documents")
_RIGHT_PASSAGES = ("right_passage", "gold_passage", "relevant_passage", "reference_contexts", "passage")
_GIVEN = ("context", "passage", "paragraph", "article", "story", "premise")
_YES_OR_NO = {"true": ["yes", "true"], "false": ["no", "false"]}
_LOOKS_NUMERIC = re.compile(r"[-−]?\$?\d([\d.,]*\d)?")
_LONGEST_SPAN_WORDS = 12


class Row(NamedTuple):
    layout: str
    question: Question
    retrieved: bool | None = None
    """In a RAG log: whether the passages hold the answer."""
    key: Key | None = None
    """It becomes the question's answers once the whole file has been read."""


def row_of(record: Record, plan: TaskPlan, unsent: Unsent) -> Row:
    fields = Fields(_flattened(record))
    if plan.answer_column:
        named(fields, plan.answer_column)  # So that it is not taken for a choice or a passage, and shown.
    asked = _asked(fields, plan)
    if choices := choices_of(fields, plan.choices_column or []) or _among_distractors(fields, plan):
        row = _multiple_choice(fields, plan, asked, choices)
    elif plan.grader == "multiple_choice":
        row = _listing_its_choices(fields, plan, asked)
    elif (retrieved := _retrieved(fields)) is not None:
        row = _rag(fields, plan, asked, retrieved)
    elif passages := _passages(fields):
        row = _on_passages(fields, plan, asked, passages)
    else:
        row = _closed_book(fields, plan, asked)
    if not choices and not plan.grader:
        refuse_unread_choices(fields, row.question)
    unsent.add(fields, spare_fields(fields, row.question))
    return row


def _flattened(record: Record) -> Record:
    """ARC and CommonsenseQA, as their authors publish them, keep the choices inside the question."""
    inner = record.fields.get("question")
    if isinstance(inner, dict) and "stem" in inner:
        beside = {name: cell for name, cell in inner.items() if name != "stem"}
        return record._replace(fields=record.fields | beside | {"question": inner["stem"]})
    return record


def _asked(fields: Fields, plan: TaskPlan) -> str:
    if plan.question_column:
        cells = [named(fields, name) for name in plan.question_column]
    else:
        fields.record.require(QUESTIONS, ADVICE)
        # A row whose `question` is empty has none, whatever a `prompt` beside it holds.
        question = fields.take(name) if (name := fields.left.find(_ASKED)) else None
        cells = [fields.take("instruction", "instructions"), question, fields.take("input")]
        if not any(map(text_of, cells)):
            cells = [fields.take(*_UNFINISHED)]
    if not any(map(text_of, cells)):
        raise Unusable("an empty question")
    if not plan.question_column:
        cells.insert(0, fields.take("system", "system_prompt"))
    for cell in cells:
        if isinstance(cell, list | dict):
            raise fields.record.error(f"the question is {shown(cell)}. It must be text.")
    return "\n\n".join(dict.fromkeys(filter(None, map(text_of, cells))))


def _closed_book(fields: Fields, plan: TaskPlan, asked: str) -> Row:
    record, answers = fields.record, _answers(fields, plan)
    if plan.grader in (None, "numeric") and (worked := re.search(r"^#### (.+)\Z", answers[0], re.MULTILINE)):
        prompt = f"{asked}\n\nWork it out step by step, and end with the answer as a number."
        return Row("GSM8K", _question(record, prompt, "numeric", [worked[1]]))
    if not plan.grader and (either := _yes_or_no(answers)):
        return Row("yes-or-no questions", _question(record, _in_one_word(asked), "exact", either))
    grader = plan.grader or ("numeric" if all(map(_LOOKS_NUMERIC.fullmatch, answers)) else "exact")
    return Row("questions and answers", _question(record, asked, grader, answers))


def _yes_or_no(answers: list[str]) -> list[str] | None:
    return _YES_OR_NO.get(answers[0].lower()) if len(answers) == 1 else None


def _in_one_word(asked: str) -> str:
    return asked if contains(asked, "true") and contains(asked, "false") else f"{asked}\nAnswer yes or no."


def _question(record: Record, prompt: str, grader: Grader, answers: list[str], **more: Any) -> Question:
    if grader == "numeric":
        answers = [_number(record, answer) for answer in answers]
    for pattern in answers if grader == "regex" else ():
        try:
            re.compile(pattern)
        except re.error as error:
            raise record.error(f"{shown(pattern)} is not a regular expression ({error}). Mend it there.") from None
    return Question(id=record.place, prompt=prompt, grader=grader, answers=answers, **more)


def _number(record: Record, answer: str) -> str:
    maybe_decimal_comma = record.separator == ";" and re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}", answer)
    if maybe_decimal_comma or not NUMBER.fullmatch(answer.removeprefix("$")):
        raise record.error(
            f"the answer {shown(answer)} is not plainly a number. Write it like 1234.5, or set another `grader`."
        )
    return str(final_number(answer))


def _among_distractors(fields: Fields, plan: TaskPlan) -> Choices | None:
    if plan.grader not in (None, "multiple_choice") or not (wrong := take_distractors(fields)):
        return None
    right = _answers(fields, plan)[0]
    choices = Choices(sorted({right, *wrong}))  # So that its place does not give the right one away.
    return choices._replace(right=same_text(right, choices))


def _multiple_choice(fields: Fields, plan: TaskPlan, asked: str, choices: Choices) -> Row:
    record = fields.record
    if plan.grader not in (None, "multiple_choice"):
        raise record.error(f"this question has choices, which the {plan.grader} grader cannot mark. Remove `grader`.")
    key = None
    if choices.right is None:
        cell = _answer_cell(fields, plan, [*_ANSWERS, *_KEYS])
        as_written = text_of(cell)
        if plan.answer_is != "text" and not same_text(as_written, choices):
            cell = contents_of(record, cell, numbers=True)
        entries = cell if isinstance(cell, list) else [cell]
        answers = texts_in(record, cell) if isinstance(cell, list | dict) else list(filter(None, [as_written]))
        if answers:
            key = key_of(record, answers, type(entries[0]) in (int, float), choices)
    if not (key or choices.right):
        raise Unusable("no answer")
    if record.find(["endings"]) and record.find(["ctx"]):  # HellaSwag gives only the start of a story.
        asked = f"{asked}\nWhich ending is the most likely?"
    options = [f"{letter}. {text}" for letter, text in choices.by_letter.items()]
    prompt = "\n\n".join([*_passages(fields), "\n".join([asked, *options, "Answer with the letter alone."])])
    question = _question(record, prompt, "multiple_choice", choices.right or [], choices=choices.texts)
    return Row("multiple-choice questions", question, key=key)


def _listing_its_choices(fields: Fields, plan: TaskPlan, asked: str) -> Row:
    letters = [answer.strip("().").upper() for answer in _answers(fields, plan)]
    if not set(letters) <= set(string.ascii_uppercase):
        raise fields.record.error(f"the answer {shown(letters[0])} is not a letter. Give one, or add `choices`.")
    prompt = "\n\n".join([*_passages(fields), asked])
    return Row("multiple-choice questions", _question(fields.record, prompt, "multiple_choice", letters))


def _passages(fields: Fields) -> list[str]:
    texts = [text for name in (*_RETRIEVED, *_GIVEN) for text in texts_in(fields.record, fields.take(name))]
    return list(dict.fromkeys(texts))


def _on_passages(fields: Fields, plan: TaskPlan, asked: str, passages: list[str]) -> Row:
    """Nothing was retrieved here, so the answer stands whether or not the passages spell it out."""
    record, prompt = fields.record, with_passages(passages, asked)
    spans = contents_of(record, record.get(plan.answer_column or "answers"))
    if isinstance(spans, dict) or (spans is None and record.find(["answers.text"])):
        answers = list(dict.fromkeys(_answers(fields, plan, optional=True)))
        return Row("SQuAD", _question(record, prompt, plan.grader or "squad", answers, has_passages=True))
    if text_of(fields.take("is_impossible")).lower() == "true":
        return Row("SQuAD", _question(record, prompt, plan.grader or "squad", [], has_passages=True))
    answers = _answers(fields, plan)
    if not plan.grader and (either := _yes_or_no(answers)):
        prompt = "\n\n".join([*passages, _in_one_word(asked)])
        return Row("yes-or-no questions", _question(record, prompt, "exact", either))
    if not plan.grader:
        answers = _with_whole_numbers(answers)
    return Row(
        "questions on passages", _question(record, prompt, plan.grader or "contains", answers, has_passages=True)
    )


def _with_whole_numbers(answers: list[str]) -> list[str]:
    return list(dict.fromkeys([*answers, *map(whole, answers)]))


def _retrieved(fields: Fields) -> Any:
    """An empty list is a search that found nothing. An empty cell is a question that had no search."""
    names = [*_RETRIEVED, "context"] if fields.left.find(_RIGHT_PASSAGES) else _RETRIEVED
    if (name := fields.left.find(names)) and text_of(fields.left.fields[name]):
        return contents_of(fields.record, named(fields, name))
    return None


def _rag(fields: Fields, plan: TaskPlan, asked: str, retrieved: Any) -> Row:
    record = fields.record
    passages = texts_in(record, retrieved)
    right_passages = texts_in(record, fields.take(*_RIGHT_PASSAGES))
    answers = _answers(fields, plan, optional=bool(right_passages))
    if not plan.grader:
        answers = _yes_or_no(answers) or _with_whole_numbers(answers)
    short = [answer for answer in answers if len(answer.split()) <= _LONGEST_SPAN_WORDS]
    quotable = [answer for answer in short if answer.lower() not in ("yes", "no", *_YES_OR_NO)]
    if right_passages:
        found = _among_retrieved(record, retrieved, right_passages)
    elif quotable and plan.grader != "regex":
        found = [passage for passage in passages if any(contains(passage, answer) for answer in quotable)]
    else:
        raise Unusable("an answer that cannot be looked for in the passages, and no right passage")
    spans = answers if plan.grader else short
    grader: Grader = (plan.grader or "contains") if spans else "quotes"
    right = (spans or found) if found else []
    question = _question(record, with_passages(passages, asked), grader, right, has_passages=True)
    return Row("a RAG log", question, bool(found))


def _among_retrieved(record: Record, retrieved: Any, wanted: list[str]) -> list[str]:
    """A right passage is given by its text, or by the id that a retrieved one carries."""
    with_ids = [keyed(entry) for entry in retrieved if isinstance(entry, dict)] if isinstance(retrieved, list) else []
    ids = [whole(right) for right in wanted]
    by_id = [text for entry in with_ids if whole(str(entry.get("id"))) in ids for text in texts_in(record, entry)]
    if retrieved and not any("id" in entry for entry in with_ids) and all(map(str.isdecimal, ids)):
        raise record.error(f"the right passage is {shown(ids[0])}, but no passage has an `id`. Give its text.")
    texts = [right for right in wanted if not with_ids or " " in right]
    return by_id or [
        passage for passage in texts_in(record, retrieved) if any(contains(passage, each) for each in texts)
    ]


def _answers(fields: Fields, plan: TaskPlan, optional: bool = False) -> list[str]:
    record = fields.record
    # Beside anything but an instruction, these are what some model replied.
    usual = [*_ANSWERS, "output", "response"] if record.find(["instruction"]) else _ANSWERS
    if optional and not plan.answer_column and not record.find(usual):
        return []
    cell = _answer_cell(fields, plan, usual)
    if isinstance(cell, str) and plan.grader == "regex":  # A pattern such as ["'] would read as a list.
        answers = [cell] if cell else []
    elif isinstance(cell, str) and plan.answer_is == "text":
        answers = [cell.strip()] if cell.strip() else []
    elif record.separator and is_number_list(cell):
        raise record.error(
            f"the answer {shown(cell)} could be a list of right answers, or one answer as it stands. "
            'For a list, put each number in quotes. For one answer, set answer_is = "text".'
        )
    else:
        answers = texts_in(record, cell)
    if record.find(["answer"]) and not plan.answer_column:
        _check_against_truth(fields, answers)
    if not answers and not optional:
        raise Unusable("no answer")
    return answers


def _answer_cell(fields: Fields, plan: TaskPlan, usual: Sequence[str]) -> Any:
    return named(fields, plan.answer_column) if plan.answer_column else named(fields, *usual)


def _check_against_truth(fields: Fields, answers: list[str]) -> None:
    # Outside a RAG log, a `reference` is as likely a citation.
    rivals = [name for name in _TRUTHS if name != "reference" or fields.record.find(_RETRIEVED)]
    if (truth := fields.left.find(rivals)) and texts_in(fields.record, fields.take(truth)) not in ([], answers):
        raise fields.record.error(
            f"`answer` and `{truth}` differ, and a log's `answer` is often what its own model replied. "
            "Name the right one with `answer_column`."
        )
