"""A model with known next-token probabilities, for `Server`. It answers in each engine's form."""

from zlib import crc32

import numpy as np

WORDS = [f" word{number}" for number in range(60)]


def probabilities(prompt, noise=0.0):
    """Of each of WORDS. `noise` moves the logits, as quantizing does."""
    logits, errors = np.random.default_rng(crc32(prompt.encode())).normal(size=(2, len(WORDS)))
    weights = np.exp(2.5 * logits + noise * errors)
    return weights / weights.sum()


def true_divergence(prompt, noise):
    exact, noisy = probabilities(prompt), probabilities(prompt, noise)
    return float(exact @ np.log(exact / noisy))


def likeliest(prompt, noise=0.0):
    listed = zip(WORDS, np.log(probabilities(prompt, noise)).tolist(), strict=True)
    return sorted(listed, key=lambda pair: -pair[1])[:20]


def predictor(form="table", noise=0.0):
    async def answer(exchange):
        if exchange.body["stream"]:
            return await exchange.stream()
        top, tokens = likeliest(exchange.prompt, noise), len(exchange.prompt.split())
        positions = [{"top_logprobs": [{"token": token, "logprob": value} for token, value in top]}]
        if exchange.target == "/api/generate":
            return await exchange.reply(200, {"logprobs": positions, "prompt_eval_count": tokens})
        logprobs = {"table": {"top_logprobs": [dict(top)]}, "chat": {"content": positions}, "none": None}[form]
        return await exchange.reply(200, {"choices": [{"logprobs": logprobs}], "usage": {"prompt_tokens": tokens}})

    return answer
