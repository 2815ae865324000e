"""Fits what was copied from a project's job to the place where the gate will run: the runner or the container."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from gatekeeper.github.existing_ci import purposes
from gatekeeper.github.existing_ci.copying import Copied, title_of
from gatekeeper.github.existing_ci.purposes import Purpose
from gatekeeper.github.existing_ci.search import Step, script_of
from gatekeeper.github.existing_ci.suite_run import Environment
from gatekeeper.repo.workflows import statements
from gatekeeper.repo.workflows.files import items, string, table

# Python packages that start something which the container lacks.
_STARTS_CONTAINERS = frozenset({"testcontainers", "pytest-docker", "pytest-docker-tools", "pytest-databases"})
_STARTS_A_BROWSER = frozenset({"playwright", "pytest-playwright", "selenium"})
_DOCKER_SOCKET = "/var/run/docker.sock"
_HOSTED = re.compile(r"ubuntu-(latest|[\d.]+)")
_FINDS_PYTHON = "tests-python"
_PRINTS_PYTHON = """-c 'import sys; print("path=" + sys.executable, file=open(sys.argv[1], "a"))' "$GITHUB_OUTPUT\""""
_PLAIN_INSTALL = re.compile(
    r"((python[\d.]* -m )?pip3? install|uv pip install|uv sync)\b(?!.*(\$|--user|--python))[^;|&]*"
)


class Place(Enum):
    CONTAINER = "in its container"
    RUNNER = "on the runner"


@dataclass
class Setup:
    """What the job that checks a change has, besides the gate's own steps."""

    place: Place = Place.CONTAINER
    machine: dict[str, Any] = field(default_factory=dict)  # runs-on, container, services and env
    checkout: dict[str, str] = field(default_factory=dict)  # more inputs for actions/checkout
    steps: list[Step] = field(default_factory=list)  # between the checkout and the gate
    inputs: dict[str, str] = field(default_factory=dict)  # of the gate's step
    variables: dict[str, str] = field(default_factory=dict)  # of the gate's step
    left_out: list[str] = field(default_factory=list)


def needs_beyond_python(copied: Copied | None, packages: Iterable[str]) -> list[str]:
    """Return what the tests need that the container does not give them. `packages` are the project's dependencies."""
    needs = [f"the package {name}" for name in sorted({*packages} & (_STARTS_CONTAINERS | _STARTS_A_BROWSER))]
    if copied is None:
        return needs
    of_the_job = [f"the service `{name}`" for name in table(copied.machine, "services")]
    if "container" in copied.machine:
        of_the_job.append("the job's own container")
    if not is_hosted(copied.machine):
        of_the_job.append("a runner of your own")
    if copied.run.environment is Environment.A_CONTAINER:
        of_the_job.append("Docker")
    steps = [step for step in (*copied.steps, copied.test_step) if "run" in step or "uses" in step]
    of_the_job += (f"the step {title_of(step)}" for step in steps if purposes.of_step(step) > Purpose.PYTHON_PACKAGES)
    return [*of_the_job, *needs]


def on_the_runner(copied: Copied | None, packages: Iterable[str]) -> Setup:
    setup = Setup(Place.RUNNER)
    if copied:
        _take_all(setup, copied)
    if not _STARTS_CONTAINERS.isdisjoint(packages) and is_hosted(setup.machine):
        setup.inputs["disposable"] = _DOCKER_SOCKET
    return setup


def _take_all(setup: Setup, copied: Copied) -> None:
    setup.machine, setup.checkout = dict(copied.machine), copied.checkout
    setup.variables, setup.left_out = copied.test_variables, list(copied.left_out)
    setup.steps = list(copied.steps)
    script = string(copied.test_step.get("run"))
    if not _is_installed_by_the_job(copied):
        setup.steps += [copied.test_step] if purposes.of_script(script) is not Purpose.NOTHING else []
        return
    finding = f"{shlex.join(copied.run.python)} {_PRINTS_PYTHON}"
    step = {"id": _FINDS_PYTHON, "name": "Find the Python that runs the tests", **copied.test_step}
    setup.steps.append({**step, "run": f"{script}\n{finding}".strip()})
    setup.inputs = {"install": "none", "python": f"${{{{ steps.{_FINDS_PYTHON}.outputs.path }}}}"}
    if "uv " in " ".join(map(script_of, setup.steps)):
        # The change's code may not write to the environment, so each start of Python would compile it again.
        setup.machine["env"] = {"UV_COMPILE_BYTECODE": "1", **table(setup.machine, "env")}


def _is_installed_by_the_job(copied: Copied) -> bool:
    if copied.run.environment is Environment.UNKNOWN:
        scripts = map(script_of, (*copied.steps, copied.test_step))
        return any(re.search(r"install\b.* (-r|-e|\.|--group)|uv sync", script) for script in scripts)
    return copied.run.environment is Environment.THE_JOBS


def in_the_container(copied: Copied | None) -> Setup:
    """The gate installs the project there. Steps that are not about Python still run first, on the runner."""
    if copied is None:
        return Setup()
    setup = Setup(checkout=copied.checkout, left_out=list(copied.left_out))
    services = table(copied.machine, "services")
    setup.machine = {key: each for key, each in copied.machine.items() if key in ("runs-on", "services")}
    if variables := _by_service_name(table(copied.machine, "env"), services):
        setup.machine["env"] = variables
    setup.variables = _by_service_name(copied.test_variables, services)
    steps = [step for step in (*copied.steps, copied.test_step) if "run" in step or "uses" in step]
    inputs = {
        "python-version": _python_version(steps),
        "system-packages": " ".join(_system_packages(steps)),
        "install": _install_command(steps, copied),
    }
    setup.inputs = {name: each for name, each in inputs.items() if each}
    for step in steps:
        if purposes.of_step(step) is Purpose.OTHER_SETUP and re.search(
            r"\b(python3?|pip3?|uv|poetry|pdm|apt)\b", script_of(step)
        ):
            setup.left_out.append(f"the step {title_of(step)}: it needs the project's Python outside the container")
        elif purposes.of_step(step) is Purpose.OTHER_SETUP:
            setup.steps.append(step)
    return setup


def is_hosted(machine: dict[str, Any]) -> bool:
    return all(_HOSTED.fullmatch(str(label)) for label in items(machine.get("runs-on")))


def _by_service_name(variables: dict[str, str], services: dict[str, Any]) -> dict[str, str]:
    """Return the variables with each service's address on the runner replaced by its name and its own port."""

    def rewritten(name: str, value: str) -> str:
        value = re.sub(r"\$\{\{ job\.services\.[\w-]+\.ports\['?(\d+)'?\] \}\}", r"\1", value)
        for service, written in services.items():
            for ports in map(str, items(table(written).get("ports"))):
                outer, inner = [ports, *ports.partition("/")[0].split(":")][-2:]
                value = re.sub(
                    rf"\b(localhost|127\.0\.0\.1):({re.escape(outer)}|{inner})\b", f"{service}:{inner}", value
                )
        kinds = {
            service: re.split(r"[:@]", string(table(each).get("image")).rpartition("/")[2])[0]
            for service, each in services.items()
        }
        named = [service for service, kind in kinds.items() if kind[:5] in f"{name} {value}".lower()] or list(services)
        return re.sub(r"\b(localhost|127\.0\.0\.1)\b(?!:)", named[0], value) if len(named) == 1 else value

    return {name: rewritten(name, value) for name, value in variables.items()}


def _python_version(steps: list[Step]) -> str:
    """Return the version that a step sets up. Of several, actions/setup-python makes the last one the default."""
    versions = [word for step in steps for word in string(table(step, "with").get("python-version")).splitlines()]
    version = re.sub(r"(\.x|-dev)$", "", versions[-1].strip()) if versions else ""
    return "" if version == "3" else version


def _system_packages(steps: list[Step]) -> list[str]:
    commands = (words for step in steps for words in statements.commands(script_of(step)))
    installs = (
        words[words.index("install") + 1 :]
        for words in commands
        if {"apt", "apt-get"} & {*words} and "install" in words
    )
    return [word for words in installs for word in words if re.fullmatch(r"[a-z0-9][\w.+-]+", word)]


def _install_command(steps: list[Step], copied: Copied) -> str:
    """Return the job's own commands that install the project, if they work in the gate's new environment.

    Empty means that the gate works out what to install, from the project's files.
    """
    launcher = copied.run.python[:-1]
    if not _is_installed_by_the_job(copied) or launcher not in ((), ("uv", "run")):
        return ""
    installing = [step for step in steps if "run" in step and purposes.of_step(step) is not Purpose.NOTHING]
    written = [each for step in installing for each in statements.split(script_of(step))]
    installs = [each.strip() for each in written if purposes.of_script(each) is Purpose.PYTHON_PACKAGES]
    is_simple = all("if" not in step and copied.job.folder_of(step) == copied.run.folder for step in installing)
    syncs_by_itself = bool(launcher) and not any(each.startswith("uv sync") for each in installs)
    if not is_simple or syncs_by_itself or not all(map(_PLAIN_INSTALL.fullmatch, installs)):
        return ""
    return "\n".join(each.replace(" --system", "") for each in installs)
