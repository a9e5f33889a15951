"""The resource kinds by name. To add a kind, add it here."""

from functools import lru_cache

from reconciler.model.resources.calendars import Calendar
from reconciler.model.resources.connections import Connection, Environment
from reconciler.model.resources.jobs import Job, Transformation
from reconciler.model.resources.queues import Queue
from reconciler.model.resources.resource import Resource
from reconciler.model.resources.schedules import Schedule
from reconciler.model.resources.versions import Version
from reconciler.model.roles import Role

# A kind refers only to those before it, so this is also the order in which to create them.
KINDS: dict[str, type[Resource]] = {
    kind.__name__: kind
    for kind in (Connection, Environment, Queue, Calendar, Job, Transformation, Version, Schedule, Role)
}


RANKS = {kind.namespace: rank for rank, kind in enumerate(KINDS.values())}
"""That order, by namespace."""


def parse_spec(spec: str) -> Resource:
    """Reads what `Resource.spec` wrote. A spec starts with `{"kind":"NAME"`."""
    return KINDS[spec.split('"', 4)[3]].model_validate_json(spec)


from_spec = lru_cache(maxsize=4096)(parse_spec)
