"""Decides which of the base's tests were removed, skipped, weakened, or rewritten to fit new behavior.

Nothing here starts a process: `evidence` has run the experiments.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity import one_cause, tests_not_run_here
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.evidence import Evidence
from gatekeeper.rungs.integrity.expectations import Expectations
from gatekeeper.rungs.integrity.old_run import OldRun, Standing
from gatekeeper.rungs.integrity.one_cause import OldFailure
from gatekeeper.rungs.integrity.pairs import Pair, is_rewritten, replacements, versions
from gatekeeper.rungs.integrity.skipped_tests import newly_skipped
from gatekeeper.rungs.integrity.strength import Strength
from gatekeeper.testing.results import Cause, Outcome, Result, file_of, name_of
from gatekeeper.testing.sandbox_needs import mentions_refusal

_ALLOW_WRITING = "if Gatekeeper's sandbox denied a write (see the output), list that path under [sandbox] writable"
_MOST_QUOTED = 120  # characters of a failure's message

Conclusions = Iterator[Finding | OldFailure | str]  # a text is a note, which says why something was let through


@dataclass(frozen=True, eq=False)
class OldTests:
    checks: ChangedChecks
    evidence: Evidence

    def conclude(self) -> tuple[list[Finding], list[str]]:
        """The findings, and the notes."""
        conclusions = list(self._conclusions())
        notes = [each for each in conclusions if isinstance(each, str)]
        failures = one_cause.merged(each for each in conclusions if isinstance(each, OldFailure))
        return [*failures, *(each for each in conclusions if isinstance(each, Finding))], notes + self.evidence.notes

    def _conclusions(self) -> Conclusions:
        yield from self._base_not_collected()
        for pair, message in newly_skipped(self.checks, self.evidence.pairs, self.evidence.skipped_tests_on_base):
            yield self._about(pair, "integrity/test-lost", message)
        yield from self._overruled_failures()
        if self.evidence.ran_experiments:
            yield from self._files_broken_on_base()
            yield from tests_not_run_here.left_out(self.checks)
        if old_run := self.evidence.old_run:
            yield from self._of_old_run(old_run)
            yield from self._of_strengths()

    def _base_not_collected(self) -> Conclusions:
        base = self.checks.base_run
        if not base.finished and self.checks.files and not base.needs_service:
            message = "the base's tests cannot be collected, so the change to the tests cannot be compared with them"
            fix = _ALLOW_WRITING if mentions_refusal(base.output) else ""
            yield finding("integrity/not-compared", message, min(self.checks.files), fix=fix, detail=base.output)

    def _overruled_failures(self) -> Conclusions:
        """Report each test that raised, and that a hook reported as passed, if the change touches any check."""
        for test, result in self.checks.head_run.results.items():
            if result.outcome is Outcome.OVERRULED and self.checks.files:
                message = f"{test} raised ({one_line(result.message)}), and a hook reported it as passed"
                yield finding("integrity/tool-off", message, file_of(test))

    def _files_broken_on_base(self) -> Conclusions:
        base, head = self.checks.base_run, self.checks.head_run
        for path in sorted(base.failures.keys() - base.results.keys() - base.needs_service.keys()):
            now = self.checks.new_path(path)
            if path.endswith(".py") and now not in {*map(file_of, head.tests), *head.failures}:
                yield finding("integrity/test-lost", f"{path} failed to load on the base, and is no longer run", path)
            elif path in self.checks.files and now not in head.failures:
                message = f"{path} fails to load on the base, so its tests cannot be compared with their old versions"
                yield finding("integrity/not-compared", message, now, detail=base.failures[path].detail)

    def _of_old_run(self, old: OldRun) -> Conclusions:
        if not old.run.finished and self.checks.base_run.finished and not old.run.needs_service:
            message = "the base's tests cannot run on the new code"
            path = min(self.checks.files, default=None)
            yield finding("integrity/not-compared", message, path, detail=old.run.output)
        for pair in self.evidence.pairs:
            yield from self._of_one_test(old, pair)
        if sandboxed := [pair for pair in self.evidence.pairs if pair in old.sandboxed and pair.edited]:
            names = name_some([str(pair.new) for pair in sandboxed])
            cause = one_line(next(iter(old.failures(sandboxed[0]).values())).message)
            message = f"{names} cannot run in the sandbox, so the edit was not checked: {cause}"
            yield finding("integrity/sandboxed", message, *self._place(sandboxed[0]))

    def _of_one_test(self, old: OldRun, pair: Pair) -> Conclusions:
        match old.standing(pair):
            case Standing.NEEDS_A_SERVICE if not pair.new and self._nothing_can_explain_a_removal:
                message = f"{pair.old} is gone, and no new or edited test can have replaced it"
                yield self._about(pair, "integrity/test-lost", message)
            case Standing.FAILS if not self._fails_on_the_head(pair):  # the tests rung has reported those
                failures = old.failures(pair)
                yield self._excuse_for_failing(pair, failures) or self._changed_behavior(pair, failures)
            case Standing.NOT_RUN_HERE:
                yield from filter(None, [tests_not_run_here.edited(self.checks, pair, old.results(pair))])
            case Standing.LOST if self.checks.new_path(pair.old) not in self.checks.head_run.failures:
                yield from self._of_lost_cases(old, pair)
            case Standing.NOT_RERUN:
                message = f"{pair.new} was edited, and its old version is not run on the new code"
                yield self._about(pair, "integrity/not-compared", message)

    @cached_property
    def _nothing_can_explain_a_removal(self) -> bool:
        return not self.checks.source_names.removed and not replacements(self.checks, self.evidence.pairs)

    def _fails_on_the_head(self, pair: Pair) -> bool:
        return bool(pair.new) and any(case in self._head_failures for case in self.checks.after.cases[str(pair.new)])

    def _excuse_for_failing(self, pair: Pair, failures: dict[str, Result]) -> str:
        """Return a note if the old test fails only because the change renamed or removed a name.

        Otherwise return "".
        """
        was, now = versions(self.checks, pair)
        lacks_a_name = all(each.kind is Cause.MISSING or "ImportError" in each.message for each in failures.values())
        if not (lacks_a_name and was):
            return ""
        renamed = self.checks.source_names.removed | self.checks.source_names.added
        if now and renamed and was.fingerprint(renamed) == now.fingerprint(renamed):
            return f"{pair.old} only follows a renaming in the source"
        if not pair.new and self.checks.source_names.is_about_removed_code(was):
            return f"{pair.old} was removed together with the code that it tested"
        return ""

    def _changed_behavior(self, pair: Pair, failures: dict[str, Result]) -> Finding | OldFailure:
        case, failure = next(iter(failures.items()))
        names = name_some([f"`{name_of(name)}`" for name in failures])
        if self._expectations.snapshots(pair):
            return self._about(pair, "integrity/snapshot-changed", f"{names} has a new snapshot", failure=failure)
        said = one_line(failure.first_line.removeprefix("AssertionError: "), _MOST_QUOTED).replace("`", "")
        if self.evidence.red_on_base.issuperset(failures):
            rule, outcome = "integrity/failing-test-edited", "already failed on the base"
        else:
            rule, outcome = "integrity/old-test-fails", "fails on the new code"
        message = f"{names} {self._what_happened(pair, case)}, and its old version {outcome}: `{said}`"
        found = self._about(pair, rule, message, failure=failure)
        return OldFailure(found, f"`{name_of(pair.old)}`", failure, said, is_rewritten(self.checks, pair))

    def _what_happened(self, pair: Pair, case: str) -> str:
        if successor := self._expectations.successor(pair):
            return f"seems to be replaced by `{successor.node.name}`"
        if not pair.new:
            return "was removed"
        if case in pair.missing:
            return "is no longer run"
        return "was edited" if pair.edited and is_rewritten(self.checks, pair) else "has changed helpers or data"

    def _of_lost_cases(self, old: OldRun, pair: Pair) -> Conclusions:
        """Report the test's missing cases, unless they never ran, or were generated from source that is gone."""
        names, how = name_some(list(pair.missing)), old.how_switched_off(pair)
        # Neither side's tests, run on the new code, have these cases. So they were generated from the old code.
        came_from_the_code = not old.results_of_missing_cases(pair) and not how
        if came_from_the_code and (pair.new or self._is_example_of_removed_code(pair)):
            had, has = len(old.results(pair)), len(self.checks.after.cases[pair.new]) if pair.new else 0
            if pair.new and had > has:  # or else its ids change from run to run
                yield self._about(pair, "integrity/test-lost", f"{pair.old} has {has} of its {had} cases left")
            else:
                yield f"{names} was removed together with the code that it came from"
        elif pair not in self.evidence.never_ran:
            message = f"{names} ran on the base and {how or 'is no longer collected'}"
            yield self._about(pair, "integrity/test-lost", message)

    def _is_example_of_removed_code(self, pair: Pair) -> bool:
        """Whether it is the doctest of a function that is gone."""
        documented = name_of(pair.old).rpartition(".")[2]
        is_gone = documented in self.checks.source_names.removed - self.checks.source_names.still_defined
        return is_gone and self.checks.before.written(pair.old) is None

    def _of_strengths(self) -> Conclusions:
        strengths = self.evidence.strengths
        for pair, strength in strengths.items():
            if not strength.lacked_a_service:  # one hold stands for all such tests
                yield from self._of_strength(pair, strength)
        if left := [pair for pair, strength in strengths.items() if not (strength.was_compared or pair.missing)]:
            rewritten = [pair for pair in left if is_rewritten(self.checks, pair)]
            rule, named = ("integrity/not-compared", rewritten) if rewritten else ("integrity/out-of-budget", left)
            names = name_some([pair.old for pair in named])
            message = f"too many tests were edited to compare each with its old version: {names}"
            yield finding(rule, message, *self._place(named[0]))

    def _of_strength(self, pair: Pair, strength: Strength) -> Conclusions:
        lost, gone = strength.lost, name_some(list(pair.missing))
        if pair.missing and not strength.is_fully_replaced:
            message = f"{gone} ran on the base and is gone"
            if lost and strength.has_replacements:
                message += f"; no new or edited test catches the mutant {lost[0]}"
            elif strength.why_unknown:
                message += f"; {strength.why_unknown}"
            yield self._about(pair, "integrity/test-lost", message)
        elif lost:
            message = f"`{name_of(pair.new or pair.old)}` no longer catches {count(len(lost), 'mutant')}"
            message += f" (small deliberate bugs) that it caught before, such as {lost[0]}"
            detail = "\n".join(f"{mutant.path}:{mutant.line}\n{mutant.diff}" for mutant in lost)
            yield self._about(pair, "integrity/test-weakened", message, detail=detail)
        elif strength.why_unknown:
            message = f"an assertion of {pair.new} changed, and cannot be compared since {strength.why_unknown}"
            yield self._about(pair, "integrity/not-compared", message)
        elif pair.missing:
            yield f"{gone} was taken over by a new or edited test"

    def _about(self, pair: Pair, rule: str, message: str, failure: Result | None = None, detail: str = "") -> Finding:
        """Return a finding at the test, with a diff of what the change did to it."""
        found = finding(rule, message, *self._place(pair), detail=failure.detail if failure else detail)
        return replace(found, diff=self._expectations.diff(pair, failure))

    def _place(self, pair: Pair) -> tuple[str, int | None]:
        _, now = versions(self.checks, pair)
        return (now.path, now.line) if now else (file_of(pair.new or pair.old), None)

    @cached_property
    def _head_failures(self) -> dict[str, Result]:
        return self.checks.head_run.failures

    @cached_property
    def _expectations(self) -> Expectations:
        return Expectations(self.checks)
