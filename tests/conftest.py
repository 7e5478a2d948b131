import gc
import os
import random

import pytest
from hypothesis import settings

from trueshift.analysis.store.server import QUIET_MLFLOW

os.environ.update(QUIET_MLFLOW)  # for tests that import MLflow before the product does
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each core has a test process of its own
    os.environ.setdefault("RAY_worker_niceness", "0")  # or the other tests would starve Ray's workers


def pytest_collection_finish():
    gc.freeze()  # or every collection of garbage would walk through all of torch, SciPy and pandas


@pytest.fixture(scope="module", autouse=True)
def own_state(tmp_path_factory):
    """The list of trusted code is not the developer's, and no module's tests see what another's have run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="module", autouse=True)
def seeded_studies():
    """A study draws its seeds from the operating system, which would make a test of its scores a gamble."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("secrets.randbits", random.Random(0).getrandbits)
        yield


@pytest.fixture(scope="module")
def cluster():
    """One real Ray for a module's studies, which would each start their own."""
    from trueshift.orchestrator.cluster.session import ray_session
    from trueshift.orchestrator.config.sections import ClusterSpec

    with ray_session(ClusterSpec()) as session:
        yield session


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its exit code, standard output and standard error."""
    from trueshift.orchestrator.cli import main

    def run(*words):
        capsys.readouterr()
        code = main([str(word) for word in words])
        return code, *capsys.readouterr()

    return run
