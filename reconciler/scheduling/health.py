"""Decides whether a job counts as failing. The latest slot decides, for each schedule apart."""

from reconciler.model.jobs import Runnable
from reconciler.model.runs import RunOptions, Status
from reconciler.scheduling.schedules import schedules_like, schedules_of
from reconciler.scheduling.turn import Turn
from reconciler.store import health, runs, slots
from reconciler.store.catalog import Entry
from reconciler.store.database import Row
from reconciler.store.health import WHOLE_JOB


def speaks_for(turn: Turn, job: Entry[Runnable], run: Row, status: str) -> list[int]:
    """The schedules whose health a run's result changes.

    A run by hand speaks for the job's only schedule. Where there are several, its success speaks for those
    with its variables and environment, and its failure for none of them.
    """
    if run.schedule_id:
        return [WHOLE_JOB if turn.catalog.by_id(run.schedule_id).deleted else run.schedule_id]
    schedules = schedules_of(turn.catalog, job.resource.key)
    if len(schedules) > 1:
        schedules = (
            schedules_like(schedules, RunOptions.loads(run.options)) if status == Status.SUCCESS else []
        )
    return [schedule.id for schedule in schedules] or [WHOLE_JOB]


def note_result(turn: Turn, run: Row, status: str, schedule_ids: list[int]) -> None:
    for schedule_id in schedule_ids:
        if status == Status.SUCCESS:
            health.clear_failures(turn.tx, run.job_id, schedule_id, until=run.due_at)
        elif not _is_overtaken(turn, run, schedule_id):
            health.set_failing(turn.tx, schedule_id, run)


def _is_overtaken(turn: Turn, run: Row, schedule_id: int) -> bool:
    """Whether a run that was due later has a result already."""
    failure = health.failure(turn.tx, run.job_id, schedule_id)
    return bool(
        (failure and failure.due_at > run.due_at)
        or slots.last_success(turn.tx, schedule_id, after=run.due_at, until=turn.horizon)
        or runs.has_later_success(turn.tx, run)
    )
