"""Reads past and present runs for people."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, select

from reconciler.model.runs import LogLine, Status
from reconciler.store.database import Row, Transaction
from reconciler.store.execution.runs import is_of_tasks, is_whole_success
from reconciler.store.tables import (
    attempts,
    ended_badly,
    failing,
    is_declared,
    is_running,
    is_waiting,
    logs,
    resources,
    revisions,
    runs,
    task_results,
)

_job, _schedule = resources.alias("job"), resources.alias("schedule")
_LOGS = (
    select(logs).where(logs.c.run_id == bindparam("run"), logs.c.id > bindparam("after")).order_by(logs.c.id)
)
_LOGS_BEFORE = (
    select(logs)
    .where(logs.c.run_id == bindparam("run"), logs.c.id < bindparam("before"))
    .order_by(logs.c.id.desc())
    .limit(20)
)
_ATTEMPTS = select(attempts).where(attempts.c.run_id == bindparam("run")).order_by(attempts.c.number)
# Runs with the names of their jobs and schedules, and their commits, newest first.
_NAMED = (
    select(
        runs,
        _job.c.project.label("job_project"),
        _job.c.name.label("job_name"),
        _schedule.c.project.label("schedule_project"),
        _schedule.c.name.label("schedule_name"),
        _schedule.c.spec.label("schedule_spec"),
        revisions.c.commit,
    )
    .outerjoin(_job, _job.c.id == runs.c.job_id)
    .outerjoin(_schedule, _schedule.c.id == runs.c.schedule_id)
    .outerjoin(revisions, revisions.c.id == runs.c.revision)
    .order_by(runs.c.id.desc())
)
_LATEST_OF_JOB = _NAMED.where(runs.c.job_id == bindparam("job"), is_of_tasks).limit(bindparam("count"))
_LAST_ENDED = _LATEST_OF_JOB.where(runs.c.ended_at.is_not(None), runs.c.attempt > 0)
_WAITING_BY_QUEUE = select(runs.c.queue, func.count().label("runs")).where(is_waiting).group_by(runs.c.queue)
_ROWS_CHANGED = select(func.sum(task_results.c.rows).label("rows")).where(
    task_results.c.run_id == bindparam("run")
)
_success = runs.alias("success")
_LAST_SUCCESS_ID = (
    select(runs.c.id)
    .where(runs.c.job_id == resources.c.id, is_whole_success)
    .order_by(runs.c.id.desc())
    .limit(1)
)
_HEALTH = (
    select(
        resources.c.project,
        resources.c.name,
        select(func.max(failing.c.run_id)).where(failing.c.job_id == resources.c.id).label("failed_run"),
        _success.c.started_at,
        _success.c.ended_at,
        select(func.sum(task_results.c.rows)).where(task_results.c.run_id == _success.c.id).label("rows"),
    )
    .select_from(resources)
    .outerjoin(_success, _success.c.id == _LAST_SUCCESS_ID.correlate(resources).scalar_subquery())
    .where(resources.c.namespace == "Job", ~resources.c.deleted, is_declared)
)

# The system jobs' successes would crowd out the runs that people look for.
is_of_interest = (func.coalesce(runs.c.job_id, 0) >= 0) | ended_badly


def find_runs(tx: Transaction, *conditions: Any, limit: int | None = None) -> list[Row]:
    return list(tx.connection.execute(_NAMED.where(*conditions).limit(limit)))


def latest_of_job(tx: Transaction, job_id: int, count: int) -> list[Row]:
    return tx.rows(_LATEST_OF_JOB, job=job_id, count=count)


def last_ended(tx: Transaction, job_id: int) -> list[Row]:
    """Of those that started: one, or none."""
    return tx.rows(_LAST_ENDED, job=job_id, count=1)


def is_among(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """Makes the database start from the condition's own small index, not walk all runs in order."""
    return runs.c.id.in_(select(runs.c.id).where(condition).correlate(None))


def with_status(status: Status) -> list[ColumnElement[bool]]:
    has_status = runs.c.status == status.value
    if status in (Status.QUEUED, Status.FAILED_AUTORETRY, Status.RUNNING):
        return [is_running] if status is Status.RUNNING else [is_among(is_waiting), has_status]
    return [has_status] if status is Status.SUCCESS else [ended_badly, has_status]


def of_jobs(ids: Iterable[int]) -> ColumnElement[bool]:
    return runs.c.job_id.in_(bindparam("jobs", list(ids), literal_execute=True, expanding=True))


def waiting_by_queue(tx: Transaction) -> dict[str, int]:
    return dict(tx.rows(_WAITING_BY_QUEUE))


def rows_changed(tx: Transaction, run_id: int) -> int | None:
    rows = tx.value(_ROWS_CHANGED, run=run_id)
    return None if rows is None else int(rows)


def health_of_jobs(tx: Transaction) -> list[Row]:
    """For each job: whether its last run failed, and the times and rows of its last success."""
    return tx.rows(_HEALTH)


def earlier_attempts(tx: Transaction, run_id: int) -> list[Row]:
    return tx.rows(_ATTEMPTS, run=run_id)


def log_lines(tx: Transaction, run_id: int, after: int, tail: int | None) -> tuple[list[LogLine], int]:
    """The lines written since the position `after`, and the position to go on from."""
    chunks = tx.rows(_LOGS, run=run_id, after=max(after, _start_of_tail(tx, run_id, tail)) if tail else after)
    lines = [LogLine._make(line) for chunk in chunks for line in json.loads(chunk.lines)]
    return lines[-tail:] if tail else lines, chunks[-1].id if chunks else after


def _start_of_tail(tx: Transaction, run_id: int, lines: int) -> int:
    """A position that at least so many lines follow, if the log has them."""
    before = 2**63 - 1
    while chunks := tx.rows(_LOGS_BEFORE, run=run_id, before=before):
        for chunk in chunks:
            before, lines = chunk.id, lines - len(json.loads(chunk.lines))
            if lines <= 0:
                return int(before) - 1
    return 0
