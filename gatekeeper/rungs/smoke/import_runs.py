"""Imports modules in the sandbox, and finds out by experiment whether a failure comes from an unset variable."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.core.schema import build
from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.rungs.smoke.django_project import how_to_set_up
from gatekeeper.rungs.smoke.generated import is_built
from gatekeeper.rungs.smoke.import_failures import Failure, is_certain_mistake, what_it_lacks
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import CannotCheck, ScriptRun, Subject
from gatekeeper.rungs.smoke.what_to_import import MOST_WITH_OWN_PROCESS

# Two targets that are no modules.
DJANGO_SETUP = "django.setup()"  # the settings and the apps; it comes before any other target
DJANGO_SITE = "django.site()"  # the URLs and the middleware
# Both limits are judgements. Each try costs a new process.
_MOST_SETTINGS = 30  # variables that Django's settings may need
_MOST_RETRIES = 8  # for one failure

Retry = Callable[[Sequence[str]], Failure | None]  # does the import again, with stand-ins for these variables


class Outcome(NamedTuple):
    """A failed import, and whose fault it is."""

    failure: Failure
    needs: str  # from outside; empty for a mistake


def load(
    subject: Subject, side: Project, first: Sequence[str], rest: Sequence[str], variables: Mapping[str, str]
) -> dict[str, Outcome]:
    """Import the targets, and return an outcome for each that fails. Each of `first` gets a process of its own."""
    explained: dict[tuple[str, str, int], Outcome] = {}  # many targets may fail for one cause
    outcomes = {}
    for target, failure in _failures(subject, side, first, rest, variables).items():
        cause = (str(failure), failure.path, failure.line)
        if cause not in explained:
            explained[cause] = explain(subject, side, failure, _retry_of(subject, side, target, variables))
        outcomes[target] = explained[cause]
    return outcomes


def _retry_of(subject: Subject, side: Project, target: str, variables: Mapping[str, str]) -> Retry:
    def retry(names: Sequence[str]) -> Failure | None:
        targets = [] if target == DJANGO_SETUP else [target]
        failures = _failures(subject, side, [], targets, {**variables, **_stand_ins(names)})
        return failures.get(target) or failures.get(DJANGO_SETUP)

    return retry


def stand_ins_for_django(subject: Subject, side: Project) -> dict[str, str]:
    """Values for the unset variables that keep Django from being set up. Empty if that is not all that it lacks."""
    given: dict[str, str] = {}
    while failure := _failures(subject, side, [], [], given).get(DJANGO_SETUP):
        unset = [name for name in failure.variables_in_message or failure.variables if name not in given]
        if not unset or len(given) == _MOST_SETTINGS or is_certain_mistake(subject, failure):
            return {}
        given |= _stand_ins([unset[-1]])  # the last that it looked up is nearest to the failure
    return given


def run_with_django(subject: Subject, side: Project, script: str, request: Mapping[str, object]) -> ScriptRun:
    """Run a script that may set Django up. If that fails for want of variables, try again with stand-ins."""
    try:
        return subject.run_script(side, script, request)
    except CannotCheck:
        variables = stand_ins_for_django(subject, side) if request["django"] else {}
        if not variables:
            raise
        return subject.run_script(side, script, request, variables)


def _stand_ins(names: Sequence[str]) -> dict[str, str]:
    """Return a made-up value for each variable that is likely to parse: "1" is also a number and a boolean."""
    return {name: "sqlite:///:memory:" if name.endswith(("URL", "URI", "DSN")) else "1" for name in names}


def explain(change: ProjectChange, side: Project, failure: Failure, retry: Retry) -> Outcome:
    """Decide whether the failure is a mistake or a lack of something, retrying the import if that is unclear."""
    needs = what_it_lacks(change, side, failure)
    if needs or is_certain_mistake(change, failure):
        return Outcome(failure, needs)
    if outcome := _try_setting_variables(change, failure, retry):
        return outcome
    # The code may have refused our made-up values, so believe its own error if that names a variable.
    named = failure.variables_in_message
    return _needing_variables(failure, named) if named and failure.is_deliberate else Outcome(failure, "")


def _try_setting_variables(change: ProjectChange, failure: Failure, retry: Retry) -> Outcome | None:
    """Retry with made-up values for the unset variables, and return what that shows; None if it changes nothing.

    Code looks up many variables that it can do without. One is needed only if setting it gets the import further.
    """
    given: list[str] = []
    harmful: set[str] = set()  # their stand-ins break the import before it gets to the failure
    one_at_a_time = False
    latest = failure
    for _ in range(_MOST_RETRIES):
        unset = [name for name in latest.variables if name not in given and name not in harmful]
        if not unset:
            break
        trying = unset[-1:] if one_at_a_time else unset
        retried = retry([*given, *trying])
        if retried and retried.comes_before(latest):
            if len(trying) == 1:
                harmful.update(trying)
            one_at_a_time = True  # to find out which it was
            continue
        given += trying
        if retried and is_certain_mistake(change, retried):
            return Outcome(retried, "")
        if retried is None or str(retried) != str(failure) or retried.lines != failure.lines:
            return _needing_variables(failure, failure.variables_in_message or given)
        latest = retried  # the same failure, but it may have looked up other variables on the way
    return None


def _needing_variables(failure: Failure, names: list[str]) -> Outcome:
    return Outcome(failure, f"the environment variable {name_some(names)}")


def _failures(
    subject: Subject, side: Project, first: Sequence[str], rest: Sequence[str], variables: Mapping[str, str]
) -> dict[str, Failure]:
    request = {
        "first": first,
        "rest": rest,
        "with_nothing_loaded": first[:MOST_WITH_OWN_PROCESS],
        "own": sorted(side.top_names),
        "removed": _modules_only_in(subject.base if side is subject.head else subject.head, and_not=side),
        "django": how_to_set_up(subject.python, side),
        "distribution": [side.name, side.setting("project.version", "0.0.0")] if side.is_package else None,
    }
    answer, refused = subject.run_script(side, "import_targets.py", request, variables)
    return {target: replace(build(Failure, each), refused=tuple(sorted(refused))) for target, each in answer.items()}


def _modules_only_in(side: Project, and_not: Project) -> list[str]:
    absent = (name for name in side.modules if name not in and_not.modules and name.partition(".")[0] in side.product)
    return [name for name in absent if not _exists_otherwise(and_not, name, side.modules[name])]


def _exists_otherwise(side: Project, module: str, path: str) -> bool:
    """Whether the module exists without its source file: as a namespace package, an extension or a generated file."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    return any(name.startswith((f"{stem}/", f"{stem}.")) for name in side.tree.files) or is_built(side, module)
