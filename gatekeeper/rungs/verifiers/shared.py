"""What the rungs, the audit and the commands share about a project's verifiers. Each part is built once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core.settings import Config
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers import pending_tests
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.proving import Prover
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.results import function_of


@dataclass(frozen=True, eq=False)
class SharedVerifiers:
    sides: Sides
    runner: Runner
    prover: Prover

    @classmethod
    def of(
        cls, executor: Executor, config: Config, layout_of: Callable[[Tree], Layout], required_names: tuple[str, ...]
    ) -> SharedVerifiers:
        change, runner = executor.workspace.change, Runner(executor)
        return cls(Sides(change, config.verifiers, layout_of, required_names), runner, Prover(runner, change, config))

    @cached_property
    def pending_tests(self) -> frozenset[str]:
        """The test functions that may fail, because a pending verifier waits for them."""
        return pending_tests.find(self.runner, self.sides)

    def verifier_that_proves(self, test_id: str) -> str | None:
        """Return the name of a proven verifier with a bad case on which this test fails, or None."""
        for verifier in self.sides.head.values():
            if verifier.whole_tree and not verifier.pending and dependencies_of(verifier).runs_tests:
                proof = self.prover.proof_of(verifier)
                if test_id in tests_proven_by(proof):
                    return verifier.name
        return None


def tests_proven_by(proof: Proof) -> set[str]:
    """The tests whose own assertion fails on a bad case of a proven verifier, with and without their parameters."""
    if proof.failures:
        return set()
    layout = proof.verifier.layout
    proven: set[str] = set()
    for result in proof.rejections:
        altered = result.case.altered if result.case else ()
        edits_the_tests = any(path.endswith(".py") and layout.is_test(path) for path in altered)
        if not edits_the_tests:  # which would show nothing about them
            failed = result.answer.tests.failed_assertion
            proven.update(failed, map(function_of, failed))
    return proven
