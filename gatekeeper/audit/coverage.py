"""Checks that the tests still cover the code that changes most often."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace

from gatekeeper.audit.evidence import Evidence
from gatekeeper.audit.history import Commit
from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.errors import GateError
from gatekeeper.mutation.outcomes import Faults
from gatekeeper.mutation.survivors import SurvivorSearch
from gatekeeper.report import Finding, RungResult
from gatekeeper.report.facts import FileCoverage
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.syntax.source import Function, own_lines
from gatekeeper.testing.executor import Executor

OFTEN = 3  # commits in a year
MOST_FINDINGS = 5
Statements = Mapping[str, list[ast.stmt]]  # by file
Edits = Mapping[ast.stmt, frozenset[Commit]]


def check(context: Context, evidence: Evidence) -> RungResult:
    run = evidence.suite_run(context.executor)
    watched = run.measured(evidence.watched)
    if unloaded := [(name, result) for name, result in run.uncollected.items() if result.failed]:
        name, result = unloaded[0]
        raise GateError(
            f"{name} cannot be collected, so coverage is unknown: {one_line(result.message)}", result.detail
        )
    if not run.results or not watched:
        return RungResult.skipped("coverage", "no test ran" if watched else "the project has no source to cover")
    reached, churn = set(run.reached()), evidence.recent_commits
    missed = {path: [s for s in statements if (path, s.lineno) not in reached] for path, statements in watched.items()}
    edits = _edits(evidence, [path for path in watched if churn[path] >= OFTEN])
    executed = _often_changed_and_executed(evidence.watched, reached, edits)
    plan = SurvivorSearch.of(context.mutants, run, executed, context.config.proof.source_mutants)
    findings = [*_unexecuted(evidence, missed, edits), *_survivors(context.executor, plan, executed, edits)]
    files: list[FileCoverage] = [
        {"path": path, "commits": churn[path], "statements": len(found), "executed": len(found) - len(missed[path])}
        for path, found in watched.items()
    ]
    percent = 100 - 100 * sum(map(len, missed.values())) / sum(map(len, watched.values()))
    summary = f"tests execute {int(percent)}% of the {count(len(watched), 'most changed file')}"
    return replace(RungResult.of("coverage", summary, findings), facts={"files": files})


def _edits(evidence: Evidence, paths: Sequence[str]) -> Edits:
    """The recent commits that wrote each watched statement of these files."""
    history, found = evidence.history, {}
    for path, lines in history.of_lines(paths).items():
        for statement in evidence.watched[path]:
            span = own_lines(statement)
            commits = frozenset().union(*lines[span.start - 1 : span.stop - 1])
            found[statement] = frozenset(filter(history.is_recent, commits))
    return found


def _unexecuted(evidence: Evidence, missed: Statements, edits: Edits) -> Iterator[Finding]:
    """Report untested statements that keep changing, within one function or all over a file."""

    def commits(statements: Iterable[ast.stmt]) -> frozenset[Commit]:
        return frozenset().union(*(edits[statement] for statement in statements))

    hot: dict[str, dict[str, list[ast.stmt]]] = {}
    for path, statements in missed.items():
        file, functions = evidence.code.file(path), defaultdict(list)
        for statement in filter(edits.get, statements) if file else ():
            assert file
            functions[next((n.name for n in file.around(statement) if isinstance(n, Function)), "")].append(statement)
        mostly = 2 * len(statements) >= len(evidence.watched[path])
        ranked = sorted(functions.items(), key=lambda item: -len(commits(item[1])))
        hot[path] = {name: found for name, found in ranked if mostly or len(commits(found)) >= OFTEN}
    flat = {path: [statement for found in functions.values() for statement in found] for path, functions in hot.items()}
    often = sorted((p for p in flat if len(commits(flat[p])) >= OFTEN), key=lambda p: -len(commits(flat[p])))
    for path in often[:MOST_FINDINGS]:
        names, changes = list(filter(None, hot[path])), commits(flat[path])
        message = (
            f"no test executes {count(len(flat[path]), 'statement')} of {path} that changed in "
            f"{len(changes)} commits since {min(changes)}" + (f", in {name_some(names)}" if names else "")
        )
        lines = ", ".join(map(str, sorted({statement.lineno for statement in flat[path]})[:40]))
        yield finding("audit/often-changed-untested", message, path, flat[path][0].lineno, detail=f"lines {lines}")


def _often_changed_and_executed(watched: Statements, reached: Set[tuple[str, int]], edits: Edits) -> Statements:
    """In each file, the most often changed come first."""
    chosen = {}
    for path, statements in watched.items():
        if often := [s for s in statements if len(edits.get(s, ())) >= OFTEN and (path, s.lineno) in reached]:
            chosen[path] = sorted(often, key=lambda statement: -len(edits[statement]))
    return chosen


def _survivors(executor: Executor, plan: SurvivorSearch, chosen: Statements, edits: Edits) -> Iterator[Finding]:
    head = executor.workspace.change.head
    with executor.warm(head, [test for tests in plan.affordable.values() for test in tests]):
        alive = plan.gaps(Faults(executor, head, plan.run)).survivors
    for survivor in list({(s.path, s.line): s for s in reversed(alive)}.values())[-MOST_FINDINGS:]:
        commits = next(edits[s] for s in chosen[survivor.path] if survivor.line in own_lines(s))
        message = f"a bug gets past the tests in a line changed in {len(commits)} commits since {min(commits)}"
        yield finding("audit/often-changed-unchecked", message, survivor.path, survivor.line, detail=survivor.diff)
