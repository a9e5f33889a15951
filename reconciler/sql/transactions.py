"""Which statements of a script run in a transaction that we begin."""

import re
from collections.abc import Iterable

from reconciler.errors import TaskError

# BEGIN may also start a block of code.
_BEGINS = re.compile(
    r"START\s+TRANSACTION\b|BEGIN(?:$|\s+(?:TRAN|TRANSACTION|WORK|DEFERRED|IMMEDIATE|EXCLUSIVE|ISOLATION|READ)\b)",
    re.IGNORECASE,
)
_ENDS = re.compile(r"(?:COMMIT|ROLLBACK|ABORT)\b(?!.*\bTO\b)|END(?:$|\s+(?:TRANSACTION|WORK)\b)", re.I | re.S)
_ALLOWS_NONE = re.compile(
    r"(?:VACUUM|CHECKPOINT|ATTACH|DETACH|PRAGMA\s+(?:journal|foreign)\w+|(?:COMMIT|ROLLBACK)\s+PREPARED"
    r"|(?:CREATE|DROP)\s+DATABASE|(?:CREATE|DROP|REINDEX)\s+(?:\w+\s+){1,2}CONCURRENTLY)\b",
    re.IGNORECASE,
)
_NOT_DDL = re.compile(
    r"\(|SET\s+@\w|(?:SELECT|INSERT|UPDATE|DELETE|MERGE|REPLACE|WITH|SHOW|SAVEPOINT|RELEASE|ROLLBACK"
    r"|(?:CREATE|DROP)\s+TEMPORARY\s+TABLE)\b",
    re.IGNORECASE,
)


def in_our_transaction(statements: Iterable[str], is_wanted: bool = True) -> list[bool]:
    """One for each statement. A COMMIT or ROLLBACK without a BEGIN ends ours."""
    is_in_its_own, found = False, []
    for statement in statements:
        is_in_its_own = is_in_its_own or bool(_BEGINS.match(statement))
        is_ours = (is_wanted or ends_transaction(statement)) and not _ALLOWS_NONE.match(statement)
        found.append(is_ours and not is_in_its_own)
        is_in_its_own = is_in_its_own and not ends_transaction(statement)
    if is_in_its_own:
        raise TaskError("it has a BEGIN without a COMMIT, so what it wrote would be lost")
    return found


def ends_transaction(statement: str) -> bool:
    return bool(_ENDS.match(statement))


def may_commit_as_ddl(statement: str) -> bool:
    """In a database that commits before it changes a definition."""
    return not _NOT_DDL.match(statement)
