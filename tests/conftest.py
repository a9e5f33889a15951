import signal
from compileall import compile_dir

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import REPOSITORY, Project

pytest_plugins = ["tests.support.git", "tests.support.servers", "tests.support.database_fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    # Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the package anew.
    compile_dir(REPOSITORY / "reconciler", quiet=1)
    # A shell's background job ignores Ctrl-C, and so would those processes.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path / "project") as made:
        yield made


@pytest.fixture
def outside_ci(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
