"""Sees runs that were started by hand through to their end, with or without a loop."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from reconciler.model.resources.jobs import Runnable
from reconciler.model.resources.resource import Key
from reconciler.model.resources.schedules import Schedule
from reconciler.model.runs import Report, RunOptions
from reconciler.model.states import Desired
from reconciler.model.tasks.verification import Verification, VerifyReport
from reconciler.service.runs.controlling import Started, new_batch
from reconciler.service.runs.verifying import Verifying
from reconciler.service.runs.views import RunDetail
from reconciler.store.execution import runs
from reconciler.store.execution.runners import ONE_OFF

_POLL_SECONDS = 0.02
_TICK_SECONDS = 0.2

Watcher = Callable[[str], None]
"""Called now and then with the batch, to show progress."""


class Batches(ABC):
    """The same here and through a server."""

    @abstractmethod
    def has_loop(self) -> bool: ...

    @abstractmethod
    def start(self, job: str, options: RunOptions = ..., batch: str | None = None) -> Started: ...

    @abstractmethod
    def wait(
        self, batch: str, watcher: Watcher | None = None, then: Iterator[object] | None = None
    ) -> list[RunDetail]: ...

    @abstractmethod
    def start_verifying(self, job: str, options: RunOptions) -> Started: ...

    @abstractmethod
    def verification(self, run: int) -> VerifyReport: ...

    @abstractmethod
    def unapplied(self, job: str, environment: str | None = None) -> list[str]:
        """Warnings that the files in the working folder differ from what a run of the job will use."""

    def verify(
        self, job: str, asked: Verification | None = None, options: RunOptions | None = None
    ) -> VerifyReport:
        """Compares the job's tables with their sources, and waits for the report."""
        options = (options or RunOptions()).model_copy(update={"verify": asked or Verification()})
        started = self.start_verifying(job, options)
        self.wait(started.batch)
        return self.verification(started.id)

    def run_job(self, job: str, options: RunOptions, watcher: Watcher | None = None) -> list[RunDetail]:
        """The job's run, then those that it set off."""
        started = self.start(job, options.model_copy(update={"once": not self.has_loop()}))
        return self.wait(started.batch, watcher)

    def run_each(self, desired: Desired, watcher: Watcher | None = None) -> list[RunDetail]:
        batch = new_batch()
        starts = (self.start(key.label, RunOptions(once=True), batch) for key in first_jobs(desired))
        return self.wait(batch, watcher, then=starts)


class Waiting(Verifying, Batches):
    def wait(
        self, batch: str, watcher: Watcher | None = None, then: Iterator[object] | None = None
    ) -> list[RunDetail]:
        """Returns once no run of the batch is live. Each step of `then` may start another."""
        from reconciler.service.runs.assembly import open_runner
        from reconciler.service.runs.notice_sender import NoticeSender

        with ExitStack() as stack:
            own = None
            reports: list[Report] = []
            is_cancelling = False
            while self._is_live(batch) or (then and not is_cancelling and next(then, None)):
                try:
                    if own is None and not self.has_loop():
                        own = open_runner(self, ONE_OFF, batch)
                        stack.enter_context(closing(own[0]))
                    if own:
                        own[1].tick(self.clock(), reports)
                        reports = []
                    if watcher:
                        watcher(batch)
                    if own and self._is_live(batch):
                        reports = own[0].supervisor.wait(_TICK_SECONDS)
                    elif not own:
                        time.sleep(_POLL_SECONDS)
                except KeyboardInterrupt:
                    if is_cancelling:
                        raise
                    is_cancelling = True
                    self.cancel_batch(batch)
        if own:
            with closing(NoticeSender(self)) as sender:
                sender.send_due()
        return self.batch(batch)

    def unapplied(self, job: str, environment: str | None = None) -> list[str]:
        from reconciler.service.resources.unapplied import unapplied_in_state

        return unapplied_in_state(self, job, environment)

    def _is_live(self, batch: str) -> bool:
        with self.store.read() as tx:
            return runs.is_batch_live(tx, batch)


def first_jobs(desired: Desired) -> list[Key]:
    """The jobs that no other starts: loads before transformations, and inputs before what requires them."""
    declared = [entry.resource for entry in desired.resources.values()]
    in_force = [
        resource for resource in declared if isinstance(resource, Runnable | Schedule) and resource.enabled
    ]
    jobs = sorted((job for job in in_force if isinstance(job, Runnable)), key=lambda job: job.kind != "Job")
    # A run by hand sets off the chains that wait for its job, but not those that wait for a schedule.
    chains = [s for s in in_force if isinstance(s, Schedule) and s.after and all(up.job for up in s.after)]
    followers = {s.job_key for s in chains if all(up.key(s) in desired.resources for up in s.after)}
    followers |= {callee for job in jobs for callee in job.callees()}
    inputs: dict[Key, list[Key]] = {job.key: [] for job in jobs if job.key not in followers}
    for owner in in_force:
        needy = owner.job_key if isinstance(owner, Schedule) else owner.key
        inputs.get(needy, []).extend(owner.refer("Job", requirement.job) for requirement in owner.requires)
    ordered: dict[Key, None] = {}

    def visit(key: Key) -> None:
        if key in inputs:
            for needed in inputs.pop(key):
                visit(needed)
            ordered[key] = None

    for key in list(inputs):
        visit(key)
    return list(ordered)
