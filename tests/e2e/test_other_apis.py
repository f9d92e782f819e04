"""Plans that use the Responses and Messages APIs, or `thinking`."""

from hashlib import blake2b

import msgspec
import pytest

from deadheat.loadgen.common.request import Request
from tests.doubles.captures import captured
from tests.doubles.command import race
from tests.engines.test_features import body

SHORT = "prompt_tokens = 16\noutput_tokens = 4\nconcurrency = 1\nrequests = 3\n"
IN_TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
SCHEMA = 'json_schema = { type = "object" }'


def engine(adapter, url="http://127.0.0.1:1"):
    return f'[engines.{adapter}]\nurl = "{url}"\n'


def workload(api, more="", name=None):
    return f'[workloads.{name or api}]\napi = "{api}"\n{SHORT}{more}\n'


def replaying(**by_api):
    async def answer(exchange):
        api = exchange.target.removeprefix("/v1/").partition("/")[0]
        await exchange.reply(200, captured(by_api[api]), "content-type: text/event-stream\r\n")

    return answer


@pytest.mark.parametrize(
    ("adapter", "api", "added"),
    [
        *(
            (adapter, api, IN_TEMPLATE)
            for adapter in ("vllm", "llama-cpp")
            for api in ("chat", "responses", "messages")
        ),
        *(("sglang", api, IN_TEMPLATE) for api in ("chat", "responses")),
        *((adapter, "chat", {"reasoning_effort": "none"}) for adapter in ("ollama", "openai")),
        *((adapter, "responses", {"reasoning": {"effort": "none"}}) for adapter in ("ollama", "openai")),
        *((adapter, "messages", {"thinking": {"type": "disabled"}}) for adapter in ("ollama", "openai", "sglang")),
    ],
)
def test_each_engine_is_told_in_the_spelling_that_it_heeds(adapter, api, added):
    plain, off, on = body(adapter, api), body(adapter, api, thinking=False), body(adapter, api, thinking=True)
    assert off == plain | added
    assert on.keys() == off.keys()
    assert on != off


def test_the_switch_keeps_a_rows_other_template_arguments():
    options = {"chat_template_kwargs": {"enable_thinking": True, "style": "dry"}}
    sent = body("vllm", options=options, thinking=False)["chat_template_kwargs"]
    assert sent == IN_TEMPLATE["chat_template_kwargs"] | {"style": "dry"}
    assert options["chat_template_kwargs"]["enable_thinking"]


def test_a_request_without_the_switch_has_the_digest_that_it_always_had():
    fields = {"prompt": "Hi", "max_tokens": 8, "temperature": 0.0, "ignore_eos": False, "prompt_tokens": None}
    fields |= {"lora": None, "options": {}, "think_s": 0.0, "part": None}
    released = int.from_bytes(blake2b(msgspec.msgpack.encode(fields), digest_size=8).digest())
    assert Request(prompt="Hi", max_tokens=8).digest() == released
    assert Request(prompt="Hi", max_tokens=8, thinking=False).digest() != released


@pytest.mark.parametrize(
    ("adapter", "workloads", "words"),
    [
        ("tgi", workload("messages"), "has no messages API"),
        ("tgi", workload("chat", "thinking = false"), "sets `thinking`, which tgi cannot be told on the chat API"),
        ("transformers", workload("chat", "thinking = true"), "sets `thinking`"),
        ("vllm", workload("completions", "thinking = false"), "thinking acts on a chat template"),
        ("ollama", workload("messages", SCHEMA), "JSON schema, which ollama cannot be told on the messages API"),
        ("llama-cpp", workload("messages", SCHEMA), "JSON schema"),
        ("llama-cpp", workload("messages", 'lora = ["sql"]'), "cannot choose among LoRA adapters"),
        ("sglang", workload("responses", 'lora = ["sql"]'), "no field for a LoRA adapter"),
    ],
)
def test_what_cannot_be_said_is_refused_before_anything_is_sent(serve, adapter, workloads, words):
    server = serve()
    outcome = race(engine(adapter, server.url) + workloads)
    assert (outcome.code, server.posts) == (2, [])
    assert words in " ".join(outcome.err.split())


def test_each_workload_keeps_its_own_fields_and_messages_does_not_count_on_ignore_eos(serve):
    server = serve(replaying(responses="llama-cpp/responses-text", messages="llama-cpp/messages-thinking"))
    workloads = workload("responses", SCHEMA) + workload("messages", "thinking = false")
    outcome = race(engine("llama-cpp", server.url) + workloads, "--rounds 1 --bare")
    summary = outcome.summary
    assert [(each["ignore_eos"], each["thinking"]) for each in summary["workloads"]] == [(True, None), (False, False)]
    assert [(step["prompt_tokens"], step["output_tokens"]) for step in summary["steps"]] == [(66, 12), (51, 12)]
    special = {"ignore_eos", "response_format", "chat_template_kwargs"}
    assert {(post.target, *sorted(special & post.body.keys())) for post in server.posts} == {
        ("/v1/responses", "ignore_eos", "response_format"),
        ("/v1/messages", "chat_template_kwargs"),
    }
