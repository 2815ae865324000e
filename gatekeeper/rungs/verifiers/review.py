"""Checks a change against the project's verifiers, and collects the findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import chain

from gatekeeper.core.settings import Config
from gatekeeper.core.text import name_some
from gatekeeper.errors import UsageError
from gatekeeper.repo import globs
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules import finding
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs.verifiers import (
    branch_commits,
    check_scripts,
    earlier_commits,
    inherited_faults,
    loosening,
    met_by_editing,
    moved_results,
    pending,
    rejections,
    replaced_tests,
    required,
    summary,
    targets,
    unproven_scripts,
)
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, fingerprint
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.proving import Prover
from gatekeeper.rungs.verifiers.question import Answers, Question, about_results
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import Versions

_LOOSENINGS = ("verifiers/loosened", "verifiers/removed", "verifiers/reference-moved", "verifiers/made-pending")


def review(prover: Prover, sides: Sides) -> RungResult | None:
    """Prove the touched verifiers, judge the real results, and look for loosenings. None if there is nothing to do."""
    new_scripts = check_scripts.added(sides.change, sides.layout, sides.settings.ignore)
    has_verifiers = bool(sides.head or sides.base or branch_commits.since_base(sides.change, sides.settings.folder))
    if not (has_verifiers or new_scripts or sides.required):
        return None
    touched = _touched_verifiers(sides, new_scripts)
    _refuse_broken_settings(sides, touched)

    proofs = {proof.verifier: proof for proof in prover.proofs_of(touched)}
    answers = _ask_about_real_results(prover.runner, sides, touched)
    by_name = _compare_with_base(prover, sides, proofs, answers)
    if has_verifiers:
        for name, found in earlier_commits.check(prover, sides, _loosened_already(by_name, prover.config)).items():
            by_name.setdefault(name, []).extend(found)
    about_scripts = list(unproven_scripts.check(prover, sides, new_scripts))
    findings = [*required.check(prover.runner, sides, by_name), *chain(*by_name.values()), *about_scripts]
    if not (sides.head or findings or new_scripts):
        return None

    proven = [proof for proof in proofs.values() if not (proof.failures or proof.verifier.pending)]
    pending_notes = _notes_on_pending(prover.runner, sides)
    counts = summary.Counts(
        verifiers=len(sides.head),
        required=len(sides.required),
        proven=len(proven),
        unproven=sum(1 for proof in proofs.values() if proof.failures) + len(about_scripts),
        pending=len(pending_notes),
        results=sum(map(len, answers.values())),
    )
    notes = [*map(summary.note_on, proven), *pending_notes]
    return RungResult.of("verifiers", summary.line(counts, findings), findings, notes)


def _touched_verifiers(sides: Sides, new_scripts: Sequence[str]) -> list[Verifier]:
    """The head's verifiers that must be proven again."""
    head = sides.head.values()
    running_a_new_script = {each for script in new_scripts for each in unproven_scripts.verifiers_running(head, script)}
    removes_files = any(file.old and file.old != file.new for file in sides.change.files)

    def is_touched(new: Verifier) -> bool:
        old = sides.predecessors.get(new)
        if old is None or new in running_a_new_script or sides.is_touched(new):
            return True
        return removes_files and sides.is_touched(old)  # only the base's version knows of a helper that is gone

    return list(filter(is_touched, head))


def _refuse_broken_settings(sides: Sides, touched: Sequence[Verifier]) -> None:
    """Raise UsageError for an untouched verifier with broken settings. They are the base's fault, so no finding."""
    for verifier in sides.predecessors:
        if verifier.settings_error and verifier not in touched:
            raise UsageError(verifier.settings_error)


def _ask_about_real_results(runner: Runner, sides: Sides, touched: Sequence[Verifier]) -> dict[Verifier, Answers]:
    """Return each verifier's answers about the results that the change wrote.

    A verifier that is required, or that now judges differently, is asked about all its results. A pending one is
    skipped, and so is a repository-wide one that was run for its proof.
    """
    answers: dict[Verifier, Answers] = {}
    questions: dict[Verifier, list[Question]] = {}
    for new in sides.head.values():
        was_run_for_its_proof = new.whole_tree and new in touched
        if new.pending or was_run_for_its_proof:
            continue
        if new in sides.required.values():
            answers[new] = runner.on_results(new)
        elif new in touched and not _judges_the_same(sides.predecessors.get(new), new):
            questions[new] = about_results(new, new.results)
        else:
            questions[new] = about_results(new, sides.changed_results(new))
    together = runner.ask(chain(*questions.values()))
    return answers | {new: {question: together[question] for question in own} for new, own in questions.items()}


def _judges_the_same(old: Verifier | None, new: Verifier) -> bool:
    return old is not None and old.settings.targets == new.settings.targets and fingerprint(old) == fingerprint(new)


def _compare_with_base(
    prover: Prover, sides: Sides, proofs: Mapping[Verifier, Proof], answers: Mapping[Verifier, Answers]
) -> dict[str, list[Finding]]:
    """Return the findings about each verifier of the head or the base, by name. Only touched ones have `proofs`."""
    by_name = {}
    for name, new in sides.head.items():
        old, its_answers = sides.predecessors.get(new), answers.get(new, {})
        if old is None:
            on_results = _about_real_results(prover.runner, sides, new, its_answers)
            by_name[name] = [*proofs[new].findings, *on_results, *replaced_tests.newly_listed(new, None)]
            continue
        versions = Versions(sides.change, old, new)
        if new in proofs:
            by_name[name] = list(_about_touched(prover, sides, versions, proofs[new], its_answers))
        else:
            by_name[name] = list(_about_untouched(prover.runner, sides, versions, its_answers))
        by_name[name] += moved_results.check(prover.runner, versions, sides.head.values())
        by_name[name] += replaced_tests.newly_listed(new, old)
        by_name[name] += changed_sources(new, sides.change.touched)
    return by_name | {old.name: [loosening.removed(old)] for old, new in sides.successors.items() if new is None}


def _about_touched(
    prover: Prover, sides: Sides, versions: Versions, proof: Proof, answers: Answers
) -> Iterator[Finding]:
    runner, new = prover.runner, versions.new
    yield from inherited_faults.findings_of(prover, proof, versions.old)
    if _stops_being_pending_on_results(versions):
        yield from _no_longer_pending(runner, new, answers)
    else:
        yield from _about_real_results(runner, sides, new, answers)
    changed = sides.changed_results(new)
    accepted = [question for question, answer in answers.items() if answer.accepted and question.at in changed]
    if proof.on_project and proof.on_project.good and proof.on_project.answer.accepted:
        accepted.append(Question(new))
    yield from loosening.check(runner, versions, proof, accepted)


def _about_untouched(runner: Runner, sides: Sides, versions: Versions, answers: Answers) -> Iterator[Finding]:
    old, new = versions.old, versions.new
    yield from targets.unmatched_in_untouched(new, sides.change.touched)
    if new.pending:
        yield from pending.check_unaltered(runner, new, old)
    if _stops_being_pending_on_results(versions):  # its settings are a link to a file that changed
        yield from _no_longer_pending(runner, new, answers)
    else:
        yield from _about_real_results(runner, sides, new, answers, unaltered_old=old)
    if old.pending and (old.whole_tree or old.results_among(sides.change.touched)):
        yield from met_by_editing.check(runner, versions)  # a fixture, a data file or a result may have changed


def _about_real_results(
    runner: Runner, sides: Sides, new: Verifier, answers: Answers, unaltered_old: Verifier | None = None
) -> Iterator[Finding]:
    if not new.whole_tree:
        yield from rejections.of_results(answers, changed={*sides.change.touched, *sides.changed_results(new)})
    elif on_repository := answers.get(Question(new)):
        yield from rejections.check_repository(runner, new, on_repository, unaltered_old)


def _stops_being_pending_on_results(versions: Versions) -> bool:
    """Whether the change removes `pending` from a verifier that judges single results."""
    new = versions.new
    return versions.old.pending and not new.pending and new.runnable and not new.whole_tree


def _no_longer_pending(runner: Runner, verifier: Verifier, answers: Answers) -> list[Finding]:
    """Require that the results exist and that all of them pass, changed or not. Removing `pending` claims both."""
    if answers:
        return rejections.of_all(answers)
    message = f"{verifier.title} is no longer pending, but {runner.on_project(verifier).headline}"
    return [
        finding("verifiers/rejected", message, verifier.settings_path, fix="write the results, or restore `pending`")
    ]


def changed_sources(verifier: Verifier, touched: Set[str]) -> list[Finding]:
    """Warn if the files that a verifier was written from have changed, and the verifier has not."""
    patterns = verifier.settings.source_files
    changed = sorted(path for path in touched if globs.covers(patterns, path)) if patterns else []
    if not changed:
        return []
    own_files = {*verifier.paths, *dependencies_of(verifier).own} - set(changed)
    if not touched.isdisjoint(own_files):
        return []
    message = f"{name_some(changed)} changed, and {verifier.title}, which was written from it, did not"
    fix = f"update the verifier, or run `gatekeeper verifier pin {verifier.name}` if it is still right"
    return [finding("verifiers/source-changed", message, changed[0], fix=fix)]


def _loosened_already(by_name: Mapping[str, Sequence[Finding]], config: Config) -> set[str]:
    """The verifiers for which a loosening blocks the change, so that earlier commits need not be compared."""

    def blocks(found: Finding) -> bool:
        return severity_of(found.rule, found.severity, config) in (Severity.FAIL, Severity.HOLD)

    return {name for name, own in by_name.items() if any(f.rule in _LOOSENINGS and blocks(f) for f in own)}


def _notes_on_pending(runner: Runner, sides: Sides) -> list[str]:
    """One for each pending verifier that still rejects the project."""
    answers = {name: runner.on_project(verifier) for name, verifier in sides.head.items() if verifier.pending}
    return [f"'{name}' is pending: {answer.headline}" for name, answer in answers.items() if answer.rejected]
