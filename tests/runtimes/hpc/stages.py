"""Fixtures for the systems that with-systems.sh starts."""

import os
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import docker
import psutil
import pytest

from tests.runtimes.hpc.images import TAG, Image
from tests.runtimes.stage import DockerStage, Stage


class ApptainerStage(Stage):
    def remains(self):
        """The processes that have one of this test's folders mounted, which include Apptainer's helpers."""
        found = []
        for process in psutil.process_iter():
            with suppress(OSError):
                if f"{self.log_path.parent.parent}/" in Path(f"/proc/{process.pid}/mountinfo").read_text():
                    found.append(process)
        return found


@pytest.fixture(scope="session")
def double_image(engine_environment):
    if "DEADHEAT_TEST_PODMAN" not in os.environ:
        pytest.fail("needs the systems of tests/runtimes/hpc/with-systems.sh: run make test-runtimes")
    return Image(engine_environment)


@pytest.fixture(scope="session")
def double_sif(double_image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sif")
    (folder / "double.tar").write_bytes(double_image.archive())
    build = ["apptainer", "build", "--disable-cache", "double.sif", "docker-archive:double.tar"]
    subprocess.run(build, cwd=folder, check=True)
    return str(folder / "double.sif")


@pytest.fixture
def apptainer_stage(log_path, double_sif):
    return ApptainerStage(log_path, runtime="apptainer", image=double_sif)


@pytest.fixture(scope="session")
def podman_client(double_image):
    with closing(docker.DockerClient(os.environ["DEADHEAT_TEST_PODMAN"])) as client:
        client.images.load(double_image.archive())
        yield client


@pytest.fixture
def podman_stage(log_path, podman_client, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", os.environ["DEADHEAT_TEST_PODMAN"])
    return DockerStage(log_path, podman_client, TAG)
