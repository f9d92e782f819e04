import math

import pytest
from msgspec.structs import replace
from scipy import stats

from loadgen.errors import InputError
from reports.comparison import compare
from reports.findings.conclude import conclude
from reports.pages.comparison import render
from tests.doubles.replay import steady, summarize

TEMPLATE = summarize({"a": [steady(10, 100, 10, index=index) for index in range(10)]})
USUAL = [100, 101, 99, 100]


def run_of(throughputs, version="1.0", step=None, status="ok", **workload):
    (launch,), (entrant,), (base,) = TEMPLATE.launches, TEMPLATE.entrants, TEMPLATE.steps
    rounds = list(enumerate(throughputs, 1))
    return conclude(
        replace(
            TEMPLATE,
            entrants=[replace(entrant, version=version)],
            workloads=[replace(TEMPLATE.workloads[0], **workload)],
            launches=[replace(launch, round=round, status=status) for round, _ in rounds],
            steps=[
                replace(
                    base, id=str(round), round=round, tokens_per_hour=value, tokens_per_gpu_hour=value, **step or {}
                )
                for round, value in rounds
            ],
            **{name: [] for name in ("capacities", "peaks", "standings", "verdicts", "answers")},
        )
    )


@pytest.mark.parametrize(
    ("new", "outcome"),
    [
        ([90, 91, 89, 90], "regression"),
        ([98, 98.1, 97.9, 98], "worse"),
        ([60, 120, 70, 110], "no_change"),
        ([110, 111, 109], "better"),
        ([50], "unknown"),
    ],
)
def test_a_regression_is_beyond_both_noise_and_the_margin(new, outcome):
    comparison = compare(run_of(USUAL), run_of(new))
    assert (comparison.primary[0].outcome, comparison.regressed) == (outcome, outcome == "regression")


def test_the_interval_is_welchs():
    new = [90, 95, 84]
    logs = [[math.log(value) for value in values] for values in (new, USUAL)]
    expected = stats.ttest_ind(*logs, equal_var=False).confidence_interval()
    assert compare(run_of(USUAL), run_of(new)).primary[0].interval == pytest.approx([math.exp(end) for end in expected])


def test_an_engine_that_no_longer_starts_has_regressed():
    assert compare(run_of(USUAL), run_of(USUAL, status="failed")).regressed


@pytest.mark.parametrize("step", [{"flags": ["client_limited"]}, {"output_tokens": 500}])
def test_a_loss_that_may_not_be_the_engines_is_not_judged(step):
    comparison = compare(run_of(USUAL), run_of([50, 51, 50], step=step))
    assert comparison.primary[0].outcome == "unknown"
    assert "could not be judged" in render(comparison)


def test_a_version_that_cuts_prompts_is_not_called_better():
    whole, cut = ({"prompt_tokens": counted, "prompt_tokens_sent": 4000} for counted in (4000, 1000))
    (shift,) = compare(run_of(USUAL, step=whole), run_of([150, 151, 149], step=cut)).primary
    assert shift.outcome == "unknown"
    assert "100% and 25% of the prompt tokens" in shift.reason


def test_what_changed_and_what_else_moved_are_listed():
    slower = {"ttft_ms": replace(TEMPLATE.steps[0].ttft_ms, p50=150)}
    markdown = render(compare(run_of(USUAL), run_of([90, 91, 89], version="<b>2.0", step=slower)))
    assert markdown.startswith("# Regression")
    assert r"| a: version | 1.0 | \<b\>2.0 |" in markdown
    assert "ttft_ms.p50 at concurrency 1 | 100 | 150 |" in markdown


@pytest.mark.parametrize(
    "other", [{"name": "rag"}, {"traffic": {"prompt_tokens": 9}}, {"digest": "x"}, {"api": "completions"}]
)
def test_runs_of_different_workloads_are_refused(other):
    with pytest.raises(InputError, match="different workloads"):
        compare(run_of(USUAL), run_of(USUAL, **other))


def test_a_launch_that_failed_before_too_is_no_regression():
    flaky = run_of(USUAL)
    flaky.launches.append(replace(flaky.launches[0], round=5, status="failed"))
    assert not compare(flaky, flaky).regressed
