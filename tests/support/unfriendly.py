"""Databases whose settings are unlike the defaults, reached as users with the least rights that will do.

The tests' own connections undo the settings, so that they judge by the values that are stored.
"""

import psycopg

from tests.support.databases import Database

USER = "loader"
POSTGRES_SETTINGS = {
    "TimeZone": "'Pacific/Chatham'",
    "DateStyle": "'SQL, DMY'",
    "IntervalStyle": "sql_standard",
    "extra_float_digits": "-10",
    "bytea_output": "escape",
    "standard_conforming_strings": "off",
    "client_encoding": "LATIN1",
    "array_nulls": "off",
    "default_transaction_isolation": "serializable",
    "statement_timeout": "'5s'",
    "idle_in_transaction_session_timeout": "'2s'",
}
_MYSQL_MODES = "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,HIGH_NOT_PRECEDENCE"
_EITHER = ("--local-infile=0", "--character-set-server=latin1", "--transaction-isolation=READ-UNCOMMITTED")
MARIADB_SETTINGS = (
    *_EITHER,
    f"--sql-mode={_MYSQL_MODES},EMPTY_STRING_IS_NULL",
    "--innodb-force-primary-key",
    "--explicit-defaults-for-timestamp=0",
)
MYSQL_SETTINGS = (*_EITHER, f"--sql-mode={_MYSQL_MODES}", "--sql-require-primary-key=1")
_MYSQL_SESSIONS = "SET GLOBAL sql_select_limit = 2, sql_safe_updates = 1, autocommit = 0, max_join_size = 5"
_PLAIN_MYSQL = "SET sql_select_limit = 9999, sql_safe_updates = 0, sql_big_selects = 1, autocommit = 1"
MYSQL_RIGHTS = {
    "source": "SELECT",
    "destination": "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE TEMPORARY TABLES",
}


def prepare_postgres(server):
    settings = (f"ALTER ROLE {USER} SET {name} = {value}" for name, value in POSTGRES_SETTINGS.items())
    server.execute(f"CREATE ROLE {USER} LOGIN", *settings)


def postgres_database(server, role, port=None):
    """`port` is a pooler's."""
    url = server.new_database()
    name = url.rpartition("/")[2]
    database = Database(
        "postgres",
        f"postgresql://{USER}@127.0.0.1:{port or server.port}/{name}",
        lambda: psycopg.connect(url, autocommit=True),
    )
    database(f"REVOKE TEMP ON DATABASE {name} FROM PUBLIC")
    if role == "source":
        database(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {USER}")
    else:
        database(f"GRANT CREATE ON SCHEMA public TO {USER}", "CREATE PUBLICATION everything FOR ALL TABLES")
    return database


def mysql_database(server, role):
    name = server.new_database().rpartition("/")[2]

    def connect():
        connection = server.connect(name)
        connection.query(f"{_PLAIN_MYSQL}, sql_mode = ''")
        return connection

    database = Database("mysql", f"mysql://{name}:secret@127.0.0.1:{server.port}/{name}", connect)
    database(
        f"ALTER DATABASE {name} CHARACTER SET utf8mb4",
        f"CREATE USER {name}@localhost IDENTIFIED BY 'secret'",
        f"GRANT {MYSQL_RIGHTS[role]} ON {name}.* TO {name}@localhost",
        _MYSQL_SESSIONS,
    )
    return database
