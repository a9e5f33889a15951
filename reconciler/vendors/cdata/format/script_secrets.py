"""Follows secrets through the attributes of an APIScript, whatever those are named."""

import re

from reconciler.model.secrets.masking import KEEP_STORED, mask_sql, mask_text, mask_whole
from reconciler.model.secrets.names import is_secret_name

BRACKETS = re.compile(r"\\([\[\]])|\[([^\[\]]*)\]")
INPUTS = frozenset(("conn", "driver", "query", "jobname", "waitforresults", "url", "postdata", "contenttype"))
"""The attributes that operations read."""

_SET = re.compile(r"""(<\w+:set\b(?:[^>"']|"[^"]*"|'[^']*')*+>)([^<]*)""")
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)


def attribute_named(text: str) -> str:
    return "".join(text.lower().split())


def masked_script(script: str) -> str:
    """Hides each value that its hooks do not show: it is a secret there, or nothing says that it is none."""
    shown: set[str] = set()
    hidden: set[str] = set()
    pieces, end = [], len(script)
    for element in reversed(list(_SET.finditer(script))):
        name, value = _name_and_value(element)
        is_shown = name not in hidden and (name in shown or _has_effect(name))
        masked = _masked(name, value) if is_shown and not is_secret_name(name) else ""
        shown |= _references(masked)
        hidden |= _references(value) - _references(masked)
        pieces += [script[element.end() : end], _with_value(element, masked or _hidden(value))]
        end = element.start()
    return mask_text(script[:end] + "".join(reversed(pieces)))


def check_secrets_stay_hidden(script: str) -> None:
    """Raises ValueError where a hook would show what is set under a secret's name."""
    origins: dict[str, str] = {}
    for name, value in map(_name_and_value, _SET.finditer(script)):
        if is_secret_name(name):
            origins |= {name: name} if _hidden(value) != value else {}
        elif carried := sorted(_references(_masked(name, value)) & origins.keys()):
            origins[name] = origin = origins[carried[0]]
            if _has_effect(name):
                raise ValueError(f"plans would show {origin} as part of {name}; set it to ${{env:NAME}}")


def _name_and_value(element: re.Match[str]) -> tuple[str, str]:
    given: dict[str, str] = {key: value for key, _, value in _ATTRIBUTE.findall(element[1])}
    name = ".".join(filter(None, (given.get("item"), given.get("attr"))))
    return attribute_named(name), given.get("value", element[2])


def _with_value(element: re.Match[str], value: str) -> str:
    if value == _name_and_value(element)[1]:
        return element[0]
    tag, text = element.groups()
    for each in _ATTRIBUTE.finditer(tag):
        if each[1] == "value":
            return tag[: each.start(3)] + value + tag[each.end(3) :] + text
    return tag + value


def _has_effect(name: str) -> bool:
    item, _, attribute = name.partition(".")
    return item == "_log" or attribute in INPUTS or attribute == "canceljob" or attribute.startswith("env:")


def _references(value: str) -> set[str]:
    return {attribute_named(name) for _, name in BRACKETS.findall(value) if name}


def _masked(name: str, value: str) -> str:
    return mask_sql(value) if name.endswith("query") else mask_text(value)


def _hidden(value: str) -> str:
    is_reference = BRACKETS.fullmatch(value.strip()) or mask_whole(value.strip()) != KEEP_STORED
    return value if is_reference else KEEP_STORED
