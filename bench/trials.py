"""Each trial runs once and returns its figures by row. The caller repeats it and takes medians."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.clients import CLIENTS, TOKENS
from bench.container import metronome_in_a_container
from bench.embeddings import errors_and_pace
from bench.rig import Metronome, Usage, metronome, watch

Figures = dict[str, float]
Rows = dict[str, Figures]
Serve = Callable[[Path, float, float], AbstractContextManager[Metronome]]
_STOLEN = "CPU stolen by the host, %"


@dataclass(frozen=True)
class Setup:
    metronome: Path
    programs: dict[str, Path]
    tokenizer: Path

    def race(self, name: str, server: Metronome, streams: int, requests: int) -> tuple[Usage, Figures, Figures]:
        """What the command used, the truth, and how far from it the client's own figures were."""
        with tempfile.TemporaryDirectory() as folder:
            server.truth()
            command = CLIENTS[name].command(
                self.programs[name.partition(",")[0]], server, self.tokenizer, streams, requests
            )
            usage = watch(command, Path(folder))
            truth, reported = server.truth(), CLIENTS[name].reported(Path(folder))
        return usage, truth, {f"{key[:-3]} error, ms": value - truth[key] for key, value in reported.items()}

    def deadheat(self, server: Metronome, flags: str, folder: str) -> tuple[Usage, Any]:
        line = f"run --url {server.url} --rounds 1 --bare --out run {flags} --tokenizer"
        usage = watch([str(self.programs["deadheat"]), *line.split(), str(self.tokenizer)], Path(folder))
        return usage, json.loads(Path(folder, "run/summary.json").read_text())["steps"][0]


def _side_by_side(
    setup: Setup, names: list[str], streams: int, gap_ms: float, waves: int, serve: Serve = metronome
) -> Rows:
    rows = {}
    with serve(setup.metronome, 50, gap_ms) as server:
        for name in names:
            idle, _, _ = setup.race(name, server, 1, 1)
            usage, truth, errors = setup.race(name, server, streams, waves * streams)
            rows[name] = {
                "streams reached": truth["peak_streams"],
                "requests lost": waves * streams - truth["requests"],
                "tokens/s": truth["tokens"] / truth["seconds"],
                "CPU per token, µs": (usage.cpu_s - idle.cpu_s) / truth["tokens"] * 1e6,
                "memory, MB": usage.peak_mb,
                _STOLEN: usage.stolen_percent,
            } | errors
    return rows


def streams_256(setup: Setup) -> Rows:
    """256 streams, a token every 10 ms. CPU is the whole command's, less that of a one-request run."""
    return _side_by_side(setup, list(setup.programs), 256, 10, waves=4)


def streams_1024(setup: Setup) -> Rows:
    """1,024 streams, a token every 10 ms."""
    return _side_by_side(setup, list(setup.programs), 1024, 10, waves=4)


def streams_1024_slow(setup: Setup) -> Rows:
    """1,024 streams, a token every 20 ms."""
    return _side_by_side(setup, [*setup.programs, "deadheat, 2 workers"], 1024, 20, waves=2)


def streams_10000(setup: Setup) -> Rows:
    """10,000 streams, a token every 100 ms."""
    return _side_by_side(setup, ["floor", "deadheat"], 10_000, 100, waves=1)


def container(setup: Setup) -> Rows:
    """1,024 streams, a token every 20 ms, from a server on loopback and then from one in a container's network."""
    places: dict[str, Serve] = {"loopback": metronome, "container": metronome_in_a_container}
    rows = {
        place: _side_by_side(setup, ["deadheat"], 1024, 20, 4, serve)["deadheat"] for place, serve in places.items()
    }
    cpu = "CPU per token, µs"
    for figures in rows.values():
        figures["CPU against loopback, %"] = 100 * figures[cpu] / rows["loopback"][cpu]
    return rows


def pacing(setup: Setup) -> Rows:
    """Poisson arrivals for 10 s: the lag between due and sent."""
    rows = {}
    for rate, prompt_tokens in ((2000, TOKENS), (1000, TOKENS), (100, TOKENS), (100, 8000)):
        with metronome(setup.metronome, 50, 10) as server, tempfile.TemporaryDirectory() as folder:
            flags = f"--rate {rate} --requests {10 * rate} --prompt-tokens {prompt_tokens} --output-tokens 16"
            usage, step = setup.deadheat(server, flags, folder)
        lag = step["client"]["send_lag_ms"]
        figures = {f"lag {p}, ms": lag[p] for p in ("p50", "p99", "max")}
        figures |= {"failed": step["requests"]["failed"], _STOLEN: usage.stolen_percent}
        rows[f"{rate}/s, prompts of {prompt_tokens}"] = figures
    return rows


def embeddings(setup: Setup) -> Rows:
    """256 embeddings requests open, from one load process. With a quick server, that process sets the pace."""
    rows = {}
    for batch, wait_ms, requests in ((1, 200, 10_000), (1, 1, 30_000), (64, 1000, 2048), (64, 1, 2048)):
        with metronome(setup.metronome, wait_ms, 0) as server, tempfile.TemporaryDirectory() as folder:
            flags = f"--api embeddings --batch {batch} --concurrency 256 --requests {requests} --load-workers 1"
            usage, _ = setup.deadheat(server, flags + ' --extra-body {"dimensions":1024}', folder)
            figures = {"most open": server.truth()["peak_streams"]} | errors_and_pace(Path(folder))
        rows[f"{batch} × 1,024 dimensions, in {wait_ms:,} ms"] = figures | {_STOLEN: usage.stolen_percent}
    return rows


def length(setup: Setup) -> Rows:
    """Steps of 1,024 streams and rising length: memory, and the time to rebuild summary and report."""
    rows = {}
    for waves in (4, 40, 80):
        with metronome(setup.metronome, 50, 10) as server, tempfile.TemporaryDirectory() as folder:
            flags = f"--concurrency 1024 --requests {1024 * waves} --prompt-tokens {TOKENS} --output-tokens {TOKENS}"
            usage, step = setup.deadheat(server, flags, folder)
            report = watch([str(setup.programs["deadheat"]), "report", "run"], Path(folder))
        rows[f"{step['output_tokens']:,} tokens"] = {
            "memory in the step's last quarter, MB": median(usage.under_load_mb[len(usage.under_load_mb) * 3 // 4 :]),
            "peak, with its summary, MB": usage.peak_mb,
            "report, s": report.wall_s,
        }
    return rows


def start(setup: Setup) -> Rows:
    """Wall time of the shortest commands."""
    began = time.monotonic()
    subprocess.run([setup.programs["deadheat"], "--help"], check=True, stdout=subprocess.DEVNULL)
    help_s = time.monotonic() - began
    with metronome(setup.metronome, 50, 10) as server, tempfile.TemporaryDirectory() as folder:
        usage, _ = setup.deadheat(server, "--concurrency 1 --requests 1 --output-tokens 16", folder)
    return {"--help": {"seconds": help_s}, "one request of 0.2 s, with its report": {"seconds": usage.wall_s}}


TRIALS: dict[str, Callable[[Setup], Rows]] = {
    trial.__name__: trial
    for trial in (
        streams_256,
        streams_1024,
        streams_1024_slow,
        streams_10000,
        container,
        pacing,
        embeddings,
        length,
        start,
    )
}
