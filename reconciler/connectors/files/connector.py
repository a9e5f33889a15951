"""A folder of CSV and Parquet files, one for each table. A scratch DuckDB does whatever needs SQL."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import pyarrow as pa

from reconciler.connectors.arrow.conforming import UNFIT, conform
from reconciler.connectors.connecting import Address
from reconciler.connectors.connector import Connector, ValueLimits, Writing
from reconciler.connectors.duckdb.connector import DuckDb
from reconciler.connectors.files.csv import CsvFile, delimiter_of, write_csv
from reconciler.connectors.files.folders import Folder, stem
from reconciler.connectors.files.locks import locked
from reconciler.connectors.ledger import Ledger, Owner, State
from reconciler.connectors.tables import OUR_PREFIX, Column, Selection, Table, until_guessed_right
from reconciler.errors import TaskError
from reconciler.model.tasks.column_types import Kind, parse_type
from reconciler.model.tasks.replicate import Csv
from reconciler.sql.names import TableName

_NOTES_FORMAT = 1
_PLAIN_SCALE = 6
_ROWS_IN_A_GROUP = 65_536


class _Scratch(DuckDb):
    limits = ValueLimits(takes_packed_uuids=True)
    hashes_rows = ignores_table_case = False

    def __init__(self, address: Address) -> None:
        self._folder = Folder(address)
        self._spill = TemporaryDirectory(prefix="reconcile-")
        super().__init__(":memory:", {"temp_directory": self._spill.name})
        self._csv = Csv()

    def close(self) -> None:
        super().close()
        self._spill.cleanup()

    def place(self) -> str:
        return self._folder.place

    def user_schemas(self) -> Sequence[str | None]:
        return [None, *sorted(self._folder.subfolders())]

    def identity_of(self, name: TableName) -> TableName:
        name = _with_suffix_joined(name)
        return super().identity_of(name._replace(name=stem(name.name)))

    def has_table(self, name: TableName) -> bool:
        return self._folder.file_of(name) is not None

    def ledger_rows(self, ledger: TableName) -> Sequence[Sequence[str]]:
        return [
            (stem(file), *entry)
            for file in self._folder.files(ledger.schema)
            for entry in self._folder.notes("/".join(filter(None, (ledger.schema, file)))).get("loads", ())
        ]

    def locate(self, name: TableName) -> TableName:
        """A schema is a subfolder, and a suffix is no part of a table's name."""
        name = _with_suffix_joined(name)
        self._suffix = name.name[len(stem(name.name)) :] or f".{self._folder.format}"
        return name._replace(name=stem(name.name))

    def _open(self, path: str) -> Any:
        notes = self._folder.notes(path)
        # A file that someone has replaced since is read like any other.
        is_ours = self._folder.size(path) == notes.get("size") or notes.get("is_writing")
        declared = {name: parse_type(type_) for name, type_ in notes["columns"].items()} if is_ours else None
        try:
            if not path.lower().endswith(".parquet"):
                return CsvFile(path, partial(self._folder.stream, path), self._csv, declared, self.log)
            from reconciler.connectors.files.parquet import ParquetFile

            return ParquetFile(partial(self._folder.open, path), declared)
        except (pa.ArrowInvalid, OSError) as error:
            raise TaskError(f"{path} cannot be read: {error}") from None

    def _import(self, name: TableName, file: Any, lists: Mapping[str, str] | None = None) -> None:
        """`lists` has the type of the items in each column that we wrote as lists."""
        elements = {column: parse_type(type_) for column, type_ in (lists or {}).items()}
        stored = [column._replace(element=elements.get(column.name)) for column in file.columns]
        columns = tuple(self.column_for(column, "") for column in stored)
        if name.schema:
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.quote(name.schema)}")
        self.drop(name)
        self.create(Table(name, columns))
        for batch in file.read(stored):
            arrays = list(map(self._conformed, batch.columns, columns, file.columns))
            self.append(Table(name, columns), iter([pa.record_batch(arrays, names=batch.schema.names)]))

    def _conformed(self, values: pa.Array, column: Column, origin: Column) -> pa.Array:
        if column.element:
            return values
        try:
            return conform(values, column.type, DuckDb.limits, origin.type)
        except UNFIT as error:
            raise TaskError(f"column {column.name} is not all {column.type}: {error}") from None


class FolderSource(_Scratch):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._files: dict[TableName, Any] = {}
        self._imported: set[TableName] = set()

    def begin_snapshot(self, shared: Any) -> None:
        """Files have none."""
        self.begin(to_write=True)
        self.commit()

    def end_snapshot(self) -> None:
        self.read_files_as(self._csv)

    def read_files_as(self, options: Csv | None) -> None:
        self._csv = options or Csv()
        for name in self._imported:
            self.drop(name)
        self._files, self._imported = {}, set()

    def schemas(self) -> list[str]:
        return self._folder.subfolders()

    def tables(self, schema: str | None, views: bool = False) -> list[str]:
        return sorted(set(map(stem, self._folder.files(schema) + self._folder.datasets(schema))))

    def describe(self, name: TableName) -> Table | None:
        if (path := self._folder.file_of(name)) is None:
            for dataset in self._folder.datasets(name.schema):
                if name.name in (dataset, stem(dataset)):
                    raise TaskError(
                        f"{dataset} is a folder of parts, and a table is one file; write it as one file, "
                        "or leave it out with `exclude`"
                    )
            return None
        subfolder, _, file = path.rpartition("/")
        name = TableName(subfolder or None, stem(file))
        if name not in self._files:
            self._files[name] = self._open(path)
        columns, key = self._files[name].columns, tuple(self._folder.notes(path).get("key", ()))
        is_whole = {column.name for column in columns}.issuperset(key)
        return Table(name, columns, key if is_whole else (), is_key_enforced=False)

    def hold(self, selection: Selection) -> object:
        """Any row of a file that has been written anew may differ, whatever its cursor says."""
        table = selection.table
        paths = (self._folder.file_of(name) for name in (table.reads if table.query else (table.name,)))
        return [self._folder.version(path) for path in paths if path]

    def relation(self, table: Table) -> str:
        if not table.query and table.name not in self._imported:
            self._import(table.name, self._files[table.name])
            self._imported.add(table.name)
        return super().relation(table)

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        if selection.conditions or selection.table.query:
            return super().read(selection)
        batches: Iterator[pa.RecordBatch] = self._files[selection.table.name].read(selection.columns)
        return batches


class FolderDestination(_Scratch):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._stopped = Event()
        self._holds_lists = False

    def column_for(self, column: Column, dialect: str, key_size: int = 0) -> Column:
        return super().column_for(
            column if self._holds_lists else column._replace(element=None), dialect, key_size
        )

    def begin(self, to_write: bool = False) -> None:
        if not to_write:
            raise TaskError("a folder runs no SQL; copy its files into a database first")
        super().begin(to_write)

    def index(self, table: Table, is_unique: bool = True) -> None:
        self._key = table.key if is_unique else ()

    def interrupt(self) -> None:
        self._stopped.set()
        super().interrupt()

    @contextmanager
    def writing(self, table: TableName) -> Iterator[Writing]:
        if table.name.startswith(OUR_PREFIX):
            yield Writing()
            return
        if "/" in table.name:
            raise TaskError(f"'{table.name}' cannot be a file's name; choose another with `to:`")
        with locked(self._folder.lock_file(table), self._stopped), self._imported(table) as writing:
            yield writing

    @contextmanager
    def looking_at(self, table: TableName) -> Iterator[None]:
        with self._imported(table) as writing:
            writing.only_looked = True
            yield

    @contextmanager
    def _imported(self, table: TableName) -> Iterator[Writing]:
        """Brings the file into the scratch database, and afterwards writes it anew if it changed."""
        named = table._replace(name=table.name + self._suffix)
        existing = self._folder.file_of(named) or self._folder.file_of(table)
        path = existing or "/".join(filter(None, named))
        notes, ledger = self._folder.notes(path), Ledger(self, table)
        ledger.create()
        self._holds_lists = path.lower().endswith(".parquet")
        self._key = tuple(notes.get("key", ()))
        with super().writing(table) as writing:
            if existing:
                file = self._open(path)
                until_guessed_right(lambda: self._import(table, file, notes.get("lists")))
            states = _states(notes)
            ledger.write(states if self._is_as_left(path, notes) else _unsure(states))
            yield writing
            if not writing.only_looked:
                self._export(table, path, ledger.entries(), notes, writing.is_changed)
            self.drop(table)

    def _is_as_left(self, path: str, notes: dict[str, Any]) -> bool:
        """The cursors in the notes do not hold for a file that someone has replaced or restored."""
        size, written_at = self._folder.version(path)
        return bool(size == notes.get("size") and written_at == notes.get("written_at", written_at))

    def _written(self, column: Column, path: str) -> str:
        """Arrow would write a small decimal to CSV as 1E-7."""
        if column.element and path.lower().endswith(".parquet"):
            is_spelt = column.element.kind in (Kind.UUID, Kind.TIME)
            return f"{self.quote(column.name)}::TEXT[]" if is_spelt else self.quote(column.name)
        is_spelt = column.type.scale > _PLAIN_SCALE and not path.lower().endswith(".parquet")
        return self.as_text(self.quote(column.name)) if is_spelt else self.readable(column)

    def _export(
        self, name: TableName, path: str, entries: dict[Owner, State], old: dict[str, Any], is_changed: bool
    ) -> None:
        table = self.describe(name)
        assert table
        if self._folder.notes(path) != old:
            raise TaskError(
                f"a run on another machine wrote {path} meanwhile, so nothing was written; run again"
            )

        def note(states: dict[Owner, State], **more: Any) -> None:
            loads = [[*owner, state.dumps()] for owner, state in states.items()]
            lists = {c.name: str(c.element) for c in table.columns if c.element and self._holds_lists}
            columns = {c.name: Kind.JSON.value if c.name in lists else str(c.type) for c in table.columns}
            notes = {
                "format": _NOTES_FORMAT,
                "columns": columns,
                "lists": lists,
                "key": self._key,
                "loads": loads,
            }
            self._folder.write_notes(path, notes | more)

        if is_changed:
            # Two files cannot change as one. If we die between them, the next run compares every row.
            former = _states(old)
            states = {
                owner: former.get(owner, replace(state, appended_by=None)) for owner, state in entries.items()
            }
            note(_unsure(states), is_writing=True)
            if path.lower().endswith(".parquet"):
                from reconciler.connectors.files.parquet import write_parquet as write
            else:
                write = partial(write_csv, delimiter=delimiter_of(path))
            values = ", ".join(
                f"{self._written(column, path)} AS {self.quote(column.name)}" for column in table.columns
            )
            rows = self.driver.sql(self.select(Selection(table, ()), values)).to_arrow_reader(
                _ROWS_IN_A_GROUP
            )
            self._folder.write(path, partial(write, rows))
        size, written_at = self._folder.version(path)
        is_ours = is_changed or old.get("is_writing")
        note(entries, size=size if is_ours else old.get("size"), written_at=written_at)


def _states(notes: dict[str, Any]) -> dict[Owner, State]:
    return {Owner(job, task): State.loads(state) for job, task, state in notes.get("loads", ())}


def _unsure(states: dict[Owner, State]) -> dict[Owner, State]:
    """Has the next load of each owner compare every row."""
    return {owner: replace(state, fingerprint="") for owner, state in states.items()}


def _with_suffix_joined(name: TableName) -> TableName:
    """`orders.csv` reads as the table csv in the schema orders."""
    return TableName(None, f"{name.schema}.{name.name}") if stem(f".{name.name}") == "" else name


def connect(address: Address) -> Connector:
    return (FolderSource if address.is_source else FolderDestination)(address)
