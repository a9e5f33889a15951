"""Expressions that hash a row inside its database, to the same number in each database that has the row.

Two rows that differ never have the same text. The reverse need not hold: where databases spell a value
differently, its range only seems to differ, and its rows are then compared one by one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

from reconciler.connectors.connector import Connector
from reconciler.connectors.tables import Column
from reconciler.model.tasks.column_types import Kind
from reconciler.replication.drift import Pair

# PostgreSQL's functions take at most 100 arguments.
_PARTS_AT_ONCE = 90
OF_ANY_LENGTH = (Kind.TEXT, Kind.JSON, Kind.BINARY)


class Digest:
    """The first 60 bits of the MD5 of the values as text, or of their SHA-256 where a server has no MD5."""

    spellings: ClassVar[dict[Kind, str]]
    number: str
    md5 = "md5({})"
    sha256 = "sha256({})"
    quotient = "{} / {}"
    seeks_ranges = True
    """Whether an index finds many ranges of keys sooner than a scan does."""
    concat = "concat({})"
    length = "octet_length({})"
    without_zeros = "rtrim(rtrim(({})::text, '0'), '.')"

    def __init__(self, connector: Connector, with_md5: bool = True) -> None:
        self._db = connector
        self._hash = self.md5 if with_md5 else self.sha256

    @contextmanager
    def summing(self) -> Iterator[None]:
        """Around a query that sums hashes, inside a transaction."""
        yield

    def of(self, columns: Sequence[Column], others: Sequence[Column]) -> str:
        """`others` are the same columns on the other side."""
        parts = [part for pair in zip(columns, others, strict=True) for part in (*self._parts(*pair), "'|'")]
        while len(parts) > 1:
            chunks = (parts[i : i + _PARTS_AT_ONCE] for i in range(0, len(parts), _PARTS_AT_ONCE))
            parts = [self.concat.format(", ".join(chunk)) for chunk in chunks]
        return self.number.format(self._hash.format(parts[0]))

    def _parts(self, column: Column, other: Column) -> tuple[str, ...]:
        """NULL adds nothing. Text has its length before it, so that no value can pass for two, or none."""
        text = self.spellings.get(column.type.kind, "{0}").format(self._value(column))
        if column.type.kind is Kind.DECIMAL and column.type.scale != other.type.scale:
            text = f"CASE WHEN {text} = floor({text}) THEN {self._db.as_text(f'floor({text})')} ELSE "
            text += f"{self.without_zeros.format(self._value(column))} END"
        is_long = column.type.kind in OF_ANY_LENGTH and other.type.kind is not Kind.UUID
        return (self.length.format(text), "':'", text) if is_long else (text,)

    def _value(self, column: Column) -> str:
        name = self._db.quote(column.name)
        is_text = column.type.kind is Kind.TEXT and not column.declared.startswith("character(")
        return self._db.as_text(name) if is_text else name


class _Postgres(Digest):
    spellings: ClassVar = {
        Kind.BOOLEAN: "{0}::int",
        Kind.DECIMAL: "{0}::numeric",
        Kind.REAL: "{0}::float8",
        Kind.TIMESTAMPTZ: "{0}::timestamp",
        Kind.JSON: "{0}::text",
        Kind.BINARY: "encode({0}, 'hex')",
    }
    sha256 = "encode(sha256(convert_to({}, 'UTF8')), 'hex')"
    number = "('x' || {}::varchar(15))::bit(60)::bigint"

    @contextmanager
    def summing(self) -> Iterator[None]:
        """The planner expects a group for each row, and would sort the whole rows first."""
        self._db.execute(
            "SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL parallel_tuple_cost = 0"
        )
        yield
        self._db.execute("RESET enable_sort; RESET jit; RESET parallel_tuple_cost")


class _BetweenPostgres(_Postgres):
    """The binary form of the row, which spares spelling the values. `hash_record` would miss differences."""

    def __init__(self, connector: Connector, is_source: bool) -> None:
        super().__init__(connector)
        self._is_source = is_source

    def of(self, columns: Sequence[Column], others: Sequence[Column]) -> str:
        pairs = zip(columns, others if self._is_source else columns, strict=True)
        values = ", ".join(f"{self._db.quote(column.name)}::{target.declared}" for column, target in pairs)
        return f"(hash_array_extended(ARRAY[record_send(ROW({values}))], 0) & {2**60 - 1})"


class _DuckDb(Digest):
    _FLOAT = (
        "CASE WHEN {0} = trunc({0}) AND abs({0}) < 1e15 THEN {0}::bigint::text ELSE {0}::double::text END"
    )
    spellings: ClassVar = {
        Kind.BOOLEAN: "{0}::int",
        Kind.REAL: _FLOAT,
        Kind.DOUBLE: _FLOAT,
        Kind.TIMESTAMPTZ: "if(isfinite({0}), make_timestamp(epoch_us({0})), {0}::timestamp)",
        Kind.JSON: "{0}::text",
        Kind.BINARY: "lower(hex({0}))",
    }
    number = "('0x' || left({}, 15))::bigint"
    quotient = "{} // {}"
    seeks_ranges = False
    length = "strlen({})"


class _MySql(Digest):
    without_zeros = "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {}))"
    _MOMENT = without_zeros.format("CAST({0} AS DATETIME(6))")
    spellings: ClassVar = {
        Kind.DOUBLE: "{0} + 0e0",
        Kind.TIME: without_zeros.format("CAST({0} AS TIME(6))"),
        Kind.TIMESTAMP: _MOMENT,
        Kind.TIMESTAMPTZ: _MOMENT,
        Kind.BINARY: "LOWER(HEX({0}))",
    }
    sha256 = "SHA2({}, 256)"
    number = "CAST(CONV(LEFT({}, 15), 16, 10) AS SIGNED)"
    quotient = "{} DIV {}"
    # Text that is longer than a packet becomes NULL, and must then equal nothing.
    concat = "COALESCE(CONCAT_WS(_binary'', {}), RAND())"

    def _value(self, column: Column) -> str:
        value, is_recoded = self._db.readable(column), column.type.kind is Kind.TEXT and not column.is_utf8
        return f"CONVERT({value} USING utf8mb4)" if is_recoded else f"({value})"


_BY_DIALECT: dict[str, type[Digest]] = {"postgres": _Postgres, "duckdb": _DuckDb, "mysql": _MySql}


def digests_for(
    source: Connector, destination: Connector, pairs: Sequence[Pair]
) -> tuple[Digest, Digest] | None:
    if not (source.hashes_rows and destination.hashes_rows):
        return None
    # A cast to a narrower type could hide a difference.
    if source.dialect == destination.dialect == "postgres" and all(t.type.holds(s.type) for s, t in pairs):
        return _BetweenPostgres(source, True), _BetweenPostgres(destination, False)
    with_md5 = source.has_md5 and destination.has_md5
    return _BY_DIALECT[source.dialect](source, with_md5), _BY_DIALECT[destination.dialect](
        destination, with_md5
    )
