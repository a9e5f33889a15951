"""A script ends in the same catalogue and rows through us as through the database's own client."""

import sqlite3
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import duckdb
import pytest

from tests.tasks.test_transformations import transform

EVERYWHERE = [
    "create table t(a int,b varchar(9));insert into t values(1,'a;b'),(2,'it''s'),(3,'-- no'),(4,'/* no');",
    "-- it's a start; \nCREATE /* ; ' */ TABLE t (a int); ; ;\nINSERT INTO t -- ;\n VALUES (1) -- no end",
    "CREATE TABLE t (a int);\r\nINSERT INTO t VALUES (1);\r\n"
    "UPDATE t SET a = CASE WHEN a = 1 THEN 7 / 2 END\r\n",
    "CREATE TABLE event (begin int); INSERT INTO event VALUES (1); INSERT INTO event VALUES (2)",
    "CREATE TABLE t (a int); BEGIN; INSERT INTO t VALUES (1); ROLLBACK /* all */; INSERT INTO t VALUES (2)",
    "CREATE TABLE t (a int); BEGIN /* ours */; INSERT INTO t VALUES (1); COMMIT; DELETE FROM t WHERE a > 1",
    r"CREATE TABLE t (b varchar(20)); INSERT INTO t VALUES ('a\\b'), ('100%'), (':x ? $1 %s'), ('Zoë 🙂')",
    "CREATE TABLE t (a int); INSERT INTO t VALUES (1), (2); CREATE VIEW v AS SELECT dbo.a FROM t dbo "
    "WHERE EXISTS (SELECT 1 FROM t other WHERE other.a > dbo.a)",
]
SCRIPTS = {
    "postgres": [
        "CREATE TABLE t AS SELECT timestamptz '2026-01-01 02:00Z'::date::text d, '01/02/2027'::date::text e",
        "CREATE TABLE t AS SELECT name, setting FROM pg_settings WHERE name <> 'application_name' "
        "AND name NOT LIKE 'client_%'",
        r"CREATE TABLE t AS SELECT E'a\';b' a, $x$;$$'$x$ b, $é$;$é$ c, 1 AS a$b$ /* /* /* ; */ ; */ ; */; "
        r"INSERT INTO t (a) VALUES ('\'); INSERT INTO t (a) VALUES (U&'\00e9')",
        "CREATE TABLE t (a int); CREATE TABLE u (a int); CREATE RULE r AS ON INSERT TO t DO ALSO "
        "(INSERT INTO u VALUES (1); INSERT INTO u VALUES (2)); INSERT INTO t VALUES (0)",
        "CREATE FUNCTION f(begin int) RETURNS int LANGUAGE sql "
        "BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END; CREATE TABLE t AS SELECT f(1); VACUUM t",
        "CREATE SCHEMA dbo; CREATE TABLE dbo.t (a int); SET search_path = dbo; CREATE TABLE u AS SELECT 1 a",
        "CREATE TABLE t (a int); BEGIN; INSERT INTO t VALUES (1); "
        "COMMIT AND CHAIN; INSERT INTO t VALUES (2); ABORT",
    ],
    "mysql": [
        "CREATE TABLE t AS SELECT @@time_zone z, @@sql_mode m, @@wait_timeout w, FROM_UNIXTIME(0) f",
        "/*M!999999\\- enable the sandbox mode */\n/*!40101 SET @old = @@sql_mode, sql_mode = '' */;\n"
        "CREATE TABLE t (a int) /*!50100 PARTITION BY HASH (a) PARTITIONS 2 */;\n"
        "/*!50001 CREATE VIEW v AS SELECT a FROM t */;\n"
        "/*!99999 DROP TABLE t */; /*!40101 SET sql_mode = @old */",
        "CREATE TABLE t (\ndelimiter int);\nDELIMITER $$\nCREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW\n"
        "IF NEW.delimiter = 1 THEN SET NEW.delimiter = 2; END IF$$\nINSERT INTO t VALUES (1)$$\n"
        "delimiter ;\nINSERT INTO t VALUES (5--1); # it's done",
        r"""CREATE TABLE `a;b` (b text); INSERT INTO `a;b` VALUES ('a\';'), ("b\";")""",
        "CREATE TABLE t (a int); SET autocommit = 0; INSERT INTO t VALUES (1); "
        "COMMIT; INSERT INTO t VALUES (2); SET sql_safe_updates = 0; DO 1; "
        "ROLLBACK; SET autocommit = 1; INSERT INTO t VALUES (3)",
        "CREATE TABLE t (a int); INSERT INTO t VALUES (1), (2); "
        "SET @n = ROW_COUNT(); INSERT INTO t VALUES (@n)",
    ],
    "sqlite": [
        "CREATE TABLE t (a, begin, [x;y]); CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE t SET begin = 1; "
        r"UPDATE t SET a = CASE WHEN 1 THEN 2 END; END; INSERT INTO t VALUES (1, 0, '\'); VACUUM",
        "PRAGMA /* now */ main.foreign_keys = ON; CREATE TABLE p (a PRIMARY KEY); INSERT INTO p VALUES (1); "
        "CREATE TABLE c (a REFERENCES p ON DELETE CASCADE); INSERT INTO c VALUES (1); DELETE FROM p",
        "CREATE TABLE t (a); SAVEPOINT s; INSERT INTO t VALUES (1); RELEASE s; INSERT INTO t VALUES (2)",
    ],
    "duckdb": [
        "CREATE TABLE t AS SELECT [1, 2][1] a, {'k;': $$';$$} b, current_setting('TimeZone') z; CHECKPOINT",
        "CREATE SCHEMA s; USE s; CREATE SEQUENCE q; SELECT nextval('q') FROM range(10000); "
        "CREATE TABLE t AS SELECT nextval('q') n",
    ],
}
# A script, the table before it, and what the client is given for an empty database.
REPLACEMENTS = [
    ("CREATE OR REPLACE TABLE t AS SELECT 1 AS a, 2 AS b; INSERT INTO t VALUES (3, 4)", "b int, a int"),
    ("create  or\nreplace /* daily */ table t -- again\nas select 1 AS a", "a int, gone int"),
    ("CREATE OR REPLACE TABLE t AS SELECT a FROM s; INSERT INTO t (a) VALUES (NULL)", "a int DEFAULT 5"),
    ("CREATE OR REPLACE TABLE T (a int, CONSTRAINT k PRIMARY KEY (a)); INSERT INTO T VALUES (1)", "x int"),
    ("CREATE OR REPLACE TABLE t AS SELECT a FROM s; CREATE INDEX i ON t (a)", "a int"),
    (
        "CREATE OR REPLACE TABLE t (a int PRIMARY KEY, b int, CONSTRAINT f FOREIGN KEY (b) REFERENCES t (a))",
        "a int",
    ),
]
OWN_REPLACEMENTS = [
    ("postgres", "CREATE OR REPLACE TABLE t (x) WITH (fillfactor = 50) AS TABLE s", "x int"),
    ("postgres", "CREATE OR REPLACE TABLE t AS SELECT 'a'::text COLLATE \"C\" AS a", "a text"),
    ("postgres", "CREATE TYPE e AS ENUM ('z'); CREATE OR REPLACE TABLE t AS SELECT 'z'::e AS a; ", "a text"),
    ("mysql", "CREATE OR REPLACE TABLE t ENGINE=Aria AS SELECT a FROM s", "a int"),
    ("mysql", "CREATE OR REPLACE TABLE `t` SELECT a FROM s", "a int NOT NULL"),
    ("mysql", "CREATE OR REPLACE TABLE t LIKE s", "b int"),
    ("mysql", "CREATE OR REPLACE TABLE t AS SELECT MAX('a' COLLATE utf8mb4_bin) AS a", "a varchar(1)"),
    ("sqlite", "CREATE OR REPLACE TABLE [t] AS SELECT CAST('a' AS TEXT) AS a", "a TEXT COLLATE NOCASE"),
]


def by_its_own_client(db, script):
    url = urlsplit(db.url)
    if db.dialect == "postgres":
        command = ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", db.url]
    elif db.dialect == "mysql":
        command = ["mariadb", "--no-defaults", "--default-character-set=utf8mb4", "--user=root"]
        command += [f"--host={url.hostname}", f"--port={url.port}", url.path[1:]]
    else:
        with closing(db.connect()) as connection:
            assert isinstance(connection, sqlite3.Connection | duckdb.DuckDBPyConnection)
            if db.dialect == "sqlite":
                connection.executescript(script)
            else:
                for statement in connection.extract_statements(script):
                    connection.execute(statement).fetchall()
        return
    done = subprocess.run(command, input=script.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr


def contents(db):
    """Each table's and view's definition and rows."""
    if db.dialect == "postgres":
        listed = db(
            """SELECT oid::regclass::text, reloptions, array(
                 SELECT (attname, format_type(atttypid, atttypmod), attcollation, attnotnull, atthasdef)::text
                 FROM pg_attribute WHERE attrelid = class.oid AND attnum > 0 AND NOT attisdropped
                 ORDER BY attnum),
               array(SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = class.oid ORDER BY 1),
               array(SELECT pg_get_constraintdef(oid)
                 FROM pg_constraint WHERE conrelid = class.oid ORDER BY 1)
               FROM pg_class class WHERE oid >= 16384 AND relkind IN ('r', 'v')"""
        )
    elif db.dialect == "mysql":
        listed = [(f"`{name}`", db(f"SHOW CREATE TABLE `{name}`")[0][1]) for (name,) in db("SHOW TABLES")]
    elif db.dialect == "sqlite":
        names = db("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        listed = [
            (
                name,
                db(f"PRAGMA table_xinfo({name})"),
                db(f"PRAGMA index_list({name})"),
                db(f"PRAGMA foreign_key_list({name})"),
                db(f"SELECT count(*) FROM sqlite_master WHERE name = '{name}' AND sql LIKE '%COLLATE%'"),
            )
            for (name,) in names
        ]
    else:
        listed = db("SELECT schema || '.' || name, column_names, column_types FROM (SHOW ALL TABLES)")
    return {name: (definition, sorted(db(f"SELECT * FROM {name}"), key=repr)) for name, *definition in listed}


@pytest.fixture
def twins(database):
    def make(kind):
        pair = database(kind), database(kind)
        for db in pair if kind == "postgres" else ():
            for setting in (
                "TimeZone = 'America/New_York'",
                "DateStyle = 'SQL, DMY'",
                "lock_timeout = '1min'",
            ):
                db(f"ALTER DATABASE {urlsplit(db.url).path[1:]} SET {setting}")
        return pair

    return make


@pytest.mark.parametrize("transaction", [True, False])
@pytest.mark.parametrize(
    ("kind", "script"), [(kind, script) for kind, own in SCRIPTS.items() for script in EVERYWHERE + own]
)
def test_a_script_does_what_it_does_in_the_databases_own_client(twins, kind, script, transaction):
    ours, theirs = twins(kind)
    by_its_own_client(theirs, script)
    assert transform(ours, {"sql": script, "transaction": transaction}).error is None
    assert contents(ours) == contents(theirs) != {}


@pytest.mark.parametrize(
    ("kind", "script", "before"),
    [(kind, *case) for kind in ("postgres", "mysql", "sqlite") for case in REPLACEMENTS] + OWN_REPLACEMENTS,
)
def test_a_replaced_table_is_what_an_empty_database_would_get(twins, kind, script, before):
    ours, theirs = twins(kind)
    for db in (ours, theirs):
        db("CREATE TABLE s (a int)", "INSERT INTO s VALUES (1), (2)")
    ours(f"CREATE TABLE {'T' if 'TABLE T' in script else 't'} ({before})")
    by_its_own_client(theirs, script.replace("OR REPLACE ", "").replace("or\nreplace", ""))
    for _ in range(1 if "TYPE" in script else 2):
        assert transform(ours, script).error is None
        assert contents(ours) == contents(theirs)
