"""What `deadheat tune` tries, where its search ends, and what the race's report makes of it."""

import itertools

import pytest

from deadheat.plan.model import Plan
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.reports.diagnosis import diagnose
from deadheat.reports.render.pages import markdown
from deadheat.reports.render.pages.tuning import findings
from deadheat.reports.store.readings import Finding
from deadheat.reports.store.renaming import with_names
from deadheat.reports.store.run import Run
from deadheat.reports.store.tuning import TriedSettings, Tuning
from deadheat.reports.wording.conclude import conclude
from deadheat.tuning.search import Search
from deadheat.tuning.space import Choice, search_space
from tests.doubles import summaries
from tests.doubles.engine_model import Engine, Job, Model


def space_for(workload, engine=None, reported=None):
    engines = {"llama-cpp": engine or {}}
    plan = Plan.from_dict(
        {"model": "m.gguf", "hardware": {"gpus": []}, "engines": engines, "workloads": {"w": workload}}
    )
    race = PreparedRace(plan, bare=False)
    return search_space(plan.engines["llama-cpp"], race.entrants[0], race, reported or {})


def search(space, score, launches):
    tried = [{}]

    def measure(changes):
        tried.append(changes)
        return score(changes)

    return Search(space, score({}), 0.03, measure).run(lambda: len(tried) < launches), tried


@pytest.mark.parametrize(
    ("workload", "sequences", "tokens"),
    [
        ({"concurrency": 4, "prompt_tokens": 62}, [2], [64]),
        ({"concurrency": 4, "prompt_tokens": 62, "slo": {"ttft_p95_ms": 500}}, [2, 8, 16], [64, 256]),
        ({"concurrency": 64, "prompt_tokens": 4000}, [32], [1024, 4096, 16384]),
    ],
)
def test_limits_are_tried_only_where_the_traffic_reaches_them(workload, sequences, tokens):
    space = space_for(workload)
    assert (space["max_sequences"].others, space["batch_tokens"].others) == (sequences, tokens)
    assert "kv_dtype" not in space, "no task would see what it does to the answers"


def test_a_limit_that_holds_the_traffic_back_is_lifted():
    space = space_for({"concurrency": 4, "prompt_tokens": 62}, {"settings": {"max_sequences": 1}}, {"batch_tokens": 64})
    assert (space["max_sequences"], space["batch_tokens"]) == ((1, [2, 4]), (64, [256]))


def test_a_prefix_cache_is_turned_on_only_if_it_can_hit_and_the_plans_args_are_left_alone():
    shared = space_for({"prompt_tokens": 200, "shared_prefix_tokens": 100}, {"args": ["-b", "64"]})
    assert (shared["prefix_caching"].others, "batch_tokens" in shared) == ([True], False)
    assert space_for({"prompt_tokens": 200})["prefix_caching"].others == [False]


def modelled_tokens_per_s(settings, users=16, prompt=1000, output=16):
    engine, now_s, unsent, free = Engine(Model(**settings)), 0, 8 * users, users
    while unsent or engine.busy:
        for _ in range(min(free, unsent)):
            engine.submit(Job(now_s, prompt, output))
            unsent -= 1
        free = len(engine.iterate(now_s))
        now_s = engine.ticks[-1]
    return 8 * users * output / now_s


@pytest.mark.parametrize(
    ("own", "launches"),
    [({"max_sequences": 1}, 6), ({"batch_tokens": 64}, 6), ({"max_sequences": 2, "batch_tokens": 128}, 9)],
)
def test_a_few_launches_come_near_the_best_that_the_model_engine_can_do(own, launches):
    space = space_for({"concurrency": 16, "prompt_tokens": 1000}, {"settings": own})
    space = {key: space[key] for key in ("max_sequences", "batch_tokens")}
    best, _ = search(space, lambda changes: modelled_tokens_per_s(own | changes), launches)
    every = itertools.product([1, 4, 16, 64], [64, 512, 4096, 16384])
    truth = max(modelled_tokens_per_s({"max_sequences": count, "batch_tokens": size}) for count, size in every)
    assert modelled_tokens_per_s(own) < 0.7 * truth < 0.93 * truth < modelled_tokens_per_s(own | best)


def test_a_direction_that_loses_is_dropped_and_a_change_within_the_margin_is_not_kept():
    space = {"slots": Choice(8, [1, 2, 4, 16]), "kernel": Choice(None, ["a"])}
    best, tried = search(space, lambda c: min(c.get("slots", 8), 8) * (1.02 if "kernel" in c else 1), launches=12)
    assert (best, tried) == ({}, [{}, {"slots": 16}, {"kernel": "a"}, {"slots": 4}])


def test_a_setting_that_matters_only_after_another_is_tried_again_and_nothing_twice():
    space = {"first": Choice(False, [True]), "second": Choice(False, [True])}
    best, tried = search(space, lambda changes: 1 + ("second" in changes) * len(changes), launches=12)
    assert (best, len(tried)) == ({"first": True, "second": True}, 4)


def tuned_race(gain):
    steps = [
        summaries.step(name, round=round, rate=rate * (1 + 0.001 * round))
        for name, rate in {"a": 100 * gain, "a-untuned": 100}.items()
        for round in range(1, 5)
    ]
    race, changes = summaries.summary(steps), {"max_sequences": "8"}
    trials = [
        TriedSettings(changes={}, outcome="measured", tokens_per_hour=1000),
        TriedSettings(changes=changes, outcome="measured", tokens_per_hour=9000),
        TriedSettings(changes={"batch_tokens": "64"}, outcome="failed"),
    ]
    race.entrants[0].tuning = Tuning(changes=changes, before={"max_sequences": "2"}, untuned="a-untuned", trials=trials)
    return conclude(race)


@pytest.mark.parametrize(("gain", "said"), [(1.5, "a serves 50% more"), (0.5, "a-untuned serves 100% more")])
def test_the_report_leads_with_the_races_figure_and_not_the_searchs(gain, said):
    race = tuned_race(gain)
    (finding,) = findings(race)
    assert all(words in finding.text for words in ("max_sequences from 2 to 8", said, "95% interval"))
    assert ("keep the plan's own" in finding.text) == (gain < 1)
    assert markdown.render(race).split("## The answer\n\n")[1].startswith(f"**{markdown.escaped(finding.text)}**")


@pytest.mark.parametrize(("setting", "advised"), [("batch_tokens", []), ("kv_dtype", ["a", "a-untuned"])])
def test_no_advice_is_given_on_a_setting_that_was_searched(monkeypatch, setting, advised):
    def rule(case):
        words = dict.fromkeys(("rule", "workload", "cause", "evidence", "advice"), "")
        return Finding(entrant=case.entrant.id, plan_line=f"settings.{setting} = 1", **words)

    monkeypatch.setattr(diagnose, "_RULES", [rule])
    assert [finding.entrant for finding in diagnose.diagnose(tuned_race(1.5))] == advised


def test_a_renamed_entrant_keeps_its_untuned_rival():
    race = tuned_race(1.5)
    run = Run(
        deadheat="", started_at="", plan={}, salt="", rounds=1, host=race.host, entrants=race.entrants, workloads=[]
    )
    assert with_names(run, {"a": "x", "a-untuned": "y"}, {}, {}).entrants[0].tuning.untuned == "y"
