"""Fidelity and agreement, from the plan to the report."""

import shutil
from pathlib import Path
from statistics import fmean

import pytest

from deadheat.engines.adapters.ollama import Ollama
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.single import send_one
from tests.doubles.command import deadheat, interrupted_race, race, strict_json
from tests.doubles.embedder import answer, embed_or_rank
from tests.doubles.predictor import likeliest, predictor, true_divergence

CHAT = "[workloads.w]\nconcurrency = 1\nrequests = 1\nprompt_tokens = 8\noutput_tokens = 2\n"
FIDELITY = CHAT + '[accuracy.fidelity]\nreference = "exact"\nquestions = 20\n'
RERANK = '[workloads.w]\napi = "rerank"\nconcurrency = 1\nrequests = 1\nprompt_tokens = 16\n'


def engines(**servers):
    return "".join(f'engines.{name}.url = "{server.url}"\n' for name, server in servers.items())


def asked(server):
    return sorted(post.prompt for post in server.posts if "logprobs" in post.body)


def test_fidelity_is_measured_or_marked_and_shown(serve):
    exact, rough, mute = serve(predictor()), serve(predictor("chat", noise=0.5)), serve(predictor("none"))
    outcome = race(engines(exact=exact, rough=rough, mute=mute) + FIDELITY, "--rounds 1")
    assert outcome.code == 0, outcome.err
    assert asked(exact) == asked(rough)
    truth = fmean(true_divergence(prompt, 0.5) for prompt in asked(exact))
    reference, measured, marked = outcome.summary["fidelity"]
    assert (reference["kl_divergence"], reference["reason_code"], measured["positions"]) == (None, None, 20)
    assert 0.8 * truth < measured["kl_divergence"] < truth
    assert (marked["kl_divergence"], marked["reason_code"], marked["failed"]) == (None, "no_probabilities", 20)
    figure = f"≥ {measured['kl_divergence']:.3g}"
    assert figure in outcome.out
    assert Path("out/report.html").read_text().count(figure) == 2  # In its section, and in the entrant's row.


@pytest.mark.long
def test_fidelity_survives_a_resume_a_merge_and_publishing(serve):
    exact, rough, mute = serve(predictor()), serve(predictor(noise=0.5)), serve(predictor("none"))
    plan = "rounds = 1\n" + engines(exact=exact, rough=rough, mute=mute) + FIDELITY
    interrupted_race(plan, lambda status: "rough" in status)
    found = race(plan, "--resume").summary["fidelity"]
    assert (len(asked(exact)), len(asked(rough)), found[1]["positions"]) == (20, 20, 20)

    shutil.move("out", "old")
    race(plan)
    assert deadheat("report old out -o both.json").code == deadheat("report out -o out.md").code == 0
    merged = {each["entrant"]: each for each in strict_json("both.json")["fidelity"]}
    for run in ("old", "out"):
        own = merged[f"rough@{run}"]
        assert (own["reference"], own["kl_divergence"]) == (f"exact@{run}", found[1]["kl_divergence"])
    assert f"{found[1]['kl_divergence']:.3g}" in Path("out.md").read_text()
    assert deadheat("compare old out -o gate.json").code in (0, 4)
    assert strict_json("gate.json")["accuracy"] == []

    assert deadheat("publish out --site site").code == 0
    published = strict_json(next(Path("site").rglob("summary.json")))["fidelity"]
    assert published[:2] == found[:2]
    assert published[2]["first_error"] != found[2]["first_error"]


def test_ollama_is_asked_on_its_own_route(serve):
    server = serve(predictor())
    destination = Destination(Endpoint(server.url), Ollama().next_token_dialect({}), "model")
    reply = send_one(destination, Request(prompt="two words", max_tokens=1), 10)
    assert (reply.results, reply.prompt_tokens, server.posts[0].body["raw"]) == (likeliest("two words"), 2, True)


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ("accuracy.fidelity = {}", "reference"),
        ('accuracy.fidelity.reference = "exakt"', "exact"),
        ('accuracy.fidelity = { reference = "exact", margin = 0.1 }', "margin"),
        ('accuracy.grounding.reference = "exact"', "reference"),
        ('accuracy.fidelity.reference = "exact"\nengines.exact.adapter = "tgi"', "tgi"),
    ],
)
def test_a_fidelity_that_cannot_be_measured_is_refused(serve, more, named):
    server = serve()
    outcome = race(engines(exact=server) + more)
    assert (outcome.code, named in outcome.err, server.posts) == (2, True, [])


async def backwards(exchange):
    body = answer(exchange.target, exchange.body)
    for result in body["results"]:
        result["relevance_score"] *= -1
    await exchange.reply(200, body)


@pytest.mark.long
def test_an_entrant_with_other_scores_stops_the_race_and_the_verdict(serve):
    plan = engines(a=serve(embed_or_rank), b=serve(embed_or_rank), wrong=serve(backwards)) + RERANK
    outcome = race(plan, "--rounds 2")
    summary = outcome.summary
    assert (outcome.code, summary["status"]) == (4, "stopped")
    gaps = [(gap["outcome"], gap["results"]) for gap in summary["result_gaps"]]
    assert gaps == [("agree", 64), ("disagree", 64), ("disagree", 64)]
    assert [verdict["reason_code"] for verdict in summary["verdicts"]] == [None, "other_results", "other_results"]


@pytest.mark.long
@pytest.mark.usefixtures("undisturbed")
def test_agreement_keeps_no_input_and_lost_results_stop_the_verdict(serve):
    Path("own.txt").write_text("a private sentence\nand another\n")
    plan = engines(a=serve(embed_or_rank), b=serve(embed_or_rank))
    plan += '[workloads.w]\napi = "embeddings"\nfile = "own.txt"\nconcurrency = 1\nrequests = 4'
    (gap,) = race(plan, "--rounds 2").summary["result_gaps"]
    assert (gap["outcome"], gap["results"], gap["vectors"]["dimensions"]) == ("agree", 64, [4, 4])
    (questions,) = Path("out/accuracy").glob("questions-*")
    assert "private" not in questions.read_text()
    questions.unlink()
    assert deadheat("report out").summary["verdicts"][0]["reason_code"] == "answers_lost"
    assert race(plan, "--rounds 2 --resume").summary["result_gaps"] == [gap]


@pytest.mark.long
def test_the_gate_sees_a_lone_entrants_scores_change_whatever_the_seed(serve):
    race(engines(a=serve(embed_or_rank)) + RERANK, "--rounds 1")
    shutil.move("out", "old")
    race("seed = 7\n" + engines(a=serve(backwards)) + RERANK, "--rounds 1")
    deadheat("compare old out -o gate.json")
    found = strict_json("gate.json")
    assert (found["outcome"], found["accuracy"][0]["reason_code"]) == ("regression", "results_changed")
