"""What befalls a long race: pauses, observers that misbehave, full disks, kills, locales and readers that leave."""

import contextlib
import errno
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import deadheat
from deadheat.engines.launch.readiness import Wait
from deadheat.loadgen.common import pauses
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.workers.recording import read_recording
from tests.doubles import tokenizers
from tests.doubles.command import QUICK, spawn, strict_json, until
from tests.doubles.command import deadheat as command
from tests.doubles.server import Exchange

DEADHEAT = str(Path(sys.executable).with_name("deadheat"))
SMALL = "--bare --rounds 1 --concurrency 2 --prompt-tokens 32 --output-tokens 4"


async def paced(exchange):
    await exchange.stream(ttft=0.05)


def plan_for(server, **workload):
    workload = {"concurrency": 2, "prompt_tokens": 32, "output_tokens": 4} | workload
    return {"rounds": 1, "engines": {"a": {"url": server.url}}, "workloads": {"w": workload}}


@pytest.mark.parametrize("who", ["parent", "worker", "both"])
@pytest.mark.long
def test_a_paused_step_is_run_again_and_the_pause_costs_nothing(serve, who):
    server = serve(paced)
    run = spawn(f"run --url {server.url} {SMALL} --requests 12 --timeout 1.5 --out out")
    until(lambda: len(server.posts) >= 3)
    parent = psutil.Process(run.pid)
    stopped = {"parent": [parent], "worker": parent.children(), "both": [parent, *parent.children()]}[who]
    for process in stopped:
        process.suspend()
    time.sleep(pauses.SHORTEST_S + 0.4)
    for process in stopped:
        process.resume()
    _, said = run.communicate(timeout=60)
    summary = strict_json("out/summary.json")
    assert run.returncode == 0, said
    assert [step["status"] for step in summary["steps"]] == ["superseded", "complete"]
    assert summary["steps"][1]["requests"]["ok"] == 12
    assert len({post.prompt for post in server.posts}) == len(server.posts), "the second try could be cached"
    if who != "worker":
        assert strict_json("out/run.json")["spent_s"] < time.monotonic() - server.gets[0].at - pauses.SHORTEST_S


def note_a_suspension(seconds):
    watched = pauses._watched()
    then, cpu, total_s = watched._last
    watched._last = then, cpu, total_s + seconds


def test_a_pause_does_not_time_a_start_out():
    answers = [StreamError("connect", "refused"), None]
    wait = Wait(since=time.monotonic() - 100, timeout_s=10, on_status=print)
    note_a_suspension(100)

    class Client:
        def get(self, *_, **__):
            if answer := answers.pop(0):
                raise answer

    wait.until_listening(Client(), "/health")
    assert not answers


def test_a_start_that_was_paused_is_given_no_time(engine_environment):
    class Pauser(deadheat.Observer):
        def status(self, text):
            if "round 1" in text and text.endswith("first token"):
                note_a_suspension(100)

    Path("model").mkdir()
    Path("model/config.json").write_text('{"torch_dtype": "bfloat16"}')
    tokenizers.by_word(Path("model"))
    plan = {
        "model": str(Path("model").absolute()),
        "rounds": 2,
        "hardware": {"gpus": []},
        "engines": {"vllm": {"environment": str(engine_environment), "startup_timeout_s": 30}},
        "workloads": {"w": {"concurrency": 1, "requests": 1, "prompt_tokens": 8, "output_tokens": 4}},
    }
    paused, plain = deadheat.run(plan, out="out", observer=Pauser()).summary.launches
    assert (paused.status, paused.startup_s, paused.cold_start.ready_s) == ("ok", None, None)
    assert plain.startup_s > plain.cold_start.ready_s > 0


def test_a_paused_accuracy_task_is_asked_again(serve):
    class Pauser(deadheat.Observer):
        paused = False

        def status(self, text):
            if "questions" in text and not self.paused:
                self.paused = True
                note_a_suspension(100)

    plan = plan_for(serve(paced), requests=2) | {"accuracy": {"grounding": {"questions": 6, "concurrency": 1}}}
    deadheat.run(plan, out="out", observer=(pauser := Pauser()))
    (sheet,) = Path("out/accuracy").glob("*-task1.parquet")
    assert pauser.paused
    assert read_recording(sheet, ["status"])["status"].to_pylist() == ["ok"] * 6


def test_the_load_stops_while_an_observer_blocks_and_the_step_is_run_again(serve):
    server = serve(paced)

    class Blocker(deadheat.Observer):
        def status(self, text):
            if "measuring" in text:  # Every time that it gets the chance.
                until(lambda: time.monotonic() - server.posts[-1].at > 0.5)

    began = time.monotonic()
    summary = deadheat.run(plan_for(server, seconds=0.5), out="out", bare=True, observer=Blocker()).summary
    assert [step.status for step in summary.steps] == ["superseded", "complete"]
    assert summary.launches[0].status == "ok"
    assert strict_json("out/run.json")["spent_s"] < time.monotonic() - began - pauses.SHORTEST_S


def test_an_observer_that_raises_is_logged_once_and_stops_nothing(serve, caplog):
    class Broken(deadheat.Observer):
        def status(self, text):
            raise OSError("the dashboard is down")

        step_ended = status

    summary = deadheat.run(plan_for(serve(), requests=4), out="out", bare=True, observer=Broken()).summary
    assert (summary.status, summary.steps[0].requests.ok) == ("complete", 4)
    assert caplog.text.count("OSError: the dashboard is down") == 2


@pytest.fixture
def small_disk():
    disk = Path("disk").absolute()
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("It takes the right to mount a file system.")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with contextlib.suppress(OSError):
        (disk / "filler").write_bytes(bytes(17 << 20))


@pytest.mark.parametrize("when", ["before", "in a step"])
def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(serve, small_disk, when, capfd):
    async def filling(exchange):
        if exchange.number == 1 and when == "in a step":
            fill(small_disk)
        await exchange.stream()

    line = f"run --url {serve(filling).url} {SMALL} --requests 8 --out {small_disk}/out"
    if when == "before":
        fill(small_disk)
    outcome = command(line)
    assert outcome.code == 1
    assert f"The disk that holds {small_disk}/out" in outcome.err
    assert ("with --resume" in outcome.err) == (when == "in a step")
    assert "failed" not in outcome.err
    assert "Traceback" not in capfd.readouterr().err
    (small_disk / "filler").unlink()
    assert command(line + " --resume" * (when == "in a step")).code == 0
    summary = strict_json(small_disk / "out/summary.json")
    assert [(launch["status"], launch["died"]) for launch in summary["launches"]] == [("ok", False)]


def test_a_spool_with_no_room_blames_the_disk(serve, monkeypatch, capfd):
    monkeypatch.setattr(
        "deadheat.loadgen.workers.worker_group.tempfile.TemporaryFile",
        lambda dir: Path("/dev/full").open("r+b"),  # noqa: SIM115
    )
    outcome = command(f"run --url {serve().url} {SMALL} --requests 200 --out out")
    assert outcome.code == 1
    assert f"is full ({os.strerror(errno.ENOSPC)}). Make room, then run the same command with --resume" in outcome.err
    assert "Traceback" not in capfd.readouterr().err
    assert strict_json("out/run.json")["launches"][0]["status"] == "interrupted"


def write_prompts(rows=50):
    Path("p.jsonl").write_text("".join(json.dumps({"prompt": f"private matter {n}"}) + "\n" for n in range(rows)))


def test_a_full_temporary_folder_is_named(small_disk, monkeypatch):
    write_prompts()
    fill(small_disk)
    monkeypatch.setattr("tempfile.tempdir", str(small_disk))
    outcome = command("run --url http://127.0.0.1:9 --file p.jsonl --dry-run")
    assert outcome.code == 2
    assert f"the disk of the temporary folder {small_disk}: No space" in outcome.err


def test_no_copy_of_the_prompts_outlives_a_kill(serve):
    write_prompts()
    Path("tmp").mkdir()
    server = serve(Exchange.hang)
    line = f"run --url {server.url} --file p.jsonl --bare --concurrency 2 --out out"
    run = spawn(line, env=os.environ | {"TMPDIR": str(Path("tmp").absolute())})
    assert "private matter" in until(lambda: server.posts)[0].prompt
    run.kill()
    run.communicate(timeout=30)  # The workers share its output, so this waits for them too.
    assert not list(Path("tmp").iterdir())
    assert not [path for path in Path("out").rglob("*") if path.is_file() and b"private matter" in path.read_bytes()]


def test_sigterm_while_a_file_is_read_is_an_interrupt(monkeypatch):
    write_prompts()
    monkeypatch.setattr("deadheat.loadgen.files.common.store.blake2b", lambda **_: signal.raise_signal(signal.SIGTERM))
    assert command("run --url http://127.0.0.1:9 --file p.jsonl --out out").code == 130


def test_clean_removes_only_what_is_surely_a_killed_runs_prompts(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("deadheat.engines.runtimes.remove_orphans", list)
    for name in ("deadheat-abcd_123/rows-12345678/rows", "deadheat-checkout/rows-12345678/notes.txt"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    racing = [sys.executable, "-c", "print(); input()", "deadheat", "run"]
    with subprocess.Popen(racing, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL):
        os.utime("deadheat-abcd_123", (time.time() + 5,) * 2)
        assert command("clean").out == "Nothing was left behind.\n"
    assert command("clean").out == f"Removed {tmp_path}/deadheat-abcd_123\n"
    assert [path.name for path in tmp_path.iterdir()] == ["deadheat-checkout"]


@pytest.mark.parametrize("encoding", ["latin-1", "ascii"])
@pytest.mark.long
def test_a_race_prints_in_any_locale_and_saves_utf8(serve, encoding):
    Path("benchmarks.toml").write_text(
        f'rounds = 1\n[engines."東→"]\nurl = "{serve().url}"\n[workloads.w]\nconcurrency = 2\nrequests = 4\n'
        "prompt_tokens = 8\noutput_tokens = 4\n",
        "utf-8",
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": encoding}
    done = subprocess.run([DEADHEAT, "run", "--bare", "--out", "out"], env=os.environ | locale, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert rb"\u6771->" in done.stdout
    assert "東→" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "flags",
    ["--rounds 1000000000", "--requests 1000000000", "--gpu-count 1000000000", f"--file p --first-rows {10**30}"],
)
def test_an_absurd_flag_is_refused_at_its_limit(flags):
    outcome = command(f"run --url http://127.0.0.1:9 --dry-run {flags}")
    assert outcome.code == 2
    assert "the limit is 1,000" in outcome.err or "less than or equal to 1000" in outcome.err


@pytest.mark.parametrize(
    "plan",
    [
        "rounds = 1000000000\n[engines.vllm]",
        "[engines.vllm]\nstartup_timeout_s = 1e30",
        "[engines.vllm.settings]\ntensor_parallel = 1000000000",
        "[engines.vllm]\n[accuracy.grounding]\noutput_tokens = 1000000000000",
        "[engines.vllm.sweep]\n"
        + "".join(f"{key} = {list(range(2, 200))}\n" for key in ("max_context", "max_sequences", "batch_tokens")),
    ],
    ids=["rounds", "time", "setting", "length", "sweep"],
)
def test_an_absurd_plan_is_refused_at_its_limit(plan):
    Path("benchmarks.toml").write_text(plan)
    outcome = command("run --dry-run")
    assert outcome.code == 2
    assert "the limit is 10,000" in outcome.err or "less than or equal to" in outcome.err


@pytest.mark.parametrize(("more", "code"), [("", 0), ("requests = 0", 2)])
def test_terminal_escapes_from_a_plan_are_spelled_out(more, code):
    Path("benchmarks.toml").write_text(f'[engines.a]\nurl = "http://127.0.0.1:9"\n[workloads."\\u001b[2J"]\n{more}')
    outcome = command("run --dry-run")
    assert outcome.code == code
    assert r"\x1b[2J" in outcome.out + outcome.err
    assert "\x1b" not in outcome.out + outcome.err


@pytest.mark.parametrize("opened", [os.pipe, pty.openpty])
@pytest.mark.long
def test_a_closed_pipe_or_terminal_is_an_interrupt(serve, opened):
    closed = threading.Event()

    async def closing(exchange):
        if not closed.is_set():
            os.close(ours)
            closed.set()
        await exchange.stream()

    ours, theirs = opened()
    line = f"run --url {serve(closing).url} {QUICK} --rounds 3 --bare --out out"
    done = subprocess.run([DEADHEAT, *line.split()], stdout=theirs, stderr=theirs, timeout=60)
    os.close(theirs)
    assert done.returncode == 130
    assert strict_json("out/summary.json")["status"] == "interrupted"
