"""Poetry's own way of naming dependencies, turned into the standard one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

_CLAUSE = re.compile(r"(\^|~=|~|[<>=!]=?)?\s*(\d[^\s,]*)")


def requirements(table: Mapping[str, Any], extras: Iterable[str], wanted: Callable[[str], bool]) -> list[str]:
    """What `poetry install` would install from `[tool.poetry]`, less the groups that are not `wanted`."""
    chosen = {name.lower() for extra in extras for name in table.get("extras", {}).get(extra, ())}
    groups = [
        group.get("dependencies", {})
        for name, group in table.get("group", {}).items()
        if wanted(name) or not (group.get("optional") or name in ("doc", "docs"))
    ]
    return [
        _requirement(name, spec)
        for group in (table.get("dependencies", {}), table.get("dev-dependencies", {}), *groups)
        for name, given in group.items()
        for spec in ({"version": each} if isinstance(each, str) else each for each in _listed(given))
        if name != "python" and (not spec.get("optional") or name.lower() in chosen)
    ]


def indexes(table: Mapping[str, Any]) -> list[str]:
    """Named, so that uv takes their credentials from UV_INDEX_<NAME>_USERNAME and _PASSWORD."""
    return [f"--index={source['name']}={source['url']}" for source in table.get("source", ()) if "url" in source]


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _requirement(name: str, spec: Mapping[str, Any]) -> str:
    extras = f"[{','.join(spec['extras'])}]" if spec.get("extras") else ""
    if "git" in spec:
        ref = next((f"@{spec[key]}" for key in ("rev", "tag", "branch") if key in spec), "")
        folder = f"#subdirectory={spec['subdirectory']}" if "subdirectory" in spec else ""
        source = f" @ git+{re.sub(r'^(git@[^:]+):', lambda m: f'ssh://{m[1]}/', spec['git'])}{ref}{folder}"
    elif place := spec.get("url") or spec.get("path"):
        source = f" @ {place}"
    else:
        # The standard has no "or": the last alternative is as a rule the newest.
        source = ",".join(operator + version for operator, version in _clauses(spec.get("version", "").split("|")[-1]))
    markers = [spec.get("markers"), "platform" in spec and f"sys_platform == '{spec['platform']}'", _python(spec)]
    condition = " and ".join(f"({marker})" for marker in markers if marker)
    return f"{name}{extras}{source}" + (f" ; {condition}" if condition else "")


def _python(spec: Mapping[str, Any]) -> str:
    def marker(operator: str, version: str) -> str:
        return f"python_{'full_' if version.count('.') > 1 else ''}version {operator} '{version}'"

    choices = (" and ".join(marker(*c) for c in _clauses(choice)) for choice in spec.get("python", "").split("|"))
    return " or ".join(filter(None, choices))


def _clauses(constraint: str) -> list[tuple[str, str]]:
    clauses = []
    for operator, version in _CLAUSE.findall(constraint):
        if operator in ("^", "~"):
            numbers = [int(number) for number in re.split(r"[^\d.]", version)[0].strip(".").split(".")]
            first_nonzero = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
            fixed = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            clauses += [(">=", version), ("<", ".".join(map(str, (*numbers[:fixed], numbers[fixed] + 1))))]
        else:
            clauses.append(("==" if operator in ("", "=") else operator, version))
    return clauses
