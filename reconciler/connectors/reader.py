"""The part of a connector that asks: statements, the catalogue, and rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from reconciler.connectors.spelling import Spelling
from reconciler.connectors.tables import Column, Selection, Table
from reconciler.connectors.tallies import Tally
from reconciler.connectors.watchdog import Watchdog
from reconciler.sql.names import TableName, pick

if TYPE_CHECKING:
    import pyarrow as pa

    from reconciler.model.tasks.replicate import Csv


_SYSTEM_SCHEMAS = ("information_schema", "performance_schema", "pg_catalog", "mysql", "sys")


class Result(NamedTuple):
    changed: int
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


class Visibility(NamedTuple):
    """What a database knows about which rows an earlier snapshot could not see."""

    mark: str
    """To be given back for the next load."""
    unseen: str | None
    """A condition that every row written since the earlier mark meets. It cannot use an index."""
    had_writers: bool
    """Transactions were open at the earlier mark, so rows may have arrived with any cursor value."""
    is_complete: bool
    """No row can have appeared without meeting the condition."""


class Reader(Spelling):
    hashes_rows = False
    """Whether `digests` can hash its rows in place, for less than it costs to read them."""
    has_md5 = True
    hashes_keys = True
    """Whether it has an expression for `key_hash`."""
    driver: Any

    def __init__(self) -> None:
        self.watchdog = Watchdog(self.interrupt)
        self.in_snapshot = False
        self.log: Callable[[str, str], None] = lambda level, message: None
        """Takes a level and a message, such as a server's warning or how a file was read."""

    # Statements

    def run(self, statement: str, most_rows: int | None) -> Result:
        """Runs one statement, and returns at most `most_rows` of its result."""
        raise NotImplementedError

    def execute(self, statement: str) -> int:
        """Returns how many rows it changed."""
        with self.watchdog:
            return self.run(statement, 0).changed

    def rows(self, query: str) -> Sequence[Sequence[Any]]:
        """A driver may give any value as text."""
        with self.watchdog:
            return self.run(query, None).rows

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def begin(self, to_write: bool = False) -> None:
        self.execute("BEGIN")

    def commit(self) -> None:
        """There is no rollback: after a failure the connection is closed."""
        self.execute("COMMIT")

    def begin_snapshot(self, shared: Any) -> Any:
        """Fixes what reads see. Returns what lets another connection see the same, as `shared`."""
        self.begin()

    def hold(self, selection: Selection) -> object:
        """Proves that all of the selection's rows can be read, and keeps it so until `release_tables`.

        Raises `StaleSnapshot` if a table has been rewritten since the snapshot began. Returns a value, fit
        for JSON, that changes when rows may have changed with no write to them, as after a restore.
        """
        return [(column.name, column.declared) for column in selection.table.columns]

    def check_snapshot(self) -> None:
        """After reading: raises `StaleSnapshot` for a table that only a function or a view has led to."""

    def release_tables(self) -> None:
        """Lets go of the tables that have been read, so that nobody waits for them. The snapshot stays."""

    def end_snapshot(self) -> None:
        if self.in_snapshot:
            self.in_snapshot = False
            self.commit()

    def interrupt(self) -> None:
        """Cancels the statement in progress. Called from another thread."""
        self.driver.interrupt()

    def close(self) -> None:
        self.driver.close()

    # The catalogue

    def place(self) -> str:
        """Equal for two connections to one database, however their URLs are spelt."""
        raise NotImplementedError

    def default_schema(self) -> str | None:
        raise NotImplementedError

    def schemas(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT schema_name FROM information_schema.schemata")]

    def user_schemas(self) -> Sequence[str | None]:
        """Without the database's own."""
        return sorted(name for name in self.schemas() if name.lower() not in _SYSTEM_SCHEMAS)

    def tables(self, schema: str | None, views: bool = False) -> list[str]:
        raise NotImplementedError

    def describe(self, name: TableName) -> Table | None:
        raise NotImplementedError

    def check_sees_all_columns(self, table: Table) -> None:
        """Raises if the catalogue has left out columns that this user may not read."""

    def describe_query(self, query: str) -> tuple[Column, ...]:
        raise NotImplementedError

    def find(self, name: TableName) -> Table | None:
        """Like `describe`, but a name in another letter case will do."""
        if table := self.describe(name):
            return table
        schema = name.schema and pick(name.schema, self.schemas())
        if name.schema and not schema and name.schema.lower() != "dbo":
            return None
        found = pick(name.name, self.tables(schema, views=True))
        return self.describe(TableName(schema, found)) if found else None

    def locate(self, name: TableName) -> TableName:
        """The one spelling of the name of a table to write."""
        return name._replace(schema=None) if name.schema and name.schema == self.default_schema() else name

    def resolve(self, name: TableName) -> TableName:
        """With the schema in which a statement would find the table."""
        return name._replace(schema=name.schema or self.default_schema())

    # Rows

    def read_files_as(self, options: Csv | None) -> None:
        """Matters only to a folder."""

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        """Exact values, in any Arrow type that `conform` can turn into the column's."""
        raise NotImplementedError

    def explain_failure(self, error: Exception, selection: Selection) -> None:
        """Raises a clearer error, if this one came from reading the selection and its cause can be found."""

    def count(self, selection: Selection) -> int:
        return int(self.value(self.select(selection, "count(*)")))

    def key_hash(self, key: Sequence[Column]) -> str:
        """An expression for 32 bits that depend on these columns. Only this database need agree with it."""
        raise NotImplementedError

    def key_hashes(self, keys: Selection) -> Iterable[int]:
        """In the order of the keys."""
        return (int(each) for (each,) in self.rows(self.in_order(keys, self.key_hash(keys.columns))))

    def tally(self, keys: Selection) -> Tally:
        total = self.as_text(f"coalesce(sum({self.key_hash(keys.columns)}), 0)")
        return Tally(*map(int, self.rows(self.select(keys, f"count(*), {total}"))[0]))

    def has_rows(self, table: Table) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.relation(table)} LIMIT 1"))

    def visibility(self, table: Table, mark: str | None) -> Visibility | None:
        return None
