"""Picks the connector for a URL. Each driver is imported only when its database is used."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from reconciler.connectors.connector import Connector
from reconciler.errors import TaskError
from reconciler.model.secrets.masking import mask_text
from reconciler.model.secrets.urls import encoding_hint, with_secrets_encoded

_CONNECTORS = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "file": "files",
    "s3": "files",
}


class Address(NamedTuple):
    url: str
    root: str
    """Where relative paths start."""
    is_source: bool
    is_for_loads: bool = False
    """Whether the connection is a load's destination, and so runs no SQL but ours."""
    is_for_scripts: bool = False
    """Whether it runs a user's SQL, and so keeps the settings that the database gives any client."""

    @property
    def connector(self) -> str:
        """The name of the connector's folder."""
        return _CONNECTORS.get(self.url.partition("://")[0].lower(), "generic")

    @property
    def is_postgres(self) -> bool:
        return self.connector == "postgres"

    @property
    def shares_snapshots(self) -> bool:
        """Whether two connections can read the same rows while others write. Nobody else writes to DuckDB."""
        return self.connector not in ("mysql", "sqlite", "generic")

    @property
    def loads_apart(self) -> bool:
        """Whether moving rows takes connections of its own: with another driver, or with more rights."""
        return self.is_postgres or (self.connector == "mysql" and not self.is_source)

    @property
    def shares_settings(self) -> bool:
        """Whether what one connection sets can hold for all, until the last of them has closed."""
        return self.connector == "duckdb"

    @property
    def is_in_memory(self) -> bool:
        return self.connector in ("sqlite", "duckdb") and self._file_name() == ":memory:"

    def _file_name(self) -> str:
        return self.url.partition("://")[2].partition("?")[0].removeprefix("/") or ":memory:"

    def file(self) -> str:
        """The path in `scheme:///relative` or `scheme:////absolute`."""
        if (name := self._file_name()) == ":memory:":
            return name
        path = os.path.join(self.root, name)  # noqa: PTH118
        if self.is_source and not os.path.exists(path):  # noqa: PTH110
            raise TaskError(f"the database file {path} does not exist")
        return path


def connect(address: Address, with_arrow: bool = False) -> Connector:
    """PostgreSQL has one driver for Arrow batches, and a lighter one for all else.

    A destination that is asked for `with_arrow` must never be given a user's SQL.
    """
    module = module_of(address, with_arrow)
    url, is_for_loads = with_secrets_encoded(address.url), with_arrow and not address.is_source
    try:
        return _connect_in(module)(address._replace(url=url, is_for_loads=is_for_loads))
    except ModuleNotFoundError as error:
        remedy = (
            "pip install '.[mysql]'` in a clone of reconcile"
            if error.name == "MySQLdb"
            else f"pip install {error.name}`"
        )
        raise TaskError(f"this connection needs the driver {error.name}; run `{remedy}") from None
    except Exception as error:  # Each driver has errors of its own, and may quote the URL in them.
        raise TaskError(mask_text(str(error).strip(), "***") + encoding_hint(address.url)) from None


def module_of(address: Address, with_arrow: bool) -> str:
    """The name of the module whose `connect` opens the address."""
    package = f"reconciler.connectors.{address.connector}"
    if address.is_postgres:
        return f"{package}.{'arrow' if with_arrow else 'libpq'}"
    return package if address.connector == "generic" else f"{package}.connector"


@cache
def _connect_in(module: str) -> Callable[[Address], Connector]:
    function: Callable[[Address], Connector] = import_module(module).connect
    return function
