"""Whole races against servers that refuse a part of what deadheat would send."""

import json
from pathlib import Path

import pytest

from deadheat.loadgen.common.errors import InputError
from deadheat.plan.file import load_plan
from deadheat.tuning.outcome import write_winners
from tests.doubles.command import deadheat, race
from tests.doubles.strict import strict

WORKLOAD = "[workloads.chat]\nconcurrency = 1\nrequests = 3\nprompt_tokens = 32\noutput_tokens = 16\n"


def test_a_strict_server_is_raced_and_the_run_says_what_it_chose(serve):
    server = serve(strict(refuses=["max_tokens", "stream_options"], least_cap=16))
    outcome = race(f'rounds = 1\n[engines.a]\nurl = "{server.url}"\n{WORKLOAD}')
    assert (outcome.code, outcome.step["output_tokens"]) == (0, 48)
    for said in (outcome.err, json.dumps(outcome.summary["launches"]), Path("out/report.html").read_text()):
        assert "max_completion_tokens" in said
        assert "stream_options" in said
    after_the_probe = server.posts[next(at for at, post in enumerate(server.posts) if "story" in post.prompt) :]
    assert {post.body["max_completion_tokens"] for post in after_the_probe} == {16}


def test_a_measured_request_is_never_tried_again(serve):
    server = serve(strict(refuses=["max_tokens"]))
    outcome = race(f'rounds = 1\n[engines.a]\nurl = "{server.url}"\n{WORKLOAD}', "--bare")
    assert (outcome.step["errors"], len(server.posts)) == ({"http_400": 3}, 3)


@pytest.mark.parametrize(("extra", "fair"), [("", False), ("""extra_body = '{"temperature": null}'""", True)])
def test_a_temperature_that_only_one_entrant_gets_spoils_the_verdict(serve, extra, fair):
    engines = f'[engines.a]\nurl = "{serve(strict(refuses=["temperature"])).url}"\n[engines.b]\nurl = "{serve().url}"'
    outcome = race(f"rounds = 1\n{engines}\n{extra}\n{WORKLOAD}")
    assert ("same_fields" not in outcome.failed_checks()) == fair
    assert (outcome.summary["verdicts"][0]["reason_code"] != "field_left_out") == fair


def test_a_null_on_the_command_line_removes_a_key(serve):
    server = serve(strict(refuses=["stream_options"]))
    flags = "--rounds 1 --concurrency 1 --requests 2 --output-tokens 4 --bare --out out --extra-body"
    assert deadheat(f"run --url {server.url} {flags}", '{"stream_options": null}').step["requests"]["ok"] == 2


def test_a_null_survives_in_a_tuned_plan_and_bad_json_is_named():
    source, text = Path("plan.toml"), f"[engines.a]\nurl = 'http://127.0.0.1:1'\nextra_body = 'BODY'\n{WORKLOAD}"
    source.write_text(text.replace("BODY", '{"seed": null}'))
    write_winners(load_plan(source), [], source, Path("tuned.toml"))
    assert load_plan("tuned.toml").engines["a"].extra_body == {"seed": None}
    source.write_text(text.replace("BODY", "{seed: null}"))
    with pytest.raises(InputError, match=r"extra_body.*not JSON"):
        load_plan(source)
