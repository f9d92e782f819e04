"""Embeddings and rerank, through the command line."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.doubles import tokenizers
from tests.doubles.command import deadheat, race
from tests.doubles.embedder import embed_or_rank

SERVER = 'engines.a.url = "http://127.0.0.1:1"\n'


@pytest.mark.long
def test_two_servers_get_the_same_new_inputs_in_each_round_and_predict_declines(serve):
    async def strict(exchange):
        await (exchange.reply(400, {}) if "encoding_format" in exchange.body else embed_or_rank(exchange))

    first, second = serve(embed_or_rank), serve(strict)
    flags = "--api embeddings --batch 3 --concurrency 2 --requests 2 --rounds 2 --out out"
    outcome = deadheat(f"run --url a={first.url}/v1/embeddings --url b={second.url} {flags}")
    assert outcome.code == 0, outcome.err
    sent = [[text for post in each.posts for text in post.body["input"] if len(text) > 200] for each in (first, second)]
    assert sorted(sent[0]) == sorted(sent[1])
    assert len(set(sent[0])) >= 2 * (2 + 2) * 3  # Two rounds, each of a warm-up and a step.
    assert {(step["requests"]["ok"], step["prompt_tokens"]) for step in outcome.summary["steps"]} == {(2, 2 * 3 * 128)}
    (workload,) = outcome.summary["workloads"]
    assert (workload["batch"], workload["traffic"]["batch"]) == (3, 3)
    assert deadheat("predict out").code == 2


@pytest.mark.long
@pytest.mark.usefixtures("undisturbed")
def test_a_file_is_reranked_at_a_searched_rate(serve):
    Path("rows.jsonl").write_text(json.dumps({"query": "why", "documents": ["one", "one two"]}))
    servers = {"tei": serve(embed_or_rank), "llama-cpp": serve(embed_or_rank)}
    plan = "".join(f'engines.{name}.url = "{server.url}"\n' for name, server in servers.items())
    plan += '[workloads.w]\napi = "rerank"\nbatch = 2\nfile = "rows.jsonl"\nconcurrency = 2\nseconds = 1\n'
    outcome = race(plan + "max_concurrency = 4\nslo = { e2e_p50_ms = 500 }", "--rounds 1")
    assert outcome.code == 0, outcome.err
    assert [found["bound"] for found in outcome.summary["capacities"]] == ["at_least"] * 2
    assert {key for post in servers["llama-cpp"].posts for key in post.body} == {"model", "query", "documents"}


@pytest.mark.parametrize(
    ("plan", "named"),
    [
        *(
            (f'[workloads.w]\napi = "embeddings"\n{line}', line.split()[0])
            for line in (
                *("output_tokens = 8", "turns = 2", 'preset = "rag"', "temperature = 0.5", "ignore_eos = true"),
                *('lora = ["a"]', 'trace = "t.csv"', 'tools = [{ type = "function" }]', "batch = 0"),
            )
        ),
        ('[workloads.w]\napi = "rerank"\nslo = { ttft_p95_ms = 5, e2e_p95_ms = 5 }', "ttft_p95_ms"),
        ('[workloads.w]\napi = "rerank"\nmix.a.output_tokens = 8', "output_tokens"),
        ("[workloads.w]\nbatch = 2", "batch"),
        ('workloads.a.api = "rerank"\nworkloads.b.api = "embeddings"', "rerank and embeddings"),
        ('workloads.a.api = "rerank"\naccuracy.grounding = {}', "accuracy.grounding"),
        ('accuracy.grounding.api = "embeddings"', "accuracy.grounding"),
        ('engines.a.adapter = "ollama"\nworkloads.a.api = "rerank"', "no rerank API"),
        ('engines.a.adapter = "tei"', "no chat API"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(plan, named):
    outcome = race(SERVER + plan)
    assert (outcome.code, named in outcome.err, Path("out").exists()) == (2, True, False), outcome.err


@pytest.fixture
def embedder(tmp_path):
    (folder := tmp_path / "embedder").mkdir()
    tokenizers.by_word(folder)
    (folder / "config.json").write_text(json.dumps({"architectures": ["BertModel"], "max_position_embeddings": 512}))
    return folder


@pytest.mark.parametrize(
    ("keys", "args", "refused"),
    [
        ('api = "embeddings"', [], False),
        ('api = "embeddings", prompt_tokens = 512', [], True),
        ('api = "rerank"', [], True),
        ('api = "rerank"', ["--hf-overrides", "{}"], False),
        ("output_tokens = 8, prompt_tokens = 8", [], True),
    ],
)
def test_a_model_is_held_against_the_work_before_anything_starts(embedder, keys, args, refused):
    plan = f'model = "{embedder}"\nhardware.gpus = []\nengines.vllm.args = {json.dumps(args)}\nworkloads.w = {{{keys}}}'
    outcome = race(plan, "--dry-run")
    assert (outcome.code == 2) == refused, outcome.out + outcome.err


def test_a_drafted_plan_has_a_target_on_the_whole_reply(embedder):
    assert deadheat(f"init --model {embedder} --engine llama-cpp --api embeddings --batch 16").code == 0
    plan = tomllib.loads(Path("benchmarks.toml").read_text())
    assert plan["workloads"] == {"embeddings": {"api": "embeddings", "batch": 16, "slo": {"e2e_p95_ms": 2000}}}


def test_conform_declines_before_it_contacts_the_server(serve):
    server = serve(embed_or_rank)
    Path("benchmarks.toml").write_text(f'engines.a.url = "{server.url}"\nworkloads.w.api = "embeddings"')
    lines = ("conform a", f"conform tei --url {server.url}", f"conform openai --url {server.url} --api rerank")
    assert ([deadheat(line).code for line in lines], server.connections) == ([2, 2, 2], 0)
