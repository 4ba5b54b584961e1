"""The options of a `list`, as `informlet.testing` answers them."""

import json
import re
from collections.abc import Callable
from typing import Any

from ._host import HostError, Object

# A selector's terms lie between the commas that are not in parentheses.
_TERM = re.compile(r"(?:\([^)]*\)|[^,])+")
# The groups are a `!`, the key, an operator and its operand.
_TERM_PARTS = re.compile(
    r"\s*(!?)\s*([\w./-]+)(?:\s*(==|=|!=|>|<|\sin\b|\snotin\b)\s*\(?([\w.,\s-]*)\)?)?\s*"
)
# A path's keys lie between dots, and one that has dots is quoted.
_KEY = re.compile(r'"(?:\\.|[^"\\])*"|[^.]+')


def query_of(options: Object) -> Callable[[Object], bool]:
    """A function that says whether an object meets all the options."""
    fields = dict(options.get("fields", {}))
    if "namespace" in options:
        fields["metadata.namespace"] = options["namespace"]
    if "owner" in options:
        fields["metadata.ownerReferences.uid"] = options["owner"]
    terms = [_parse_term(term) for term in _TERM.findall(options.get("labelSelector", ""))]

    def matches(object: Object) -> bool:
        labels = object["metadata"].get("labels") or {}
        return all(
            _text(value) in _texts_at(object, _keys_of(path)) for path, value in fields.items()
        ) and all(_meets(labels.get(key), operator, values) for key, operator, values in terms)

    return matches


def _parse_term(term: str) -> tuple[str, str, list[str]]:
    parts = _TERM_PARTS.fullmatch(term)
    if parts is None:
        raise HostError("invalid", f'"{term}" is not a label selector')
    negation, key, operator, operand = parts.groups("")
    return key, negation + operator.strip(), [value.strip() for value in operand.split(",")]


def _meets(label: str | None, operator: str, values: list[str]) -> bool:
    if label is None:
        return operator in ("!", "!=", "notin")
    match operator:
        case "=" | "==" | "in":
            return label in values
        case "!=" | "notin":
            return label not in values
        case ">":
            return label.isdecimal() and int(label) > int(values[0])
        case "<":
            return label.isdecimal() and int(label) < int(values[0])
    return operator == ""


def _keys_of(path: str) -> list[str]:
    return [json.loads(key) if key.startswith('"') else key for key in _KEY.findall(path)]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _texts_at(value: Any, keys: list[str]) -> list[str]:
    """The strings, numbers and booleans at a path, which passes through lists."""
    if isinstance(value, list):
        return [text for item in value for text in _texts_at(item, keys)]
    if isinstance(value, dict):
        return _texts_at(value.get(keys[0]), keys[1:]) if keys else []
    return [] if keys or value is None else [_text(value)]
