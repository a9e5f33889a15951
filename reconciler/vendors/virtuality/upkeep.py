"""The procedures that create statistics jobs and system jobs."""

import re
from typing import Any, ClassVar, Literal

from pydantic import Field

from reconciler.errors import ReconcileError
from reconciler.model.resources.queues import SYSTEM_QUEUE
from reconciler.model.upkeep import UpkeepTask
from reconciler.service.service import Service
from reconciler.vendors.virtuality.jobs import ChangeJobParameters, NewJob, default_connection
from reconciler.vendors.virtuality.procedure import Rows, amend, look_up


class CreateStatisticsJob(NewJob):
    datasource: str | None = None
    table_name: str = "*"
    exclude_tables: str = ""
    gather_column_cardinalities: bool = True
    gather_table_cardinalities: Literal[True] = True
    gather_network_stats: Literal[False] = False
    gather_for_only_tables_without_stats: Literal[False] = False

    def call(self, service: Service) -> Rows:
        key = self.key("statistics")
        task = {
            "statistics": self.table_name,
            "exclude": [_as_pattern(each) for each in self.exclude_tables.split("|") if each],
            "columns": self.gather_column_cardinalities,
        }
        connection = self.datasource or default_connection(service, key.project)
        return self.create(
            service, key, {"kind": "Transformation", "connection": connection, "tasks": [task]}
        )


def _as_pattern(regular_expression: str) -> str:
    pieces = regular_expression.removeprefix("^").removesuffix("$").split(".*")
    if not all(re.fullmatch(r"(?:[\w -]|\\\.)*", piece) for piece in pieces):
        raise ReconcileError(f"cannot read '{regular_expression}' in excludeTables; use names, .* and |")
    return "*".join(pieces).replace("\\.", ".")


class _CreateSystemJob(NewJob):
    def task(self) -> dict[str, Any]:
        raise NotImplementedError

    def call(self, service: Service) -> Rows:
        task = self.task()
        definition = {"kind": "Job", "queue": SYSTEM_QUEUE.name, "tasks": [task]}
        return self.create(service, self.key(task["upkeep"]), definition)


class CreateCleanupJob(_CreateSystemJob):
    def task(self) -> dict[str, Any]:
        return {"upkeep": "cleanup"}


class CreateMetricsJob(_CreateSystemJob):
    def task(self) -> dict[str, Any]:
        return {"upkeep": "metrics"}


class CreateBackupJob(_CreateSystemJob):
    backup_folder: str = Field(min_length=1)
    keep: int | None = None

    def task(self) -> dict[str, Any]:
        return {"upkeep": "backup", "folder": self.backup_folder, "keep": self.keep}


class EditBackupJob(ChangeJobParameters):
    synonyms: ClassVar = {"id": "jobId"}

    backup_folder: str | None = Field(None, min_length=1)
    keep: int | None = None

    def call(self, service: Service) -> Rows:
        job = look_up(service, "Job", self.job_id, self.job_uuid)
        match job.resource.tasks:
            case [UpkeepTask(upkeep="backup")]:
                return amend(service, job.key, self._changes)
        raise ReconcileError(f"{job.key} is not a backup job")

    def _changes(self, document: dict[str, Any]) -> dict[str, Any]:
        given = {"folder": self.backup_folder, "keep": self.keep}
        task = document["tasks"][0] | {name: value for name, value in given.items() if value is not None}
        return self.fields() | {"tasks": [task]}
