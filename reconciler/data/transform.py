"""The `sql` task."""

import re
from collections.abc import Iterable
from itertools import groupby, islice

from reconciler.data.connector import Connector
from reconciler.data.reader import Result
from reconciler.data.script import Script
from reconciler.data.session import Outcome, Session
from reconciler.model.jobs import Transformation
from reconciler.model.sql import Sql
from reconciler.sql.transactions import ends_transaction, in_our_transaction, may_commit_as_ddl

_ROWS_LOGGED = 20
_REPLACES_TABLE = re.compile(r"CREATE\s+OR\s+REPLACE\s+TABLE\s", re.IGNORECASE)


def transform(task: Sql, name: str, session: Session, sets_variables: bool) -> Outcome:
    """With `sets_variables`, the columns of the last result's first row become variables."""
    with session.connection("destination") as connector:
        timeout = task.statement_timeout
        defaults = session.job.defaults
        connector.watchdog.limit = (
            defaults and defaults.statement_timeout if timeout is None else timeout
        ) or 0
        script, execution = Script(task, session, connector), _Execution(session, connector)
        ours = in_our_transaction(script.drafts, task.transaction)
        is_atomic = all(ours) and not any(map(ends_transaction, script.drafts))
        if not is_atomic:
            execution.commit()
        statements = iter(script)
        for is_ours, stretch in groupby(ours):
            run = execution.in_transaction if is_ours else execution.as_written
            run(islice(statements, len(list(stretch))))
        can_be_undone = connector.has_transactional_ddl or not any(map(may_commit_as_ddl, script.drafts))
        if not (is_atomic and can_be_undone and _is_followed_by_sql(name, session)):
            execution.commit()
        session.has_uncommitted_tasks = execution.is_open
    changed, result = execution.changed, execution.last
    if sets_variables and result.rows:
        values = ("" if value is None else str(value) for value in result.rows[0])
        named = dict(zip(result.columns, values, strict=True))
        # Databases disagree on the letter case of a name that was not quoted.
        return Outcome(changed, {name.lower(): value for name, value in named.items()} | named)
    if result.columns:
        session.log("info", _as_table(result))
    return Outcome(changed)


class _Execution:
    """Runs a task's statements. The transaction of the tasks before it may still be open."""

    def __init__(self, session: Session, connector: Connector) -> None:
        self._session, self._connector = session, connector
        self.is_open = session.has_uncommitted_tasks
        self.changed, self.last = 0, Result(0)

    def in_transaction(self, statements: Iterable[str]) -> None:
        for statement in statements:
            if not self._connector.has_transactional_ddl and may_commit_as_ddl(statement):
                self.commit()  # As the statement itself would.
            if not self.is_open:
                self._connector.begin()
            self._run(statement)
            self.is_open = not ends_transaction(statement)

    def as_written(self, statements: Iterable[str]) -> None:
        self.commit()
        with self._connector.autocommit():
            for statement in statements:
                self._run(statement)

    def commit(self) -> None:
        if self.is_open:
            self._connector.commit()
        self.is_open = self._session.has_uncommitted_tasks = False

    def _run(self, statement: str) -> None:
        connector = self._connector
        self._session.log("debug", statement)
        if connector.dialect not in ("duckdb", "snowflake") and (head := _REPLACES_TABLE.match(statement)):
            from reconciler.data.replacing import replace_table

            self.last = Result(replace_table(statement[head.end() :], connector))
        else:
            with connector.watchdog:
                self.last = connector.run(statement, _ROWS_LOGGED)
        self.changed += self.last.changed


def _is_followed_by_sql(name: str, session: Session) -> bool:
    """Whether the next task of a transformation is sure to run on this connection, and so to commit."""
    job, only = session.job, session.options.tasks
    if len(job.tasks) < 2 or not isinstance(job, Transformation) or job.continue_on_error:
        return False
    settled = {result.name for result in session.order.settled}
    names = [each for each in job.named_tasks if (not only or each in only) and each not in settled]
    if name not in names[:-1] or job.is_graph:
        return False
    return isinstance(job.named_tasks[names[names.index(name) + 1]], Sql)


def _as_table(result: Result) -> str:
    cells = [["NULL" if v is None else str(v) for v in row] for row in (result.columns, *result.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
