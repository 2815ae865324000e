"""Checks that each verifier still works and still guards something, and lists the pending ones."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.audit.evidence import Evidence
from gatekeeper.audit.history import History
from gatekeeper.core.text import count, one_line
from gatekeeper.project import instructions
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.report.facts import Timeline
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import check_scripts, unproven_scripts
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.discovery import discover
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.proving import Prover
from gatekeeper.rungs.verifiers.verifier import Verifier

_MOST_STEPS_BACK = 6
_MOST_EVENTS = 200


def check(context: Context, evidence: Evidence) -> RungResult:
    sides, prover = context.verifiers.sides, context.verifiers.prover
    verifiers, history = sides.head.values(), evidence.history
    scripts = check_scripts.in_repository(context.change, context.layout, sides.settings.ignore)
    loose = list(unproven_scripts.check(prover, sides, scripts))
    if not verifiers and not loose:
        return RungResult.skipped("verifiers", "the project has no verifiers")
    findings = [_never_proven(history, found, [found.path or ""]) for found in loose]
    failing = len(loose)
    for proof in prover.proofs_of(verifiers):
        own = [*_lacks(history, proof), *_stopped(prover, history, proof), *_guards_nothing(history, proof.verifier)]
        own += [*_pending(history, proof), *_lost_sentence(history, proof.verifier)]
        failing += any(found.severity is Severity.FAIL for found in own)
        findings += own
    total = len(verifiers) + len(loose)
    summary = f"{failing} of {total} not working" if failing else f"{count(total, 'verifier')} working"
    if waiting := sum(verifier.pending for verifier in verifiers):
        summary += f", {waiting} pending"
    timelines = [_timeline(history, verifier) for verifier in verifiers]
    return replace(RungResult.of("verifiers", summary, findings), facts={"timelines": timelines})


def pending_since(history: History, verifier: Verifier) -> str:
    """In words: since which commit its settings have said `pending`."""
    path = verifier.settings_path
    lines = zip(verifier.tree.text(path).split("\n"), history.of_lines([path])[path], strict=False)
    written = [commit for line, commits in lines if re.match(r"\W*pending\W*=\s*true", line) for commit in commits]
    return history.since(max(written, default=history.last([path])))


def _pending(history: History, proof: Proof) -> Iterator[Finding]:
    verifier = proof.verifier
    if verifier.pending and (result := proof.on_project):
        since = pending_since(history, verifier)
        if result.finding:
            yield replace(result.finding, message=f"{result.finding.message} (pending {since})")
        else:
            message = f"verifier '{verifier.name}' has been pending {since}: {result.answer.headline}"
            fix = f"give an agent the output of `gatekeeper verifier prompt {verifier.name}`, or remove the verifier"
            yield finding("audit/pending", message, verifier.settings_path, fix=fix)


def _never_proven(history: History, found: Finding, paths: list[str]) -> Finding:
    since = history.vacated(f"{paths[0].rpartition('/')[0]}/bad") or history.first(paths)
    return finding("audit/never-proven", f"{found.message}, {history.since(since)}", found.path, fix=found.fix)


def _lacks(history: History, proof: Proof) -> Iterator[Finding]:
    verifier = proof.verifier
    for found in proof.setup_errors:
        if found.rule == "verifiers/no-bad-case":
            yield _never_proven(history, found, [verifier.settings_path, *verifier.paths])
        elif not found.rule.startswith("verifiers/target-"):  # reported as audit/guards-nothing
            yield replace(found, message=f"{found.message}, {history.since(history.last(verifier.paths))}")


def _stopped(prover: Prover, history: History, proof: Proof) -> Iterator[Finding]:
    """Report the cases that get a wrong answer. Earlier versions are run to find the commit that broke each."""
    verifier, change = proof.verifier, history.change
    broken = {r.label: r.finding for r in proof.results if r.finding and (r.case or not verifier.pending)}
    if not broken:
        return
    needs = dependencies_of(verifier)
    judged = verifier.altered_by_bad_cases
    suspects = history.touching([*verifier.paths, *needs.own, *needs.mentioned, *judged])[:_MOST_STEPS_BACK]
    since: dict[str, str] = {}
    for commit in suspects:
        if commit == history.commits[-1] or len(since) == len(broken):
            break
        parent = history.commits[1 - commit.order]
        tree = Tree.of(change.git, parent.sha, change.project, change.head.contents)
        earlier = discover(Layout(tree, verifier.layout.verifiers), ()).get(verifier.name)
        for result in prover.proof_of(earlier).results if earlier else ():
            if result.label in broken and not result.finding and result.label not in since:
                since[result.label] = f"it last worked before {commit}"
    oldest = (
        f"it has been so {history.since(suspects[-1])}, unless the cause lies outside its files" if suspects else ""
    )
    for label, fault in broken.items():
        message = f"{fault.message}; {since.get(label, oldest)}"
        yield finding("audit/stopped-working", message, fault.path, fix=fault.fix, detail=fault.detail)


def _guards_nothing(history: History, verifier: Verifier) -> Iterator[Finding]:
    for pattern in verifier.empty_targets:
        if not verifier.pending:  # which may be waiting for its first result
            since = history.since(history.vacated(pattern) or history.last([verifier.settings_path]))
            message = f"the target {pattern} of verifier '{verifier.name}' has matched no file {since}"
            yield finding("audit/guards-nothing", message, verifier.settings_path)


def _lost_sentence(history: History, verifier: Verifier) -> Iterator[Finding]:
    sentence, path = verifier.settings.sentence, verifier.settings.sentence_file
    if sentence and path and not instructions.says(verifier.tree, path, sentence):
        since = history.since(history.last([path]))
        message = f"{verifier.title} enforces a rule that {path} has not had {since}: {one_line(sentence)}"
        yield finding("audit/sentence-moved", message, verifier.settings_path)


def _timeline(history: History, verifier: Verifier) -> Timeline:
    """When its parts changed, for the HTML page."""
    chosen = verifier.settings
    lanes = {
        "sources": history.matching(chosen.source_files),
        "targets": history.matching(chosen.targets),
        "cases": [path for path in verifier.paths if verifier.layout.is_case(path)],
        "verifier": sorted(dependencies_of(verifier).own),
    }
    times = {lane: [commit.time for commit in history.touching(paths)[:_MOST_EVENTS]] for lane, paths in lanes.items()}
    return {"name": verifier.name, "changes": times}
