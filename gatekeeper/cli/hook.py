"""The `gatekeeper hook` command."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import click

from gatekeeper.agent import commit, stop, twin_hooks
from gatekeeper.agent.adapters import ADAPTERS, MOST_INPUT, read_event
from gatekeeper.cli import options, terminal
from gatekeeper.core.settings import IN_JUDGE_VARIABLE
from gatekeeper.core.text import sanitize
from gatekeeper.engine import gate
from gatekeeper.errors import UsageError
from gatekeeper.repo.change import project_of
from gatekeeper.repo.git import Git
from gatekeeper.report import DETERMINISTIC, LADDER, Verdict
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Options
from gatekeeper.system.cache import Cache


class _Hook(click.Command):
    """To a Stop hook's caller, our exit code for bad usage means "block": the agent would be sent round for ever."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            _refuse(error.format_message())

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except UsageError as error:
            _refuse(str(error))


def _refuse(message: str) -> NoReturn:
    click.echo(sanitize(f"gatekeeper: nothing was checked: {message}"), err=True)
    sys.exit(1)


@click.command("hook", cls=_Hook)
@click.option("--agent", type=click.Choice(ADAPTERS), default="claude", help="Whose hook this is. Default: claude.")
@options.base
@click.option("--up-to", type=click.Choice(LADDER), default=DETERMINISTIC[-1], metavar="RUNG", help="Default: proof.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="How often one failure may block. Default: 3.")
@click.option("--project", metavar="FOLDER", help="In a monorepo, the project's folder from the repository's root.")
@click.option(
    "--pre-commit", is_flag=True, help="Serve as a pre-commit hook: print the report, and let a hold through."
)
@click.option("--affected/--all-tests", help="Leave out the tests that the edits cannot reach. Default: --all-tests.")
@click.option("--only-failures", is_flag=True, help="Never send the agent back for a hold or a warning.")
@options.require
@options.config
@options.python
@options.disposable
def command(
    agent: str,
    base: str | None,
    up_to: str,
    repeats: int,
    project: str | None,
    pre_commit: bool,
    affected: bool,
    only_failures: bool,
    require: tuple[str, ...],
    config: Path | None,
    python: str | None,
    disposable: str | None,
) -> None:
    """Serve as a coding agent's end-of-turn hook, or as a pre-commit hook.

    Reads the agent's event on standard input, and sends the agent back to work while the change fails.
    """
    if os.environ.get(IN_JUDGE_VARIABLE):  # the agent that wants to stop is our own judge
        click.echo("{}")
        return
    chosen = Options(base=base, config=config, python=python, up_to=up_to, fail_fast=True, require=require)
    chosen = replace(chosen, disposable=disposable)
    if pre_commit:
        commit.leave_hook_environment()
        report = gate.check(commit.with_reachable_base(_located(chosen, Path.cwd(), project)))
        terminal.show(service_hold.for_an_agent(report))
        sys.exit(0 if report.verdict is Verdict.HOLD else report.verdict.exit_code)
    adapter, decision = ADAPTERS[agent], stop.Decision()
    event = read_event(adapter, b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MOST_INPUT + 1))
    if not event.aborted:
        chosen = _located(replace(chosen, affected=affected), Path(event.cwd).absolute(), project)
        root = Git.find(chosen.directory).root
        memory = Cache.of(root / project_of(chosen.directory, root))
        with twin_hooks.taking_turns(adapter, event, memory) as is_unanswered:
            if is_unanswered:
                decision = stop.decide(gate.check(chosen), event, memory, repeats, only_failures)
    if decision.message and not (decision.send_back or adapter.can_tell_the_person):
        click.echo(decision.message, err=True)  # the agent's log of hooks keeps it
    if reply := adapter.reply(decision):
        click.echo(reply)


def _located(chosen: Options, folder: Path, project: str | None) -> Options:
    return replace(chosen, directory=Git.find(folder).root / project if project else folder)
