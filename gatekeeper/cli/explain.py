"""The `gatekeeper explain` command."""

from __future__ import annotations

import click

from gatekeeper.core.schema import suggest
from gatekeeper.core.text import one_line
from gatekeeper.errors import UsageError
from gatekeeper.rules import catalog, manual


@click.command("explain")
@click.argument("rule", required=False)
def command(rule: str | None) -> None:
    """Say what a rule means, why it is there, and how to clear it.

    With no RULE, or with a group such as `proof`, list the rules.
    """
    wanted = (rule or "").strip(" []`/").lower()
    found = [entry for name, entry in catalog().items() if wanted in ("", name, *name.split("/"))]
    if not found:
        fix = suggest(wanted, catalog())
        raise UsageError(f"unknown rule {one_line(wanted, 80)!r}; {fix} (`gatekeeper explain` lists them all)")
    if len(found) == 1:
        click.echo(manual.entry(found[0]))
        return
    width = max(len(entry.name) for entry in found)
    for entry in found:
        click.echo(f"{entry.name:{width}}  {entry.severity}  {one_line(entry.what)}")
