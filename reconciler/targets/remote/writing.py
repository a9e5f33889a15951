"""Carries out a plan on a server that has no transactions."""

from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from reconciler.errors import ReconcileError
from reconciler.model.resources.resource import Key, Resource
from reconciler.planning.fields import changed_fields
from reconciler.planning.plan import Change, Plan
from reconciler.targets.remote.client import Refused
from reconciler.targets.remote.server import Server

_MOST_UNANSWERED = 3


def _order(needs: dict[Key, set[Key]]) -> TopologicalSorter[Key]:
    """Matillion's jobs may call each other in a ring, and then one of them has to go first."""
    while True:
        order = TopologicalSorter(needs)
        try:
            order.prepare()
        except CycleError as error:
            needed, user, *_ = error.args[1]
            needs[user].remove(needed)
        else:
            return order


class Writer:
    def __init__(self, server: Server, plan: Plan) -> None:
        self._server = server
        self._plan = plan
        self._beliefs = {key: declared.resource for key, declared in plan.desired.resources.items()}
        self._objects: dict[Key, list[Change]] = defaultdict(list)
        new_keys = {change.old.key: change.key for change in plan.writes if change.old}
        for change in plan.writes:
            key = server.object_of(change.resource)
            self._objects[new_keys.get(key, key)].append(change)
        self._unanswered = 0
        self.failures: dict[Key, str] = {}
        """Why, for each change that was not made."""

    def write(self) -> Iterator[list[Change]]:
        """Yields the changes that were made, a few at a time."""
        needs = self._needs()
        order = _order(needs)
        failed: set[Key] = set()

        def write_one(key: Key) -> list[Change]:
            changes = self._objects[key]
            if blocker := next(iter(needs[key] & failed), None):
                self._fail(changes, f"not tried, as the change to {blocker} was not made")
            elif self._unanswered >= _MOST_UNANSWERED:
                self._fail(changes, "not tried, as the server had stopped answering")
            else:
                self._write(changes)
            if any(change.key in self.failures for change in changes):
                failed.add(key)
            return [change for change in changes if change.key not in self.failures]

        while ready := order.get_ready():
            yield [change for made in self._server.client.each(write_one, ready) for change in made]
            order.done(*ready)

    def _needs(self) -> dict[Key, set[Key]]:
        """What is referred to is made before its users, and deleted after they have let go."""
        needs: dict[Key, set[Key]] = {key: set() for key in self._objects}
        deleted = {change.key for change in self._plan.writes if not change.new}
        for key, changes in self._objects.items():
            for change in changes:
                wanted = {each.key for each in change.new.references()} if change.new else set()
                needs[key] |= (wanted & needs.keys()) - {key}
                for each in change.old.references() if change.old else ():
                    if each.key in deleted and each.key in needs and each.key != key:
                        needs[each.key].add(key)
        return needs

    def _write(self, changes: list[Change]) -> None:
        """What is read back decides: a call can fail and yet take effect, or succeed and not."""
        error = None
        try:
            self._server.write(changes, self._plan)
        except ReconcileError as raised:
            error = raised
        try:
            held: dict[Key, Resource] = {}
            parts = (part for change in changes for part in (change.old, change.new) if part)
            for resource in {self._server.object_of(part): part for part in parts}.values():
                held |= self._server.read_back(resource, self._beliefs).resources
        except ReconcileError as raised:
            self._unanswered += not isinstance(raised, Refused)
            self._fail(changes, f"unknown, as it cannot be read back: {error or raised}")
            return
        self._unanswered = 0
        for change in changes:
            found = held.get(change.key)
            if change.old and change.old.key in held and (not change.new or change.old.key != change.key):
                self._fail([change], str(error or f"it was accepted, but {change.old.key} is still there"))
            elif change.after and (found and found.spec()) != change.after.spec:
                differing = ", ".join(changed_fields(found, change.new))
                otherwise = f"it reads back with another {differing}" if found else "it is not there"
                self._fail([change], str(error or f"it was accepted, but {otherwise}"))

    def _fail(self, changes: list[Change], why: str) -> None:
        self.failures.update((change.key, why) for change in changes)
