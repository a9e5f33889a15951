"""Any other database, through SQLAlchemy and the driver that the URL names.

`driver` moves statements and rows, and `standard` writes the standard's SQL. Each other dialect that we know
has one class, which says how it differs.
"""

from collections.abc import Callable

import sqlalchemy as sa

from reconciler.connectors.connecting import Address
from reconciler.connectors.connector import Connector
from reconciler.connectors.generic.bigquery import BigQuery
from reconciler.connectors.generic.firebird import Firebird
from reconciler.connectors.generic.mysql import GenericMySql
from reconciler.connectors.generic.oracle import Oracle
from reconciler.connectors.generic.postgres import GenericPostgres
from reconciler.connectors.generic.redshift import Redshift
from reconciler.connectors.generic.snowflake import Snowflake
from reconciler.connectors.generic.sql_server import SqlServer
from reconciler.connectors.generic.sqlite import GenericSqlite
from reconciler.connectors.generic.standard import Standard

_BY_BACKEND: dict[str, Callable[[Address], Connector]] = {
    "bigquery": BigQuery,
    "firebird": Firebird,
    "mariadb": GenericMySql,
    "mssql": SqlServer,
    "mysql": GenericMySql,
    "oracle": Oracle,
    "postgresql": GenericPostgres,
    "redshift": Redshift,
    "snowflake": Snowflake,
    "sqlite": GenericSqlite,
}


def connect(address: Address) -> Connector:
    return _BY_BACKEND.get(sa.make_url(address.url).get_backend_name(), Standard)(address)
