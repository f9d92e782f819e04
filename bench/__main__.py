"""Race deadheat against a server that knows the truth, and print Markdown tables. Needs cc, and an idle machine."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from bench.rig import build
from bench.trials import TRIALS, Rows, Setup
from deadheat.reports.units import number

PEERS = ("vllm-rs", "aiperf", "guidellm")


def with_spread(values: list[float]) -> str:
    """The median, and then the lowest and the highest."""
    middle, low, high = map(number, (statistics.median(values), min(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def table(runs: list[Rows]) -> str:
    columns = list(dict.fromkeys(column for figures in runs[0].values() for column in figures))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    for name, figures in runs[0].items():
        cells = {column: with_spread([run[name][column] for run in runs]) for column in figures}
        lines.append([name, *(cells.get(column, "") for column in columns)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--runs", type=int, default=3, help="the median of so many")
    for peer in PEERS:
        parser.add_argument(f"--{peer}", dest=peer, metavar="PATH", default=shutil.which(peer), help="if not on PATH")
    given = vars(parser.parse_args())

    tokenizer = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "merges.txt"])
    with tempfile.TemporaryDirectory() as built:
        programs = {"floor": build("floor", Path(built)), "deadheat": Path(sys.executable).with_name("deadheat")}
        programs |= {peer: Path(given[peer]).absolute() for peer in PEERS if given[peer]}
        setup = Setup(build("metronome", Path(built)), programs, Path(tokenizer))
        for name in given["only"]:
            runs = [TRIALS[name](setup) for _ in range(given["runs"])]
            print(f"{name}: {TRIALS[name].__doc__}\n\n{table(runs)}\n", flush=True)


main()
