"""Tells a verifier's own answer from one that the sandbox caused.

A control is a verifier's answer, in the sandbox, to something that it should accept.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.question import Answers, Question
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.trial.access import Access


@dataclass(eq=False)
class SandboxEffects:
    """What is known so far of each verifier, by its name."""

    online: set[str] = field(default_factory=set)  # were refused a connection when they ran offline
    controls: dict[str, Answer | None] = field(default_factory=dict)  # None if there is none, or none is needed

    def access_for(self, verifier: Verifier) -> Access:
        """For its experiments."""
        return Access.ONLINE if verifier.name in self.online else Access.OFFLINE

    def refused_while_offline(self, answers: Answers) -> set[str]:
        refused = {question.verifier.name for question, answer in _experiments(answers).items() if answer.refused}
        return refused - self.online

    def put_online(self, names: set[str]) -> None:
        """Their controls were run offline, so those are forgotten."""
        self.online |= names
        self.controls = {name: answer for name, answer in self.controls.items() if name not in names}

    def note_controls(self, answers: Answers) -> None:
        """Take from these answers what makes a control run needless."""
        experiments = _experiments(answers)
        failed_good_cases = {
            question.verifier.name: answer
            for question, answer in experiments.items()
            if question.should_pass and not answer.accepted
        }
        accept_something = {question.verifier.name for question, answer in experiments.items() if answer.accepted}
        for verifier in self.lacking_a_control(answers):
            if verifier.name in failed_good_cases:
                self.controls[verifier.name] = failed_good_cases[verifier.name]
            elif verifier.name in accept_something - self.online:  # so it works in the sandbox
                self.controls[verifier.name] = None

    def lacking_a_control(self, answers: Answers) -> list[Verifier]:
        """The verifiers that did not accept one of these experiments, and have no control yet. One for each name."""
        found: dict[str, Verifier] = {}
        for question, answer in _experiments(answers).items():
            if not answer.accepted and question.verifier.name not in self.controls:
                found.setdefault(question.verifier.name, question.verifier)
        return list(found.values())

    def may_have_caused(self, question: Question, answer: Answer) -> bool:
        """Whether the answer may be the sandbox's doing, and so means nothing."""
        control = self.controls.get(question.verifier.name)
        if not answer.refused:
            return question.is_experiment and not answer.accepted and _is_denied_a_write(control)
        if answer.accepted:  # it may let a bad case through because it cannot look
            return question.is_experiment and not question.should_pass
        works_without_them = control is not None and control.accepted and answer.refused <= control.refused
        return not (answer.rejected and works_without_them)


def _experiments(answers: Answers) -> Answers:
    return {question: answer for question, answer in answers.items() if question.is_experiment}


def _is_denied_a_write(control: Answer | None) -> bool:
    return control is not None and not control.accepted and control.was_denied and not control.refused
