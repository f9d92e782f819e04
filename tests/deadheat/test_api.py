import pyarrow.compute as pc
import pytest

import deadheat
from tests.doubles import command


def plan(**servers):
    return {
        "rounds": 2,
        "engines": {name: {"url": server.url, "gpu_count": 1} for name, server in servers.items()},
        "workloads": {"chat": {"concurrency": 2, "requests": 6, "prompt_tokens": 32, "output_tokens": 3}},
    }


def test_a_race_in_a_few_lines(serve):
    result = deadheat.run(plan(a=serve(), b=serve()), out="out", bare=True)
    (verdict,) = result.verdicts
    assert (verdict.at, verdict.metric) == ("highest_load", "tokens_per_gpu_hour")
    assert str(result) == f"chat: {verdict.sentence}"
    steps, requests = result.steps().to_pylist(), result.requests()
    assert [(step["entrant"], step["load"], step["ok"]) for step in steps] == [(name, 2, 6) for name in "abba"]
    first = requests.filter(pc.field("step") == steps[0]["id"])
    assert (first["index"].to_pylist(), first["prompt_tokens"].null_count) == (list(range(6)), 6)
    assert pc.max(first["ttft_ms"]).as_py() == pytest.approx(steps[0]["ttft_max_ms"], abs=1e-3)

    priced = deadheat.open_run("out", price_per_hour={"a": 1, "b": 4})
    assert priced.verdicts[0].metric == "cost_per_million_output_tokens"
    assert priced.summary.peaks[0].cost_per_million_output_tokens == pytest.approx(1e6 / steps[0]["tokens_per_hour"])
    assert not deadheat.compare("out", result).regressed

    assert command.deadheat("report out --slo ttft_p50_ms=60000 --price-per-gpu-hour 2 -o new.json").code == 0
    judged = command.strict_json("new.json")
    assert {capacity["bound"] for capacity in judged["capacities"]} == {"at_least"}
    assert (judged["workloads"][0]["searched"], judged["entrants"][0]["price_per_hour"]) == (False, 2)
    assert command.strict_json("out/summary.json")["capacities"] == []
    for bad in ("--slo ttft=5", "--price-per-hour c=1", "--price-per-hour 2,49", "--price-per-hour 0"):
        assert command.deadheat(f"report out {bad}").code == 2


def test_a_bad_plan_raises_an_error_that_can_be_caught():
    with pytest.raises(deadheat.InputError, match="nothing to race"):
        deadheat.run({})


def test_every_exported_name_loads():
    assert [name for name in deadheat.__all__ if not hasattr(deadheat, name)] == []
