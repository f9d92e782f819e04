"""Embeddings and rerank, which answer a batch of inputs with one JSON body."""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from deadheat.engines.dialects.errors import stream_error
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.dialect import Count, Framing, Reply


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: Count | None = None
    total_tokens: Count | None = None


class _Vector(msgspec.Struct, gc=False):
    embedding: msgspec.Raw  # Only the agreement check reads the numbers.
    index: Count = 0


class _Score(msgspec.Struct, gc=False):
    index: Count
    relevance_score: float


class _Body(msgspec.Struct, gc=False):
    data: list[_Vector] = []
    results: list[_Score] = []
    usage: _Usage | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Body).decode


class OpenAIEmbeddings:
    path = "/v1/embeddings"
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        # Base64 is a quarter of the size of numbers, and is what OpenAI's own client asks for.
        return {"model": request.lora or model, "input": request.inputs, "encoding_format": "base64"}

    def read(self, event: bytes, reply: Reply) -> str:
        body = _read(event, reply)
        return conclude(reply, [(vector.index, vector.embedding) for vector in body.data])


class CohereRerank:
    """The form that Cohere and Jina began, and that most engines follow."""

    path = "/v1/rerank"
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return {"model": request.lora or model, "query": request.prompt, "documents": request.inputs}

    def read(self, event: bytes, reply: Reply) -> str:
        body = _read(event, reply)
        return conclude(reply, [(score.index, score.relevance_score) for score in body.results])


def conclude(reply: Reply, indexed: Sequence[tuple[int, Any]]) -> str:
    """End the reply with these results, each of which names the input that it is for."""
    if not indexed:
        raise ValueError("it holds no results")
    reply.results = [result for _, result in sorted(indexed, key=lambda pair: pair[0])]
    reply.finish_reason, reply.done = "stop", True
    return ""


def vector_of(result: msgspec.Raw) -> NDArray[np.float32]:
    """One of an embeddings reply's `results`. Some servers send numbers even when asked for base64."""
    sent = msgspec.json.decode(result, type=str | list[float])
    return np.frombuffer(b64decode(sent), "<f4") if isinstance(sent, str) else np.array(sent, np.float32)


def _read(event: bytes, reply: Reply) -> _Body:
    body = _decode(event)
    if body.error:
        raise stream_error(body.error)
    if body.usage:
        reply.prompt_tokens = body.usage.prompt_tokens or body.usage.total_tokens or None
    return body
