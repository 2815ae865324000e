"""The `gatekeeper action` command, which is the entry point of the GitHub Action."""

from __future__ import annotations

import sys

import click

from gatekeeper.github import inputs


@click.command(
    "action",
    params=[click.Option([f"--{name}"], help=text) for name, text in inputs.OPTIONS.items()],
)
def command(**given: str | None) -> None:
    """Judge the pull request of a GitHub Actions event.

    Each option is one of the action's inputs, and is also read from INPUT_<NAME>. The token is read from
    INPUT_TOKEN or GITHUB_TOKEN.
    """
    from gatekeeper.github import action

    sys.exit(action.run({name.replace("_", "-"): value for name, value in given.items()}))
