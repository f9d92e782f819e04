"""How far each embeddings request's latency is from the truth, which the metronome sends as its count of tokens."""

from pathlib import Path

import numpy as np

from deadheat.loadgen.workers.recording import read_recording


def errors_and_pace(folder: Path) -> dict[str, float]:
    (path,) = folder.glob("run/recordings/*.parquet")
    table = read_recording(path, ["status", "sent_ns", "end_ns", "prompt_tokens"])
    ok = np.array(table["status"].to_pylist()) == "ok"
    sent_ns, end_ns, true_us = (table[name].to_numpy()[ok] for name in ("sent_ns", "end_ns", "prompt_tokens"))
    seen_ms, true_ms = (end_ns - sent_ns) / 1e6, true_us / 1e3
    return {
        "failed": float((~ok).sum()),
        "requests/s": len(seen_ms) / (end_ns.max() - sent_ns.min()) * 1e9,
        "error of the p99, ms": float(np.quantile(seen_ms, 0.99) - np.quantile(true_ms, 0.99)),
        "error of a request, p50, ms": float(np.median(abs(seen_ms - true_ms))),
        "error of a request, p99, ms": float(np.quantile(abs(seen_ms - true_ms), 0.99)),
    }
