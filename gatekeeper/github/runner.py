"""Writes to the runner: the log, annotations, the job summary and the outputs."""

from __future__ import annotations

import os
import secrets
import tempfile
from pathlib import Path

import click

from gatekeeper.github.confinement import in_container
from gatekeeper.render import annotations as commands
from gatekeeper.report import Report, RungResult, storage

LARGEST_SUMMARY = 1_000_000


def log(text: str) -> None:
    """Text that may come from the pull request: the runner is told to look for no commands in it."""
    token = secrets.token_hex(16)
    click.echo(f"::stop-commands::{token}\n{text}\n::{token}::")


def progress(name: str, result: RungResult | None) -> None:
    if result:
        click.echo(f"{name}: {result.status}")


def warn(message: str) -> None:
    click.echo(commands.command("warning", message, title="Gatekeeper"))


def complain(message: str) -> None:
    click.echo(commands.command("error", message, title="Gatekeeper"))


def annotate(report: Report) -> None:
    if lines := commands.render(report):
        click.echo(lines)


def summarise(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{markdown}\n")


def output(**values: str) -> None:
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in values.items()))


def save(report: Report, workspace: Path) -> str:
    """Write the report to a new folder, where no change can have put a link. Returns a path for later steps."""
    # Only a path from the workspace means the same in the container and outside it.
    parent = workspace if in_container(workspace) else Path(os.environ.get("RUNNER_TEMP") or tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="gatekeeper-report-", dir=parent))
    file = folder / "report.json"
    file.write_text(storage.dumps(report))
    (folder / ".gitignore").write_text("*\n")
    folder.chmod(0o755)
    if os.geteuid() == 0:
        owner = parent.stat()
        for path in (*folder.iterdir(), folder):
            os.chown(path, owner.st_uid, owner.st_gid)
    return str(file.relative_to(workspace) if in_container(workspace) else file)


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
