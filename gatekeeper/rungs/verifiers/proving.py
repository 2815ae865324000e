"""The bad-case rule: a verifier counts once it has rejected its bad cases and accepted its good ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gatekeeper.core.settings import Config
from gatekeeper.repo.change import Change
from gatekeeper.rungs.verifiers import (
    case_plan,
    case_results,
    memorisation,
    pending,
    rejection_coverage,
    setup_errors,
    targets,
)
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.case_plan import Expectation
from gatekeeper.rungs.verifiers.proof import CaseResult, Proof
from gatekeeper.rungs.verifiers.question import Answers, Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier


@dataclass(frozen=True, eq=False)
class Prover:
    """Tries each verifier on its cases, once, and keeps the proof."""

    runner: Runner
    change: Change
    config: Config
    _proofs: dict[Verifier, Proof] = field(default_factory=dict)

    def proof_of(self, verifier: Verifier) -> Proof:
        return self.proofs_of([verifier])[0]

    def proofs_of(self, verifiers: Iterable[Verifier]) -> list[Proof]:
        """Return a proof for each verifier, in order. The cases of those not yet tried run side by side."""
        wanted = list(verifiers)
        plans = {verifier: case_plan.questions_for(verifier) for verifier in wanted if verifier not in self._proofs}
        answers = self._ask([question for plan in plans.values() for question in plan])
        new = {verifier: self._proof(verifier, plan, answers) for verifier, plan in plans.items()}
        right_on_head = [
            proof for proof in new.values() if proof.verifier.tree is self.change.head and proof.every_answer_is_right
        ]
        for verifier, warning in memorisation.find(self.runner, right_on_head):
            new[verifier] = replace(new[verifier], warnings=(*new[verifier].warnings, warning))
        self._proofs.update(new)
        return [self._proofs[verifier] for verifier in wanted]

    def _ask(self, questions: list[Question]) -> Answers:
        answers = dict(self.runner.ask(questions))
        for question in questions:
            if question.traced and answers[question].outcome is Decision.CRASHED:  # perhaps only slowed by the tracing
                answers[question] = self.runner.ask_one(replace(question, traced=False))
        return answers

    def _proof(self, verifier: Verifier, plan: Mapping[Question, Expectation], answers: Answers) -> Proof:
        results = results_of_cases(verifier, plan, answers)
        if verifier.pending and verifier.runnable:
            results.append(pending.result_on_project(self.runner, verifier))
        working_tree = self.change.root if self.change.in_working_tree else None
        errors = (*setup_errors.find(verifier, working_tree), *targets.unmatched(verifier))
        proof = Proof(verifier, self.config, tuple(results), errors)
        if verifier.pending or not (results and proof.every_answer_is_right):
            return proof
        traced = [answers[question] for question in plan if question.traced]
        return replace(proof, warnings=tuple(rejection_coverage.unreached(verifier, traced)))


def results_of_cases(verifier: Verifier, plan: Mapping[Question, Expectation], answers: Answers) -> list[CaseResult]:
    """Group the answers by case, and return one result for each case. The good cases come first."""
    by_case: dict[Expectation, dict[Question, Answer]] = {}
    for question, expected in plan.items():
        by_case.setdefault(expected, {})[question] = answers[question]
    results = (case_results.decide(verifier, expected, its_answers) for expected, its_answers in by_case.items())
    return sorted(results, key=lambda result: (not result.good, result.label))
