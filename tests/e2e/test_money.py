"""A demand, a currency, hosted prices and a title: from the flags, the plan and Python to the report."""

import html
from pathlib import Path

import pytest

from deadheat import InputError, Plan, compare, merge, open_run
from deadheat.reports.render.pages.markdown import escaped
from deadheat.reports.wording.money import of_money
from tests.doubles.command import deadheat, interrupted_race, race, strict_json
from tests.doubles.folders import finished_run

ACME = {"input": 0.2, "output": 0.6}


@pytest.mark.parametrize("command", ["report old", "run --url http://127.0.0.1:9 --dry-run"])
@pytest.mark.parametrize(
    ("flags", "named"),
    [
        *((f"--demand {bad}", "demand") for bad in ("0", "-1", "nan", "inf", "1,5", "1e300")),
        *((f"--hosted {bad}", "--hosted") for bad in ("acme=0,2/0,6", "acme=1", "1/2", "a=1/2 --hosted a=1/2")),
        ("--hosted acme=-1/2", "acme: the input"),
        ("--hosted acme=1/nan", "acme: the output"),
        ("--hosted acme=1/2/-3", "acme: the cached_input"),
        ("--hosted acme=0/0", "acme"),
        ("--currency 2.49", "currency"),
        ("--title \x1b[2J", "title"),
    ],
)
def test_a_bad_flag_is_refused_by_name(command, flags, named):
    done = deadheat(f"{command} {flags}")
    assert (done.code, named in done.err) == (2, True)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"hosted": {"acme": ACME | {"input": -1}}}, "hosted.acme.input"),
        ({"hosted": {"acme": {"input": 1}}}, "hosted.acme.output"),
        ({"workloads": {"chat": {"peak_requests_per_s": 0}}}, "peak_requests_per_s"),
        ({"currency": ""}, "currency"),
    ],
)
def test_a_bad_key_is_refused_by_name(keys, named):
    with pytest.raises(InputError, match=named):
        Plan.from_dict({"engines": {"vllm": {}}} | keys)


def test_a_finished_run_takes_them_all_and_is_not_changed():
    folder = finished_run("old", {"a": [10, 10], "api": [20, 20]}, prompt=30)
    before = folder.manifest.read_bytes()
    flags = "--demand 50 --currency EUR --hosted acme=1/2/0 --hosted api=3/4 --price-per-gpu-hour 2"
    assert deadheat(f"report old {flags} --title", "<b>Q3</b>").code == 0
    summary = strict_json("old/what-if-summary.json")
    assert (summary["title"], summary["currency"], folder.manifest.read_bytes()) == ("<b>Q3</b>", "EUR", before)
    assert [entrant["price_per_hour"] for entrant in summary["entrants"]] == [2, None]
    assert [found["name"] for found in summary["hosted"]] == ["acme", "api"]
    assert [(bill["entrant"], bool(bill["gpus"])) for bill in summary["bills"]] == [("a", True), ("api", False)]
    assert f"€{summary['bills'][0]['monthly']:,.0f}" in Path("old/what-if-report.html").read_text()
    assert deadheat("report old --hosted api=3/4 --price-per-hour api=2").code == 2


def test_each_sentence_about_money_stands_once_under_the_bill():
    finished_run("old", {"a": [10, 10], "b": [20, 20]}, prompt=30, price_per_hour=2)
    summary = open_run("old", demand=50, hosted={"acme": ACME}).summary
    sentences = list(of_money(summary, summary.workloads[0], ["a", "b"]))
    assert len(sentences) >= 3
    for name in ("page.html", "page.md"):
        done = deadheat(f"report old --demand 50 --hosted acme=0.2/0.6 -o {name}")
    page, markdown = html.unescape(Path("page.html").read_text()), Path("page.md").read_text()
    for said in sentences:
        assert [part.count(said) for part in page.split('id="bill"')] == [0, 1]
        assert [part.count(escaped(said)) for part in markdown.split("# The bill")] == [0, 1]
        assert " ".join(done.out.split()).count(said) == 1


def test_they_never_make_runs_incomparable():
    for name, currency, gap_ms in (("old", "USD", 10), ("new", "EUR", 20)):
        folder = finished_run(name, {"a": [gap_ms] * 3}, price_per_hour=2)
        run = folder.read()
        run.currency = currency
        folder.write(run)
    assert compare("old", open_run("new", demand=5, title="New", hosted={"a": ACME})).outcome == "regression"
    merged = merge("old", "new", demand=5, hosted={"acme": ACME})
    assert (merged.currency, [bill.monthly for bill in merged.bills]) == ("USD", [1460, None])
    assert (merged.verdicts[0].winner, len(merged.hosted)) == ("a@old", 1)
    hosted = merge("old", "new", hosted={"a@new": ACME})
    assert ([entrant.is_hosted for entrant in hosted.entrants], hosted.hosted_prices) == ([False, True], {})


def test_a_resume_changes_those_that_it_gives_and_keeps_the_rest(serve):
    plan = f"""
    title = "First"
    currency = "USD"
    rounds = 2
    [hardware]
    price_per_gpu_hour = 2
    [engines.api]
    url = "{serve().url}"
    [workloads.chat]
    concurrency = 2
    requests = 4
    prompt_tokens = 32
    output_tokens = 4
    [hosted.api]
    input = 1
    output = 2
    """
    assert interrupted_race(plan, lambda text: "ound 2" in text)["steps"]
    done = race(plan.replace('currency = "USD"', ""), "--resume --title Second --demand 3 --hosted api=0/5")
    assert done.code == 0, done.err
    assert (done.summary["title"], done.summary["currency"]) == ("Second", "USD")
    assert done.summary["bills"][0]["monthly"] == pytest.approx(3 * 730 * 3600 * 4 * 5 / 1e6)
