"""The static site."""

import gzip
import html
import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workers.recording import write_recording
from deadheat.reports.accuracy.sheets import Question, save_questions
from deadheat.reports.render.site.places import Places
from deadheat.reports.store.run import AnswerSheet, Task
from tests.doubles.command import deadheat, strict_json
from tests.doubles.engine_model import Model
from tests.doubles.folders import finished_run
from tests.doubles.model_recording import Shape, record_race, slower
from tests.doubles.replay import refused, steady
from tests.doubles.summaries import HOSTILE

TEXT = ["zzprompt", "zzreply", "zzecho", "zztool", "zzlog", "zzopinion", "zzquote"]
PLACES = ["zzbox", "zzteam", "zzuser", "zzspaced", "zzfile", "zzregistry", "zzother", "10.9.8.7", "zzuuid"]


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planted_run():
    host = "zzbox.acme:8000"
    folder = finished_run("run", {host: [10], "b": [12]}, model="/home/zzuser/my zzspaced/m.gguf")
    run = folder.read()
    run.plan = {
        "model": run.entrants[0].model,
        "engines": {host: {"url": "http://zzbox.acme:8000/zzteam/v1"}, "b": {"env": {"MASTER_ADDR": "zznode"}}},
        "workloads": {"chat": {"file": "/data/zzfile.jsonl", "tools": [{"description": "zztool"}]}},
    }
    run.host.gpus = [{"name": "H100", "uuid": "GPU-zzuuid"}]
    run.workloads[0].description = "2 prompts from zzfile.jsonl"
    run.tasks = [Task(name="quiz", kind="graded", description="", margin=0.02)]
    run.tasks.append(Task(name="long", kind="truncation", description="", margin=0.02))
    questions = save_questions(
        folder, [Question(id=str(n), prompt="zzprompt", grader="exact", answers=["a"], prompt_tokens=n) for n in (1, 2)]
    )
    for number, (launch, step) in enumerate(zip(run.launches, run.steps, strict=True)):
        rows = [steady(10, 10, 10), refused(index=1)]
        rows[0].text, rows[1].message = f"zzreply {number}", "zzbox.acme (10.9.8.7) refused zzecho"
        for name in (step.recording, f"zzbox-{number}.parquet"):
            write_recording(folder.file(name), rows, 0, tokenizer=Tokenizer(), redact=str, keep_text=True)
        launch.answer_sheets = dict.fromkeys(("quiz", "long"), AnswerSheet(questions=questions, recording=name))
        launch.id = step.launch = step.id = f"00{number}-zzbox-acme-8000"
        launch.log, launch.error, launch.image = "logs/zzbox.log", "It died: zzlog", "zzregistry.acme:5000/vllm:1"
        launch.command = f"docker run -v /home/zzuser/.cache:/hub -e MASTER_ADDR=zznode {launch.image}"
        launch.warnings = ["No second opinion on chat: our own request failed (zzopinion).", "Ask zzother.internal."]
        launch.quotes = ["zzquote"]
    folder.write(run)


def found_on_site(words):
    files = [path for path in Path("site").rglob("*") if path.is_file()]
    contents = [str(pq.read_table(f).to_pydict()) if f.suffix == ".parquet" else f.read_text() for f in files]
    everything = " ".join([*map(str, files), *contents])
    return [word for word in words if word in everything]


def test_text_and_places_are_left_out_unless_asked_for():
    planted_run()
    both = "--with-text --with-addresses"
    for flags, shown in [(both, TEXT + PLACES), ("--with-text", TEXT), ("--with-addresses", PLACES), ("", [])]:
        assert deadheat(f"publish run --site site {flags}").code == 0
        if flags == "--with-addresses":
            shown = [place for place in PLACES if place != "10.9.8.7"]  # Only a server's message has it.
        assert found_on_site([*TEXT, *PLACES, "zznode"]) == shown, "a value of `env` is never published"
    (requests,) = Path("site").glob("runs/*/requests.parquet")
    entrants = [entrant["id"] for entrant in strict_json(requests.with_name("summary.json"))["entrants"]]
    assert pq.read_table(requests)["entrant"].unique().to_pylist() == entrants == ["server-1:8000", "b"]


def test_the_card_the_title_and_the_preview_withhold_what_the_page_does():
    planted_run()
    for flags, name in [("--with-addresses", "zzbox.acme:8000"), ("", "server-1:8000")]:
        deadheat(f"publish run --site site {flags}")
        (folder,), (entry,) = Path("site/runs").iterdir(), strict_json("site/site.json")["runs"]
        tags, of_index = preview(folder / "report.html"), preview(Path("site/index.html"))
        shown = [tags["title"], tags["description"], of_index["description"], entry["listing"]["headline"]]
        assert [text for text in [*shown, (folder / "card.svg").read_text()] if name not in text] == []
        assert entry["listing"]["headline"] in tags["description"]
    assert found_on_site([*TEXT, *PLACES]) == []


def preview(page):
    tags = re.findall(r'<meta property="og:(\w+)"[^>]* content="([^"]*)">', page.read_text())
    return {name: html.unescape(content) for name, content in tags}


def bytes_in(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def added_by(run, flags=""):
    finished_run("first", {"vllm": [10]}, day=9)
    deadheat("publish first --site site")
    before = bytes_in("site")
    assert deadheat(f"publish {run} --site site {flags}").code == 0
    return bytes_in("site") - before


def test_the_sample_adds_under_a_megabyte_with_all_its_data():
    assert added_by(Path(__file__).parents[3] / "examples/vllm-vs-tgi-cpu") < 1_000_000
    assert len(list(Path("site").glob("runs/*/requests.parquet"))) == 2


@pytest.mark.long
def test_a_race_of_gpus_adds_under_a_megabyte():
    shape = Shape(Lengths.between(256, 768), Lengths.between(128, 384), (1, 16, 128, 512, 768), seconds=20)
    gpu = Model(decode_s=0.00002, prefill_s=0.00001, max_sequences=1024, batch_tokens=8192)
    record_race(Path("large"), {"a": gpu, "b": slower(gpu, 1.2)}, {"chat": shape}, slo={"ttft_p95_ms": 500}, rounds=4)
    assert added_by("large") < 1_000_000
    assert strict_json("site/site.json")["runs"][1]["too_large"] == ["requests.parquet"]


def test_data_that_does_not_fit_is_published_once_asked_for(monkeypatch):
    monkeypatch.setattr("deadheat.reports.render.site.size._MOST_BYTES", 1000)
    finished_run("a", {"vllm": [10]})
    whole, summaries = {"requests.parquet", "summary.json"}, set()
    for flags, data in [("", {"summary.json.gz"}), ("--with-all-data", whole), ("", whole)]:
        deadheat(f"publish a --site site {flags}")
        (entry,) = strict_json("site/site.json")["runs"]
        files = {path.name: path.read_bytes() for path in Path("site/runs", entry["id"]).iterdir()}
        assert {*files} - {"report.html"} == {*entry["files"]} == {"card.svg", "report.md", "steps.csv", *data}
        assert {*entry["too_large"]} == whole - data
        summaries.add(files.get("summary.json") or gzip.decompress(files["summary.json.gz"]))
    assert len(summaries) == 1


def test_adding_to_an_earlier_releases_site_leaves_its_pages_and_its_plotly():
    old = {"id": "old", "title": "Old", "started_at": "2025-01-01T00:00:00+00:00", "status": "complete", "about": []}
    old |= {"answers": {"chat": "zzanswer"}, "warnings": 1, "files": [], "points": []}
    Path("site/runs/old").mkdir(parents=True)
    Path("site/site.json").write_text(json.dumps({"deadheat_site": 1, "runs": [old]}))
    kept = [Path("site/runs/old/report.html"), Path("site/plotly-0123456789.min.js")]
    for path in kept:
        path.write_text("old")
    finished_run("a", {"vllm": [10]})
    assert deadheat("publish a --site site").code == 0
    assert [path.read_text() for path in kept] == ["old", "old"]
    assert all(text in Path("site/index.html").read_text() for text in ("runs/old/report.html", "zzanswer"))


@pytest.mark.parametrize(
    "text",
    ["a rate of 2.5/s", "Qwen/Qwen2.5-7B", "POST /v1/chat/completions", "ghcr.io/org/tgi:3.3.7", "vllm==1.9.0.1"],
)
def test_what_is_no_place_stays(text):
    assert Places(finished_run("run", {"a": [10]}).read()).hide(text) == text


@pytest.mark.parametrize("host", ["gpu", "chat", "complete"])
def test_a_host_that_is_named_with_one_of_our_own_words_changes_no_figure(host):
    folder = finished_run("run", {"a": [10, 10], "b": [20, 20]})
    run = folder.read()
    run.plan = {"engines": {"a": {"url": f"http://{host}:8000/v1"}}}
    folder.write(run)
    assert deadheat("publish run --site site").code == 0
    (published,) = (strict_json(path) for path in Path("site").rglob("summary.json"))
    assert [(each["metric"], each["winner"]) for each in published["verdicts"]] == [("tokens_per_gpu_hour", "a")]
    assert published["plan"]["engines"]["a"]["url"] == "http://server-1"


def test_publishing_again_adds_and_the_same_run_is_one_entry():
    finished_run("a", {"vllm": [10]})
    finished_run("b", {"vllm": [10]}, day=2)
    shutil.copytree("b", "copy")
    deadheat("publish a b --site site")
    shutil.rmtree("a")
    deadheat("publish copy b --site site")
    assert [run["started_at"][:10] for run in strict_json("site/site.json")["runs"]] == ["2026-01-01", "2026-01-02"]
    assert len(list(Path("site/runs").iterdir())) == 2


@pytest.mark.parametrize("name", ["index.html", "site.json"])
def test_another_folder_is_not_clobbered(name):
    finished_run("a", {"vllm": [10]})
    Path("site").mkdir()
    Path("site", name).write_text("{}")
    outcome = deadheat("publish a --site site")
    assert outcome.code == 2
    assert "not a deadheat site" in outcome.err
    assert [path.read_text() for path in Path("site").iterdir()] == ["{}"]


def test_a_damaged_run_publishes_nothing():
    finished_run("a", {"vllm": [10]})
    finished_run("b", {"vllm": [10]}, day=2).file("vllm-r1.parquet").unlink()
    assert deadheat("publish a b --site site").code == 2
    assert not Path("site").exists()


@pytest.mark.long
def test_from_disk_the_history_joins_only_like_with_like(browser):
    changes = [{"version": "0.10"}, {"version": "0.9"}, {"gpu": "A100"}, {"workload": {"digest": "x"}}]
    changes.append({"version": f"2 {HOSTILE}", "gpu": None, "model": HOSTILE})
    for day, change in enumerate(changes, 1):
        finished_run(str(day), {"vllm": [10 * day]}, day=day, **change)
    assert deadheat("publish 1 2 3 4 5 --site site").code == 0

    page, errors, requests = browser.new_page(offline=True, viewport={"width": 360, "height": 740}), [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(index := Path("site/index.html").absolute().as_uri())
    page.wait_for_selector(".chart .point")
    traces = page.locator(".chart").evaluate("chart => chart.data.map(trace => [trace.mode, trace.y.map(Math.round)])")
    lines = [[360_000, 720_000], [240_000], [180_000]]
    assert traces == [*(["lines+markers", line] for line in lines), ["markers", [144_000]]]
    assert page.locator(".xtick").all_text_contents() == ["0.9", "0.10", "1.0", f"2 {HOSTILE}"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    links = page.locator("main a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert len(links) == 35
    assert all(Path("site", link).is_file() for link in links)
    (plotly,) = Path("site").absolute().glob("*.js")
    assert (errors, requests) == ([], [index, plotly.as_uri()])
