"""Answers to embeddings and rerank requests in each engine's form, for `Server`. A token is a word or a sign."""

import struct
from base64 import b64encode

from deadheat.loadgen.common.tokenizer import Tokenizer

count = Tokenizer().count


def vector(text, dimensions=4):
    return [float(len(text) + place) for place in range(dimensions)]


def answer(target, body, dimensions=4):
    if target == "/api/embed":
        texts = body["input"]
        return {"embeddings": [vector(text, dimensions) for text in texts], "prompt_eval_count": sum(map(count, texts))}
    if target == "/v1/embeddings":
        vectors = [vector(text, dimensions) for text in body["input"]]
        if body.get("encoding_format") == "base64":
            vectors = [b64encode(struct.pack(f"<{dimensions}f", *numbers)).decode() for numbers in vectors]
        data = [{"index": index, "embedding": each} for index, each in enumerate(vectors)]
        return {"data": data, "usage": {"prompt_tokens": sum(map(count, body["input"]))}}
    texts = body.get("documents") or body["texts"]
    ranked = sorted(enumerate(texts), key=lambda pair: -len(pair[1]))
    if target == "/rerank":
        return [{"index": index, "score": len(text)} for index, text in ranked]
    results = [{"index": index, "relevance_score": len(text)} for index, text in ranked]
    return {"results": results, "usage": {"total_tokens": sum(count(body["query"]) + count(text) for text in texts)}}


async def embed_or_rank(exchange):
    await exchange.reply(200, answer(exchange.target, exchange.body))
