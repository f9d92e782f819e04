"""The Responses and Messages APIs: what real engines sent on them, and how each engine is asked."""

import json

import pytest

from deadheat.engines.dialects.messages import Messages
from deadheat.engines.dialects.responses import Responses
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.request import Request
from tests.doubles.captures import captured, dialect_of, events_of
from tests.doubles.replay import streamed
from tests.doubles.scripted import models, scripted
from tests.engines.test_endpoint import at, generations
from tests.engines.test_features import body

# The text, its pieces of reasoning, the prompt's tokens, those that were cached, the output's, and why it ended.
HEARD = {
    "vllm/responses-text": ("I'm sorry", 0, 34, 0, 3, "length"),
    "vllm/responses-thinking": ("user\n subtook trauma", 5, 15, 0, 6, "length"),
    "vllm/responses-empty": ("", 0, 17, 0, 1, "completed"),
    "vllm/messages-text": ("I'm sorry", 0, 34, 0, 3, "length"),
    "vllm/messages-cached": ("", 0, 164, 128, 1, "stop"),
    "llama-cpp/responses-text": ("\nWhat is the", 0, 22, 18, 4, "length"),
    "llama-cpp/responses-thinking": ("\nName a colour", 3, 17, 16, 4, "length"),
    "llama-cpp/messages-text": ("\nWhat is the", 0, 22, 18, 4, "length"),
    "llama-cpp/messages-thinking": ("\nName a colour", 3, 17, 16, 4, "length"),
    "ollama/responses-thinking": ("I'm not sure", 4, 16, 0, 4, "length"),
    "ollama/messages-thinking": ("I'm not sure", 4, 16, None, 4, "length"),
}
CAP = 4
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FORMAT = {"type": "json_schema", "json_schema": {"name": "place", "schema": SCHEMA}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("weather", "time")]
CHOICE = {"type": "function", "function": {"name": "time"}}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {
        "role": "user",
        "content": [
            {"type": "text", "text": "Where?"},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        ],
    },
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}},
            {"id": "b", "type": "function", "function": {"name": "time", "arguments": "{cut"}},
        ],
    },
    {"role": "tool", "tool_call_id": "a", "content": "Rain"},
    {"role": "tool", "tool_call_id": "b", "content": "Noon"},
    {"role": "assistant", "content": "In Oslo."},
    {"role": "user", "content": "Thanks"},
]
WITH_EVERYTHING = Request(
    prompt=HISTORY,
    max_tokens=8,
    options={"tools": TOOLS, "tool_choice": CHOICE, "response_format": FORMAT, "stop": "END", "top_p": 0.5},
)


def named(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def heard(name, *pieces):
    response = streamed(*pieces, dialect=dialect_of(name))
    assert (response.ended, response.error) == (True, None)
    reply = response.reply
    counts = reply.prompt_tokens, reply.cached_tokens, reply.output_tokens
    return "".join(reply.pieces), reply.reasoning_pieces, *counts, reply.reason_under(CAP)


@pytest.mark.parametrize("name", HEARD)
def test_a_capture_gives_its_true_counts_by_event_and_by_byte(name):
    assert heard(name, *events_of(name)) == HEARD[name]
    assert heard(name, *(bytes([byte]) for byte in captured(name))) == HEARD[name]


@pytest.mark.long
@pytest.mark.parametrize("name", HEARD)
def test_a_capture_reads_the_same_wherever_it_is_cut_in_two(name):
    whole = captured(name)
    for cut in range(1, len(whole)):
        assert heard(name, whole[:cut], whole[cut:]) == HEARD[name]


@pytest.mark.parametrize("name", ["vllm/responses-text", "llama-cpp/messages-text", "ollama/messages-thinking"])
def test_a_stream_that_stops_before_its_ending_has_failed(name):
    events = events_of(name)
    last = next(at for at, event in enumerate(events) if b"response.completed" in event or b"message_delta" in event)
    for count in range(1, last + 1):
        assert streamed(*events[:count], dialect=dialect_of(name)).error.kind == "truncated"


def test_ollamas_guess_at_the_prompt_is_never_taken_for_a_count():
    name = "ollama/messages-thinking"
    assert streamed(*events_of(name)[:3], dialect=dialect_of(name)).reply.prompt_tokens is None


def test_a_summary_of_reasoning_comes_late_except_on_ollama():
    name = "ollama/responses-thinking"
    late = [streamed(captured(name), dialect=dialect).reply.held_back for dialect in (dialect_of(name), Responses())]
    assert late == [False, True]


@pytest.mark.parametrize(
    ("api", "ending", "kind", "words"),
    [
        ("messages", named("error", error={"type": "overloaded_error", "message": "Overloaded"}), "overloaded", "Over"),
        ("messages", b'data: {"error": {"code": 500, "message": "No slot"}}\n\n', "stream_error", "No slot"),
        ("messages", named("message_delta", delta={}) + named("message_stop"), "stream_error", "the server ended"),
        ("messages", named("message_delta", usage={"output_tokens": -1}), "malformed", "unreadable"),
        ("responses", named("error", code="server_error", message="No slot"), "stream_error", "No slot"),
        ("responses", named("response.failed", response={"error": {"message": "No slot"}}), "stream_error", "No slot"),
        ("responses", named("response.completed", response={"status": "cancelled"}), "stream_error", "the server"),
        ("responses", named("response.output_text.delta", delta=7), "malformed", "unreadable"),
    ],
)
def test_a_failure_inside_the_stream_fails_the_request(api, ending, kind, words):
    name = f"vllm/{api}-text"
    events = events_of(name)
    error = streamed(*events[:5], ending, *events[5:], dialect=dialect_of(name)).error
    assert (error.kind, error.message[: len(words)]) == (kind, words)


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_events_of_no_known_kind_are_passed_over(api):
    name = f"vllm/{api}-text"
    assert heard(name, named("ping"), b"event: keepalive\ndata: ok\n\n", captured(name)) == HEARD[name]


def test_a_streamed_tool_call_is_output_that_came_late():
    on_responses = (
        named("response.output_item.added", item={"type": "function_call", "name": "time", "arguments": ""}),
        named("response.function_call_arguments.delta", delta="{}"),
        named("response.function_call_arguments.done", arguments="{}"),
        named("response.incomplete", response={"incomplete_details": {"reason": "max_output_tokens"}}),
    )
    on_messages = (
        named("content_block_start", content_block={"type": "tool_use", "name": "time", "input": {}}),
        named("content_block_delta", delta={"type": "input_json_delta", "partial_json": "{}"}),
        named("message_delta", delta={"stop_reason": "max_tokens"}),
    )
    for dialect, events in ((Responses(), on_responses), (Messages(), on_messages)):
        reply = streamed(*events, dialect=dialect).reply
        assert (reply.pieces, reply.held_back, reply.finish_reason) == (["time", "{}"], True, "length")


def test_a_chat_request_in_the_words_of_responses():
    sent = Responses().body(WITH_EVERYTHING, "m")
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}
    assert sent.pop("input") == [
        {"type": "message", "role": "system", "content": "Be brief."},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Where?"}, image]},
        {"type": "function_call", "call_id": "a", "name": "weather", "arguments": '{"city": "Oslo"}'},
        {"type": "function_call", "call_id": "b", "name": "time", "arguments": "{cut"},
        {"type": "function_call_output", "call_id": "a", "output": "Rain"},
        {"type": "function_call_output", "call_id": "b", "output": "Noon"},
        {"type": "message", "role": "assistant", "content": "In Oslo."},
        {"type": "message", "role": "user", "content": "Thanks"},
    ]
    assert sent.pop("tools")[0] == {"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}
    assert sent == {
        **{"model": "m", "max_output_tokens": 8, "temperature": 0, "stream": True, "store": False, "top_p": 0.5},
        "tool_choice": {"type": "function", "name": "time"},
        "text": {"format": {"type": "json_schema", "name": "place", "schema": SCHEMA}},
    }


def test_a_chat_request_in_the_words_of_messages():
    sent = Messages().body(WITH_EVERYTHING, "m")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    calls = [
        {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
        {"type": "tool_use", "id": "b", "name": "time", "input": {"arguments": "{cut"}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": "Rain"},
        {"type": "tool_result", "tool_use_id": "b", "content": "Noon"},
    ]
    assert sent.pop("messages") == [
        {"role": "user", "content": [{"type": "text", "text": "Where?"}, image]},
        {"role": "assistant", "content": calls},
        {"role": "user", "content": results},
        *HISTORY[-2:],
    ]
    assert sent.pop("tools")[0] == {"name": "weather", "input_schema": SCHEMA}
    assert sent == {
        **{"model": "m", "max_tokens": 8, "temperature": 0, "stream": True, "top_p": 0.5, "stop_sequences": ["END"]},
        "system": "Be brief.",
        "tool_choice": {"type": "tool", "name": "time"},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    }


def test_llama_cpp_is_told_in_the_words_that_it_reads():
    responses, messages = (body("llama-cpp", api, options=WITH_EVERYTHING.options) for api in ("responses", "messages"))
    assert (responses["response_format"], "text" in responses) == (FORMAT, False)
    assert (responses["tool_choice"], messages["tool_choice"]) == ("required", {"type": "any"})
    assert [tool["name"] for tool in responses["tools"] + messages["tools"]] == ["time", "time"]


def test_only_a_messages_server_gets_the_key_under_both_names(launch):
    routes = {f"/v1/{api}": [(200, captured(f"vllm/{api}-text").decode())] for api in ("responses", "messages")}
    with (
        scripted(routes | {"/v1/models": [models("m")]}) as server,
        launch(at(server.url, endpoint={"api_key": "key-123456"}), "openai", apis=["responses", "messages"]),
    ):
        names = ("authorization", "x-api-key", "anthropic-version")
        sent = [[call.headers.get(name) for name in names] for call in generations(server)]
    assert sent == [["Bearer key-123456", None, None], ["Bearer key-123456", "key-123456", "2023-06-01"]]


@pytest.mark.parametrize("route", ["/responses", "/messages"])
def test_a_url_may_spell_out_the_route(route):
    endpoint = Endpoint(f"http://127.0.0.1/api/v1{route}")
    assert [endpoint.path(f"/v1{route}"), endpoint.path("/v1/models")] == [f"/api/v1{route}", "/api/v1/models"]


def test_a_strict_responses_server_gets_what_it_takes_and_a_second_opinion(launch, serve):
    async def answer(exchange):
        sent = exchange.body
        if sent["max_output_tokens"] < 16 or {"store", "max_tokens", "stream_options"} & sent.keys():
            return await exchange.reply(400, {"error": "Bad request"})
        return await exchange.reply(200, captured("vllm/responses-text"), "content-type: text/event-stream\r\n")

    server = serve(answer)
    with launch(at(server.url), "openai", apis=["responses"]) as engine:
        assert (engine.terms["responses"].least_cap, engine.terms["responses"].refused) == (16, ("store",))
        assert engine.second_opinion("responses") is None
        assert engine.second_opinion("messages") is None
    assert "OpenAI" in server.posts[-1].headers["user-agent"]
    assert {post.target for post in server.posts} == {"/v1/responses"}
