"""The generic connector on a real database that is unlike those with a connector of their own."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from reconciler.data import replicate
from tests.data.test_conformance import AT_RANDOM, EXTREMES, normal

both_ways = pytest.mark.parametrize(
    ("source", "destination"), [("postgres", "firebird"), ("firebird", "postgres"), ("firebird", "firebird")]
)
NOTES = {"id": "bigint", "note": "text", "changed": "timestamp"}
MAY, JUNE = datetime(2020, 5, 1), datetime(2020, 6, 1, 1, 2, 3, 400)
KEYLESS = "CREATE TABLE t (id INT, note TEXT)"


def verified(copy, **task):
    return copy.attempt(options={"verify": {"compare": "content"}}, **task).error


@both_ways
def test_each_types_extremes_arrive_exactly(between, source, destination):
    copy, chance = between(source, destination), random.Random(1)
    types = [type_ for type_ in EXTREMES if type_ != "decimal(38,10)"]
    columns = {"id": "bigint"} | {f"c{number}": type_ for number, type_ in enumerate(types)}

    def held(value):
        """Firebird 3 has four digits of a second, and no zones."""
        if not isinstance(value, datetime):
            return value
        value = value.replace(microsecond=value.microsecond // 100 * 100)
        return str(value.replace(tzinfo=None))[:24] if source == "firebird" else value

    def values(type_):
        drawn = [*EXTREMES[type_], None, *(AT_RANDOM[type_](chance) for _ in range(12))][:12]
        return [held(value) for value in chance.sample(drawn, len(drawn))]

    for expected_changes in (12, 12, 0):
        if expected_changes:
            rows = list(zip(range(12), *map(values, types), strict=True))
            copy.source.put("t", columns, rows)
        assert copy.run() == expected_changes
        assert copy.destination.get("t", columns) == normal(rows, columns)


@both_ways
def test_a_cursor_follows_changes_and_a_late_row_that_a_delete_hides(between, source, destination):
    copy, task = between(source, destination), {"cursor": "changed", "compareEvery": "never"}
    copy.source.put("t", NOTES, [(1, "a", MAY), (2, "b", MAY), (3, "c", JUNE)])
    assert (copy.run(**task), copy.run(**task)) == (3, 0)
    rows = [(1, "a ", JUNE), (3, "c", JUNE), (4, "late", MAY)]
    copy.source.put("t", NOTES, rows)
    assert copy.run(**task) == 3
    assert copy.destination.get("t", NOTES) == normal(rows, NOTES)
    assert verified(copy, **task) is None
    copy.destination("UPDATE t SET note = 'C' WHERE id = 3")
    assert "different" in verified(copy, **task)


def test_append_sees_a_late_row_that_a_delete_hides(between):
    copy, task = between("firebird", "sqlite"), {"cursor": "changed", "mode": "append"}
    copy.source.put("t", NOTES, [(1, "a", MAY), (2, "b", JUNE)])
    copy.run(**task)
    copy.source.put("t", NOTES, [(2, "b", JUNE), (3, "late", MAY)])
    assert (copy.run(**task), copy.run(**task)) == (1, 0)


def test_rows_without_a_key_are_matched_by_their_values(between):
    copy, columns = between("sqlite", "firebird"), {"id": "bigint", "note": "text"}
    copy.source(KEYLESS, "INSERT INTO t VALUES (1, 'a'), (1, 'a'), (1, 'a'), (2, 'b'), (3, NULL)")
    assert (copy.run(), copy.run()) == (5, 0)
    copy.source("DELETE FROM t WHERE rowid = 1", "UPDATE t SET note = 'b ' WHERE id = 2")
    assert verified(copy)
    assert copy.run() == 2
    assert copy.destination.get("t", columns) == [(1, "a"), (1, "a"), (2, "b "), (3, None)]
    copy.source(f"UPDATE t SET note = '{'x' * 5000}' WHERE id = 3")
    assert "name a key" in copy.refusal()


def test_history_and_marked_deletes(between):
    copy = between("postgres", "firebird")
    tasks = ({"table": "t", "to": "versions", "mode": "history"}, {"table": "t", "deletes": "mark"})
    copy.source.put("t", NOTES, [(1, "a", MAY), (2, "b", MAY), (3, "c", MAY)])
    copy.run(*tasks)
    copy.source.put("t", NOTES, [(1, "A", JUNE), (3, "c", MAY)])
    assert (copy.run(*tasks), copy.run(*tasks)) == (4, 0)
    versions = copy.destination('SELECT note, "_reconcile_active" FROM versions ORDER BY id, changed')
    assert versions == [("a", False), ("A", True), ("b", False), ("c", True)]
    assert copy.destination('SELECT id FROM t WHERE "_reconcile_deleted"') == [(2,)]


def test_columns_and_keys_follow_the_source_and_recreate_starts_anew(between):
    copy = between("postgres", "firebird")
    copy.source("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 1)")
    copy.run()
    copy.source(
        "ALTER TABLE t ADD line int NOT NULL DEFAULT 1, DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, line)",
        "ALTER TABLE t ALTER v TYPE bigint",
        f"INSERT INTO t VALUES (1, {2**40}, 2)",
    )
    copy.run()
    assert copy.destination("SELECT id, line, v FROM t ORDER BY line") == [(1, 1, 1), (1, 2, 2**40)]
    with pytest.raises(Exception, match="PRIMARY"):
        copy.destination("INSERT INTO t VALUES (1, 5, 2)")
    copy.source("ALTER TABLE t DROP v")
    assert copy.run(recreate=True) == 2
    assert copy.destination.columns("t") == ["id", "line"]
    tables = copy.destination("SELECT trim(rdb$relation_name) FROM rdb$relations WHERE rdb$system_flag = 0")
    assert sorted(tables) == [("T",), ("_reconcile_loads",)]


def test_a_failed_guard_undoes_its_deletes(between):
    copy = between("sqlite", "firebird")
    copy.source.put("t", {"id": "bigint"}, [(1,), (2,), (3,)])
    copy.run()
    copy.source("DELETE FROM t WHERE id > 1")
    assert "maxDeletes" in copy.refusal(maxDeletes=1)
    assert copy.destination("SELECT count(*) FROM t") == [(3,)]


def test_tables_made_in_advance_keep_their_foreign_keys_and_computed_columns(between):
    copy = between("firebird", "firebird")
    for database in (copy.source, copy.destination):
        database(
            "CREATE TABLE parent (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, n int, "
            "twice COMPUTED BY (n * 2))",
            "CREATE TABLE child (id int PRIMARY KEY, parent_id int REFERENCES parent)",
        )
    copy.source("INSERT INTO parent (id, n) VALUES (7, 4)", "INSERT INTO child VALUES (1, 7)")
    assert copy.run({"table": "*"}) == 2
    assert copy.destination("SELECT id, twice FROM parent") == [(7, 8)]


def test_what_firebird_cannot_hold_is_refused_or_kept_as_text(between):
    copy = between("postgres", "firebird")
    columns = {"id": "bigint", "wide": "decimal(38,10)", "seen": "timestamptz"}
    copy.source.put("t", columns, [(1, Decimal("9" * 28), datetime(2020, 1, 1, 0, 0, 0, 1, UTC))])
    assert "seconds would be rounded" in copy.refusal()
    copy.run(to="u", types={"seen": "text"})
    assert copy.destination("SELECT wide, seen FROM u") == [
        ("9" * 28 + "." + "0" * 10, "2020-01-01 00:00:00.000001+00")
    ]


def test_queries_filters_and_sql_find_names_that_are_stored_in_capitals(between):
    copy = between("firebird", "firebird")
    copy.source.put("t", {"id": "bigint", "born": "date"}, [(1, date(2020, 1, 1)), (2, date(2021, 1, 1))])
    assert copy.run("REPLICATE [made] SELECT [Id] FROM [t] WHERE [id] > 1") == 1
    assert copy.run(to="slice", partition={"born": "2020-01-01"}) == 1
    assert copy.run({"sql": "CREATE TABLE u (n int); INSERT INTO u SELECT id FROM made"}) == 1
    assert copy.destination("SELECT n FROM u") == [(2,)]


def test_a_table_that_is_made_anew_after_the_snapshot_began_keeps_its_rows(between, monkeypatch):
    copy, load = between("firebird", "sqlite"), replicate.replicate_table
    for table in ("one", "t"):
        copy.source.put(table, {"id": "bigint"}, [(1,)])

    def replacing_t(subject, *arguments):
        outcome = load(subject, *arguments)
        if subject.task.table == "one":
            copy.source("DROP TABLE t")
            copy.source.put("t", {"id": "bigint"}, [(2,)])
        return outcome

    monkeypatch.setattr(replicate, "replicate_table", replacing_t)
    copy.run({"table": "one"}, {"table": "t"})
    assert copy.destination("SELECT id FROM t") == [(2,)]


def test_a_slow_statement_is_cancelled(between):
    copy = between("sqlite", "firebird")
    endless = "SELECT count(*) FROM rdb$types a, rdb$types b, rdb$types c, rdb$types d"
    assert "timeout" in copy.refusal({"sql": endless, "statementTimeout": "300ms"})
