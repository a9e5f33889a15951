import signal
from compileall import compile_dir

import pytest
from hypothesis import HealthCheck, settings

from tests.support.copying import Copy
from tests.support.databases import new_database
from tests.support.project import REPOSITORY, Project

pytest_plugins = ["tests.support.git", "tests.support.servers"]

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


@pytest.fixture
def database(request, tmp_path):
    return lambda kind: new_database(kind, request, tmp_path)


@pytest.fixture
def between(database, tmp_path):
    return lambda source, destination: Copy(database(source), database(destination), tmp_path)
