"""`deadheat run --ray`, on a real cluster. The tests share it, and the last ones lose its nodes."""

import contextlib
import os
import secrets
import signal
import time
from collections import defaultdict
from pathlib import Path

import psutil
import pytest

from tests.doubles import tokenizers
from tests.doubles.cluster import Cluster, can_shift_clocks
from tests.doubles.command import LIVE, Outcome, deadheat, spawn, strict_json, until
from tests.e2e.test_plugins import PLUG_IN, say

pytestmark = pytest.mark.cluster
AHEAD_S = 5000


@pytest.fixture(scope="module")
def two_nodes():
    with contextlib.closing(Cluster()) as cluster:
        cluster.add("head")
        yield cluster


@pytest.fixture
def cluster(two_nodes):
    if "second" not in two_nodes.nodes:
        two_nodes.add("second", clock_ahead_s=AHEAD_S * can_shift_clocks())
    Path("engines.py").write_text("raise SystemExit('a file of the user has shadowed ours')")
    return two_nodes


@pytest.fixture
def plan(engine_environment):
    Path("model").mkdir()
    Path("model/config.json").write_text('{"torch_dtype": "bfloat16"}')
    tokenizers.by_word(Path("model"))

    def plan(engines, workload="requests = 4", top="rounds = 2"):
        tables = (
            f'[engines.{name}]\nadapter = "vllm"\nenvironment = "{engine_environment}"\n{more}\n'
            for name, more in engines.items()
        )
        text = f'model = "model"\n{top}\n{"".join(tables)}[workloads.chat]\nconcurrency = 2\noutput_tokens = 4\n'
        Path("benchmarks.toml").write_text(text + workload)

    return plan


def start(cluster, flags="--bare", **env):
    return spawn(f"run --out out --ray {cluster.address} {flags}", env=cluster.env | env)


def finish(child):
    out, err = child.communicate(timeout=240)
    return Outcome(child.returncode, out, err)


def wait_for(child, words):
    said = ""
    while words not in said:
        said += (line := child.stderr.readline())
        assert line, said


def heats(launches):
    found = defaultdict(list)
    for launch in launches:
        if launch["status"] == "ok":
            found[launch["place"]["heat"]].append(launch)
    return list(found.values())


def test_a_budget_stops_when_more_rounds_cannot_help_and_then_draws_the_curves(cluster, plan):
    engines = {name: f'env = {{ DOUBLE_TOKEN_MS = "{ms}" }}' for name, ms in (("quick", 5), ("slow", 20))}
    plan(engines, "seconds = 0.5\nmin_requests = 5\nslo = { ttft_p50_ms = 5000 }", top='budget = "10m"\nrounds = 4')
    summary = finish(start(cluster, "")).summary
    rounds = [launch for launch in summary["launches"] if not launch["for_curves"]]
    assert (summary["stopped"], len(summary["launches"]) - len(rounds)) == ("decided", 2)
    assert all(len(heat) == 2 for heat in heats(summary["launches"]))
    listed = {step["launch"] for step in summary["steps"] if step["role"] == "listed"}
    assert listed == {launch["id"] for launch in summary["launches"] if launch["for_curves"]}
    assert [capacity["load"] for capacity in summary["capacities"]] == [{"concurrency": 8}] * len(rounds)
    assert 0 < summary["spent_s"] < 600
    timed = [step for step in strict_json("out/run.json")["steps"] if step["role"] == "timing"]
    assert {(step["entrant"], step["round"]) for step in timed} == {("quick", 2), ("slow", 2)}
    assert sum(launch["timing_s"] for launch in rounds) <= 60


def test_load_from_two_nodes_is_the_traffic_of_one_process_on_one_clock(cluster, serve):
    Path("prompts.txt").write_text("".join(f"prompt number {n}\n" for n in range(7)))
    Path("mine.py").write_text(PLUG_IN)
    server = serve(say)
    Path("benchmarks.toml").write_text(
        f'rounds = 1\nhardware.load_workers = 2\n[engines.a]\nadapter = "mine.py:Mine"\nurl = "{server.url}"\n'
        '[workloads.chat]\nfile = "prompts.txt"\nreuse = true\noutput_tokens = { min = 2, max = 9 }\n'
        'rate = 20\narrival = "constant"\nrequests = 20\n'
    )
    alone = finish(spawn("run --out out --bare")).step
    Path("out").rename("alone")
    spread = finish(start(cluster))
    assert spread.code == 0, spread.err
    step = spread.step
    assert (step["traffic_hash"], step["requests"], step["output_tokens"]) == (
        alone["traffic_hash"],
        alone["requests"],
        alone["output_tokens"],
    )
    clocks = step["client"]["clocks"]
    assert len({clock["node"] for clock in clocks}) == 2
    assert sorted(round(clock["offset_ns"] / 1e9) for clock in clocks) == [0, AHEAD_S * can_shift_clocks()]
    assert 0.95 <= step["window_s"] < 60
    assert step["waterfall"]["start_s"] == pytest.approx([n / 20 for n in range(20)], abs=1e-4)


def test_rounds_run_on_both_nodes_and_rivals_share_a_gpu(cluster, plan):
    Path("prompts.txt").write_text("one prompt\nand another\n")
    with_keys = 'args = ["--api-key", "argsecret"]\nenv = { MY_TOKEN = "envsecret", DOUBLE_TOKEN_MS = 30 }'
    plan({"quick": "", "slow": with_keys}, 'requests = 4\nfile = "prompts.txt"\n[accuracy.grounding]\nquestions = 2')
    outcome = finish(start(cluster, "", HF_TOKEN="hf_hubsecret"))
    assert outcome.code == 0, outcome.err
    summary = outcome.summary
    first, second = sorted(heats(summary["launches"]), key=lambda heat: heat[0]["round"])
    assert [[launch["entrant"] for launch in heat] for heat in (first, second)] == [
        ["quick", "slow"],
        ["slow", "quick"],
    ]
    assert first[0]["place"] == first[1]["place"]
    assert first[0]["place"]["node"] != second[0]["place"]["node"]
    assert "CUDA_VISIBLE_DEVICES=0" in first[0]["command"]
    assert [(entrant["gpu"], entrant["gpu_count"]) for entrant in summary["entrants"]] == [
        ("NVIDIA H100 80GB HBM3", 1)
    ] * 2
    assert (summary["status"], summary["verdicts"][0]["rounds"], len(summary["accuracy"])) == ("complete", 2, 2)
    assert all(step["requests"]["ok"] == 4 for step in summary["steps"])
    assert len(list(Path("out/telemetry").iterdir())) == 4
    assert all(Path("out", launch["log"]).exists() for launch in summary["launches"])
    assert "heat 2" in Path("out/report.html").read_text()
    kept = cluster.logs() + b"".join(path.read_bytes() for path in Path("out").rglob("*.*"))
    assert not [secret for secret in (b"hubsecret", b"argsecret", b"envsecret") if secret in kept]
    until(lambda: not cluster.engines() and not cluster.scratch())

    (recording := next(Path("out/recordings").iterdir())).write_bytes(recording.read_bytes() + b"!")
    assert "not the file that was saved" in deadheat("report out").failed_checks()["intact_files"]


def test_a_sweeps_cells_are_dealt_to_the_gpus_each_with_the_baseline(cluster, plan):
    plan({"a": "sweep = { max_sequences = [2, 4, 8] }"}, top="rounds = 1")
    outcome = finish(start(cluster))
    assert outcome.code == 0, outcome.err
    summary = outcome.summary
    dealt = [sorted(x["entrant"][-2] for x in heat) for heat in heats(summary["launches"] + summary["controls"])]
    assert sorted(dealt) == [["2", "4"], ["2", "8"]]
    assert (len(summary["controls"]), [verdict["rounds"] for verdict in summary["verdicts"]]) == (1, [1, 1])


def test_no_engine_outlives_a_killed_driver_and_the_race_resumes(cluster, plan):
    plan({"a": "", "b": ""}, "seconds = 2")
    child = start(cluster)
    wait_for(child, "ok")
    assert "OMP_NUM_THREADS" not in until(lambda: [engine.environ() for engine in cluster.engines()])[0]
    child.kill()
    child.communicate()
    until(lambda: not cluster.engines() and not cluster.scratch())

    assert "--ray" in finish(spawn("run --out out --bare --resume")).err
    outcome = finish(start(cluster, "--bare --resume"))
    assert outcome.code == 0, outcome.err
    assert [len(heat) for heat in heats(outcome.summary["launches"])] == [2, 2]
    assert "superseded" in {launch["status"] for launch in outcome.summary["launches"]}


def test_an_interrupt_stops_every_node_and_keeps_what_was_measured(cluster, plan):
    plan({"a": ""}, "seconds = 100")
    child = start(cluster, **LIVE)
    wait_for(child, "measuring")
    child.send_signal(signal.SIGINT)
    outcome = finish(child)
    assert (outcome.code, "Traceback" in outcome.err) == (130, False), outcome.err
    assert "partial" in {step["status"] for step in outcome.summary["steps"]}
    until(lambda: not cluster.engines())


@pytest.mark.parametrize(
    ("engine", "flags", "said"),
    [
        ("gpus = [0, 1]", "", "No node has 2 × H100"),
        ('gpu = "A100"', "", "asks for a A100, and the cluster has H100"),
        ("", "--url http://me:hunter2@127.0.0.1:9", "may hold a secret"),
    ],
)
def test_what_the_cluster_cannot_do_is_refused_before_anything_starts(cluster, plan, engine, flags, said):
    plan({"a": engine})
    outcome = finish(start(cluster, flags))
    assert (outcome.code, said in outcome.err, Path("out").exists()) == (2, True, False), outcome.err
    assert b"hunter2" not in cluster.logs()


def test_a_card_that_ray_cannot_tell_from_the_one_asked_for_is_refused(cluster, plan):
    plan({"a": 'gpu = "H100 PCIe"'})
    outcome = finish(start(cluster))
    assert (outcome.code, "Ray gave it a NVIDIA H100 80GB HBM3" in outcome.err) == (2, True), outcome.err


def test_rounds_on_cpus_never_share_a_node(cluster, plan):
    plan({"a": "gpus = []"}, "seconds = 2", top="rounds = 4")
    child, most = start(cluster), 0
    while child.poll() is None:
        most = max(most, *(len(cluster.engines(node)) for node in cluster.nodes))
        time.sleep(0.2)
    assert (finish(child).code, most) == (0, 1)


def test_a_lost_nodes_round_is_run_again_elsewhere_whole(cluster, plan):
    plan({"a": "", "b": ""}, "seconds = 2")
    child = start(cluster)
    first = until(lambda: cluster.engines("second"))
    until(lambda: set(cluster.engines("second")) - set(first))  # Its first launch is done.
    cluster.kill("second")
    outcome = finish(child)
    assert (outcome.code, "was lost" in outcome.err) == (0, True), outcome.err
    launches = outcome.summary["launches"]
    assert [len(heat) for heat in heats(launches)] == [2, 2]
    assert len({launch["place"]["node"] for launch in launches if launch["status"] == "ok"}) == 1
    assert sorted(step["status"] for step in outcome.summary["steps"]) == [*["complete"] * 4, "superseded"]
    until(lambda: not cluster.engines())


def test_a_lost_load_worker_fails_its_step(cluster, serve):
    server = serve()
    child = start(
        cluster, f"--url {server.url} --bare --rounds 1 --concurrency 4 --seconds 100 --load-workers 2", **LIVE
    )
    wait_for(child, "measuring")
    cluster.kill("second")
    outcome = finish(child)
    assert (outcome.code, outcome.step["status"], outcome.step["requests_per_s"]) == (1, "failed", None)
    assert outcome.step["output_tokens_per_s"] is None
    assert "load worker" in outcome.err


def test_two_kinds_of_gpu_are_compared_by_cost(two_nodes, plan):
    two_nodes.add("small", kind="L4", gpus=2)
    plan({"a": ""})
    assert "names no kind of GPU" in finish(start(two_nodes)).err
    large, small = 'gpu = "H100"\nprice_per_gpu_hour = 3', 'gpu = "L4"\nreplicas = 2\nprice_per_gpu_hour = 0.5'
    plan({"large": large, "small": small}, top="rounds = 1")
    outcome = finish(start(two_nodes))
    two_nodes.kill("small")
    assert outcome.code == 0, outcome.err
    entrants = [(e["gpu"], e["gpu_count"], e["price_per_hour"]) for e in outcome.summary["entrants"]]
    assert entrants == [("NVIDIA H100 80GB HBM3", 1, 3), ("NVIDIA L4", 2, 1)]
    assert outcome.summary["verdicts"][0]["metric"] == "cost_per_million_output_tokens"


def test_a_local_cluster_listens_on_loopback_only_and_reports_no_usage(serve):
    server = serve()
    line = f"run --out out --ray local --url {server.url} --bare --rounds 1 --concurrency 1 --seconds 3"
    child = spawn(line, env=os.environ | LIVE | {"RAY_AUTH_TOKEN": secrets.token_hex()})
    wait_for(child, "measuring")
    family = [psutil.Process(child.pid), *psutil.Process(child.pid).children(recursive=True)]
    listening = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
    (raylet,) = (process for process in family if process.name() == "raylet")
    assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    assert finish(child).code == 0
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert strict_json("out/run.json")["on_cluster"]
