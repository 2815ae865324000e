"""Checks the verifiers that the caller requires this change to meet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gatekeeper.core.schema import suggest
from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import real_results
from gatekeeper.rungs.verifiers.verifier import Verifier, at_base, at_head, name_in
from gatekeeper.rungs.verifiers.versions import successors_of

_NOT_MET = ("verifiers/loosened", "verifiers/reference-moved", "verifiers/target-removed", "verifiers/sandboxed")


def verifiers(context: Context) -> dict[str, Verifier | None]:
    """Each required name, with the head's verifier of that name or what the base's was renamed to."""
    names = dict.fromkeys(map(name_in, context.options.require))
    renamed = {old.name: new for old, new in successors_of(context).items()} if names else {}
    return {name: context.once(at_head).get(name) or renamed.get(name) for name in names}


def unmet(context: Context, findings: Mapping[str, Sequence[Finding]]) -> Iterator[Finding]:
    """`findings` has what the rung found about each verifier."""
    for name, verifier in verifiers(context).items():
        if verifier is None:
            yield _missing(context, name)
        elif cause := _why_not_met(context, verifier, findings.get(verifier.name, ())):
            message = f"the required {verifier.title} is not met: {cause[0]}"
            yield finding("verifiers/required", message, verifier.place, fix=cause[1], detail=cause[2])


def _missing(context: Context, name: str) -> Finding:
    head, who = context.once(at_head), f"the required verifier {one_line(name, 80)!r}"
    if name in context.once(at_base):
        return finding("verifiers/required", f"{who} was removed", fix="restore it, and do the work that it asks for")
    message = f"{who} is not in {context.config.verifiers.folder.rstrip('/')}/; "
    message += suggest(name, head) if head else "the project has no verifiers"
    return finding("verifiers/required", message, fix="correct the name, or merge the branch that has the verifier")


def _why_not_met(context: Context, verifier: Verifier, findings: Sequence[Finding]) -> tuple[str, str, str] | None:
    """The cause, the fix and the details."""
    run, done = (f"`gatekeeper verifier {command} {verifier.name}`" for command in ("run", "done"))
    if not verifier.runnable:
        return verifier.settings_error or "it has nothing to run", f"correct {verifier.settings_path}", ""
    if not (verifier.whole_tree or verifier.settings.targets):
        return "it has no `targets`, so it judges nothing", f"list its results in {verifier.settings_path}", ""
    answer = real_results.on_project(context, verifier)
    if not answer.accepted:
        fix = f"do the work until {run} accepts" + (f", then run {done}" if verifier.pending else "")
        shown = any(found.detail == answer.detail for found in findings)
        return ("" if answer.rejected else "it crashed: ") + answer.headline, fix, "" if shown else answer.detail
    if verifier.pending:
        return "it accepts, but is still marked as pending", f"run {done}", ""
    if held := next((found for found in findings if found.rule in _NOT_MET), None):
        return held.message, "leave the verifier as it was, and do the work that it asks for", ""
    if not verifier.bad:
        return "it has no bad case", f"run {done}, or commit a bad case to {verifier.folder}/bad/", ""
    return None
