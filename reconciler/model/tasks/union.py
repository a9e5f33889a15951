"""Tells the task kinds apart. To add a kind, add it to `AnyTask`."""

from collections.abc import Sequence
from typing import Annotated, Any, get_args

from pydantic import Discriminator, Tag

from reconciler.model.base import text_means
from reconciler.model.tasks.actions import CallJob, Command, Fail, Http, SetVariables
from reconciler.model.tasks.base import Task
from reconciler.model.tasks.replicate import Replicate
from reconciler.model.tasks.sql import Sql
from reconciler.model.tasks.table_tasks import Convention, Materialize, Statistics, Verify
from reconciler.model.upkeep import UpkeepTask

_Tagged = (
    # A task is of the first kind whose key it has: `query` and `job` stand in these two as well.
    Annotated[Materialize, Tag("Materialize")]
    | Annotated[Verify, Tag("Verify")]
    | Annotated[Replicate, Tag("Replicate")]
    | Annotated[Statistics, Tag("Statistics")]
    | Annotated[Convention, Tag("Convention")]
    | Annotated[Sql, Tag("Sql")]
    | Annotated[Command, Tag("Command")]
    | Annotated[Http, Tag("Http")]
    | Annotated[CallJob, Tag("CallJob")]
    | Annotated[SetVariables, Tag("SetVariables")]
    | Annotated[Fail, Tag("Fail")]
    | Annotated[UpkeepTask, Tag("UpkeepTask")]
)
TASK_KINDS: dict[str, type[Task]] = {kind.__name__: kind for kind, _ in map(get_args, get_args(_Tagged))}
KIND_BY_KEY = {key: name for name, kind in TASK_KINDS.items() for key in kind.keys}


def _kind_of(task: Any) -> str | None:
    if not isinstance(task, dict):
        return type(task).__name__
    for key, kind in KIND_BY_KEY.items():
        if key in task:
            return kind
    return None


AnyTask = Annotated[
    _Tagged,
    Discriminator(
        _kind_of,
        custom_error_type="task_kind",
        custom_error_message=f"a task is a SQL statement, or has one of the keys {', '.join(KIND_BY_KEY)}",
    ),
    text_means("sql", _Tagged),
]


def by_name(tasks: Sequence[Task], prefix: str = "") -> dict[str, Task]:
    """Gives each task its name. A default name that is taken is numbered."""
    seen: dict[str, int] = {}
    named: dict[str, Task] = {}
    given = {task.name for task in tasks}
    for task in tasks:
        name = wanted = task.name or prefix + task.default_name()
        while name in named or (task.name is None and name in given):
            seen[wanted] = seen.get(wanted, 1) + 1
            name = f"{wanted} #{seen[wanted]}"
        named[name] = task
    return named
