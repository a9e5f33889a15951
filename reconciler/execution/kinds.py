"""Carries out a task of each kind. To add a kind, add it to `_perform`."""

from typing import NamedTuple

from reconciler.connectors.session import Outcome, Progress, Session
from reconciler.model.tasks.actions import Command, Fail, Http, SetVariables
from reconciler.model.tasks.base import Task
from reconciler.model.tasks.replicate import Replicate
from reconciler.model.tasks.sql import Sql
from reconciler.model.tasks.table_tasks import Convention, Materialize, Reseed, Statistics, Verify
from reconciler.model.upkeep import UpkeepTask
from reconciler.tasks.command.groups import Descriptors
from reconciler.tasks.context.scope import Scope
from reconciler.tasks.context.workspace import Workspace
from reconciler.tasks.sql.task import release_connections, transform


class Work(NamedTuple):
    session: Session
    scope: Scope
    name: str
    progress: Progress
    held: Descriptors
    """A descriptor that each process of the attempt must hold."""
    sets_variables: bool
    workspace: Workspace


def perform(task: Task, work: Work) -> Outcome:
    """The variables in its outcome are in the form to store, which holds no secret that was a reference."""
    outcome = _perform(task, work)
    if outcome.variables and not isinstance(task, SetVariables):
        return outcome._replace(variables=work.scope.found_to_store(outcome.variables))
    return outcome


def _perform(task: Task, work: Work) -> Outcome:
    """Imports each kind's libraries on first use, so that a worker loads only what its jobs need."""
    if isinstance(task, Command | Http):
        release_connections(work.session)
    match task:
        case Sql():
            return transform(task, work.name, work.session, work.sets_variables)
        case Replicate():
            from reconciler.replication.task import replicate

            return replicate(task, work.name, work.session, work.progress)
        case Materialize():
            return _perform(task.as_load(), work)
        case Verify():
            from reconciler.replication.verify.task import verify

            return verify(task, work.name, work.session, work.progress)
        case Reseed():
            from reconciler.replication.verify.task import reseed

            return reseed(work.session.options.reseed, work.session, work.progress)
        case Statistics():
            from reconciler.tasks.statistics import gather

            return gather(task, work.session)
        case Convention():
            from reconciler.tasks.children import discover

            return discover(task, work.session)
        case UpkeepTask():
            from reconciler.tasks.upkeep import keep_up

            return keep_up(task, work.session.order, work.session)
        case Command():
            from reconciler.tasks.command.task import run_command

            return run_command(task, work.session, work.scope, work.held, work.workspace.folder())
        case Http():
            from reconciler.tasks.http import send_request

            return send_request(task, work.session, work.scope)
        case SetVariables():
            return Outcome(0, work.scope.expanded_to_store(task.set))
        case Fail():
            return Outcome(error=work.scope.expand(task.fail))
    raise NotImplementedError(type(task).__name__)
