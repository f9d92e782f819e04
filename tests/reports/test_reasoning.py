"""Entrants that reason when told not to, or for very different lengths, did unequal work."""

import pytest

from tests.doubles.captures import events_of
from tests.doubles.replay import play, summarize
from tests.doubles.server import delta, ending
from tests.reports.findings.test_earned import flagged, judged
from tests.reports.test_checks import failed


def replayed(name, cap=3):
    script = [(10 + 5 * number, event) for number, event in enumerate(events_of(name))]
    return [play(script, index=index, cap=cap) for index in range(8)]


def replies(*pieces):
    script = [*((10 + number, piece) for number, piece in enumerate(pieces)), (200, ending(len(pieces)))]
    return [play(script, index=index, cap=len(pieces)) for index in range(8)]


def thinking_for(tokens):
    return replies(*[delta(reasoning="x")] * tokens, *[delta(content="x")] * (100 - tokens))


@pytest.mark.parametrize(
    ("name", "still_reasons"),
    [
        ("vllm/chat-thinking", True),
        ("vllm/chat-effort-none", False),
        ("llama-cpp/chat-effort-none", True),
        ("llama-cpp/chat-template-off", False),
        ("ollama/chat-template-off", True),
        ("ollama/chat-effort-none", False),
    ],
)
def test_an_engine_that_ignored_the_switch_is_caught(name, still_reasons):
    summary = summarize({"a": replayed(name)}, thinking=False)
    assert ("thinking" in failed(summary), "still_reasoning" in summary.steps[0].flags) == (still_reasons,) * 2


@pytest.mark.parametrize("thinking", [True, None])
def test_reasoning_is_no_fault_unless_it_was_turned_off(thinking):
    summary = summarize({"a": thinking_for(50)}, thinking=thinking)
    assert "still_reasoning" not in summary.steps[0].flags
    assert "thinking" not in {check.name for check in summary.checks}


@pytest.mark.parametrize(("thought", "still_reasons"), [(["\n\n"], False), (["so "] * 20, True)])
def test_tags_in_the_text_are_reasoning_unless_they_are_empty(thought, still_reasons):
    rows = replies(*(delta(content=text) for text in ["<think>", *thought, "</think>", "\n\n", *["word "] * 20]))
    assert ("thinking" in failed(summarize({"a": rows}, thinking=False))) == still_reasons


def test_it_takes_the_win_whoever_leads_unless_both_reasoned():
    reasoned = flagged("still_reasoning")
    assert [judged(reasoned), judged({}, reasoned), judged(reasoned, reasoned)] == [*["still_reasoning"] * 2, "a"]


@pytest.mark.parametrize(
    ("first", "second", "unequal"), [(80, 20, True), (0, 40, True), (60, 45, False), (0, 4, False)]
)
def test_very_different_lengths_of_reasoning_are_unequal_work_in_replies_of_one_length(first, second, unequal):
    checks = failed(summarize({"a": thinking_for(first), "b": thinking_for(second)}))
    assert list(checks) == ["same_work"] * unequal
    assert not unequal or f"a reasoned for {first} tokens each and b for {second}" in checks["same_work"].message


@pytest.mark.parametrize(
    ("workload", "unequal"), [({}, False), ({"thinking": True}, True), ({"slo": {"first_answer_p50_ms": 900}}, True)]
)
def test_plain_text_up_to_the_cap_may_be_reasoning_unless_the_race_is_about_that(workload, unequal):
    summary = summarize({"parser": thinking_for(100), "none": thinking_for(0)}, **workload)
    assert ("same_work" in failed(summary)) == unequal


def test_a_thought_that_the_template_opened_and_the_cap_cut_off_counts_in_a_steps_reasoning():
    def reply(index, *texts):
        script = [(10 + number, delta(content=text)) for number, text in enumerate(texts)]
        return play([*script, (200, ending(len(texts)))], index=index, cap=len(texts))

    closed = reply(0, *["so "] * 9, "</think>", *["word "] * 10)
    alone, both = (summarize({"a": rows}).steps[0] for rows in ([closed], [closed, reply(1, *["so "] * 20)]))
    assert (alone.reasoning_tokens, both.reasoning_tokens) == (10, 30)
