"""Turn parsed TOML or JSON into typed dataclasses, or say exactly what is wrong with it."""

from __future__ import annotations

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal, TypeVar, cast

T = TypeVar("T")
_WORDS = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}
_hints = functools.cache(typing.get_type_hints)


class SchemaError(ValueError):
    """The message names the key and the fix; the caller adds the file."""


class UnknownKey(SchemaError):
    def __init__(self, table: str, name: str, advice: str) -> None:
        super().__init__(f"unknown key '{_join(table, name)}'; {advice}")
        self.table = table
        self.name = name


def suggest(word: str, known: Iterable[str]) -> str:
    """Suggest the name that a misspelled one was meant to be."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1, cutoff=0.5)
    if close:
        return f"did you mean '{close[0]}'?"
    return f"use one of {', '.join(names)}" if len(names) <= 20 else "check its spelling"


def build(kind: type[T], data: object, key: str = "", *, strict: bool = True) -> T:
    """Convert `data` to `kind`. Unknown keys are errors if `strict`, and are dropped if not."""
    return cast(T, _convert(kind, data, key, strict))


def _convert(kind: Any, data: Any, key: str, strict: bool) -> Any:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return data
    if origin in (types.UnionType, typing.Union):
        return _convert_union(args, data, key, strict)
    if origin in (tuple, list):
        _need(isinstance(data, list), key, "a list, as in [...]", data)
        return origin(_convert(args[0], item, f"{key}[{n}]", strict) for n, item in enumerate(data))
    if origin in (Mapping, dict):
        _need(isinstance(data, dict), key, "a table", data)
        return {name: _convert(args[1], value, _join(key, name), strict) for name, value in data.items()}
    if typing.is_typeddict(kind):
        _need(isinstance(data, dict), key, "a table", data)
        for name in kind.__required_keys__:
            _need(name in data, key, f"a table with '{name}'", data)
        return {name: _convert(_hints(kind).get(name, Any), data[name], _join(key, name), strict) for name in data}
    if origin is Literal or issubclass(kind, Enum):
        choices = args or tuple(member.value for member in kind)
        _need(isinstance(data, str) and data in choices, key, "one of " + ", ".join(map(repr, choices)), data)
        return data if args else kind(data)
    if dataclasses.is_dataclass(kind):
        return _convert_table(kind, data, key, strict)
    fits = type(data) is kind or (kind is float and type(data) is int)
    _need(fits and not (isinstance(data, float) and not math.isfinite(data)), key, _WORDS[kind], data)
    return data


def _convert_union(kinds: tuple[Any, ...], data: Any, key: str, strict: bool) -> Any:
    if data is None and type(None) in kinds:
        return None
    errors = []
    for kind in kinds:
        if kind is not type(None):
            try:
                return _convert(kind, data, key, strict)
            except SchemaError as error:
                errors.append(error)
    raise errors[-1] if isinstance(data, dict) else errors[0]


def _convert_table(kind: Any, data: Any, key: str, strict: bool) -> Any:
    _need(isinstance(data, dict), key, "a table", data)
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in data:
        if strict and name not in fields:
            raise UnknownKey(key, name, suggest(name, fields))
    values = {}
    for name, field in fields.items():
        if name in data:
            value = values[name] = _convert(_hints(kind)[name], data[name], _join(key, name), strict)
            _need(not field.metadata.get("positive") or value is None or value > 0, _join(key, name), "above 0", value)
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise SchemaError(f"'{_join(key, name)}' is missing; add it")
    return kind(**values)


def positive(default: T) -> T:
    """A field whose value must be above zero."""
    return dataclasses.field(default=default, metadata={"positive": True})


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def _need(holds: bool, key: str, wanted: str, found: object) -> None:
    if not holds:
        raise SchemaError(f"'{key or 'the top level'}' must be {wanted}, not {found!r:.60}")
