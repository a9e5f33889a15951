"""The settings of a session that decide how a script must be read, and those that translated SQL expects.

This goes by dialect, so that it serves the generic connector too.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.connectors.reader import Reader
from reconciler.errors import TaskError
from reconciler.sql.lexing import ANSI_QUOTES, WITH_BACKSLASHES, WITHOUT_BACKSLASHES

_FOR_TRANSLATIONS = {
    "postgres": {"standard_conforming_strings": "on", "DateStyle": "ISO, MDY"},
    "mysql": {"sql_mode": "STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_ZERO_DATE,NO_ZERO_IN_DATE"},
}
_MYSQL_VALUE_WARNINGS = (1264, 1292, 1365, 1411, 1441, 1916, 1918)
_IN_UTC = {"postgres": {"TimeZone": "UTC"}, "duckdb": {"TimeZone": "UTC"}, "mysql": {"time_zone": "+00:00"}}


def dialect_with_modes(database: Reader) -> str:
    """For `lexing`: the dialect, and the modes that now change what a backslash means."""
    modes: list[str] = []
    if database.dialect == "postgres" and database.value("SHOW standard_conforming_strings") == "off":
        modes = [WITH_BACKSLASHES]
    elif database.dialect == "mysql":
        present = database.value("SELECT @@sql_mode").split(",")
        modes = [mode for mode in (WITHOUT_BACKSLASHES, ANSI_QUOTES) if mode in present]
    return " ".join([database.dialect, *modes])


@contextmanager
def as_translations_expect(database: Reader, is_from_warehouse: bool) -> Iterator[None]:
    """After a failure nothing is put back, since the connection is then closed."""
    wanted = _FOR_TRANSLATIONS.get(database.dialect, {})
    if is_from_warehouse:
        wanted = wanted | _IN_UTC.get(database.dialect, {})
    if is_from_warehouse and database.dialect == "mysql":
        is_mariadb = "MariaDB" in database.value("SELECT VERSION()")
        wanted["collation_connection"] = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"
    if not wanted:
        yield
        return
    template = "@@{}" if database.dialect == "mysql" else "current_setting('{}')"
    (before,) = database.rows(f"SELECT {', '.join(map(template.format, wanted))}")
    present = dict(zip(wanted, before, strict=True))
    changes = {name: value for name, value in wanted.items() if present[name] != value}
    _set(database, changes)
    yield
    _set(database, {name: present[name] for name in changes})


def check_no_value_was_made_up(database: Reader) -> None:
    """After a translated query. Where other databases fail, MySQL warns and gives NULL or 0."""
    for _, code, message in database.rows("SHOW WARNINGS") if database.dialect == "mysql" else ():
        if int(code) in _MYSQL_VALUE_WARNINGS:
            raise TaskError(message)


def _set(database: Reader, values: dict[str, str]) -> None:
    if values:
        separator = ", " if database.dialect == "mysql" else "; SET "
        assignments = (f"{name} = {database.literal(value)}" for name, value in values.items())
        database.execute(f"SET {separator.join(assignments)}")
