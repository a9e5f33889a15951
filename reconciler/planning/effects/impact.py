"""What a reviewer asks of a plan: when things will run, how often, and what follows from them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile

from pydantic import Field

from reconciler.model.base import Timestamp, View
from reconciler.model.resources.jobs import Runnable
from reconciler.model.resources.resource import Key, Resource
from reconciler.model.resources.schedules import Schedule
from reconciler.planning.effects.descriptions import FIRE_TIMES_SHOWN, Circumstances
from reconciler.planning.effects.timetable import Finder, fire_times, in_words
from reconciler.planning.plan import Change, Plan, vacated_by
from reconciler.timing.instants import DAY, Instant
from reconciler.timing.rules import Rule

_MOST_SLOTS_COUNTED = 100_000


class Timetable(View):
    words: str
    next: list[Timestamp]
    runs_a_day: float | None
    """None for a chain, which runs as often as what it follows."""


class Retiming(View):
    schedule: str
    before: Timetable | None
    after: Timetable | None


class Impact(View):
    schedules: list[Retiming]
    chained: dict[str, list[str]]
    """For each job that the plan affects, the jobs that its runs set off, directly or not."""
    unchecked: list[str] = Field(default_factory=list)
    """References that only the target can resolve."""


def impact_of(plan: Plan, circumstances: Circumstances) -> Impact:
    retimings = (_retiming(c, plan, circumstances) for c in plan.writes if c.key.namespace == "Schedule")
    return Impact(schedules=[each for each in retimings if each.before != each.after], chained=_chained(plan))


def _retiming(change: Change, plan: Plan, circumstances: Circumstances) -> Retiming:
    old, new, now = change.old, change.new, circumstances.now
    anchor = circumstances.anchor_of(change)
    keeps_anchor = isinstance(old, Schedule) and isinstance(new, Schedule) and old.every == new.every
    new_anchor = anchor if keeps_anchor else now
    return Retiming(
        schedule=change.key.label,
        before=_timetable(old, now, anchor, plan.find_before),
        after=_timetable(new, now, new_anchor if old else None, plan.find_after),
    )


def _timetable(
    schedule: Resource | None, now: Instant, anchor: Instant | None, find: Finder
) -> Timetable | None:
    if not isinstance(schedule, Schedule):
        return None
    rule = schedule.rule(anchor or now, schedule.skipped_days(find))
    return Timetable(
        words=in_words(schedule),
        next=fire_times(schedule, now, FIRE_TIMES_SHOWN, find, anchor),
        runs_a_day=(_runs_a_day(rule, now) if rule else None) if schedule.enabled else 0,
    )


@lru_cache(maxsize=4096)
def _runs_a_day(rule: Rule, now: Instant) -> float:
    """The mean over the coming week, or over 52 weeks for a rule that seldom fires."""

    def mean_over(days: int) -> float:
        coming = takewhile(lambda slot: slot <= now + days * DAY, rule.preview(rule.next_after(now)))
        slots = list(islice(coming, _MOST_SLOTS_COUNTED))
        if len(slots) == _MOST_SLOTS_COUNTED:
            days = (slots[-1] - now) // DAY
        return sum(slot <= now + days * DAY for slot in slots) / days

    this_week = mean_over(7)
    return round(this_week if this_week >= 2 else mean_over(364), 2)


def _chained(plan: Plan) -> dict[str, list[str]]:
    deleted = vacated_by(plan.changes)
    after = [
        resource
        for key in dict.fromkeys([*plan.desired.resources, *plan.actual])
        if key not in deleted and (resource := plan.find_after(key))
    ]
    sets_off: dict[Key, list[Key]] = defaultdict(list)
    for resource in after:
        for start in resource.starts():
            sets_off[start.cause].append(start.effect)
        if isinstance(resource, Runnable) and resource.matillion:
            sets_off[resource.key] += resource.callees()
        if isinstance(resource, Schedule):
            sets_off[resource.job_key].append(resource.key)
    affected = dict.fromkeys(_affected_jobs(plan, after))
    return {job.label: followers for job in affected if (followers := _followers(job, sets_off))}


def _affected_jobs(plan: Plan, resources: list[Resource]) -> Iterator[Key]:
    changed = {change.key for change in plan.writes}
    for resource in [*resources, *(change.resource for change in plan.writes)]:
        uses = (reference.key for reference in resource.references() if reference.key.namespace != "Job")
        if isinstance(resource, Runnable | Schedule) and not changed.isdisjoint([resource.key, *uses]):
            yield resource.job_key if isinstance(resource, Schedule) else resource.key


def _followers(job: Key, sets_off: dict[Key, list[Key]]) -> list[str]:
    reached, seen = [job], {job}
    for key in reached:
        new = [each for each in dict.fromkeys(sets_off.get(key, ())) if each not in seen]
        reached += new
        seen.update(new)
    return [key.label for key in reached[1:] if key.namespace == "Job"]
