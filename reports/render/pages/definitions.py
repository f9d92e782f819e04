"""What the figures mean, for a reader who has only the report."""

from deadheat.reports.metrics import LATENCIES
from deadheat.reports.store.summary import Summary

_OF_TEXT = {
    "Tokens per second": "Output tokens of requests that did not fail, by their arrival in the window.",
    "Tokens per second per user": "1,000 ÷ the median TPOT in ms: how fast one reply is written.",
    "Cost": "The price per hour ÷ output tokens per hour, per million.",
}
_OF_WHOLE_REPLIES = {
    "Tokens per second": "For embeddings and rerank, the prompt tokens of requests that succeeded. They are counted "
    "as they were sent, so one request is as many tokens for every entrant.",
    "Cost": "For embeddings and rerank, the price per hour ÷ prompt tokens per hour, per million.",
}
# In the order that they are shown. One that is empty here depends on the kind of work.
_TERMS = {
    "Tokens per second": "",
    "Tokens per GPU-hour": "Tokens per second × 3,600 ÷ GPUs. On a CPU, or for a server whose GPU count was not "
    "given, tokens per hour takes its place.",
    "Tokens per second per user": "",
    "Users": "The concurrency: how many send requests at once. Each waits for its reply before it sends again.",
    "Capacity": "The highest load with the targets met, at most 1% errors and, at a set rate, no growing backlog. "
    "In judging a target, a failed request counts as infinitely slow.",
    "Goodput": "Requests per second that succeeded and met every target.",
    "Cost": "",
    "Percentiles": "Of the successful requests in one step. A p50 needs 5 requests, a p90 29, a p95 59 and "
    "a p99 299; with fewer it is marked as unsure.",
    "Entrant": "One engine, with one model and one set of settings.",
    "Launch": "One start of an entrant, and all that was measured until it was stopped.",
    "Step": "One entrant under one load, once. Its requests are those that began in its measuring window.",
    "Round": "One launch of each entrant. The range over launches shows how well a figure repeats; it is not a "
    "confidence interval. A race with a budget may end with a launch for the curves, which runs the plan's loads. "
    "That is no round, and it decides nothing.",
}


def definitions(summary: Summary) -> dict[str, str]:
    yardsticks = summary.yardsticks
    latencies = (each for each in LATENCIES.values() if any(yardstick.has(each.name) for yardstick in yardsticks))
    found = {latency.label: latency.definition for latency in latencies} | _TERMS
    for streams, meanings in ((True, _OF_TEXT), (False, _OF_WHOLE_REPLIES)):
        if any(yardstick.streams == streams for yardstick in yardsticks):
            found |= {term: f"{found[term]} {meaning}".strip() for term, meaning in meanings.items()}
    return {term: meaning for term, meaning in found.items() if meaning}
