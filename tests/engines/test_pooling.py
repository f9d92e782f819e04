"""Embeddings and rerank: what each engine is sent and started with, how its reply is read, and what a model is for."""

import json
import shlex

import gguf
import pytest

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineSpec, Purpose, RequiredLimits
from deadheat.engines.dialects.pooling import vector_of
from deadheat.engines.launch.preview import example_recipe, preview
from deadheat.engines.model.purpose import checkpoint_purpose, gguf_purpose
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.response import Response
from tests.doubles.embedder import answer, vector
from tests.doubles.server import chunked

REQUEST = Request(prompt="a query", inputs=("one", "one two three", "one two"), max_tokens=0)


def heard(adapter, api, body):
    """Fed a byte at a time, each of which arrives at its own place in nanoseconds."""
    response = Response(BUILT_IN[adapter]().dialect(api, {}), inputs=REQUEST.batch)
    wire = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n" + chunked(json.dumps(body).encode()) + chunked(b"")
    for at in range(len(wire)):
        assert not response.ended
        response.feed(wire[at : at + 1], at, at)
    assert (response.ended, response.heard_ns, len(response.chunk_ns)) == (True, len(wire) - 1, 0)
    return response


def exchanged(adapter, api):
    dialect = BUILT_IN[adapter]().dialect(api, {})
    return heard(adapter, api, answer(dialect.path, dialect.body(REQUEST, "m"))).reply


@pytest.mark.parametrize("adapter", ["vllm", "sglang", "llama-cpp", "ollama", "tei", "openai"])
def test_vectors_are_read_in_the_order_of_the_inputs(adapter):
    reply = exchanged(adapter, "embeddings")
    assert [list(vector_of(result)) for result in reply.results] == list(map(vector, REQUEST.inputs))
    assert reply.prompt_tokens == 6


@pytest.mark.parametrize(("adapter", "tokens"), [("vllm", 12), ("llama-cpp", 12), ("openai", 12), ("tei", None)])
def test_scores_are_read_in_the_order_of_the_inputs(adapter, tokens):
    reply = exchanged(adapter, "rerank")
    assert (reply.results, reply.prompt_tokens) == ([3, 13, 7], tokens)


def test_sglang_counts_the_tokens_of_each_document():
    listed = [{"index": index, "score": index / 2, "meta_info": {"prompt_tokens": 5}} for index in (2, 0, 1)]
    reply = heard("sglang", "rerank", listed).reply
    assert (reply.results, reply.prompt_tokens) == ([0, 0.5, 1], 15)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"data": [{"embedding": [1.0]}] * 3}, None),
        ({"data": [{"embedding": [1.0]}] * 2}, "malformed"),
        ({"data": [{"embedding": [1.0]}] * 4}, "malformed"),
        ({"data": [{"embedding": [1.0], "index": 0}] * 3}, "malformed"),
        ({"data": [{"embedding": None}] * 3}, "malformed"),
        ({"data": []}, "malformed"),
        ({"error": {"message": "Model is overloaded"}}, "overloaded"),
    ],
)
def test_a_reply_fails_unless_each_input_has_one_result(body, kind):
    error = heard("openai", "embeddings", body).error
    assert (error and error.kind) == kind


def test_no_engine_that_can_be_told_is_left_to_cut_an_input():
    for adapter, api in (("ollama", "embeddings"), ("tei", "rerank")):
        assert BUILT_IN[adapter]().dialect(api, {}).body(REQUEST, "m")["truncate"] is False
    assert "--auto-truncate false" in planned("tei").command


def planned(adapter, api="embeddings", tokens=128, settings=None, **fields):
    demand = RequiredLimits(
        apis=frozenset({api}), batch=64, top_concurrency=2, max_concurrency=8, request_tokens=tokens
    )
    spec = EngineSpec(
        id="a", model="/m", runtime="docker", demand=demand, settings=Settings(**settings or {}), **fields
    )
    return preview(BUILT_IN[adapter](), spec)


@pytest.mark.parametrize(
    ("adapter", "api", "fields", "words"),
    [
        ("vllm", "rerank", {}, ["--runner pooling"]),
        ("sglang", "embeddings", {}, ["--is-embedding"]),
        ("sglang", "rerank", {"model_config": {"model_type": "xlm-roberta"}}, ["--disable-radix-cache"]),
        ("llama-cpp", "embeddings", {}, ["--embeddings", "--parallel 128", "--ubatch-size 512"]),
        ("llama-cpp", "rerank", {"tokens": 4000}, ["--reranking", "--batch-size 4608", "--ubatch-size 4608"]),
        ("tei", "rerank", {}, ["--max-client-batch-size 64", "--max-concurrent-requests 1024"]),
        ("tei", "embeddings", {"purpose": Purpose(("embed",), 32768)}, ["--max-batch-tokens 32768"]),
    ],
)
def test_a_launch_is_fitted_to_the_work(adapter, api, fields, words):
    plan = planned(adapter, api, **fields)
    assert plan.problems == []
    assert [word for word in words if f" {word} " not in f" {' '.join(shlex.split(plan.command))} "] == []
    assert words[0] not in planned(adapter, "chat").command or adapter == "tei"


@pytest.mark.parametrize(
    ("fields", "refused"),
    [
        ({"settings": {"batch_tokens": 129}}, True),
        ({"settings": {"batch_tokens": 130}}, False),
        ({"args": ("-ub", "64")}, True),
        ({"settings": {"max_context": 129}}, True),
        ({"purpose": Purpose(("embed",), 129)}, True),
        ({"purpose": Purpose(("embed",), 130)}, False),
        ({"purpose": Purpose(("rerank",), 512)}, True),
        ({"purpose": Purpose(("generate",), 512)}, True),
        ({"purpose": Purpose(("embed",), 512), "api": "rerank"}, True),
        ({"purpose": Purpose(("embed",), 512), "api": "chat"}, True),
        ({"purpose": Purpose(("embed", "rerank"), 512), "api": "rerank"}, False),
    ],
)
def test_a_launch_that_could_not_take_the_inputs_is_refused(fields, refused):
    assert len(planned("llama-cpp", **fields).problems) == refused


def test_ollama_gets_a_batch_that_holds_the_longest_input():
    demand = RequiredLimits(apis=frozenset({"embeddings"}), request_tokens=4000)
    recipe = example_recipe(BUILT_IN["ollama"](), EngineSpec(id="a", model="/m", runtime="docker", demand=demand))
    assert recipe.then[0][-1] == "PARAMETER num_batch 4608"


POOLED = {"modules.json": [{"type": "sentence_transformers.models.Pooling"}]}


@pytest.mark.parametrize(
    ("architecture", "files", "expected"),
    [
        ("LlamaForCausalLM", {}, Purpose(("generate",), 512)),
        ("Qwen3ForCausalLM", POOLED, Purpose(("embed",), 512)),
        ("BertModel", {}, Purpose(("embed",), 512)),
        ("BertModel", POOLED | {"sentence_bert_config.json": {"max_seq_length": 256}}, Purpose(("embed",), 256)),
        ("BertForSequenceClassification", {}, Purpose(("rerank",), 512)),
        ("ChatGLMModel", {}, None),
    ],
)
def test_a_checkpoint_says_what_it_is_for(tmp_path, architecture, files, expected):
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    config = {"architectures": [architecture], "max_position_embeddings": 512}
    assert checkpoint_purpose(str(tmp_path), None, config) == expected


@pytest.mark.parametrize(
    ("causal", "pooling", "works"),
    [(True, None, ("generate",)), (True, 3, ("embed",)), (False, 4, ("rerank",)), (False, None, ("embed", "rerank"))],
)
def test_a_gguf_file_says_what_it_is_for(tmp_path, causal, pooling, works):
    writer = gguf.GGUFWriter(path := tmp_path / "m.gguf", "any")
    writer.add_context_length(512)
    writer.add_causal_attention(causal)
    if pooling:
        writer.add_pooling_type(gguf.PoolingType(pooling))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert (gguf_purpose(str(path)), gguf_purpose(str(tmp_path / "absent.gguf"))) == (Purpose(works, 512), None)


def test_a_running_tei_is_held_to_what_it_says_of_itself():
    info = {"version": "1.9.3", "max_input_length": 256, "max_concurrent_requests": 512, "auto_truncate": True}
    demand = RequiredLimits(apis=frozenset({"embeddings"}), batch=32, top_concurrency=32)
    spec = EngineSpec(id="a", model="m", runtime="endpoint", demand=demand)
    reading = BUILT_IN["tei"]().read_back(Evidence(model="m", bodies={"/info": json.dumps(info)}), spec)
    assert (reading.version, reading.settings["max_context"], len(reading.warnings)) == ("1.9.3", 256, 2)
