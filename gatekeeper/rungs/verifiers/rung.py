"""The verifiers rung: each verifier must reject its bad cases, and accept its good cases and the real results."""

from __future__ import annotations

import re

from gatekeeper.report import RungResult
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS, branch_commits

_MAY_ADD_A_CHECK = re.compile(rf"(^|/)({'|'.join(map(re.escape, sorted(SCRIPT_FOLDERS)))})/")


def run(context: Context) -> RungResult:
    change, folder = context.change, context.config.verifiers.folder
    tooling = any(_MAY_ADD_A_CHECK.search(file.new or "") for file in change.files_in_repository)
    in_use = context.options.require or change.head.under(folder) or change.base.under(folder)
    if tooling or in_use or branch_commits.since_base(change, folder):
        from gatekeeper.rungs.verifiers.review import review  # most projects never pay for this import

        if result := review(context):
            return result
    unread = ", but not all commits of the branch could be read" if branch_commits.why_incomplete(change) else ""
    return RungResult.skipped("verifiers", f"the project has no verifiers{unread}")
