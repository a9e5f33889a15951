from datetime import UTC, datetime

import pytest

from reconciler.model.tasks.table_tasks import Verify
from reconciler.sql.statements.checkcache import parse_checkcache, write_checkcache
from reconciler.timing.instants import parse_instant
from reconciler.timing.periods import bound


@pytest.mark.parametrize(
    "statement",
    [
        "CHECKCACHE [t]",
        "CHECKCACHE [t] AGAINST [s].[u] WITH REPAIR SKIP DELETED",
        "CHECKCACHE [t] AGAINST (SELECT [id] FROM [u] WHERE note = ')') SKIP MODIFIED",
        "CHECKCACHE [t] START LAST_MONTH() END DATEADD(DAY, -3, CURRENT_DATE())",
        "CHECKCACHE [t] START '2020-01-01'",
    ],
)
def test_it_is_written_as_it_was_read(statement):
    task = Verify.model_validate(parse_checkcache(statement))
    assert write_checkcache(task.model_dump(mode="json", exclude_defaults=True)) == statement


def test_a_mistake_is_named():
    with pytest.raises(ValueError, match="CHECKCACHE: expected the end of the statement, but found 'WITH'"):
        parse_checkcache("CHECKCACHE t WITH REPAIRS")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-3d", (3, 28, 9)), ("today -3d", (3, 28)), ("month -1 month", (2, 1)), ("now -1 month", (2, 28, 9))],
)
def test_a_bound_counts_back_from_the_present(text, expected):
    assert bound(text, parse_instant("2027-03-31T09:00:00Z")) == datetime(2027, *expected, tzinfo=UTC)
