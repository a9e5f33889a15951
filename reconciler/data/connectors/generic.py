"""Any other database, through SQLAlchemy and the driver that the URL names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zlib import crc32

import sqlalchemy as sa

from reconciler.data.connecting import Address
from reconciler.data.connector import Connector, ValueLimits, Writing
from reconciler.data.connectors.generic_types import Types
from reconciler.data.connectors.generic_values import guessed_column, plain
from reconciler.data.reader import Result
from reconciler.data.spelling import Literal
from reconciler.data.tables import OUR_PREFIX, STAGE, Column, Selection, Table
from reconciler.data.tallies import Tally
from reconciler.errors import TaskError
from reconciler.model.column_types import Kind, Type
from reconciler.sql.names import TableName

if TYPE_CHECKING:
    import pyarrow as pa

_DIALECTS = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}
_TRANSACTIONAL_DDL = ("postgres", "redshift", "tsql")
_LOCAL_FILE_OPTIONS = {
    "mysqldb": "local_infile",
    "pymysql": "local_infile",
    "mariadbconnector": "local_infile",
    "mysqlconnector": "allow_local_infile",
}
_SAMPLE_ROWS = 1000
_KEYS_AT_ONCE = 10_000
_IN_UTC = {
    "postgres": "SET TimeZone = 'UTC'",
    "mysql": "SET time_zone = '+00:00'",
    "snowflake": "ALTER SESSION SET TIMEZONE = 'UTC'",
    "oracle": "ALTER SESSION SET TIME_ZONE = 'UTC'",
}


class Generic(Connector):
    limits = ValueLimits(holds_nul=False, holds_nan=False, holds_infinity=False)
    adds_key_later = hashes_keys = False
    distinct = "({0} <> {1} OR ({0} IS NULL AND {1} IS NOT NULL) OR ({0} IS NOT NULL AND {1} IS NULL))"

    def __init__(self, address: Address) -> None:
        super().__init__()
        self._url = sa.make_url(address.url)
        if self._url.get_backend_name() == "sqlite":
            self._url = self._url.set(database=address.file(), query={"check_same_thread": "false"})
        try:
            engine = sa.create_engine(
                self._url, poolclass=sa.NullPool, connect_args=_without_local_files(self._url)
            )
        except sa.exc.NoSuchModuleError:
            raise TaskError(
                f"no connector reads {self._url.drivername}:// URLs; install its SQLAlchemy dialect"
            ) from None
        with _plain_errors():
            self.driver = engine.connect()
        self._sql = engine.dialect
        self.dialect = _DIALECTS.get(engine.name, engine.name)
        self._types = Types(self._sql, self.dialect)
        self.longest_name = self._sql.max_identifier_length
        self.ignores_case = self.dialect in ("mysql", "tsql", "sqlite")
        self.ignores_table_case = self.dialect in ("tsql", "sqlite")
        self.has_transactional_ddl = self.dialect in _TRANSACTIONAL_DDL
        if self.dialect in _IN_UTC and not address.is_for_scripts:
            self.execute(_IN_UTC[self.dialect])
        self.commit()

    def _send(self, statement: str, **options: Any) -> sa.CursorResult[Any]:
        result: sa.CursorResult[Any] = self.driver.exec_driver_sql(
            statement, execution_options={"no_parameters": True, **options}
        )
        return result

    def run(self, statement: str, most_rows: int | None) -> Result:
        with _plain_errors(), self._send(statement) as result:
            if not result.returns_rows:
                return Result(max(result.rowcount, 0))
            return Result(
                0,
                list(result.keys()),
                result.all() if most_rows is None else result.fetchmany(most_rows or 1),
            )

    def begin(self, to_write: bool = False) -> None:
        """SQLAlchemy begins by itself."""

    def commit(self) -> None:
        with _plain_errors():
            self.driver.commit()

    @contextmanager
    def autocommit(self) -> Iterator[None]:
        self._isolate("AUTOCOMMIT")
        yield
        self._isolate(self.driver.default_isolation_level)

    def _isolate(self, level: Any) -> None:
        self.commit()
        with _plain_errors():
            self.driver.execution_options(isolation_level=level)

    def begin_snapshot(self, shared: Any) -> None:
        if self.dialect in ("postgres", "mysql"):
            self._isolate("REPEATABLE READ")

    def interrupt(self) -> None:
        """DB-API has no way to cancel. Where the driver has none either, a load stops at its next batch."""
        connection = self.driver.connection.dbapi_connection
        with suppress(AttributeError):
            connection.cancel()

    def place(self) -> str:
        """In the words of the database's own connector, where it has one."""
        queries = {
            "postgres": "SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || current_database()",
            "mysql": "SELECT CONCAT_WS(' ', @@hostname, @@port, @@datadir)",
            "sqlite": "SELECT file FROM pragma_database_list",
        }
        url = self._url
        where = (
            self.value(queries[self.dialect])
            if self.dialect in queries
            else (url.host, url.port, url.database)
        )
        return f"{self.dialect} {where}"

    def default_schema(self) -> str | None:
        return self._sql.default_schema_name

    def schemas(self) -> list[str]:
        names: list[str] = sa.inspect(self.driver).get_schema_names()
        return names

    def tables(self, schema: str | None, views: bool = False) -> list[str]:
        inspector = sa.inspect(self.driver)
        return [*inspector.get_table_names(schema), *(inspector.get_view_names(schema) if views else ())]

    def describe(self, name: TableName) -> Table | None:
        inspector = sa.inspect(self.driver)
        if not inspector.has_table(name.name, name.schema):
            return None
        columns = tuple(
            Column(
                c["name"],
                self._types.type_of(c["type"]),
                self._types.declared(c["type"]),
                is_required=not (c["nullable"] or c["default"]),
            )
            for c in inspector.get_columns(name.name, name.schema)
        )
        key = inspector.get_pk_constraint(name.name, name.schema)["constrained_columns"]
        return Table(name, columns, tuple(key))

    def describe_query(self, query: str) -> tuple[Column, ...]:
        """DB-API does not tell types in any common way, so they come from the first rows."""
        result = self.run(query, _SAMPLE_ROWS)
        return tuple(
            guessed_column(name, (row[index] for row in result.rows))
            for index, name in enumerate(result.columns)
        )

    def quote(self, name: str) -> str:
        preparer = self._sql.identifier_preparer
        # Oracle and Snowflake keep plain names in capitals, which SQLAlchemy shows in lower case.
        stored = self._sql.denormalize_name(name) if self._sql.requires_name_normalize else name
        return (
            preparer.initial_quote
            + stored.replace(preparer.final_quote, preparer.final_quote * 2)
            + preparer.final_quote
        )

    def literal(self, value: Literal) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, datetime) and self.dialect in ("mysql", "sqlite"):
            value = value.replace(tzinfo=None)
        text = str(sa.literal(value).compile(dialect=self._sql, compile_kwargs={"literal_binds": True}))
        return (
            text.replace("%%", "%")
            if getattr(self._sql.identifier_preparer, "_double_percents", False)
            else text
        )

    def as_text(self, expression: str) -> str:
        """Python spells the value."""
        return expression

    def readable(self, column: Column) -> str:
        """Drivers parse JSON and arrays into Python objects, which have lost the spelling."""
        name = self.quote(column.name)
        if self.dialect == "mysql" and column.declared.startswith("FLOAT"):
            return f"{name} + 0e0"
        return (
            f"CAST({name} AS TEXT)"
            if self.dialect == "postgres" and column.type.kind in (Kind.TEXT, Kind.JSON)
            else name
        )

    def comparable(self, expression: str, column: Column) -> str:
        exactly = {
            "mysql": "CAST({} AS BINARY)",
            "tsql": "CAST({} AS VARBINARY(max))",
            "postgres": "CAST({} AS TEXT)",
        }
        is_text = column.type.kind in (Kind.TEXT, Kind.JSON)
        return exactly.get(self.dialect, "{}").format(expression) if is_text else expression

    def has_rows(self, table: Table) -> bool:
        query = sa.select(1).select_from(sa.table(table.name.name, schema=table.name.schema)).limit(1)
        return self.driver.execute(query).first() is not None

    def key_hashes(self, keys: Selection) -> Iterator[int]:
        """No function hashes in every database."""
        with _plain_errors(), self._send(self.in_order(keys), yield_per=_KEYS_AT_ONCE) as result:
            yield from (crc32(repr([plain(value) for value in row]).encode()) for row in result)

    def tally(self, keys: Selection) -> Tally:
        return Tally.of(self.key_hashes(keys))

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        from reconciler.data.row_batches import Rows, batches_of, exact_array

        def convert(rows: Rows) -> list[pa.Array]:
            return [exact_array([plain(value) for value in values]) for values in zip(*rows, strict=True)]

        with _plain_errors(), self._send(self.select(selection), stream_results=True) as result:
            yield from batches_of(result.fetchmany, convert)

    def declare(self, type_: Type, key_size: int = 0) -> tuple[str, Type]:
        return self._types.declare(type_, key_size)

    def append(self, table: Table, batches: Iterator[pa.RecordBatch]) -> None:
        # Keys of our own, since a column's name may not be fit to name a parameter.
        columns: list[sa.Column[Any]] = [
            sa.Column(column.name, key=f"c{number}") for number, column in enumerate(table.columns)
        ]
        insert = sa.Table(table.name.name, sa.MetaData(), *columns, schema=table.name.schema).insert()
        for batch in batches:
            with _plain_errors():
                self.driver.execute(insert, batch.rename_columns([c.key for c in columns]).to_pylist())

    def create_stage(self, table: Table, name: TableName = STAGE) -> Table:
        """A real table, since temporary ones differ everywhere. The next load drops one that a crash left."""
        purpose = f"{name.name.removeprefix(OUR_PREFIX)}{len(self._spent)}"
        stage = self.stage_for(table, self.scratch_name(table.name, purpose))
        self.drop(stage.name)
        self.create(stage, is_unique=False)
        if self.dialect not in ("snowflake", "redshift"):
            super().index(stage, is_unique=False)
        return stage

    def prepare_stage(self, stage: Table) -> None:
        """It has had its index from the start, since DDL may commit."""

    def drop_stage(self, stage: Table) -> None:
        """After the commit, since DDL may commit rows without their cursor."""
        self._spent.append(stage.name)

    @contextmanager
    def writing(self, table: TableName) -> Iterator[Writing]:
        self._spent: list[TableName] = []
        with super().writing(table) as writing:
            yield writing
        for name in self._spent:
            self.drop(name)
        self.commit()

    def index(self, table: Table, is_unique: bool = True) -> None:
        """Primary keys are part of the definition, and not every database has other indexes."""

    def drop(self, name: TableName) -> None:
        if sa.inspect(self.driver).has_table(name.name, name.schema):
            self.execute(f"DROP TABLE {self.qualified(name)}")

    def swap(self, new: TableName, old: TableName) -> None:
        if self.dialect != "tsql":
            super().swap(new, old)
            return
        self.drop(old)
        self.execute(f"EXEC sp_rename {self.literal(self.qualified(new))}, {self.literal(old.name)}")

    def create_as(self, name: TableName, query: str) -> None:
        if self.dialect == "tsql":
            self.execute(f"SELECT * INTO {self.qualified(name)} FROM ({query}) query")
        else:
            super().create_as(name, query)

    def widen_column(self, table: TableName, column: Column) -> None:
        verbs = {"mysql": "MODIFY {} {}", "oracle": "MODIFY {} {}", "tsql": "ALTER COLUMN {} {}"}
        change = verbs.get(self.dialect, "ALTER COLUMN {} TYPE {}").format(
            self.quote(column.name), column.declared
        )
        self.execute(f"ALTER TABLE {self.qualified(table)} {change}")

    def allow_nulls(self, table: TableName, column: Column) -> None:
        if self.dialect in ("mysql", "oracle", "tsql"):
            self.widen_column(table, column._replace(declared=f"{column.declared} NULL"))
        else:
            super().allow_nulls(table, column)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Without the statement and its rows, which SQLAlchemy appends."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise TaskError(str(error.orig)) from None


def _without_local_files(url: sa.URL) -> dict[str, bool]:
    """MySQL's drivers would let a statement send any file of this machine's, and some do by default."""
    if url.get_backend_name() not in ("mysql", "mariadb"):
        return {}
    option = _LOCAL_FILE_OPTIONS.get(url.get_driver_name())
    return {option: False} if option else {}


def connect(address: Address) -> Connector:
    return Generic(address)
