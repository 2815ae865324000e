"""Reads and checks a verifier's settings file, verifier.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gatekeeper.core.schema import SchemaError, build, positive
from gatekeeper.core.text import parse_toml
from gatekeeper.errors import UsageError
from gatekeeper.repo import globs
from gatekeeper.rungs.verifiers.goal import Goal

FILE = "verifier.toml"
CASE = "{case}"
_BRACES = re.compile(r"\{[^{}]*\}")
_SPACED_BRACE_OR_COMMA = re.compile(r"\s*([{,}])\s*")


@dataclass(frozen=True)
class SourceCommand:
    command: str


@dataclass(frozen=True)
class Settings:
    command: str | None = None
    function: str | None = None
    targets: tuple[str, ...] = ()
    approved: str | None = None
    target: str | None = None
    expect: Mapping[str, str] = field(default_factory=dict)
    sources: tuple[str | SourceCommand, ...] = ()
    timeout: float = positive(60)
    max_age_days: int | None = positive(None)
    pending: bool = False
    new_only: bool = False
    replaces: tuple[str, ...] = ()
    sentence: str | None = None  # the house rule that it enforces
    sentence_file: str | None = None  # where that stands

    @property
    def whole_tree(self) -> bool:
        return self.command is not None and CASE not in self.command

    @property
    def goal(self) -> Goal | None:
        return Goal.parse(self.target or "")

    @property
    def function_module(self) -> str:
        return (self.function or "").partition(":")[0]

    @property
    def function_name(self) -> str:
        return (self.function or "").rpartition(":")[2]

    def without_pending(self) -> Settings:
        return replace(self, pending=False)

    @property
    def source_files(self) -> tuple[str, ...]:
        """The `sources` that are in the repository, as globs."""
        return tuple(source for source in self.sources if isinstance(source, str) and not is_url(source))


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def parse(data: bytes, path: str) -> Settings:
    """Return the settings in `data`, or raise UsageError with the file, the key and the fix."""
    table = parse_toml(data, path)
    try:
        _check_spelling(table)
        settings = _trimmed(build(Settings, table))
        _check_program(settings)
        _check_goal(settings)
        _check_expected_reasons(settings)
        _check_paths(settings)
        _check_adoption(settings)
    except SchemaError as error:
        raise UsageError(f"{path}: {error}") from None
    return settings


def _trimmed(settings: Settings) -> Settings:
    """Return the settings without spaces around a path or around the alternatives in braces. They are never meant."""

    def trim(pattern: str) -> str:
        pattern = os.fsdecode(pattern.encode())  # as the paths from git are decoded, whatever the locale
        return _BRACES.sub(lambda braces: _SPACED_BRACE_OR_COMMA.sub(r"\1", braces[0]), pattern.strip())

    return replace(
        settings,
        targets=tuple(map(trim, settings.targets)),
        approved=settings.approved and settings.approved.strip(),
        sources=tuple(source.strip() if isinstance(source, str) else source for source in settings.sources),
    )


def _check_spelling(table: Mapping[str, object]) -> None:
    """Explain mistakes that are valid TOML, and for which the general message would not help."""
    expect = table.get("expect")
    for name, value in expect.items() if isinstance(expect, dict) else ():
        if isinstance(value, dict) and value:
            whole = f"{name}.{next(iter(value))}"
            raise SchemaError(f"'expect.{whole}' has a dot in its key; quote the case's name, as in \"{whole}\" = ...")
        if name in Settings.__dataclass_fields__ and not isinstance(value, str):
            raise SchemaError(f"'{name}' is inside [expect]; move it above that line")
    if isinstance(table.get("target"), int | float):
        raise SchemaError(f"'target' must be a comparison in quotes, as in \">= {table['target']}\"")


def _check_program(settings: Settings) -> None:
    if settings.command is not None and (not settings.command.strip() or "\0" in settings.command):
        raise SchemaError("'command' must be a shell command, as in \"python scripts/check_links.py {case}\"")
    if settings.function is not None:
        if not re.fullmatch(r"[\w.-]+:[\w.]+", settings.function):
            raise SchemaError(f"'function' must be \"module:name\", not {settings.function!r}")
        for key in ("command", "approved", "target"):
            if getattr(settings, key) is not None:
                raise SchemaError(f"'function' and '{key}' cannot go together; remove one")


def _check_goal(settings: Settings) -> None:
    if settings.target is not None:
        if settings.goal is None:
            raise SchemaError(
                f"'target' must be >=, >, <=, < or == and a number, as in \">= 0.9\", not {settings.target!r}"
            )
        if settings.approved is not None:
            raise SchemaError("'target' and 'approved' cannot go together; make two verifiers")
    if settings.pending and not (settings.targets or settings.whole_tree):
        raise SchemaError("'pending' needs something to judge; list the results that must pass under 'targets'")


def _check_adoption(settings: Settings) -> None:
    for key in ("pending", "approved", "target") if settings.new_only else ():
        if getattr(settings, key):
            raise SchemaError(f"'new_only' and '{key}' cannot go together; remove one")
    if settings.new_only and not (settings.targets or settings.whole_tree):
        raise SchemaError("'new_only' needs something to compare with the base; list the results under 'targets'")
    for test in settings.replaces:
        if not re.fullmatch(r"[^:]+::[^\[\]]+", test):
            raise SchemaError(f"'replaces' has {test!r}; name a test, as in \"tests/test_link.py::test_one_day\"")
    if settings.sentence_file and not settings.sentence:
        raise SchemaError("'sentence_file' needs the 'sentence' that stands there")


def _check_expected_reasons(settings: Settings) -> None:
    for name, text in settings.expect.items():
        if not text.strip():
            raise SchemaError(f"'expect.{name}' is empty; give words that the reason must contain")


def _check_paths(settings: Settings) -> None:
    approved = () if settings.approved is None else (settings.approved,)
    for key, paths in (("targets", settings.targets), ("approved", approved), ("sources", settings.source_files)):
        for path in paths:
            if not _is_a_pattern_inside_the_project(path):
                raise SchemaError(f"'{key}' has {path!r}; write a path from the project's root, as in \"docs/a.md\"")


def _is_a_pattern_inside_the_project(path: str) -> bool:
    leaves_the_project = path.startswith("/") or ".." in path.split("/")
    is_the_project_itself = not path.strip("./ ")
    has_unsupported_syntax = path.startswith("!") or "\\" in path or not globs.is_valid(path)
    return not (leaves_the_project or is_the_project_itself or has_unsupported_syntax)
