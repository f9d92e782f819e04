"""deadheat as users install it, run from outside the checkout and beside packages of theirs."""

import os
import subprocess
import sys
import zipfile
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


PROGRAM = """
import sys, deadheat, engines, loadgen, reports
assert deadheat.__file__.startswith(sys.argv[2]) and engines.OWNER == loadgen.OWNER == reports.OWNER == "the user"
workload = {"prompt_tokens": 32, "output_tokens": 4, "concurrency": 2, "requests": 4}
result = deadheat.run({"rounds": 1, "engines": {"a": {"url": sys.argv[1]}}, "workloads": {"w": workload}}, out="api")
assert result.summary.steps[0].requests.ok == 4
"""

pytestmark = pytest.mark.real_engines


@pytest.fixture
def run(tmp_path):
    """Runs a command in a project that has packages named as our three inner ones are."""
    for name in ("engines", "loadgen", "reports"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text('OWNER = "the user"')
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, code=0, cwd=tmp_path, **env):
        done = subprocess.run(command, cwd=cwd, env=inherited | env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr

    return run


def test_an_install_from_a_git_url_has_one_top_level_name_and_races(run, serve, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, f"git+{ROOT.as_uri()}")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"deadheat", "bin"}
    run(sys.executable, "-c", PROGRAM, serve().url, site, PYTHONPATH=str(site))


def test_a_wheel_built_from_the_sdist_races_a_real_engine_and_names_the_extras_that_it_lacks(run, serve, tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", tmp_path, cwd=ROOT)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", *tmp_path.glob("*.tar.gz"))
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info/" not in name} == {"deadheat"}
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)
    run("env/bin/python", "-c", PROGRAM, serve().url, tmp_path / "env")
    run("env/bin/deadheat", "init", "first.toml")
    (tmp_path / "benchmarks.toml").write_text(PLAN)
    run("env/bin/deadheat", "run", "--out", "out")
    (step,) = strict_json(tmp_path / "out/summary.json")["steps"]
    assert (step["requests"]["ok"], step["output_tokens"]) == (4, 48)
    run("env/bin/deadheat", "publish", "out", "--site", "site")
    assert "llama-cpp" in (tmp_path / "site/index.html").read_text()
    assert "deadheat[ray]" in run("env/bin/deadheat", "run", "--ray", "local", code=2)
