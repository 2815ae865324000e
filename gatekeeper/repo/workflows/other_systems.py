"""Read what GitLab CI, CircleCI, Azure Pipelines and Travis have in common."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.repo.workflows.files import Files, items, string, table
from gatekeeper.repo.workflows.script import Script

_COMMAND_KEYS = ("script", "run", "command", "bash")
_FORGIVING = {"allow_failure": "true", "continueOnError": "true", "when": "manual never"}
_CONDITION_KEYS = ("rules", "only", "except", "condition", "if")


def scripts(files: Files, path: str) -> Iterator[Script]:
    return _walk(files.document(path), Script("", path, flags="-e -o pipefail"), set())


def _walk(node: object, around: Script, seen: set[int]) -> Iterator[Script]:
    if id(node) in seen or not isinstance(node, dict | list):
        return
    seen.add(id(node))
    entry = table(node)
    forgiven = any(string(entry.get(key)) in values.split() for key, values in _FORGIVING.items())
    conditions = {f"{key}: {_outline(entry[key])}" for key in _CONDITION_KEYS if key in entry}
    variables = table(entry, "variables") | table(entry, "environment")
    around = replace(
        around,
        failure_ignored=around.failure_ignored or forgiven,
        restrictions=around.restrictions | conditions,
        variables=(*around.variables, *((key, string(value)) for key, value in variables.items())),
    )
    for key in _COMMAND_KEYS:
        if lines := [line for line in items(entry.get(key)) if isinstance(line, str)]:
            yield replace(around, text="\n".join(lines), line=getattr(lines[0], "line", 1))
    for child in entry.values() if entry else node:
        yield from _walk(child, around, seen)


def _outline(value: object) -> str:
    """Two levels of a condition: YAML's aliases can make the whole of it endless."""
    return json.dumps(
        [{key: string(inner) for key, inner in table(part).items()} or string(part) for part in items(value)]
    )
