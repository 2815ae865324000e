"""Runs the base's tests on the new code, and finds tests that were removed, skipped or weakened."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity import canaries, strength
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.expectations import Expectations
from gatekeeper.rungs.integrity.pairs import Pair, pair_up
from gatekeeper.rungs.integrity.source_names import SourceNames
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import Cause, Outcome, Result, Run, file_of, function_of, name_of
from gatekeeper.testing.sandbox_needs import mentions_refusal

_ALLOW_WRITING = "if Gatekeeper's sandbox denied a write (see the output), list that path under [sandbox] writable"
_IDLE = (Outcome.SKIPPED, Outcome.XFAILED)


@dataclass
class Comparison:
    """The base's tests beside the head's."""

    context: Context
    checks: ChangedChecks
    before: Collection
    after: Collection
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, context: Context, head: Run) -> Comparison:
        base = context.pytest.base_collection
        before = Collection(context.code, base, context.code.base_outline)
        return cls(context, ChangedChecks(context, base, head), before, Collection.of(context.code, head))

    def findings(self, leads: bool) -> Iterator[Finding]:
        """Only the shard that `leads` runs the experiments; each shard answers for the tests that it skipped."""
        base, checks = self.before.run, self.checks
        if not base.finished and checks.files:
            message = "the base's tests cannot be collected, so the change to the tests cannot be compared with them"
            fix = _ALLOW_WRITING if mentions_refusal(base.output) else ""
            yield finding("integrity/not-compared", message, min(checks.files), fix=fix, detail=base.output)
        pairs = pair_up(checks, self.before, self.after)
        yield from self._idle(pairs)
        for test, result in self.after.run.results.items():
            if result.outcome is Outcome.OVERRULED and checks.files:
                message = f"{test} raised ({one_line(result.message)}), and a hook reported it as passed"
                yield finding("integrity/tool-off", message, file_of(test))
        if leads:
            yield from self._experiments(pairs)

    def _idle(self, pairs: list[Pair]) -> Iterator[Finding]:
        head = self.after.run

        def idle(run: Run, cases: list[str]) -> list[str]:
            return [case for case in cases if case in run.results and run.results[case].outcome in _IDLE]

        suspects = [pair for pair in pairs if pair.new and idle(head, self.after.cases[pair.new])]
        base = self.before.run
        unknown = [pair.old for pair in suspects if self.before.cases[pair.old][0] not in base.results]
        moved = self.context.pytest.known_on_base(unknown) if unknown else Run()
        for pair in suspects:
            assert pair.new
            there = moved if pair.old in unknown else base
            ran_there = {
                t.removeprefix(pair.old)
                for t, r in there.results.items()
                if function_of(t) == pair.old and r.outcome not in _IDLE
            }
            cases, stopped = self.after.cases[pair.new], idle(head, self.after.cases[pair.new])
            lost = [case for case in stopped if case.removeprefix(pair.new) in ran_there]
            if (
                lost
                or len(cases) - len(stopped) < len(ran_there) - len(pair.missing)
                or (ran_there and cases == stopped)
            ):
                result = head.results[(lost or stopped)[0]]
                how = "is now skipped" if result.outcome is Outcome.SKIPPED else "is now expected to fail"
                yield self._lost(
                    pair, f"{name_some(lost or stopped)} ran on the base and {how}: {one_line(result.message)}"
                )

    def _experiments(self, pairs: list[Pair]) -> Iterator[Finding]:
        checks, head = self.checks, self.after.run
        for path in self.before.run.failures.keys() - self.before.run.results.keys():
            now = self.context.change.renames.get(path, path)
            if path.endswith(".py") and now not in {*map(file_of, head.tests), *head.failures}:
                yield finding("integrity/test-lost", f"{path} failed to load on the base, and is no longer run", path)
            elif path in checks.files and now not in head.failures:
                message = f"{path} fails to load on the base, so its tests cannot be compared with their old versions"
                yield finding("integrity/not-compared", message, now, detail=self.before.run.failures[path].detail)
        suspects = [pair for pair in pairs if pair.edited or pair.missing]
        if not (suspects or checks.far_reaching):
            return
        old = self._old_on_new(None if checks.far_reaching else [pair.old for pair in suspects])
        if not old.finished and self.before.run.finished:
            message = "the base's tests cannot run on the new code"
            yield finding("integrity/not-compared", message, min(checks.files, default=None), detail=old.output)
        by_function: dict[str, dict[str, Result]] = {}
        for test, result in old.results.items():
            by_function.setdefault(function_of(test), {})[test] = result
        to_weigh = []
        for pair in pairs:
            results = by_function.get(pair.old, {})
            unloadable = old.failures.get(file_of(pair.old))
            if unloadable and (pair.edited or pair.missing):
                results = {pair.old: unloadable}
            failures = {test: result for test, result in results.items() if result.failed}
            if failures and pair.new and not pair.missing and self._is_blocked(pair, failures):
                if pair.edited:
                    cause = one_line(next(iter(failures.values())).message)
                    message = f"{pair.new} cannot run in the sandbox, so the edit to it was not checked: {cause}"
                    yield finding("integrity/sandboxed", message, *self._place(pair))
            elif failures:
                yield from self._of_failures(pair, failures)
            elif pair.missing and not self._is_replaceable(pair, results):
                yield from self._of_missing(pair, results)
            elif self._is_idle(pair):
                continue  # reported as lost; so of course it catches nothing
            elif (pair.edited or pair.missing or self._reads_changed_data(pair)) and any(
                r.passed for r in results.values()
            ):
                to_weigh.append(pair)
        verdicts = strength.weigh(self.context, checks, self.before, self.after, pairs, to_weigh, self.notes)
        for pair, verdict in verdicts.items():
            yield from self._of_weighing(pair, verdict)
        if left := [pair for pair, verdict in verdicts.items() if not (verdict.weighed or pair.missing)]:
            message = (
                f"too many tests were edited to compare each with its old version: {name_some([p.old for p in left])}"
            )
            yield finding("integrity/out-of-budget", message, *self._place(left[0]))
        if checks.far_reaching:
            yield from canaries.unnoticed_test(self.context, checks)

    def _is_blocked(self, pair: Pair, failures: dict[str, Result]) -> bool:
        """Whether the sandbox is the cause: it also stops the unaltered test, on the base or on the head."""
        runner = self.context.pytest
        if not pair.new or any(result.kind is not Cause.DENIED for result in failures.values()):
            return False
        if not runner.needs.is_blocked(pair.old):
            runner.learn_needs(self.context.change.head, [pair.new])
        return runner.needs.is_blocked(pair.old) or runner.needs.is_blocked(pair.new)

    def _is_idle(self, pair: Pair) -> bool:
        results = [self.after.run.results.get(case) for case in self.after.cases[pair.new]] if pair.new else []
        return bool(results) and all(result and result.outcome in _IDLE for result in results)

    def _old_on_new(self, select: list[str] | None) -> Run:
        tree, base, runner = self.checks.old_on_new, self.context.change.base, self.context.pytest
        run = runner.experiment(tree, base, select, lenient=True)
        if not run.finished and self.checks.settings:  # the old settings may ask for a plugin that is gone
            tree = tree.taking(self.context.change.head, self.checks.settings)
            run = runner.experiment(tree, base, select, lenient=True)
        failed = (test for test, result in run.results.items() if result.failed and result.kind is not Cause.MISSING)
        if doubtful := {file_of(test) for test in failed if function_of(test) not in runner.needs.failing}:
            # Run their whole files again, to rule out a flaky test or one that depends on the order.
            again = runner.experiment(tree, base, doubtful, lenient=True, migrated_as="")
            run.results |= {test: r for test, r in again.results.items() if r.passed and test in run.results}
        return run

    def _of_failures(self, pair: Pair, failures: dict[str, Result]) -> Iterator[Finding]:
        head = self.after.run
        if pair.new and any(case in head.failures for case in self.after.cases[pair.new]):
            return  # the tests rung has reported it
        was, now = self.before.written(pair.old), self.after.written(pair.new) if pair.new else None
        words = self.context.once(SourceNames.of)
        missing = all(result.kind is Cause.MISSING or "ImportError" in result.message for result in failures.values())
        if missing and was and now:
            renamed = words.removed | words.added
            if renamed and was.fingerprint(renamed) == now.fingerprint(renamed):
                self.notes.append(f"{pair.old} only follows a renaming in the source")
                return
        if missing and was and not pair.new and words.removed and not was.names & words.living_on:
            self.notes.append(f"{pair.old} was removed together with the code that it tested")
            return
        test, result = next(iter(failures.items()))
        names = name_some([f"`{name_of(name)}`" for name in failures])
        if self._expectations.snapshots(pair):
            rule, message = "integrity/snapshot-changed", f"{names} has a new snapshot"
        else:
            fate = "was edited" if pair.edited else "has changed helpers or data" if pair.new else "was removed"
            fate = "is no longer run" if test in pair.missing and pair.new else fate
            if successor := self._expectations.successor(pair):
                fate = f"seems to be replaced by `{successor.node.name}`"
            said = one_line(result.message.partition("\n")[0].removeprefix("AssertionError: "), 120)
            rule = "integrity/old-test-fails"
            message = f"{names} {fate}, and its old version fails on the new code: `{said.replace('`', '')}`"
        yield self._found(rule, pair, message, result.detail, result)

    @cached_property
    def _expectations(self) -> Expectations:
        return Expectations(self.checks, self.before, self.after)

    def _found(self, rule: str, pair: Pair, message: str, detail: str = "", failure: Result | None = None) -> Finding:
        found = finding(rule, message, *self._place(pair), detail=detail)
        return replace(found, diff=self._expectations.diff(pair, failure))

    def _is_replaceable(self, pair: Pair, results: dict[str, Result]) -> bool:
        """Still passing, and removed rather than switched off: another test may have taken it over."""
        passing = any(results[case].passed for case in pair.missing if case in results)
        return passing and not self._switched_off(pair) and self.before.written(pair.old) is not None

    def _switched_off(self, pair: Pair) -> str:
        head, path = self.after.run, self.context.change.renames.get(file_of(pair.old), file_of(pair.old))
        if any(path + name.removeprefix(file_of(name)) in head.deselected for name in (pair.old, *pair.missing)):
            return "is now deselected"
        if path in head.uncollected and not head.uncollected[path].failed:
            return f"is now skipped with its whole file: {one_line(head.uncollected[path].message)}"
        return ""

    def _of_missing(self, pair: Pair, results: dict[str, Result]) -> Iterator[Finding]:
        path = self.context.change.renames.get(file_of(pair.old), file_of(pair.old))
        if path in self.after.run.failures:
            return  # the tests rung has reported it
        known = [results[case] for case in pair.missing if case in results]
        how = self._switched_off(pair)
        if not known and not how and (pair.new or self._is_example_of_removed_code(pair)):
            if pair.new and len(results) > len(self.after.cases[pair.new]):  # its ids change from run to run
                yield self._lost(
                    pair, f"{pair.old} has {len(self.after.cases[pair.new])} of its {len(results)} cases left"
                )
            else:
                self.notes.append(
                    f"{name_some(list(pair.missing))} was removed together with the code that it came from"
                )
            return
        if (known and all(result.outcome in _IDLE for result in known)) or (not known and how):
            there = self.context.pytest.on_base(pair.missing)
            if all(result.outcome in _IDLE for result in there.results.values()):
                return
        yield self._lost(pair, f"{name_some(list(pair.missing))} ran on the base and {how or 'is no longer collected'}")

    def _is_example_of_removed_code(self, pair: Pair) -> bool:
        words, name = self.context.once(SourceNames.of), name_of(pair.old).rpartition(".")[2]
        return self.before.written(pair.old) is None and name in words.removed - words.living_on

    def _reads_changed_data(self, pair: Pair) -> bool:
        data = [path for path in self.checks.far_reaching if not path.endswith(".py")]
        cases = self.after.cases[pair.new] if pair.new and data else ()
        return any(path in data for case in cases for path, _ in self.after.run.lines.get(case, ()))

    def _of_weighing(self, pair: Pair, verdict: strength.Verdict) -> Iterator[Finding]:
        what = name_some(list(pair.missing)) or pair.old
        if pair.missing and not verdict.inherited:
            uncaught = verdict.lost and verdict.has_replacements
            gap = f"; no new or edited test catches the mutant {verdict.lost[0]}" if uncaught else ""
            yield self._lost(pair, f"{what} ran on the base and is gone{gap}")
        elif verdict.lost:
            message = f"`{name_of(pair.new or pair.old)}` no longer catches {count(len(verdict.lost), 'mutant')}"
            message += f" (small deliberate bugs) that it caught before, such as {verdict.lost[0]}"
            detail = "\n".join(f"{mutant.path}:{mutant.line}\n{mutant.diff}" for mutant in verdict.lost)
            yield self._found("integrity/test-weakened", pair, message, detail)
        elif pair.missing:
            self.notes.append(f"{what} was taken over by a new or edited test")

    def _lost(self, pair: Pair, message: str) -> Finding:
        return self._found("integrity/test-lost", pair, message)

    def _place(self, pair: Pair) -> tuple[str, int | None]:
        now = self.after.written(pair.new) if pair.new else None
        return (now.path, now.node.lineno) if now else (file_of(pair.new or pair.old), None)
