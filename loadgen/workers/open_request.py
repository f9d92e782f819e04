"""One request, from the moment it is due to its row in the recording."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic_ns
from typing import Literal

from deadheat.loadgen.common.quoting import without_request
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.connection import Connection
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.transport.pool import Pool
from deadheat.loadgen.transport.response import Response
from deadheat.loadgen.workers.job import Job
from deadheat.loadgen.workers.spool import Row


class OpenRequest:
    __slots__ = (
        "_body",
        "_connection",
        "_deadline",
        "_job",
        "_lag_ns",
        "_on_end",
        "_pool",
        "_ready_ns",
        "_sent_ns",
        "conversation",
        "index",
        "replica",
        "request",
        "response",
        "start_ns",
        "turn",
    )

    def __init__(self, job: Job, index: int, conversation: list[Request], turn: int = 0, place: int = 0) -> None:
        """Does all that can be done ahead, so that sending is only a write. It is at `place` in the conversation."""
        self.index, self.conversation, self.turn, self.request = index, conversation, turn, conversation[place]
        self.response = Response(job.destinations[0].dialect, inputs=self.request.batch)
        self.replica = self.start_ns = self._ready_ns = self._lag_ns = 0
        self._job = job
        self._body = job.destinations[0].body(self.request)
        self._sent_ns: int | None = None
        self._pool: Pool | None = None
        self._connection: Connection | None = None
        self._deadline: asyncio.TimerHandle | None = None

    @property
    def progress(self) -> float:
        """The share of its conversation that has been written."""
        turns = sum(not request.call_number for request in self.conversation)
        written = len(self.response.chunk_ns) / (self.request.max_tokens or 1)
        return (self.turn + min(written, 1)) / turns

    def went_unanswered(self, end_ns: int) -> bool:
        """A refusal is an answer, and so is a reply that was still coming when its time ran out."""
        error, chunk_ns = self.response.error, self.response.chunk_ns
        if not error or error.kind not in ("connect", "timeout"):
            return False
        return not chunk_ns or chunk_ns[-1] < (self.start_ns + end_ns) / 2

    def take_off(self, replica: int, pool: Pool, ready_ns: int, on_end: Callable[["OpenRequest", int], None]) -> None:
        """Send it. Any wait since `ready_ns` is a delay of our own making."""
        self._ready_ns, self._on_end, self._pool = ready_ns, on_end, pool
        self.replica, self.response.address = replica, self._job.destinations[replica].address
        self._lag_ns = monotonic_ns() - ready_ns
        pool.take(self._send)
        if not self.response.ended:
            self._watch_deadline()

    def refresh_progress(self) -> None:
        if self._connection:
            self._connection.parse_soon()

    def row(self, end_ns: int) -> Row:
        request, response, reply = self.request, self.response, self.response.reply
        error, totals = response.error, response.totals
        running = len(totals) == len(response.chunk_ns) > 1 and totals[0] < totals[-1] and totals == sorted(totals)
        streamed = "".join(reply.pieces)
        ending: Literal["ok", "cancelled"] = "ok" if response.ended else "cancelled"
        output_tokens = reply.output_tokens or (None if reply.pieces or reply.finish_reason == "length" else 0)
        # With output and no count, the text is kept for the tokenizer.
        uncounted = None if output_tokens else streamed
        return Row(
            index=self.index,
            turn=self.turn,
            call=request.call_number,
            conversation_requests=len(self.conversation),
            part=request.part,
            digest=request.digest(),
            status="failed" if error else ending,
            error=error.kind if error else None,
            message=without_request(error.message, request) if error else None,
            finish_reason=reply.reason_under(request.max_tokens),
            start_ns=self.start_ns,
            sent_ns=self._sent_ns,
            end_ns=end_ns,
            lag_ns=max(0, self._lag_ns),
            blind_ns=response.blind_ns,
            merged_reads=response.merged_reads,
            prompt_tokens_sent=request.prompt_tokens,
            max_tokens=request.max_tokens,
            prompt_tokens=reply.prompt_tokens,
            cached_tokens=reply.cached_tokens,
            output_tokens=output_tokens,
            drafted_tokens=reply.drafted_tokens,
            accepted_tokens=reply.accepted_tokens,
            reasoning_chunks=reply.reasoning_pieces,
            reasoning_tokens=reply.reasoning_tokens,
            opened_in_prompt=reply.opened_in_prompt,
            held_back=reply.held_back,
            streamed_bytes=len(streamed.encode(errors="replace")),
            chunk_ns=response.chunk_ns.tobytes(),
            chunk_totals=totals if running else None,
            text=reply.kept if self._job.keep_text else uncounted,
        )

    def _send(self, connection: Connection | StreamError) -> None:
        self._pool = None
        if isinstance(connection, StreamError):
            self.response.fail(connection)
            return self._end(monotonic_ns())
        self._connection = connection
        self._sent_ns = connection.send(
            self._job.destinations[self.replica].message(self._body), self.response, self._end
        )
        self._body = b""
        if self._job.schedule.concurrency:
            self.start_ns = self._sent_ns
        else:  # Its clock has been running, so a wait for a connection is our delay too.
            self._lag_ns = self._sent_ns - self._ready_ns
        return None

    def _nearest_deadline(self) -> tuple[int, float, str]:
        job, chunk_ns = self._job, self.response.chunk_ns
        whole = self.start_ns + int(job.timeout_s * 1e9), job.timeout_s, "no whole reply within timeout_s"
        if not (silence_s := job.silence_timeout_s):
            return whole
        heard_ns = chunk_ns[-1] if chunk_ns else self._sent_ns or self._ready_ns
        return min(whole, (heard_ns + int(silence_s * 1e9), silence_s, "no output within silence_timeout_s"))

    def _watch_deadline(self) -> None:
        now_ns = monotonic_ns()
        if (left_ns := self._nearest_deadline()[0] - now_ns) > 0:
            self._deadline = asyncio.get_running_loop().call_later(left_ns / 1e9 + 0.001, self._watch_deadline)
        elif self._connection:  # Its tokens, or its end, may be waiting for us.
            self._connection.once_parsed(now_ns, partial(self._time_out_if_due, now_ns))
        else:
            self._time_out_if_due(now_ns)

    def _time_out_if_due(self, by_ns: int) -> None:
        if self.response.ended:
            return
        deadline_ns, seconds, words = self._nearest_deadline()
        if deadline_ns > by_ns:
            return self._watch_deadline()
        self.response.fail(StreamError("timeout", f"{words} ({seconds:g} s)"))
        if self._connection:
            self._connection.close()
        elif self._pool:
            self._pool.withdraw(self._send)
        self._end(deadline_ns)

    def _end(self, at_ns: int) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self._connection = None
        self._on_end(self, at_ns)
