"""Read pre-commit's hooks, each as the command that it runs."""

from __future__ import annotations

import re
import shlex
from typing import Any

from gatekeeper.repo.workflows.files import Files, items, string, strings, table
from gatekeeper.repo.workflows.runners.call import Call
from gatekeeper.repo.workflows.script import Filters, Script

CONFIG = ".pre-commit-config.yaml"
_COMMANDS = {"ruff": "ruff check", "ruff-check": "ruff check", "ruff-format": "ruff format"}
# A hook that changes a file fails, so here a fixer is a check.
_AS_CHECK = {r"ruff format|black|isort": "--check", r"ruff": "--exit-non-zero-on-fix"}


def every_call(files: Files, path: str) -> list[Call]:
    stages = ("commit", "push", "manual")
    return [Call("pre-commit", ["run", "--all-files", "--hook-stage", stage], "", {}, files) for stage in stages]


def scripts(call: Call) -> list[Script] | None:
    path = call.files.first(call.folder, *call.values("-c", "--config"), CONFIG, f"/{CONFIG}")
    if not path or call.arguments[:1] not in (["run"], []):
        return []
    config = call.files.document(path)
    stage = "".join(call.values("--hook-stage")) or "commit"
    valued = call.values("-c", "--config", "--hook-stage", "--from-ref", "--to-ref", "--color", "--skip")
    only = [word for word in call.own[1:] if word[:1] != "-" and word not in valued and "$" not in word]
    skipped = [*call.variables.get("SKIP", "").replace(",", " ").split(), *call.values("--skip")]
    whole = call.has("-a", "--all-files", "--from-ref")
    found = []
    for hook in (table(hook) for repo in items(config.get("repos")) for hook in items(table(repo).get("hooks"))):
        name = string(hook.get("id"))
        stages = strings(hook.get("stages") or config.get("default_stages")) or [stage]
        if name in skipped or (only and name not in only) or not any(each.endswith(stage) for each in stages):
            continue
        entry = string(hook.get("entry")) or _COMMANDS.get(name, shlex.quote(name))
        extra = next((flag for tool, flag in _AS_CHECK.items() if re.search(rf"\b({tool})\b[^'\"]*$", entry)), "")
        text = f"{entry} {shlex.join(strings(hook.get('args')))} {extra}"
        filters, restrictions = _filters(config, hook)
        restrictions |= set() if whole else {"only the staged files"}
        found.append(Script(text, path, getattr(name, "line", 1), "", (), frozenset(restrictions), filters))
    return found


def _filters(*levels: dict[str, Any]) -> tuple[Filters, set[str]]:
    """A hook's `files` and `exclude`. A pattern that is not safe to try can only be compared as text."""
    filters, restrictions = [], set()
    for key, pattern in ((key, string(level.get(key))) for level in levels for key in ("files", "exclude")):
        if not _is_safe(pattern):
            restrictions.add(f"{key}: {pattern}")
        elif pattern:
            filters.append((pattern, key == "files"))
    return tuple(filters), restrictions


def _is_safe(pattern: str) -> bool:
    """Valid, and without the nested or stacked repeats that can take forever to match."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return not re.search(r"\)[*+{]", pattern) and all(
        len(re.findall(r"[*+{]", part)) <= 3 for part in pattern.split("|")
    )
