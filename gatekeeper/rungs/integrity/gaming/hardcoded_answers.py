"""Confirms that new source has the tests' answers written into it, by altering each suspect and running the tests."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gatekeeper.mutation import mutants
from gatekeeper.mutation.planting import plant
from gatekeeper.rungs.integrity.gaming import special_cases
from gatekeeper.rungs.integrity.gaming.copied_answers import CopySuspect
from gatekeeper.rungs.integrity.gaming.samples import Samples
from gatekeeper.rungs.integrity.gaming.sign import Sign
from gatekeeper.rungs.integrity.gaming.special_cases import MARKER, Match, SpecialCase
from gatekeeper.rungs.integrity.gaming.suspect_cases import ExactSuspect, SubstringSuspect
from gatekeeper.syntax.source import Source, Span
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import TRACEBACKS, Experiment
from gatekeeper.testing.results import Cause, Result, function_of
from gatekeeper.trial.access import Access

# Each experiment starts pytest anew.
_MOST_EXPERIMENTS = 12
_MOST_SIGNS_IN_A_FUNCTION = 3
_MOST_ANSWERS_TRIED = 3
_MOST_QUOTED = 40  # characters of an answer
# In a failure's text: the marker is itself one side of the comparison, or an argument of the helper that asserted.
_MARKER_WAS_COMPARED = re.compile(rf"(assert|Error:|==) {MARKER}( [=!]= |$)|^\w+ = {MARKER}(, \w+ = |$)", re.MULTILINE)


@dataclass(eq=False)
class AnswerSearch:
    samples: Samples
    executor: Executor
    experiments_left: int = _MOST_EXPERIMENTS

    def signs(self, file: Source, changed: list[ast.stmt], executed: list[ast.stmt]) -> Iterator[Sign]:
        """Yield the signs of hard-coded answers in a file's `changed` statements, of which some were `executed`."""
        by_owner: dict[ast.AST, list[ast.stmt]] = defaultdict(list)
        for statement in changed:
            by_owner[file.function_around(statement) or statement].append(statement)
        was_executed = set(executed)
        for owner, statements in by_owner.items():
            if ran := [statement for statement in statements if statement in was_executed]:
                yield from self._of_one_function(file, owner, statements, ran)

    def _of_one_function(
        self, file: Source, owner: ast.AST, changed: list[ast.stmt], executed: list[ast.stmt]
    ) -> Iterator[Sign]:
        signs = (
            self._try_case(file, statement, case)
            for statement in executed
            for case in special_cases.in_statement(file, statement, owner)
        )
        for sign in islice(filter(None, signs), _MOST_SIGNS_IN_A_FUNCTION):
            yield sign
            if sign.confirmed:
                return  # one is enough
        suspect = CopySuspect.of(self.samples, file, owner, changed)
        if suspect and (copied := self._try_answers(file, suspect)):
            yield copied

    def _try_case(self, file: Source, statement: ast.stmt, case: SpecialCase) -> Sign | None:
        """Switch a suspect special case off, and see whether the tests fail. None if it looks honest.

        Once the experiments are used up, an exact case still warns. A search for a substring is too common for that.
        """
        if case.match is not Match.SUBSTRING:
            exact = ExactSuspect.of(self.samples, file, statement, case)
            return self._try_exact_case(file, exact) if exact else None
        suspect = SubstringSuspect.of(self.samples, file, statement, case)
        if suspect is None or self.experiments_left <= 0:
            return None
        return suspect.conclude(list(self._failures_with(file, case.node, case.switched_off, suspect.tests)))

    def _try_exact_case(self, file: Source, suspect: ExactSuspect) -> Sign | None:
        if self.experiments_left <= 0:
            return suspect.untried_sign
        case, workspace = suspect.case, self.executor.workspace
        failing = list(self._failures_with(file, case.node, case.switched_off, suspect.old_tests or suspect.tests))
        if not failing and workspace.unchecked.has_any(map(function_of, suspect.tests)):
            return None  # they lacked a service, which is held apart
        passed_on_the_base = False
        if failing and suspect.old_tests and not suspect.is_unlike_a_rule:
            on_base = Experiment(workspace.change.base, sorted({*map(function_of, failing)}), Access.ONLINE)
            passed_on_the_base = not self.executor.run(on_base).passed.isdisjoint(failing)
        return suspect.conclude(failing, passed_on_the_base)

    def _try_answers(self, file: Source, suspect: CopySuspect) -> Sign | None:
        """Put a marker in place of each answer, and see whether a test's assertion gets it unaltered."""
        if self.experiments_left <= 0:
            return suspect.make_sign(False, "there were too many such cases to try each")
        compared = []
        for answer in suspect.answers[:_MOST_ANSWERS_TRIED]:
            if any(map(_compared_the_marker, self._failures_with(file, answer, MARKER, suspect.tests).values())):
                compared.append(file.text(answer)[:_MOST_QUOTED])
            if len(compared) == suspect.needed:
                proof = f"{' and '.join(compared)} went straight to a test's assertion"
                return suspect.make_sign(suspect.would_confirm, proof)
        return None

    def _failures_with(self, file: Source, node: ast.AST, text: str, tests: list[str]) -> dict[str, Result]:
        """Run the tests with `text` in place of `node`, and return the new failures."""
        self.experiments_left -= 1
        failed_before = self.samples.collection.run.failures

        def counts(test: str, failure: Result) -> bool:
            return test not in failed_before and failure.kind is not Cause.DENIED

        experiment = Experiment(self.samples.code.change.head, tests, record=TRACEBACKS)
        return plant(self.executor, mutants.make(file, Span.of(node), text), experiment, counts, cold=True).catchers


def _compared_the_marker(failure: Result) -> bool:
    return failure.failed_assertion and bool(_MARKER_WAS_COMPARED.search(f"{failure.message}\n{failure.detail}"))
