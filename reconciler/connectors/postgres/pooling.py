"""Keeps a script's settings behind a pooler, which may lend each transaction another session."""

import re
from collections.abc import Callable

import psycopg
from psycopg.pq import TransactionStatus

from reconciler.connectors.reader import Result
from reconciler.errors import TaskError
from reconciler.sql.lexing import code_of, statements, words_of
from reconciler.sql.sessions import is_setting
from reconciler.sql.transactions import begins_transaction, ends_transaction, undoes_transaction

_DIALECT = "postgres"
_SET = re.compile(r"\s*SET\b(?!\s+SESSION\s+CHARACTERISTICS\b)(?:\s+SESSION\b(?!\s+AUTHORIZATION\b))?", re.I)
_FOR_THE_SESSION = re.compile(r"\bfalse(?=\s*\)\s*$)", re.IGNORECASE)
_RESET = re.compile(r"\s*RESET\b", re.IGNORECASE)


class LocalSettings:
    """Makes each setting for one transaction only, and again in each later one.

    So it holds in whichever session a statement lands, and no other client of the pool meets it.
    """

    def __init__(self, driver: psycopg.Connection) -> None:
        self._driver = driver
        self._committed: list[str] = []
        self._pending: list[str] = []

    def run(self, statement: str, send: Callable[[str], Result]) -> Result:
        words = words_of(statement, _DIALECT)
        if begins_transaction(words) or ends_transaction(words):
            return self._between_transactions(statement, words, send)
        settings = _as_local(statement) if is_setting(statement, _DIALECT) else []
        if self._is_in_transaction():
            self._pending += settings
            return send("\n;".join(settings) or statement)
        if not (settings or self._committed):
            return send(statement)
        result = self._in_own_transaction("\n;".join(settings) or statement, send)
        self._committed += settings
        return result

    def _between_transactions(self, statement: str, words: str, send: Callable[[str], Result]) -> Result:
        result = send(statement)
        if ends_transaction(words):
            if not undoes_transaction(words):
                self._committed += self._pending
            self._pending = []
        if self._is_in_transaction() and self._committed and not self._pending:
            send("\n;".join(self._committed))
        return result

    def _in_own_transaction(self, statement: str, send: Callable[[str], Result]) -> Result:
        send("\n;".join(["BEGIN", *self._committed]))
        try:
            result = send(statement)
        except psycopg.Error as error:
            self._driver.rollback()
            if isinstance(error, psycopg.errors.ActiveSqlTransaction):
                raise TaskError(
                    f"{error}, and behind a pooler the job's settings hold only in one; put the statement "
                    "in a job without `SET`, or connect to the server directly"
                ) from None
            raise
        send("COMMIT")
        return result

    def _is_in_transaction(self) -> bool:
        return self._driver.info.transaction_status is not TransactionStatus.IDLE


def _as_local(sql: str) -> list[str]:
    """Its SET, RESET and set_config statements, in the form that lasts until the transaction ends."""
    local = []
    for statement in statements(sql, _DIALECT):
        code = code_of(statement, _DIALECT)
        if found := _SET.match(code):
            local.append(f"SET LOCAL{statement[found.end() :]}")
        elif found := _FOR_THE_SESSION.search(code):
            local.append(f"{statement[: found.start()]}true{statement[found.end() :]}")
        elif _RESET.match(code):
            local.append(statement)
    return local
