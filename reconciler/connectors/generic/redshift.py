"""Amazon Redshift."""

from datetime import datetime
from typing import ClassVar

from reconciler.connectors.generic.standard import Standard
from reconciler.model.tasks.column_types import Kind


class Redshift(Standard):
    dialect = "redshift"
    has_transactional_ddl = has_update_from = True
    settings = ("SET timezone = 'UTC'", "SET extra_float_digits = 2")
    declarations: ClassVar = {Kind.TEXT: "VARCHAR(65535)"}
    changing_type = "ALTER COLUMN {name} TYPE {declared}"

    def moment_literal(self, moment: datetime) -> str:
        return f"{'TIMESTAMPTZ' if moment.tzinfo else 'TIMESTAMP'} '{moment}'"

    def limited(self, query: str, count: int) -> str:
        return f"{query} LIMIT {count}"
