"""examples/race.sbatch on a real Slurm, whose node has two cores and two made-up GPUs."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from deadheat.engines.common.cache import cache_dir
from tests.doubles import nvml, tokenizers
from tests.doubles.command import until

pytestmark = [pytest.mark.runtimes, pytest.mark.xdist_group("slurm")]  # One at a time, as they share the node.
EXAMPLE = Path(__file__).parents[3] / "examples/race.sbatch"


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


def job_fact(job, name):
    return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", job))[1]


@pytest.fixture
def submit(own_caches, double_sif, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    gpus = cache_dir() / "state/vllm-apptainer/gpus"  # Where the engine can write.
    gpus.mkdir(parents=True)
    for name, value in nvml.describe(gpus, nvml.Card("GPU-slurm-0"), nvml.Card("GPU-slurm-1")).items():
        monkeypatch.setenv(name, value)
    Path("model").mkdir()
    Path("model/config.json").write_text('{"torch_dtype": "bfloat16"}')
    tokenizers.by_word(Path("model"))
    Path("benchmarks.toml").write_text(f"""
        model = "./model"
        rounds = 2
        engines.vllm = {{ runtime = "apptainer", image = "{double_sif}", env.HOLD = "{gpus}/2.pids" }}
        workloads.chat = {{ concurrency = 1, seconds = 3, prompt_tokens = 32, output_tokens = 8 }}
    """)
    jobs = []

    def submit(*words):
        jobs.append(slurm("sbatch", "--parsable", "--cpus-per-task=1", "--mem=1G", *words))
        return jobs[-1]

    yield submit
    slurm("scancel", "--quiet", *jobs)


def test_a_race_keeps_to_its_job_saves_itself_and_goes_on_when_queued_again(submit):
    neighbour = submit("--gres=gpu:1", "--wrap=sleep 600")
    until(lambda: job_fact(neighbour, "JobState") == "RUNNING")
    job = submit(EXAMPLE, "--bare")
    out = Path(f"runs/job-{job}")

    def launches():
        return [launch["status"] for launch in json.loads((out / "run.json").read_text())["launches"]]

    until(lambda: sum("listening" in log.read_text() for log in out.glob("logs/*")) == 2, seconds=120)
    slurm("scancel", "--batch", "--signal=USR1", job)  # As before the time limit, which is a minute at the least.
    until(lambda: job_fact(job, "JobState") == "PENDING")
    assert launches() == ["ok", "interrupted"]
    time.sleep(2)  # Slurm refuses a start in the same second as the job's last end.
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait two minutes.
    until(lambda: job_fact(job, "JobState") in ("COMPLETED", "FAILED"), seconds=120)

    assert launches() == ["ok", "superseded", "ok"], Path(f"slurm-{job}.out").read_text()
    assert (job_fact(job, "Restarts"), (out / "report.html").exists()) == ("1", True)
    given = [re.search(r"gpus \[(.*)\].*\nCpus_allowed_list:\s(.*)", log.read_text()) for log in out.glob("logs/*")]
    assert [found.groups() for found in given] == [("1", "1")] * 3


@pytest.mark.parametrize(
    ("gres", "hardware", "refusal"),
    [("none", "", "given no GPU"), ("gpu:1", "hardware.gpus = [0, 1]", "may be someone else's")],
)
def test_a_race_takes_no_gpu_that_its_job_was_not_given(submit, gres, hardware, refusal):
    Path("benchmarks.toml").write_text(Path("benchmarks.toml").read_text() + hardware)
    job = submit(f"--gres={gres}", EXAMPLE)
    until(lambda: job_fact(job, "JobState") in ("COMPLETED", "FAILED"))
    assert job_fact(job, "ExitCode") == "2:0"
    assert refusal in " ".join(Path(f"slurm-{job}.out").read_text().split())
