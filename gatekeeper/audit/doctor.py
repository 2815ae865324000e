"""Shows what Gatekeeper finds in a project, and that each rung can say no there."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from gatekeeper.audit import canaries, services, smoke_canaries
from gatekeeper.audit.evidence import Evidence
from gatekeeper.core.sequences import in_turns
from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.engine.ladder import Progress, attempt
from gatekeeper.errors import GateError
from gatekeeper.report import RungResult, Severity, Status
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.proof.attempt import Attempt
from gatekeeper.rungs.proof.search import ProofSearch
from gatekeeper.syntax.assertions import asserts
from gatekeeper.system import sandbox
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.conventions import Conventions
from gatekeeper.testing.results import file_of, function_of

_MOST_TESTS = 12


@dataclass(frozen=True)
class Diagnosis:
    rung: str
    works: bool | None  # None: the rung is switched off
    evidence: str
    fix: str = ""
    detail: str = ""


def setup_found(context: Context) -> Iterator[tuple[str, str]]:
    """Each thing that was detected, with its label."""
    python, layout, tree = context.python, context.layout, context.change.head
    yield "interpreter", f"Python {'.'.join(map(str, python.version))} at {python.executable}"
    conventions = Conventions.of(layout, python)
    style = "Django tests" if conventions.uses_django else "unittest tests" if conventions.unittest_files else "tests"
    runner = "the project's pytest" if "pytest" in python.modules else "Gatekeeper's pytest"
    yield "tests", f"{count(len(layout.test_modules), 'file')} of {style}, run with {runner}"
    for label, checker in (("linter", context.linter), ("type checker", context.type_checker)):
        origin = "the project's own" if checker.is_installed(context.workspace) else "not the project's own"
        yield label, f"{checker.name} ({origin})"
    kind = f"Landlock, ABI {sandbox.landlock_abi()}" if sandbox.landlock_abi() else "none"
    kind = "sandbox-exec" if sandbox.has_sandbox_exec() else kind
    yield "sandbox", kind + (f"; an experiment can still {'; '.join(sandbox.gaps())}" if sandbox.gaps() else "")
    yield "may reach", services.within_reach(context)
    workflows = [path for path in tree.entries if re.fullmatch(r"(\.\./)*\.github/workflows/[^/]+\.ya?ml", path)]
    ours = [path for path in workflows if re.search(r"(?i)(uses|run):.*gatekeeper|uses: *\./ *$", tree.text(path))]
    yield "workflow", name_some(ours) or "none yet; `gatekeeper init` writes one"


def diagnose(context: Context, evidence: Evidence, progress: Progress) -> Iterator[Diagnosis]:
    """Plant one kind of mistake for each rung, in a copy, and see whether it is reported."""
    checks: dict[str, tuple[Callable[[Context], RungResult], str]] = {
        "lint": (partial(canaries.in_lint, evidence=evidence), "make the linter's settings cover the source"),
        "mypy": (
            partial(_type_error, evidence=evidence),
            "make the type checker run here and cover the source, or set [mypy] enabled = false",
        ),
        "tests": (
            partial(_failing_test, evidence=evidence),
            "make the suite pass; if it passes for you, name the environment that you use with --python",
        ),
        "smoke": (smoke_canaries.in_smoke, "set [smoke] enabled = false if the project has nothing to import"),
        "proof": (
            partial(_bug_in_tested_code, evidence=evidence),
            "add a test that checks a result, or see `gatekeeper explain proof/sandboxed`",
        ),
    }
    for name, (work, fix) in checks.items():
        if not context.config.rung(name).enabled or (name == "proof" and not context.config.tests.enabled):
            yield Diagnosis(name, None, "switched off in the settings")
            continue
        progress(name, None)
        result = attempt(name, work, context, context.config.rung(name).timeout)
        progress(name, result)
        problems = [found for found in result.findings if found.severity is not Severity.WARN]
        if result.status is Status.PASS:
            yield Diagnosis(name, True, result.summary)
        elif name == "smoke" and result.status is Status.SKIPPED:
            yield Diagnosis(name, None, result.summary)
        elif problems:
            yield Diagnosis(name, False, problems[0].message, problems[0].fix)
        else:
            yield Diagnosis(name, False, result.summary, fix, result.detail)


def _type_error(context: Context, evidence: Evidence) -> RungResult:
    result = canaries.in_types(context, evidence)
    if doubts := context.type_checker.doubts:
        raise GateError(f"its findings would only be warnings: {min(doubts)}")
    return result


def _failing_test(context: Context, evidence: Evidence) -> RungResult:
    run = evidence.suite_run(context.executor)
    if failures := run.failures:
        name, failure = next(iter(failures.items()))
        message = f"the suite fails as it is ({count(len(failures), 'failure')}), as in {name}: {failure.message}"
        raise GateError(one_line(message, 300), failure.detail)
    if not run.passed:
        files = context.layout.test_modules
        hint = f'; try [tests] args = ["{files[0]}"] in gatekeeper.toml' if files else ": the project has no tests"
        raise GateError(f"no test ran{hint}")
    result = canaries.in_tests(context, evidence)
    return RungResult.of("tests", f"{len(run.passed)} tests pass; {result.summary}", result.findings)


def _bug_in_tested_code(context: Context, evidence: Evidence) -> RungResult:
    """Try to prove a few of the existing tests, in the way that the proof rung proves a new one."""
    run = evidence.suite_run(context.executor)
    collection = Collection.of(context.code, run)
    by_file: dict[str, dict[str, None]] = {}
    for test in sorted(run.passed, key=lambda test: (not run.reached([test]), run.results[test].seconds)):
        by_file.setdefault(file_of(test), {})[function_of(test)] = None
    attempts = [Attempt(collection.describe(function), [function]) for function in in_turns(by_file.values())]
    attempts = sorted(attempts, key=lambda each: not any(map(asserts, each.test.statements)))[:_MOST_TESTS]
    if not attempts:
        raise GateError("no test passes, so none can catch a planted bug")
    with context.executor.warm(context.change.head, [each.functions[0] for each in attempts]):
        for each in attempts:
            ProofSearch(context.executor, context.mutants, context.config.proof.mutants).run([each])
            if each.proof:
                context.workspace.unchecked.take()  # the list of services says what the other tests lack
                return RungResult.of("proof", f"{each.functions[0]} caught {each.proof}")
    if blocked := next((each for each in attempts if each.blocked), None):
        raise GateError(f"{blocked.functions[0]} passes, but not in Gatekeeper's sandbox: {blocked.blocked}")
    raise GateError(f"none of the {count(len(attempts), 'test')} that were tried caught a bug planted in its code")
