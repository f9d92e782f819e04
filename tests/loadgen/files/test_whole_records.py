"""What is sent is what the file says."""

import json
from statistics import fmean

import pytest

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.files.common.reading import MAX_SKIPPED
from deadheat.loadgen.workloads.from_file import shuffled

REPORT = "The ferry was late again because of fog on the sound. " * 20
CALL = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": '{"port":"Leith"}'}}
AGENT = [
    {"role": "user", "content": "When is high tide?"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "14:02", "tool_call_id": "c1"},
]
TOOL = {"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}


def said(role, text):
    return {"role": role, "content": text}


@pytest.fixture
def sent(prompts, traffic):
    """The requests of a file's first record, for engines that honour ignore_eos."""

    def sent(content, name="p.jsonl", force_caps=False, **settings):
        file = prompts([content] if isinstance(content, dict) else content, name, **settings)
        return traffic(file, ignore_eos=True, force_caps=force_caps).conversation(0)

    return sent


@pytest.mark.parametrize(
    "record",
    [
        {"messages": AGENT, "tools": [TOOL]},
        {"messages": [*AGENT, said("assistant", "At two.")], "tools": [TOOL]},
        {
            "url": "/v1/responses",
            "body": {
                "input": [
                    {"role": "user", "content": [{"type": "input_text", "text": "When is high tide?"}]},
                    {"type": "function_call", "id": "fc_9", "call_id": "c1", **CALL["function"]},
                    {"type": "function_call_output", "call_id": "c1", "output": "14:02"},
                ],
                "tools": [{"type": "function", **TOOL["function"]}],
            },
        },
        {
            "params": {
                "messages": [
                    AGENT[0],
                    said("assistant", [{"type": "tool_use", "id": "c1", "name": "tide", "input": {"port": "Leith"}}]),
                    said("user", [{"type": "tool_result", "tool_use_id": "c1", "content": "14:02"}]),
                ],
                "tools": [{"name": "tide", "input_schema": {"type": "object"}}],
            }
        },
    ],
)
def test_a_request_that_ends_in_a_tools_result_goes_whole(sent, record):
    [request] = sent(record)
    assert (request.prompt, request.options) == (AGENT, {"tools": [TOOL]})


def test_each_tool_result_within_a_turn_is_a_request_of_the_conversation(sent):
    messages = [*AGENT, said("assistant", "At two."), said("user", "And low?"), said("assistant", "Eight."), AGENT[0]]
    assert [len(request.messages) for request in sent({"messages": messages}, turns=2)] == [1, 3, 5]


def test_a_saved_request_keeps_its_last_message_whoever_spoke_it(sent):
    begun = [said("user", "Name a port."), said("assistant", "The port of")]
    reminded = [said("user", "Name a port.") | {"name": "ann"}, said("system", "Be brief.")]
    assert sent({"body": {"messages": begun}})[0].prompt == begun
    assert sent({"messages": reminded})[0].prompt == reminded


@pytest.mark.parametrize(
    ("record", "messages"),
    [
        ({"input": "Why?", "context": REPORT, "answers": ["Fog"]}, [said("user", f"{REPORT}\n\nWhy?")]),
        ({"instruction": "Why?", "context": "", "response": REPORT}, [said("user", "Why?")]),
        ({"question": "Why?", "contexts": ["One.", "Two."]}, [said("user", "One.\n\nTwo.\n\nWhy?")]),
        ({"question": "Why?", "contexts": '["One.", "Two."]'}, [said("user", "One.\n\nTwo.\n\nWhy?")]),
        ({"question": "Why?", "contexts": "['One.' 'Two.']"}, [said("user", "One.\n\nTwo.\n\nWhy?")]),
        ({"messages": "[{'role': 'user', 'content': 'Why?'}]"}, [said("user", "Why?")]),
        ({"instruction": "Say", "input": {"temp": 21}}, [said("user", 'Say\n\n{"temp":21}')]),
        ({"prompt": "Why?", "context": [128006, 882], "system": 2, "usage": {}}, [said("user", "Why?")]),
        ({"prompt": "Why?", "parameters": {"prompt": "other"}}, [said("user", "Why?")]),
        (
            {"messages": [said("system", "A."), said("user", "Why?")], "context": "Fog."},
            [said("system", "A."), said("user", "Fog.\n\nWhy?")],
        ),
        ({"query": "Why?", "documents": [{"title": "T", "text": "One."}]}, [said("user", "T\nOne.\n\nWhy?")]),
        (
            {"query": "Why?", "context": {"title": ["T"], "sentences": [["A.", "B."]]}},
            [said("user", "T\nA. B.\n\nWhy?")],
        ),
        ({"prompt": f"{REPORT} Why?", "context": REPORT}, [said("user", f"{REPORT} Why?")]),
        (
            {"system": [{"type": "text", "text": REPORT}], "messages": [said("user", "Why?")]},
            [said("system", REPORT), said("user", "Why?")],
        ),
        ({"body": {"instructions": REPORT, "input": "Why?"}}, [said("system", REPORT), said("user", "Why?")]),
        (
            {"system": "A.", "messages": [said("system", "B."), said("user", "Why?")]},
            [said("system", "A.\n\nB."), said("user", "Why?")],
        ),
        (
            {"instruction": "Why?", "history": [["Late?", "Yes."]]},
            [said("user", "Late?"), said("assistant", "Yes."), said("user", "Why?")],
        ),
        ({"instruction": "Why?", "output": "Fog.", "text": f"{REPORT} Why? Fog."}, [said("user", "Why?")]),
        ({"prompt": "Why?", "url": "https://example.com/" + "a" * 200}, [said("user", "Why?")]),
    ],
)
def test_all_of_a_records_input_is_sent(sent, record, messages):
    [request] = sent(record)
    assert request.messages == messages
    assert request.prompt_tokens == sum(Tokenizer().count(message["content"]) for message in messages)


def test_an_unknown_field_with_most_of_the_text_is_refused_until_column_settles_it(sent):
    record = {"question": "Why?", "ticket": REPORT}
    with pytest.raises(InputError, match=r'`ticket` .*column = \["ticket", "question"\]'):
        sent(record)
    assert sent(record, columns=["question"])[0].prompt == "Why?"
    assert sent(record, columns=["ticket", "question"])[0].prompt == f"{REPORT}\n\nWhy?"


def test_the_reading_names_what_is_sent_and_what_is_not(prompts):
    file = prompts([{"id": 1, "turns": ["a", "b"], "top_p": 0.5, "max_tokens": 9, "empty": ""}], own_caps=False)
    assert file.notes == [
        "These fields are sent as the rows give them: `top_p`.",
        "These fields are not sent: `id`.",
        "output_tokens replaces the file's own cap or length, in 1 of the rows.",
        "Later user turns are not sent, in 1 of the rows. Raise turns (--turns) to send them.",
    ]


@pytest.mark.parametrize(
    ("fields", "settings", "cap", "forced"),
    [
        ({"max_tokens": 4096}, {}, 4096, False),
        ({}, {}, 20, False),
        ({"output_length": 30}, {}, 30, True),
        ({"output_tokens": 30, "max_tokens": 4096}, {}, 30, True),
        ({"usage": {"prompt_tokens": 5, "completion_tokens": 30}}, {}, 30, True),
        ({"max_tokens": 40, "ignore_eos": True}, {}, 40, True),
        ({"max_tokens": 4096}, {"own_caps": False}, 20, True),
        ({"max_tokens": 4096}, {"force_caps": True}, 4096, True),
    ],
)
def test_only_a_stated_or_recorded_length_is_forced(sent, fields, settings, cap, forced):
    [request] = sent({"text": "u", **fields}, **settings)
    assert (request.max_tokens, request.ignore_eos, request.options) == (cap, forced, {})


def test_sampling_fields_are_sent_alike_from_json_and_from_a_table(prompts, sent):
    options = {"top_p": 0.9, "top_k": 40, "seed": 7, "stop": ["\n"], "chat_template_kwargs": {"enable_thinking": False}}
    record = {"prompt": "u", "temperature": 1, **options}
    nested = {"prompt": "u", "temperature": 1, "extra_body": options}
    table = (
        "Prompt;Temperature;Top P;Top K;Seed;Stop;Chat template kwargs\n"
        'u;1;0,9;40;7;"[""\\n""]";"{""enable_thinking"": false}"\n'
    )
    [request] = sent(record)
    assert (request.temperature, request.options) == (1.0, options)
    assert len({prompts(*file).reading.digest for file in [([record],), ([nested],), (table, "p.csv")]}) == 1


def test_a_saved_request_sends_even_fields_that_we_do_not_know(sent):
    body = {"model": "m", "stream": False, "prompt": "u", "typical_p": 0.4}
    assert sent({"url": "/v1/completions", "body": body}, api="completions")[0].options == {"typical_p": 0.4}
    assert sent({"prompt": "u", "typical_p": 0.4, "n": 17, "seed": "a tale"})[0].options == {}
    twice = {"prompt": "u", "max_tokens": 5, "max_completion_tokens": 50}
    assert [(request.max_tokens, request.options) for request in sent({"body": twice})] == [(50, {})]


def test_a_value_that_no_request_could_have_is_named_and_not_sent(prompts):
    file = prompts([{"prompt": "u", "temperature": 21.5, "verbosity": 1, "stop": True}])
    assert (file.highest_temperature, file.options) == (None, set())
    assert file.notes == ["These fields are not sent: `stop`, `temperature`, `verbosity`."]


def test_one_long_title_does_not_refuse_a_file(prompts):
    assert prompts([{"prompt": "Why was it late?"}] * 200 + [{"prompt": "Why?", "title": REPORT}]).reading.rows == 201


def test_a_system_prompt_that_column_names_is_sent_once(sent):
    assert (
        sent({"system": "Be brief.", "prompt": "Why?"}, columns=["system", "prompt"])[0].prompt == "Be brief.\n\nWhy?"
    )


def test_named_columns_keep_a_conversation_whole(sent):
    record = {"ticket": "Fog.", "messages": [said("user", "a"), said("assistant", "b")], "question": "c"}
    [request] = sent(record, columns=["ticket", "messages", "question"])
    assert request.prompt == [said("user", "Fog.\n\na"), said("assistant", "b"), said("user", "c")]


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"url": "/v1/embeddings", "body": {"input": "u"}}, "/v1/embeddings"),
        ({"url": "/score", "body": {"text_1": "u"}}, "/score"),
        ({"messages": [said("user", "a"), said("assistant", "b")], "question": "c"}, "`question` could be the next"),
        ({"prompt": "Classify this.", "reference_contexts": [REPORT]}, "`reference_contexts` holds more"),
        ({"question": "Why?", "article": f"{REPORT} no", "answer": "no"}, "`article` holds more"),
        ({"body": {"input": "u", "previous_response_id": "r1"}}, "only its host"),
        ({"body": {"prompt": "u", "n": 4}}, "several replies"),
        ({"question": "What is this?", "audio": "cat.wav"}, "other than text"),
        ({"conversations": [{"from": "gpt", "value": "a"}], "system": "s"}, "no user turn"),
    ],
)
def test_what_cannot_be_sent_as_written_is_named(sent, record, named):
    with pytest.raises(InputError, match=named):
        sent(record)


def test_the_users_system_prompt_leads_every_request_untouched(prompts, traffic):
    records = [{"prompt": "u"}, {"system": "Own.", "prompt": "u"}]
    file = prompts(records, system="House rules.")
    plain, with_own = (traffic(file, reuse=False).conversation(index)[0] for index in range(2))
    assert plain.prompt[0] == said("system", "House rules.")
    assert with_own.prompt[0]["content"].startswith("House rules.\n\n")
    assert with_own.prompt[0]["content"].endswith("Own.")
    for request in (plain, with_own):
        assert request.prompt_tokens == sum(Tokenizer().count(message["content"]) for message in request.prompt)
    assert file.reading.digest != prompts(records, system="Other rules.").reading.digest
    with pytest.raises(InputError, match='api = "chat"'):
        prompts(records[:1], system="House rules.", api="completions")


def test_past_a_fifth_skipped_rows_are_refused_with_their_causes(prompts):
    records = [{"prompt": "u"}] * 8 + [{"prompt": ""}] * 2
    assert prompts(records, max_skipped=MAX_SKIPPED).reading.rows == 8
    with pytest.raises(InputError, match=r"3 of the 11 rows.*an empty prompt \(first at line 9\).*max_skipped = 0.28"):
        prompts([*records, {"prompt": ""}], max_skipped=MAX_SKIPPED)
    assert prompts([*records, {"prompt": ""}], max_skipped=0.28).reading.rows == 8


def test_a_step_draws_from_the_whole_file_and_each_round_draws_anew(prompts, traffic):
    file = prompts("".join(json.dumps({"prompt": "word " * (1 + n // 10) + str(n)}) + "\n" for n in range(1000)))

    def step(round, text):
        return [traffic(file, text, round, shuffle=True).conversation(index)[0] for index in range(87)]

    first, second = step("1", "a"), step("2", "a")
    assert first == step("1", "b")
    assert len({request.prompt for request in first} & {request.prompt for request in second}) < 20
    for requests in (first, second):
        assert fmean(r.prompt_tokens for r in requests) == pytest.approx(file.reading.prompt_tokens.mean, rel=0.15)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 16, 17, 1000])
def test_a_pass_sends_every_row_once(rows):
    assert sorted(shuffled(place, rows, "seed") for place in range(rows)) == list(range(rows))


@pytest.mark.parametrize("rows", [2, 3, 5, 17])
def test_every_row_is_as_likely_to_come_first(rows):
    firsts = [shuffled(0, rows, str(seed)) for seed in range(200 * rows)]
    assert all(150 < firsts.count(row) < 250 for row in range(rows))
