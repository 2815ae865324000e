"""Recognises, from its text, a script whose job is to run the test suite."""

from __future__ import annotations

import posixpath
import re

from gatekeeper.repo.workflows.script import simple_commands

_TESTER = re.compile(r"(^|[ /])(pytest|py\.test|unittest|tox|nox|manage\.py test|make test)( |$)")
_OTHER_TOOL = re.compile(
    r"(^|[ /])(ruff|mypy|pyright|flake8|pylint|black|isort|coverage|pre-commit|uv sync|pip install)( |$)"
)
_SHELL_ITSELF = re.compile(
    r"(set|cd|echo|printf|export|source|\.|exit|dirname|pwd|true|trap|fi|done|else|[{}]|\w+=\S*|\$)( |$)"
)
_STARTS_SUITE_FROM_PYTHON = re.compile(
    r"pytest\.main\(|TextTestRunner\(|unittest\.main\("
    r"""|(subprocess\.\w+|os\.system)\([^)]*["' ](pytest|unittest)["' ]"""
    r"""|\[[^\]]*["'](pytest|unittest)["'][\s\S]*subprocess\.\w+\("""
)
_PASSES_FAILURE_ON = re.compile(
    r"\b(exit|_exit|SystemExit)\((?!0?\))|^\s*(assert|raise(?! SystemExit))\b"
    r"|check *= *True|check_(call|output|returncode)|os\.exec"
    r"|unittest\.main\((?![^)]*exit *= *False)",
    re.MULTILINE,
)


def only_runs_the_suite(path: str, text: str) -> bool:
    """Perhaps with the usual linters, but with no check of its own."""
    if path.endswith(".py"):
        return starts_suite_from_python(text) and not re.search(r"\bopen\(|\.read_|glob\(|\bwalk\(", text)
    commands = [re.sub(r"^(if|then|else|!|exec|time) ", "", " ".join(words)) for words in simple_commands(text)]
    others = (c for c in commands if c != "then" and not (_OTHER_TOOL.search(c) or _SHELL_ITSELF.match(c)))
    others = (c for c in others if not re.match(r"\[+ \S*\$\S+ -(eq|ne|gt) \d", c))  # it looks at an exit status
    runs = [bool(_TESTER.search(command)) and not command.startswith("grep") for command in others]
    return bool(runs) and all(runs)


def starts_suite_from_python(text: str) -> bool:
    return bool(_STARTS_SUITE_FROM_PYTHON.search(text)) and not re.search(r"(?m)^\s*def test_|\(.*TestCase\)", text)


def python_script_can_fail(text: str) -> bool:
    return bool(_PASSES_FAILURE_ON.search(text))


def has_another_purpose(path: str) -> bool:
    """Going by its name, the script runs the tests for the sake of something other than their verdict."""
    purposes = r"cov|report|watch|bench|profil|setup|install|bootstrap|list|demo|mutat|snapshot|update|record|debug"
    return bool(re.search(purposes, posixpath.basename(path)))
