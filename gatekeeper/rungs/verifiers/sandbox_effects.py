"""Tells a verifier's own answer from one that the sandbox caused."""

from __future__ import annotations

from dataclasses import dataclass, field

from gatekeeper.rungs.verifiers.answer import Answer


@dataclass(eq=False)
class SandboxEffects:
    """What is known so far of each verifier, by its name."""

    online: set[str] = field(default_factory=set)  # were refused a connection when they ran offline
    controls: dict[str, Answer | None] = field(default_factory=dict)  # in the sandbox, to what each should accept

    def explain(self, name: str, answer: Answer, should_pass: bool, is_experiment: bool) -> bool:
        """Whether the answer may be the sandbox's doing, and so means nothing."""
        control = self.controls.get(name)
        if not answer.refused:
            cannot_write = control and not control.accepted and not control.refused and control.was_denied
            return bool(is_experiment and cannot_write and not answer.accepted)
        if answer.accepted:
            return not should_pass  # it may let a bad case through because it cannot look
        does_without = control and control.accepted and answer.refused <= control.refused
        return not (answer.rejected and does_without)
