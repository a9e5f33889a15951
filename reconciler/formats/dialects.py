"""The dialects by name. To add one, add it here."""

from collections.abc import Sequence
from typing import Any, Protocol

from reconciler.formats import native
from reconciler.formats.documents import Document
from reconciler.formats.reading import Reading
from reconciler.model.states import Stored
from reconciler.vendors.cdata import format as cdata
from reconciler.vendors.matillion import format as matillion


class Dialect(Protocol):
    def recognises(self, data: dict[str, Any]) -> bool: ...

    def read(self, document: Document, reading: Reading) -> None: ...

    def write(self, resources: Sequence[Stored]) -> Any:
        """Plain data with secrets hidden. Kinds that the dialect lacks are left out."""


DIALECTS: dict[str, Dialect] = {"native": native, "matillion": matillion, "cdata": cdata}
