"""Firebird, from 3.0 on, in the types that 3.0 has."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from threading import Lock
from typing import Any, ClassVar

import sqlalchemy as sa

from reconciler.data.connecting import Address
from reconciler.data.connectors.generic.standard import Standard
from reconciler.data.connectors.generic.types import base_name
from reconciler.data.reader import Result
from reconciler.data.tables import Column, Selection, StaleSnapshot, Table
from reconciler.errors import TaskError
from reconciler.model.column_types import NUMERIC, Kind, Type, decimal
from reconciler.sql.names import TableName

_CHANGES_TABLES = re.compile(r"\s*(CREATE|RECREATE|ALTER|DROP)\b", re.IGNORECASE)
_LONG_TEXT = "BLOB SUB_TYPE TEXT CHARACTER SET UTF8"
_MOMENT = Type(Kind.TIMESTAMP, 4)
_CHARACTERS_IN_A_LITERAL = 8000
_BYTES_GROUPED = 4000
_RAISE_CANCELLED = 3
# A table that is made anew may get its old id, but never its old security class.
_VERSION = "SELECT rdb$security_class, rdb$format FROM rdb$relations WHERE rdb$relation_name = {}"
_changing_tables = Lock()
"""Two transactions that change the catalogue conflict, even over different tables."""


class _MomentAsText(sa.TypeDecorator[datetime]):
    """The driver cannot send a timestamp from before 1858 as one."""

    impl = sa.types.NullType
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else _spelt(value)


def _spelt(moment: datetime) -> str:
    """Firebird takes four digits of a second. A moment with a zone is in UTC."""
    clock = moment.replace(tzinfo=None).isoformat(" ", "microseconds")[:-2]
    return f"{clock} +00:00" if moment.tzinfo else clock


class Firebird(Standard):
    dialect = "firebird"
    distinct = "{} IS DISTINCT FROM {}"
    has_indexes = enforces_keys = True
    stale_errors = ("table id ",)  # ... is not defined.
    most_digits = 18
    declarations: ClassVar = {
        Kind.DOUBLE: "DOUBLE PRECISION",
        Kind.TEXT: _LONG_TEXT,
        Kind.BINARY: "BLOB SUB_TYPE BINARY",
        Kind.TIMESTAMP: "TIMESTAMP",
        Kind.TIMESTAMPTZ: "TIMESTAMP",  # In UTC.
    }
    stored_as: ClassVar = {Kind.TIMESTAMP: _MOMENT, Kind.TIMESTAMPTZ: _MOMENT}
    named_types: ClassVar = {
        "SMALLINT": Type(Kind.SMALLINT),
        "BIGINT": Type(Kind.BIGINT),
        "INT128": decimal(39),
        "DECFLOAT": NUMERIC,
    }
    text_key, binary_key = "VARCHAR({}) CHARACTER SET UTF8", "VARCHAR({}) CHARACTER SET OCTETS"
    changing_type = "ALTER COLUMN {name} TYPE {declared}"
    forbidding_nulls = "ALTER COLUMN {name} SET NOT NULL"
    _commits_each = False

    def completed(self, url: sa.URL, address: Address) -> sa.URL:
        """Without a character set, text would arrive in that of each column."""
        return url.set(query={"charset": "UTF8", **url.query})

    def run(self, statement: str, most_rows: int | None) -> Result:
        """A new table or column cannot be used until it is committed."""
        if _CHANGES_TABLES.match(statement):
            with _changing_tables:
                self.commit()
                result = super().run(statement, most_rows)
                self.commit()
            return result
        result = super().run(statement, most_rows)
        if self._commits_each:
            self.commit()
        return result

    @contextmanager
    def autocommit(self) -> Iterator[None]:
        self._commits_each = True
        yield
        self._commits_each = False

    def interrupt(self) -> None:
        """The driver has this only on the client library's own object."""
        self.native._att.cancel_operation(_RAISE_CANCELLED)

    def error_of(self, error: Any) -> Exception:
        if f"expected length {_BYTES_GROUPED}," in str(error):
            return TaskError(
                f"Firebird cannot match rows without a key by values of over {_BYTES_GROUPED - 1:,} bytes; "
                "name a key with `key:`, or say `recreate: true`"
            )
        return super().error_of(error)

    def hold(self, selection: Selection) -> object:
        """A snapshot sees none of the rows of a table that was dropped and made again."""
        table, versions = selection.table, []
        self.rows(self.select(selection.where("1 = 0"), "1"))  # From here on, nobody can drop it.
        for name in table.reads if table.query else (table.name,):
            query = _VERSION.format(self.literal(self.stored_name(name.name)))
            then = [tuple(row) for row in self.rows(query)]
            with self.waiting(), self.native.transaction_manager() as later, later.cursor() as cursor:
                if cursor.execute(query).fetchall() != then:
                    raise StaleSnapshot(f"{name} was altered or replaced")
            versions.append(then)
        return [super().hold(selection), versions]

    def schemas(self) -> list[str]:
        return []

    def user_schemas(self) -> Sequence[str | None]:
        return [None]

    def create_schema(self, schema: str) -> None:
        raise TaskError(f"Firebird has no schemas; name the table without '{schema}'")

    def type_of(self, reflected: Any, declared: str) -> Type:
        if "OCTETS" in declared or base_name(declared).endswith("BINARY"):
            return Type(Kind.BINARY)
        type_ = super().type_of(reflected, declared)
        return type_._replace(size=_MOMENT.size) if base_name(declared) == "TIMESTAMP" else type_

    def text_literal(self, text: str) -> str:
        starts = range(0, len(text) or 1, _CHARACTERS_IN_A_LITERAL)
        pieces = (text[start : start + _CHARACTERS_IN_A_LITERAL] for start in starts)
        spelt = ["'" + piece.replace("'", "''") + "'" for piece in pieces]
        return spelt[0] if len(spelt) == 1 else " || ".join(f"CAST({each} AS {_LONG_TEXT})" for each in spelt)

    def moment_literal(self, moment: datetime) -> str:
        return f"TIMESTAMP '{_spelt(moment)}'"

    def bound_type(self, column: Column) -> sa.types.TypeEngine[Any]:
        return _MomentAsText() if base_name(column.declared) == "TIMESTAMP" else super().bound_type(column)

    def comparable(self, expression: str, column: Column) -> str:
        """A collation may ignore case, and each ignores trailing spaces or zeros."""
        return self._as_bytes(expression, column, "BLOB SUB_TYPE BINARY")

    def groupable(self, expression: str, column: Column) -> str:
        """Blobs are grouped by their ids, whatever they hold."""
        return self._as_bytes(expression, column, f"VARCHAR({_BYTES_GROUPED}) CHARACTER SET OCTETS")

    def _as_bytes(self, expression: str, column: Column, declared: str) -> str:
        if column.type.kind is Kind.TEXT:
            return f"CAST(CAST({expression} AS {_LONG_TEXT}) || '|' AS {declared})"
        return f"CAST({expression} || x'01' AS {declared})" if column.type.kind is Kind.BINARY else expression

    def limited(self, query: str, count: int) -> str:
        return f"{query} ROWS {count}"

    def running_sum(self, sign: str, partition: str, order: str) -> str:
        """Before 4.0 a window has no frame, so its sum takes in all rows of the same sign."""
        total = f"sum({sign}) OVER (PARTITION BY {partition} ORDER BY {sign} {order})"
        return f"{total} - {sign} * (row_number() OVER (PARTITION BY {partition}, {sign}) - 1)"

    def row_id(self, table: Table) -> str:
        return "CAST(rdb$db_key AS CHAR(8) CHARACTER SET OCTETS)"

    def delete_by_ids(self, table: TableName, row_id: str, ids: str, scope: str) -> None:
        """A subquery would run again for each row."""
        self.execute(
            f"MERGE INTO {self.qualified(table)} target_ USING ({ids}) gone_ "
            f"ON target_.rdb$db_key = gone_.place WHEN MATCHED THEN DELETE"
        )

    def insert(self, table: Table, columns: Sequence[str], query: str) -> int:
        """The clause is refused for a table without such a column."""
        is_overriding = any(column.is_identity for column in table.columns)
        return super().insert(table, columns, f"OVERRIDING SYSTEM VALUE {query}" if is_overriding else query)

    def create_as(self, name: TableName, query: str) -> None:
        raise TaskError("Firebird cannot make a table from a query; write CREATE TABLE and then INSERT")

    def swap(self, new: TableName, old: TableName) -> None:
        """No table can be renamed, so its rows are copied. That would lose what a user's own SQL declares."""
        if not self._is_writing:
            self.drop(new)
            raise TaskError("Firebird has no CREATE OR REPLACE TABLE; write RECREATE TABLE")
        table = self.describe(new)
        assert table
        self.drop(old)
        self.create(table._replace(name=old))
        names = [column.name for column in table.columns]
        self.insert(
            table._replace(name=old), names, f"SELECT {self.listed(names)} FROM {self.qualified(new)}"
        )
        self.commit()
        self.drop(new)
