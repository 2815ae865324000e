"""Adds the hooks and the notes for agents, for `gatekeeper init`. Each file keeps what it already holds."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import Any

from gatekeeper.agent import shell_lines
from gatekeeper.agent.adapters import Adapter
from gatekeeper.agent.hooks_file import HooksFile, newline_of, read_or_empty
from gatekeeper.core.text import decode
from gatekeeper.repo.git import Git

_START_SECONDS = 60  # the agent waits for it before its first answer
_STOP_SECONDS = 1800
NOTES = "AGENTS.md"
_MARK = "<!-- gatekeeper -->"
_NOTES = f"""\
{_MARK}
## Before you finish

- Run `gatekeeper check`, and fix what it reports until it passes. `gatekeeper explain RULE` explains a finding.
- Fix the code, not the check: do not weaken, skip or delete a test, a lint rule or a CI step to get a pass.
- To see what your change does to an input, write a pytest test of the old behaviour and run `gatekeeper compare FILE`.
- Every new test must be able to fail, and every new verifier needs a committed bad case that it rejects.
- If your task has a line `Verifier: NAME`, add `--require NAME`: the change must meet that verifier.
- A `hold` is for a person to decide. If you meant that change, stop and say why; if not, undo it.
"""


def add_hooks(git: Git, project: str, adapter: Adapter) -> str:
    """Give one project the agent's two hooks, or bring them up to date. Returns what was done, to be printed."""
    file = shared_file(git, project, adapter)
    had_hook = bool(stop_hooks(file, project))
    bring_up_to_date(file, project)
    personal = personal_copy(git, project, file)
    hooks = f"the {adapter.start_event} and {adapter.stop_event} hooks"
    said = [f"{file.name} already has {hooks}"]
    if file.is_edited:
        file.save()
        said = [f"updated {hooks} in {file.name}" if had_hook else f"added {hooks} to {file.name}"]
    if personal and personal.is_edited:
        personal.save()
        _ignore(git, personal.name)
        said.append(f"copied them to {personal.name}, which git ignores, for when you start the agent in a subfolder")
    return "\n".join(said)


def shared_file(git: Git, project: str, adapter: Adapter) -> HooksFile:
    """The file of hooks that the team commits."""
    return HooksFile.read(
        git.root / ("" if adapter.read_from_repository_root else project), adapter.hooks_file, adapter
    )


def stop_hooks(file: HooksFile, project: str) -> list[dict[str, Any]]:
    """The project's end-of-turn hooks. A file at the repository's root may list those of other projects too."""
    hooks = file.ours(file.adapter.stop_event)
    if file.adapter.read_from_repository_root:
        return [hook for hook in hooks if shell_lines.project_in(file.line(hook)) == project]
    return hooks


def bring_up_to_date(file: HooksFile, project: str) -> None:
    """Edit the settings, without saving them. A hook keeps the options and the time limit that the user gave it."""
    adapter = file.adapter
    if not stop_hooks(file, project):
        line = shell_lines.call(adapter, project if adapter.read_from_repository_root else "")
        file.add(adapter.stop_event, line, _STOP_SECONDS)
    hooks = stop_hooks(file, project)
    for hook in hooks:
        file.set_line(hook, shell_lines.at_stop(file.line(hook)))
    if not file.ours(adapter.start_event):  # one serves every project, since it notes the whole repository
        file.add(adapter.start_event, shell_lines.at_start(adapter, file.line(hooks[0])), _START_SECONDS)


def personal_copy(git: Git, project: str, shared: HooksFile) -> HooksFile | None:
    """Return the agent's personal settings, with a copy of the shared hooks, unsaved. None if they cannot serve.

    They apply to the whole repository, so a monorepo's project gets no copy.
    """
    adapter = shared.adapter
    if project or not adapter.personal_hooks_file:
        return None
    file = HooksFile.read(git.root, adapter.personal_hooks_file, adapter)
    for event, seconds in ((adapter.stop_event, _STOP_SECONDS), (adapter.start_event, _START_SECONDS)):
        line = shell_lines.from_subfolder(shared.line(shared.ours(event)[0]))
        if not file.ours(event):
            file.add(event, line, seconds)
        for hook in file.ours(event):
            if shell_lines.is_from_subfolder(file.line(hook)):  # any other is the user's own
                file.set_line(hook, line)
    return file


def _ignore(git: Git, name: str) -> None:
    """Have git ignore the file in this clone, unless it does already."""
    if git.with_env(GIT_LITERAL_PATHSPECS="0").attempt("check-ignore", "--quiet", "--no-index", name).code:
        (git.common / "info").mkdir(exist_ok=True)
        with (git.common / "info/exclude").open("a") as file:
            file.write(f"\n/{name}\n")


def add_agents_notes(root: Path) -> str:
    """Tell agents about the gate, at the end of AGENTS.md."""
    path = root / NOTES
    data = read_or_empty(path, NOTES)
    text = decode(data)
    if _MARK in text:
        return f"{NOTES} already has the notes on Gatekeeper"
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "ascii")
    with path.open("ab") as file:
        file.write((gap + _NOTES).replace("\n", newline_of(text)).encode(encoding))
    return f"added notes on Gatekeeper to {NOTES}"
