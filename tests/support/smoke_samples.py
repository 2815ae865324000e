"""A small package for the smoke checks, and two ways to change it: in memory, or in a real repository."""

import textwrap

import pytest
from projects import swap

from gatekeeper.project.model import Project
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.context import Options, open_context
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.rung import CHECKS, findings_of
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.syntax.source import Parser

PYPROJECT = "pyproject.toml"
SHOP = {
    PYPROJECT: """
        [project]
        name = "shop"
        version = "1"
        requires-python = ">=3.11"
        dependencies = ["requests"]

        [project.scripts]
        shop = "shop.cli:main"

        [dependency-groups]
        dev = ["pytest"]
    """,
    "shop/__init__.py": "",
    "shop/price.py": "RATE = 20\n\n\ndef gross(cents):\n    return cents + RATE\n",
    "shop/cart.py": "from shop.price import gross\n\n\ndef total(items):\n    return sum(map(gross, items))\n",
    "shop/cli.py": "def main():\n    from shop.cart import total\n\n    print(total([1]))\n",
}


def depending_on(*names):
    return {PYPROJECT: swap('["requests"]', repr(list(names)))}


def prepend(text):
    return lambda old: f"{text}\n{old}"


def change_in_memory(head, base=None, project=SHOP):
    """For the code that only decides. The files are given as for `Repo.write`."""
    before = _edited(_edited(Tree(None, {}), project), base or {})
    sides = [Project(Layout(tree, "verifiers"), Parser()) for tree in (before, _edited(before, head))]
    return ProjectChange(*sides, old_path=lambda path: path)


def _edited(tree, files):
    def content(path, value):
        if callable(value):
            return value(tree.text(path)).encode()
        return textwrap.dedent(value).lstrip("\n").encode() if isinstance(value, str) else value

    return tree.overlay({path: content(path, value) for path, value in files.items()})


def slow_except(cases, *quick):
    """The names of `cases`, as parameters. All but the `quick` ones are marked slow."""
    assert set(quick) <= set(cases)
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in cases]


def findings(repo, check_name, head, base=None, project=SHOP, files_read=()):
    """What one check really finds. None if the change cannot affect it."""
    repo.propose(head, base, project)
    [check] = [check for check in CHECKS if check.name == check_name]
    with open_context(Options(repo.root, "main", use_cache=False)) as context:
        return findings_of(check, Subject(context.executor, context.base_project, context.project, lambda: files_read))


def assert_says(found, words):
    """One finding with these words; or, for None, no finding."""
    lines = said(found)
    assert [words in line for line in lines] == [True] if words else lines == [], lines


def said(found):
    return [f"{each.rule.removeprefix('smoke/')}: {each.message}" for each in found or ()]
