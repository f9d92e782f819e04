import json

import pytest

from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.harmless import fingerprinted, masked, screen_args, screen_url
from deadheat.loadgen.common.quoting import without_request, without_text_fields
from deadheat.loadgen.common.redaction import Redactor
from deadheat.loadgen.common.request import Request


@pytest.mark.parametrize(
    "arg",
    [
        *["1024", "-1", "0.95", "1e-5", "16GiB", "17179869184", "0-31|32-63", "0,1", "True", "FLASH_ATTN", "fp8_e4m3"],
        *["--cuda-graph-max-bs-decode", "-ngl", "--dtype=half", "--set=kv.reuse=true", "PARAMETER num_thread 4"],
        '{"method":"ngram","num_speculative_tokens":3}',
    ],
)
def test_what_cannot_be_a_secret_stays(arg):
    assert screen_args([arg], masked) == [arg]


@pytest.mark.parametrize(
    ("arg", "shown"),
    [
        *((arg, "***") for arg in ["sunshine", "4929173", "4111-1111-1111-1111", "10.1.2.3", "-xK3_9fQ", "c2VjcmV0=="]),
        ("--3f9a0c7be1d24", "***"),
        ("--peer=gpu-box", "--peer=***"),
        ("SYSTEM You are Acme's bot", "SYSTEM ***"),
        ('{"s3_key": "abc", "n": [2, 73019284], "sk-9fK2xQ": 1}', '{"s3_key": "***", "n": [2, "***"], "***": 1}'),
        ('{"a": "sunshine", "a": 1}', "***"),
    ],
)
def test_all_else_is_hidden_and_stays_as_it_is_when_screened_again(arg, shown):
    assert screen_args([arg], masked) == [shown]
    saved = screen_args([arg], fingerprinted)
    assert screen_args(saved, fingerprinted) == saved


def test_a_url_keeps_its_host_and_its_words():
    url = "https://me:p#w@host:8443/v1beta/9fK2xQ7z/openai?api-version=2024-10-01&x=abc&c2VjcmV0=="
    assert screen_url(url, masked) == "https://***@host:8443/v1beta/***/openai?api-version=2024-10-01&x=***&***"
    saved = screen_url(url, fingerprinted)
    assert screen_url(saved, fingerprinted) == saved


def test_only_real_credentials_are_masked_in_replies():
    redact = Redactor()
    redact.add_endpoint(Endpoint("http://host", "open sesame", {"X-Environment": "production", "X-Id": "9fK2xQ7z"}))
    redact.add("none")
    said = "production, none, Bearer certificates, open sesame, 9fK2xQ7z"
    assert redact.in_reply(said) == "production, none, Bearer certificates, ***, ***"
    assert redact("in production") == "in ***"


def test_the_shells_secrets_are_masked_and_an_ordinary_log_is_not(tmp_path):
    redact = Redactor()
    redact.allow("org/Llama-3-8B")
    ordinary = {"USER": "engineer", "HOME": str(tmp_path), "MODE": "server", "M": "org/Llama-3-8B", "N": "1024"}
    redact.add_inherited(ordinary | {"A": "hunter2", "B": "mysql://app:tiger@db", "C": "ghp_9fK2xQ7zLm0PwE4rT6"})
    log = f"engineer's server loads org/Llama-3-8B from {tmp_path}/hub with 1024 slots"
    assert redact(log) == log
    assert redact("hunter2 password=tiger tigers ghp_9fK2xQ7zLm...") == "*** password=*** tigers ***..."


@pytest.mark.parametrize("prompt", ['Is Zoë\'s\n"biopsy" benign or is it not? ' * 3, "患者的活检结果是良性的吗" * 3])
@pytest.mark.parametrize("spell", [str, repr, json.dumps, lambda text: json.dumps(json.dumps(text))])
def test_an_error_loses_the_prompt_that_it_quotes_however_it_is_cut(prompt, spell):
    message = f"Too long for the context: <{spell(prompt)[5:-5]}>, so it was refused"
    cleared = without_request(message, Request(prompt=prompt, max_tokens=1))
    assert cleared == "Too long for the context: <[prompt]>, so it was refused"


def test_a_short_prompt_is_found_by_its_field():
    message = """Bad body {'content': "Hi", 'n': 1}: High load"""
    assert without_request(message, Request(prompt="Hi", max_tokens=1)) == message.replace('"Hi"', '"[prompt]"')


@pytest.mark.parametrize("field", ["input", "inputs", "documents", "texts", "query", "content"])
@pytest.mark.parametrize("value", ["zz", ["zz", 'a"] zz', "it's zz\\"], [["zz"], [{"text": "zz"}], "zz"]])
@pytest.mark.parametrize("spell", [repr, json.dumps, lambda body: json.dumps(json.dumps(body))])
def test_short_inputs_are_found_by_their_field(field, value, spell):
    message = spell({field: value, "model": "kept"})
    cleared = without_text_fields(message)
    assert ("zz" in cleared, "kept" in cleared, without_text_fields(cleared)) == (False, True, cleared)
    assert "zz" not in without_text_fields(message[: message.rindex("zz") + 2])


def test_a_short_input_is_found_by_its_quotes_or_as_an_argument():
    request = Request(prompt="", inputs=("Hi",), max_tokens=1)
    assert without_request("High load on 'Hi'", request) == "High load on '[prompt]'"
    assert without_text_fields("[input_value=['Hi'], type=list]") == "[input_value=[prompt], type=list]"
