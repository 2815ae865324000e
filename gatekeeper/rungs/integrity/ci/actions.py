"""What a published action or a remote reusable workflow does, as far as its name and inputs tell."""

from __future__ import annotations

import re
from collections.abc import Mapping

from gatekeeper.repo.workflows.actions import command_of, inputs_that_forgive_failure
from gatekeeper.rungs.integrity.ci.check import FORMATTERS, Check
from gatekeeper.rungs.integrity.ci.tools import KNOWN, is_named_as_check

_OTHER_CHECKING_ACTIONS = re.compile(
    rf"\b({'|'.join(FORMATTERS)}|gatekeeper|codeql-action/analyze|dependency-review|alls-green|ci\.ya?ml)\b"
)
# An action that is named after a tool usually just runs that tool's command. The actions of these tools do not.
_TOOLS_WITH_OWN_ACTION = (*FORMATTERS, "gatekeeper", "coverage")
_PREPARES_OR_REPORTS = re.compile(r"report|result|upload|publish|comment|summary|setup|install|matcher|annotat|cache")


def check_or_command(uses: str, inputs: Mapping[str, str]) -> Check | str:
    """Return the check that the action is, or else the shell command that it runs, or "" if it checks nothing."""
    if (command := command_of(uses, inputs)) is not None:
        return command
    name = uses.partition("@")[0].lower()
    without_owner = name.partition("/")[2]
    if _PREPARES_OR_REPORTS.search(without_owner):
        return ""
    forgiving_inputs = inputs_that_forgive_failure(inputs)
    if tool := _tool_run_by(without_owner):
        command = f"{tool} {inputs.get('args', '')} {inputs.get('path', '')}"
        return f"{command} || true" if forgiving_inputs else command
    if is_named_as_check(without_owner) or _OTHER_CHECKING_ACTIONS.search(without_owner):
        cannot_fail = f"its input {forgiving_inputs[0]} forgives a failure" if forgiving_inputs else ""
        return Check(name, command=name, cannot_fail=cannot_fail)
    return ""


def _tool_run_by(action: str) -> str | None:
    """Return the tool that an action is named after: "ruff" for "ruff-action"."""
    words = re.split(r"\W", action)
    return next((word for word in words if word in KNOWN and word not in _TOOLS_WITH_OWN_ACTION), None)


def code_edits(uses: str, inputs: Mapping[str, str]) -> set[str]:
    """Describe how the action alters the code that later checks see. Only a checkout of another commit does."""
    ref = inputs.get("ref", "")
    replaces_working_tree = uses.startswith("actions/checkout@") and "path" not in inputs
    is_fixed_ref = bool(ref) and "$" not in ref
    if replaces_working_tree and (is_fixed_ref or re.search("base|default_branch", ref)):
        return {f"on a checkout of {ref}"}
    return set()
