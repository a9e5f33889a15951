"""Resolves `${env:NAME}` and `${file:PATH}`, in the process that needs the value."""

import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from reconciler.errors import TaskError
from reconciler.model.secrets import REFERENCE, mask_url


def read_secret(kind: str, name: str, root: str) -> str:
    if kind == "env":
        if name not in os.environ:
            raise TaskError(f"the environment variable {name} is not set where it is needed")
        return os.environ[name]
    try:
        return Path(root, name).read_text("utf-8-sig").rstrip("\r\n")
    except UnicodeError:
        raise TaskError(f"cannot read ${{file:{name}}}: it is not UTF-8 text") from None
    except OSError as error:
        raise TaskError(f"cannot read ${{file:{name}}}: {error.strerror}") from None


def percent_encode(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def fill_url(template: str, expand: Callable[[str, Callable[[str], str]], str]) -> str:
    """A value in the user name or password is percent-encoded, so any password works."""
    scheme, separator, rest = template.partition("://")
    credentials, at, place = rest.rpartition("@")
    if "?" in credentials and "@" not in mask_url(template).partition("?")[0]:  # The @ is in the query.
        credentials, at, place = "", "", rest
    return expand(scheme, str) + separator + expand(credentials, percent_encode) + at + expand(place, str)


def resolve_url(template: str, root: str) -> str:
    def expand(text: str, escape: Callable[[str], str]) -> str:
        return REFERENCE.sub(lambda match: escape(read_secret(match[1], match[2], root)), text)

    return fill_url(template, expand)
