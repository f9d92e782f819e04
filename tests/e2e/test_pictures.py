"""Races with pictures, against servers that make a known number of tokens of each."""

from pathlib import Path

import pytest

from deadheat.loadgen.common.pictures import picture_urls
from deadheat.loadgen.workers.recording import read_recording
from tests.doubles.command import deadheat, race

IMAGES = "images = { count = 2, width = 64, height = 48 }\n"


def seeing(tokens, text_tokens=40):
    def on_post(exchange):
        return exchange.stream(prompt=text_tokens + tokens * len(picture_urls(exchange.body["messages"])), cached=30)

    return on_post


def plan(servers, keys=IMAGES, rounds=1):
    engines = "".join(f'[engines.e{number}]\nurl = "{server.url}"\n' for number, server in enumerate(servers))
    workload = "prompt_tokens = 32\noutput_tokens = 4\nconcurrency = 1\nrequests = 3\n"
    return f"rounds = {rounds}\n{engines}[workloads.w]\n{workload}{keys}"


@pytest.mark.long
def test_entrants_get_the_same_new_pictures_and_nothing_is_estimated_from_them(serve):
    servers = [serve(seeing(100)), serve(seeing(102))]
    outcome = race(plan(servers, rounds=2), "--hosted acme=1/2")
    assert not {"same_traffic", "same_work", "prompt", "cache", "picture_tokens"} & outcome.failed_checks().keys()
    sent = [[url for post in server.posts for url in picture_urls(post.body["messages"])] for server in servers]
    assert all(len(set(own)) == len(own) for own in sent)
    assert len(set(sent[0]) & set(sent[1])) >= 2 * 3 * 2
    summary = outcome.summary
    assert {count for launch in summary["launches"] for count in launch["picture_tokens"].values()} == {200, 204}
    assert [doubt["code"] for doubt in summary["timing_doubts"]] == ["pictures"] * 2
    assert [(bill["reason_code"], bill["tokens"]) for bill in summary["hosted"]] == [("pictures", None)]
    assert deadheat("predict out --concurrency 4").code == 2


def test_a_long_prompt_does_not_hide_unequal_tiling(serve):
    outcome = race(plan([serve(seeing(64, 4000)), serve(seeing(128, 4000))]))
    assert "same_work" in outcome.failed_checks()
    assert [verdict["reason_code"] for verdict in outcome.summary["verdicts"]] == ["unequal_work"]


def test_a_server_that_does_not_see_pictures_is_not_raced(serve):
    outcome = race(plan([serve(seeing(0))]))
    assert outcome.code
    assert "counted no tokens" in outcome.out + outcome.err
    assert not list(Path("out").rglob("*.parquet"))


def test_a_server_that_gives_no_counts_fails_a_check(serve):
    outcome = race(plan([serve(lambda exchange: exchange.stream(counts=False))]), "--bare")
    assert "picture_tokens" in outcome.failed_checks()


@pytest.mark.parametrize("flags", ["", "--bare"])
def test_no_picture_is_saved_or_shown(serve, flags):
    def quoting(exchange):
        urls = picture_urls(exchange.body["messages"])
        return exchange.reply(400, {"error": f"cannot read {urls[0]}"}) if urls else exchange.stream()

    outcome = race(plan([serve(quoting)]), flags)
    kept = [outcome.out, outcome.err, Path("out/run.json").read_text()]
    kept += [str(read_recording(path).to_pylist()) for path in Path("out").rglob("*.parquet")]
    assert "cannot read [picture]" in "".join(kept)
    assert "iVBOR" not in "".join(kept)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("images = { count = 33 }", "count"),
        ("images = { width = 5000 }", "width"),
        ("images = { count = 2, width = 4096, height = 4096 }", "pixels"),
        ("images = { count = 8 }\nturns = 5", "turns"),
        ('images = {}\napi = "completions"', "chat"),
    ],
)
def test_limits_are_refused_before_anything_is_sent(serve, keys, named):
    server = serve()
    outcome = race(plan([server], keys))
    assert (outcome.code, server.posts) == (2, [])
    assert named in outcome.err
