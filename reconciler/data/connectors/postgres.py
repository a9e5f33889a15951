"""PostgreSQL's SQL and catalogue, whichever driver carries them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from reconciler.data.connector import Connector, ValueLimits, Writing
from reconciler.data.connectors.postgres_probe import IDENTITY, Identity, activity, with_connect_timeout
from reconciler.data.liveness import Liveness
from reconciler.data.reader import Visibility
from reconciler.data.tables import Column, Table
from reconciler.model.column_types import INTEGER_DIGITS, NUMERIC, TEXT, Kind, Type, known_type
from reconciler.sql.names import TableName

SETTINGS = """SET TimeZone = 'UTC'; SET client_encoding = 'UTF8'; SET DateStyle = 'ISO';
SET standard_conforming_strings = on; SET extra_float_digits = 3"""
# A domain is read as its base type. Other types of the user's own, such as enums, may not exist elsewhere.
DECLARED = """CASE WHEN base.oid < 10000 AND base.typsend <> 0 AND base.typname NOT LIKE 'reg%'
THEN format_type(base.oid, CASE WHEN own.typtype = 'd' THEN own.typtypmod ELSE {modifier} END)
ELSE 'text' END"""
TYPES = """pg_type own ON own.oid = {type}
JOIN pg_type base ON base.oid = CASE WHEN own.typtype = 'd' THEN own.typbasetype ELSE own.oid END"""

_COLUMNS = f"""SELECT attname::text, {DECLARED.format(modifier="atttypmod")},
attnotnull AND NOT atthasdef AND attidentity = '',
(SELECT array_position((indkey::int2[])[0:indnkeyatts - 1], attnum) FROM pg_index
 WHERE indrelid = attrelid AND indisprimary), reltuples::bigint
FROM pg_attribute JOIN pg_class class ON class.oid = attrelid JOIN {TYPES.format(type="atttypid")}
WHERE attrelid = to_regclass({{}}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
# Any role can see these locks, and a transaction holds one from its start, before it has written.
_OTHERS_AT_WORK = """SELECT pg_is_in_recovery() OR EXISTS (
SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'virtualxid' AND datname = current_database() AND pid <> pg_backend_pid())"""
_SNAPSHOT = """SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_export_snapshot() END,
txid_snapshot_xmin(txid_current_snapshot()), txid_snapshot_xmax(txid_current_snapshot())"""
# Plain views only, and none with triggers, rules or column grants: those stay, and PostgreSQL names them.
_DEPENDENT_VIEWS = """WITH RECURSIVE dependent(id, depth) AS (
  SELECT {}::regclass::oid, 0 UNION
  SELECT ev_class, depth + 1 FROM dependent JOIN pg_depend ON refobjid = id
    AND classid = 'pg_rewrite'::regclass
  JOIN pg_rewrite rule ON rule.oid = objid WHERE ev_class <> id AND depth < 100)
SELECT oid::regclass::text, concat(
  'CREATE VIEW ', oid::regclass, ' WITH (' || array_to_string(reloptions, ',') || ')',
  ' AS ', pg_get_viewdef(oid),
  format('COMMENT ON VIEW %s IS %L;', oid::regclass, obj_description(oid, 'pg_class')),
  (SELECT string_agg(format('COMMENT ON COLUMN %s.%I IS %L;',
     oid::regclass, attname, col_description(oid, attnum)), '') FROM pg_attribute WHERE attrelid = oid),
  (SELECT string_agg(format('GRANT %s ON %s TO %s%s;', privilege_type, oid::regclass,
     CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
     CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '') FROM aclexplode(relacl)),
  'ALTER VIEW ', oid::regclass, ' OWNER TO ', relowner::regrole)
FROM pg_class JOIN (SELECT id, max(depth) AS depth FROM dependent GROUP BY id) deepest ON id = oid
WHERE relkind = 'v' AND NOT relhastriggers AND (SELECT count(*) FROM pg_rewrite WHERE ev_class = id) = 1
AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND (attacl IS NOT NULL OR atthasdef))
ORDER BY depth"""
_DECLARED_AS = {Kind.DOUBLE: "double precision", Kind.BINARY: "bytea"}
_COMPARABLE_XIDS = 2**30


class Snapshot(NamedTuple):
    name: str | None
    horizon: int
    """Every transaction before this one had ended."""
    had_writers: bool


class Postgres(Connector):
    dialect = "postgres"
    limits = ValueLimits(holds_nul=False, days=(-2_440_588, 106_751_990), takes_packed_uuids=True)
    longest_name = 63
    hashes_rows = True
    _snapshot: Snapshot

    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = with_connect_timeout(url)
        self.liveness = Liveness()
        self._identity: Identity | None = None

    def configure(self, socket: int | None) -> None:
        """To be called once the driver has connected, with the descriptor of its socket."""
        if socket is not None:
            self.liveness.watch(socket, lambda: activity(self.url, self._identity))
        self.execute(SETTINGS)
        self._identity = Identity(*self._facts[4:])
        if int(self._facts[2]) >= 140_000 and "linux" in self._facts[3]:
            # So that the server stops work, and lets go of its locks, when our process is killed.
            self.execute("SET client_connection_check_interval = 1000")

    @cached_property
    def _facts(self) -> Sequence[Any]:
        place = "pg_postmaster_start_time() || ' ' || current_database()"
        version = "current_setting('server_version_num')"
        return self.rows(f"SELECT {place}, current_schema()::text, {version}, version(), {IDENTITY}")[0]

    def begin_snapshot(self, shared: Snapshot | None) -> Snapshot:
        others_at_work = self.value(_OTHERS_AT_WORK)
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if shared and shared.name:
            self.execute(f"SET TRANSACTION SNAPSHOT {self.literal(shared.name)}")
            self._snapshot = shared
        else:
            name, horizon, next_id = self.rows(_SNAPSHOT)[0]
            self._snapshot = Snapshot(name, horizon, others_at_work or horizon != next_id)
        return self._snapshot

    @contextmanager
    def writing(self, table: TableName) -> Iterator[Writing]:
        with super().writing(table) as writing:
            self.rows(f"SELECT pg_advisory_xact_lock(hashtextextended({self.literal(str(table))}, 0))::text")
            yield writing

    def place(self) -> str:
        return f"postgres {self._facts[0]}"

    def default_schema(self) -> str | None:
        schema: str | None = self._facts[1]
        return schema

    def schemas(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT nspname::text FROM pg_namespace")]

    def tables(self, schema: str | None, views: bool = False) -> list[str]:
        kinds = (
            "relkind IN ('r', 'p', 'v', 'm', 'f')"
            if views
            else "relkind IN ('r', 'p') AND NOT relispartition"
        )
        query = "SELECT relname::text FROM pg_class JOIN pg_namespace space ON space.oid = relnamespace"
        here = self.literal(schema or self.default_schema())
        return [name for (name,) in self.rows(f"{query} WHERE nspname = {here} AND {kinds}")]

    def describe(self, name: TableName) -> Table | None:
        rows = self.rows(_COLUMNS.format(self.literal(self.qualified(name))))
        key = tuple(name for _, name in sorted((row[3], row[0]) for row in rows if row[3] is not None))
        columns = tuple(column_of(*row[:3]) for row in rows)
        return Table(name, columns, key, estimate=max(rows[0][4], 0) or None) if rows else None

    def comparable(self, expression: str, column: Column) -> str:
        """Some types have no equality, and for others 1.0 equals 1.00."""
        is_loose = column.is_opaque or column.type in (NUMERIC, Type(Kind.JSON))
        return self.as_text(expression) if is_loose else expression

    def visibility(self, table: Table, mark: str | None) -> Visibility | None:
        """Each row carries the id of the transaction that wrote it, however long that stayed open."""
        if table.query:
            return None
        is_it = f"oid = {self.literal(self.qualified(table.name))}::regclass"
        has_foreign_parts = "SELECT FROM pg_inherits JOIN pg_foreign_table ON ftrelid = inhrelid"
        ((oid, has_ids, is_plain),) = self.rows(
            f"SELECT oid::bigint, relkind IN ('r', 'p') "
            f"AND NOT (relhassubclass AND EXISTS ({has_foreign_parts})) "
            "AND has_table_privilege(oid, 'SELECT'), "
            f"NOT (relhassubclass OR relrowsecurity) FROM pg_class WHERE {is_it}"
        )
        if not has_ids:
            return None
        then_oid, then, had_writers = map(int, mark.split()) if mark else (0, 0, 0)
        is_comparable = then_oid == oid and 0 <= self._snapshot.horizon - then < _COMPARABLE_XIDS
        return Visibility(
            f"{oid} {self._snapshot.horizon} {int(self._snapshot.had_writers)}",
            f"age(xmin) BETWEEN 0 AND age('{then % 2**32}'::xid)" if is_comparable else None,
            bool(had_writers),
            is_plain,
        )

    def declare(self, type_: Type, key_size: int = 0) -> tuple[str, Type]:
        return _DECLARED_AS.get(type_.kind, str(type_)), type_

    def column_for(self, column: Column, dialect: str, key_size: int = 0) -> Column:
        if dialect == self.dialect and column.declared:
            return column._replace(is_required=False)
        return super().column_for(column, dialect, key_size)

    def key_hash(self, key: Sequence[Column]) -> str:
        seed = "0"
        for column in key:
            name, is_integer = self.quote(column.name), column.type.kind in INTEGER_DIGITS
            seed = (
                f"hashint8extended({name}, {seed})"
                if is_integer
                else f'hashtextextended({name}::text COLLATE "C", {seed})'
            )
        return f"({seed} & {2**32 - 1})"

    def prepare_stage(self, stage: Table) -> None:
        self.execute(
            f"ANALYZE {self.qualified(stage.name)} ({self.listed(stage.key or [stage.columns[0].name])})"
        )

    def alter_under_views(self, table: TableName, statement: str) -> None:
        """No column changes its type under a view, so views are made again, with their owners and grants."""
        views = self.rows(_DEPENDENT_VIEWS.format(self.literal(self.qualified(table))))
        for name, _ in reversed(views):
            self.execute(f"DROP VIEW {name}")
        self.execute(statement)
        for _, script in views:
            self.execute(script)


def column_of(name: str, declared: str, is_required: bool = False) -> Column:
    declared = "numeric" if declared == "money" else declared
    type_ = known_type(declared)
    return Column(name, type_ or TEXT, declared, is_opaque=type_ is None, is_required=is_required)
