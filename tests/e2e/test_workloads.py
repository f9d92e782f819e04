"""Each kind of workload, from the plan to the summary."""

import asyncio
import json
from pathlib import Path

import pytest

from deadheat.loadgen.workers.recording import read_recording
from deadheat.plan.presets import PRESETS
from tests.doubles.command import deadheat, race

SHORT = "prompt_tokens = 32\noutput_tokens = 4\n"


@pytest.fixture
def run(serve):
    def run(workload, flags="--bare", on_post=lambda exchange: exchange.stream()):
        run.servers = [serve(on_post), serve(on_post)]
        engines = "".join(f'[engines.e{number}]\nurl = "{server.url}"\n' for number, server in enumerate(run.servers))
        outcome = race(f"rounds = 1\n{engines}[workloads.w]\n{workload}", flags)
        if "--dry-run" not in flags and not outcome.code:
            assert [check["passed"] for check in outcome.summary["checks"] if check["name"] == "same_traffic"] == [True]
        return outcome

    return run


def sent_by_part(step):
    return {part["name"]: part["requests"]["sent"] for part in step["parts"]}


@pytest.mark.parametrize(
    ("keys", "load", "sent"),
    [
        ('shape = "sequential"\nrequests = 3', {"concurrency": 1}, 3),
        ('shape = "at_once"\nrequests = 20', {"concurrency": 20}, 20),
        ('rate = 50\narrival = "gamma"\nrequests = 10', {"rate": 50}, 10),
        ('rate = 20\narrival = "constant"\nseconds = 0.5', {"rate": 20}, 10),
    ],
)
def test_load_shapes(run, keys, load, sent):
    steps = run(SHORT + keys).summary["steps"]
    assert [(step["load"], step["requests"]["ok"]) for step in steps] == [(load, sent)] * 2


def test_a_spike_is_reported_by_phase(run):
    outcome = run(SHORT + 'rate = 20\narrival = "constant"\nshape = "spike"\nseconds = 1')
    assert sent_by_part(outcome.summary["steps"][0]) == {"before": 5, "spike": 20, "after": 10}
    assert "By part, turn or phase" in Path("out/report.html").read_text()


def test_a_ramp_is_reported_by_slice(run):
    step = run(SHORT + 'rate = 100\narrival = "constant"\nshape = "ramp"\nseconds = 1').summary["steps"][0]
    assert list(sent_by_part(step).values()) == pytest.approx([2, 6, 10, 14, 18], abs=1)


def test_an_automatic_sweep_stops_when_errors_take_over(serve):
    async def room_for_two(exchange):
        await (exchange.reply(503, {}) if server.open > 2 else exchange.stream(ttft=0.4))

    server = serve(room_for_two)
    outcome = deadheat(
        f"run --url {server.url} --shape auto --seconds 0.3 --output-tokens 2 --rounds 1 --bare --out out"
    )
    assert [step["load"]["concurrency"] for step in outcome.summary["steps"]] == [1, 2, 4]


def test_a_conversation_waits_for_each_reply_and_is_reported_by_turn(run):
    step = run(SHORT + "turns = 3\nthink_s = 0.2\nconcurrency = 1\nrequests = 2").summary["steps"][0]
    posts = run.servers[0].posts
    assert [len(post.body["messages"]) for post in posts] == [1, 3, 5] * 2
    assert posts[1].at - posts[0].at > 0.2
    assert sent_by_part(step) == {"1": 2, "2": 2, "3": 2}


def test_a_mix_is_reported_together_and_apart(run):
    async def slow_for_json(exchange):
        await asyncio.sleep(0.3 if "response_format" in exchange.body else 0)
        await exchange.stream()

    Path("prompts.txt").write_text("one\ntwo\n")
    mix = f"""concurrency = 4\nrequests = 20
        [workloads.w.mix.own]\nweight = 3\nfile = "prompts.txt"\noutput_tokens = 2
        [workloads.w.mix.json]\n{SHORT}json_schema = {{ type = "object" }}"""
    step = run(mix, on_post=slow_for_json).summary["steps"][0]
    parts = {part["name"]: part for part in step["parts"]}
    assert sum(part["output_tokens"] for part in parts.values()) == step["output_tokens"]
    assert sum(part["output_tokens_per_s"] for part in parts.values()) == pytest.approx(step["output_tokens_per_s"])
    assert sent_by_part(step) == pytest.approx({"own": 15, "json": 5}, abs=1)
    assert parts["json"]["ttft_ms"]["p50"] > 300 > parts["own"]["ttft_ms"]["p50"]


def test_a_short_file_is_repeated_with_fresh_markers_and_the_dry_run_says_so(run):
    Path("prompts.jsonl").write_text('{"prompt": "one"}\n{"prompt": "two"}\n')
    workload = 'file = "prompts.jsonl"\noutput_tokens = 2\nconcurrency = 1\nrequests = 6\nshuffle = false'
    assert "about 3.00 times" in run(workload, "--dry-run").out
    run(workload)
    prompts = [post.prompt for post in run.servers[0].posts]
    assert ([prompt[-3:] for prompt in prompts], len(set(prompts))) == (["one", "two"] * 3, 6)
    Path("prompts.jsonl").write_text('{"prompt": "one"}\n{"prompt": "changed"}\n')
    assert "a workload's content changed" in deadheat("run --out out --resume").err


def test_a_trace_is_replayed_at_each_speed_and_its_long_rows_are_counted(serve):
    Path("trace.csv").write_text("time,input,output\n5000,10,2\n5600,30,2\n5200,20,2\n5300,9999,2\n")
    server = serve()
    flags = (
        "--trace trace.csv --time-unit ms --speed 1,2 --max-context 512 --max-skipped 0.25 --rounds 1 --bare --out out"
    )
    summary = deadheat(f"run --url {server.url} {flags}").summary
    assert [(step["load"], step["prompt_tokens_sent"]) for step in summary["steps"]] == [
        ({"speed": 1}, 60),
        ({"speed": 2}, 60),
    ]
    starts = [sorted(read_recording(path)["start_ns"].to_pylist()) for path in sorted(Path("out/recordings").iterdir())]
    assert starts == [[0, 2e8, 6e8], [0, 1e8, 3e8]]
    assert "context" in " ".join(summary["workloads"][0]["notes"])


def test_a_broken_file_stops_the_run_before_anything_is_sent(run):
    Path("prompts.jsonl").write_text(json.dumps({"prompt": "fine"}) + "\n{broken\n")
    outcome = run('file = "prompts.jsonl"')
    assert (outcome.code, "line 2" in outcome.err, run.servers[0].posts) == (2, True, [])


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_can_be_run_and_is_in_the_manual(run, preset):
    outcome = run(f'preset = "{preset}"', "--dry-run")
    assert outcome.code == 0
    assert f"- `{preset}`: " in (Path(__file__).parents[2] / "docs/reference/plan.md").read_text()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('preset = "sumarise"', "Did you mean summarize?"),
        ("prompt_tokens = 100\nshared_prefix_tokens = 100", "counts the shared prefix"),
        ('file = "a"\nprompt_tokens = 9', "prompt_tokens would have no effect with a file"),
        ("rate = 1\nconcurrency = 1", "cannot go together"),
        ('file = "~nobody-at-all.csv"', "nobody-at-all.csv"),
        ("speed = 2", "without a trace"),
        ('shape = "ramp"', "needs rate"),
        ('shape = "spike"\nrate = 1\nspike_seconds = 99', "must end before"),
        ('api = "completions"\nturns = 2', 'need api = "chat"'),
    ],
)
def test_a_contradictory_workload_is_refused(run, keys, words):
    outcome = run(keys)
    assert outcome.code == 2
    assert words in outcome.err


def test_an_engine_that_cannot_take_the_requests_is_refused_before_it_starts():
    outcome = race('model = "tag:1b"\n[engines.ollama]\n[workloads.w]\nlora = ["sql"]')
    assert (outcome.code, "LoRA" in outcome.err, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize("load", ['rate = 10\narrival = "constant"', "concurrency = 6"])
def test_the_window_opens_once_a_whole_conversation_has_ended(serve, load):
    workload = f"{SHORT}turns = 4\nthink_s = 0.3\nseconds = 0.9\n{load}"
    outcome = race(f'rounds = 1\n[engines.a]\nurl = "{serve().url}"\n[workloads.w]\n{workload}', "--bare")
    sent = sent_by_part(outcome.step)
    assert list(sent) == ["1", "2", "3", "4"]
    assert min(sent.values()) >= 0.4 * max(sent.values())


def test_every_entrant_gets_the_same_sample_of_a_file_and_each_round_another(serve):
    Path("rows.csv").write_text("ask,detail,temperature\n" + "".join(f"Why,{n},0.5\n" for n in range(500)))
    first, second = serve(), serve()
    flags = "--file rows.csv --column ask --column detail --concurrency 1 --requests 6 --rounds 2 --bare --out out"
    outcome = deadheat(f"run --url {first.url} --url {second.url} {flags} --output-tokens 2", "--system", "Be kind.")
    rows = [[int(post.body["messages"][1]["content"].split()[-1]) for post in each.posts] for each in (first, second)]
    assert rows[0] == rows[1]
    assert len(set(rows[0])) > 6 and max(rows[0]) > 100
    assert {(post.body["messages"][0]["content"], post.body["temperature"]) for post in first.posts} == {
        ("Be kind.", 0.5)
    }
    assert outcome.summary["workloads"][0]["temperature"] == 0.5


@pytest.mark.parametrize("flag", ["--file", "--trace"])
def test_a_second_file_is_refused_rather_than_read_in_place_of_the_first(flag):
    outcome = deadheat(f"run --url http://127.0.0.1:9 {flag} a.csv {flag} b.csv --dry-run")
    assert (outcome.code, "glob" in outcome.err) == (2, True)
