"""Kill -9 at each step of a load: before every statement, batch and file operation in turn."""

import json
import subprocess
import sys
from datetime import datetime

import pytest

from tests.support.project import REPOSITORY

COLUMNS = {"id": "bigint", "note": "text", "changed": "timestamp"}
OLD = [(1, "a", datetime(2020, 1, 1)), (2, "b", datetime(2020, 1, 1))]
NEW = [(1, "A", datetime(2020, 3, 1)), (3, "c", datetime(2020, 5, 1))]
TASK = {"table": "t", "cursor": "changed", "batchSize": 1}


@pytest.mark.parametrize("destination", ["postgres", "mysql", "sqlite", "duckdb", "generic", "csv"])
@pytest.mark.parametrize("before", [[], OLD], ids=["first load", "later load"])
def test_a_killed_load_leaves_the_old_rows_or_the_new_and_the_next_catches_up(between, destination, before):
    copy = between("sqlite", destination)
    command = [sys.executable, "-m", "tests.support.crashing"]
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=-1, stdout=-1, text=True) as crasher:
        for step in range(1, 100):
            task = TASK | {"to": f"t{step}"}
            if before:
                copy.source.put("t", COLUMNS, before)
                copy.run(task)
            copy.source.put("t", COLUMNS, NEW)
            print(
                json.dumps([copy.source.url, copy.destination.url, task, step]),
                file=crasher.stdin,
                flush=True,
            )
            ending = crasher.stdout.readline().strip()
            assert rows(copy, task["to"]) in (before, NEW)
            copy.run(task)
            assert rows(copy, task["to"]) == NEW
            if ending != "-9":
                break
    assert (ending, step > 3) == ("0", True)


def rows(copy, table):
    try:
        return copy.destination.get(table, COLUMNS)
    except Exception as error:
        assert any(words in str(error).lower() for words in ("not exist", "n't exist", "no such")), error
        return []
