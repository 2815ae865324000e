"""What a published action or a remote reusable workflow does, as far as its name and inputs tell."""

from __future__ import annotations

import re
from collections.abc import Mapping

from gatekeeper.repo.workflows.actions import command_of, inputs_that_forgive_failure
from gatekeeper.rungs.integrity.ci.check import FORMATTERS, Check
from gatekeeper.rungs.integrity.ci.tools import KNOWN, is_named_as_check

_CHECKS = re.compile(
    rf"\b({'|'.join(FORMATTERS)}|gatekeeper|codeql-action/analyze|dependency-review|alls-green|ci\.ya?ml)\b"
)
_NOT_WRAPPED = (*FORMATTERS, "gatekeeper", "coverage")  # their actions do not run the bare command
_ONLY_REPORTS = re.compile(r"report|result|upload|publish|comment|summary|setup|install|matcher|annotat|cache")


def check_or_command(uses: str, inputs: Mapping[str, str]) -> Check | str:
    """The check that the action is, or else the command that it runs, which may be none."""
    if (command := command_of(uses, inputs)) is not None:
        return command
    name, forgiving = uses.partition("@")[0].lower(), inputs_that_forgive_failure(inputs)
    title = name.partition("/")[2]
    if _ONLY_REPORTS.search(title):
        return ""
    if tool := next((word for word in re.split(r"\W", title) if word in KNOWN and word not in _NOT_WRAPPED), None):
        return f"{tool} {inputs.get('args', '')} {inputs.get('path', '')}" + " || true" * bool(forgiving)
    if is_named_as_check(title) or _CHECKS.search(title):
        return Check(
            name, command=name, cannot_fail=f"its input {forgiving[0]} forgives a failure" if forgiving else ""
        )
    return ""


def code_edits(uses: str, inputs: Mapping[str, str]) -> set[str]:
    """A checkout of something other than the change."""
    ref = inputs.get("ref", "")
    elsewhere = ref and ("$" not in ref or re.search("base|default_branch", ref))
    if uses.startswith("actions/checkout@") and elsewhere and "path" not in inputs:
        return {f"on a checkout of {ref}"}
    return set()
