"""The catalogue of rules: one table for each rule, in PREFIX.toml or PREFIX/TOPIC.toml."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatekeeper.core.text import clip, parse_toml
from gatekeeper.report import Finding, Severity
from gatekeeper.rules.undecided import Undecided


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    what: str
    why: str
    example: str
    clear: str  # how to clear it; also the fix of a finding that has no more specific one
    headline: str = ""  # above its findings in a report; default: made from its name
    question: str = "Is this acceptable?"  # what the reviewer of a hold must answer
    undecided: Undecided | None = None  # for a rule that reports a check with no answer; it decides the severity
    not_checked: str = ""  # with `undecided`: what that leaves unchecked, for the verdict's line
    detail_is_evidence: bool = False  # then it is Python code, and a report does not fold it away


def _rule(name: str, entry: dict[str, Any]) -> Rule:
    undecided = Undecided(entry.pop("undecided")) if "undecided" in entry else None
    severity = undecided.severity if undecided else Severity(entry.pop("severity"))
    return Rule(name, severity, undecided=undecided, **entry)


@functools.cache
def _group(prefix: str) -> Mapping[str, Rule]:
    folder = Path(__file__).parent
    return {
        f"{prefix}/{name}": _rule(f"{prefix}/{name}", entry)
        for path in (*folder.glob(f"{prefix}.toml"), *sorted(folder.glob(f"{prefix}/*.toml")))
        for name, entry in parse_toml(path.read_bytes(), path.name).items()
    }


@functools.cache
def catalog() -> Mapping[str, Rule]:
    prefixes = sorted(path.stem for path in Path(__file__).parent.glob("*.toml"))
    return {name: rule for prefix in prefixes for name, rule in _group(prefix).items()}


def find(name: str) -> Rule | None:
    """None for a rule that this version does not know, as in a saved report."""
    prefix = name.partition("/")[0]
    return _group(prefix).get(name) if prefix.isalpha() else None


def finding(
    rule: str, message: str, path: str | None = None, line: int | None = None, *, fix: str = "", detail: str = ""
) -> Finding:
    """A finding at its rule's default severity. `path` is relative to the project."""
    entry = _group(rule.partition("/")[0])[rule]
    return Finding(rule, entry.severity, path, line, message, fix or entry.clear, clip(detail))
