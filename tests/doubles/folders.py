"""Finished run folders of several rounds, with real recordings."""

from msgspec.structs import replace

from tests.doubles.replay import steady, write_run


def finished_run(path, gaps_ms, *, tokens=10, prompt=None, sent=None, day=1, workload=None, **entrant):
    """`gaps_ms` gives each entrant's gap between tokens in each round. Its throughput is inversely as that."""
    rounds = [(name, number, gap) for name, gaps in gaps_ms.items() for number, gap in enumerate(gaps, 1)]
    rows = {
        f"{name}-r{number}": [steady(tokens, gap, gap, prompt, index=i, cap=10, prompt_tokens=sent) for i in range(2)]
        for name, number, gap in rounds
    }
    folder = write_run(path, rows, **workload or {})
    run = folder.read()
    for (name, number, _), launch, step in zip(rounds, run.launches, run.steps, strict=True):
        launch.entrant, launch.round = step.entrant, step.round = name, number
    fields = {"adapter": "vllm", "runtime": "docker", "gpu": "H100", "model": "m", "version": "1.0"} | entrant
    run.entrants = [replace(run.entrants[0], id=name, relaunched=None, **fields) for name in gaps_ms]
    run.rounds, run.started_at = max(map(len, gaps_ms.values())), f"2026-01-{day:02}T00:00:00+00:00"
    folder.write(run)
    return folder
