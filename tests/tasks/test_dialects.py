"""Between dialects without rules of ours, SQL keeps its result or is refused."""

import pytest

from tests.tasks.test_transformations import transform

TABLE = [
    "CREATE TABLE t (n int, s varchar(9), d date)",
    "INSERT INTO t VALUES (7, 'Zoë', '2027-01-31'), (2, 'a', NULL), (NULL, NULL, '2027-02-01')",
]
KEPT = [
    "n * 2 - 1",
    "-abs(n)",
    "coalesce(nullif(n, 2), 0) + length(s)",
    "s || '\\!'",
    "row_number() OVER (ORDER BY coalesce(n, 0) DESC)",
    "CASE WHEN d > DATE '2027-01-31' THEN 1 ELSE 0 END",
    "(SELECT n FROM t ORDER BY n DESC LIMIT 1)",
    "CAST(n AS text)",
]
REFUSED = {
    "7 / 2": "/",
    "n % 2": "%",
    "CAST(2.5 AS numeric)": "CAST",
    "2.5::int": "CAST",
    "'A' LIKE 'a'": "LIKE",
    "d + 1": "+",
    "d - d": "-",
    "greatest(n, 1)": "GREATEST",
    "avg(n)": "AVG",
    "coalesce(n, '7')": "a text beside a number",
    "my_own(n)": "MY_OWN",
}


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "mysql"])
def test_postgres_sql_gives_its_own_results_elsewhere_or_is_refused_by_name(database, kind):
    home, away = database("postgres"), database(kind)
    home(*TABLE)
    assert transform(away, *TABLE, defaults={"dialect": "postgres"}).error is None

    def translated(expression):
        sql = f"CREATE OR REPLACE TABLE r AS SELECT {expression} AS v FROM t"
        return transform(away, {"sql": sql, "dialect": "postgres"})

    for expression in KEPT:
        assert translated(expression).error is None
        expected = home(f"SELECT {expression} FROM t")
        assert sorted(away("SELECT v FROM r"), key=repr) == sorted(expected, key=repr), expression
    for expression, name in REFUSED.items():
        assert f"SQL: {name}" in translated(expression).error.replace("this CAST", "CAST")


@pytest.mark.parametrize(
    ("dialect", "sql", "name"),
    [
        ("mysql", "SELECT * FROM t WHERE s = 'A'", "letter case"),
        ("mysql", "SELECT CASE s WHEN 'A' THEN 1 END FROM t", "letter case"),
        ("mysql", "SELECT 1 FROM t JOIN t AS u USING (s)", "letter case"),
        ("mysql", "SELECT 1 FROM t NATURAL JOIN t AS u", "letter case"),
        ("mysql", "SELECT s FROM t EXCEPT SELECT s FROM t", "letter case"),
        ("sqlite", "SELECT 1 FROM t WHERE d >= '2027-01-31 00:00'", "a text beside a date"),
        ("mysql", "UPDATE t SET n = 1, s = n", "reads a column after it sets it"),
        ("mysql", "INSERT IGNORE INTO t (n) VALUES (1)", "INSERT with IGNORE"),
        ("tsql", "SELECT s + s FROM t", "+ on what is not known to be a number"),
        ("sqlite", "SELECT n FROM t WHERE s GLOB 'a*'", "GLOB"),
        ("postgres", "CREATE TABLE u (a numeric)", "the type DECIMAL"),
        ("oracle", "SELECT coalesce('', 'a') FROM t", "an empty text"),
        ("databricks", "SELECT substring(s, 0, 2) FROM t", "SUBSTRING"),
    ],
)
def test_what_another_dialect_means_otherwise_is_refused(database, dialect, sql, name):
    db = database("duckdb")
    db(*TABLE)
    assert name in transform(db, {"sql": sql, "dialect": dialect}).error


def test_translated_sql_leaves_the_session_as_it_was(database):
    db = database("mysql")
    translated = {"sql": "CREATE TABLE t AS SELECT 1 AS a", "dialect": "snowflake"}
    assert transform(db, translated, "CREATE TABLE u AS SELECT @@time_zone z, @@sql_mode m").error is None
    assert db("SELECT * FROM u") == db("SELECT @@time_zone, @@sql_mode")


def test_a_loads_filter_and_query_are_held_to_the_same_rule(between):
    copy = between("sqlite", "duckdb")
    copy.source(*TABLE)
    assert copy.run(where="n + 1 > 3", dialect="postgres") == 1
    assert copy.run(query="SELECT n * 2 AS twice FROM t WHERE n = 2", to="u", dialect="postgres") == 1
    assert "LIKE may give another result" in copy.refusal(where="s LIKE 'A'", to="v", dialect="postgres")
    assert "+ on what" in copy.refusal(query="SELECT d + 1 AS next FROM t", to="w", dialect="postgres")


def test_a_translated_load_fails_where_mysql_would_make_up_a_value(between):
    copy = between("mysql", "sqlite")
    copy.source.put("t", {"id": "bigint", "n": "bigint"}, [(1, 0)])
    assert "Division by 0" in copy.refusal(
        query="SELECT id, id / n AS ratio FROM t", to="t", dialect="snowflake"
    )
