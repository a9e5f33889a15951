"""Carries out a task of each kind. To add a kind, add it to `_perform`."""

from typing import NamedTuple

from reconciler.data.session import Outcome, Progress, Session
from reconciler.data.transform import release_connections, transform
from reconciler.execution.groups import Descriptors
from reconciler.execution.scope import Scope
from reconciler.execution.workspace import Workspace
from reconciler.model.actions import Command, Fail, Http, SetVariables
from reconciler.model.replicate import Replicate
from reconciler.model.sql import Sql
from reconciler.model.table_tasks import Convention, Materialize, Reseed, Statistics, Verify
from reconciler.model.task import Task
from reconciler.model.upkeep import UpkeepTask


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
            from reconciler.data.replicate import replicate

            return replicate(task, work.name, work.session, work.progress)
        case Materialize():
            return _perform(task.as_load(), work)
        case Verify():
            from reconciler.data.verify import verify

            return verify(task, work.name, work.session, work.progress)
        case Reseed():
            from reconciler.data.verify import reseed

            return reseed(work.session.options.reseed, work.session, work.progress)
        case Statistics():
            from reconciler.data.statistics import gather

            return gather(task, work.session)
        case Convention():
            from reconciler.data.discovering import discover

            return discover(task, work.session)
        case UpkeepTask():
            from reconciler.execution.upkeep import keep_up

            return keep_up(task, work.session.order, work.session)
        case Command():
            from reconciler.execution.commands import run_command

            return run_command(task, work.session, work.scope, work.held, work.workspace.folder())
        case Http():
            from reconciler.execution.requests import send_request

            return send_request(task, work.session, work.scope)
        case SetVariables():
            return Outcome(0, work.scope.expanded_to_store(task.set))
        case Fail():
            return Outcome(error=work.scope.expand(task.fail))
    raise NotImplementedError(type(task).__name__)
