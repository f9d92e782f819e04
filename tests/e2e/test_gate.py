"""`deadheat compare`, on races over real sockets."""

import json
import shutil
from pathlib import Path

import pytest

import deadheat
from deadheat.reports.render.pages import circumstances
from deadheat.reports.steps.counting import why_left_out
from tests.doubles import command
from tests.doubles.reader import Reader

CHAT = {"concurrency": 5, "requests": 5, "prompt_tokens": 32, "output_tokens": 4}


def race(out, servers, rounds=3):
    """Raced again if this machine held a step back, since the gate rightly gives no answer then."""
    engines = {name: {"url": server.url, "gpu_count": 1} for name, server in servers.items()}
    plan = {"rounds": rounds, "engines": engines, "workloads": {"chat": CHAT}}
    for _ in range(5):
        shutil.rmtree(out, ignore_errors=True)
        steps = deadheat.run(plan, out=out, bare=True).summary.steps
        if all(why_left_out(step, if_disturbed=True) == why_left_out(step) for step in steps):
            return
    pytest.skip("this machine is too busy to time a race")


def paced(ttft):
    """A whole reply takes 0.6 s, however long its first token does."""
    return lambda exchange: exchange.stream(ttft=ttft, gap=(0.6 - ttft) / 3)


def gate(line):
    code = command.deadheat(f"compare {line} -o gate.json").code
    found = command.strict_json("gate.json")
    shifts = [*found["primary"], *found["latency"], *found["accuracy"]]
    regressed = {shift["metric"] for shift in shifts if shift["outcome"] == "regression"}
    return code, regressed or {shift["reason_code"] for shift in found["primary"]} - {None}


@pytest.mark.long
def test_an_unchanged_server_passes_and_a_slower_first_token_fails(serve):
    server = serve(paced(0.085))
    race("old", {"a": server})
    race("same", {"a": server})
    race("slower", {"a": serve(paced(0.3))})
    assert gate("old same") == (0, set())
    code, regressed = gate("old slower")
    assert (code, regressed - {"ttft_ms.p95"}) == (3, {"ttft_ms.p50"})
    assert gate("old slower --fail-on ttft_p50=500% --fail-on ttft_p95=500%") == (0, set())
    outcome = command.deadheat("compare old slower -o gate.md")
    assert Path("gate.md").read_text() == outcome.out
    for bad in ("--tolerance 10", "--fail-on ttft_p95", "--fail-on ttft=10%"):
        assert command.deadheat(f"compare old same {bad}").code == 2


def test_one_round_unequal_work_and_a_missing_entrant_exit_with_4(serve, undisturbed):
    server = serve()
    race("old", {"a": server, "b": server}, rounds=2)
    race("once", {"a": server, "b": server}, rounds=1)
    race("short", {"a": serve(lambda exchange: exchange.stream(2))}, rounds=2)
    assert gate("old once") == (4, {"one_round"})
    assert gate("old short") == (4, {"unequal_lengths", "entrant_missing"})


def test_an_engine_that_is_gone_exits_with_3_and_other_traffic_with_2(serve, undisturbed):
    server = serve()
    race("old", {"a": server}, rounds=1)
    server.close()
    for out, chat in {"new": CHAT, "other": CHAT | {"output_tokens": 5}}.items():
        deadheat.run({"engines": {"a": {"url": server.url, "gpu_count": 1}}, "workloads": {"chat": chat}}, out=out)
    assert gate("old new") == (3, {"tokens_per_gpu_hour"})
    refused = command.deadheat("compare old other")
    assert (refused.code, "output_tokens" in refused.err) == (2, True)


def test_wrong_answers_exit_with_3(serve):
    for out, wrong_share in {"old": 0, "new": 0.5}.items():
        engines = {"a": {"url": serve(Reader(wrong_share=wrong_share)).url}}
        tables = {"workloads": {"chat": CHAT}, "accuracy": {"grounding": {"questions": 40}}}
        deadheat.run({"rounds": 1, "engines": engines} | tables, out=out)
    assert gate("old new") == (3, {"accuracy"})
    assert deadheat.compare("new", "old").accuracy[0].outcome == "better"


def test_waves_and_staggered_users_are_named_and_never_compared(serve):
    engines, short = {"a": {"url": serve().url}}, {"concurrency": 2, "prompt_tokens": 32, "output_tokens": 4}
    for users, length in {"waves": {"requests": 4}, "staggered": {"seconds": 0.3}}.items():
        plan = {"rounds": 1, "engines": engines, "workloads": {"chat": short | length}}
        (workload,) = deadheat.run(plan, out=users, bare=True).summary.workloads
        assert workload.users == users
        assert ("in waves" in circumstances.traffic(workload)) == (users == "waves")
        assert circumstances.traffic(workload) in Path(users, "report.html").read_text()

        manifest = Path(users, "run.json")
        older = command.strict_json(manifest)
        del older["workloads"][0]["users"]
        manifest.write_text(json.dumps(older))
        assert deadheat.open_run(users).summary.workloads[0].users == users
    refused = command.deadheat("compare waves staggered")
    assert (refused.code, "users" in refused.err) == (2, True)
