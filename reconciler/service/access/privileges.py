"""What only an admin may define, since it amounts to code or file access on the server."""

import re
from collections.abc import Iterator

from reconciler.model.resources.connections import Connection, Environment
from reconciler.model.resources.jobs import Runnable
from reconciler.model.resources.resource import Key, Resource
from reconciler.model.secrets.masking import mask_values
from reconciler.model.tasks.actions import CallJob, Command, Fail, Http, SetVariables
from reconciler.model.tasks.base import Task
from reconciler.model.tasks.replicate import Replicate
from reconciler.model.tasks.table_tasks import Convention, Statistics, Verify
from reconciler.model.upkeep import UpkeepTask
from reconciler.model.variables import PLACEHOLDER
from reconciler.planning.plan import Plan

_OPEN_KINDS = frozenset(("Job", "Schedule", "Queue", "Calendar"))
# SQL on these runs in a server of its own, with that server's privileges. On any other it runs in ours,
# or its driver reads and writes our files when told to, as Snowflake's does for PUT and GET.
_SERVER_SCHEMES = ("postgres", "mysql", "mariadb", "mssql", "oracle", "redshift")
# White space may follow the brace, and in a spec it is escaped as JSON.
_ESCAPED_SPACE = re.compile(r"\\[fnrt]|\\u000b")
_SECRET_REFERENCE = re.compile(rf"\$\{{(?:\s|{_ESCAPED_SPACE.pattern})*(?:env|file):")
_LOCAL_SQL = "SQL on a file-backed connection or on Snowflake, which could reach the server's files"
_OF_ANY_TASK = {"name", "needs", "waitFor"}
_PLAIN_COPY = _OF_ANY_TASK | {"table", "to", "key", "cursor", "mode", "deletes", "columns", "exclude"}
# Changing these says when and how often a job runs, but not what it does.
HARMLESS_FIELDS = {
    *("name", "description", "labels", "owner", "protect", "runAs", "enabled", "verbosity"),
    *("queue", "requires", "timeout", "maxParallelRuns", "expectSuccessEvery"),
    *("retries", "retryDelay", "retryBackoff", "maxRetryDelay"),
}


def privileges_of(resource: Resource, plan: Plan) -> Iterator[str]:
    """Each completes "only an admin may change …"."""
    if resource.namespace not in _OPEN_KINDS:
        yield f"a {resource.kind}"
    if _SECRET_REFERENCE.search(resource.spec()):
        yield "what holds a secret reference"
    if not isinstance(resource, Runnable):
        return
    blobs = (plan.desired.blobs.get(digest, b"") for digest in resource.contents.values())
    contents = [blob.decode(errors="replace") for blob in blobs]
    if any(_SECRET_REFERENCE.search(content) for content in contents):
        yield "what holds a secret reference"
    texts = [_ESCAPED_SPACE.sub(" ", resource.spec()), *contents]
    used = {name for text in texts for name in PLACEHOLDER.findall(text)}
    for environment in plan.environments:  # A run may name that of any project.
        for name in sorted(used & _secret_variables(environment)):
            yield f"a job that uses ${{{name}}}, which is a secret in {environment.key}"
    if resource.matillion and resource.matillion.has_scripts:
        yield "a job with a Bash or Python script"
    if resource.files:
        yield "a job that carries files"
    if any(not notification.email for notification in resource.notify):
        yield "a job with a notification URL"
    if resource.document() != resource.plain():
        yield "a job that holds a secret"
    connections = connections_of(resource, plan)
    is_local = any(_may_be_file_backed(key, plan) for key in connections)
    if resource.matillion and resource.matillion.has_sql and (is_local or not connections):
        yield _LOCAL_SQL if is_local else "SQL that no environment has a connection for yet"
    for _, task in resource.all_tasks():
        if isinstance(task, Command | Http):
            yield f"a job with {'a command' if isinstance(task, Command) else 'an http task'}"
        elif isinstance(task, UpkeepTask):
            yield "a job with an upkeep task"
        elif is_local and not _stays_in_its_database(task):
            yield _LOCAL_SQL
    if is_local and resource.plain().get("defaults", {}).keys() - _PLAIN_COPY:
        yield "the task defaults of a job on a file-backed connection"


def connections_of(job: Runnable, plan: Plan) -> list[Key]:
    """A Matillion job that names none runs its SQL wherever its environment says."""
    if not (job.matillion and job.matillion.has_sql) or "destination" in job.connections:
        return list(job.connections.values())
    environments = plan.environments_for(job)
    return [
        each.own_connection
        for each in environments
        if each.connection or plan.find_after(each.own_connection)
    ]


def _secret_variables(environment: Environment) -> set[str]:
    """Those that hold a secret, or are made of one that does."""
    values = environment.variables
    shown = mask_values(values)
    found = {
        name for name, value in values.items() if shown[name] != value or _SECRET_REFERENCE.search(value)
    }
    made_of = {name: set(PLACEHOLDER.findall(value)) for name, value in values.items()}
    while more := {name for name, parts in made_of.items() if parts & found} - found:
        found |= more
    return found


def _stays_in_its_database(task: Task) -> bool:
    """Anything that is not known to be safe is not. DuckDB and folders read a table name as a path."""
    if isinstance(task, Verify):
        return not task.against and not any(map(_may_be_path, task.verify))
    if isinstance(task, Convention):
        return not _may_be_path(task.children)
    if isinstance(task, Statistics):
        return not _may_be_path(task.statistics)
    if not isinstance(task, Replicate):
        return isinstance(task, CallJob | SetVariables | Fail)
    is_path = _may_be_path(task.table or "") or _may_be_path(task.to or "")
    return not is_path and task.model_dump(exclude_defaults=True).keys() <= _PLAIN_COPY


def _may_be_path(name: str) -> bool:
    return any(mark in name for mark in ("/", "\\", "..", "$", "~"))


def _may_be_file_backed(key: Key, plan: Plan) -> bool:
    """Under any Environment. One that does not exist yet may become anything."""
    found = map(plan.find_after, {key, *(environment.swapped(key) for environment in plan.environments)})
    return not all(
        isinstance(each, Connection) and each.url.lower().startswith(_SERVER_SCHEMES) for each in found
    )
