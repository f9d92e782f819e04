"""The accuracy pass, from the plan to the report."""

from pathlib import Path

import pytest

from tests.doubles.command import deadheat, race, strict_json
from tests.doubles.reader import Reader

WORKLOAD = "[workloads.chat]\nconcurrency = 2\nrequests = 4\nprompt_tokens = 32\noutput_tokens = 8\n"


def plan(servers, accuracy, rounds=1):
    engines = "".join(f'[engines.{name}]\nurl = "{server.url}"\n' for name, server in servers.items())
    return f"rounds = {rounds}\n{engines}{WORKLOAD}{accuracy}"


def asked(server):
    return [exchange for exchange in server.posts if "Question:" in exchange.prompt]


def test_faults_are_found_shown_and_regraded_from_the_folder(serve):
    servers = {"rash": serve(Reader(wrong_share=0.5, context=400, cuts=True)), "true": serve(Reader(context=400))}
    outcome = race(plan(servers, "[accuracy.truncation]\nmax_context = 400\n[accuracy.grounding]\nquestions = 60"))
    summary = outcome.summary
    assert (outcome.code, summary["verdicts"][0]["reason_code"]) in [(4, "less_accurate"), (0, "one_round")]
    rash, true = summary["accuracy"]
    assert (true["score"], true["by_round"], true["questions"]) == (1, {"1": 1}, 60)
    assert [*true["grounding"].values()] == [1, 0, 1, 0]
    assert rash["score"] == pytest.approx(0.5, abs=0.2)
    assert rash["grounding"]["invented"] == pytest.approx(1 - rash["grounding"]["supported"])
    (gap,) = summary["accuracy_gaps"]
    assert (gap["worse"], gap["agreement"]["identical"]) == ("rash", pytest.approx(rash["score"]))
    found = [(t["outcome"], t["whole_up_to"], t["from_tokens"], t["kept_tokens"]) for t in summary["truncation"]]
    assert found == [("cuts", 312, 450, 400), ("refuses", 312, 450, None)]
    assert {exchange.body["temperature"] for exchange in asked(servers["true"])} == {0}
    assert servers["true"].peak > 2

    html = Path("out/report.html").read_text()
    assert deadheat("report out -o r.md").code == deadheat("report out -o r.json").code == 0
    assert strict_json("r.json") == summary
    for page in (html, Path("r.md").read_text(), " ".join(outcome.out.split())):
        assert "rash silently cuts prompts" in page
        assert "beyond the 5-point margin" in page

    (questions := next(Path("out/accuracy").glob("questions-*"))).write_text("")
    assert f"{questions.name} is damaged" in deadheat("report out").failed_checks()["intact_files"]


def test_a_server_that_fails_every_question_scores_nothing(serve):
    async def failing(exchange):
        await (exchange.reply(500, {"error": "no"}) if "Question:" in exchange.prompt else Reader()(exchange))

    summary = race(plan({"a": serve(failing), "b": serve(Reader())}, "[accuracy.grounding]\nquestions = 18")).summary
    assert [(s["score"], s["questions"], s["failed"]) for s in summary["accuracy"]] == [(0, 18, 18), (1, 18, 0)]
    (gap,) = summary["accuracy_gaps"]
    assert (gap["outcome"], gap["worse"], gap["agreement"]) == ("worse", "a", None)


def test_bare_asks_nothing(serve):
    server = serve(Reader())
    outcome = race(plan({"a": server}, "[accuracy.grounding]"), "--bare")
    assert (outcome.code, outcome.summary["accuracy"], asked(server)) == (0, [], [])


def test_resume_asks_only_what_is_left_and_refuses_other_questions(serve):
    server = serve(Reader())
    Path("own.csv").write_text("question,answer\nQuestion: <b>?,unknown\n")
    tasks = plan({"a": server}, '[accuracy.grounding]\nquestions = 6\n[accuracy.own]\nfile = "own.csv"')
    assert race(tasks).code == 0
    manifest = Path("out/run.json")
    manifest.write_text(manifest.read_text().replace('"ok"', '"interrupted"').replace('"own": {\n     "q', '"x": {"q'))
    outcome = race(tasks, "--resume")
    assert [(found["task"], found["score"]) for found in outcome.summary["accuracy"]] == [("grounding", 1), ("own", 1)]
    assert len(asked(server)) == 6 + 2
    Path("own.csv").write_text("question,answer\nQuestion: <b>?,known\n")
    assert "an accuracy task's questions changed" in race(tasks, "--resume").err


def test_the_dry_run_lists_each_task(serve):
    outcome = race(plan({"a": serve()}, "[accuracy.grounding]\n[accuracy.truncation]"), "--dry-run")
    assert "Accuracy grounding: 200 questions" in outcome.out
    assert "Accuracy truncation: A fact" in outcome.out


@pytest.mark.parametrize(
    ("accuracy", "said"),
    [
        ("[accuracy.maths]", "needs a `file`"),
        ('[accuracy.maths]\nfile = "absent.jsonl"', "Could not read"),
        ("[accuracy.grounding]\nquestion = 5", "Did you mean questions?"),
        ("[accuracy.grounding]\nmargin = 5", "should be less than 1"),
        ("[accuracy.truncation]\nquestions = 5", "would have no effect"),
        ("[accuracy.grounding]\n[settings]\nmax_context = 128", "Raise `max_context`"),
    ],
)
def test_a_bad_task_stops_the_run_before_any_request(serve, accuracy, said):
    server = serve()
    outcome = race(plan({"a": server}, accuracy))
    assert (outcome.code, server.posts) == (2, [])
    assert said in " ".join(outcome.err.split())
