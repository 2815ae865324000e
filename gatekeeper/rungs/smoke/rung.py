"""Runs the smoke checks that the change can affect, side by side."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding, headlines
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.smoke import alembic, dependencies, django, imports, locks, public_api, wheel
from gatekeeper.rungs.smoke.subject import CannotCheck, NoLongerCheckable, Subject
from gatekeeper.runtime.site.gatekeeper_runtime.events import Read
from gatekeeper.system import cancellation


class Check(NamedTuple):
    name: str
    run: Callable[[Subject], Iterable[Finding] | None]  # None if the change cannot affect it
    plant: Callable[[Project], Tree | None]  # the project with a mistake, for `doctor`; None if it has no such thing


_CHECK_BROKEN = "smoke/check-broken"
_IMPORTS = Check("imports", imports.check, imports.plant)
_WHEEL = Check("the wheel", wheel.check, wheel.plant)
CHECKS = (
    _IMPORTS,
    Check("dependencies", dependencies.check, dependencies.plant),
    Check("lock files", locks.check, locks.plant),
    Check("Django migrations", django.check, django.plant),
    Check("Alembic migrations", alembic.check, alembic.plant),
    _WHEEL,
    Check("the public API", public_api.check, public_api.plant),
)


class Prepared(NamedTuple):
    subject: Subject
    results: dict[str, list[Finding]]  # by the name of each check that applied


def run(context: Context, prepared: Prepared) -> RungResult:
    """Finish what `prepare` began: check the wheel if that had to wait for the tests, and make the rung's result."""
    subject, results = prepared
    if wheel.needs_the_tests(subject):
        results = results | _run(subject, [_WHEEL])
    if not results:
        return RungResult.skipped("smoke", "the change cannot affect imports, dependencies, migrations or packaging")
    findings = [each for found in results.values() for each in found]
    if any(each.rule in ("smoke/import", "smoke/new-requirement") for each in results.get(_IMPORTS.name, ())):
        # Code that does not load stops the other checks too, and one cause is one finding.
        findings = [each for each in findings if each.rule != _CHECK_BROKEN]
    return RungResult.of("smoke", headlines.summary(findings) or f"checked {', '.join(results)}", findings)


def prepare(context: Context) -> Prepared:
    """Run, beside the tests, each check that does not depend on them. The sandbox keeps it from their services."""

    @functools.cache
    def files_read() -> set[str]:
        reads = context.main_run.run.of(Read) if context.config.tests.enabled else []
        return {read.path for read in reads if not read.by_test}

    subject = Subject(context.executor, context.base_project, context.project, files_read)
    if (shard := context.options.shard) and shard.index > 1:
        return Prepared(subject, {})  # the first shard does this for all
    checks = [check for check in CHECKS if check is not _WHEEL or not wheel.needs_the_tests(subject)]
    return Prepared(subject, _run(subject, checks))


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
        return [finding("smoke/not-checked", f"could not check {check.name}: {error}", detail=error.detail)]
