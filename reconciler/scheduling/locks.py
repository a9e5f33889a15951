"""Names the DuckDB files that a run will open, since only one process at a time can."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from reconciler.errors import TaskError
from reconciler.execution.secrets import resolve_url
from reconciler.model.variables import DEEPEST_NESTING, LONGEST_VALUE, PLACEHOLDER

_DUCKDB = "duckdb:///"

Exclusive = tuple[str | None, str]
"""The source that declares a job, and a URL of the job's with its secret references still in it."""


def possibly_exclusive(urls: Iterable[str], variables: Mapping[str, str]) -> Iterator[str]:
    """A URL that is wholly a secret may turn out to be DuckDB's."""
    return (_filled(url, variables) for url in urls if url.lower().startswith((_DUCKDB, "${")))


def lock_names(exclusive: Iterable[Exclusive], root_of: Callable[[str | None], str]) -> list[str]:
    """References are read anew for each run, as its worker will read them."""
    names = set()
    for source, url in exclusive:
        root = root_of(source)
        with suppress(TaskError):  # Only a worker may have the secret. Then equal references share a lock.
            url = resolve_url(url, root)
        if url.lower().startswith(_DUCKDB):
            path = url[len(_DUCKDB) :].partition("?")[0]
            names.add(os.path.realpath(os.path.join(root, path)))  # noqa: PTH118
    return sorted(names)


def _filled(url: str, variables: Mapping[str, str]) -> str:
    def value(placeholder: re.Match[str]) -> str:
        return variables.get(placeholder[1], placeholder[0])

    for _ in range(DEEPEST_NESTING):
        before, url = url, PLACEHOLDER.sub(value, url)
        if url == before or len(url) > LONGEST_VALUE:
            break
    return url
