"""A row that a load cannot see is not taken for deleted."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime
from uuid import uuid4

import pytest

from reconciler.replication import task as replicate
from tests.support.databases import SERVERS
from tests.support.project import eventually

DAYS = {"id": "bigint", "day": "date", "note": "text"}
ONE, TWO = date(2026, 3, 1), date(2026, 3, 2)


def count(database, table="t"):
    return database(f"SELECT count(*) FROM {table}")[0][0]


def numbers(database, size):
    rows = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {size})"
    database(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, day INT)", f"INSERT INTO t {rows} SELECT i, i % 2 FROM n"
    )


@pytest.mark.parametrize(
    ("source", "destination"), [("postgres", "postgres"), ("postgres", "sqlite"), ("generic", "sqlite")]
)
@pytest.mark.parametrize(
    "task", [{"table": "t"}, {"query": "SELECT * FROM t", "to": "t"}], ids=["table", "query"]
)
def test_row_security_is_refused_unless_the_connection_asks_for_it(
    between, project, source, destination, task
):
    copy, role = between(source, destination), f"reader_{uuid4().hex}"
    numbers(copy.source, 4)
    copy.source(f"CREATE ROLE {role} LOGIN", f"GRANT SELECT ON t TO {role}")
    copy.source.url = copy.source.url.replace("postgres@", f"{role}@")
    copy.run(task)
    copy.source("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY some_rows ON t USING (id = 1)")
    assert "row_security=on" in copy.refusal(task)
    assert "row-level security" in copy.refusal(task, options={"verify": {"repair": True}})
    copy.write_files(project, task)
    assert "row-level security" in project.cli("validate", "--connect", code=1).stderr
    assert count(copy.destination) == 4
    copy.source.url += "?row_security=on"
    copy.run(task)
    assert copy.destination("SELECT id FROM t") == [(1,)]


REWRITES = {
    "truncate": ["TRUNCATE t", "INSERT INTO t SELECT * FROM spare"],
    "swap": [
        "INSERT INTO hollow SELECT * FROM spare",
        "ALTER TABLE t RENAME TO old",
        "ALTER TABLE hollow RENAME TO t",
    ],
    "drop": [
        "DROP TABLE t",
        "CREATE TABLE t (id int PRIMARY KEY, v int)",
        "INSERT INTO t SELECT * FROM spare",
    ],
    "alter": ["ALTER TABLE t ALTER v TYPE bigint"],
}


@pytest.mark.parametrize(
    ("source", "destination", "read", "change"),
    [
        *(("postgres", "postgres", "t", change) for change in REWRITES),
        ("postgres", "duckdb", "t", "truncate"),
        ("postgres", "postgres", "v", "truncate"),
        ("postgres", "postgres", "through_function", "truncate"),
        ("generic", "sqlite", "t", "truncate"),
        ("mysql", "sqlite", "t", "truncate"),
        ("mysql", "sqlite", "t", "drop"),
    ],
)
def test_a_table_that_is_rewritten_while_an_earlier_one_loads_keeps_its_rows(
    between, monkeypatch, source, destination, read, change
):
    copy = between(source, destination)
    for table in ("first", "t", "spare", "hollow"):
        copy.source(f"CREATE TABLE {table} (id int PRIMARY KEY, v int)")
    copy.source(*(f"INSERT INTO {table} VALUES (1, 1), (2, 2)" for table in ("t", "spare")))
    if read != "t":
        copy.source(
            "CREATE VIEW v AS SELECT * FROM t",
            "CREATE FUNCTION f() RETURNS SETOF t STABLE LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE t; "
            "END'",
            "CREATE VIEW through_function AS SELECT * FROM f()",
        )
    tasks = [{"table": "first"}, {"table": read, "to": "t", "key": "id", "mode": "history"}]
    copy.run(*tasks)
    load = replicate.replicate_table

    def load_and_rewrite(table, *arguments):
        outcome = load(table, *arguments)
        if table.name == "first":
            copy.source(*REWRITES[change])
        return outcome

    monkeypatch.setattr(replicate, "replicate_table", load_and_rewrite)
    assert copy.run(*tasks) == 0
    assert copy.destination("SELECT id FROM t WHERE _reconcile_end IS NULL ORDER BY 1") == [(1,), (2,)]
    assert count(copy.destination) == 2


@pytest.mark.parametrize("source", ["postgres", "mysql"])
def test_a_table_that_has_been_read_is_not_kept_locked(between, source):
    copy = between(source, "postgres")
    for table in "ab":
        copy.source.put(table, DAYS, [(1, ONE, "a")])
    copy.run(table="*")
    with closing(copy.destination.connect()) as blocker, ThreadPoolExecutor() as pool:
        blocker.execute("BEGIN; LOCK TABLE b")
        running = pool.submit(copy.run, table="*")
        eventually(lambda: copy.destination("SELECT 1 FROM pg_locks WHERE NOT granted"))
        limit = "SET lock_timeout = '5s'" if source == "postgres" else "SET lock_wait_timeout = 5"
        try:
            copy.source(limit, "ALTER TABLE a ADD more int")
        finally:
            blocker.execute("COMMIT")
        assert running.result() == 0


@pytest.mark.parametrize("key", ["id", []], ids=["key", "no key"])
def test_a_variable_that_changes_the_filter_does_not_erase_the_last_load(between, key):
    copy, task = between("sqlite", "sqlite"), {"where": "day = ${day}", "key": key}
    numbers(copy.source, 6)

    def on(day):
        return {"options": {"variables": {"day": str(day)}}}

    copy.run(**task, **on(0))
    assert "`partition`" in copy.refusal(**task, **on(1))
    assert copy.destination("SELECT id FROM t") == [(2,), (4,), (6,)]
    copy.run(**task, **on(1), mode="replace")
    assert copy.destination("SELECT id FROM t") == [(1,), (3,), (5,)]


def test_the_guard_counts_the_keys_that_vanish_however_many_come(between):
    copy = between("sqlite", "sqlite")
    numbers(copy.source, 3000)
    copy.run()
    copy.source("UPDATE t SET id = id + 10000 WHERE id <= 11")
    assert "lose 11 of its 3,000 rows, and gain 11" in copy.refusal(maxDeletes=10)
    copy.source("UPDATE t SET id = id + 20000")
    assert "lose 3,000 of its 3,000 rows" in copy.refusal()
    assert copy.destination("SELECT max(id) FROM t") == [(3000,)]


@pytest.mark.parametrize("cursor", [[], "id"])
@pytest.mark.parametrize("task", [{"deletes": "mark"}, {"mode": "history"}], ids=str)
def test_a_key_that_is_marked_or_ended_has_vanished(between, task, cursor):
    copy = between("sqlite", "sqlite")
    numbers(copy.source, 2000)
    copy.run(**task, cursor=cursor)
    copy.source("UPDATE t SET day = 7")
    assert copy.run(**task, cursor=cursor, options={"full": True}) == 2000
    copy.source("DELETE FROM t")
    assert "from 2,000 rows to 0" in copy.refusal(**task, cursor=cursor)


def on_day(day, **task):
    return {"partition": {"day": "${day}"}, "options": {"variables": {"day": str(day)}}} | task


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        *((kind, "sqlite") for kind in (*SERVERS, "csv")),
        *(("postgres", kind) for kind in (*SERVERS, "parquet")),
    ],
)
@pytest.mark.parametrize(
    "task",
    [{"key": "id"}, {"key": []}, {"key": "id", "cursor": "id"}, {"key": "id", "mode": "diff"}],
    ids=str,
)
def test_a_partition_follows_its_own_slice_and_leaves_the_others(between, source, destination, task):
    copy = between(source, destination)
    copy.source.put("t", DAYS, [(1, ONE, "a"), (2, ONE, "b"), (3, TWO, "c"), (4, None, "d")])
    assert [copy.run(**on_day(day, **task)) for day in (ONE, TWO, TWO)] == [2, 1, 0]
    copy.source.put("t", DAYS, [(1, ONE, "A"), (5, TWO, "e")])
    copy.run(**on_day(ONE, **task))
    assert copy.destination.get("t", DAYS) == [(1, ONE, "A"), (3, TWO, "c")]


def test_a_day_stands_for_its_times_in_the_runs_zone(between):
    copy, columns = between("postgres", "duckdb"), {"id": "bigint", "day": "timestamptz"}
    hours = ["2026-02-28 14:59:59Z", "2026-02-28 15:00Z", "2026-03-01 14:59:59.9Z", "2026-03-01 15:00Z"]
    copy.source.put("t", columns, [(n, datetime.fromisoformat(hour)) for n, hour in enumerate(hours)])
    copy.run(partition={"day": "2026-03-01"}, options={"timezone": "Asia/Tokyo"})
    assert copy.destination("SELECT id FROM t ORDER BY 1") == [(1,), (2,)]
    assert "'soon' is no such value" in copy.refusal(partition={"day": "soon"})


def test_a_slice_is_its_exact_value_whatever_the_collation(between):
    copy = between("mysql", "postgres")
    copy.source("CREATE TABLE t (id int PRIMARY KEY, tenant text)", "INSERT INTO t VALUES (1, 'a'), (2, 'A')")
    for tenant in "aA":
        assert copy.run(partition={"tenant": tenant}, job={"name": f"job {tenant}"}) == 1
    assert "is filled by task" in copy.refusal()


def test_a_key_that_repeats_between_slices_does_not_overwrite_them(between):
    copy = between("sqlite", "sqlite")
    copy.source("CREATE TABLE t (id INT, day DATE)", f"INSERT INTO t VALUES (1, '{ONE}'), (1, '{TWO}')")
    copy.run(**on_day(ONE, key="id"))
    assert "add the partition's columns to `key`" in copy.refusal(**on_day(TWO, key="id"))
    copy.run(**on_day(TWO, key=["id", "day"]))
    assert count(copy.destination) == 2


def test_a_row_that_moves_to_another_slice_is_not_doubled(between):
    copy = between("sqlite", "postgres")
    copy.source.put("t", DAYS, [(1, ONE, "a")])
    copy.run(**on_day(ONE))
    copy.source.put("t", DAYS, [(1, TWO, "a")])
    copy.run(**on_day(TWO))
    assert copy.destination.get("t", DAYS) == [(1, TWO, "a")]


def test_appending_a_slice_again_adds_nothing(between):
    copy = between("sqlite", "sqlite")
    copy.source.put("t", DAYS, [(1, ONE, "a"), (2, TWO, "b")])
    assert [copy.run(**on_day(day, mode="append")) for day in (ONE, TWO, ONE)] == [1, 1, 0]


def test_a_new_column_is_no_change_of_a_variable_filter(between):
    copy, task = between("sqlite", "sqlite"), {"where": "day = ${day}", "key": []}
    numbers(copy.source, 6)
    copy.run(**task, options={"variables": {"day": "1"}})
    copy.source("ALTER TABLE t ADD more INT DEFAULT 1")
    assert copy.run(**task, options={"variables": {"day": "1"}}) == 3
