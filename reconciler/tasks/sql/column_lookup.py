"""The types of a table's columns, found as a statement finds the table: it may be temporary, or a view."""

import re

from reconciler.connectors.reader import Reader
from reconciler.sql.names import TableName
from reconciler.sql.warehouses.sources import Guess

_POSTGRES = """SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = to_regclass({}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_BY_VALUES = ("BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "TEXT")
_RANK = """SELECT max(CASE typeof(it) WHEN 'integer' THEN 0 WHEN 'real' THEN 1 ELSE
CASE WHEN it NOT LIKE '____-%' OR date(it) IS NULL THEN 4 WHEN length(it) > 10 THEN 3 ELSE 2 END END)
FROM (SELECT {0} AS it FROM {1} WHERE {0} IS NOT NULL)"""
# CREATE TABLE AS leaves no type for an expression and NUM for a decimal. Programs keep numbers as dates.
_DOUBTFUL = re.compile("|NUM|(?P<moment>(?:DATE|TIMESTAMP).*)", re.IGNORECASE)


def column_types(table: str, database: Reader) -> dict[str, str]:
    """`table` is SQL. This goes by dialect, so that it serves the generic connector too."""
    match database.dialect:
        case "postgres":
            query = _POSTGRES.format(database.literal(table))
        case "sqlite":
            return _in_sqlite(table, database)
        case _:
            query = f"DESCRIBE {table}"
    return {row[0]: row[1] for row in database.rows(query)}


def _in_sqlite(table: str, database: Reader) -> dict[str, str]:
    name = TableName.parse(table)
    where = f"{database.literal(name.name)}, {database.literal(name.schema)}"
    types = {}
    for column, declared in database.rows(f"SELECT name, type FROM pragma_table_info({where})"):
        types[column] = declared.removesuffix("_BLOB")
        if doubt := _DOUBTFUL.fullmatch(declared):
            rank = database.value(_RANK.format(database.quote(column), table))
            found = "NULL" if rank is None else _BY_VALUES[rank]
            if not (doubt["moment"] and found in ("NULL", "DATE", "TIMESTAMP")):
                types[column] = Guess("DECIMAL(38, 0)" if (declared, found) == ("NUM", "BIGINT") else found)
    return types
