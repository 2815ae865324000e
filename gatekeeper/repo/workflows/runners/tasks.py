"""Named tasks in pyproject.toml: Poe's, taskipy's, PDM's, Hatch's and Pixi's."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gatekeeper.repo.workflows.files import Files, items, join, string, strings, table
from gatekeeper.repo.workflows.runners.call import Call
from gatekeeper.repo.workflows.script import Script

_TABLES = {"poe": ("poe", "tasks"), "task": ("taskipy", "tasks"), "pdm": ("pdm", "scripts"), "pixi": ("pixi", "tasks")}
_DEEPEST = 4


def every_call(files: Files, path: str) -> list[Call]:
    tool = table(files.document(path), "tool")
    named = [(program, name) for program, keys in _TABLES.items() for name in table(tool, *keys)]
    for environment, options in table(tool, "hatch", "envs").items():
        named += (("hatch", f"{environment}:{name}") for name in table(options, "scripts"))
    return [Call(program, ["run", name], "", {}, files) for program, name in named]


def scripts(call: Call) -> list[Script] | None:
    path = join(call.folder, "pyproject.toml")
    tool = table(call.files.document(path), "tool")
    words = call.arguments[call.arguments[:1] == ["run"] :]
    at = next((n for n, word in enumerate(words) if word[:1] not in "-+"), None)
    if at is None:
        return None
    name, rest = words[at], [word for word in words[at + 1 :] if word != "--"]
    if call.program != "hatch":
        tasks = table(tool, *_TABLES[call.program])
    elif call.arguments[0] == "test":
        return [Script(shlex.join(["pytest", *rest]), path, folder=call.folder)]
    else:
        environment, _, name = name.rpartition(":")
        environments = table(tool, "hatch", "envs")
        tasks = {**table(environments, "default", "scripts"), **table(environments, environment, "scripts")}
    if name not in tasks:
        return None
    found = _task(tasks[name], tasks, shlex.join(rest), Script("", path, folder=call.folder), 0)
    return [replace(script, line=call.line_of(path, script.text)) for script in found]


def _task(task: object, tasks: dict[str, Any], arguments: str, around: Script, depth: int) -> Iterator[Script]:
    if depth > _DEEPEST:
        return
    if isinstance(task, str):
        around = replace(around, failure_ignored=around.failure_ignored or task.startswith("- "))
        name, _, more = task.removeprefix("- ").partition(" ")
        if depth and name in tasks:
            others = {key: value for key, value in tasks.items() if key != name}
            yield from _task(tasks[name], others, f"{more} {arguments}".strip(), around, depth + 1)
        else:
            before, slot, after = task.removeprefix("- ").strip().partition("{args")
            default, _, after = after.partition("}")
            yield replace(around, text=f"{before} {arguments or default.lstrip(':')} {after if slot else ''}")
        return
    options = table(task)
    variables = tuple((key, string(value)) for key, value in table(options, "env").items())
    forgiven = options.get("ignore_fail") in (True, "return_zero")
    around = replace(around, variables=around.variables + variables, failure_ignored=around.failure_ignored or forgiven)
    listed = [
        part for key in ("deps", "depends-on", "sequence", "composite", "ref") for part in items(options.get(key))
    ]
    for part in (task if isinstance(task, list) else listed)[:50]:
        yield from _task(part, tasks, arguments, around, depth + 1)
    if command := " ".join(strings(options.get("cmd") or options.get("shell"))):
        yield from _task(command, {}, arguments, around, 0)
