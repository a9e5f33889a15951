"""The statements of a `sql` task, as its connection is to get them."""

import re
from collections.abc import Iterator
from itertools import chain

from reconciler.data.connector import Connector
from reconciler.data.session import Session
from reconciler.model.sql import Sql
from reconciler.sql.lexing import code_of, statements
from reconciler.sql.variables import substitute

_DBO = re.compile(r"(?<![\w.])(?:dbo|\[dbo\]|\"dbo\")\s*\.\s*", re.IGNORECASE)


class Script:
    """A translation may depend on the types in a table, which an earlier statement may make.

    So all statements are drafted before any runs, and those that read a table are translated again in turn.
    """

    def __init__(self, task: Sql, session: Session, connector: Connector) -> None:
        text, defaults = task.sql or session.files[str(task.file)].decode("utf-8-sig"), session.job.defaults
        self._connector = connector
        self._dialect = task.dialect or (defaults and defaults.dialect) or connector.dialect
        self._has_no_dbo = "dbo" in text.lower() and "dbo" not in connector.schemas()
        text = substitute(text, self._dialect, session.variables.value)
        self._originals = list(statements(text, self._dialect))
        self._reading_tables: set[str] = set()
        self._drafts = [self._translated(each, is_draft=True) for each in self._originals]
        self.drafts = list(chain.from_iterable(self._drafts))

    def __iter__(self) -> Iterator[str]:
        """As many statements as there are drafts."""
        for original, drafts in zip(self._originals, self._drafts, strict=True):
            yield from (
                self._translated(original, is_draft=False) if original in self._reading_tables else drafts
            )

    def _translated(self, statement: str, is_draft: bool) -> list[str]:
        if self._dialect == self._connector.dialect:
            return [self._in_default_schema(statement)]
        from reconciler.data.column_lookup import column_types
        from reconciler.sql.dialects import translate

        def describe(table: str) -> dict[str, str] | None:
            self._reading_tables.add(statement)
            return None if is_draft else column_types(self._in_default_schema(table), self._connector)

        translations = translate(statement, self._dialect, self._connector.dialect, describe)
        return list(map(self._in_default_schema, translations))

    def _in_default_schema(self, sql: str) -> str:
        """`dbo` is SQL Server's default schema, so it means the default where no schema has that name."""
        if not self._has_no_dbo:
            return sql
        code = code_of(sql, self._connector.dialect)
        return _DBO.sub(lambda match: "" if code[match.start()] == match[0][0] else match[0], sql)
