"""Imports modules in the sandbox, and finds out by experiment whether a failure comes from an unset variable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.core.schema import build
from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.rungs.smoke.django_project import how_to_set_up
from gatekeeper.rungs.smoke.generated import is_built
from gatekeeper.rungs.smoke.import_failures import Failure, is_certain_mistake, what_it_lacks
from gatekeeper.rungs.smoke.subject import Subject

DJANGO_SETUP = "django.setup()"
DJANGO_SITE = "django.site()"
_MOST_SETTINGS = 30  # variables that Django's settings may need
_MOST_RETRIES = 8  # for one failure; each is a new process


class Outcome(NamedTuple):
    failure: Failure
    needs: str  # from outside; empty for a mistake


def load(
    subject: Subject, side: Project, first: Sequence[str], rest: Sequence[str], variables: Mapping[str, str]
) -> dict[str, Outcome]:
    """The targets that do not load. Each of `first` gets a process of its own."""
    failures = _failures(subject, side, first, rest, variables)
    explained: dict[tuple[str, str, int], Outcome] = {}
    outcomes = {}
    for target, failure in failures.items():
        key = (str(failure), failure.path, failure.line)
        if key not in explained:
            explained[key] = _explain(subject, side, target, failure, variables)
        outcomes[target] = explained[key]
    return outcomes


def stand_ins_for_django(subject: Subject, side: Project) -> dict[str, str]:
    """Values for the unset variables that keep Django from being set up. Empty if that is not all that it lacks."""
    given: dict[str, str] = {}
    while failure := _failures(subject, side, [], [], given).get(DJANGO_SETUP):
        named = [name for name in failure.variables if name in failure.message]
        unset = [name for name in named or failure.variables if name not in given]
        if not unset or len(given) == _MOST_SETTINGS or is_certain_mistake(subject, failure):
            return {}
        given |= _stand_ins(unset[-1:])
    return given


def _stand_ins(names: Sequence[str]) -> dict[str, str]:
    """Values that are likely to parse: "1" is also a number and a boolean."""
    return {name: "sqlite:///:memory:" if name.endswith(("URL", "URI", "DSN")) else "1" for name in names}


def _explain(subject: Subject, side: Project, target: str, failure: Failure, variables: Mapping[str, str]) -> Outcome:
    if (needs := what_it_lacks(subject, side, failure)) or is_certain_mistake(subject, failure):
        return Outcome(failure, needs)
    # Code looks up many variables that it can do without. One is needed only if setting it gets the import further.
    named = [name for name in failure.variables if name in failure.message]
    given: list[str] = []
    harmful: set[str] = set()
    latest, one_at_a_time = failure, False
    for _ in range(_MOST_RETRIES):
        if not (unset := [name for name in latest.variables if name not in (*given, *harmful)]):
            break
        trying = unset[-1:] if one_at_a_time else unset
        rest = [] if target == DJANGO_SETUP else [target]
        failures = _failures(subject, side, [], rest, {**variables, **_stand_ins([*given, *trying])})
        retried = failures.get(target) or failures.get(DJANGO_SETUP)
        if retried and retried.comes_before(latest):  # it broke on a stand-in, before it got to the failure
            harmful.update(trying if len(trying) == 1 else ())
            one_at_a_time = True
            continue
        given += trying
        if retried and is_certain_mistake(subject, retried):
            return Outcome(retried, "")
        if not retried or (str(retried), retried.lines) != (str(failure), failure.lines):
            return Outcome(failure, f"the environment variable {name_some(named or given)}")
        latest = retried
    # No stand-in may be of the form that the code asks for.
    return Outcome(failure, f"the environment variable {name_some(named)}" if named and failure.is_deliberate else "")


def _failures(
    subject: Subject, side: Project, first: Sequence[str], rest: Sequence[str], variables: Mapping[str, str]
) -> dict[str, Failure]:
    other = subject.base if side is subject.head else subject.head
    gone = (name for name in other.modules if name not in side.modules and name.partition(".")[0] in other.product)
    request = {
        "first": first,
        "rest": rest,
        "own": sorted(side.top_names),
        "removed": [name for name in gone if not _exists_otherwise(side, name, other.modules[name])],
        "django": how_to_set_up(subject, side),
        "distribution": [side.name, side.setting("project.version", "0.0.0")] if side.is_package else None,
    }
    answer, refused = subject.watch_script(side, "import_targets.py", request, variables)
    return {target: replace(build(Failure, each), refused=tuple(sorted(refused))) for target, each in answer.items()}


def _exists_otherwise(side: Project, module: str, path: str) -> bool:
    """As a namespace package or an extension, or because it is generated."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    return any(name.startswith((f"{stem}/", f"{stem}.")) for name in side.tree.files) or is_built(side, module)
