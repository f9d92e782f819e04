"""Batches of texts to embed, or of documents to rank against a query: made up, or from a user's file."""

from dataclasses import dataclass

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.files.common.store import RowStore
from deadheat.loadgen.files.prompts.rows import MARKER_TOKENS, InputRow
from deadheat.loadgen.workloads.from_file import shuffled
from deadheat.loadgen.workloads.prose import Passage, Prose
from deadheat.loadgen.workloads.traffic import Seeds


@dataclass(frozen=True, kw_only=True)
class SyntheticInputs:
    prose: Prose
    seeds: Seeds
    batch: int
    input_tokens: Lengths
    query_tokens: int = 0

    def conversation(self, index: int) -> list[Request]:
        numbers = range(index * self.batch, (index + 1) * self.batch)
        passages = [
            Passage(f"{self.seeds.text}/{number}", self.input_tokens.deal(f"{self.seeds.lengths}/input", number))
            for number in numbers
        ]
        query = Passage(f"{self.seeds.text}/query/{index}", self.query_tokens)
        request = Request(
            prompt=self.prose.write([query]) if query.tokens else "",
            inputs=tuple(self.prose.write([passage]) for passage in passages),
            prompt_tokens=sum(query.tokens + passage.tokens for passage in passages),
            max_tokens=0,
        )
        return [request]


@dataclass(frozen=True, kw_only=True)
class FileInputs:
    rows: RowStore[InputRow]
    rows_per_request: int
    """Each row is one text to embed, or else a query with all of its documents."""
    prose: Prose
    seeds: Seeds
    shuffle: bool = True
    reuse: bool = False

    def conversation(self, index: int) -> list[Request]:
        rows = [self._row(index * self.rows_per_request + place) for place in range(self.rows_per_request)]
        request = Request(
            prompt=rows[0].query,
            inputs=tuple(text for row in rows for text in row.texts),
            prompt_tokens=sum(row.tokens for row in rows),
            max_tokens=0,
        )
        return [request]

    def _row(self, number: int) -> InputRow:
        count = len(self.rows)
        lap, place = divmod(number, count)
        row = self.rows[shuffled(place, count, f"{self.seeds.lengths}/rows/{lap}") if self.shuffle else place]
        if self.reuse:
            return row
        marker = self.prose.title(f"{self.seeds.text}/{lap}")
        tokens = row.tokens + MARKER_TOKENS * len(row.texts)
        if row.query:  # Each document is read together with the query, so that makes them all new.
            return InputRow(f"{marker}. {row.query}", row.texts, tokens)
        return InputRow("", [f"{marker}. {text}" for text in row.texts], tokens)
