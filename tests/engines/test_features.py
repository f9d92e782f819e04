"""Tools, JSON schemas and LoRA adapters: who is refused, and how each engine is asked."""

import json
import pickle

import pytest

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.spec import EngineError, RequiredLimits
from deadheat.loadgen.common.request import Request
from tests.doubles.scripted import CHAT, models, scripted, stream
from tests.engines.test_adapters import planned
from tests.engines.test_endpoint import SERVING, at, generations

TOOLS = RequiredLimits(features=frozenset({"tools"}), options=frozenset({("chat", "tools")}))
SCHEMA = RequiredLimits(features=frozenset({"json_schema"}))
SQL = RequiredLimits(loras=frozenset({"sql"}))
LOADED = {"lora_adapters": {"chat": "/chat", "sql": "/sql"}}
PARSER = ("--tool-call-parser", "hermes")


def body(adapter, api="chat", loras=None, model="base", **fields):
    dialect = pickle.loads(pickle.dumps(BUILT_IN[adapter]().dialect(api, loras or {})))
    return dialect.body(Request(prompt="Hi", max_tokens=8, **fields), model)


@pytest.mark.parametrize(
    ("adapter", "demand", "settings", "args", "words"),
    [
        ("vllm", TOOLS, None, (), "without --enable-auto-tool-choice and --tool-call-parser."),
        ("vllm", TOOLS, None, PARSER, "without --enable-auto-tool-choice."),
        ("vllm", SQL, None, ("--lora-modules", "sql=/sql"), "list them in `lora_adapters`"),
        ("tgi", SCHEMA, None, ("--disable-grammar-support",), "Remove --disable-grammar-support"),
        ("llama-cpp", TOOLS, None, ("--no-jinja",), "--no-jinja"),
        ("llama-cpp", SQL, {"lora_adapters": {"sql": "org/sql"}}, (), "convert_lora_to_gguf.py"),
        ("ollama", SQL, LOADED, (), "cannot choose one per request"),
        *[
            (adapter, SQL, {"lora_adapters": {"chat": "/chat"}}, (), "would not load: sql.")
            for adapter in ("vllm", "tgi", "llama-cpp")
        ],
    ],
)
def test_what_an_engine_cannot_take_is_a_problem_of_the_plan(adapter, demand, settings, args, words):
    [problem] = planned(adapter, settings, demand=demand, args=args).problems
    assert words in problem


@pytest.mark.parametrize(
    ("adapter", "args"), [("vllm", ("--enable-auto-tool-choice", *PARSER)), ("tgi", ()), ("llama-cpp", ())]
)
def test_an_engine_that_is_set_up_for_it_takes_everything(adapter, args):
    demand = RequiredLimits(features=TOOLS.features | SCHEMA.features, loras=SQL.loras)
    assert planned(adapter, LOADED, demand=demand, args=args).problems == []


def test_tgi_gets_the_schema_in_its_own_spelling():
    options = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object"}}}}
    assert body("tgi", options=options)["response_format"] == {"type": "json", "value": {"type": "object"}}
    assert body("vllm", options=options)["response_format"]["json_schema"]["name"] == "a"


@pytest.mark.parametrize(("source", "known_as"), [("/sql", "sql"), ("org/sql", "org/sql"), ("org/sql@v2", "org/sql")])
def test_tgi_is_asked_for_an_adapter_by_the_name_it_knows(source, known_as):
    loras = {"sql": source}
    assert body("tgi", loras=loras, lora="sql")["model"] == known_as
    assert body("tgi", "completions", loras, lora="sql")["parameters"]["adapter_id"] == known_as
    assert body("tgi", "completions", loras, model=known_as)["parameters"]["adapter_id"] == known_as
    assert "adapter_id" not in body("tgi", "completions", loras)["parameters"]


@pytest.mark.parametrize("api", ["chat", "completions"])
@pytest.mark.parametrize(("lora", "scales"), [("chat", [1, 0]), ("sql", [0, 1]), (None, [0, 0])])
def test_llama_cpp_gets_a_scale_for_every_adapter(api, lora, scales):
    sent = body("llama-cpp", api, LOADED["lora_adapters"], lora=lora)
    assert [(entry["id"], entry["scale"]) for entry in sent["lora"]] == list(enumerate(scales))
    assert sent["model"] == "base"


def test_llama_cpp_is_made_to_call_a_named_tool():
    tools = [{"type": "function", "function": {"name": name}} for name in ("a", "b")]
    sent = body("llama-cpp", options={"tools": tools, "tool_choice": tools[1]})
    assert (sent["tools"], sent["tool_choice"]) == (tools[1:], "required")


@pytest.mark.parametrize(
    ("adapter", "words"),
    [
        ("vllm", "lacks: sql. It lists smol"),
        ("openai", "lacks: sql. It lists smol"),
        ("llama-cpp", "lacks: sql. It lists none"),
        ("ollama", "cannot choose one"),
    ],
)
def test_a_running_server_that_lacks_an_adapter_is_refused(launch, adapter, words):
    with (
        scripted(SERVING) as server,
        pytest.raises(EngineError, match=words),
        launch(at(server.url, demand=SQL), adapter),
    ):
        pass


@pytest.mark.parametrize(
    ("adapter", "listed", "warned"), [("vllm", ["smol", "sql"], False), ("tgi", ["smol"], True), ("openai", [], True)]
)
def test_a_list_that_cannot_tell_is_only_a_warning(launch, adapter, listed, warned):
    routes = SERVING | {"/v1/models": [models(*listed)]}
    with scripted(routes) as server, launch(at(server.url, "smol", demand=SQL), adapter) as engine:
        assert any("Make sure that it holds sql" in warning for warning in engine.warnings) == warned


def test_a_running_llama_cpp_has_its_adapters_named_after_their_files(launch):
    held = [{"id": index, "path": path} for index, path in enumerate(["/1/x.gguf", "/2/x.gguf", "/sql.gguf"])]
    routes = SERVING | {"/lora-adapters": [(200, json.dumps(held))]}
    with scripted(routes) as server, launch(at(server.url, demand=SQL), "llama-cpp") as engine:
        sent = engine.destination("chat").dialect.body(Request(prompt="Hi", max_tokens=8, lora="sql"), engine.model)
    assert [entry["scale"] for entry in sent["lora"]] == [0, 0, 1]


def test_a_server_that_refuses_the_trial_of_a_feature_is_refused_with_the_next_step(launch):
    refusal = (400, '{"error": "tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set"}')
    with (
        scripted(SERVING | {CHAT: [stream("hi"), refusal]}) as server,
        pytest.raises(EngineError, match=r"(?s)refused a request with tools.*Give it `args"),
        launch(at(server.url, demand=TOOLS)),
    ):
        pass
    assert "tools" in generations(server)[-1].body


@pytest.mark.parametrize(("prompt_tokens", "warned"), [(9, True), (90, False)])
def test_tools_that_never_reach_the_prompt_are_a_warning(launch, prompt_tokens, warned):
    with_tools = (200, stream("hi")[1].replace('"prompt_tokens": 9', f'"prompt_tokens": {prompt_tokens}'))
    routes = SERVING | {CHAT: [stream("hi"), with_tools, stream("hi")]}
    with scripted(routes) as server, launch(at(server.url, demand=TOOLS)) as engine:
        assert any("leaves them out of the prompt" in warning for warning in engine.warnings) == warned


def test_an_adapter_that_is_loaded_but_cannot_generate_is_refused(launch):
    fault = (200, """data: {"error": {"message": "Server error: name 'sgmv_shrink' is not defined"}}\n\n""")
    with (
        scripted(SERVING | {CHAT: [stream("hi"), fault]}) as server,
        pytest.raises(EngineError, match=r"(?s)the LoRA adapter sql.*no LoRA kernels"),
        launch(at(server.url, demand=SQL), "tgi"),
    ):
        pass
    assert generations(server)[-1].body["model"] == "sql"
