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
        """Return the access with which the verifier's experiments run."""
        return Access.ONLINE if verifier.name in self.online else Access.OFFLINE

    def refused_while_offline(self, answers: Answers) -> set[str]:
        refused = {question.verifier.name for question, answer in _experiments(answers).items() if answer.refused}
        return refused - self.online

    def put_online(self, names: set[str]) -> None:
        """Let these verifiers use the network from now on. Their controls were run offline, so they are forgotten."""
        self.online |= names
        self.controls = {name: answer for name, answer in self.controls.items() if name not in names}

    def note_controls(self, answers: Answers) -> None:
        """Spare a control run where these answers already show whether the verifier works in the sandbox."""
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
        """Whether the answer may be the sandbox's doing, and so means nothing.

        - No connection was refused: only if an experiment was not accepted, and the control was denied a write.
        - One was refused, and it accepted: only for an experiment that it was not expected to accept.
        - One was refused, and it did not accept: yes, unless it rejected and its control passed without those
          addresses.
        """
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
