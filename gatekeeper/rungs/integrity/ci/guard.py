"""Hold a change that edits Gatekeeper's own files, or that weakens a check which CI runs."""

from __future__ import annotations

import posixpath

from gatekeeper.core.settings import Judge
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity.ci import new_scripts
from gatekeeper.rungs.integrity.ci.paths import CODEOWNERS, can_affect_ci
from gatekeeper.testing.executor import Executor


def findings(change: Change, layout: Layout, executor: Executor, judge: Judge) -> list[Finding]:
    paths = sorted({path for file in change.files_in_repository for path in file if path})
    found = [
        finding("integrity/gate-changed", f"the change edits {what}", path)
        for path in paths
        if (what := _part_of_gate(path, change, judge))
    ]
    found += new_scripts.of_python_scripts(change, layout)
    if changed := [path for path in map(change.to_root, paths) if can_affect_ci(path)]:
        from gatekeeper.rungs.integrity.ci import weakened_checks  # late: most changes need no YAML parser

        found += weakened_checks.findings(change, executor, changed)
    return found


def _part_of_gate(path: str, change: Change, judge: Judge) -> str | None:
    """Describe the part of the gate that this file is. None for any other file."""
    if change.to_root(path) in CODEOWNERS:
        return "CODEOWNERS, which says who must review"
    if judge.criteria and path == posixpath.normpath(judge.criteria):
        return "the judge's criteria"
    if path.startswith(posixpath.normpath(judge.known_diffs) + "/"):
        return "the known diffs that the judge is tried on"
    return None
