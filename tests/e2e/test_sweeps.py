"""Sweeps and `deadheat tune`, on a program that stands in for vLLM."""

import json
import tomllib
from pathlib import Path

import pytest

from deadheat.engines.common.spec import EngineError
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.plan.file import load_plan
from deadheat.plan.sweep import expand
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.race import launcher
from deadheat.reports.analysis import Analysis
from deadheat.reports.store.scores import AccuracyScore
from deadheat.reports.wording.conclude import conclude
from deadheat.tuning.outcome import write_winners
from deadheat.tuning.trial import judge
from tests.doubles import summaries, tokenizers
from tests.doubles.command import deadheat, race, strict_json
from tests.doubles.replay import steady, write_run

STUDY = Path(__file__).parents[2] / "examples/study.toml"
WORKLOAD = "[workloads.chat]\nconcurrency = 2\nrequests = 2\nprompt_tokens = 8\noutput_tokens = 4\n"
# It is five times as quick with one flag, and runs out of memory with another.
PROGRAM = """#!/bin/sh
export DOUBLE_TOKEN_MS=25
case "$*" in
  *"--max-num-seqs 64"*) export DOUBLE_DIE="torch.OutOfMemoryError: CUDA out of memory." ;;
  *"--max-num-seqs 8"*) export DOUBLE_TOKEN_MS=5 ;;
esac
exec {} "$@"
"""


@pytest.fixture
def plan(engine_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("model", "other", "env/bin"):
        Path(name).mkdir(parents=True)
    for name in ("model", "other"):
        Path(name, "config.json").write_text('{"torch_dtype": "bfloat16"}')
        tokenizers.by_word(Path(name))
    Path("env/bin/vllm").write_text(PROGRAM.format(engine_environment / "bin/vllm"))
    Path("env/bin/vllm").chmod(0o755)

    def plan(keys, rounds=1, table='[engines.vllm]\nenvironment = "env"'):
        text = f'model = "model"\nrounds = {rounds}\nhardware.gpus = []\n{WORKLOAD}{table}\n{keys}\n'
        Path("benchmarks.toml").write_text(text)
        return text

    return plan


@pytest.mark.long
def test_a_sweep_runs_what_can_be_expressed_in_shuffled_order_and_resumes(plan):
    text = plan('sweep = { max_sequences = [4, 8, 16], kv_dtype = ["fp8", "q8_0"] }\n[engines.tgi]', rounds=2)
    outcome = race(text, "--engine vllm --bare")
    names = [f"vllm[max_sequences={count}, kv_dtype=fp8]" for count in (4, 8, 16)]
    assert [entrant["id"] for entrant in outcome.summary["entrants"]] == names
    assert outcome.summary["entrants"][1]["swept"] == {"max_sequences": "8", "kv_dtype": "fp8"}
    assert ["ggml" in why for why in outcome.summary["skipped"].values()] == [True] * 3
    order = [launch["entrant"] for launch in outcome.summary["launches"]]
    assert sorted(order) == sorted(names * 2)
    assert order != [*names, *names[::-1]]
    assert [verdict["entrants"] for verdict in outcome.summary["verdicts"]] == [names[:2], names[::2], names[1:]]
    assert (outcome.code, outcome.summary["studies"][0]["bests"][0]["entrant"]) == (0, names[1])

    run = strict_json("out/run.json")
    run["status"], run["launches"][-2]["status"], run["launches"][-1]["status"] = ["interrupted"] * 3
    Path("out/run.json").write_text(json.dumps(run))
    resumed = race(text, "--engine vllm --bare --resume")
    assert [launch["entrant"] for launch in resumed.summary["launches"]] == [*order, *order[-2:]]


def test_swept_paths_are_the_plans_and_swept_secrets_are_in_no_name(plan, monkeypatch):
    plan(
        'args = ["-x"]\nsweep = { model = ["model", "other"], args = [["--api-key", "hush1"], ["--api-key", "hush2"]] }'
    )
    here = Path.cwd()
    monkeypatch.chdir("env")
    prepared = PreparedRace(load_plan(here / "benchmarks.toml"), bare=True)
    last = prepared.entrants[-1].spec
    assert (last.model, last.args) == (str(here / "other"), ("-x", "--api-key", "hush2"))
    assert len({entrant.spec.id for entrant in prepared.entrants}) == 4
    assert "hush" not in deadheat("run --dry-run ../benchmarks.toml").out


def test_a_dry_run_counts_a_large_sweep_and_shows_a_command_for_each_model(plan):
    plan('sweep = { model = ["model", "other"], max_sequences = [1, 2, 3, 4], max_context = [4, 512] }', rounds=9)
    outcome = deadheat("run --dry-run")
    assert (outcome.code, outcome.out.count("\nEntrant ")) == (0, 2)
    assert all(words in outcome.out for words in ("8 entrants", "skipped 8, as max_context is 4", "72 launches", " h,"))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("sweep = { atention = [1] }", "Did you mean attention?"),
        ("sweep = { prefix_caching = true }", "needs a list"),
        ("sweep = { prefix_caching = [] }", "needs a list"),
        ("sweep = { max_sequences = [8, 0] }", "max_sequences: each value should be greater"),
        ("sweep = { max_sequences = [8, 8.0] }", "twice"),
        ('sweep = { args = ["--a", "--b"] }', "a list of its own"),
        ('sweep = { image = ["a", "b"] }', "needs a runtime with containers"),
        ('args = ["--max-num-seqs", "2"]\nsweep = { max_sequences = [4, 8] }', "own --max-num-seqs replaces it"),
        ('[engines.up]\nurl = "http://127.0.0.1:1"\nsweep = { max_sequences = [4, 8] }', "cannot be changed"),
    ],
)
def test_a_sweep_that_could_not_mean_what_it_says_is_refused(plan, keys, words):
    outcome = race(plan(keys))
    assert (outcome.code, words in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(("swept", "unequal"), [("model", False), ("image", True)])
def test_swept_models_may_count_one_prompt_differently(tmp_path, swept, unequal):
    sent = {name: [steady(5, 10, 1, index=n, prompt=size) for n in range(8)] for name, size in [("a", 42), ("b", 30)]}
    folder = write_run(tmp_path / "run", sent)
    run = folder.read()
    for entrant in run.entrants:
        entrant.sweep, entrant.swept, entrant.model = "e", {swept: entrant.id}, entrant.id
    (check,) = [check for check in Analysis(folder, run).summary().checks if check.name == "same_work"]
    assert check.passed != unequal


def test_the_example_study_is_forty_entrants_and_survives_being_written(tmp_path):
    study = load_plan(STUDY)
    assert (len(expand(study)), len(study.workloads)) == (40, 5)
    write_winners(study, [], STUDY, tmp_path / "copy.toml")
    assert load_plan(tmp_path / "copy.toml").model_dump(exclude={"engines"}) == study.model_dump(exclude={"engines"})


@pytest.mark.long
def test_tune_survives_running_out_of_memory_and_races_the_winner_against_the_plans_own(plan, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_hush")
    plan("tune = { max_sequences = [64, 8] }")
    outcome = deadheat("tune --launches 5 --out out -o elsewhere/best.toml")
    first, *others = (line.strip() for line in outcome.out.splitlines()[1:4])
    assert (outcome.code, first.startswith("the plan's own settings")) == (0, True), outcome.err
    assert [line for line in others if line.startswith("max_sequences=64") and "memory" in line]
    written = Path("elsewhere/best.toml").read_text()
    assert (tomllib.loads(written)["engines"]["vllm"]["settings"], "hush" in written) == ({"max_sequences": 8}, False)
    has_won = {launch["entrant"]: "--max-num-seqs 8" in launch["command"] for launch in outcome.summary["launches"]}
    assert has_won == {"vllm": True, "vllm-untuned": False}
    tuning = outcome.summary["entrants"][0]["tuning"]
    assert (tuning["changes"], tuning["untuned"]) == ({"max_sequences": "8"}, "vllm-untuned")
    assert [trial["outcome"] for trial in tuning["trials"]] == ["measured", "failed", "measured"]

    saved = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.log")}
    assert "already there" in deadheat("tune --out out -o elsewhere/best.toml").err
    assert deadheat("tune --launches 5 --out out -o elsewhere/best.toml --resume").code == 0
    assert saved == {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.log")}, "nothing ran again"

    Path("elsewhere/best.toml").write_text(edited := written.replace("max_sequences = 8", "max_sequences = 9"))
    outcome = deadheat("tune --launches 5 --out out -o elsewhere/best.toml --resume")
    assert (outcome.code, "unedited" in outcome.err, Path("elsewhere/best.toml").read_text()) == (2, True, edited)


def test_tune_tries_the_plans_own_settings_again_before_it_gives_up_on_them(plan, monkeypatch):
    def fail_once(*args, **options):
        monkeypatch.setattr(launcher, "launched", launched)
        raise EngineError("The GPU was busy.")

    launched = launcher.launched
    monkeypatch.setattr(launcher, "launched", fail_once)
    plan("")
    assert deadheat("tune --launches 1 --out out --no-race").code == 0
    (trial,) = Path("out").rglob("run.json")
    assert [launch["status"] for launch in json.loads(trial.read_text())["launches"]][-1] == "ok"


def test_a_plan_that_could_not_be_written_is_refused_before_the_search(plan):
    plan("")
    outcome = deadheat("tune --launches 1 --out out -o model/config.json/best.toml")
    assert (outcome.code, "Could not write" in outcome.err, Path("out").exists()) == (2, True, False), outcome.err


@pytest.mark.long
def test_every_engine_has_the_same_budget(plan):
    plan('[engines.b]\nadapter = "vllm"\nenvironment = "env"')
    assert deadheat("tune --launches 2 --out out --no-race").out.count("2 of 2 launches") == 2
    assert len(list(Path("out").rglob("run.json"))) == 4


def test_a_dry_run_of_tune_lists_the_space_and_starts_nothing(plan):
    plan("tune = { max_sequences = [64, 8] }")
    outcome = deadheat("tune --dry-run --out out")
    assert (outcome.code, "max_sequences: 64, 8" in outcome.out) == (0, True), outcome.err
    assert not [*Path().glob("out"), *Path().glob("*.tuned.toml")]


def test_the_name_of_the_untuned_entrant_must_be_free(plan):
    plan('[engines.vllm-untuned]\nadapter = "vllm"\nenvironment = "env"')
    assert (deadheat("tune --out out").code, Path("out").exists()) == (2, False)


@pytest.mark.long
def test_settings_that_cannot_start_are_replaced_and_not_raced(plan):
    plan("settings.max_sequences = 64\ntune = { max_sequences = [8] }")
    outcome = deadheat("tune --out out")
    (entrant,) = outcome.summary["entrants"]
    assert (outcome.code, entrant["tuning"]["before"], entrant["tuning"]["untuned"]) == (
        0,
        {"max_sequences": "64"},
        None,
    )


@pytest.mark.parametrize(("score", "counts"), [(0.85, True), (0.8, False), (None, False)])
def test_a_trial_that_loses_accuracy_cannot_win(score, counts):
    made = conclude(summaries.summary([summaries.step()]))
    made.accuracy = [AccuracyScore(entrant="vllm", task="t", score=score, questions=100, requests=100)]
    assert bool(judge({}, made, {"t": 0.85}).tokens_per_hour) == counts


@pytest.mark.parametrize("table", ['revision = "v2"', 'settings.revision = "v2"', 'sweep.revision = ["v2", "v3"]'])
def test_the_tokenizer_is_of_the_revision_that_is_launched(plan, monkeypatch, table):
    asked = []
    monkeypatch.setattr(Tokenizer, "named", lambda name, revision: asked.append(revision) or Tokenizer())
    plan(table)
    first, *_ = PreparedRace(load_plan("benchmarks.toml"), bare=False).entrants
    assert (asked, first.spec.settings.revision) == (["v2"], "v2")
