"""What the figures mean, for a reader who has only the report."""

from deadheat.reports.metrics import LATENCIES
from deadheat.reports.store.summary import Summary

DEFINITIONS = {
    **{latency.label: latency.definition for latency in LATENCIES.values()},
    "Tokens per second": "Output tokens of requests that did not fail, by their arrival in the window.",
    "Tokens per GPU-hour": "Tokens per second × 3,600 ÷ GPUs. On a CPU, or for a server whose GPU count was not "
    "given, tokens per hour takes its place.",
    "Tokens per second per user": "1,000 ÷ the median TPOT in ms: how fast one reply is written.",
    "Users": "The concurrency: how many send requests at once. Each waits for its reply before it sends again.",
    "Capacity": "The highest load with the targets met, at most 1% errors and, at a set rate, no growing backlog. "
    "In judging a target, a failed request counts as infinitely slow.",
    "Goodput": "Requests per second that succeeded and met every target.",
    "Cost": "The price per hour ÷ output tokens per hour, per million.",
    "Percentiles": "Of the successful requests in one step. A p50 needs 5 requests, a p90 29, a p95 59 and "
    "a p99 299; with fewer it is marked as unsure.",
    "Entrant": "One engine, with one model and one set of settings.",
    "Launch": "One start of an entrant, and all that was measured until it was stopped.",
    "Step": "One entrant under one load, once. Its requests are those that began in its measuring window.",
    "Round": "One launch of each entrant. The range over launches shows how well a figure repeats; it is not a "
    "confidence interval. A race with a budget may end with a launch for the curves, which runs the plan's loads. "
    "That is no round, and it decides nothing.",
}


def definitions(summary: Summary) -> list[tuple[str, str]]:
    has_conversations = any(workload.times_conversations for workload in summary.workloads)
    unused = {latency.label for latency in LATENCIES.values() if latency.of_conversations and not has_conversations}
    return [(term, meaning) for term, meaning in DEFINITIONS.items() if term not in unused]
