"""Has a model write a check, has it write the cases in a clean context, and proves the one with the other."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from gatekeeper.core.text import clip, count
from gatekeeper.drafting import folder
from gatekeeper.drafting.folder import Rule
from gatekeeper.drafting.requests import WRITE_THE_CASES, WRITE_THE_CHECK, Cases, Check
from gatekeeper.drafting.shown import ShownProject
from gatekeeper.report import Finding
from gatekeeper.rungs.judge.prompt import Form, fenced
from gatekeeper.rungs.verifiers import new_reasons
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.shared import SharedVerifiers
from gatekeeper.rungs.verifiers.verifier import Verifier

T = TypeVar("T", Check, Cases)
_MOST_CHECKS = 3  # the first, and two corrections
_LEAST_CASES = 2  # of each kind
_LONGEST_ASKED_FILE = 12_000  # characters
_LONGEST_OUTPUT = 1500


@dataclass(frozen=True)
class Refused:
    why: str


@dataclass(frozen=True)
class GivenUp:
    why: str
    faults: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Proven:
    files: dict[str, str]  # by their paths in the verifier's folder
    proof: Proof
    old_violations: list[str]


@dataclass(frozen=True)
class Drafter:
    rule: Rule
    project: ShownProject
    verifiers: SharedVerifiers
    ask: Callable[[Form[Check] | Form[Cases], str], Check | Cases]
    say: Callable[[str], None]  # of progress

    def draft(self) -> Proven | Refused | GivenUp:
        about = self.project.about(self.rule.sentence)
        self.say("Asking for the check.")
        check, seen = self._ask_with_files(WRITE_THE_CHECK, about)
        if not _has_a_program(check):
            return Refused(check.why_not) if check.why_not.strip() else GivenUp("the model wrote no check")
        self.say("Asking for its cases, without showing the check.")
        cases = folder.of_cases(self._ask_with_files(WRITE_THE_CASES, about)[0], self.project.layout)
        if any(sum(path.startswith(kind) for path in cases) < _LEAST_CASES for kind in ("bad/", "good/")):
            return GivenUp("the model wrote too few cases that fit the project")
        return self._prove(check, cases, seen)

    def _ask_with_files(self, form: Form[T], question: str) -> tuple[T, str]:
        """Return the answer, and the question with the files that the model asked for."""
        answer = self._answer(form, question)
        if answer.read and not _is_complete(answer):
            files = self.project.files(answer.read, _LONGEST_ASKED_FILE)
            question += f"\n\n{files}\n\nThose are the files that you asked for and may see. Answer now."
            answer = self._answer(form, question)
        return answer, question

    def _answer(self, form: Form[T], question: str) -> T:
        answer = self.ask(form, question)
        assert isinstance(answer, form.answer)
        return answer

    def _prove(self, check: Check, cases: dict[str, str], seen: str) -> Proven | GivenUp:
        """The cases stay as they are. Only the check is written anew."""
        for attempt in range(1, _MOST_CHECKS + 1):
            self.say(f"Running {count(len(cases), 'case')} in the sandbox.")
            verifier = self._verifier(folder.of_check(self.rule, check, new_only=True) | cases)
            proof = self.verifiers.prover.proof_of(verifier)
            if _is_proven(proof):
                return self._proven(check, cases, proof)
            if attempt == _MOST_CHECKS:
                break
            self.say(f"Sending {count(len(_faults(proof)), 'mismatch', 'mismatches')} back to the check's author.")
            check = self._answer(WRITE_THE_CHECK, "\n\n".join([seen, *_mismatches(check, proof)]))
            if not _has_a_program(check):
                return GivenUp(f"the check's author gave up: {check.why_not}", _faults(proof))
        return GivenUp(f"the check was still wrong after {_MOST_CHECKS} tries", _faults(proof))

    def _verifier(self, files: dict[str, str]) -> Verifier:
        """It is in a tree of its own, and not on the user's disk. So it runs only in the sandbox."""
        tree = self.project.layout.tree.overlay(
            {f"{self.rule.folder}/{path}": text.encode() for path, text in files.items()}
        )
        return self.verifiers.sides.verifiers_in(tree)[self.rule.name]

    def _proven(self, check: Check, cases: dict[str, str], proof: Proof) -> Proven:
        today = self.verifiers.runner.ask_one(Question(proof.verifier, counts_old_reasons=True))
        old = new_reasons.reasons_in(today.reason) if today.rejected else []
        return Proven(folder.of_check(self.rule, check, new_only=bool(old)) | cases, proof, old)


def _has_a_program(check: Check) -> bool:
    return bool(check.script.strip() or check.command.strip())


def _is_complete(answer: Check | Cases) -> bool:
    return _has_a_program(answer) if isinstance(answer, Check) else bool(answer.bad)


def _faults(proof: Proof) -> tuple[Finding, ...]:
    """Whatever the project's severities say. Violations in the working tree that are not committed yet are no fault."""
    of_cases = (result.finding for result in proof.results if result.case or not result.answer.rejected)
    memorised = (found for found in proof.warnings if found.rule == "verifiers/memorised-case")
    return (*proof.setup_errors, *filter(None, of_cases), *memorised)


def _is_proven(proof: Proof) -> bool:
    return bool(proof.rejections) and not _faults(proof)


def _mismatches(check: Check, proof: Proof) -> Iterator[str]:
    yield f"# Your last answer\n\n{json.dumps({'script': check.script, 'command': check.command})}"
    yield (
        "# What went wrong\n\nSomeone else wrote cases from the same sentence. You cannot change them. Mend the kind "
        "of mistake, and not only these cases. If a case misreads the sentence, say so in `why_not` and write no check."
    )
    results = {result.finding: result for result in proof.results}
    for fault in _faults(proof):
        result = results.get(fault)
        case = result.case.excerpt if result and result.case else ""
        yield fenced("mismatch", fault.message, case, clip(fault.detail, _LONGEST_OUTPUT))
