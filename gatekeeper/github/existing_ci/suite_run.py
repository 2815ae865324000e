"""Recognises a command that runs the Python tests, directly or through scripts and task runners."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from gatekeeper.repo.workflows import statements, tasks
from gatekeeper.repo.workflows.files import ROOT, Files, join
from gatekeeper.repo.workflows.runners import Call

_TEST_RUNNER = re.compile(r"(pytest|py\.test|unittest|[\w-]*tests?\.py|(manage\.py|django-admin|django) test)( .*)?")
_OWN_ENVIRONMENT = re.compile(r"(tox|nox|hatch test)( .*)?")
_NOT_A_TEST_ENVIRONMENT = re.compile(r"lint|docs?\b|typ(e|ing)|mypy|style|flake|format|pre-commit|build|--notest|check")
_IN_A_CONTAINER = re.compile(
    r"(docker|docker-compose|podman) (.* )?(run|exec) .*\b(pytest|manage\.py test|unittest|tests?[\w-]*\.sh)\b.*"
)
_LAUNCHERS = ("uv", "poetry", "pdm", "pipenv", "pixi", "conda", "micromamba")
# With one of these, the tests' environment is gone when the command ends.
_TEMPORARY_ENVIRONMENT = re.compile(r"--(with|isolated|no-project)\b.*|uvx|hatch|pipx|tool")
# What the gate does not repeat when it starts the tests itself: a display, or a package for this one command.
_ADDS_SOMETHING = re.compile(r"xvfb-run|--with\b.*|--env-file\b.*")


class Environment(Enum):
    """Where the packages of the tests are."""

    THE_JOBS = "the job's steps, or the launcher, install them"
    UNKNOWN = "a script or a task runs the tests, and may install them itself"
    ITS_OWN = "the command makes an environment of its own, as tox does"
    A_CONTAINER = "the tests run inside another container"


@dataclass(frozen=True)
class SuiteRun:
    folder: str
    environment: Environment = Environment.THE_JOBS
    python: tuple[str, ...] = ("python",)  # starts the tests' interpreter, as `uv run python` does
    variables: Mapping[str, str] = field(default_factory=dict)  # set by the command, or by the scripts that it starts
    through: str = ""  # the script or task that starts the test runner, if any
    sourced: tuple[str, ...] = ()  # the files whose variables the shell reads first, as with `source .env`


def suite_run(script: str, folder: str, files: Files, depth: int = 0) -> SuiteRun | None:
    """Return the first run of the tests in a shell script that starts in `folder`."""
    variables: dict[str, str] = {}
    sourced: list[str] = []
    for words in statements.commands(script):
        if words[0] == "export":
            variables |= statements.assignments(words)
        elif words[0] in ("cd", "pushd") and words[1:] and "$" not in words[1]:
            folder = join(folder, words[1])
        elif words[0] in ("source", ".") and words[1:] and not words[1].endswith("activate"):
            sourced.append(words[1])
        elif found := _of_command(words, folder, files, depth):
            variables |= statements.assignments(words) | {**found.variables}
            launcher = words[: statements.program_at(words)]
            through = " ".join(launcher) if any(map(_ADDS_SOMETHING.fullmatch, launcher)) else found.through
            return replace(found, variables=variables, through=through, sourced=(*sourced, *found.sourced))
    return None


def _of_command(words: Sequence[str], folder: str, files: Files, depth: int) -> SuiteRun | None:
    at = statements.program_at(words)
    if at == len(words):
        return None
    before, program, arguments = words[:at], words[at], words[at + 1 :]
    text = " ".join([posixpath.basename(program), *arguments])
    if _IN_A_CONTAINER.fullmatch(text):
        return SuiteRun(folder, Environment.A_CONTAINER)
    if _OWN_ENVIRONMENT.fullmatch(text):
        if _NOT_A_TEST_ENVIRONMENT.search(text):
            return None
        inside = _inside(words, folder, files, depth) or SuiteRun(folder)
        # tox's own folders, such as {toxinidir}, mean nothing elsewhere.
        variables = {name: each.replace(ROOT, "$ROOT") for name, each in inside.variables.items()}
        return SuiteRun(folder, Environment.ITS_OWN, variables=variables, through=posixpath.basename(program))
    if _TEST_RUNNER.fullmatch(text):
        if program.endswith("manage.py"):  # it lies in its project's folder
            folder = join(folder, posixpath.dirname(program))
        is_a_script = program.endswith(".py") and not program.endswith("manage.py")
        settings = Call(program, list(arguments), folder, {}, files).values("--settings", "--ds")
        variables = {"DJANGO_SETTINGS_MODULE": settings[0]} if settings else {}
        found = SuiteRun(folder, variables=variables, through=program if is_a_script else "")
        return _launched(found, [*before, program])
    if found_inside := _inside(words, folder, files, depth):
        environment = found_inside.environment
        if environment is Environment.THE_JOBS and found_inside.python == SuiteRun.python:
            environment = Environment.UNKNOWN
        through = program if join(folder, program) in files else " ".join([program, *arguments[:1]])
        return _launched(replace(found_inside, environment=environment, through=through), before)
    return None


def _inside(words: Sequence[str], folder: str, files: Files, depth: int) -> SuiteRun | None:
    """Return the first run of the tests in the script or task that the command starts."""
    for script in tasks.scripts(words, folder, files) if depth < tasks.DEEPEST else ():
        if found := suite_run(script.text, script.folder, files, depth + 1):
            return replace(found, variables={**dict(script.variables), **found.variables})
    return None


def _launched(found: SuiteRun, words: Sequence[str]) -> SuiteRun:
    """Return the run with what the first `words` of its command say of the interpreter."""
    if found.environment not in (Environment.THE_JOBS, Environment.UNKNOWN):
        return found
    if any(map(_TEMPORARY_ENVIRONMENT.fullmatch, words)) or any("$" in word and "=" not in word for word in words):
        return replace(found, environment=Environment.ITS_OWN)
    start = next((at for at, word in enumerate(words) if word in _LAUNCHERS), None)
    if start is not None:
        is_inner = re.compile(
            r"(.*/)?(python[\d.]*|coverage|bash|sh|xvfb-run|-m|--|py\.?test|.*\.py|django-admin)"
        ).fullmatch
        end = next(
            (at for at in range(start, len(words)) if is_inner(words[at]) and "--p" not in words[at - 1]), len(words)
        )
        return replace(found, environment=Environment.THE_JOBS, python=(*words[start:end], "python"))
    if programs := [word for word in words if posixpath.dirname(word).endswith("bin") and "=" not in word]:
        return replace(found, environment=Environment.THE_JOBS, python=(f"{posixpath.dirname(programs[0])}/python",))
    return found
