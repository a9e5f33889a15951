"""Has a database parse a `sql` task without running any of it, and whatever tables it has by then."""

from collections.abc import Callable
from contextlib import closing, suppress

from reconciler.connectors.connecting import connect
from reconciler.connectors.connector import Connector
from reconciler.connectors.session import Session
from reconciler.errors import TaskError
from reconciler.model.tasks.sql import Sql
from reconciler.model.variables import Value
from reconciler.sql.lexing import code_of, statements
from reconciler.sql.replacements import parse_replacement
from reconciler.sql.transactions import REPLACES_TABLE, in_our_transaction
from reconciler.tasks.sql.script import Script, dialect_of, text_of

_PARSED = "_reconcile_parsed"
_MYSQL_SYNTAX_ERRORS = (1064, 1149)
_SQLITE_SYNTAX_ERRORS = ("syntax error", "incomplete input", "unrecognized token")


class _NotYetKnown(Exception):
    pass


def check_syntax(task: Sql, session: Session) -> None:
    """A statement that needs a variable of the run is passed over, and so is a database that cannot tell."""

    def value_of(name: str) -> Value:
        try:
            return session.variables.value(name)
        except TaskError:
            raise _NotYetKnown from None

    address = session.address("destination")._replace(is_for_scripts=True)
    if address.connector in ("sqlite", "duckdb"):  # An empty database parses as well, and is nobody's.
        address = address._replace(url=f"{address.connector}://")
    with closing(connect(address)) as database:
        if address.connector == "files":
            database.begin()  # It refuses.
        dialect, words = dialect_of(task, session.job, database), []
        text = text_of(task, session.files)
        for original in [text] if "${" not in text else statements(text, dialect):
            with suppress(_NotYetKnown):
                script = Script(original, dialect, value_of, database)
                for statement, its_words in zip(script.drafts, script.words, strict=True):
                    if "sql_mode" in its_words.lower():
                        return  # It may change how the rest is parsed.
                    _check(statement, its_words, script.quoting, database)
                words += script.words
        in_our_transaction(words)


def _check(statement: str, words: str, quoting: str, database: Connector) -> None:
    if REPLACES_TABLE.match(words) and database.dialect != "duckdb":
        replacement = parse_replacement(statement, quoting, later=())
        rest, query = replacement.rest, replacement.query
        if database.dialect == "sqlite" and query and code_of(query, quoting).lstrip().startswith("("):
            rest = f"AS SELECT * FROM {query}"
        statement = f"CREATE TABLE {replacement.name[-1]} {rest}"
    if (parse := _PARSERS.get(database.dialect)) and (error := parse(statement, database)):
        raise TaskError(error)


def _error_of(statement: str, database: Connector) -> str:
    try:
        with database.autocommit():
            database.execute(statement)
    except Exception as error:  # Each driver has errors of its own.
        return str(error)
    return ""


def _in_postgres(statement: str, database: Connector) -> str | None:
    """The server parses all of a text before it runs the first statement, and stops when that fails."""
    error = _error_of(f"SELECT '{_PARSED}'::int;\n{statement}", database)
    return None if _PARSED in error else error.partition("\n")[0]


def _in_mysql(statement: str, database: Connector) -> str | None:
    database.execute(f"SET @{_PARSED} = CONVERT(x'{statement.encode().hex()}' USING utf8mb4)")
    error = _error_of(f"PREPARE {_PARSED} FROM @{_PARSED}", database)
    is_syntax = error and any(int(row[1]) in _MYSQL_SYNTAX_ERRORS for row in database.rows("SHOW ERRORS"))
    return error if is_syntax else None


def _in_sqlite(statement: str, database: Connector) -> str | None:
    if statement[:7].upper().rstrip() in ("PRAGMA", "EXPLAIN"):  # A pragma acts as it is parsed.
        return None
    error = _error_of(f"EXPLAIN {statement}", database)
    return error if any(cause in error for cause in _SQLITE_SYNTAX_ERRORS) else None


def _in_duckdb(statement: str, database: Connector) -> str | None:
    import duckdb

    try:
        duckdb.extract_statements(statement)
    except duckdb.Error as error:
        return str(error).partition("\n")[0] if isinstance(error, duckdb.ParserException) else None
    return None


_PARSERS: dict[str, Callable[[str, Connector], str | None]] = {
    "postgres": _in_postgres,
    "mysql": _in_mysql,
    "sqlite": _in_sqlite,
    "duckdb": _in_duckdb,
}
