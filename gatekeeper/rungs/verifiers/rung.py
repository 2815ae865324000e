"""The verifiers rung: each verifier must reject its bad cases, and accept its good cases and the real results."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gatekeeper.repo.change import Change
from gatekeeper.report import RungResult
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS, branch_commits

if TYPE_CHECKING:  # the context's shared parts import this package
    from gatekeeper.rungs.context import Context


def run(context: Context) -> RungResult:
    change = context.change
    if context.options.require or _may_involve_a_verifier(change, context.config.verifiers.folder):
        from gatekeeper.rungs.verifiers.review import review  # most projects never pay for this import

        if result := review(context.verifiers.prover, context.verifiers.sides):
            return result
    unread = ", but not all commits of the branch could be read" if branch_commits.why_incomplete(change) else ""
    return RungResult.skipped("verifiers", f"the project has no verifiers{unread}")


def _may_involve_a_verifier(change: Change, folder: str) -> bool:
    written_folders = {name for file in change.files_in_repository if file.new for name in file.new.split("/")[:-1]}
    may_add_a_check_script = not SCRIPT_FOLDERS.isdisjoint(written_folders)
    has_verifiers = bool(change.head.under(folder) or change.base.under(folder))
    return may_add_a_check_script or has_verifiers or bool(branch_commits.since_base(change, folder))
