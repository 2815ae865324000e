"""A change that only rewords or renames an old verifier, or adds cases to it, is not blamed for its old faults."""

from __future__ import annotations

from gatekeeper.report import Finding, Severity
from gatekeeper.rules import finding
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.verifiers import pending, rejections
from gatekeeper.rungs.verifiers.answer import Decision
from gatekeeper.rungs.verifiers.dependencies import fingerprint, with_verifier
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.proving import Prover
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier


def findings_of(prover: Prover, proof: Proof, old: Verifier) -> list[Finding]:
    """Return the proof's findings, with a milder one in place of each that is not the change's doing.

    If the verifier works as `old` does, the answer about the project is judged as for an untouched verifier, and a
    failure that `old` has too becomes the warning `old-fault`.
    """
    new = proof.verifier
    stale = _stale_patches(prover.runner, proof, old)
    findings = [stale.get(found, found) for found in proof.findings if not _names_a_removed_case(found, new, old)]
    if old.settings_error or not proof.failures or fingerprint(old) != fingerprint(new):
        return findings
    old_proof, on_project = prover.proof_of(old), proof.on_project
    kept = []
    for found in findings:
        if found.rule == service_hold.RULE:
            kept.append(found)
        elif on_project and found == on_project.finding and not new.pending:
            kept += rejections.check_repository(prover.runner, new, on_project.answer, old)
        elif on_project and found == on_project.finding and found.rule != "verifiers/not-deterministic":
            kept += pending.check_unaltered(prover.runner, new, old)
        else:
            kept.append(pending.as_old_fault(found) if is_inherited(found, new, old_proof) else found)
    return kept


def _names_a_removed_case(found: Finding, new: Verifier, old: Verifier) -> bool:
    """Whether the finding says that `expect` names a case which the change removed. The removal is reported itself."""
    removed = {case.name for case in old.bad} - {case.name for case in new.bad}
    return found.rule == "verifiers/unknown-case" and any(f"names {name!r}" in found.message for name in removed)


def _stale_patches(runner: Runner, proof: Proof, old: Verifier) -> dict[Finding, Finding]:
    """Map the finding for each old patch that no longer applies to a warning, if it is rejected on the old code."""
    new, warnings = proof.verifier, {}
    for result in proof.results:
        case, found = result.case, result.finding
        if case and found and result.answer.outcome is Decision.UNUSABLE and case.is_among(old.bad):
            on_old_code = runner.ask_one(Question(new, case, tree=with_verifier(new, old.layout.code)))
            if on_old_code.rejected or on_old_code.needs_service:
                warnings[found] = finding("verifiers/stale-patch", found.message, found.path)
    return warnings


def is_inherited(found: Finding, new: Verifier, old_proof: Proof) -> bool:
    """Whether the old version fails the same rule, and on a case with the same content if it is about one."""
    old_faults = [_fault(old_proof.verifier, old_finding) for old_finding in old_proof.findings]
    return found.severity is Severity.FAIL and _fault(new, found) in old_faults


def _fault(verifier: Verifier, found: Finding) -> object:
    return found.rule, [case.files for case in verifier.all_cases if case.path == found.path]
