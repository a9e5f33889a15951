"""Random rows, keys, schema changes, rewrites and kills. The benchmark `load_model` runs it for long."""

import pytest

from tests.support.databases import SERVERS
from tests.support.load_model import TASKS, Scenario, killer

KINDS = [*SERVERS, "parquet", "csv"]
PAIRS = [(source, destination) for source in KINDS for destination in KINDS]
MODES = list(TASKS)


@pytest.fixture(scope="module")
def kill():
    with killer() as function:
        yield function


@pytest.mark.parametrize(("source", "destination"), PAIRS)
def test_the_copy_is_what_the_model_says(between, kill, source, destination):
    """Each pair takes two of the modes, so that each mode meets each source and each destination."""
    copy, place = between(source, destination), KINDS.index(source) + KINDS.index(destination)
    for mode in (MODES[place % len(MODES)], MODES[(place + 4) % len(MODES)]):
        assert Scenario(copy, mode, f"{source} {destination} {mode}", kill).play(3)["comparisons"] == 4
