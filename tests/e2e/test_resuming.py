"""Where a run may begin, and what a resume mends, allows and refuses."""

import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from msgspec.structs import replace

import deadheat as api
from deadheat.api import choose_folder
from deadheat.loadgen.common.errors import InputError
from deadheat.race.resuming import check_same_race, reopen
from deadheat.reports.analysis import Analysis
from tests.doubles import tokenizers
from tests.doubles.command import QUICK, deadheat, race
from tests.doubles.folders import finished_run


def test_what_was_damaged_is_measured_again_and_nothing_else(serve):
    async def with_gauges(exchange):
        if exchange.target == "/metrics":
            return await exchange.reply(200, b"vllm:num_requests_running 0\n")
        return await exchange.reply(200, {"data": [{"id": "mock"}]})

    server = serve(on_get=with_gauges)
    line = f"run --url vllm={server.url} {QUICK} --concurrency 1,2,3 --bare --out out"
    deadheat(line)
    next(Path("out/recordings").glob("0001-*")).write_bytes(b"")
    next(Path("out/telemetry").glob("0003-*")).unlink()
    assert [step["status"] for step in deadheat("report out").summary["steps"]] == ["damaged", "complete", "damaged"]

    outcome = deadheat(f"{line} --resume")
    complete = [step["load"]["concurrency"] for step in outcome.summary["steps"] if step["status"] == "complete"]
    assert (outcome.code, complete, "intact_files" in outcome.failed_checks()) == (0, [2, 1, 3], False)
    assert len({exchange.prompt for exchange in server.posts}) == len(server.posts) == 20, "no text was sent twice"


def test_a_damaged_answer_sheet_is_asked_again(serve):
    plan = f"""
        rounds = 1
        engines.a.url = "{serve().url}"
        workloads.w = {{ concurrency = 1, requests = 1, output_tokens = 2 }}
        accuracy.grounding = {{ questions = 4, output_tokens = 2 }}
    """
    steps = race(plan).summary["steps"]
    sheet = next(Path("out/accuracy").glob("*.parquet"))
    sheet.write_bytes(sheet.read_bytes().replace(b"parquet-cpp", b"parquet-cqp"))  # It can still be parsed.
    damaged = deadheat("report out")
    assert (sheet.name in damaged.failed_checks()["intact_files"], damaged.summary["accuracy"]) == (True, [])
    mended = race(plan, "--resume").summary
    assert (len(mended["accuracy"]), len(mended["steps"])) == (1, len(steps))


def test_an_engine_that_we_start_runs_the_whole_launch_again():
    folder = finished_run("out", {"a": [10, 10]})
    folder.file("a-r2.parquet").unlink()
    reopen(analysis := Analysis(folder, folder.read()))
    assert [launch.status for launch in analysis.run.launches] == ["ok", "superseded"]


@pytest.mark.parametrize(
    ("gpu", "new_gpu", "new_host", "refusal"),
    [
        (None, None, {"cpu": "Another"}, "the kind of CPU"),
        (None, None, {"cores": 96}, "number of cores"),
        (None, None, {"os": "A newer kernel"}, None),
        ("H100", "L4", {}, "the kind of GPU"),
        ("H100", "H100", {"cpu": "Another", "cores": 96}, None),
    ],
)
def test_a_race_goes_on_only_on_the_kind_of_hardware_that_its_engines_had(gpu, new_gpu, new_host, refusal):
    folder = finished_run("out", {"a": [10]}, gpu=gpu, gpu_count=gpu and 1, gpu_count_assumed=False)
    begun, moved = folder.read(), folder.read()
    moved.host, moved.entrants[0].gpu = replace(moved.host, **new_host), new_gpu
    with pytest.raises(InputError, match=refusal) if refusal else nullcontext():
        check_same_race(begun, moved)


@pytest.mark.parametrize("named", ["", "--model first"])
def test_a_server_that_now_lists_another_model_is_refused(serve, named):
    models = [{"id": "first"}]
    server = serve(on_get=lambda exchange: exchange.reply(200, {"data": models}))
    line = f"run --url {server.url} {QUICK} {named} --bare --out out"
    deadheat(line)
    shutil.rmtree("out/recordings")
    models[0]["id"] = "second"
    outcome = deadheat(f"{line} --resume")
    assert (outcome.code, "now lists second" in outcome.err, len(server.posts)) == (2, True, 4)


def test_a_project_that_was_renamed_goes_on_unless_its_data_changed(serve, tmp_path, monkeypatch):
    Path("before").mkdir()
    monkeypatch.chdir("before")
    Path("prompts.jsonl").write_text('{"prompt": "one"}\n{"prompt": "two"}\n')
    tokenizers.by_character(Path())
    plan = f"""
        rounds = 1
        tokenizer = "./tokenizer.json"
        engines.a.url = "{serve().url}"
        workloads.w = {{ file = "prompts.jsonl", concurrency = 1, requests = 2, output_tokens = 2 }}
    """
    assert race(plan, "--bare").code == 0
    shutil.rmtree("out/recordings")
    monkeypatch.chdir((tmp_path / "before").rename(tmp_path / "after"))
    outcome = race(plan, "--bare --resume")
    assert (outcome.code, outcome.step["requests"]["ok"]) == (0, 2), outcome.err

    shutil.copy("tokenizer.json", "other.json")
    assert "tokenizer changed" in race(plan.replace("tokenizer.json", "other.json"), "--bare --resume").err
    Path("prompts.jsonl").write_text('{"prompt": "one"}\n{"prompt": "six"}\n')
    assert "a workload's content changed" in race(plan, "--bare --resume").err


@pytest.mark.parametrize("dry", ["", "--dry-run"])
@pytest.mark.parametrize("mine", ["out", "out/report.html", "out/logs/001-a-r1.log"])
def test_an_out_that_cannot_take_a_run_is_refused(serve, mine, dry):
    Path(mine).parent.mkdir(parents=True, exist_ok=True)
    Path(mine).write_text("mine")
    outcome = deadheat(f"run --url a={serve().url} {QUICK} --out out {dry}")
    assert (outcome.code, "another --out" in outcome.err, Path(mine).read_text()) == (2, True, "mine")


def test_runs_begun_in_one_second_get_folders_of_their_own():
    assert len({choose_folder(None, resume=False) for _ in range(3)}) == 3


def test_a_dict_plan_takes_paths():
    def plan(path):
        engines, workloads = {"vllm": {"args": ["--chat-template", path("t.jinja")]}}, {"w": {"file": path("a.csv")}}
        return api.Plan.from_dict({"model": path("m.gguf"), "engines": engines, "workloads": workloads})

    assert plan(Path) == plan(str)
