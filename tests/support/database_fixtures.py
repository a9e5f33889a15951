"""Fixtures that make new databases, and copies between them."""

import pytest

from tests.support.copying import Copy
from tests.support.databases import new_database


@pytest.fixture
def database(request, tmp_path):
    return lambda kind: new_database(kind, request, tmp_path)


@pytest.fixture
def between(database, tmp_path):
    return lambda source, destination: Copy(database(source), database(destination), tmp_path)
