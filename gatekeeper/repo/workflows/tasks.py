"""Finds the shell text that a command stands for: a script of the repository, or a task of make, npm or the like."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gatekeeper.repo.workflows import statements
from gatekeeper.repo.workflows.files import Files, join, string, table
from gatekeeper.repo.workflows.runners import RUNNERS, Call
from gatekeeper.repo.workflows.script import Script

DEEPEST = 4  # scripts that start scripts
_RULE = re.compile(r"(?m)^(?P<target>[\w.-]+)\s*:(?!=)(?P<needs>[^#\n]*).*\n(?P<recipe>(?:[\t#].*\n|\n)*)")


def scripts(words: Sequence[str], folder: str, files: Files) -> Iterator[Script]:
    at = statements.program_at(words)
    program, *arguments = words[at:] or [""]
    call = Call(program, arguments, folder, {}, files)
    if (path := join(folder, program)) in files and not path.endswith(".py"):
        yield Script(files.text(path), path, folder=folder)
    elif program == "make":
        yield from Makefile(call).recipes()
    elif program in ("npm", "yarn", "pnpm", "bun"):
        yield from _of_package_json(call)
    elif program in ("just", "poe", "task", "tox"):
        yield from RUNNERS[program](call) or ()
    elif runner := next((word for word in words[:at] if word in ("pdm", "hatch", "pixi")), None):
        yield from RUNNERS[runner](Call(runner, ["run", program, *arguments], folder, {}, files)) or ()


def every_command(script: str, folder: str, files: Files, depth: int = 0) -> Iterator[list[str]]:
    """Yield the script's commands, and those of the scripts and tasks that they start."""
    for words in statements.commands(script):
        yield words
        for inner in scripts(words, folder, files) if depth < DEEPEST else ():
            yield from every_command(inner.text, inner.folder, files, depth + 1)


def _of_package_json(call: Call) -> Iterator[Script]:
    path = join(call.folder, "package.json")
    name = next((word for word in call.arguments if word != "run" and not word.startswith("-")), "")
    if text := string(table(call.files.document(path), "scripts").get(name)):
        yield Script(text, path, folder=call.folder)


class Makefile:
    """The makefile of one call of make. `init` runs nothing, so this reads the text."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._folder = join(call.folder, "/".join(call.values("-C")))
        self._path = call.files.first(self._folder, "GNUmakefile", "makefile", "Makefile")
        text = call.files.text(self._path) + "\n" if self._path else ""
        values = dict(re.findall(r"(?m)^(?:export +)?(\w+) *[:?]*= *(.*)$", text))
        for _ in range(DEEPEST):
            text = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], ""), text)
        self._rules = {found["target"]: found for found in _RULE.finditer(text)}
        exported = re.findall(r"(?m)^export +(\w+)", text)
        self._exported = tuple((name, values[name].strip()) for name in exported if name in values)

    def recipes(self) -> Iterator[Script]:
        """Yield the recipes of the call's targets and of their prerequisites."""
        waiting, rules = list(self._call.arguments), dict(self._rules)
        while waiting:
            if rule := rules.pop(waiting.pop(0), None):
                waiting += rule["needs"].split()
                recipe = re.sub(r"(?m)^\t[@-]*", "", rule["recipe"])
                yield Script(recipe, self._path, folder=self._folder, variables=self._exported)

    def commands_for_prerequisites(self) -> list[str]:
        """Return a command for each target that the call's own targets need first: `make db` for `test: db`."""
        asked = [self._rules[word] for word in self._call.arguments if word in self._rules]
        make = " ".join(["make", *(f"-C {folder}" for folder in self._call.values("-C"))])
        return [f"{make} {target}" for rule in asked for target in rule["needs"].split() if target in self._rules]
