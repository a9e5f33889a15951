"""The `children` task lists tables. The scheduler then keeps a job for each."""

import json

from reconciler.data.job_tables import loads_of
from reconciler.data.session import Outcome, Session
from reconciler.model.replicate import Replicate
from reconciler.model.table_tasks import Convention


def discover(task: Convention, session: Session) -> Outcome:
    with session.connection("source") as source:
        found = loads_of(task.children, Replicate(table=task.children, exclude=task.exclude), source, session)
        tables = [load.task.table for load in found]
    session.log("info", f"tables found: {len(tables):,}")
    return Outcome(report=json.dumps({"children": tables}))
