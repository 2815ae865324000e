"""Chooses the project's folder, its test job and the gate's place, and words those choices for the user."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass

from gatekeeper.core.text import name_some, one_line, sanitize
from gatekeeper.github.existing_ci import placing
from gatekeeper.github.existing_ci.copying import Copied, copy_of
from gatekeeper.github.existing_ci.placing import Place, Setup
from gatekeeper.github.existing_ci.search import TestJob, test_jobs
from gatekeeper.github.existing_ci.suite_run import Environment
from gatekeeper.repo import requirements, settings_file
from gatekeeper.repo.workflows.files import Files, Unreadable, inside, join

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "manage.py", "requirements.txt", "pytest.ini", "Pipfile")
_MOST_NEEDS_NAMED = 2


@dataclass(frozen=True)
class Choice:
    project: str
    setup: Setup
    said: list[str]  # what was chosen and why, and what was left out
    to_do: list[str]  # what the user has to finish by hand


def choose(files: Files, project: str, default_branch: str, wanted: Place | None, why_wanted: str) -> Choice:
    """`project` is the folder where `init` was started. A `wanted` place overrides the choice, for the reason given."""
    said = []
    try:
        jobs = test_jobs(files, default_branch)
    except Unreadable as error:
        jobs, said = [], [f"The workflows cannot be read: {error}."]
    said += (f"{path} was ignored, since it does not parse: {why}" for path, why in files.broken.items())
    if not project and (folder := _only_tested_folder(jobs, files)):
        project = folder
        said.append(f"Your CI runs its tests in {project}/, so the gate is set up for that folder.")
    job = next((job for job in jobs if any(_project_of(run.folder, files) == project for run in job.runs)), None)
    job = job or next((job for job in jobs if any(inside(run.folder, project) for run in job.runs)), None)
    copied = copy_of(job, project) if job else None
    packages = _packages(files, project)
    needs = placing.needs_beyond_python(copied, packages)
    place = wanted or (Place.RUNNER if needs else Place.CONTAINER)
    setup = placing.on_the_runner(copied, packages) if place is Place.RUNNER else placing.in_the_container(copied)

    said.append(
        f"The gate's job is written from {job}." if job else "No job of your workflows runs Python tests on Linux."
    )
    why = _reason(needs, has_a_job=bool(job))
    said.append(f"The gate runs {place.value}, because {why_wanted if wanted else why}.")
    if needs and place is Place.CONTAINER:
        said.append(f"But {why}, which may be out of the container's reach.")
    if setup.left_out:
        said += ["Left out:", *(f"  {each}" for each in setup.left_out)]
    return Choice(project, setup, [sanitize(line) for line in said], _to_do(copied, setup))


def _reason(needs: list[str], has_a_job: bool) -> str:
    if needs:
        return f"the tests need {name_some(needs, _MOST_NEEDS_NAMED)}"
    if has_a_job:
        return "the tests need nothing but Python packages"
    return "nothing shows that the tests need more than Python packages"


def _project_of(folder: str, files: Files) -> str:
    """Return the nearest folder at or above this one that holds a Python project's files."""
    while folder and not files.first(folder, *_PROJECT_FILES):
        folder = posixpath.dirname(folder)
    return folder


def _only_tested_folder(jobs: list[TestJob], files: Files) -> str:
    """Return the folder of the only project that CI tests. Empty for several, or if the root is set up already."""
    folders = {_project_of(run.folder, files) for job in jobs for run in job.runs}
    has_settings = settings_file.OWN_FILE in files or "[tool.gatekeeper" in files.text(settings_file.SHARED_FILE)
    return folders.pop() if len(folders) == 1 and not has_settings else ""


def _packages(files: Files, project: str) -> set[str]:
    own_files = (
        path for path in files.tree.files if posixpath.dirname(path) in (project, join(project, "requirements"))
    )
    paths = [path for path in own_files if requirements.declares_dependencies(path.removeprefix(f"{project}/"))]
    return {each.name.replace("_", "-") for path in paths for each in requirements.declared_in(files.tree, path)}


def _to_do(copied: Copied | None, setup: Setup) -> list[str]:
    to_do = []
    if copied and copied.run.environment is Environment.A_CONTAINER:
        to_do.append(
            "Your tests run inside a container that the gate cannot enter, so it installs the project itself. "
            "Give its job the `services:` and `env:` that the tests need."
        )
    elif copied and copied.run.through:
        script = sanitize(one_line(copied.run.through))
        to_do.append(
            f"The gate starts the tests itself, not through `{script}`. If that prepares something, add a step."
        )
    for path in copied.run.sourced if copied else ():
        to_do.append(f"The variables of `{sanitize(one_line(path))}` do not reach the gate. Add them to its `env:`.")
    if any("variable" in each and "secret" in each for each in setup.left_out):
        to_do.append("If the tests need a variable that was left out, give the gate's job a made-up value for it.")
    if "services" in setup.machine and not placing.is_hosted(setup.machine):
        to_do.append("On a runner of your own, name each service's address in the gate's input `disposable`.")
    return to_do
