"""Options that would have no effect here. A vendor's own server may still honour them."""

from collections.abc import Iterator

from reconciler.model.jobs import Runnable
from reconciler.model.replicate import Replicate
from reconciler.model.resource import Resource
from reconciler.planning.plan import WRITES, Plan


def idle_option_refusals(plan: Plan) -> Iterator[str]:
    """A job that was stored with such an option can still be changed in other ways."""
    for change in plan.changes:
        if change.action in WRITES and _has_idle_start(change.new) and not _has_idle_start(change.old):
            yield (
                f"{change.key}: `start` (CData's ReplicateStartDate) would leave out no row, since the load "
                "follows no column; name one in `cursor` (IncrementalCheckColumns), or filter with `where`, "
                "as a table that is reloaded in each run must"
            )


def _has_idle_start(job: Resource | None) -> bool:
    """A default `start` is for the loads that have a cursor, so one of them is enough."""
    if not isinstance(job, Runnable):
        return False
    loads = [task for _, task in job.all_tasks() if isinstance(task, Replicate)]
    if any(load.start and not load.over(job.defaults).cursors for load in loads):
        return True
    has_default = bool(loads and job.defaults and job.defaults.start)
    return has_default and not any(load.over(job.defaults).cursors for load in loads)
