"""CREATE OR REPLACE TABLE for the databases that lack it, or whose own drops the old table first.

It leaves what it would leave in an empty database, touches no other table, and keeps the old table if it
fails. Views of the table survive. This goes by dialect, so that it serves the generic connector too.
"""

from collections.abc import Sequence

from reconciler.connectors.connector import Connector
from reconciler.connectors.replacing.mysql import MySqlReplacement
from reconciler.connectors.replacing.postgres import PostgresReplacement
from reconciler.connectors.replacing.replacement import Replacement
from reconciler.connectors.replacing.sqlite import SqliteReplacement
from reconciler.sql.replacements import parse_replacement

_HAVE_THEIR_OWN = ("duckdb", "snowflake", "bigquery", "databricks", "clickhouse", "trino")
_BY_DIALECT = {"postgres": PostgresReplacement, "mysql": MySqlReplacement, "sqlite": SqliteReplacement}


def is_needed(database: Connector) -> bool:
    return database.dialect not in _HAVE_THEIR_OWN


def replace_table(statement: str, quoting: str, later: Sequence[str], database: Connector) -> int:
    """Returns the number of rows in the new table. `later` are the statements that follow in its script."""
    replacement = _BY_DIALECT.get(database.dialect, Replacement)
    return replacement(parse_replacement(statement, quoting, later), database).run()
