import pytest

from tests.support.databases import new_database
from tests.support.translating import with_runner


@pytest.fixture(params=["duckdb", "postgres"])
def db(request, tmp_path):
    return with_runner(new_database(request.param, request, tmp_path), tmp_path)
