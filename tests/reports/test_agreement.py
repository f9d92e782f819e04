"""When two entrants' vectors or scores agree, and when a difference is one that the plan asked for."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from deadheat.reports.accuracy.agreement import find_result_gaps
from deadheat.reports.accuracy.agreement_checks import agreement_checks
from deadheat.reports.accuracy.sheets import Reply
from deadheat.reports.store.run import Entrant, Workload
from deadheat.reports.verdict.faults import SPOILING_CHECKS

LOGITS = np.array([8.5, -8.2, -11.1])
VECTORS = np.array([[1.0, 0, 0], [0, 1, 0]])
TILTED = np.array([[1.0, 0, 0], [0, 0.96, 0.28]])


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def gap_between(first, second, models=("org/model", "/models/converted.gguf"), swept=None):
    entrants = [
        Entrant(id=name, adapter="any", runtime="process", model=model, swept=swept or {})
        for name, model in zip("ab", models, strict=True)
    ]
    workload = Workload(name="w", api="rerank" if np.ndim(first) == 1 else "embeddings", description="")
    replies = [Reply(None, "timeout") if own is None else Reply(json.dumps(own.tolist())) for own in (first, second)]
    sheets = {name: {1: [(None, reply)]} for name, reply in zip("ab", replies, strict=True)}
    (gap,) = find_result_gaps(SimpleNamespace(entrants=entrants, launches=[]), workload, sheets, [("a", "b")])
    (check,) = agreement_checks("w", [gap])
    assert check.passed == (gap.outcome == "agree")
    assert (not check.passed and check.name in SPOILING_CHECKS) == (gap.outcome == "disagree")
    return gap


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (LOGITS, LOGITS + 0.1, "agree"),
        (LOGITS, sigmoid(LOGITS), "agree"),
        (LOGITS, sigmoid(LOGITS).astype(np.float16), "agree"),
        (sigmoid(LOGITS), sigmoid(LOGITS + 0.1), "agree"),
        (np.array([-3.0, -3.05]), np.array([-3.05, -3.0]), "agree"),
        (np.array([-3.0, -3.4]), np.array([-3.4, -3.0]), "disagree"),
        (LOGITS, np.array([-0.2, -4.2, -9.0]), "disagree"),
        (sigmoid(np.array([-11.0, -12])), sigmoid(np.array([-8.0, -9])), "disagree"),
        (VECTORS, VECTORS + 0.001, "agree"),
        (VECTORS, 3 * VECTORS, "other_scale"),
        (VECTORS, TILTED, "disagree"),
        (VECTORS, 0 * VECTORS, "disagree"),
        (VECTORS, None, "unknown"),
        (VECTORS, np.full((2, 3), None), "disagree"),
    ],
)
def test_one_model_must_give_the_same_results(first, second, outcome):
    assert gap_between(first, second).outcome == outcome


@pytest.mark.parametrize(
    ("first", "second", "same_order", "clear_swaps"),
    [
        ([5, 9, 11], sigmoid(np.array([11, 9, 5])), 0, 3),
        ([-14, -20, -15], sigmoid(np.array([-20, -14, -15])), 0, 3),
        ([-14, -20, -15], [0, 0, 0], 0, 3),
        ([0.9, 0.1, 0.5], [0.5, 0.5, 0.5], 0, 3),
        ([0.4, 0.2, 0.3], [0.5, 0.5, 0.5], 0, 3),
        ([9, 11, 13], [0, 0, 0], 0, 3),
        ([5, 9, 11], sigmoid(np.array([5, 9, 11])).astype(np.float16), 1, 0),
        ([-3, -20, -25], sigmoid(np.array([-3, -20, -25])).astype(np.float16), 1, 0),
        ([5, 18, 25], sigmoid(np.array([5, 18, 25])).astype(np.float32), 1, 0),
        ([5, 7, 9], [0.9921875, 1, 1], 1, 0),  # in bfloat16
        ([5, 9, 11], sigmoid(np.array([5, 30, 30])).astype(np.float32), 2 / 3, 1),
        ([9, 11, 13], [1, 1, 1], None, 0),
    ],
)
def test_only_a_saturated_sigmoid_may_tie_what_the_other_tells_apart(first, second, same_order, clear_swaps):
    for pair in ((first, second), (second, first)):
        gap = gap_between(*(np.array(scores, dtype=float) for scores in pair))
        assert (gap.scores.same_order, gap.scores.clear_swaps) == pytest.approx((same_order, clear_swaps))
        assert gap.outcome == ("disagree" if clear_swaps else "agree")


@pytest.mark.parametrize(
    "models", [("org/MiniLM", "/models/MiniLM"), ("/m/MiniLM.gguf", "hf.co/other/MiniLM-Embedding-GGUF")]
)
def test_a_copy_on_disk_is_not_taken_for_another_model(models):
    assert gap_between(VECTORS, TILTED, models).outcome == "disagree"


def test_the_few_requests_that_did_not_fail_show_no_agreement():
    entrants = [Entrant(id=name, adapter="any", runtime="process") for name in "ab"]
    sound, failed = (None, Reply(json.dumps(VECTORS.tolist()))), (None, Reply(None, "timeout"))
    sheets = {"a": {1: [sound] * 8}, "b": {1: [sound, *[failed] * 7]}}
    workload = Workload(name="w", api="embeddings", description="")
    (gap,) = find_result_gaps(SimpleNamespace(entrants=entrants, launches=[]), workload, sheets, [("a", "b")])
    assert gap.outcome == "unknown"


def test_the_figures():
    vectors = gap_between(VECTORS, 2 * TILTED).vectors
    assert (vectors.least_cosine, vectors.mean_cosine, vectors.norm_ratio) == pytest.approx((0.96, 0.98, 2))
    scores = gap_between(LOGITS, LOGITS[[0, 2, 1]]).scores
    assert (scores.largest_gap, scores.same_order, scores.clear_swaps) == pytest.approx((2.9, 2 / 3, 1))


@pytest.mark.parametrize(
    ("second", "setup", "outcome"),
    [
        (TILTED, {"models": ("org/small", "org/large")}, "other_models"),
        (TILTED, {"swept": {"model": "any"}}, "other_models"),
        (TILTED, {"models": ("org/model", "served-as")}, "disagree"),
        (TILTED, {"models": ("org/model", "/models/model-Q4_K_M.gguf")}, "other_precision"),
        (VECTORS[::-1], {"models": ("org/model", "/models/model-Q4_K_M.gguf")}, "disagree"),
        (TILTED, {"models": ("m-f32.gguf", "m-Q4_0.gguf")}, "other_precision"),
        (TILTED, {"models": ("org/m", "other/m-GPTQ-Int4")}, "other_precision"),
        (TILTED, {"models": ("m-f32.gguf", "m.BF16.gguf")}, "disagree"),
        (VECTORS[::-1], {"models": ("m-f32.gguf", "m-Q4_0.gguf")}, "disagree"),
        (VECTORS[::-1], {"models": ("m-f32.gguf", "m-IQ4_XS.gguf"), "swept": {"model": "any"}}, "disagree"),
        (VECTORS[::-1], {"models": ("org/m-GGUF:F16", "org/m-GGUF:Q4_K_M")}, "disagree"),
        (VECTORS[::-1], {"models": ("m-f32.gguf", "n-Q4_0.gguf")}, "other_models"),
        (VECTORS[::-1], {"models": ("/base/m.gguf", "/tuned/m.gguf")}, "other_models"),
        (VECTORS[:, :2], {"models": ("m-f32.gguf", "m-Q4_0.gguf")}, "disagree"),
        (VECTORS[:, :2], {}, "other_models"),
        (VECTORS[:, :2], {"models": ("org/model", "org/model")}, "disagree"),
    ],
)
def test_other_models_and_precisions_are_named_and_no_fault(second, setup, outcome):
    assert gap_between(VECTORS, second, **setup).outcome == outcome
