"""Whose rights a run has. They are checked when it starts, however long ago it was asked for."""

from reconciler.model.resources.jobs import RunAs
from reconciler.model.roles import Right
from reconciler.scheduling.dispatch.setup import Setup
from reconciler.store.access import rights_of_user
from reconciler.store.database import Row
from reconciler.store.definitions.catalog import Catalog


def caller_of(catalog: Catalog, run: Row) -> str | None:
    """Nobody is there for a scheduled run, so its schedule's owner counts. None stands for an admin."""
    caller: str | None = run.caller
    return caller or (catalog.by_id(run.schedule_id).owner if run.schedule_id else None)


def runs_as(catalog: Catalog, run: Row) -> str | None:
    job = catalog.by_id(run.job_id)
    return job.owner if job.resource.run_as is RunAs.OWNER else caller_of(catalog, run)


def check_rights(catalog: Catalog, run: Row, setup: Setup) -> None:
    """Raises `Forbidden`."""
    if caller := caller_of(catalog, run):
        rights_of_user(catalog, caller).require(
            Right.EXECUTE, setup.job.resource.key, catalog.by_id(run.job_id).owner
        )
    if user := runs_as(catalog, run):
        rights = rights_of_user(catalog, user)
        for connection in setup.connections:
            rights.require(Right.EXECUTE, connection)
