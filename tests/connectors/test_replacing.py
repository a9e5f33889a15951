"""What CREATE OR REPLACE TABLE must leave alone. `test_sql_as_written` has what it must make."""

import pytest

from tests.tasks.test_sql_as_written import contents
from tests.tasks.test_transformations import transform

on_each = pytest.mark.parametrize("kind", ["postgres", "generic", "mysql", "sqlite"])


def test_a_table_further_down_the_search_path_is_not_the_one_replaced(database):
    db = database("postgres")
    db("CREATE TABLE orders AS SELECT generate_series(1, 2) AS a", "CREATE SCHEMA mine")
    replace = "CREATE OR REPLACE TABLE orders AS SELECT * FROM public.orders WHERE a > 1"
    for _ in range(2):
        assert transform(db, "SET search_path = mine, public", replace).error is None
    assert (db("TABLE public.orders"), db("TABLE mine.orders")) == ([(1,), (2,)], [(2,)])


@on_each
@pytest.mark.parametrize("transaction", [True, False])
@pytest.mark.parametrize(
    "rest",
    ["-- why\nAS SELECT typo FROM t", "(a int, a int)", "AS SELECT a FROM t UNION ALL SELECT a FROM t"],
)
def test_the_old_table_stays_if_the_new_one_fails(database, kind, rest, transaction):
    db = database(kind)
    db("CREATE TABLE t (a INT)", "CREATE UNIQUE INDEX i ON t (a)", "INSERT INTO t VALUES (1)")
    before = contents(db)
    assert transform(db, {"sql": f"CREATE OR REPLACE TABLE t {rest}", "transaction": transaction}).error
    assert contents(db) == before


@on_each
def test_a_table_that_another_refers_to_is_refused(database, kind):
    db = database(kind)
    db("CREATE TABLE t (a int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    db("CREATE TABLE notes (a int, FOREIGN KEY (a) REFERENCES t (a) ON DELETE CASCADE)")
    db("INSERT INTO notes VALUES (1)")
    enforce = ["PRAGMA foreign_keys = ON"] if kind == "sqlite" else []
    assert (
        "foreign key of notes" in transform(db, *enforce, "CREATE OR REPLACE TABLE t AS SELECT 1 AS a").error
    )
    assert db("SELECT * FROM notes") == [(1,)]


@pytest.mark.parametrize(
    ("kind", "trigger"),
    [
        ("mysql", "CREATE TRIGGER g AFTER DELETE ON t FOR EACH ROW DELETE FROM other"),
        ("sqlite", "CREATE TRIGGER g AFTER DELETE ON t BEGIN DELETE FROM other; END"),
        (
            "postgres",
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN DELETE FROM other; RETURN NULL; END';"
            "CREATE TRIGGER g AFTER DELETE ON t EXECUTE FUNCTION f()",
        ),
    ],
)
def test_no_trigger_fires(database, kind, trigger):
    db = database(kind)
    db(
        "CREATE TABLE other (a INT)",
        "INSERT INTO other VALUES (1)",
        "CREATE TABLE t AS SELECT * FROM other",
        trigger,
    )
    assert "without trigger g" in transform(db, "CREATE OR REPLACE TABLE t AS SELECT * FROM other").log
    assert db("SELECT * FROM other") == db("SELECT * FROM t") == [(1,)]


def test_postgres_keeps_grants_children_and_row_security(database):
    db = database("postgres")
    db("CREATE TABLE t (a int)", "GRANT SELECT ON t TO PUBLIC")
    assert transform(db, "CREATE OR REPLACE TABLE t AS SELECT 1 AS b").error is None
    assert db("SELECT has_table_privilege('public', 't', 'SELECT')") == [(True,)]

    db("CREATE TABLE child () INHERITS (t)", "INSERT INTO child VALUES (2)")
    assert "child" in transform(db, "CREATE OR REPLACE TABLE t AS SELECT 1 AS b").error
    assert db("TABLE child") == [(2,)]

    db("DROP TABLE child", "ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert "row security" in transform(db, "CREATE OR REPLACE TABLE t AS SELECT 1 AS c").error


def test_mysql_keeps_the_old_table_if_another_holds_the_name_of_a_constraint(database):
    db, reference = database("mysql"), "(a int, CONSTRAINT to_parent FOREIGN KEY (a) REFERENCES parent (a))"
    db("CREATE TABLE parent (a int PRIMARY KEY)", f"CREATE TABLE other {reference}")
    db("CREATE TABLE t (a int)", "INSERT INTO t VALUES (1)")
    assert "other has a constraint named" in transform(db, f"CREATE OR REPLACE TABLE t {reference}").error
    assert db("SELECT a FROM t") == [(1,)]
    assert transform(db, f"CREATE OR REPLACE TABLE other {reference}").error is None
