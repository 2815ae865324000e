"""Rewrites the `${{ }}` expressions of one job so that they hold in another: no matrix, no inputs and no secrets."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gatekeeper.repo.workflows import expressions
from gatekeeper.repo.workflows.expressions import Unknown

# The gate's job also runs for reviews and merge groups, and must then set up the same things.
ON_A_PULL_REQUEST = {"github.event_name": "pull_request", "runner.os": "Linux"}
_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_STRING_OR_NAME = re.compile(r"'(?:[^']|'')*'|(?P<name>\b[A-Za-z_][\w-]*(?:\.[\w*-]+|\['[\w-]+'\])*)(?P<call>\s*\()?")
_CONSTANTS = ("true", "false", "null")
_LEFT_BEHIND = ("matrix", "inputs")  # what one of these lacks is null


def filled(value: Any, known: Mapping[str, str]) -> Any:
    """Return a copy of some YAML with the `known` names, such as "matrix.python", replaced by their values."""

    def look_up(name: str) -> str | None:
        return known.get(name, "" if name.partition(".")[0] in _LEFT_BEHIND else None)

    if isinstance(value, dict):
        return {key: filled(_braced(each) if key == "if" else each, known) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, known) for each in value]
    return _with_names_replaced(str(value), look_up)


def condition(step: Mapping[str, Any]) -> bool | Unknown:
    """Whether a step that has been `filled` runs, if all before it succeeded."""
    return expressions.condition(step.get("if"), {})


def names_in(value: Any) -> Iterator[str]:
    """Yield the names that the expressions in some YAML use, such as "steps.build.outputs.path"."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from names_in(each)
        return
    for expression in _EXPRESSION.findall(str(value)):
        yield from filter(None, map(_name_of, _STRING_OR_NAME.finditer(expression)))


def is_secret(name: str) -> bool:
    return name.partition(".")[0] == "secrets" or name == "github.token"


def is_unavailable(name: str) -> bool:
    """Whether the gate's job lacks this name: it is given no secret, and waits for none of the project's jobs."""
    return is_secret(name) or name.partition(".")[0] == "needs"


def without_secrets(text: str) -> str | None:
    """Return the text with each secret's default in its place, as in `secrets.KEY || 'test'`. None if one has none."""

    def default(found: re.Match[str]) -> str:
        if not any(map(is_unavailable, names_in(found[0]))):
            return found[0]
        value = _with_names_replaced(found[0], lambda name: "" if is_unavailable(name) else None)
        return value if value and "${{" not in value else found[0]

    text = _EXPRESSION.sub(default, text)
    return None if any(map(is_unavailable, names_in(text))) else text


def _with_names_replaced(text: str, look_up: Callable[[str], str | None]) -> str:
    def literal(token: re.Match[str]) -> str:
        value = look_up(name) if (name := _name_of(token)) else None
        return token[0] if value is None else _as_literal(value)

    def fill(found: re.Match[str]) -> str:
        source = found[1].strip()
        only = _STRING_OR_NAME.fullmatch(source)
        if only and (name := _name_of(only)) and (value := look_up(name)) is not None:
            return value
        source = _STRING_OR_NAME.sub(literal, source)
        source = re.sub(r"\.ports\[(\d+)\]", r".ports['\1']", source)  # GitHub takes both, and actionlint only this
        has_names = any(map(_name_of, _STRING_OR_NAME.finditer(source)))
        result = Unknown((source,)) if has_names else expressions.evaluate(source, {})
        return "${{ " + source + " }}" if isinstance(result, Unknown) else expressions.text(result)

    return _EXPRESSION.sub(fill, text)


def _name_of(token: re.Match[str]) -> str:
    """Return "matrix.os" for `matrix.OS` or `matrix['os']`; "" for a string, a constant or a function."""
    if not token["name"] or token["call"] or token["name"].lower() in _CONSTANTS:
        return ""
    return re.sub(r"\['([\w-]+)'\]", r".\1", token["name"]).lower()


def _as_literal(value: str) -> str:
    if not value or value in _CONSTANTS:
        return value or "null"
    if whole := _EXPRESSION.fullmatch(value):
        return f"({whole[1].strip()})"
    return "'" + value.replace("'", "''") + "'"


def _braced(written: object) -> str:
    """An `if:` is an expression with or without the braces."""
    text = str(written).strip()
    return text if "${{" in text or not text else "${{ " + text + " }}"
