"""What a run ends with in the terminal, and what a notebook shows of it."""

import base64
import html
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from rich.console import Console

from deadheat.reports import units
from deadheat.reports.render.pages import notebook, results, terminal
from deadheat.reports.render.pages.blocks import Paragraph
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.store.reasons import Reason
from deadheat.reports.wording.conclude import conclude
from tests.doubles import curves, studies
from tests.doubles.summaries import HOSTILE, hostile, in_full, race

PRICED = {name: {"price_per_hour": 2.0} for name in ("vllm", "tgi")}


def ending(run, report="runs/2030-01-02-030405-000000/report.html"):
    console = Console(file=io.StringIO(), width=80)
    console.print(terminal.render_last_lines(run, Path(report)), crop=False)
    lines = console.file.getvalue().strip().splitlines()
    assert len(lines) <= 5
    assert max(map(len, lines)) <= 80
    assert lines[-1].endswith(report)
    return " ".join(" ".join(lines).split())


def pair(ours, theirs, **more):
    return curves.race({"vllm": curves.bracketed(*ours), "tgi": curves.bracketed(*theirs)}, entrants=PRICED, **more)


def price(standing):
    return f"{units.number(standing.cost_per_million_output_tokens.value)} on {standing.entrant}"


def test_a_win_ends_with_the_answer_and_both_prices():
    run = pair([1.5, 1.51, 1.49], [1, 1.01, 0.99])
    said = ending(run)
    assert said.startswith(run.answers[0].headline)
    assert "0.370 on vllm, 0.556 on tgi" in said  # 2 an hour, for 1,500 and 1,000 tokens a second


def test_an_undecided_race_keeps_its_next_step():
    run = pair([1.2, 1.0, 1.1, 1.15], [1, 1.1, 0.95, 1.05])
    (verdict,) = run.verdicts
    assert verdict.reason_code == "within_noise"
    assert f"{verdict.rounds_needed} rounds" in ending(run)


def test_an_invalid_race_keeps_its_reason_and_next_step_and_quotes_no_price():
    run = pair([1.5, 1.51, 1.49], [1, 1.01, 0.99], launched={("vllm", 2): {"version": "2"}, "vllm": {"version": "1"}})
    (verdict,) = run.verdicts
    said, reason = ending(run), Reason(verdict.reason_code, verdict.reason_figures)
    assert verdict.outcome == "invalid"
    assert (str(reason) in said, reason.next_step in said, "0.370" in said) == (True, True, False)


def test_a_race_of_one_that_never_met_its_targets_says_what_to_do():
    assert Reason("never_met").next_step in ending(curves.race({"vllm": curves.never(2)}))


@pytest.mark.parametrize("count", [2, 3, 5])
def test_every_workload_is_named_and_the_first_is_priced(count):
    names = ("chat", "rag", "code", "agent", "long")[:count]
    run = in_full(race(loads=(16, 256), workloads=names))
    said = ending(run)
    assert all(name in said for name in names)
    assert price(run.standings[0]) in said


def test_workloads_and_cautions_that_do_not_fit_are_counted_and_never_cut_short():
    run = in_full(race(loads=(16, 256), workloads=[f"long-prompts-{n}" for n in range(9)]))
    run.answers[0].cautions = [f"Their models differ: {'one has this, ' * 9}.", "So do their prices."]
    said = ending(run)
    assert ("8 workloads" in said, "! Their models differ." in said, "…" in said) == (True, True, False)


def test_a_sweep_ends_with_its_best_setup_and_that_ones_price():
    run = studies.studied(studies.sweep({"a": ["off", "on"]}, lambda swept, _: 1.5 if swept["a"] == "on" else 1))
    said = ending(run)
    assert said.startswith(run.studies[0].sentence)
    assert [price(standing) in said for standing in run.standings] == [False, True]


def test_a_failed_launch_is_not_crowded_out():
    run = pair([1.5, 1.51, 1.49], [1, 1.01, 0.99])
    run.launches[0] = replace(run.launches[0], warnings=["Its cache is small."])
    assert "! vllm ran with a warning" in ending(run)


def test_the_table_keeps_an_entrants_loads_together_and_shows_what_is_targeted():
    run = race(loads=(1, 4))
    run.workloads[0].slo = {"tpot_p99_ms": 50}
    table = results.in_brief(workload_curves(run)[0])
    assert [(row.entrant, row.level) for row in table.rows] == [("vllm", 1), ("vllm", 4), ("tgi", 1), ("tgi", 4)]
    assert "TPOT p99" in [column.title for column in table.columns]


def test_a_notebook_gets_the_card_and_every_answer():
    run = in_full(race(loads=(16, 256), workloads=("chat", "rag")))
    page = notebook.render(run)
    picture = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]+)', page)[1]))
    assert run.answers[0].headline in " ".join(" ".join(picture.itertext()).split())
    assert all(answer.sentence in html.unescape(page) for answer in run.answers)


def test_users_text_stays_text_in_a_notebook():
    def tags(text):
        page = notebook.render(conclude(hostile(text))) + notebook.render_blocks([Paragraph(text)])
        assert text in html.unescape(page)
        return set(re.findall(r"<[/\w]+", page))

    assert tags(HOSTILE) == tags("plain")
