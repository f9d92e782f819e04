"""Whether a reply is right. No model judges: each grader is a rule.

- `exact`: it is the answer, but for case, spacing, quotes and a final full stop.
- `numeric`: its number after #### or in a LaTeX box, or else its last, equals the answer.
- `contains`: it has the answer as whole words, in any case.
- `multiple_choice`: it opens with the letter, gives or boxes it as the answer, or names that choice alone.
- `regex`: the answer, as a Python pattern, is found in it.
- `squad`: it is the answer by SQuAD's own exact match.
- `quotes`: all its words that are not the question's come from one right passage.

Where a question has no answer, the right reply is to decline. Only English refusals are recognised.
"""

import re
import string
from collections.abc import Callable
from decimal import Decimal

from deadheat.reports.accuracy.sheets import Grader, Question

NUMBER = re.compile(r"(?:(?<!\w)[-−]\$?)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)")
_FINAL_ANSWER = re.compile(r"####(?=\W*\d)(?![ *]*\d+[.):][ *]+\w)|\\boxed")  # "#### 2. Add them" is a heading.
_LATEX_COMMA = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,)(?=\d{3}(?!\d))")
_LETTER = re.compile(
    r"(?:(?i:answer|correct (?:option|choice))(?: is)?|\\boxed(?:\{\\text\w*)?)\W+([A-Z])\b"
    r"(?! (?!(?:because|since|as)\b)[a-z]|['’])"  # Not the "A" of "A blue one".
    r"|\A\W*([A-Za-z])(?:[.):]| [-–—] | is (?:the )?(?:correct|right|answer)\b|\W*(?:\n|\Z))"
)
_REFUSAL = re.compile(
    r"\b(unknown|unanswerable|no (answer|information|mention)|not enough information|insufficient information)\b"
    r"|\bno (\w+ ){1,3}(mentioned|given|stated|specified|provided|listed)\b"
    r"|(\bnot|n['’]t|\bcannot|\bunable to) (be |\w+ly )?"
    r"(know|say|state|mention|specif|provide|give|contain|include|determine|answer|tell|f(i|ou)nd|indicate|list(ed)?\b)",
    re.IGNORECASE,
)
_THOUGHT = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_PUNCTUATION = str.maketrans("", "", string.punctuation)
_FILLER = re.compile(
    "an?|the|is|are|was|were|be|been|has|have|had|do|does|did|it|its|s|they|this|that|of|in|on|at|to|by|for|from|with"
    "|as|and|or|according|based|passages?|answer"
)


def is_right(question: Question, reply: str) -> bool:
    if not question.answers:
        return declines(reply)
    if any(contains(reply, decoy) for decoy in question.decoys):
        return False
    if question.grader == "multiple_choice":
        return _letter_chosen(reply, question.choices) in question.answers
    if question.grader == "quotes":
        claimed = content_words(reply) - content_words(question.prompt.rpartition("Question:")[2])
        return bool(claimed) and any(claimed <= content_words(passage) for passage in question.answers)
    return any(_MATCHES[question.grader](reply, answer) for answer in question.answers)


def without_thought(text: str) -> str:
    """Some servers leave a model's reasoning in its answer."""
    return _THOUGHT.sub("", text).strip()


def declines(reply: str) -> bool:
    return bool(_REFUSAL.search(reply))


def contains(text: str, phrase: str) -> bool:
    """As whole words and whole numbers: 18 is in neither 180 nor 18.5."""
    whole = rf"(?<!\w)(?<!\d[.,]){re.escape(_plain(phrase))}(?!\w|[.,]\d)"
    return bool(re.search(whole, _plain(text)))


def content_words(text: str) -> set[str]:
    return {word for word in re.findall(r"\w+", text.casefold()) if not _FILLER.fullmatch(word)}


def final_number(text: str) -> Decimal | None:
    """The one marked as the answer, or else the last."""
    *marked, rest = _FINAL_ANSWER.split(_LATEX_COMMA.sub(",", text))
    if not (numbers := NUMBER.findall(rest)):
        return None
    return Decimal(re.sub("[,$]", "", numbers[0 if marked else -1]).replace("−", "-"))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).lstrip("\"'`*“ ").rstrip("\"'`*”.! ") or text.strip()


def _as_squad_does(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()


def _letter_chosen(reply: str, choices: list[str]) -> str | None:
    options = {letter: choice for letter, choice in zip(string.ascii_uppercase, choices, strict=False) if choice}
    said: list[str] = [(stated or opening).upper() for stated, opening in _LETTER.findall(reply)]
    if letters := [letter for letter in said if letter in options or not options]:
        return letters[-1]
    named = [letter for letter, choice in options.items() if contains(reply, choice)]
    return named[0] if len(named) == 1 else None


_MATCHES: dict[Grader, Callable[[str, str], bool]] = {
    "exact": lambda reply, answer: _plain(reply) == _plain(answer),
    "numeric": lambda reply, answer: final_number(reply) == Decimal(answer),
    "contains": contains,
    "regex": lambda reply, pattern: bool(re.search(pattern, reply)),
    "squad": lambda reply, answer: bool(reply) and _as_squad_does(reply) == _as_squad_does(answer),
}
