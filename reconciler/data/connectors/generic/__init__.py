"""Any other database, through SQLAlchemy and the driver that the URL names.

`driver` moves statements and rows, and `standard` writes the standard's SQL. Each other dialect that we know
has one class, which says how it differs.
"""

from collections.abc import Callable

import sqlalchemy as sa

from reconciler.data.connecting import Address
from reconciler.data.connector import Connector
from reconciler.data.connectors.generic.bigquery import BigQuery
from reconciler.data.connectors.generic.firebird import Firebird
from reconciler.data.connectors.generic.mysql import GenericMySql
from reconciler.data.connectors.generic.oracle import Oracle
from reconciler.data.connectors.generic.postgres import GenericPostgres
from reconciler.data.connectors.generic.redshift import Redshift
from reconciler.data.connectors.generic.snowflake import Snowflake
from reconciler.data.connectors.generic.sql_server import SqlServer
from reconciler.data.connectors.generic.sqlite import GenericSqlite
from reconciler.data.connectors.generic.standard import Standard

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
