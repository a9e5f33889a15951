"""APIScript, as far as it has a meaning in hooks. It is translated when the files are read, and never run."""

import re
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from reconciler.vendors.cdata.format.script_secrets import (
    BRACKETS,
    INPUTS,
    attribute_named,
    check_secrets_stay_hidden,
)

_SUPPORTED = "api:info, api:set, api:push and api:call of dbQuery, syncExecuteJob, httpGet or httpPost"


def hooks_from(script: str, job: dict[str, Any], is_before: bool) -> list[dict[str, Any]]:
    """Raises ValueError, naming what has no translation."""
    try:
        # A script is a fragment, so it can have no DOCTYPE and define no entities.
        root = fromstring(f'<script xmlns:api="api" xmlns:rsb="api">{script}</script>')
    except ParseError as error:
        raise ValueError(f"not valid APIScript: {error}") from None
    if any(text.strip() for text in (root.text, *(element.tail for element in root)) if text):
        raise ValueError(f"text outside elements is not APIScript; only {_SUPPORTED} are read")
    translation = _Translation(job, is_before)
    translation.read(root)
    check_secrets_stay_hidden(script)
    return translation.hooks


class _Translation:
    def __init__(self, job: dict[str, Any], is_before: bool) -> None:
        self.hooks: list[dict[str, Any]] = []
        self._job, self._is_before = job, is_before
        self._results: set[str] = set()
        self._read: set[str] = set()
        inputs = {"jobname": "${run.job}", "source": job.get("source"), "destination": job.get("destination")}
        inputs |= {} if is_before else {"jobstatus": "${run.status}"}
        self._attributes = {f"_input.{name}": value or "" for name, value in inputs.items()}
        """Each attribute's value, as text with our variables in it."""

    def read(self, elements: Iterable[Element]) -> None:
        for element in elements:
            tag = element.tag.replace("{api}", "api:")
            if tag == "api:set":
                self._set(element)
            elif tag == "api:call":
                self._call(element)
            elif tag not in ("api:info", "api:push") or "op" in element.attrib:
                raise ValueError(f"<{tag}> is not supported; only {_SUPPORTED} are")

    def _set(self, element: Element) -> None:
        if len(element):
            raise ValueError("<api:set> cannot hold other elements")
        written = ".".join(filter(None, (element.get("item"), element.get("attr"))))
        value = BRACKETS.sub(self._interpolated, element.get("value", (element.text or "").strip()))
        item, _, attribute = written.partition(".")
        self._attributes[written.lower()] = value
        if attribute.lower().startswith("env:"):
            self.hooks.append({"set": {attribute[4:]: value}})
        elif attribute.lower() == "canceljob" and self._is_before:
            self.hooks.append({"set": {"cancel": value}})
        elif item == "_log":
            self.hooks.append({"command": 'printf "%s\\n" "$message"', "env": {"message": value}})

    def _interpolated(self, match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        name = attribute_named(match[2])
        item, _, column = name.partition(".")
        if name == "null|now()":
            return "${run.now}"
        if name in self._attributes:
            self._read.add(name)
            return self._attributes[name]
        if item in self._results and re.fullmatch(r"[a-z_]\w*", column, re.ASCII) and self._is_before:
            return f"${{{column}}}"
        raise ValueError(f"{match[0]} is not supported; write \\[ and \\] for plain brackets")

    def _call(self, element: Element) -> None:
        operation, item = element.get("op", ""), (element.get("in") or element.get("item") or "").lower()

        def given(name: str, default: str | None = None) -> str:
            value = self._attributes.get(f"{item}.{name.lower()}", default)
            if value is None:
                raise ValueError(f"{operation} needs {item or 'its input'}.{name}")
            return value

        match operation.lower():
            case "dbquery" if given("conn", "") in ("", self._job.get("destination")):
                self.hooks.append({"sql": given("query")})
                self._results.add((element.get("out") or "").lower())
            case "dbquery":
                raise ValueError(f"dbQuery runs on the job's destination; set {item}.conn to its name")
            case "syncexecutejob" if given("WaitForResults", "true").lower() == "true":
                self.hooks.append({"job": given("JobName")})
            case "syncexecutejob":
                raise ValueError(
                    "syncExecuteJob always waits here; for a job that starts afterwards use a schedule"
                )
            case "httpget":
                self.hooks.append({"http": given("url")})
            case "httppost":
                headers = {"Content-Type": type_} if (type_ := given("contenttype", "")) else {}
                post = {"http": given("url"), "body": given("postdata", ""), "headers": headers}
                self.hooks.append(post | {"method": "POST"})
            case _:
                raise ValueError(f"the operation '{operation}' is not supported; only {_SUPPORTED} are")
        for name in sorted(self._attributes.keys() - self._read):
            if name.startswith(f"{item}.") and name.removeprefix(f"{item}.") not in INPUTS:
                raise ValueError(f"{name} is not supported as an input of {operation}")
        self.read(element)
