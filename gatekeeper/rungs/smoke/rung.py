"""Runs the smoke checks that the change can affect, side by side."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding, headlines
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.smoke import (
    alembic,
    commands,
    dependencies,
    django,
    image,
    imports,
    listed_variables,
    locks,
    new_warnings,
    oldest_python,
    public_api,
    system_checks,
    templates,
    wheel,
)
from gatekeeper.rungs.smoke.subject import CannotCheck, NoLongerCheckable, Subject
from gatekeeper.runtime.site.gatekeeper_runtime.events import Read, Warned
from gatekeeper.system import cancellation


class Check(NamedTuple):
    name: str
    run: Callable[[Subject], Iterable[Finding] | None]  # None if the change cannot affect it
    plant: Callable[[Project], Tree | None]  # the project with a mistake, for `doctor`; None if it has no such thing
    needs_the_tests: Callable[[Subject], bool] = lambda _: False  # then it cannot run beside them


_CHECK_BROKEN = "smoke/check-broken"
_NOT_CHECKED = "smoke/not-checked"
_COULD_NOT_CHECK = "could not check "
_DOES_NOT_LOAD = ("smoke/import", "smoke/new-requirement")
_IMPORTS = Check("imports", imports.check, imports.plant)
_WARNINGS = Check("the tests' warnings", new_warnings.check, lambda _: None, lambda _: True)
CHECKS = (
    _IMPORTS,
    Check("dependencies", dependencies.check, dependencies.plant),
    Check("lock files", locks.check, locks.plant),
    Check("Django migrations", django.check, django.plant),
    Check("Alembic migrations", alembic.check, alembic.plant),
    Check("the wheel", wheel.check, wheel.plant, wheel.needs_the_tests),
    Check("the public API", public_api.check, public_api.plant),
    Check("commands", commands.check, commands.plant),
    Check("Django's system checks", system_checks.check, system_checks.plant),
    Check("templates", templates.check, templates.plant),
    Check("the image", image.check, image.plant, image.needs_the_tests),
    Check("the oldest Python", oldest_python.check, oldest_python.plant),
    Check("required variables", listed_variables.check, listed_variables.plant),
    _WARNINGS,
)


class Prepared(NamedTuple):
    subject: Subject
    results: dict[str, list[Finding]]  # by the name of each check that applied


def run(context: Context, prepared: Prepared) -> RungResult:
    """Finish what `prepare` began: run the checks that had to wait for the tests, and make the rung's result."""
    subject, results = prepared
    results = results | _run(subject, [check for check in _checks_for(context) if check.needs_the_tests(subject)])
    if not results:
        return RungResult.skipped("smoke", "the change cannot affect whether the project installs and starts")
    findings = [each for found in results.values() for each in found]
    not_loading = [each for each in results.get(_IMPORTS.name, ()) if each.rule in _DOES_NOT_LOAD]
    if not_loading:  # that stops the other checks too, and one cause is one finding
        places = {(each.path, each.line) for each in not_loading}
        others = (each for each in findings if (each.path, each.line) not in places and each.rule != _CHECK_BROKEN)
        findings = [*not_loading, *others]
    findings = _one_for_each_obstacle(findings)
    return RungResult.of("smoke", headlines.summary(findings) or f"checked {', '.join(results)}", findings)


def _one_for_each_obstacle(findings: list[Finding]) -> list[Finding]:
    """Merge the warnings of checks that could not run for the same reason."""
    kept: dict[object, Finding] = {}
    for found in findings:
        checks, _, reason = found.message.partition(": ")
        if found.rule != _NOT_CHECKED or found.path or not checks.startswith(_COULD_NOT_CHECK):
            kept[found] = found
        elif reason in kept:
            earlier = kept[reason].message.partition(": ")[0]
            kept[reason] = replace(found, message=f"{earlier}, {checks.removeprefix(_COULD_NOT_CHECK)}: {reason}")
        else:
            kept[reason] = found
    return list(kept.values())


def prepare(context: Context) -> Prepared:
    """Run, beside the tests, each check that does not depend on them. The sandbox keeps it from their services."""

    @functools.cache
    def files_read() -> set[str]:
        reads = context.main_run.run.of(Read) if context.config.tests.enabled else []
        return {read.path for read in reads if not read.by_test}

    def warnings() -> list[Warned] | None:
        run = context.main_run.run if context.config.tests.enabled else None
        return run.of(Warned) if run and run.results else None

    subject = Subject(context.executor, context.base_project, context.project, files_read, warnings)
    checks = [check for check in _checks_for(context) if not check.needs_the_tests(subject)]
    return Prepared(subject, _run(subject, checks))


def _checks_for(context: Context) -> Sequence[Check]:
    """The first shard runs the checks for all, but each has warnings of its own."""
    shard = context.options.shard
    return [_WARNINGS] if shard and shard.index > 1 else CHECKS


def _run(subject: Subject, checks: list[Check]) -> dict[str, list[Finding]]:
    results = cancellation.parallel(lambda check: findings_of(check, subject), checks)
    return {check.name: found for check, found in zip(checks, results, strict=True) if found is not None}


def findings_of(check: Check, subject: Subject) -> list[Finding] | None:
    """Run one check, and turn its failure to run into a finding. None if the change cannot affect it."""
    try:
        found = check.run(subject)
        return None if found is None else list(found)
    except NoLongerCheckable as error:
        rule = "smoke/new-requirement" if error.needs_something_new else _CHECK_BROKEN
        message = f"{check.name} could be checked on the base, and now cannot: {error}"
        return [finding(rule, message, detail=error.detail)]
    except CannotCheck as error:
        return [finding(_NOT_CHECKED, f"{_COULD_NOT_CHECK}{check.name}: {error}", detail=error.detail)]
