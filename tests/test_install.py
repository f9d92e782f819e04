"""The wheel, installed in an environment of its own and used from outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.doubles.command import strict_json

ROOT = Path(__file__).parents[1]
PLAN = f"""
model = "{ROOT}/.cache/smollm2-f32.gguf"
rounds = 1
hardware.gpus = []
engines.llama-cpp = {{ conda = true, args = ["--threads", "1"] }}
workloads.chat = {{ prompt_tokens = 32, output_tokens = 12, concurrency = 2, requests = 4 }}
"""


@pytest.mark.real_engines
def test_the_wheel_races_a_real_engine_and_names_the_extras_that_it_lacks(tmp_path):
    def run(*command, code=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    run("env/bin/deadheat", "init", "first.toml")
    (tmp_path / "benchmarks.toml").write_text(PLAN)
    run("env/bin/deadheat", "run", "--out", "out")
    (step,) = strict_json(tmp_path / "out/summary.json")["steps"]
    assert (step["requests"]["ok"], step["output_tokens"]) == (4, 48)
    run("env/bin/deadheat", "publish", "out", "--site", "site")
    assert "llama-cpp" in (tmp_path / "site/index.html").read_text()
    assert "deadheat[ray]" in run("env/bin/deadheat", "run", "--ray", "local", code=2)
    assert "deadheat[tune]" in run("env/bin/deadheat", "tune", code=2)
