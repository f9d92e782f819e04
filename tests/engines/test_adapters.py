"""What each adapter would launch, and what it reads from its real engine's recorded answers."""

import json
import re
import shlex
from pathlib import Path

import pytest
from pydantic import ValidationError

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.adapters.diagnosis import diagnose
from deadheat.engines.adapters.translation import translate
from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineSpec, RequiredLimits
from deadheat.engines.launch.preview import preview
from deadheat.loadgen.common.request import Request

WIRE = Path(__file__).parents[1] / "wire"
LAUNCHABLE = [name for name, adapter in BUILT_IN.items() if adapter.program]
EXAMPLES = {
    "dtype": ["bfloat16", "float16"],
    "quantization": ["fp8", "bnb-4bit"],
    "kv_dtype": ["fp8", "q8_0"],
    "tensor_parallel": [2],
    "max_context": [3000],
    "max_sequences": [7],
    "batch_tokens": [640],
    "memory_share": [0.45],
    "prefix_caching": [True, False],
    "chunked_prefill": [True, False],
    "attention": ["flashinfer", "flash_attn"],
    "lora_adapters": [{"sql": "/adapters/sql"}],
    "speculation": [{"method": "ngram", "tokens": 3}],
    "revision": ["v2"],
}
"""For each setting, enough values that an engine which has it takes one."""


def spec(settings=None, **fields):
    return EngineSpec(**{"id": "a", "model": "/m", "runtime": "docker"} | fields, settings=Settings(**settings or {}))


def planned(adapter, settings=None, **fields):
    return preview(BUILT_IN[adapter](), spec(settings, **fields))


def values(flag, plan):
    words = shlex.split(plan.command)
    return [words[index + 1] for index, word in enumerate(words) if word == flag]


def outcome(plan, name):
    return next(each for each in plan.settings if each.name == name)


@pytest.mark.parametrize("adapter", LAUNCHABLE)
def test_each_setting_changes_the_launch_or_is_reported_and_expressible_says_which(adapter):
    expressed = set()
    for name in Settings.model_fields:
        for value in EXAMPLES[name]:
            plan = planned(adapter, {name: value}, model="org/model")
            if plan.command != planned(adapter, model="org/model").command:
                assert outcome(plan, name).status == "unconfirmed"
                assert set(shlex.split(outcome(plan, name).sent or "")) <= set(shlex.split(plan.command))
                expressed.add(name)
            elif outcome(plan, name).note != "the engine's default":
                assert outcome(plan, name).status == "not_expressible"
                assert any(warning.startswith(f"{name} = {value} is not applied") for warning in plan.warnings)
    assert expressed == set(BUILT_IN[adapter].expressible)


@pytest.mark.parametrize(
    ("adapter", "settings", "sent"),
    [
        ("vllm", {"prefix_caching": False}, "--no-enable-prefix-caching"),
        ("vllm", {"attention": "flash_attn"}, "--attention-backend FLASH_ATTN"),
        ("vllm", {"lora_adapters": {"a": "/a", "b": "o/b"}}, "--enable-lora --max-loras 2 --lora-modules a=/a b=o/b"),
        ("tgi", {"max_context": 2048}, "--max-total-tokens 2048 --max-input-tokens 2047"),
        ("tgi", {"memory_share": 0.45}, "--cuda-memory-fraction 0.5"),
        ("tgi", {"memory_share": 0.95}, "TGI_WIGGLE_ROOM=0.95"),
        ("tgi", {"kv_dtype": "fp8"}, "--kv-cache-dtype fp8_e4m3fn"),
        ("tgi", {"dtype": "float32"}, None),
        ("tgi", {"dtype": "bfloat16", "quantization": "fp8"}, None),
        ("tgi", {"dtype": "bfloat16", "quantization": "bitsandbytes-nf4"}, "--dtype bfloat16"),
        ("llama-cpp", {"max_context": 1024, "max_sequences": 3}, "--ctx-size 3072"),
        ("sglang", {"kv_dtype": "fp8"}, "--kv-cache-dtype fp8_e4m3"),
        ("sglang", {"chunked_prefill": False, "batch_tokens": 640}, "--chunked-prefill-size -1"),
        ("sglang", {"batch_tokens": 640, "chunked_prefill": False}, None),
        (
            "sglang",
            {"speculation": {"method": "draft", "tokens": 3, "model": "o/d"}},
            "--speculative-algorithm STANDALONE --speculative-num-draft-tokens 4 --speculative-num-steps 3 "
            "--speculative-eagle-topk 1 --speculative-draft-model-path o/d",
        ),
        ("transformers", {"attention": "flash_attn"}, "--attn-implementation flash_attention_2"),
    ],
)
def test_settings_in_the_engines_own_words(adapter, settings, sent):
    assert outcome(planned(adapter, settings), next(iter(settings))).sent == sent


@pytest.mark.parametrize("speculation", [{}, {"method": "ngram"}, {"method": "draft", "tokens": 3}, {"n": 3}])
def test_a_misshapen_speculation_shows_the_right_shape(speculation):
    with pytest.raises(ValidationError, match='method = "ngram", tokens = 3'):
        Settings(speculation=speculation)


def test_defaults_that_would_be_unfair_are_replaced():
    vllm, tgi = planned("vllm", gpus=("0", "1")), planned("tgi", gpus=("0", "1"))
    assert values("--generation-config", vllm) == ["vllm"]
    assert values("--tensor-parallel-size", vllm) == values("--num-shard", tgi) == ["2"]
    assert values("--usage-stats", tgi) == ["off"]
    assert "VLLM_NO_USAGE_STATS=1" in values("-e", vllm)
    assert "ATTENTION" not in tgi.command  # The image knows which kernel it was built with.
    assert "PARAMETER repeat_penalty 1" in planned("ollama").command


def test_transformers_warns_that_its_batches_may_not_sample():
    def warns(temperature, *args):
        said = BUILT_IN["transformers"]().warnings(spec(demand=RequiredLimits(temperature=temperature), args=args))
        return "stays greedy" in " ".join(said)

    assert [warns(0.7), warns(0), warns(0.7, "--no-continuous-batching")] == [True, False, False]


def test_transformers_batches_unless_the_plan_says_not_to():
    assert "--continuous-batching" in planned("transformers").command
    plan = planned("transformers", {"batch_tokens": 640}, args=("--no-continuous-batching",))
    assert "--continuous-batching" not in plan.command
    assert outcome(plan, "batch_tokens").status == "not_expressible"


@pytest.mark.parametrize(
    ("fields", "old"),
    [
        ({"image": "vllm/vllm-openai:v0.9.2"}, True),
        ({"image": "mirror.example:5000/vllm-openai:v0.12.0-x86_64@sha256:0a"}, True),
        ({"runtime": "process", "conda": ("vllm 0.10.2 cuda*",)}, True),
        ({"runtime": "process", "pip": ("ray", "vllm[audio] == 0.10.2")}, True),
        ({"runtime": "process", "pip": ("vllm>=0.10.2",)}, False),
        ({"image": "vllm/vllm-openai:v0.13.0"}, False),
        ({"image": "vllm/vllm-openai:latest"}, False),
        ({"image": "acme/serving:0.1.0"}, False),
    ],
)
def test_an_old_vllm_is_known_by_its_tag_or_pin(fields, old):
    plan = planned("vllm", {"attention": "flashinfer"}, **fields)
    sent = "VLLM_ATTENTION_BACKEND=FLASHINFER" if old else "--attention-backend FLASHINFER"
    assert outcome(plan, "attention").sent == sent
    assert values("--entrypoint", plan) == (["vllm"] if old and "image" in fields else [])


@pytest.mark.parametrize(
    ("image", "start"),
    [
        (None, "--entrypoint sglang lmsysorg/sglang:v1.0.1 serve"),
        ("lmsysorg/sglang:v0.5.3-cu129", "--entrypoint python3 lmsysorg/sglang:v0.5.3-cu129 -m sglang.launch_server"),
    ],
)
def test_sglangs_image_is_told_which_launcher_to_run(image, start):
    assert f"{start} --model-path /m " in planned("sglang", image=image).command


def test_gpus_that_the_plan_spreads_another_way_get_no_tensor_parallelism():
    assert "--tensor-parallel-size" not in planned("vllm", gpus=("0", "1"), args=("-dp", "2")).command


@pytest.mark.parametrize("adapter", LAUNCHABLE)
def test_every_container_gets_the_same_shared_memory_and_only_the_given_gpus(adapter):
    plan = planned(adapter, gpus=("2", "3"))
    assert (values("--shm-size", plan), values("--gpus", plan)) == (["8g"], ['"device=2,3"'])
    assert values("--shm-size", planned(adapter, shm_size="16g")) == ["16g"]
    assert "\n" not in plan.command


def test_llama_cpp_gets_a_whole_context_for_each_slot():
    demand = RequiredLimits(top_concurrency=4, max_concurrency=16, request_tokens=2000)
    plan = planned("llama-cpp", demand=demand)
    assert values("--parallel", plan) == ["4"]
    assert int(*values("--ctx-size", plan)) >= 4 * (2000 + 256)
    assert plan.problems == []
    assert "1024 per slot" in planned("llama-cpp", demand=demand, args=("-c", "4096")).problems[0]
    assert planned("llama-cpp", demand=demand, args=("-c", "4096", "-np", "2")).problems == []


def test_tgi_admits_the_highest_load_and_a_pinned_limit_is_pointed_to():
    flag, demand = "--max-concurrent-requests", RequiredLimits(top_concurrency=256, max_concurrency=1024)
    assert int(*values(flag, planned("tgi", demand=demand))) >= 1024
    pinned = spec(demand=demand, args=(flag, "128"))
    plan = preview(tgi := BUILT_IN["tgi"](), pinned)
    assert values(flag, plan) == ["128"]
    assert "admits 128 requests" in plan.warnings[0]
    assert f"limit of 128. Raise {flag}" in tgi.explain("overloaded", "Model is overloaded", pinned)
    assert tgi.explain("timeout", "no answer", pinned) is None


def test_tgi_warns_of_its_rounds():
    (rounds,) = planned("tgi", gpus=("0",), demand=RequiredLimits(top_concurrency=64, output_tokens=1025)).warnings
    assert "rounds of 1024" in rounds
    assert planned("tgi", gpus=("0",), demand=RequiredLimits(top_concurrency=32, output_tokens=1024)).warnings == []


def test_tgi_never_gets_a_total_without_an_input_limit():
    plan = planned("tgi", {"max_context": 4096}, env={"MAX_TOTAL_TOKENS": "1024"})
    assert (values("--max-total-tokens", plan), values("--max-input-tokens", plan)) == ([], ["1023"])


@pytest.mark.parametrize("args", [("--max-num-seqs", "4"), ("--max_num_seqs=4",)])
def test_the_plans_own_flag_replaces_ours_and_the_outcome_says_so(args):
    plan = planned("vllm", {"max_sequences": 8}, args=args)
    assert "8" not in values("--max-num-seqs", plan)
    assert "replaces it" in outcome(plan, "max_sequences").note


@pytest.mark.parametrize(
    ("adapter", "fields", "words"),
    [
        ("vllm", {"settings": {"max_context": 512}, "demand": RequiredLimits(request_tokens=768)}, "need 768 tokens"),
        ("vllm", {"settings": {"tensor_parallel": 2}, "gpus": ("0",)}, "`gpus` lists 1"),
        ("vllm", {"args": ("--port", "9000")}, "deadheat sets --port itself"),
        ("vllm", {"shm_size": "lots"}, "is not a size"),
        ("vllm", {"model": None}, "needs a `model`"),
        ("vllm", {"runtime": "process", "conda": ()}, "names no conda-forge packages"),
        ("tgi", {"model": "/my models/a"}, "splits arguments at spaces"),
        ("ollama", {"args": ("--threads", "1")}, "lines of a Modelfile"),
        ("openai", {}, "starts nothing"),
        ("sglang", {"demand": RequiredLimits(features=frozenset({"tools"}))}, "--tool-call-parser"),
        ("transformers", {}, "no image of its own"),
        ("transformers", {"runtime": "process", "served_name": "m"}, "Remove `served_name`"),
        (
            "transformers",
            {"runtime": "process", "demand": RequiredLimits(features=frozenset({"json_schema"}))},
            "ignores",
        ),
        (
            "transformers",
            {"runtime": "process", "demand": RequiredLimits(loras=frozenset({"sql"}))},
            "cannot choose one",
        ),
    ],
)
def test_a_plan_that_cannot_work_is_a_problem_before_anything_starts(adapter, fields, words):
    (problem,) = planned(adapter, **fields).problems
    assert words in problem


def recorded(folder, model, **routes):
    def text(name):
        return (WIRE / folder / name).read_bytes().decode()

    bodies = {route: text(f"{name}.http").partition("\r\n\r\n")[2] for name, route in routes.items()}
    return Evidence(model=model, log=re.sub(r"\x1b\[\d*m", "", text("startup.log")), bodies=bodies)


RECORDED = {
    "vllm": recorded("vllm-0.32.0", "smol", version="/version", models="/v1/models", metrics="/metrics"),
    "tgi": recorded("tgi-3.3.7", "tgi", info="/info"),
    "sglang": recorded(
        "sglang-1.0.1", "smol", server_info="/server_info", model_info="/model_info", models="/v1/models"
    ),
    "llama-cpp": recorded("llama.cpp-b9222", "smol", props="/props"),
    "ollama": recorded("ollama-0.24.0", "smol", version="/api/version", ps="/api/ps"),
    "transformers": recorded("transformers-5.27.1", "smol"),
}
READINGS = {
    "vllm": {
        "version": "0.32.0",
        "dtype": "float32",
        "quantization": "none",
        "kv_dtype": "auto",
        "tensor_parallel": 1,
        "max_context": 2048,
        "prefix_caching": True,
        "chunked_prefill": True,
        "kv_cache_tokens": 23296,
        "kv_block_tokens": 128,
    },
    "tgi": {
        "version": "3.3.6-dev0",
        "tensor_parallel": 1,
        "max_context": 2048,
        "prefix_caching": True,
        "chunked_prefill": True,
        "attention": "flashdecoding-ipex",
        "admission_limit": 16,
        "kv_cache_tokens": 982912,
        "kv_block_tokens": 64,
        "engine_commit": "dfb3fbe78e0d1d69251bd33065591c61bafdfaa8",
    },
    "sglang": {
        "version": "1.0.1",
        "dtype": "bfloat16",
        "kv_dtype": "bfloat16",
        "tensor_parallel": 1,
        "max_context": 512,
        "max_sequences": 128,
        "batch_tokens": 4096,
        "memory_share": 0.719,
        "prefix_caching": True,
        "chunked_prefill": True,
        "attention": "torch_native",
        "kv_cache_tokens": 256,
        "kv_block_tokens": 1,
    },
    "llama-cpp": {"version": "b1-3c585b3", "max_context": 2048, "max_sequences": 16, "threads": 1, "build": "SSE3"},
    "ollama": {
        "version": "0.24.0",
        "dtype": "float16",
        "kv_dtype": "f16",
        "max_context": 384,
        "max_sequences": 16,
        "attention": "flash_attn",
        "threads": 1,
        "build": "AVX2",
    },
    "transformers": {"version": "5.27.1", "model_commit": "12fd25f77366fa6b3b4b768ec3050bf629380bac"},
}


def read(adapter, evidence):
    reading = BUILT_IN[adapter]().read_back(evidence, spec())
    said = {"version": reading.version, **reading.settings, **reading.facts}
    return {name: value for name, value in said.items() if value is not None}


@pytest.mark.parametrize("adapter", RECORDED)
def test_read_back_from_the_real_engine(adapter):
    assert set(RECORDED[adapter].bodies) == set(BUILT_IN[adapter].routes) - {"/get_server_info"}  # an older name
    assert read(adapter, RECORDED[adapter]) == READINGS[adapter]


@pytest.mark.parametrize(
    ("adapter", "log", "gpus", "build"),
    [
        ("llama-cpp", "system_info: n_threads = 1 | CPU : SSE3 = 1 | AVX2 = 1 | AVX512 = 1 |", (), "AVX-512"),
        ("llama-cpp", "system_info: n_threads = 1 | AVX = 1 | AVX2 = 0 | AVX512 = 0 |", (), "AVX"),
        ("llama-cpp", "system_info: n_threads = 1 | CPU : SSE3 = 1 | AVX2 = 1 |", ("0",), None),
        ("ollama", "msg=system CPU.0.AVX2=1 CPU.0.AVX512=1 CPU.0.AVX512_VNNI=1 CPU.1.SSE3=1", (), "AVX-512"),
        ("ollama", "msg=system CPU.0.NEON=1 CPU.0.ARM_FMA=1", (), "NEON"),
    ],
)
def test_a_cpu_build_is_named_by_its_widest_vector_instructions(adapter, log, gpus, build):
    assert BUILT_IN[adapter]().read_back(Evidence(model="m", log=log), spec(gpus=gpus)).facts["build"] == build


@pytest.mark.parametrize("adapter", LAUNCHABLE)
@pytest.mark.parametrize("body", ["", "[]", "<html>", '{"data": 3, "models": [7]}', "vllm:cache_config_info{"])
def test_nothing_is_read_from_answers_that_say_nothing(adapter, body):
    assert read(adapter, Evidence(model="smol", bodies=dict.fromkeys(BUILT_IN[adapter].routes, body))) == {}


@pytest.mark.parametrize("adapter", RECORDED)
def test_a_healthy_log_shows_no_symptom(adapter):
    assert diagnose(RECORDED[adapter].log, BUILT_IN[adapter].symptoms).startswith("From its log:")


@pytest.mark.parametrize("route", ["/server_info", "/get_server_info"])
def test_what_sglang_settled_on_is_held_against_the_plan(route):
    """Written from its source: the recording has none of these."""
    info = {"dtype": "auto", "kv_cache_dtype": "fp8_e4m3", "chunked_prefill_size": -1, "disable_radix_cache": False}
    info |= {"speculative_algorithm": "NGRAM", "speculative_num_draft_tokens": 4, "max_running_requests": 64}
    models = {"data": [{"id": "m", "max_model_len": 4096}, {"id": "sql", "parent": "m"}]}
    log = """Radix cache is disabled for multimodal models with the Transformers backend
max_total_num_tokens=9000, chunked_prefill_size=-1, max_running_requests=48, context_len=4096"""
    confirmed = {"kv_dtype": "fp8", "chunked_prefill": False, "max_context": 4096, "lora_adapters": {"sql": "/sql"}}
    confirmed |= {"speculation": {"method": "ngram", "tokens": 3}}
    sglang = BUILT_IN["sglang"]()
    asked = spec(confirmed | {"dtype": "bfloat16", "max_sequences": 64, "prefix_caching": True})
    evidence = Evidence(model="m", log=log, bodies={route: json.dumps(info), "/v1/models": json.dumps(models)})
    outcomes = translate(sglang, asked).judge(sglang.read_back(evidence, asked).settings)
    assert {each.name: each.status for each in outcomes} == dict.fromkeys(confirmed, "confirmed") | {
        "dtype": "unconfirmed",
        "max_sequences": "differs",
        "prefix_caching": "differs",
    }


@pytest.mark.parametrize(("model", "lora", "path"), [("m", "sql", "sql"), ("sql", None, "sql"), ("m", None, None)])
def test_sglang_is_asked_for_an_adapter_by_a_field_of_its_own(model, lora, path):
    body = (
        BUILT_IN["sglang"]().dialect("chat", {"sql": "/sql"}).body(Request(prompt="", max_tokens=1, lora=lora), model)
    )
    assert (body["model"], body.get("lora_path")) == (model, path)


def test_only_evidence_confirms_a_setting():
    tgi = BUILT_IN["tgi"]()
    asked = spec({"dtype": "bfloat16", "max_context": 2048, "max_sequences": 4, "prefix_caching": False})
    outcomes = translate(tgi, asked).judge(tgi.read_back(RECORDED["tgi"], asked).settings)
    assert {each.name: each.status for each in outcomes} == {
        "dtype": "unconfirmed",  # The log echoes the flag, and never says what was loaded.
        "tensor_parallel": "default",
        "max_context": "confirmed",
        "max_sequences": "not_expressible",
        "prefix_caching": "differs",
        "chunked_prefill": "default",
        "attention": "default",
    }


@pytest.mark.parametrize(
    ("adapter", "folder"),
    [
        ("vllm", "vllm-0.32.0"),
        ("tgi", "tgi-3.3.7"),
        ("llama-cpp", "llama.cpp-b9222"),
        ("transformers", "transformers-5.27.1"),
    ],
)
def test_the_real_refusal_of_a_long_prompt_is_explained(adapter, folder):
    message = (WIRE / folder / "chat-overlong.http").read_text()
    assert "`max_context`" in BUILT_IN[adapter]().explain("http_400", message, spec())


@pytest.mark.parametrize(
    ("message", "flag"),
    [
        ("The engine is currently busy and cannot accept new requests.", "--max-num-queued-reqs"),
        ("The engine has reached its prefill token backlog limit.", "--max-num-queued-tokens"),
    ],
)
def test_vllm_names_the_limit_that_refused_a_request(message, flag):
    assert flag in BUILT_IN["vllm"]().explain("http_503", message, spec())
