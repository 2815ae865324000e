"""Checks a change against the project's verifiers, and collects the findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from gatekeeper.core.text import count, name_some
from gatekeeper.errors import UsageError
from gatekeeper.repo import globs
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules import finding
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import (
    branch_commits,
    earlier_commits,
    loosening,
    met_by_editing,
    pending,
    real_results,
    required,
    scripts,
    targets,
)
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, fingerprint
from gatekeeper.rungs.verifiers.proving import CaseResult, Proof, prove
from gatekeeper.rungs.verifiers.runner import Question, ask, ask_one, with_verifier
from gatekeeper.rungs.verifiers.verifier import Verifier, at_head
from gatekeeper.rungs.verifiers.versions import Versions, is_touched, successors_of

NAME = "verifiers"
QuestionsAndAnswers = list[tuple[Question, Answer]]
_LOOSENINGS = tuple(f"verifiers/{rule}" for rule in ("loosened", "removed", "reference-moved", "made-pending"))


def review(context: Context) -> RungResult | None:
    """None if there is nothing to check."""
    head, successors = context.once(at_head), successors_of(context)
    before = {new: old for old, new in successors.items() if new}
    new_scripts, folder = scripts.added(context), context.config.verifiers.folder
    on_branch = bool(head or successors or branch_commits.since_base(context.change, folder))
    if not (on_branch or new_scripts or context.options.require):
        return None
    touched = _to_prove(context, before, new_scripts)
    untouched = {new.name: old for new, old in before.items() if new not in touched}
    for name in untouched:
        if head[name].settings_error:
            raise UsageError(head[name].settings_error)

    proofs = {proof.verifier: proof for proof in prove(context, touched)}
    answered = _run_on_real_results(context, before, touched)
    findings = {
        name: list(_findings_about(context, new, before.get(new), proofs.get(new), answered.get(new, [])))
        for name, new in head.items()
    }
    findings |= {old.name: [loosening.removed(old)] for old, new in successors.items() if new is None}
    stopped = {name for name, own in findings.items() if any(_blocks_as_loosening(context, found) for found in own)}
    for name, found in earlier_commits.compare(context, stopped) if on_branch else ():
        findings.setdefault(name, []).append(found)
    unproven_scripts = list(scripts.unproven(context, new_scripts))
    everything = [*required.unmet(context, findings), *chain(*findings.values()), *unproven_scripts]
    if not (head or everything or new_scripts):
        return None

    tried = [proof for proof in proofs.values() if not proof.verifier.pending or proof.failures(context)]
    proven = [proof for proof in tried if not proof.failures(context)]
    waiting = [new for new in head.values() if new.pending and real_results.on_project(context, new).rejected]
    counts = (len(tried) + len(unproven_scripts), len(proven), len(waiting), sum(map(len, answered.values())))
    summary = _summary(context, *counts, everything) or f"{count(len(head), 'verifier')}, none touched"
    notes = [f"'{new.name}' is pending: {real_results.on_project(context, new).headline}" for new in waiting]
    return RungResult.of(NAME, summary, everything, [*map(_note, proven), *notes])


def _to_prove(context: Context, before: Mapping[Verifier, Verifier], new_scripts: Sequence[str]) -> list[Verifier]:
    # Only the base's verifier knows of a helper that the change has deleted or moved.
    deletes = any(file.old and file.old != file.new for file in context.change.files)
    running_new_script = {verifier for script in new_scripts for verifier in scripts.verifiers_running(context, script)}
    return [
        new
        for new in context.once(at_head).values()
        if new not in before
        or new in running_new_script
        or is_touched(context, new)
        or (deletes and is_touched(context, before[new]))
    ]


def _run_on_real_results(
    context: Context, before: Mapping[Verifier, Verifier], touched: Sequence[Verifier]
) -> dict[Verifier, QuestionsAndAnswers]:
    """Run the verifiers on the real results. A repository-wide one that is being proven has seen the tree already."""
    same_targets = [new for new in touched if new in before and before[new].settings.targets == new.settings.targets]
    altered = set(touched) - {new for new in same_targets if fingerprint(before[new]) == fingerprint(new)}
    asked = [new for new in context.once(at_head).values() if not (new.pending or (new.whole_tree and new in touched))]
    complete = [new for new in asked if new in required.verifiers(context).values()] if context.options.require else []
    answered = {new: real_results.on_results(context, new) for new in complete}
    rest = (new for new in asked if new not in answered)
    questions = [q for new in rest for q in real_results.questions(context, new, everything=new in altered)]
    for question, answer in zip(questions, ask(context, questions), strict=True):
        answered.setdefault(question.verifier, []).append((question, answer))
    return answered


def _findings_about(
    context: Context, new: Verifier, old: Verifier | None, proof: Proof | None, answered: QuestionsAndAnswers
) -> Iterator[Finding]:
    """Every finding about one verifier, apart from the earlier commits of the branch."""
    if proof:
        yield from _new_problems(context, proof, old)
    elif old:
        yield from targets.unmatched_in_untouched(context, new)
        yield from pending.check(context, new, old) if new.pending else ()
    if old and old.pending and not new.pending and new.runnable and not new.whole_tree:
        yield from _still_unmet(context, new, answered)
    else:
        yield from real_results.rejection_findings(context, answered, {new.name: old} if old and not proof else {})
    if old is None:
        return
    versions = Versions(context, context.change, old, new)
    if proof:
        passing = [question for question, answer in answered if answer.accepted]
        if proof.on_project and proof.on_project.good and proof.on_project.answer.accepted:
            passing.append(Question(new))
        yield from loosening.compare(versions, proof, passing)
    elif old.pending and (old.whole_tree or any(map(old.result_at, context.change.touched))):
        yield from met_by_editing.compare(versions)  # a fixture, a data file or a result may have changed
    yield from targets.results_moved_outside(versions)
    yield from _sources_changed(context, new)


def _still_unmet(context: Context, verifier: Verifier, answered: QuestionsAndAnswers) -> Iterator[Finding]:
    """Removing `pending` says that the results exist and that all of them pass, changed or not."""
    yield from (
        real_results.rejection_finding(q, answer)
        for q, answer in answered
        if not (answer.accepted or answer.needs_service)
    )
    if not answered:
        cause = real_results.on_project(context, verifier).headline
        message = f"{verifier.title} is no longer pending, but {cause}"
        fix = "write the results, or restore `pending`"
        yield finding("verifiers/rejected", message, verifier.settings_path, fix=fix)


def _blocks_as_loosening(context: Context, found: Finding) -> bool:
    """If a loosening blocks the change already, the earlier commits of the branch need not be compared."""
    level = severity_of(found.rule, found.severity, context.config)
    return level in (Severity.FAIL, Severity.HOLD) and found.rule in _LOOSENINGS


def _new_problems(context: Context, proof: Proof, old: Verifier | None) -> Sequence[Finding]:
    """A change that only rewords or renames an old verifier, or adds cases, is not blamed for its old problems."""
    new, findings = proof.verifier, proof.findings
    if old is None:
        return findings
    gone = [repr(case.name) for case in old.bad]  # a removed case has a finding of its own
    findings = tuple(f for f in findings if f.rule != "verifiers/unknown-case" or not any(g in f.message for g in gone))
    stale = {result.finding for result in proof.results if _only_out_of_date(context, result, old, new)}
    findings = tuple(finding("verifiers/stale-patch", f.message, f.path) if f in stale else f for f in findings)
    if old.settings_error or not proof.failures(context) or fingerprint(old) != fingerprint(new):
        return findings

    def key(verifier: Verifier, found: Finding) -> object:
        cases = [case for case in (*verifier.good, *verifier.bad) if case.path == found.path]
        return found.rule, [case.files for case in cases]

    inherited = [key(old, found) for found in prove(context, [old])[0].findings]
    on_tree = {result.finding: result.answer for result in proof.results if result.case is None}
    kept: list[Finding] = []
    for found in findings:
        if found.rule == service_hold.RULE:
            kept.append(found)
        elif found in on_tree and new.pending and found.rule != "verifiers/not-deterministic":
            kept += pending.check(context, new, old)
        elif found in on_tree and not new.pending:  # a real result, not a case
            kept += real_results.rejection_findings(context, [(Question(new), on_tree[found])], {new.name: old})
        elif found.severity is Severity.FAIL and key(new, found) in inherited:
            kept.append(finding("verifiers/old-fault", f"{found.message} (as on the base)", found.path, fix=found.fix))
        else:
            kept.append(found)
    return kept


def _only_out_of_date(context: Context, result: CaseResult, old: Verifier, new: Verifier) -> bool:
    """An old patch no longer fits the code, and on the code that it was made for the new verifier still rejects it."""
    case = result.case
    if result.answer.outcome is not Decision.UNUSABLE or not any(case and case.files == c.files for c in old.bad):
        return False
    answer = ask_one(context, Question(new, case, tree=with_verifier(new, old.layout.code)))
    return answer.rejected or answer.needs_service


def _sources_changed(context: Context, verifier: Verifier) -> Iterator[Finding]:
    sources, touched = verifier.settings.source_files, context.change.touched
    changed = sorted(path for path in touched if globs.covers(sources, path)) if sources else []
    if changed and touched.difference(changed).isdisjoint({*verifier.paths, *dependencies_of(verifier).own}):
        message = f"{name_some(changed)} changed, and {verifier.title}, which was written from it, did not"
        fix = f"update the verifier, or run `gatekeeper verifier pin {verifier.name}` if it is still right"
        yield finding("verifiers/source-changed", message, changed[0], fix=fix)


def _note(proof: Proof) -> str:
    good = sum(result.good for result in proof.results)
    rejected = count(len(proof.rejections), "bad case")
    return f"'{proof.verifier.name}' rejected {rejected} and accepted {count(good, 'good one')}"


def _summary(context: Context, tried: int, proven: int, waiting: int, results: int, findings: Sequence[Finding]) -> str:
    rules = [found.rule.partition("/")[2] for found in findings]
    parts = []
    if names := required.verifiers(context):
        parts.append(f"{len(names) - rules.count('required')} of {len(names)} required met")
    if tried:
        parts.append(f"{tried - proven} of {tried} unproven" if proven < tried else f"{proven} proven")
    if waiting:
        parts.append(f"{waiting} pending")
    if "already-met" in rules:
        parts.append(f"{rules.count('already-met')} met but still pending")
    if rejected := rules.count("rejected") + rules.count("base-rejected"):
        parts.append(f"{count(rejected, 'result')} rejected")
    elif results:
        parts.append(f"{count(results, 'result')} checked")
    held = [rule for rule, found in zip(rules, findings, strict=True) if found.severity is Severity.HOLD]
    if loosened := sum(
        rule not in ("base-rejected", "history-incomplete", "sandboxed", "needs-service") for rule in held
    ):
        parts.append(f"{count(loosened, 'loosening')} for a person to review")
    if "history-incomplete" in rules:
        parts.append("earlier commits not read")
    return ", ".join(parts)
