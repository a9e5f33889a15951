"""Queues, and what else makes a run wait."""

from typing import Literal

from pydantic import Field

from reconciler.model.base import Duration, Model, Name
from reconciler.model.resources.resource import DEFAULT_PROJECT, Key, Resource
from reconciler.timing.instants import HOUR

DEFAULT_CONCURRENCY = 6
DEFAULT_QUEUE = Key(DEFAULT_PROJECT, "Queue", "default")
SYSTEM_QUEUE = Key(DEFAULT_PROJECT, "Queue", "system")
BUILT_IN_QUEUES = {DEFAULT_QUEUE: DEFAULT_CONCURRENCY, SYSTEM_QUEUE: 1}
"""These exist without being declared. Declaring one sets its limit."""


class Queue(Resource):
    """Starts runs in the order in which they became due, a limited number at a time."""

    namespace = "Queue"

    kind: Literal["Queue"] = Field(description="A limit on how many runs go at once.")
    concurrency: int = Field(DEFAULT_CONCURRENCY, ge=0, le=10_000, description="0 holds every run.")


def queue_key(user: Resource, name: str) -> Key:
    built_in = Key(DEFAULT_PROJECT, "Queue", name)
    return built_in if built_in in BUILT_IN_QUEUES else user.refer("Queue", name)


class Requirement(Model):
    """Holds a run until another job has succeeded recently enough."""

    job: Name = Field(description="The job that provides the input.")
    within: Duration = Field(description="How long ago its last success may have ended.")
    wait: Duration = Field(HOUR, description="How long to hold the run before giving up. By default 1h.")
