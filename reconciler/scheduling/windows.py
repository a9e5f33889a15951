"""Keeps a schedule's windows end to end, so that each moment belongs to one run.

A run's window reaches from `previous_due_at`, exclusive, to its slot. It starts where the window of the last
started slot ended, so it takes in the slots that were skipped between them.
"""

import re

from reconciler.model.jobs import Runnable
from reconciler.model.schedules import Schedule
from reconciler.scheduling.rounds import timezone_of
from reconciler.scheduling.turn import Turn
from reconciler.store import positions, runs, slots
from reconciler.store.catalog import Catalog, Entry
from reconciler.store.database import Row
from reconciler.store.resources import read_blob
from reconciler.timing.instants import MINUTE, Instant, to_datetime
from reconciler.timing.zones import zone

# A slot beyond this was fired while the clock was wrong.
_FURTHEST_AHEAD = 10 * MINUTE
_DATE = re.compile(rb"run\.date|RECONCILE_RUN_DATE")
_WINDOW_START = re.compile(rb"run\.previousDueAt|RECONCILE_RUN_PREVIOUS_DUE_AT")


def covering_run(turn: Turn, entry: Entry[Schedule], slot: Instant) -> Row | None:
    """The slot's own run, or else the later one whose window takes it in."""
    run = slots.first_window(turn.tx, entry.id, slot, max(slot, turn.now + _FURTHEST_AHEAD))
    if run is None or run.slot == slot:
        return run
    return run if run.previous_due_at < slot and can_cover(turn, entry, slot, run.slot) else None


def can_cover(turn: Turn, entry: Entry[Schedule], slot: Instant, later: Instant) -> bool:
    """Whether a run for a later slot can do this one's work. A job that works by date does only its day's."""
    job = turn.catalog.find(entry.resource.job_key)
    if not (job and _works_by_date(turn.catalog, job)):
        return True
    local = zone(timezone_of(turn.catalog, entry))
    return to_datetime(slot, local).date() == to_datetime(later, local).date()


def _works_by_date(catalog: Catalog, job: Entry[Runnable]) -> bool:
    """Whether it, with the jobs that it calls, names its run's date and never the start of its window."""

    def search() -> bool:
        texts: list[bytes] = []
        seen, unread = {job.id}, [job]
        while unread:
            entry = unread.pop()
            texts.append(entry.spec.encode())
            texts += (read_blob(catalog.tx, digest) for digest in entry.resource.contents.values())
            for callee in filter(None, map(catalog.find, entry.resource.callees())):
                if callee.id not in seen:
                    seen.add(callee.id)
                    unread.append(callee)
        return any(map(_DATE.search, texts)) and not any(map(_WINDOW_START.search, texts))

    return catalog.remember((_works_by_date, job.id), search)


def next_window_start(schedule: Schedule, position: Row) -> Instant | None:
    """Where the next window that a timed schedule fires will start."""
    if position.window_end is not None or position.slot is None:
        end: Instant | None = position.window_end
        return end
    rule = schedule.rule(position.anchor)
    return (rule.last_before(position.slot) or position.slot) if rule else None


def open_window(turn: Turn, entry: Entry[Schedule], slot: Instant, slot_before: Instant) -> Instant:
    """Makes room for a run, out of turn, of a slot that no window covers. Returns where its window starts."""
    position = None if entry.resource.after else positions.get(turn.tx, entry.id)
    start = position and next_window_start(entry.resource, position)
    if start is not None and start < slot:
        positions.change(turn.tx, entry.id, window_end=slot)
        return start
    earlier = slots.window_before(turn.tx, entry.id, slot)
    return max(slot_before, earlier.slot) if earlier else slot_before


def give_up_window(turn: Turn, run_id: int) -> None:
    """A run never started, so its window goes back to the run that it replaced, or on to the next."""
    tx, run = turn.tx, runs.get(turn.tx, run_id)
    if run.slot is None:
        return
    if run.replaced_id:
        runs.change(tx, run.id, slot=None)
        runs.change(tx, run.replaced_id, slot=run.slot)
    elif following := slots.first_window(tx, run.schedule_id, run.slot + 1, turn.now + _FURTHEST_AHEAD):
        if following.previous_due_at == run.slot and not (following.attempt or following.replaced_id):
            runs.change(tx, following.id, previous_due_at=run.previous_due_at)
    elif (position := positions.get(tx, run.schedule_id)) and position.window_end == run.slot:
        positions.change(tx, run.schedule_id, window_end=run.previous_due_at)
