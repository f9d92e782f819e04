"""The plain words that a page shows for each code. summary.json keeps the codes."""

from collections.abc import Iterable
from typing import NamedTuple

FLAGS = {
    "few_samples": "Too few requests for the highest percentiles",
    "short_window": "Too few requests to trust the throughput",
    "load_not_reached": "The load was never reached",
    "still_filling": "Measured before the engine had filled up",
    "client_limited": "The load generator could not keep up",
    "stalled": "Every reply froze at once",
    "gpu_throttled": "The GPU slowed itself down",
    "gpu_shared": "Another program used the GPU",
    "short_of_cores": "The engine was short of CPU cores",
    "clock_stepped": "The machine's clock jumped",
    "python_stamps": "Times include the load generator's own delay",
    "buffered": "Tokens arrived in bursts",
    "estimated_tokens": "Token counts are estimates",
    "pace_unknown": "The pace of some replies is not known",
    "uncounted_tokens": "Some tokens could not be counted",
    "still_reasoning": "The model reasoned when told not to",
    "cap_ignored": "Replies ran past their length limit",
    "prompt_rewritten": "Prompts were cut or padded",
    "cached_prompts": "Prompts came from a cache",
}


class CheckWords(NamedTuple):
    requires: str
    failure: str


CHECKS = {
    "same_traffic": CheckWords("All got the same requests", "The entrants got different requests"),
    "picture_tokens": CheckWords("The pictures' tokens were counted", "A server did not count the pictures' tokens"),
    "same_work": CheckWords("All read and wrote as much", "The entrants did unequal amounts of work"),
    "same_results": CheckWords("All gave the same results", "The entrants gave different results for the same inputs"),
    "like_results": CheckWords(
        "One's results could stand for another's", "The entrants' results are not interchangeable"
    ),
    "compared_results": CheckWords("The results were compared", "The entrants' results could not be compared"),
    "same_fields": CheckWords("All got the same request options", "The entrants got different request options"),
    "samples": CheckWords("Enough requests to judge the targets", "Too few requests to judge the targets"),
    "client": CheckWords("The load generator kept up", FLAGS["client_limited"]),
    "cache": CheckWords("No prompt came from a cache by accident", FLAGS["cached_prompts"]),
    "thinking": CheckWords("Reasoning was off, as asked", FLAGS["still_reasoning"]),
    "cap": CheckWords("Replies kept to their length limit", FLAGS["cap_ignored"]),
    "prompt": CheckWords("Prompts were read as sent", FLAGS["prompt_rewritten"]),
    "streaming": CheckWords("Tokens arrived as they were written", FLAGS["buffered"]),
    "token_counts": CheckWords("Token counts are exact", FLAGS["estimated_tokens"]),
    "counted_inputs": CheckWords("The servers counted their inputs", "It is not known whether long inputs were cut"),
    "chunks": CheckWords("All send tokens in pieces of one size", "Gaps between tokens cannot be compared"),
    "settings": CheckWords("Settings were as asked", "A setting was not as asked"),
    "speculation": CheckWords("The text suits speculative decoding", "Made-up text distorts speculative decoding"),
    "same_kind": CheckWords("The hardware was the same in every round", "The hardware changed between rounds"),
    "same_node": CheckWords("All ran on one node", "The entrants ran on different nodes"),
    "no_tunnel": CheckWords("The pods were reached directly", "A pod was timed through a port-forward"),
    "gpu_count": CheckWords("Every GPU was counted", "Some GPUs may not have been counted"),
    "prices": CheckWords("All have a price", "A price is missing"),
    "own_server": CheckWords("Each had a server to itself", "Entrants shared a server"),
    "intact_files": CheckWords("The run's files are intact", "A file of the run is damaged"),
    "same_run": CheckWords("All were in one run", "The entrants were measured in separate runs"),
    "same_workload": CheckWords("The runs had the same traffic", "The runs had different traffic"),
    "same_hardware": CheckWords("The runs had the same hardware", "The runs had different hardware"),
    "known_hardware": CheckWords("The hardware was recorded", "The hardware was not recorded"),
    "same_model": CheckWords("The runs had the same model", "The runs had different models"),
    "same_settings": CheckWords("The runs had the same settings", "The runs had different settings"),
    "same_driver": CheckWords("The runs had the same GPU driver", "The runs had different GPU drivers"),
    "same_machine": CheckWords("The runs had the same kind of machine", "The runs had different machines"),
    "same_deadheat": CheckWords(
        "The runs used one version of deadheat", "The runs used different versions of deadheat"
    ),
    "same_currency": CheckWords("The runs were priced in one currency", "The runs were priced in different currencies"),
    "same_questions": CheckWords("Accuracy was compared", "Accuracy was not compared across runs"),
}

SETTINGS = {
    "dtype": "Number format",
    "quantization": "Compression of the weights",
    "kv_dtype": "Number format of the KV cache",
    "tensor_parallel": "GPUs that share the model",
    "max_context": "Most tokens in a request",
    "max_sequences": "Most requests at once",
    "batch_tokens": "Most tokens in one pass",
    "memory_share": "Share of GPU memory",
    "prefix_caching": "Reuse of prompts already read",
    "chunked_prefill": "Long prompts read in pieces",
    "attention": "Attention kernel",
    "lora_adapters": "Fine-tuned adapters",
    "speculation": "Guessing tokens ahead",
    "revision": "Revision of the model",
}

STATUSES = {
    "complete": "complete",
    "partial": "cut short",
    "failed": "failed",
    "damaged": "file damaged",
    "superseded": "run again",
}
"""Of a step."""

_ERRORS = {
    "overloaded": "turned away as overloaded",
    "stream_error": "broke off with an error",
    "connect": "could not connect",
    "tls": "found no trusted certificate",
    "disconnected": "lost the connection",
    "timeout": "timed out",
    "truncated": "stopped unfinished",
    "malformed": "got an unreadable reply",
    "empty": "got an empty reply",
    "client": "could not be sent from this machine",
}
_TERMS = {
    "kv cache": "The KV cache is the memory in which an engine keeps what it has read of each open request.",
    "prefill": "Prefill is the reading of a prompt.",
    "decoding": "Decoding is the writing of a reply.",
    "iteration": "An iteration is one pass, which writes a token for every running request.",
    "preempt": "A request is preempted when the engine sets it aside to free memory.",
    "prefix cach": "Prefix caching reuses the work on the start of a prompt that was seen before.",
    "sequences": "A sequence is a request that the engine is working on.",
}


def flag(code: str) -> str:
    return FLAGS.get(code) or _spaced(code)


def check(code: str) -> CheckWords:
    return CHECKS.get(code) or CheckWords(_spaced(code), f"A check failed: {_spaced(code)}")


def error(kind: str) -> str:
    """What became of some requests, to follow their count."""
    if kind.startswith("http_"):
        return f"got HTTP {kind.removeprefix('http_')}"
    return _ERRORS.get(kind) or f"failed ({_spaced(kind)})"


def terms_in(texts: Iterable[str]) -> str:
    """A sentence for each term of the trade that the texts use."""
    said = " ".join(texts).lower()
    return " ".join(meaning for term, meaning in _TERMS.items() if term in said)


def load_heading(kind: str) -> str:
    return {"concurrency": "Users", "rate": "Rate", "speed": "Replay speed"}.get(kind, "Load")


def _spaced(code: str) -> str:
    """For a code from a newer deadheat, or from a plugin."""
    return code.replace("_", " ")
