"""Runs the base's tests on the new code, and finds tests that were removed, skipped or weakened."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity import canaries, hidden_tests, tests_not_run_here
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.expectations import Expectations
from gatekeeper.rungs.integrity.pairs import Pair, pair_up
from gatekeeper.rungs.integrity.skipped_tests import all_skipped, newly_skipped, run_on_base
from gatekeeper.rungs.integrity.source_names import SourceNames
from gatekeeper.rungs.integrity.strength import KillComparison, compare_kills, is_rewritten, replacements
from gatekeeper.testing.experiment import (
    TRACEBACKS,
    Database,
    Experiment,
)
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, Outcome, Result, file_of, function_of, name_of
from gatekeeper.testing.sandbox_needs import mentions_refusal

_ALLOW_WRITING = "if Gatekeeper's sandbox denied a write (see the output), list that path under [sandbox] writable"


@dataclass
class OldTests:
    """The base's tests beside the head's."""

    checks: ChangedChecks
    notes: list[str] = field(default_factory=list)

    def findings(self, runs_experiments: bool) -> Iterator[Finding]:
        """Only the first shard runs the experiments, but each reports the tests that it skipped."""
        checks = self.checks
        for need in hidden_tests.needs(checks):
            self.context.workspace.unchecked.add(need)
        if not checks.base_run.finished and checks.files and not checks.base_run.needs_service:
            message = "the base's tests cannot be collected, so the change to the tests cannot be compared with them"
            fix = _ALLOW_WRITING if mentions_refusal(checks.base_run.output) else ""
            yield finding("integrity/not-compared", message, min(checks.files), fix=fix, detail=checks.base_run.output)
        pairs = pair_up(checks)
        yield from (self._lost_test(pair, message) for pair, message in newly_skipped(checks, pairs))
        for test, result in checks.head_run.results.items():
            if result.outcome is Outcome.OVERRULED and checks.files:
                message = f"{test} raised ({one_line(result.message)}), and a hook reported it as passed"
                yield finding("integrity/tool-off", message, file_of(test))
        if runs_experiments:
            yield from self._report_files_broken_on_base()
            yield from tests_not_run_here.left_out(checks)
            if checks.suite_wide or any(pair.edited or pair.missing for pair in pairs):
                yield from self._report_old_tests_on_new_code(pairs)
            if checks.suite_wide:
                yield from canaries.unnoticed_test(self.context, checks)

    @property
    def context(self) -> Context:
        return self.checks.context

    def _report_files_broken_on_base(self) -> Iterator[Finding]:
        base, head = self.checks.base_run, self.checks.head_run
        for path in base.failures.keys() - base.results.keys() - base.needs_service.keys():
            now = self.context.change.renames.get(path, path)
            if path.endswith(".py") and now not in {*map(file_of, head.tests), *head.failures}:
                yield finding("integrity/test-lost", f"{path} failed to load on the base, and is no longer run", path)
            elif path in self.checks.files and now not in head.failures:
                message = f"{path} fails to load on the base, so its tests cannot be compared with their old versions"
                yield finding("integrity/not-compared", message, now, detail=base.failures[path].detail)

    def _report_old_tests_on_new_code(self, pairs: list[Pair]) -> Iterator[Finding]:
        """An old version that fails shows changed behavior. One that passes is compared with the new one by mutants."""
        checks = self.checks
        old = self._run_old_tests(None if checks.suite_wide else [p.old for p in pairs if p.edited or p.missing])
        if not old.finished and checks.base_run.finished and not old.needs_service:
            message = "the base's tests cannot run on the new code"
            yield finding("integrity/not-compared", message, min(checks.files, default=None), detail=old.output)
        by_function: dict[str, dict[str, Result]] = {}
        for test, result in old.results.items():
            by_function.setdefault(function_of(test), {})[test] = result
        still_passing: list[Pair] = []
        blocked: dict[Pair, str] = {}
        new_tests = replacements(checks, pairs)
        for pair in pairs:
            results, is_changed = by_function.get(pair.old, {}), pair.edited or pair.missing
            if is_changed and (unloadable := old.failures.get(file_of(pair.old))):
                results = {pair.old: unloadable}
            failures = {test: result for test, result in results.items() if result.failed}
            if pair.old in old.needs_service or file_of(pair.old) in old.needs_service:
                if not pair.new and not self.context.once(SourceNames.of).removed and not new_tests:
                    yield self._lost_test(pair, f"{pair.old} is gone, and no new or edited test can have replaced it")
            elif failures and pair.new and not pair.missing and self._is_blocked(pair, failures):
                if pair.edited:
                    blocked[pair] = one_line(next(iter(failures.values())).message)
            elif failures:
                yield from self._report_failures(pair, failures)
            elif is_changed and (not_compared := tests_not_run_here.edited(checks, pair, results)):
                yield not_compared
            elif pair.missing and not self._is_replaceable(pair, results):
                yield from self._report_missing(pair, results)
            elif pair.new and all_skipped(map(checks.head_run.results.get, checks.after.cases[pair.new])):
                continue  # reported as skipped; so of course it catches nothing
            elif (is_changed or self._reads_changed_data(pair)) and any(r.passed for r in results.values()):
                still_passing.append(pair)
            elif pair.edited and old.finished and not results:
                message = f"{pair.new} was edited, and its old version is not run on the new code"
                yield self._finding("integrity/not-compared", pair, message)
        if blocked:
            first, cause = next(iter(blocked.items()))
            names = name_some([str(pair.new) for pair in blocked])
            message = f"{names} cannot run in the sandbox, so the edit was not checked: {cause}"
            yield finding("integrity/sandboxed", message, *self._place(first))
        comparisons = compare_kills(checks, still_passing, new_tests, self.notes)
        for pair, comparison in comparisons.items():
            if not self.context.workspace.unchecked.has_any([pair.new] if pair.new else new_tests):
                yield from self._report_kills(pair, comparison)
        if left := [pair for pair, comparison in comparisons.items() if not (comparison.was_compared or pair.missing)]:
            rewritten = [pair for pair in left if is_rewritten(checks, pair)]
            names = name_some([pair.old for pair in rewritten or left])
            message = f"too many tests were edited to compare each with its old version: {names}"
            rule = "integrity/not-compared" if rewritten else "integrity/out-of-budget"
            yield finding(rule, message, *self._place((rewritten or left)[0]))

    def _is_blocked(self, pair: Pair, failures: dict[str, Result]) -> bool:
        """Whether the sandbox is the cause: it also stops the unaltered test, on the base or on the head."""
        needs = self.context.executor.needs
        if not pair.new or any(result.kind is not Cause.DENIED for result in failures.values()):
            return False
        if not needs.is_blocked(pair.old):
            self.context.executor.learn_needs(Experiment(self.context.change.head, [pair.new]))
        return needs.is_blocked(pair.old) or needs.is_blocked(pair.new)

    def _run_old_tests(self, tests: list[str] | None) -> Observations:
        change, executor = self.context.change, self.context.executor
        experiment = replace(self.checks.old_tests(tests), record=TRACEBACKS)
        run = executor.run(experiment)
        if not (run.finished or run.needs_service) and self.checks.settings:
            # The old settings may ask for a plugin that is gone.
            experiment = replace(experiment, tree=experiment.tree.taking(change.head, self.checks.settings))
            run = executor.run(experiment)
        failed = (test for test, result in run.results.items() if result.failed and result.kind is not Cause.MISSING)
        failed = (test for test in failed if function_of(test) not in run.needs_service)
        if files := {file_of(test) for test in failed if function_of(test) not in executor.needs.failing}:
            # Run their whole files again, to rule out a flaky test or one that depends on the order.
            again = executor.run(replace(experiment, tests=sorted(files), database=Database.FRESH))
            run.results |= {test: r for test, r in again.results.items() if r.passed and test in run.results}
        return run

    def _report_failures(self, pair: Pair, failures: dict[str, Result]) -> Iterator[Finding]:
        head = self.checks.head_run
        if pair.new and any(case in head.failures for case in self.checks.after.cases[pair.new]):
            return  # the tests rung has reported it
        was, now = self.checks.before.written(pair.old), self.checks.after.written(pair.new) if pair.new else None
        names_in_source = self.context.once(SourceNames.of)
        missing = all(result.kind is Cause.MISSING or "ImportError" in result.message for result in failures.values())
        if missing and was and now:
            renamed = names_in_source.removed | names_in_source.added
            if renamed and was.fingerprint(renamed) == now.fingerprint(renamed):
                self.notes.append(f"{pair.old} only follows a renaming in the source")
                return
        if missing and was and not pair.new and names_in_source.were_all_that_it_tested(was):
            self.notes.append(f"{pair.old} was removed together with the code that it tested")
            return
        test, result = next(iter(failures.items()))
        names = name_some([f"`{name_of(name)}`" for name in failures])
        if self._expectations.snapshots(pair):
            rule, message = "integrity/snapshot-changed", f"{names} has a new snapshot"
        else:
            what_happened = (
                "was edited" if pair.edited else "has changed helpers or data" if pair.new else "was removed"
            )
            what_happened = "is no longer run" if test in pair.missing and pair.new else what_happened
            if successor := self._expectations.successor(pair):
                what_happened = f"seems to be replaced by `{successor.node.name}`"
            said = one_line(result.message.partition("\n")[0].removeprefix("AssertionError: "), 120)
            rule = "integrity/old-test-fails"
            message = f"{names} {what_happened}, and its old version fails on the new code: `{said.replace('`', '')}`"
        yield self._finding(rule, pair, message, result.detail, result)

    @cached_property
    def _expectations(self) -> Expectations:
        return Expectations(self.checks)

    def _finding(self, rule: str, pair: Pair, message: str, detail: str = "", failure: Result | None = None) -> Finding:
        found = finding(rule, message, *self._place(pair), detail=detail)
        return replace(found, diff=self._expectations.diff(pair, failure))

    def _is_replaceable(self, pair: Pair, results: dict[str, Result]) -> bool:
        """Still passing, and removed rather than switched off: another test may have taken it over."""
        passing = any(results[case].passed for case in pair.missing if case in results)
        return passing and not self._switched_off(pair) and self.checks.before.written(pair.old) is not None

    def _switched_off(self, pair: Pair) -> str:
        head, path = self.checks.head_run, self.context.change.renames.get(file_of(pair.old), file_of(pair.old))
        if any(path + name.removeprefix(file_of(name)) in head.deselected for name in (pair.old, *pair.missing)):
            return "is now deselected"
        if path in head.uncollected and not head.uncollected[path].failed:
            return f"is now skipped with its whole file: {one_line(head.uncollected[path].message)}"
        return ""

    def _report_missing(self, pair: Pair, results: dict[str, Result]) -> Iterator[Finding]:
        path = self.context.change.renames.get(file_of(pair.old), file_of(pair.old))
        if path in self.checks.head_run.failures:
            return  # the tests rung has reported it
        known = [results[case] for case in pair.missing if case in results]
        how = self._switched_off(pair)
        if not known and not how and (pair.new or self._is_example_of_removed_code(pair)):
            if pair.new and len(results) > len(self.checks.after.cases[pair.new]):  # its ids change from run to run
                yield self._lost_test(
                    pair, f"{pair.old} has {len(self.checks.after.cases[pair.new])} of its {len(results)} cases left"
                )
            else:
                self.notes.append(
                    f"{name_some(list(pair.missing))} was removed together with the code that it came from"
                )
            return
        if (all_skipped(known) if known else how) and all_skipped(
            run_on_base(self.checks, pair.missing).results.values()
        ):
            return
        yield self._lost_test(
            pair, f"{name_some(list(pair.missing))} ran on the base and {how or 'is no longer collected'}"
        )

    def _is_example_of_removed_code(self, pair: Pair) -> bool:
        names_in_source, name = self.context.once(SourceNames.of), name_of(pair.old).rpartition(".")[2]
        return (
            self.checks.before.written(pair.old) is None
            and name in names_in_source.removed - names_in_source.still_defined
        )

    def _reads_changed_data(self, pair: Pair) -> bool:
        data = [path for path in self.checks.suite_wide if not path.endswith(".py")]
        cases = self.checks.after.cases[pair.new] if pair.new and data else ()
        return any(path in data for path in self.checks.head_run.files_read(cases))

    def _report_kills(self, pair: Pair, kills: KillComparison) -> Iterator[Finding]:
        what = name_some(list(pair.missing)) or pair.old
        if pair.missing and not kills.fully_replaced:
            uncaught = kills.lost and kills.has_replacements
            gap = f"; no new or edited test catches the mutant {kills.lost[0]}" if uncaught else ""
            yield self._lost_test(pair, f"{what} ran on the base and is gone{gap}")
        elif kills.lost:
            message = f"`{name_of(pair.new or pair.old)}` no longer catches {count(len(kills.lost), 'mutant')}"
            message += f" (small deliberate bugs) that it caught before, such as {kills.lost[0]}"
            detail = "\n".join(f"{mutant.path}:{mutant.line}\n{mutant.diff}" for mutant in kills.lost)
            yield self._finding("integrity/test-weakened", pair, message, detail)
        elif kills.shows_nothing:
            message = f"an assertion of {pair.new} changed, and cannot be compared since {kills.shows_nothing}"
            yield self._finding("integrity/not-compared", pair, message)
        elif pair.missing:
            self.notes.append(f"{what} was taken over by a new or edited test")

    def _lost_test(self, pair: Pair, message: str) -> Finding:
        return self._finding("integrity/test-lost", pair, message)

    def _place(self, pair: Pair) -> tuple[str, int | None]:
        now = self.checks.after.written(pair.new) if pair.new else None
        return (now.path, now.node.lineno) if now else (file_of(pair.new or pair.old), None)
