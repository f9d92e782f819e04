"""The parts of `make test-gpu` that need no card, and so run in `make test`."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.gpu import requirements
from tests.gpu.variation import variation


def make_test_gpu(folder, nvidia_smi=None, python=sys.executable, **variables):
    """With nothing on PATH but this script, as nvidia-smi."""
    if nvidia_smi:
        (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
        (folder / "nvidia-smi").chmod(0o755)
    command = [shutil.which("make"), "test-gpu", f"PYTHON={python}"]
    environment = {"PATH": os.fspath(folder)} | variables
    ran = subprocess.run(command, cwd=requirements.ROOT, env=environment, capture_output=True, text=True)
    return ran.returncode, ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({}, "nvidia-smi is not on PATH"),
        ({"nvidia_smi": "echo No devices were found; exit 6"}, "cannot reach GPU 0: No devices were found"),
        ({"nvidia_smi": "true", "CUDA_VISIBLE_DEVICES": ""}, "hides every GPU"),
    ],
)
def test_with_no_gpu_it_skips_and_says_why(tmp_path, machine, reason):
    code, said = make_test_gpu(tmp_path, **machine)
    assert code == 0
    assert "skipped" in said and reason in said


def test_with_a_gpu_it_fails_and_names_the_packages_that_are_missing(tmp_path):
    code, said = make_test_gpu(tmp_path, "true", python=f"{sys.executable} -S")
    assert code != 0
    assert {"install", "msgspec", "nvidia-ml-py", "torch"} <= set(said.split())


def test_a_package_that_is_installed_is_not_missing():
    assert not {"huggingface-hub", "jinja2", "pytest", "tomli-w"} & {*requirements.missing_packages()}


@pytest.mark.parametrize(("launches", "steps"), [(0.02, 0.005), (0.01, 0.03)])
def test_variation_finds_what_was_planted(launches, steps):
    draw = np.random.default_rng(0)
    found = variation(900 * np.exp(draw.normal(0, launches, (20_000, 1)) + draw.normal(0, steps, (20_000, 3))))
    assert (found.between_launches, found.between_steps) == pytest.approx((launches, steps), rel=0.05)
    assert found.between_launches_95[0] < found.between_launches < found.between_launches_95[1]
