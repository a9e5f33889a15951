import pytest

from reconciler.model.tasks.replicate import Replicate
from reconciler.sql.statements.replicate import parse_replicate, write_replicate

SAME = {
    "REPLICATE [Accounts]": {"table": "Accounts"},
    "/* all */ replicate [public].[customers]; -- of them": {"table": "public.customers"},
    "REPLICATE [Account.csv]": {"table": "[Account.csv]"},
    "REPLICATE [ALL]": {"table": "ALL"},
    "REPLICATE ALL": {"table": "*"},
    "REPLICATE ALL EXCLUDE (a, [b c])": {"table": "*", "exclude": ["a", "b c"]},
    "REPLICATE copy [original]": {"table": "original", "to": "copy"},
    "REPLICATE [big] SELECT * FROM orders WHERE total > 100": {
        "table": "orders",
        "to": "big",
        "where": "total > 100",
    },
    "REPLICATE t SELECT [Id], a AS [B] FROM t": {"table": "t", "columns": ["Id", "a"], "rename": {"a": "B"}},
    "REPLICATE t (id INT PRIMARY KEY, [the sum] DECIMAL(10, 2))": {
        "table": "t",
        "key": "id",
        "types": {"id": "integer", "the sum": "numeric(10,2)"},
    },
    "REPLICATE t (PRIMARY KEY (a, b)) WITH IncrementalCheckColumns = 'x,y', "
    "BatchSize='500', DropTable='false'": {
        "table": "t",
        "key": ["a", "b"],
        "cursor": ["x", "y"],
        "batchSize": 500,
        "recreate": False,
    },
    "REPLICATE t WITH TruncateTable SELECT * FROM t": {"table": "t", "mode": "replace", "adopt": True},
    "REPLICATE t WITH ReplicateInterval=2, ReplicateIntervalUnit=weeks": {"table": "t", "window": "14d"},
    "REPLICATE t SELECT * FROM t WHERE ts >= REPLICATE_LASTMODTIME() AND n = ${n} "
    "AND ts < REPLICATE_NEXTINTERVAL()": {
        "table": "t",
        "cursor": "ts",
        "where": "n = ${n}",
    },
    "REPLICATE n SELECT COUNT(*) AS c FROM [t]": {
        "query": 'SELECT COUNT(*) AS c FROM "t"',
        "to": "n",
        "dialect": "standard",
    },
}


@pytest.mark.parametrize("statement", SAME)
def test_a_statement_is_the_same_task_as_its_yaml_and_can_be_written_back(statement):
    task = Replicate.model_validate(parse_replicate(statement))
    assert task == Replicate.model_validate(SAME[statement])
    written = write_replicate(task.model_dump(mode="json", exclude_defaults=True))
    assert Replicate.model_validate(parse_replicate(written)) == task


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("REPLICATE", "expected a table's name, but found the end"),
        ("REPLICATE [a", "expected a table's name"),
        ("REPLICATE a b c", "found 'c'"),
        ("REPLICATE a; REPLICATE b", "one REPLICATE statement"),
        ("REPLICATE a WITH BatchSise=1", "did you mean 'BatchSize'?"),
        ("REPLICATE a WITH DropTable=maybe", "neither true nor false"),
        ("REPLICATE a (x INT PRIMARY KEY, y INT PRIMARY KEY)", "PRIMARY KEY (a, b)"),
        ("REPLICATE a SELECT * FROM t WHERE (", "cannot read this"),
        ("REPLICATE a SELECT * FROM t WHERE x OR y > REPLICATE_LASTMODTIME()", "can only bound a column"),
    ],
)
def test_a_bad_statement_is_reported_at_its_line(project, statement, cause):
    project.write("jobs.yaml", f"kind: Job\nname: j\ntasks:\n  - command: ls\n  - '{statement}'\n")
    assert any(problem.startswith("jobs.yaml:5: ") and cause in problem for problem in project.problems())


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM other.s.t",
        "SELECT * FROM t TABLESAMPLE (10 PERCENT)",
        "SELECT id, ${column} FROM t",
        "SELECT id AS ${name} FROM t",
    ],
)
def test_what_a_table_and_its_columns_cannot_say_stays_a_query(query):
    assert parse_replicate(f"REPLICATE t {query}") == {"query": query, "dialect": "standard", "to": "t"}
