"""`deadheat run` against running servers."""

import asyncio
import base64
import resource
import signal
import ssl
import threading
from pathlib import Path

import pytest
import trustme

from deadheat.loadgen.workers.recording import read_recording
from deadheat.reports.render.export import write_derived
from tests.doubles import tokenizers
from tests.doubles.command import QUICK, deadheat, race, spawn, strict_json, until
from tests.doubles.server import Exchange


def prompts(server):
    return [exchange.prompt for exchange in server.posts if "long story" in exchange.prompt]


def plan(servers, workload="concurrency = 2\nrequests = 6\nprompt_tokens = 32\noutput_tokens = 8", top="rounds = 1"):
    engines = "".join(f'[engines.{name}]\nurl = "{server.url}"\n' for name, server in servers.items())
    return f"{top}\n{engines}[workloads.chat]\n{workload}"


def test_a_race_from_flags_to_a_report(serve):
    a, b = serve(), serve()
    outcome = deadheat(f"run --url a={a.url} --url b={b.url}/v1 {QUICK} --rounds 2 --gpu-count a=2 --out out")
    assert outcome.code == 0
    summary = outcome.summary
    assert (summary["format"], summary["provisional"]) == (1, False)
    assert [(launch["entrant"], launch["round"]) for launch in summary["launches"]] == [
        ("a", 1),
        ("b", 1),
        ("b", 2),
        ("a", 2),
    ]
    first, second, *_ = summary["steps"]
    assert (first["load"], first["output_tokens"], first["requests"]["ok"]) == ({"concurrency": 2}, 16, 4)
    assert first["tokens_per_gpu_hour"] == pytest.approx(first["output_tokens_per_s"] * 1800)
    assert (second["tokens_per_gpu_hour"], second["tokens_per_hour"] > 0) == (None, True)
    assert [(e["gpu_count"], e["gpu_count_assumed"]) for e in summary["entrants"]] == [(2, False), (None, True)]
    assert "gpu_count" not in outcome.failed_checks()
    assert '"concurrency": 2\n' in Path("out/summary.json").read_text()
    assert "report.html" in outcome.out
    assert "round 2" in outcome.err


def test_report_rebuilds_everything_from_the_folder(serve):
    deadheat(f"run --url {serve().url} {QUICK} --out out")
    derived = {path: path.read_bytes() for path in (Path("out/summary.json"), Path("out/report.html"))}
    for path in derived:
        path.unlink()
    assert deadheat("report out").code == 0
    assert {path: path.read_bytes() for path in derived} == derived
    for name in ("r.json", "r.md", "new/r.html"):
        assert deadheat("report out -o", name).code == 0
    assert Path("r.json").read_bytes() == derived[Path("out/summary.json")]
    assert "TTFT" in Path("r.md").read_text()
    assert deadheat("report out -o r.pdf").code == deadheat("report nowhere").code == 2


def test_bare_sends_the_steps_requests_and_no_other(serve):
    server = serve()
    assert deadheat(f"run --url {server.url} {QUICK} --bare --out out").code == 0
    assert len(server.posts) == 4


def test_prompts_are_the_same_for_every_engine_and_never_used_twice(serve, tmp_path):
    a, b = serve(), serve()
    tokenizer = tokenizers.merging(tmp_path)
    workload = "concurrency = [1, 2, 3]\nrequests = 10\nprompt_tokens = { min = 100, max = 200 }\noutput_tokens = 2"
    outcome = race(plan({"a": a, "b": b}, workload, 'rounds = 1\ntokenizer = "tokenizer.json"'))
    assert sorted(prompts(a)) == sorted(prompts(b))
    assert len({prompt[:40] for prompt in prompts(a)}) == len(prompts(a)) > 30
    assert all(100 <= tokenizer.count(prompt) <= 200 for prompt in prompts(a))
    steps = outcome.summary["steps"]
    assert len({step["prompt_tokens_sent"] for step in steps}) == 1, "lengths do not depend on the load"
    assert len({step["traffic_hash"] for step in steps}) == 3

    again = serve()
    Path("out").rename("earlier")
    race(plan({"a": again}, workload, 'rounds = 1\ntokenizer = "tokenizer.json"'))
    assert not set(prompts(again)) & set(prompts(a)), "each run has its own salt"


def test_unequal_work_is_reported_and_stops_the_race_after_one_round(serve):
    servers = {
        "a": serve(),
        "b": serve(lambda exchange: exchange.stream(min(30, exchange.body["max_tokens"]), finish="stop")),
    }
    workload = "concurrency = 4\nrequests = 4\nprompt_tokens = 32\noutput_tokens = 100\nignore_eos = true"
    outcome = race(plan(servers, workload, "rounds = 2"))
    assert (outcome.code, outcome.summary["status"]) == (4, "stopped")
    assert [(step["output_tokens"], step["requests"]["failed"]) for step in outcome.summary["steps"]] == [
        (400, 0),
        (120, 0),
    ]
    assert "30% of the cap" in outcome.failed_checks()["same_work"]
    assert "warm-up: Unequal work" in outcome.err
    assert all(post.body["ignore_eos"] for post in servers["b"].posts if "long story" in post.prompt)

    outcome = race(plan(servers, workload, "rounds = 2\nallow_unequal_work = true"), "--resume")
    assert (outcome.code, len(outcome.summary["steps"])) == (4, 4)  # It went on, and still has no verdict.


@pytest.mark.parametrize(("other", "sent"), [("llama-cpp", True), ("tgi", False)])
def test_the_end_token_is_ignored_by_default_only_if_every_entrant_can(serve, other, sent):
    server = serve()
    deadheat(f"run --url vllm={server.url} --url {other}={serve().url} {QUICK} --bare --out out")
    assert {"ignore_eos" in post.body for post in server.posts} == {sent}


def test_a_server_that_ignores_the_cap_is_named(serve):
    obedient, deaf = serve(), serve(lambda exchange: exchange.stream(100, gap=0))
    outcome = race(plan({"a": obedient, "b": deaf}), "--bare")
    assert [step["output_tokens"] for step in outcome.summary["steps"]] == [48, 600]
    assert outcome.failed_checks()["cap"].startswith("b: ")
    assert {post.body["temperature"] for post in obedient.posts} == {0}
    assert outcome.summary["workloads"][0]["temperature"] == 0


def test_with_no_tokenizer_the_servers_counts_are_used_and_the_hub_is_not_asked(serve, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("it asked the hub"))
    server = serve(lambda exchange: exchange.stream(prompt=37))
    outcome = deadheat(f"run --url {server.url} --model team-model:small {QUICK} --out out")
    assert (outcome.code, outcome.step["prompt_tokens"], server.posts[-1].body["model"]) == (0, 148, "team-model:small")
    missing = deadheat(f"run --url {server.url} --tokenizer ./nowhere {QUICK} --out other")
    assert (missing.code, "nowhere" in missing.err, Path("other").exists()) == (2, True, False)


def test_a_slow_first_generation_is_not_measured(serve):
    async def wake_slowly(exchange):
        if exchange.number < 2:
            return await exchange.reply(503, {"error": "loading"})
        await exchange.stream(ttft=1.5 if exchange.number == 2 else 0)

    step = deadheat(f"run --url {serve(wake_slowly).url} {QUICK} --out out").step
    assert (step["requests"]["failed"], step["ttft_ms"]["max"] < 1500) == (0, True)


@pytest.mark.parametrize("bare", ["--bare", ""])
def test_nothing_succeeded(serve, bare):
    async def refuse(exchange):
        if "long story" not in exchange.prompt:
            return await exchange.stream()
        await exchange.reply(400, {"error": {"message": "prompt too long"}})

    outcome = deadheat(f"run --url {serve(refuse).url} {QUICK} --requests 20 {bare} --out out")
    step = outcome.step
    assert (outcome.code, step["errors"], step["ttft_ms"]["p50"], step["tokens_per_hour"]) == (
        1,
        {"http_400": 20},
        None,
        None,
    )
    assert "prompt too long" in outcome.out
    assert "no data" in Path("out/report.html").read_text()


def test_refusals_at_an_admission_limit_point_to_it(serve):
    async def admit_128(exchange):
        if exchange.number >= 128:
            return await exchange.reply(429, {"error": "Model is overloaded"})
        while len(server.posts) < 256:
            await asyncio.sleep(0.01)
        await exchange.stream()

    server = serve(admit_128)
    step = deadheat(f"run --url tgi={server.url} {QUICK} --concurrency 256 --requests 256 --bare --out out").step
    assert (step["requests"]["ok"], step["errors"], step["client"]["peak_open"] >= 128) == (
        128,
        {"http_429": 128},
        True,
    )
    assert "--max-concurrent-requests" in step["advice"][0]


def test_the_step_after_a_timeout_still_runs(serve):
    server = serve(lambda exchange: exchange.stream() if exchange.number else exchange.hang())
    outcome = deadheat(f"run --url {server.url} {QUICK} --concurrency 1,2 --timeout 1 --bare --out out")
    assert [step["errors"] for step in outcome.summary["steps"]] == [{"timeout": 1}, {}]


@pytest.mark.parametrize(("hard", "code"), [(1024, 0), (64, 2)])
def test_the_limit_on_open_files_is_raised_or_named(serve, hard, code):
    server = serve(lambda exchange: exchange.stream(ttft=0.3))
    line = f"run --url {server.url} {QUICK} --concurrency 200 --requests 200 --bare --out out"
    child = spawn(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)))
    _, err = child.communicate()
    assert child.returncode == code
    if code:
        assert ("296 open files" in err, "is 64" in err, server.posts, Path("out").exists()) == (True, True, [], False)
    else:
        assert strict_json("out/summary.json")["steps"][0]["requests"]["ok"] == 200


def guarded(key, on_post=Exchange.stream):
    async def handle(exchange):
        given = exchange.headers.get("authorization")
        if given != f"Bearer {key}":
            await exchange.reply(401, {"error": f"bad key {given}"})
        else:
            await (on_post(exchange) if exchange.method == "POST" else exchange.reply(404, {}))

    return {"on_post": handle, "on_get": handle}


@pytest.mark.parametrize(("key", "code"), [("right-key", 0), ("wrong-key", 1)])
def test_every_call_carries_the_key_and_a_wrong_one_stops_at_once(serve, monkeypatch, key, code):
    monkeypatch.setenv("KEY", key)
    server = serve(**guarded("right-key"))
    outcome = deadheat(f"run --url {server.url} --model m --api-key-env KEY {QUICK} --out out")
    assert outcome.code == code
    assert {call.headers["authorization"] for call in server.posts + server.gets} == {f"Bearer {key}"}
    assert not code or ("401" in outcome.err and len(server.posts) <= 1)


def test_a_wrong_base_path_names_the_address(serve):
    server = serve(lambda exchange: exchange.reply(404, {"detail": "Not Found"}))
    outcome = deadheat(f"run --url {server.url}/gw --model m {QUICK} --out out")
    assert (outcome.code, f"{server.url}/gw/v1/chat/completions" in outcome.err) == (1, True)


@pytest.mark.parametrize(("flag", "code"), [("", 1), ("--ca-file ca.pem", 0), ("--insecure", 0)])
def test_a_private_ca(serve, flag, code):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    outcome = deadheat(f"run --url a={serve(tls=context).url} {flag} {QUICK} --out out")
    assert outcome.code == code
    assert ("ca_file" in outcome.err) == (not flag)
    assert outcome.summary["plan"]["engines"]["a"].get("insecure", False) == (flag == "--insecure")


def test_no_secret_is_printed_or_saved(serve, monkeypatch):
    secrets = ["key-a1b2c3", "header-d4e5f6", "pass-g7h8i9", "query-j1k2l3", "body-m4n5o6"]

    async def echo_once(exchange):
        if exchange.number % 2 and "long story" in exchange.prompt:
            return await exchange.reply(
                401, {"error": f"{exchange.headers} {exchange.target} {exchange.body['user_token']}"}
            )
        await exchange.stream()

    monkeypatch.setenv("KEY", secrets[0])
    server = serve(echo_once)
    url = server.url.replace("://", f"://me:{secrets[2]}@") + f"/v1?rev=2&api_key={secrets[3]}"
    flags = f'--api-key-env KEY --header X-Team:{secrets[1]} --extra-body {{"user_token":"{secrets[4]}"}}'
    outcome = deadheat(f"run --url {url} {flags} {QUICK} --out out")
    dry = deadheat(f"run --url {url} {flags} --dry-run")
    assert outcome.step["errors"] == {"http_401": 2}
    saved = [path.read_text(errors="replace") for path in Path("out").rglob("*.*")]
    saved += [str(read_recording(path).to_pylist()) for path in Path("out").rglob("*.parquet")]
    login = base64.b64encode(f"me:{secrets[2]}".encode()).decode()
    for text in (outcome.out, outcome.err, dry.out, dry.err, *saved):
        assert not [secret for secret in (*secrets, login) if secret in text]
    last = server.posts[-1]
    assert (last.headers["authorization"], last.headers["x-team"]) == (f"Bearer {secrets[0]}", secrets[1])
    assert (last.headers["proxy-authorization"], last.body["user_token"]) == (f"Basic {login}", secrets[4])
    assert last.target == f"/v1/chat/completions?rev=2&api_key={secrets[3]}"


def test_an_interrupt_while_the_last_report_is_written_does_not_leave_an_earlier_one(serve, monkeypatch):
    def write_interrupted(summary, folder):
        if summary.status == "complete":
            signal.raise_signal(signal.SIGINT)
        write_derived(summary, folder)

    server = serve()
    line = f"run --url {server.url} {QUICK} --rounds 2 --bare --out out"
    with monkeypatch.context() as patch:
        patch.setattr("deadheat.race.run_writer.write_derived", write_interrupted)
        outcome = deadheat(line)
    assert (outcome.code, outcome.summary["status"], len(outcome.summary["steps"])) == (130, "complete", 2)
    assert "--resume" in outcome.err
    sent = len(server.posts)
    assert (deadheat(f"{line} --resume").code, len(server.posts)) == (0, sent)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.long
def test_an_interrupted_run_keeps_its_steps_and_resumes(serve, sent):
    async def stall_in_step_three(exchange):
        await (exchange.hang() if exchange.number == 9 else exchange.stream())

    server = serve(stall_in_step_three)
    line = f"run --url {server.url} {QUICK} --concurrency 1,2,3,4 --bare --out out"
    child = spawn(line)
    until(lambda: len(server.posts) == 12 and server.open == 1)
    child.send_signal(sent)
    _, err = child.communicate(timeout=120)
    assert "Traceback" not in err
    until(lambda: server.open == 0)
    if sent == signal.SIGKILL:
        assert deadheat("report out").code == 0
    else:
        assert child.returncode == 130
    summary = strict_json("out/summary.json")
    partial = [] if sent == signal.SIGKILL else ["partial"]
    assert [step["status"] for step in summary["steps"]] == ["complete", "complete", *partial]
    assert summary["provisional"]
    assert Path("out/report.html").exists()

    assert "already holds a run" in deadheat(line).err
    changed = deadheat(f"{line} --resume --output-tokens 5")
    assert (changed.code, "output_tokens" in changed.err) == (2, True)
    outcome = deadheat(f"{line} --resume")
    standing = [step for step in outcome.summary["steps"] if step["status"] != "superseded"]
    assert (outcome.code, [step["load"]["concurrency"] for step in standing]) == (0, [1, 2, 3, 4])
    assert [bool(step["traffic_hash"]) for step in standing] == [True, True, False, True]
    assert len(set(prompts(server))) == len(prompts(server)) == 20


def test_a_users_own_modules_do_not_shadow_ours(serve):
    for name in ("loadgen", "engines", "reports"):
        Path(f"{name}.py").write_text("raise SystemExit('shadowed')")
    child = spawn(f"run --url {serve().url} {QUICK} --bare --out out")
    child.communicate()
    assert child.returncode == 0


def test_a_load_that_was_never_on_is_flagged(serve):
    steps = deadheat(f"run --url {serve().url} {QUICK} --concurrency 4,64 --bare --out out").summary["steps"]
    assert ["load_not_reached" in step["flags"] for step in steps] == [False, True]


def test_a_server_that_goes_away_fails_its_launch(serve):
    async def die(exchange):
        threading.Thread(target=server.close).start()
        await exchange.hang()

    server = serve(die)
    outcome = deadheat(f"run --url {server.url} {QUICK} --concurrency 1,2 --bare --out out")
    assert (outcome.code, outcome.step["status"], outcome.summary["launches"][0]["died"]) == (1, "failed", True)
