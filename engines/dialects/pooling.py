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

_NO_VECTOR = (b"null", b"[]", b'""')


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: Count | None = None
    total_tokens: Count | None = None


class _Vector(msgspec.Struct, gc=False):
    embedding: msgspec.Raw  # Only the agreement check reads the numbers.
    index: Count | None = None


class _Score(msgspec.Struct, gc=False):
    index: Count
    relevance_score: float


class _ListedScore(msgspec.Struct, gc=False):
    index: Count
    score: float
    meta_info: _Usage | None = None


class _Body(msgspec.Struct, gc=False):
    data: list[_Vector] = []
    results: list[_Score] = []
    usage: _Usage | None = None
    error: Any = None


class _OllamaBody(msgspec.Struct, gc=False):
    embeddings: list[msgspec.Raw] = []
    prompt_eval_count: Count | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Body).decode
_decode_list = msgspec.json.Decoder(list[_ListedScore]).decode
_decode_ollama = msgspec.json.Decoder(_OllamaBody).decode


class OpenAIEmbeddings:
    path = "/v1/embeddings"
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        # Base64 is a quarter of the size of numbers, and is what OpenAI's own client asks for.
        return {"model": model, "input": request.inputs, "encoding_format": "base64"}

    def read(self, event: bytes, reply: Reply) -> str:
        data = enumerate(_read(event, reply).data)
        return conclude(
            reply, [(at if each.index is None else each.index, _filled(each.embedding)) for at, each in data]
        )


class OllamaEmbed:
    """Its OpenAI route cuts a long input without a word, and only this one can be told not to."""

    path = "/api/embed"
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return {"model": model, "input": request.inputs, "truncate": False}

    def read(self, event: bytes, reply: Reply) -> str:
        body = _decode_ollama(event)
        if body.error:
            raise stream_error(body.error)
        reply.prompt_tokens = body.prompt_eval_count
        return conclude(reply, list(enumerate(map(_filled, body.embeddings))))


class CohereRerank:
    """The form that Cohere and Jina began, and that most engines follow."""

    path = "/v1/rerank"
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return {"model": model, "query": request.prompt, "documents": request.inputs}

    def read(self, event: bytes, reply: Reply) -> str:
        body = _read(event, reply)
        return conclude(reply, [(score.index, score.relevance_score) for score in body.results])


class VllmRerank(CohereRerank):
    def body(self, request: Request, model: str) -> dict[str, Any]:
        # For some models it would squash the scores that other engines give raw.
        return super().body(request, model) | {"use_activation": False}


class SglangRerank:
    """It answers with a bare list."""

    path = "/v1/rerank"
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return {"model": model, "query": request.prompt, "documents": request.inputs, "return_documents": False}

    def read(self, event: bytes, reply: Reply) -> str:
        return _read_list(event, reply)


class TeiRerank:
    """It answers with a bare list, and counts no tokens there."""

    path = "/rerank"
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return {"query": request.prompt, "texts": request.inputs, "raw_scores": True, "truncate": False}

    def read(self, event: bytes, reply: Reply) -> str:
        return _read_list(event, reply)


def conclude(reply: Reply, indexed: Sequence[tuple[int, Any]]) -> str:
    """End the reply with these results, each of which names the input that it is for."""
    by_input = dict(indexed)
    if not by_input:
        raise ValueError("it holds no results")
    if by_input.keys() != set(range(len(indexed))):
        raise ValueError("its results skip an input or repeat one")
    reply.results = [by_input[index] for index in range(len(indexed))]
    reply.finish_reason, reply.done = "stop", True
    return ""


def vector_of(result: msgspec.Raw) -> NDArray[np.float32]:
    """One of an embeddings reply's `results`. Some servers send numbers even when asked for base64."""
    sent = msgspec.json.decode(result, type=str | list[float])
    return np.frombuffer(b64decode(sent), "<f4") if isinstance(sent, str) else np.array(sent, np.float32)


def _filled(vector: msgspec.Raw) -> msgspec.Raw:
    if len(vector) <= len(b"null") and bytes(vector) in _NO_VECTOR:
        raise ValueError("one of its vectors is empty")
    return vector


def _read(event: bytes, reply: Reply) -> _Body:
    body = _decode(event)
    if body.error:
        raise stream_error(body.error)
    if body.usage:
        reply.prompt_tokens = body.usage.prompt_tokens or body.usage.total_tokens or None
    return body


def _read_list(event: bytes, reply: Reply) -> str:
    scores = _decode_list(event)
    counts = [score.meta_info.prompt_tokens for score in scores if score.meta_info and score.meta_info.prompt_tokens]
    if len(counts) == len(scores):
        reply.prompt_tokens = sum(counts)
    return conclude(reply, [(score.index, score.score) for score in scores])
