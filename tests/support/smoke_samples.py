"""A small package for the smoke checks, and a way to ask one check about a change to it."""

from projects import swap

from gatekeeper.rungs.context import Options, open_context
from gatekeeper.rungs.smoke.rung import CHECKS, findings_of
from gatekeeper.rungs.smoke.subject import Subject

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


def findings(repo, check_name, head, base=None, project=SHOP, files_read=()):
    """None if the change cannot affect the check."""
    repo.propose(head, base, project)
    [check] = [check for check in CHECKS if check.name == check_name]
    with open_context(Options(repo.root, "main", use_cache=False)) as context:
        return findings_of(check, Subject(context.executor, context.base_project, context.project, lambda: files_read))


def said(found):
    return [f"{each.rule.removeprefix('smoke/')}: {each.message}" for each in found or ()]
