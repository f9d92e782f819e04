"""What speculation accepted, from each engine's own words, and what may be concluded from it."""

import numpy as np
import pytest
from msgspec.structs import replace

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.telemetry.server import read_metrics
from deadheat.engines.telemetry.vocabulary import ServerSample
from deadheat.reports.diagnosis.diagnose import diagnose
from deadheat.reports.render.pages import why
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.steps.observations import REQUEST
from deadheat.reports.steps.speculation import speculation
from deadheat.reports.store.readings import Speculation
from tests.doubles.replay import play, steady, summarize
from tests.doubles.server import delta, ending, event

VLLM = [f"vllm:spec_decode_num_{name}_total" for name in ("drafts", "draft_tokens", "accepted_tokens")]
TGI = ["tgi_request_skipped_tokens_count", "tgi_request_skipped_tokens_sum"]
SGLANG = ['sglang:spec_accept_length{dp_rank="0"}', 'sglang:spec_accept_length{dp_rank="1"}']


@pytest.mark.parametrize(
    ("adapter", "names", "before", "after", "expected"),
    [
        ("vllm", VLLM, (10, 30, 30), (50, 150, 90), (1.5, 0.5, 120)),
        ("vllm", VLLM, (0, 0, 0), (40, 120, 0), (0, 0, 120)),
        ("vllm", VLLM, (10, 30, 30), (10, 30, 30), None),
        ("tgi", TGI, (100, 10), (300, 110), (0.5, None, None)),
        ("tgi", TGI, (100, 0), (300, 0), None),
        ("sglang", SGLANG, (0, 0), (2.5, 0), (1.5, None, None)),
        ("sglang", SGLANG, (0, 0), (0, 0), None),
    ],
)
def test_each_engine_s_metrics(adapter, names, before, after, expected):
    texts = ["".join(map("{} {}\n".format, names, values)) for values in (before, after)]
    for metrics in (BUILT_IN[adapter].metrics, BUILT_IN["openai"].metrics):
        samples = [ServerSample(at_ns=at, **read_metrics(text, metrics, "m")) for at, text in enumerate(texts)]
        found = speculation(samples, np.empty(0, REQUEST), (0, 1))
        assert (found and (found.accepted_per_draft, found.accepted_share, found.drafted_tokens)) == expected


def drafting(drafted, accepted):
    timings = event(choices=[], timings={"cache_n": 0, "draft_n": drafted, "draft_n_accepted": accepted})
    return play([(5, delta(content="x")), (10, delta(content="y")), (10, timings + ending(2))])


@pytest.mark.parametrize("synthetic", [True, False])
def test_replies_tell_it_too_and_made_up_text_is_pointed_out(synthetic):
    summary = summarize({"a": [drafting(9, 6), drafting(3, 0), steady(2, 5, 5)]}, synthetic=synthetic)
    assert summary.steps[0].speculation == Speculation(accepted_share=0.5, drafted_tokens=12, accepted_tokens=6)
    assert [check.entrants for check in summary.checks if check.name == "speculation"] == [["a"]] * synthetic
    (section,) = why.readings(workload_curves(summary)[0])
    assert ("made up" in section.description) == synthetic


def rules(accepted=10, winner="plain", plain=None, relaunched=True):
    run = summarize({"guess": [drafting(100, accepted)], "plain": [steady(2, 5, 5)]}, synthetic=False)
    tables = {"guess": {"args": ["-t", "1", "--spec-type", "ngram-simple"]}, "plain": plain or {"args": ["-t", "1"]}}
    run.plan, run.entrants = {"engines": tables}, [replace(each, relaunched=relaunched) for each in run.entrants]
    run.verdicts = [replace(run.verdicts[0], outcome="winner" if winner else "undecided", winner=winner, ratio=0.8)]
    return [(found.entrant, found.rule) for found in diagnose(run) if found.rule != "unsaturated"]


@pytest.mark.parametrize(
    ("race", "rule"),
    [
        ({}, "speculation_costs"),
        ({"accepted": 90}, "speculation_costs"),
        ({"winner": "guess"}, None),
        ({"winner": None}, "drafts_rejected"),
        ({"winner": None, "accepted": 50}, None),
        ({"plain": {"args": ["-t", "2"]}}, "drafts_rejected"),
        ({"plain": {"args": ["-t", "1", "--spec-type", "ngram-mod"]}}, "drafts_rejected"),
        ({"plain": {"args": ["-t", "1"], "image": "newer"}}, "drafts_rejected"),
        ({"relaunched": False}, "drafts_rejected"),
    ],
)
def test_it_is_said_to_cost_more_only_if_it_lost_to_the_same_engine_without_it(race, rule):
    assert rules(**race) == ([("guess", rule)] if rule else [])
