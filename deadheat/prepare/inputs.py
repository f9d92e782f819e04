"""From the content keys of an embeddings or rerank workload to its traffic."""

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.workloads.inputs import FileInputs, SyntheticInputs
from deadheat.plan.content import ContentPlan
from deadheat.prepare.content import Content, ContentMaker, Spread

INPUT_TOKENS = 128
"""The smallest embedders take 256."""
QUERY_TOKENS = 16
_NO_OUTPUT = Spread(0, 0, 0)


class InputsMaker(ContentMaker):
    """The lengths of its content are those of one input with any query, as that is what a context must hold."""

    def _synthetic(self, plan: ContentPlan) -> Content:
        lengths = plan.prompt_tokens.lengths() if plan.prompt_tokens else Lengths.between(INPUT_TOKENS, INPUT_TOKENS)
        query, each = QUERY_TOKENS if self._reranks else 0, Spread.dealt(lengths)
        after = f", and a query of {query}" if query else ""
        return Content(
            traffic=lambda seeds: SyntheticInputs(
                prose=self.prose, seeds=seeds, batch=self._batch, input_tokens=lengths, query_tokens=query
            ),
            description=f"synthetic prose, {self._counted} of {lengths} tokens in each request{after}",
            longest_prompt=query + lengths.high,
            longest_output=0,
            longest_request=query + lengths.high,
            prompts=Spread(query + each.mean, query + each.low, query + each.high),
            outputs=_NO_OUTPUT,
            has_lengths=False,
        )

    def _file(self, plan: ContentPlan, source: str) -> Content:
        from deadheat.loadgen.files.prompts.inputs import read_inputs

        file = read_inputs(
            source,
            documents=self._batch if self._reranks else None,
            tokenizer=self.tokenizer,
            columns=[plan.column] if isinstance(plan.column, str) else plan.column or [],
            marked=not plan.reuse,
            first_rows=plan.first_rows,
            max_context=self.max_context,
            max_skipped=plan.max_skipped,
            encoding=plan.encoding,
        )
        reading, rows_per_request = file.reading, 1 if self._reranks else self._batch
        rows = "queries" if self._reranks else "texts"
        return Content(
            traffic=lambda seeds: FileInputs(
                rows=file.rows,
                rows_per_request=rows_per_request,
                prose=self.prose,
                seeds=seeds,
                shuffle=plan.shuffle is not False,
                reuse=bool(plan.reuse),
            ),
            description=f"{reading.rows:,} {rows} from {reading.name}, {self._counted} in each request",
            longest_prompt=reading.prompt_tokens.max,
            longest_output=0,
            longest_request=reading.longest_request,
            prompts=Spread.read(reading.prompt_tokens),
            outputs=_NO_OUTPUT,
            has_lengths=False,
            synthetic=False,
            notes=(*reading.lines(), *file.notes),
            digest=reading.digest,
            file_rows=reading.rows,
            rows_per_request=rows_per_request,
        )

    @property
    def _reranks(self) -> bool:
        return self.workload.work == "rerank"

    @property
    def _batch(self) -> int:
        assert self.workload.batch
        return self.workload.batch

    @property
    def _counted(self) -> str:
        return f"{self._batch:,} {'document' if self._reranks else 'input'}{'s' if self._batch > 1 else ''}"
