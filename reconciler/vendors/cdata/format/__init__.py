"""CData Sync's job and transformation bodies."""

from reconciler.vendors.cdata.format.bodies import read, recognises
from reconciler.vendors.cdata.format.exporting import write

__all__ = ["read", "recognises", "write"]
