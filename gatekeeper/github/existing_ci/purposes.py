"""Guesses what a command or a step is for, from the names of its programs.

A wrong guess is harmless: the gate's job has no secret and no right to write, and `init` lists what it leaves out.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from enum import IntEnum

from gatekeeper.github.existing_ci.search import Step, script_of
from gatekeeper.repo.workflows import statements
from gatekeeper.repo.workflows.files import string, table


class Purpose(IntEnum):
    """What a command is for. A statement has the highest purpose among its commands."""

    NOTHING = 0  # it prints something, or changes only the shell
    CHECK = 1
    PYTHON_PACKAGES = 2
    SYSTEM_PACKAGES = 3
    OTHER_SETUP = 4
    DEPLOYMENT = 5


_SHELL = frozenset(
    {"", "echo", "printf", "cat", "ls", "pwd", "which", "set", "cd", "export", "source", ".", "true", "exit"}
    | {"fi", "done", "[", "[[", "test", "{", "}", "lsb_release"}
)
_ONLY_TELLS = re.compile(r"\S+ (--version|-VV?)|(uv )?(pip3? (list|freeze|show|cache)|tree)( .*)?")
_WRITES_A_FILE = re.compile(r"(echo|printf|cat)\b.*>(?!.*GITHUB_(PATH|OUTPUT|STEP_SUMMARY))(?!&2).*", re.DOTALL)
_PYTHON_INSTALLERS = frozenset(
    {"pip", "pip3", "uv", "poetry", "pdm", "pipenv", "pipx", "hatch", "venv", "virtualenv", "ensurepip"}
)
_DOWNLOADS_ONE = re.compile(r"curl .*(python-poetry|astral\.sh/uv|pdm-project).*")
_TASK_RUNNERS = frozenset({"make", "just", "poe", "invoke", "fab", "npm", "yarn", "pnpm", "bun"})

_CHECKERS = frozenset(
    {"ruff", "black", "isort", "flake8", "pylint", "pyflakes", "pycodestyle", "pydocstyle", "djlint", "codespell"}
    | {"mypy", "pyright", "basedpyright", "ty", "pyrefly", "bandit", "safety", "pip-audit", "pip_audit"}
    | {"pre-commit", "pre_commit", "prek", "tox", "nox", "eslint", "prettier", "biome", "stylelint", "vitest", "jest"}
    | {"report", "xml", "html"}  # after `coverage`
)
_CHECKING_TASK = re.compile(r"lint|^test|check|format|fmt|^typ|mypy|audit")
_OTHER_CHECK = re.compile(r"manage\.py (check|\S+ .*--check)( .*)?|git diff .*|(lint|format|check)[\w-]*(\.sh)?( .*)?")

_DEPLOYING_WORD = re.compile(r"deploy|publish|release")
_REACHES_ANOTHER_MACHINE = frozenset(
    {"ssh", "scp", "ansible-playbook", "kubectl", "heroku", "vercel", "netlify", "gcloud", "az", "aws", "helm"}
    | {"terraform", "pulumi", "cdk", "sam", "serverless", "fly", "flyctl", "twine", "codecov", "coveralls"}
)
_PUBLISHES = re.compile(
    r"(docker|git|gh|uv|poetry|pdm|hatch|flit|mkdocs) (compose )?(push|login|publish|release|gh-deploy)\b"
)

_PYTHON_ACTION = re.compile(
    r"/(setup|install)-(python|(cached-)?uv|poetry|pdm|pipenv|hatch)$|/(actions-poetry|nox)$|^actions/cache"
)
_CHECKING_ACTION = re.compile(r"pre-commit|prek|lint|ruff|black|pyright|codeql|audit|sonar|snyk|upload-artifact")
_DEPLOYING_ACTION = re.compile(
    r"deploy|publish|release|login|auth\b|credentials|ssh|push|pages|codecov|coveralls|slack"
)
_DEPLOYING_NAME = re.compile(r"(deploy|publish|release|upload|push|notify)\b", re.IGNORECASE)


def of_step(step: Step) -> Purpose:
    action = string(step.get("uses")).partition("@")[0].lower()
    only_builds = action == "docker/build-push-action" and table(step, "with").get("push", "false") == "false"
    if is_named_as_a_deployment(step) or (_DEPLOYING_ACTION.search(action) and not only_builds):
        return Purpose.DEPLOYMENT
    if _PYTHON_ACTION.search(action):
        return Purpose.PYTHON_PACKAGES
    if _CHECKING_ACTION.search(action):
        return Purpose.CHECK
    return of_script(script) if (script := script_of(step)) else Purpose.OTHER_SETUP


def is_named_as_a_deployment(step: Step) -> bool:
    return bool(_DEPLOYING_NAME.match(string(step.get("name"))))


def of_script(script: str) -> Purpose:
    return max(map(_of_command, statements.commands(script)), default=Purpose.NOTHING)


def deploys(words: Sequence[str]) -> bool:
    path, *arguments = words[statements.program_at(words) :] or [""]
    program = posixpath.basename(path)
    subcommands = [word for word in arguments if word != "run" and not word.startswith("-")]
    if program in _SHELL or subcommands[:1] == ["migrate"]:  # `prisma migrate deploy` prepares a database
        return False
    task = "".join(subcommands[:1]) if program in _TASK_RUNNERS else ""
    return bool(
        program in _REACHES_ANOTHER_MACHINE
        or (program == "rsync" and any(":" in word for word in subcommands))
        or _PUBLISHES.match(" ".join([program, *arguments]))
        or _DEPLOYING_WORD.search(f"{path} {task}")
        or {"deploy", "publish"} & {*subcommands[:2]}  # as in `firebase deploy` or `wrangler pages deploy`
    )


def _of_command(words: Sequence[str]) -> Purpose:
    path, *arguments = words[statements.program_at(words) :] or [""]
    program = posixpath.basename(path)
    text = " ".join([program, *arguments])
    tasks = [word for word in arguments if word != "run" and word[:1] != "-"] if program in _TASK_RUNNERS else []
    task = tasks[0] if tasks else ""
    if _WRITES_A_FILE.fullmatch(text):
        return Purpose.OTHER_SETUP
    if program in _SHELL or _ONLY_TELLS.fullmatch(text):
        return Purpose.NOTHING
    if deploys(words):
        return Purpose.DEPLOYMENT
    if program in _PYTHON_INSTALLERS or _DOWNLOADS_ONE.fullmatch(text):
        return Purpose.PYTHON_PACKAGES
    if program in ("apt", "apt-get"):
        return Purpose.SYSTEM_PACKAGES
    if program in _CHECKERS or _CHECKING_TASK.search(task) or _OTHER_CHECK.fullmatch(text):
        return Purpose.CHECK
    return Purpose.OTHER_SETUP
