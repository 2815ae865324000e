"""Sets a judge up for `gatekeeper init --judge`."""

from __future__ import annotations

import re
from pathlib import Path

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE
from gatekeeper.core.text import decode
from gatekeeper.errors import UsageError
from gatekeeper.github import workflows
from gatekeeper.repo import settings_file
from gatekeeper.repo.tree import Tree

_CHOICE = re.compile(r"(anthropic|openai):([\w./:@-]+)")
_TABLE = """
[judge]
provider = "{}"
model = "{}"
probes = 10  # small tests that it writes and that are run on the change; 0 for a review alone
"""


def table_for(choice: str) -> str:
    if not (found := _CHOICE.fullmatch(choice)):
        raise UsageError(f"--judge must be anthropic:MODEL or openai:MODEL, not {choice!r}")
    return _TABLE.format(*found.groups())


def add(folder: Path, table: str) -> str:
    """Append the table to the project's own settings file, unless that has a judge. Return what was done."""
    file = folder / settings_file.OWN_FILE
    text = decode(file.read_bytes()) if file.is_file() else ""
    if table in text:
        return f"{file.name} has this judge already"
    is_plain = file.is_file() and file.read_bytes() == text.encode()
    if not is_plain or re.search(r"(?m)^[^\w#\n]*judge\b", text):
        return f"kept the judge's settings; to change them, add this yourself:\n{table}"
    with file.open("ab") as opened:
        opened.write(table.encode())
    return f"added [judge] to {file.name}"


def has_its_key(tree: Tree, project: str) -> bool:
    """Whether an earlier `init` gave the workflow the judge's key, so that running it again keeps that."""
    return workflows.JUDGE_KEY_INPUT in tree.text(workflows.main_file(project))


def next_steps(planned: workflows.Workflows) -> list[str]:
    steps = [f"Store the model's key as the repository secret {JUDGE_KEY_VARIABLE}, and try `gatekeeper judge test`."]
    if planned.publishes_apart:
        steps.append("On GitHub the judge will only review: the job that runs your code must not hold its key.")
    return steps
