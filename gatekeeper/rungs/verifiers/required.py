"""Checks the verifiers that the caller requires this change to meet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gatekeeper.core.schema import suggest
from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.rungs.verifiers.verifier import Verifier

# With one of these findings, a verifier's yes does not show that the work was done.
_NOT_MET = ("verifiers/loosened", "verifiers/reference-moved", "verifiers/target-removed", "verifiers/sandboxed")


def check(runner: Runner, sides: Sides, findings: Mapping[str, Sequence[Finding]]) -> Iterator[Finding]:
    """Yield a finding for each required verifier that is missing or not met.

    `findings` has what the rung found about each verifier, by its name.
    """
    for name, verifier in sides.required.items():
        if verifier is None:
            yield _missing(sides, name)
            continue
        on_project = runner.on_project(verifier)
        if found := why_not_met(verifier, on_project, findings.get(verifier.name, ())):
            yield found


def _missing(sides: Sides, name: str) -> Finding:
    who = f"the required verifier {one_line(name, 80)!r}"
    if name in sides.base:
        return finding("verifiers/required", f"{who} was removed", fix="restore it, and do the work that it asks for")
    hint = suggest(name, sides.head) if sides.head else "the project has no verifiers"
    fix = "correct the name, or merge the branch that has the verifier"
    return finding("verifiers/required", f"{who} is not in {sides.folder}/; {hint}", fix=fix)


def why_not_met(verifier: Verifier, on_project: Answer, findings: Sequence[Finding]) -> Finding | None:
    """Return a finding with the first reason why the verifier is not met, or None if it is met.

    `findings` are the rung's other findings about this verifier.
    """
    run = f"`gatekeeper verifier run {verifier.name}`"
    done = f"`gatekeeper verifier done {verifier.name}`"

    def not_met(cause: str, fix: str, detail: str = "") -> Finding:
        message = f"the required {verifier.title} is not met: {cause}"
        return finding("verifiers/required", message, verifier.place, fix=fix, detail=detail)

    if not verifier.runnable:
        return not_met(verifier.settings_error or "it has nothing to run", f"correct {verifier.settings_path}")
    if not verifier.judges_the_project:
        return not_met("it has no `targets`, so it judges nothing", f"list its results in {verifier.settings_path}")
    if not on_project.accepted:
        cause = on_project.headline if on_project.rejected else f"it crashed: {on_project.headline}"
        fix = f"do the work until {run} accepts" + (f", then run {done}" if verifier.pending else "")
        is_shown_already = any(found.detail == on_project.detail for found in findings)
        return not_met(cause, fix, "" if is_shown_already else on_project.detail)
    if verifier.pending:
        return not_met("it accepts, but is still marked as pending", f"run {done}")
    if held := next((found for found in findings if found.rule in _NOT_MET), None):
        return not_met(held.message, "leave the verifier as it was, and do the work that it asks for")
    if not verifier.bad:
        return not_met("it has no bad case", f"run {done}, or commit a bad case to {verifier.folder}/bad/")
    return None
