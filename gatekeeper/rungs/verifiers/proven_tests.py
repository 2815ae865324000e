"""A verifier can prove a test that the proof rung could not make fail."""

from __future__ import annotations

from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.proving import prove
from gatekeeper.rungs.verifiers.verifier import at_head


def verifier_that_proves(context: Context, test_id: str) -> str | None:
    """The name of a proven verifier with a bad case that makes this test's own assertion fail.

    An id without parameters stands for any of its parameters. A case that edits the tests shows nothing of them.
    """
    for verifier in context.once(at_head).values():
        if verifier.pending or not (verifier.whole_tree and dependencies_of(verifier).runs_tests):
            continue
        [proof] = prove(context, [verifier])
        for result in () if proof.failures(context) else proof.rejections:
            altered = result.case.altered if result.case else ()
            failed = {name for test in result.answer.tests.failed_assertion for name in (test, test.partition("[")[0])}
            if test_id in failed and not any(path.endswith(".py") and context.layout.is_test(path) for path in altered):
                return verifier.name
    return None
