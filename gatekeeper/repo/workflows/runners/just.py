"""Read the recipes of a justfile."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from gatekeeper.repo.workflows.runners.call import Call
from gatekeeper.repo.workflows.script import Script

_RECIPE = re.compile(r"(?m)^@?([\w-]+)[^:\n]*:(?!=)(.*)\n((?:[ \t].*\n|\n)*)")


def scripts(call: Call) -> list[Script] | None:
    named = call.values("-f", "--justfile")
    path = call.files.first(call.folder, *(named or ("justfile", "Justfile", ".justfile")))
    if not path:
        return None
    text = call.files.text(path) + "\n"
    values = dict(re.findall(r"""(?m)^(?:export )?([\w-]+) *:= *['"]?(.*?)['"]?$""", text))
    recipes = {found[1]: found for found in _RECIPE.finditer(text)}
    goals = [word for word in call.own if word[:1] != "-" and word not in named] or list(recipes)[:1]

    def follow(names: list[str]) -> Iterator[Script]:
        for recipe in filter(None, (recipes.pop(name, None) for name in names)):
            yield from follow(re.findall(r"[\w-]+", recipe[2].partition("#")[0]))
            body = re.sub(r"\{\{ *([\w-]+) *\}\}", lambda at: values.get(at[1], ""), textwrap.dedent(recipe[3]))
            lines = [body] if body.startswith("#!") else body.replace("\\\n", " ").split("\n")
            for number, line in enumerate(lines, text.count("\n", 0, recipe.start(3)) + 1):
                yield Script(line.lstrip("@- "), path, number, call.folder, failure_ignored=line.lstrip("@")[:1] == "-")

    return [] if call.has("-n", "--dry-run", "-l", "--list") else list(follow(goals))
