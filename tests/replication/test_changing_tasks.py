"""Tables that keep their rows while their source, their task or the table itself changes."""

import json
from datetime import date, datetime
from pathlib import Path

import pytest

from tests.support.databases import SERVERS

into_each = pytest.mark.parametrize("destination", [*SERVERS, "parquet"])
COLUMNS = {"id": "bigint", "note": "text", "changed": "timestamp"}
JANUARY, MARCH, MAY = (datetime(2020, month, 1) for month in (1, 3, 5))
ROWS = [(1, "a", JANUARY), (2, "b", MAY)]
VERSIONS = {"_reconcile_start": "timestamp", "_reconcile_end": "timestamp", "_reconcile_active": "boolean"}


def notes(copy):
    return [note for (note,) in copy.destination.get("t", {"note": "text"})]


@into_each
@pytest.mark.parametrize("task", [{"deletes": "skip"}, {"mode": "append", "cursor": "n"}], ids=str)
def test_rows_without_a_key_are_not_added_again_for_a_new_column(between, destination, task):
    copy = between("sqlite", destination)
    copy.source("CREATE TABLE t (n INT, note TEXT)", "INSERT INTO t VALUES (1, 'a'), (1, 'a')")
    copy.run(**task)
    copy.source("ALTER TABLE t ADD more INT DEFAULT 7")
    assert copy.run(**task) == 0
    for more in (8, 9, 6):
        copy.source(f"INSERT INTO t VALUES (2, 'b', {more})")
        assert copy.run(**task) == 1
    later = [row for row in copy.destination.fetch("t", {"n": "bigint", "more": "bigint"}) if row[0] == 2]
    assert sorted(later) == [(2, 6), (2, 8), (2, 9)]


def test_appended_rows_are_not_added_again_for_a_new_cursor(between):
    copy = between("sqlite", "sqlite")
    copy.source.put("t", COLUMNS, ROWS)
    copy.run(mode="append", cursor="changed")
    copy.source("ALTER TABLE t ADD version INT DEFAULT 1", "INSERT INTO t VALUES (3, 'c', NULL, 2)")
    assert (copy.run(mode="append", cursor="version"), copy.run(mode="append", cursor="version")) == (1, 0)


def test_an_append_takes_a_key_that_an_emptied_source_uses_again(between):
    copy, task = between("sqlite", "sqlite"), {"mode": "append", "cursor": "id"}
    for rows in ([(1, "a", MAY), (2, "b", MAY)], [(1, "c", MAY)], [(1, "c", MAY), (2, "d", MAY)]):
        copy.source.put("t", COLUMNS, rows)
        copy.run(**task)
    assert notes(copy) == ["a", "b", "c", "d"]


def test_shards_that_append_to_one_table_lose_no_row(between):
    copy = between("sqlite", "postgres")
    tasks = [{"name": name, "table": name, "to": "t", "mode": "append", "cursor": "changed"} for name in "ab"]
    for name in "ab":
        copy.source.put(name, COLUMNS, [(1, name, JANUARY)])
    assert (copy.run(*tasks), copy.run(*tasks)) == (2, 0)
    copy.source(*(f"INSERT INTO {name} VALUES (2, 'same', '2020-05-01 00:00:00')" for name in "ab"))
    assert "adds a column to tell the two apart" in copy.refusal(*tasks)


@pytest.mark.parametrize("task", [{"deletes": "skip"}, {"deletes": "mark"}, {"mode": "history"}], ids=str)
def test_a_renamed_key_does_not_double_a_table_that_keeps_rows(between, task):
    copy = between("postgres", "sqlite")
    copy.source.put("t", COLUMNS, ROWS)
    copy.run(**task)
    copy.source("ALTER TABLE t RENAME id TO t_id")
    assert "`rename`" in copy.refusal(**task)
    assert copy.run(**task, rename={"t_id": "id"}) == 0


def test_a_space_that_the_first_release_kept_does_not_double_a_table(between, tmp_path):
    copy = between("csv", "sqlite")
    (next(tmp_path.glob("csv*")) / "t.csv").write_text("id, note\n1, Ann\n")
    copy.run(deletes="skip")
    state = json.loads(copy.destination("SELECT state FROM _reconcile_loads")[0][0]) | {"basis": None}
    copy.destination(
        f"UPDATE _reconcile_loads SET state = '{json.dumps(state)}'", "UPDATE t SET note = ' Ann'"
    )
    assert "trim the column" in copy.refusal(deletes="skip")
    copy.destination("UPDATE t SET note = trim(note)")
    assert copy.run(deletes="skip") == 0


@into_each
def test_versions_never_overlap_or_run_backwards(between, destination):
    copy, task = between("postgres", destination), {"mode": "history", "cursor": "changed"}
    for rows in ([(1, "a", MARCH)], [(1, "b", JANUARY)], [], [(1, "b", JANUARY)], [(1, "c", JANUARY)]):
        copy.source.put("t", COLUMNS, rows)
        assert copy.run(**task) == 1
    versions = copy.destination.get("t", VERSIONS | {"note": "text"})
    versions.sort(key=lambda row: (row[0], row[1] or datetime.max))
    assert [row[3] for row in versions] == ["a", "b", "b", "c"]
    assert [row[1] for row in versions] == [*(row[0] for row in versions[1:]), None]
    assert versions[0][0] == MARCH < versions[0][1]


@into_each
def test_rows_that_a_table_had_get_the_markers_of_a_new_mode(between, destination):
    copy, task = between("sqlite", destination), {"mode": "history", "cursor": "changed"}
    copy.source.put("t", COLUMNS, ROWS)
    copy.run()
    copy.run(**task)
    assert copy.destination.get("t", VERSIONS) == [(JANUARY, None, True), (MAY, None, True)]
    for other in (task, {}):
        assert "holds history" in copy.refusal(**other, markerPrefix="x_")


def test_a_row_that_comes_back_loses_the_mark_of_an_earlier_setting(between):
    copy = between("sqlite", "sqlite")
    for rows, deletes in ((ROWS, "mark"), (ROWS[1:], "mark"), (ROWS, "skip")):
        copy.source.put("t", COLUMNS, rows)
        copy.run(deletes=deletes)
    assert copy.destination("SELECT _reconcile_deleted FROM t") == [(0,), (0,)]


@into_each
def test_a_merge_refuses_a_table_that_holds_a_key_twice(between, destination):
    copy = between("sqlite", destination)
    copy.source.put("t", COLUMNS, ROWS[:1])
    assert copy.run(mode="append") + copy.run(mode="append") == 2
    assert "several rows with id = 1" in copy.refusal()
    copy.run(recreate=True)
    assert (copy.run(), notes(copy)) == (0, ["a"])


@pytest.mark.parametrize("source", ["postgres", "mysql", "sqlite"])
def test_a_column_that_the_table_gains_is_filled_behind_the_cursor(between, source):
    copy = between(source, "sqlite")
    copy.source.put("t", COLUMNS, ROWS)
    copy.run(cursor="changed")
    copy.destination("ALTER TABLE t DROP note")
    copy.run(cursor="changed")
    assert notes(copy) == ["a", "b"]


def test_slices_from_two_tables_do_not_take_each_others_keys(between):
    copy, task = (
        between("sqlite", "sqlite"),
        {"table": "t_${note}", "to": "t", "partition": {"note": "${note}"}},
    )
    for note in "ab":
        copy.source.put(f"t_{note}", COLUMNS, [(1, note, MAY)])
    copy.run(task, options={"variables": {"note": "a"}})
    assert "stand in other slices too" in copy.refusal(task, options={"variables": {"note": "b"}})
    copy.run(task | {"key": ["id", "note"]}, options={"variables": {"note": "b"}})
    assert notes(copy) == ["a", "b"]


@pytest.mark.parametrize("source", ["sqlite", "postgres"])
def test_a_partition_by_a_converted_column_finds_its_rows_or_is_refused(between, source):
    copy, task = (
        between(source, "duckdb"),
        {"types": {"at": "timestamp"}, "partition": {"at": date(2026, 1, 1).isoformat()}},
    )
    copy.source(
        'CREATE TABLE t ("at" text)', "INSERT INTO t VALUES ('2026-01-01 02:00:00'), ('2026-01-02 00:00:00')"
    )
    if source == "sqlite":
        assert copy.run(**task) == 1
    else:
        assert "convert it in a `query`" in copy.refusal(**task)


def test_a_partition_of_instants_can_be_stored_as_wall_times(between):
    copy, task = (
        between("postgres", "duckdb"),
        {"timezone": "Asia/Tokyo", "partition": {"changed": "2026-01-01"}},
    )
    copy.source("CREATE TABLE t (changed timestamptz)", "INSERT INTO t VALUES ('2026-01-01 20:00Z')")
    assert (copy.run(**task), copy.run(**task)) == (1, 0)
    assert copy.destination("FROM t") == [(datetime(2026, 1, 2, 5),)]


def test_a_file_that_was_restored_to_an_earlier_version_is_compared(between):
    copy = between("sqlite", "parquet")
    copy.source.put("t", COLUMNS, [(1, "a", JANUARY), (2, "b", MARCH)])
    copy.run(cursor="changed")
    file = Path(copy.destination.path, "t.parquet")
    earlier = file.read_bytes()
    copy.source("UPDATE t SET note = 'c', changed = '2020-04-01 00:00:00' WHERE id = 1")
    copy.run(cursor="changed")
    copy.source(f"UPDATE t SET changed = '{MAY}' WHERE id = 2")
    copy.run(cursor="changed")
    file.write_bytes(earlier)
    assert copy.run(cursor="changed") == 2
    assert notes(copy) == ["b", "c"]


@pytest.mark.parametrize("last", ["23:59:59.999999", "23:59:59.9999", "23:59:59.9996Z"])
def test_the_last_instant_of_a_day_lies_in_that_day_in_sqlite(between, last):
    copy = between("sqlite", "sqlite")
    copy.source(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, changed TIMESTAMP)",
        f"INSERT INTO t VALUES (1, '2026-01-01 {last}'), (2, '2026-01-02 "
        f"00:00:00{'Z' * last.endswith('Z')}')",
    )
    copy.run(partition={"changed": "2026-01-01"})
    assert copy.destination("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize("destination", SERVERS)
def test_a_materialized_sum_without_a_key_is_refused_once_it_changes(between, destination):
    copy = between("sqlite", destination)
    task = {"materialize": "sums", "query": "SELECT day, sum(n) AS n FROM t GROUP BY day", "cursor": "day"}
    copy.source("CREATE TABLE t (day INT, n INT)", "INSERT INTO t VALUES (1, 5)")
    copy.run(task)
    copy.source("INSERT INTO t VALUES (2, 1)")
    assert copy.run(task) == 1
    copy.source("INSERT INTO t VALUES (2, 1)")
    assert "each would stand twice" in copy.refusal(task)
    copy.run(task | {"key": "day"})
    assert copy.destination("SELECT day, n FROM sums ORDER BY day") == [(1, 5), (2, 2)]
