"""Servers that refuse a field or a small cap, and the sampling options of a prompt file's rows."""

import json

import pytest

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.spec import EngineError, RequiredLimits
from deadheat.engines.launch.preview import preview
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.single import send_one
from deadheat.loadgen.transport.terms import Terms
from tests.doubles.scripted import models, scripted, stream
from tests.doubles.strict import strict
from tests.engines.test_endpoint import at
from tests.engines.test_features import body

DEMAND = RequiredLimits(output_tokens=100, ignore_eos=True)
OTHER = "max_completion_tokens"


@pytest.mark.parametrize(
    ("adapter", "rules", "terms"),
    [
        ("openai", {"refuses": [OTHER]}, Terms()),
        ("openai", {"refuses": ["max_tokens"]}, Terms(cap_field=OTHER)),
        ("openai", {"ignores": "max_tokens"}, Terms(cap_field=OTHER)),
        ("openai", {"refuses": ["stream_options", OTHER], "status": 422}, Terms(refused=("stream_options",))),
        ("openai", {"least_cap": 16}, Terms(least_cap=16)),
        ("openai", {"least_cap": 80}, Terms(least_cap=100)),
        ("vllm", {"refuses": ["continuous_usage_stats"]}, Terms(refused=("stream_options.continuous_usage_stats",))),
        ("llama-cpp", {"refuses": ["min_p"]}, Terms(refused=("min_p",))),
        (
            "openai",
            {"refuses": ["max_tokens", "temperature", "ignore_eos"], "least_cap": 16},
            Terms(cap_field=OTHER, least_cap=16, refused=("temperature", "ignore_eos")),
        ),
    ],
)
def test_the_probe_gives_up_only_what_it_must_and_later_requests_are_taken(launch, serve, adapter, rules, terms):
    server = serve(strict(**rules))
    with launch(at(server.url, demand=DEMAND), adapter) as engine:
        assert engine.terms == {"chat": terms}
        assert bool(engine.warnings) == (terms != Terms())
        assert terms != Terms() or len(server.posts) == 1
        request = Request(prompt="Hi", max_tokens=1, ignore_eos=True)
        assert send_one(engine.destination("chat"), request, 10).output_tokens == terms.least_cap
        assert engine.second_opinion("chat") is None


def test_a_server_that_refuses_only_greedy_text_still_gets_the_plans_temperature(launch, serve):
    server = serve(strict(refuses=['"temperature": 0.0']))
    with launch(at(server.url, demand=RequiredLimits(temperature=0.7)), "openai") as engine:
        assert (engine.left_out("chat", 0.7, False), engine.left_out("chat", 0, False)) == ([], ["temperature"])


@pytest.mark.parametrize(
    ("rules", "demand", "words"),
    [
        ({"refuses": ["messages"]}, DEMAND, r"A first request failed \(http_400\): Bad request"),
        ({"least_cap": 16}, RequiredLimits(output_tokens=8), r"Raise output_tokens \(--output-tokens\) to 16"),
        (
            {"refuses": ["top_k"]},
            RequiredLimits(options=frozenset({"seed", "top_k"})),
            "top_k, which the prompt file sets",
        ),
    ],
)
def test_what_no_choice_of_ours_can_mend_stops_it_before_the_race(launch, serve, rules, demand, words):
    with pytest.raises(EngineError, match=words), launch(at(serve(strict(**rules)).url, demand=demand), "openai"):
        pass


@pytest.mark.parametrize(("base", "api"), [("/v1beta/openai/", "/v1beta/openai"), ("/v2/a", "/v2/a/v1"), ("/b", "/b")])
def test_the_api_is_found_under_a_base_of_any_form(launch, base, api):
    routes = {f"{api}/models": [models("smol")], f"{api}/chat/completions": [stream("hi")]}
    with scripted(routes) as server, launch(at(server.url + base), "openai") as engine:
        assert engine.command == f"{server.url}{api}/chat/completions"


@pytest.mark.parametrize("adapter", [name for name, adapter in BUILT_IN.items() if "chat" in adapter.apis])
def test_only_vllm_and_sglang_are_asked_for_running_totals_and_only_on_chat(adapter):
    assert ("continuous_usage_stats" in json.dumps(body(adapter))) == (adapter in ("vllm", "sglang"))
    assert "continuous_usage_stats" not in json.dumps(body(adapter, "completions"))


ROW = {"top_p": 0.5, "stop": "END", "repetition_penalty": 1.25}


@pytest.mark.parametrize(
    ("adapter", "api", "table", "expected"),
    [
        *((name, api, None, ROW) for name in ("openai", "vllm", "sglang") for api in ("chat", "completions")),
        ("llama-cpp", "completions", None, {"top_p": 0.5, "stop": "END", "repeat_penalty": 1.25}),
        ("ollama", "completions", "options", {"top_p": 0.5, "stop": ["END"], "repeat_penalty": 1.25}),
        ("tgi", "completions", "parameters", {"top_p": 0.5, "stop": ["END"], "repetition_penalty": 1.25}),
        ("tgi", "chat", None, {"top_p": 0.5, "stop": ["END"], "presence_penalty": -0.75}),
    ],
)
def test_a_rows_options_are_sent_in_the_engines_own_words(adapter, api, table, expected):
    sent = body(adapter, api, temperature=0.7, options=ROW)
    assert expected.items() <= (sent[table] if table else sent).items()


@pytest.mark.parametrize(("temperature", "options"), [(0, {"top_p": 0.5}), (0.7, {"top_p": 1, "top_k": -1})])
def test_tgi_gets_no_limit_that_it_would_refuse_or_sample_for(temperature, options):
    assert (
        not options.keys() & body("tgi", "completions", temperature=temperature, options=options)["parameters"].keys()
    )


def test_a_rows_option_beats_the_neutral_one_and_gives_way_to_extra_body(launch, serve):
    with launch(at(serve().url, extra_body={"min_p": 0.3}), "llama-cpp") as engine:
        request = Request(prompt="Hi", max_tokens=8, options={"top_p": 0.5, "min_p": 0.1})
        sent = json.loads(engine.destination("chat").body(request))
    assert (sent["top_k"], sent["top_p"], sent["min_p"]) == (0, 0.5, 0.3)


@pytest.mark.parametrize(
    ("adapter", "api", "option", "refused"),
    [
        ("ollama", "chat", "top_k", True),
        ("ollama", "completions", "top_k", False),
        ("ollama", "chat", "chat_template_kwargs", True),
        ("tgi", "chat", "presence_penalty", True),
        ("transformers", "chat", "min_p", True),
        ("llama-cpp", "chat", "min_tokens", True),
        ("llama-cpp", "chat", "reasoning_effort", False),
        ("vllm", "chat", "min_tokens", False),
    ],
)
def test_an_option_that_an_engine_cannot_be_told_is_a_problem_of_the_plan(adapter, api, option, refused):
    demand = RequiredLimits(options=frozenset({option, "seed"}), apis=frozenset({api}))
    problems = preview(BUILT_IN[adapter](), at("http://127.0.0.1:1", demand=demand)).problems
    assert [f"rows set {option}, which" in problem for problem in problems] == [True] * refused
