import contextlib
import functools
import gc
import os

import pytest
from hypothesis import settings

from deadheat.reports import analysis
from tests.doubles import nvml
from tests.doubles.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # The doubles' servers run in this process, and a full collection would stall them for 0.1 s.


@pytest.fixture(scope="session", autouse=True)
def own_gpu_claims(tmp_path_factory):
    """Tests that run side by side give their make-believe GPUs the same names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deadheat.engines.gpu.claims._FOLDER", tmp_path_factory.mktemp("claims"))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_cluster_but_ours(tmp_path_factory):
    """A dry run asks the current context for its permissions, and that must never be the developer's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", os.getenv("DEADHEAT_TEST_KUBECONFIG", str(tmp_path_factory.getbasetemp() / "none")))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def fitting_guard():
    """A report survives a fault in its timing model, and no test should. Yields the guard that this takes away."""
    guard = analysis._as_a_doubt
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "_as_a_doubt", contextlib.nullcontext)
        yield guard


@pytest.fixture
def show_gpus(monkeypatch, tmp_path_factory):
    """`show_gpus(Card(...), ..., driver="535.183.01", cuda=(12, 2))` gives this machine those cards."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return functools.partial(nvml.show, monkeypatch, tmp_path_factory.mktemp("gpus"))


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(contextlib.closing(Server(*args, **options)))


@pytest.fixture
def undisturbed(monkeypatch):
    """For a race in this process that is too lopsided for busy cores to decide: no step is doubted for them."""
    monkeypatch.setattr("deadheat.reports.steps.flags._disturb", lambda *_: None)
    monkeypatch.setattr("deadheat.reports.steps.flags._client_limited", lambda _: False)
