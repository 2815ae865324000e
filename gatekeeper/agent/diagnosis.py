"""Says, for `gatekeeper doctor`, which agents have our hooks, and when an agent would not run them."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from gatekeeper.agent import setup, shell_lines
from gatekeeper.agent.adapters import ADAPTERS, Adapter
from gatekeeper.errors import UsageError
from gatekeeper.repo.git import Git


def hooks_found(git: Git, project: str) -> Iterator[tuple[str, str]]:
    """Each line, with its label. A line that goes on from the one above has none."""
    found = [(adapter, lines) for adapter in ADAPTERS.values() if (lines := list(_about(git, project, adapter)))]
    if not found:
        yield "hook", "none; `gatekeeper init --hook` adds one to a coding agent"
    for adapter, (first, *others) in found:
        yield f"{adapter.name} hook", first
        yield from (("", line) for line in others)


def _about(git: Git, project: str, adapter: Adapter) -> Iterator[str]:
    try:
        file = setup.shared_file(git, project, adapter)
        lines = [file.line(hook) for hook in setup.stop_hooks(file, project)]
        if not lines:
            return
        setup.bring_up_to_date(file, project)
        personal = setup.personal_copy(git, project, file)
    except UsageError as error:
        yield f"cannot tell: {error}"
        return
    init = f"`gatekeeper init --hook --agent {adapter.name}`"
    yield f"in {file.name}"
    if file.is_edited:
        yield f"out of date, so it may blame the agent for your own edits, or loop; run {init}"
    if any(map(shell_lines.needs_program_on_path, lines)) and not shutil.which(shell_lines.PROGRAM):
        yield "checks nothing while `gatekeeper` is not on the PATH, as it is not here"
    if adapter.skips_hooks:
        yield f"does not run {adapter.skips_hooks}"
    if personal and personal.is_edited:
        yield f"{personal.name}, which serves an agent that is started in a subfolder, is not up to date; run {init}"
    elif not (personal or adapter.finds_hooks_from_subfolder):
        yield f"does not run if the agent is started in another folder than {git.root / project}, even a subfolder"
