"""To add a runtime, give it a fixture NAME_stage that returns a Stage, and list NAME in RUNTIMES."""

import os

import pytest

from tests.doubles.containers import docker_client, engine_environment, engine_image  # noqa: F401
from tests.engines.conftest import launch, log_path, own_caches  # noqa: F401
from tests.runtimes.hpc.stages import apptainer_stage, double_image, double_sif, podman_client, podman_stage  # noqa: F401
from tests.runtimes.pods.stage import KubernetesStage
from tests.runtimes.stage import DockerStage, ProcessStage

RUNTIMES = [
    "process",
    "docker",
    pytest.param("kubernetes", marks=pytest.mark.kubernetes),
    pytest.param("apptainer", marks=pytest.mark.runtimes),
    pytest.param("podman", marks=pytest.mark.runtimes),
]


@pytest.fixture(params=RUNTIMES)
def stage(request):
    request.getfixturevalue("own_caches")
    return request.getfixturevalue(f"{request.param}_stage")


@pytest.fixture
def process_stage(log_path, engine_environment):  # noqa: F811
    return ProcessStage(log_path, runtime="process", environment=str(engine_environment))


@pytest.fixture
def kubernetes_stage(log_path, own_caches, tmp_path_factory):  # noqa: F811
    if "DEADHEAT_TEST_KUBECONFIG" not in os.environ:
        pytest.fail("needs the cluster of tests/runtimes/pods/with-cluster.sh: run make test-kubernetes")
    return KubernetesStage(log_path, tmp_path_factory.mktemp("model-cache"))


@pytest.fixture
def docker_stage(log_path, docker_client, engine_image):  # noqa: F811
    return DockerStage(log_path, docker_client, engine_image)
