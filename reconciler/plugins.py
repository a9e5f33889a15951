"""The registry through which the core finds what vendors add to it. A part is imported at its first use."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TypeVar

Part = TypeVar("Part")

_VENDORS = "reconciler.vendors"


class Registry(Mapping[str, Part]):
    """The parts of one group, by name. Listing the names imports none of them."""

    def __init__(self, group: str, **built_in: Part) -> None:
        self._loaded = built_in
        self._locations = _locations().get(group, {})
        self._names = (*built_in, *self._locations)

    def __getitem__(self, name: str) -> Part:
        if name not in self._loaded:
            self._loaded[name] = resolve_name(self._locations[name])
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@cache
def _locations() -> dict[str, dict[str, str]]:
    """By group and name, a module or `module:attribute`."""
    return dict(import_module(_VENDORS).PARTS) if find_spec(_VENDORS) else {}
