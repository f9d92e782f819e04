"""Questions and replies, as the run folder keeps them."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from deadheat.loadgen.workers.recording import read_recording
from deadheat.reports.store.folder import DamageError, RunFolder
from deadheat.reports.store.run import AnswerSheet
from deadheat.reports.store.writing import write_whole

Grader = Literal["exact", "numeric", "contains", "multiple_choice", "regex", "squad", "quotes", "compared"]
"""A `compared` reply has no right answer. It is held against another entrant's."""
_T = TypeVar("_T")


class Question(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    """Its place in its file, or among the questions that were made."""
    prompt: str
    grader: Grader
    answers: list[str]
    """Any of these is right. With none, the right reply is to decline."""
    decoys: list[str] = []
    """A reply that names one is wrong, so that copying out the passages earns nothing."""
    choices: list[str] = []
    has_passages: bool = False
    prompt_tokens: int = 0


class Reply(NamedTuple):
    """Named as the recording's columns are."""

    text: str | None
    error: str | None = None
    message: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int | None = None


Sheet = list[tuple[Question, Reply]]


def results_of(reply: Reply, each: Any) -> list[Any]:
    """The vectors, scores or tokens that a reply holds in place of words, as this type. Empty if it has none."""
    try:
        return [] if reply.error else msgspec.json.decode(reply.text or "[]", type=list[each])
    except msgspec.DecodeError:
        return []


def paired_rounds(first: Mapping[int, _T], second: Mapping[int, _T]) -> list[tuple[_T, _T]]:
    """Two entrants' passes, round by round. Where one lacks a round, its earliest stands in."""
    return [(first.get(n, first[min(first)]), second.get(n, second[min(second)])) for n in sorted({*first, *second})]


def digest_of(questions: list[Question]) -> str:
    return blake2b(msgspec.json.encode(questions), digest_size=8).hexdigest()


def save_questions(folder: RunFolder, questions: list[Question]) -> str:
    """Named by content, so that all launches which are asked the same share one file."""
    name = f"accuracy/questions-{digest_of(questions)}.jsonl"
    write_whole(folder.new_file(name), msgspec.json.Encoder().encode_lines(questions))
    return name


class SheetReader:
    """Reads each file once, however often a race in progress asks."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._questions: dict[str, list[Question]] = {}
        self._sheets: dict[str, Sheet] = {}

    def __call__(self, saved: AnswerSheet) -> Sheet:
        if saved.recording not in self._sheets:
            self._sheets[saved.recording] = self._read(saved)
        return self._sheets[saved.recording]

    def _read(self, saved: AnswerSheet) -> Sheet:
        if saved.questions not in self._questions:
            with self._folder.reading(saved.questions, saved.digests) as path:
                self._questions[saved.questions] = msgspec.json.Decoder(Question).decode_lines(path.read_bytes())
        with self._folder.reading(saved.recording, saved.digests) as path:
            rows = read_recording(path, ["index", *Reply._fields]).sort_by("index")
            replies = [Reply(**row) for row in rows.drop_columns("index").to_pylist()]
        if len(questions := self._questions[saved.questions]) != len(replies):
            raise DamageError(f"{saved.questions} or {saved.recording} is damaged: they differ in length")
        return list(zip(questions, replies, strict=True))
