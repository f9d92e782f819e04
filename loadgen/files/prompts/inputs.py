"""Reads a file of texts to embed, or of queries with the documents to rank against them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.files.common.fields import Fields
from deadheat.loadgen.files.common.packed_cells import passages_in, unpacked
from deadheat.loadgen.files.common.reading import Reading, Tally
from deadheat.loadgen.files.common.record import PLAIN_TEXT, Record, Unusable, Wanted, listed, note_on_guess, shown
from deadheat.loadgen.files.common.store import RowStore
from deadheat.loadgen.files.formats.read import read_records
from deadheat.loadgen.files.formats.source import name_of
from deadheat.loadgen.files.prompts.rows import MARKER_TOKENS, InputRow

_TEXTS = ("text", "input", "content", "document", "passage", "chunk", "sentence", "prompt", "query", "question")
_QUERIES = ("query", "question")
_DOCUMENTS = ("documents", "texts", "passages", "docs", "contexts", "candidates")
_EMBED_ADVICE = "Name the text's field with `column` (--column). If it has no header, add one, or save it as .txt."
_RERANK_ADVICE = (
    'Each row needs a query and a list of documents. Name their fields with column = ["QUERY", "DOCUMENTS"], '
    "or give --column twice."
)


@dataclass(frozen=True)
class InputFile:
    rows: RowStore[InputRow]
    reading: Reading
    """Its lengths are those of one input, with any query."""
    notes: list[str]


def read_inputs(
    source: str,
    *,
    documents: int | None,
    tokenizer: Tokenizer,
    columns: Sequence[str] = (),
    marked: bool = True,
    first_rows: int | None = None,
    max_context: int | None = None,
    max_skipped: float | None = None,
    encoding: str | None = None,
) -> InputFile:
    """With a number of `documents`, each row is a query and so many of its own. Without, each is a text to embed."""
    wanted, tally = _wanted(columns, documents), Tally(name_of(source), max_context, max_skipped)
    sent: dict[str, None] = {}
    unsent: set[str] = set()
    encodings: set[str | None] = set()
    rows_with_more = 0

    def measured(query: str, texts: list[str]) -> InputRow:
        if not all(map(str.strip, texts)):
            raise Unusable("an empty text")
        query_tokens = tokenizer.count(query)
        lengths = [query_tokens + tokenizer.count(text) for text in texts]
        tally.admit(max(lengths) + (MARKER_TOKENS if marked else 0), 0)
        for length in lengths:
            tally.add(length, None)
        return InputRow(query, texts, sum(lengths))

    def rows() -> Iterator[InputRow]:
        nonlocal rows_with_more
        for record in map(_request_in, islice(read_records(source, wanted, encoding), first_rows)):
            fields = Fields(record)
            names = [
                record.require([*choices, PLAIN_TEXT] if wanted.plain_text else [*choices], wanted.advice)
                for choices in wanted.columns
            ]
            cells = [_texts(fields, name) for name in names]
            sent.update(dict.fromkeys(names))
            unsent.update(fields.unread())
            encodings.add(record.guessed_encoding)
            for query, texts in [("\n\n".join(cells[0]), cells[1])] if documents else _to_embed(cells):
                try:
                    if documents:
                        _check_query(query, texts, documents)
                    yield measured(query, texts[:documents])
                    rows_with_more += len(texts) > (documents or 1)
                except Unusable as reason:
                    tally.skipped.add(str(reason), record.place)

    stored = RowStore.write(InputRow, rows())
    notes = note_on_guess(encodings)
    if unsent:
        notes.append(f"These fields are not sent: {listed(sorted(unsent))}.")
    if rows_with_more:
        notes.append(f"Only the first {documents:,} documents are sent, in {rows_with_more:,} of the rows.")
    kind = "queries and documents" if documents else "texts"
    layout = "plain text, an input to a line" if PLAIN_TEXT in sent else f"{kind} in {listed(sent)}"
    return InputFile(stored, tally.reading(layout, len(stored), stored.digest), notes)


def _wanted(columns: Sequence[str], documents: int | None) -> Wanted:
    named = [[column] for column in columns]
    if not documents:
        return Wanted(named or [_TEXTS], _EMBED_ADVICE, plain_text=not columns)
    if len(columns) not in (0, 2):
        raise InputError(f"For rerank, `column` takes two names. {_RERANK_ADVICE}")
    return Wanted(named or [_QUERIES, _DOCUMENTS], _RERANK_ADVICE)


def _request_in(record: Record) -> Record:
    """A line of a batch file holds its request as `body`."""
    body = record.get("body")
    return record._replace(fields=body) if isinstance(body, dict) else record


def _texts(fields: Fields, name: str) -> list[str]:
    """A cell holds a text, or a list of texts or passages. A text that only looks like a list stays as it is."""
    cell = fields.take(name)
    if cell is None:
        return []
    entries = unpacked(cell)
    found = [_entry(entry) for entry in entries] if isinstance(entries, list) else [None]
    if None not in found:
        return [text or "" for text in found]
    if isinstance(cell, str):
        return [cell]
    raise fields.record.error(f"`{name}` is {shown(cell)}. It must be text, or a list of texts.")


def _entry(entry: object) -> str | None:
    if isinstance(entry, dict):
        passages = passages_in(entry, lambda body: [body] if isinstance(body, str) else [])
        return "\n\n".join(passages) if passages else None
    return entry if isinstance(entry, str) else None


def _to_embed(cells: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Each text of a list is a row of its own. Several columns, such as a title and a body, make one text."""
    texts = cells[0] if len(cells) == 1 and cells[0] else ["\n\n".join(text for cell in cells for text in cell)]
    return [("", [text]) for text in texts]


def _check_query(query: str, texts: list[str], documents: int) -> None:
    if not query.strip():
        raise Unusable("an empty query")
    if len(texts) < documents:
        raise Unusable(f"fewer documents than the {documents:,} that `batch` (--batch) asks for")
