"""The CHECKCACHE statement, to the fields of a `verify` task and back."""

import re
from collections.abc import Mapping
from typing import Any

from reconciler.model.tasks.sql import STANDARD
from reconciler.sql.lexing import code_of
from reconciler.sql.statements.options import Fields
from reconciler.sql.statements.reader import Reader, starts_with
from reconciler.sql.statements.replicate import bracketed, select_of

_CLOCKS = {
    r"(?:CURRENT_DATE|TODAY)\b(?:\s*\(\s*\))?": "today",
    r"(?:CURRENT_TIMESTAMP|GETDATE|GETUTCDATE|NOW)\b(?:\s*\(\s*\))?": "now",
    r"THIS_MONTH\s*\(\s*\)": "month",
    r"LAST_MONTH\s*\(\s*\)": "month -1 month",
}
_UNITS = {"month": " month", "day": "d", "hour": "h", "minute": "m", "second": "s"}


def is_checkcache(sql: str) -> bool:
    return starts_with("CHECKCACHE", sql)


def parse_checkcache(sql: str) -> Fields:
    """Raises ValueError."""
    reader = Reader(sql, "CHECKCACHE")
    name = reader.table()
    fields: Fields = {"verify": [name]}
    if reader.take(r"AGAINST\b"):
        fields["against"] = _source(reader) | {"to": name}
    while word := reader.take(r"(?:WITH\s+REPAIR|SKIP\s+MODIFIED|SKIP\s+DELETED|START|END)\b"):
        match word.upper().split()[-1]:
            case "REPAIR":
                fields["repair"] = True
            case "MODIFIED":
                fields["compare"] = "keys"
            case "DELETED":
                fields["keepExtra"] = True
            case end:
                fields["since" if end == "START" else "until"] = _time(reader)
    reader.need(r"\Z", "the end of the statement")
    return fields


def _source(reader: Reader) -> Fields:
    if not reader.take(r"\("):
        return {"table": reader.table()}
    from reconciler.sql.statements.selects import select_fields

    depth = 1
    for bracket in re.finditer(r"[()]", code_of(reader.rest, STANDARD)):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            query, reader.rest = reader.rest[: bracket.start()], reader.rest[bracket.end() :]
            return select_fields(query)
    raise ValueError("CHECKCACHE: the SELECT has no closing )")


def _time(reader: Reader) -> str:
    if literal := reader.take(r"'[^']*'"):
        return literal[1:-1]
    if reader.take(r"DATEADD\s*\("):
        unit = reader.need(rf"'?(?:{'|'.join(_UNITS)})\b'?", "MONTH, DAY, HOUR, MINUTE or SECOND")
        amount = int(reader.need(r",\s*[+-]?\d+\s*,", "a number between commas").strip(", \t\r\n"))
        start = _time(reader)
        reader.need(r"\)", ")")
        return f"{start} {amount:+}" + _UNITS[unit.strip("'").lower()]
    for pattern, start in _CLOCKS.items():
        if reader.take(pattern):
            return start
    return reader.need(r"[0-9]{4}-[0-9-]+", "a time, CURRENT_DATE(), LAST_MONTH() or DATEADD()")


def write_checkcache(task: Mapping[str, Any]) -> str:
    """Takes a task as plain data."""
    words = ["CHECKCACHE", bracketed(task["verify"][0])]
    if against := task.get("against"):
        is_plain = against.keys() <= {"table", "to"}
        words += [
            "AGAINST",
            bracketed(against["table"]) if is_plain else f"({against.get('query') or select_of(against)})",
        ]
    if task.get("repair"):
        words.append("WITH REPAIR")
    if task.get("compare") == "keys":
        words.append("SKIP MODIFIED")
    if task.get("keepExtra"):
        words.append("SKIP DELETED")
    words += [
        f"{word} {_written(task[field])}"
        for word, field in (("START", "since"), ("END", "until"))
        if field in task
    ]
    return " ".join(words)


def _written(time: str) -> str:
    clocks = {
        "today": "CURRENT_DATE()",
        "now": "CURRENT_TIMESTAMP()",
        "month": "THIS_MONTH()",
        "month -1 month": "LAST_MONTH()",
    }
    if time in clocks:
        return clocks[time]
    for unit, ending in _UNITS.items():
        if match := re.fullmatch(rf"([a-z]*) *([+-]\d+){ending}", time):
            return f"DATEADD({unit.upper()}, {int(match[2])}, {_written(match[1] or 'now')})"
    return f"'{time}'"
