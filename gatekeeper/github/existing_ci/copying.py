"""Takes from a job what its tests need: services, variables and earlier steps. It takes no secret and no deployment."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

from gatekeeper.core.text import one_line
from gatekeeper.github.existing_ci import purposes, values
from gatekeeper.github.existing_ci.purposes import Purpose
from gatekeeper.github.existing_ci.search import Step, TestJob, script_of
from gatekeeper.github.existing_ci.suite_run import Environment, SuiteRun, suite_run
from gatekeeper.repo.workflows import statements, tasks
from gatekeeper.repo.workflows.files import Files, inside, string, table
from gatekeeper.repo.workflows.runners import Call

# For a secret that is only the password of one of the job's own services. Any value serves, if all have the same.
_MADE_UP_PASSWORD = "gatekeeper"
_CHECKOUT_INPUTS = ("fetch-depth", "fetch-tags", "submodules", "lfs", "path")
_WHY_NOT = {
    Purpose.CHECK: "it is a check, which your own job still runs",
    Purpose.DEPLOYMENT: "it may deploy or sign in",
}
_LONGEST_TITLE = 60


@dataclass
class Copied:
    """What the gate's job takes over."""

    job: TestJob
    run: SuiteRun
    machine: dict[str, Any] = field(default_factory=dict)  # runs-on, container, services and env
    checkout: dict[str, str] = field(default_factory=dict)  # inputs for actions/checkout
    steps: list[Step] = field(default_factory=list)
    test_step: Step = field(default_factory=dict)  # the first one, with only the statements before its tests
    test_variables: dict[str, str] = field(default_factory=dict)  # those of the steps that run the tests
    left_out: list[str] = field(default_factory=list)  # each with its reason


def copy_of(job: TestJob, project: str) -> Copied:
    """`project` is a folder in which the job runs tests."""
    job = _with_made_up_passwords(job)
    testing = [at for at, step in enumerate(job.steps) if (run := job.run_in(step)) and inside(run.folder, project)]
    first_run = job.run_in(job.steps[testing[0]])
    assert first_run
    copier = _Copier(Copied(job, first_run))
    copier.take_machine()
    for at, step in enumerate(job.steps[: testing[-1] + 1]):
        if at in testing:
            copier.take_test_step(step, is_first=at == testing[0])
        elif step is not job.checkout:
            copier.take_step(_without_the_filter_of(job.steps[testing[0]], step))
    if later := job.steps[testing[-1] + 1 :]:
        copier.copied.left_out.append(f"what comes after the tests: {', '.join(map(title_of, later))}")
    return copier.copied


def title_of(step: Step) -> str:
    said = string(step.get("name")) or string(step.get("uses")).partition("@")[0] or string(step.get("run"))
    return f"`{one_line(said, _LONGEST_TITLE)}`"


def _without_the_filter_of(test_step: Step, step: Step) -> Step:
    """The gate always runs the tests. So a step loses its `if`, where that asks what the tests' own `if` asks."""
    asked = set(values.names_in(step.get("if")))
    is_the_same_filter = asked and asked <= set(values.names_in(test_step.get("if")))
    return {key: each for key, each in step.items() if key != "if"} if is_the_same_filter else step


def _with_made_up_passwords(job: TestJob) -> TestJob:
    of_services = [table(service, "env") for service in table(job.entry, "services").values()]
    known = {name: _MADE_UP_PASSWORD for name in values.names_in(of_services) if values.is_secret(name)}
    return replace(job, entry=values.filled(job.entry, known), steps=values.filled(job.steps, known))


@dataclass
class _Copier:
    copied: Copied
    _missing_steps: set[str] = field(default_factory=set)  # the ids of those that were left out
    _lacks_an_artifact: bool = False

    def take_machine(self) -> None:
        job, machine = self.copied.job, self.copied.machine
        if job.entry.get("runs-on") and not any(map(values.is_unavailable, values.names_in(job.entry["runs-on"]))):
            machine["runs-on"] = job.entry["runs-on"]
        if container := self._container("the job's container", job.entry.get("container")):
            machine["container"] = container
        written = table(job.entry, "services").items()
        services = {name: self._container(f"the service `{name}`", service) for name, service in written}
        if any(services.values()):
            machine["services"] = {name: service for name, service in services.items() if service}
        if variables := self._public(table(job.entry, "env"), "the variable"):
            machine["env"] = variables
        inputs = {key: each for key, each in table(job.checkout, "with").items() if key in _CHECKOUT_INPUTS}
        self.copied.checkout = self._public(inputs, "the checkout's input")

    def take_step(self, step: Step) -> None:
        if string(step.get("uses")).startswith("actions/download-artifact@"):
            self._lacks_an_artifact = True
            self.copied.run = replace(self.copied.run, environment=Environment.ITS_OWN)  # so the gate installs it
            taken = self.leave_out(step, "it needs another job")
        elif self._lacks_an_artifact and "run" in step and purposes.of_step(step) is not Purpose.SYSTEM_PACKAGES:
            taken = self.leave_out(step, "it may use what another job built")
        elif "run" in step and script_of(step):
            taken = self._without_checks_or_deployments(step, statements.split(script_of(step)))
        elif (purpose := purposes.of_step(step)) in _WHY_NOT:
            taken = self.leave_out(step, _WHY_NOT[purpose])
        else:
            taken = step
        if taken and (public := self._without_secrets(taken)):
            self.copied.steps.append(public)

    def take_test_step(self, step: Step, is_first: bool) -> None:
        """Take its variables, and the statements before its tests."""
        job, run = self.copied.job, self.copied.job.run_in(step)
        assert run
        # A value with a `$` means something only to the shell that set it.
        literal = {name: each for name, each in run.variables.items() if "$" not in each}
        self.copied.left_out += (
            f"the variable `{name}`: a shell computes it" for name in run.variables.keys() - literal.keys()
        )
        self.copied.test_variables = (
            self._public(table(step, "env"), "the variable") | literal | self.copied.test_variables
        )
        script = "" if self._lacks_an_artifact else script_of(step)
        before = _statements_before_the_tests(script, job.folder_of(step), job)
        bare: Step = {key: step[key] for key in ("working-directory", "shell", "env") if key in step}
        taken = self._without_secrets(self._without_checks_or_deployments(bare, before) or bare) or {}
        self._missing_steps.add(string(step.get("id")).lower())
        if is_first:
            self.copied.test_step = taken
        elif "run" in taken and purposes.of_script(taken["run"]) is not Purpose.NOTHING:
            self.copied.steps.append(taken)

    def leave_out(self, step: Step, why: str) -> Step:
        """Returns an empty step."""
        self._note(f"the step {title_of(step)}: {why}")
        self._missing_steps.add(string(step.get("id")).lower())
        return {}

    def _note(self, what: str) -> None:
        if what not in self.copied.left_out:
            self.copied.left_out.append(what)

    def _without_checks_or_deployments(self, step: Step, written: list[str]) -> Step:
        if purposes.is_named_as_a_deployment(step):
            return self.leave_out(step, _WHY_NOT[Purpose.DEPLOYMENT])
        job = self.copied.job
        kinds = {each: _purpose_of(each, job.folder_of(step), job.files) for each in written}
        unwanted = [each for each in written if kinds[each] in _WHY_NOT]
        if unwanted and all(kinds[each] is Purpose.NOTHING for each in written if each not in unwanted):
            return self.leave_out({"run": unwanted[0], **step}, _WHY_NOT[max(kinds[each] for each in unwanted)])
        for each in unwanted:
            self._note(f"the command {title_of({'run': each})}: {_WHY_NOT[kinds[each]]}")
        is_whole = not unwanted and "run" in step
        kept = "\n".join(each for each in written if each not in unwanted)
        return step if is_whole else {**step, "run": kept} if kept else {}

    def _without_secrets(self, step: Step) -> Step:
        """Return the step without the variables and inputs that are secret. Empty if it cannot do without."""
        public = {key: each for key, each in step.items() if key not in ("env", "with")}
        if "run" in public:
            public["run"] = values.without_secrets(string(step["run"])) or step["run"]
        inputs = table(step, "with")
        # An action that only installs something takes a token to avoid GitHub's rate limit.
        needed = {} if re.search(r"setup|install", string(step.get("uses"))) else inputs
        lacking = [each for each in needed.values() if values.without_secrets(string(each)) is None]
        names = list(values.names_in([public, lacking]))
        if any(map(values.is_unavailable, names)):
            return self.leave_out(
                step, "it needs a secret" if any(map(values.is_secret, names)) else "it needs another job"
            )
        if any(self._names_a_missing_step(name) for name in values.names_in([public, inputs])):
            return self.leave_out(step, "it needs a step that was left out")
        for key, what in (("with", "the input"), ("env", "the variable")):
            if given := self._public(table(step, key), what):
                public[key] = given
        if inputs and string(step.get("uses")).startswith("./"):  # the repository's own action may require each input
            public["with"] = dict.fromkeys(inputs, "") | table(public, "with")
        return public

    def _names_a_missing_step(self, name: str) -> bool:
        context, step, *_ = [*name.split("."), ""]
        return context == "steps" and step in self._missing_steps

    def _public(self, written: dict[str, Any], what: str) -> dict[str, str]:
        """Return the variables or inputs that hold no secret."""
        public = {}
        for name, each in written.items():
            value, names = values.without_secrets(string(each)), list(values.names_in(each))
            if value is None and any(map(values.is_secret, names)):
                self._note(f"{what} `{name}`: it holds a secret")
            elif value is None or any(map(self._names_a_missing_step, names)):
                self._note(f"{what} `{name}`: it comes from a job or a step that was left out")
            elif value or what == "the variable":  # an empty input came from the matrix, and means the default
                public[name] = value
        return public

    def _container(self, what: str, written: object) -> dict[str, Any]:
        """Return a service, or the job's container, without its secrets. Empty if it has no image."""
        container = dict(table(written)) or {"image": string(written)}
        if variables := self._public(table(container.pop("env", None)), "the variable"):
            container["env"] = variables
        for key in [key for key, each in container.items() if any(map(values.is_unavailable, values.names_in(each)))]:
            self._note(f"`{key}` of {what}: it needs a secret or another job")
            del container[key]
        return container if container.get("image") else {}


def _purpose_of(statement: str, folder: str, files: Files) -> Purpose:
    if suite_run(statement, folder, files):
        return Purpose.CHECK
    if any(map(purposes.deploys, tasks.every_command(statement, folder, files))):
        return Purpose.DEPLOYMENT
    return purposes.of_script(statement)


def _prerequisites(statement: str, folder: str, files: Files) -> list[str]:
    """Return commands for the targets that make builds before it runs the tests."""
    calls = [
        Call("make", words[1:], folder, {}, files) for words in statements.commands(statement) if words[0] == "make"
    ]
    commands = [command for call in calls for command in tasks.Makefile(call).commands_for_prerequisites()]
    return [command for command in commands if not suite_run(command, folder, files)]


def _statements_before_the_tests(script: str, folder: str, job: TestJob) -> list[str]:
    before: list[str] = []
    for statement in statements.split(script):
        is_a_plain_chain = not re.search(r"""\b(if|for|while|case)\b|['"(][^'")]*(&&|;)""", statement)
        has_the_tests = suite_run("\n".join([*before, statement]), folder, job.files)
        for part in re.split(r"\s*(?:&&|;)\s*", statement) if has_the_tests and is_a_plain_chain else [statement]:
            if suite_run("\n".join([*before, part]), folder, job.files):
                return [*before, *_prerequisites(part, folder, job.files)]
            before.append(part.removeprefix("\\\n").lstrip())
    return before
