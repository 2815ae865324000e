"""The `gatekeeper hook` command."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import click

from gatekeeper.agent import commit, elsewhere, start, stop, turn, twin_hooks
from gatekeeper.agent.adapters import ADAPTERS, MOST_INPUT, read_event
from gatekeeper.agent.event import Event
from gatekeeper.cli import options, terminal
from gatekeeper.core.settings import IN_JUDGE_VARIABLE
from gatekeeper.core.text import sanitize
from gatekeeper.engine import gate
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo.change import project_of
from gatekeeper.repo.git import Git
from gatekeeper.report import DETERMINISTIC, LADDER, Verdict
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Options
from gatekeeper.system.cache import Cache


class _Hook(click.Command):
    """Exits with 1 when nothing was checked. An agent takes 2, and Gemini 3 too, for "block", and would loop."""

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
        except (GateError, OSError) as error:
            if ctx.params["pre_commit"]:
                raise
            _refuse(str(error))


def _refuse(message: str) -> NoReturn:
    click.echo(sanitize(f"gatekeeper: nothing was checked: {message}"), err=True)
    sys.exit(1)


@click.command("hook", cls=_Hook)
@click.option("--agent", type=click.Choice(ADAPTERS), default="claude", help="Whose hook this is. Default: claude.")
@click.option("--start", "is_start", is_flag=True, help="Note the working tree as a conversation starts.")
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
    is_start: bool,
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

    Reads the agent's event on standard input, and sends the agent back to work while its change fails.
    After `hook --start` at the start of the conversation, only what is new since then counts.
    """
    if os.environ.get(IN_JUDGE_VARIABLE):  # the agent is our own judge
        if not is_start:
            click.echo("{}")
        return
    chosen = Options(base=base, config=config, python=python, up_to=up_to, fail_fast=True, require=require)
    chosen = replace(chosen, disposable=disposable)
    if pre_commit:
        if is_start:
            raise UsageError("--start is for an agent's hook; leave out --start or --pre-commit")
        commit.leave_hook_environment()
        folder = Git.find(Path.cwd()).root / project if project else Path.cwd()
        report = gate.check(commit.with_reachable_base(replace(chosen, directory=folder)))
        terminal.show(service_hold.for_an_agent(report))
        sys.exit(0 if report.verdict is Verdict.HOLD else report.verdict.exit_code)
    adapter, decision = ADAPTERS[agent], stop.Decision()
    event = read_event(adapter, b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MOST_INPUT + 1), is_start)
    if is_start:  # it prints nothing, since agents add that output to the model's context
        start.note(Git.find(Path(event.cwd).absolute()), event, with_tree=not event.resumed)
        return
    if not event.aborted:
        git = Git.find(Path(event.cwd).absolute())
        noted = start.note(git, event, with_tree=False)
        folder = _project_folder(git, event, noted, project)
        memory = Cache.of(git.root / project_of(folder, git.root))
        with twin_hooks.taking_turns(adapter, event, memory) as is_unanswered:
            if is_unanswered:
                chosen = replace(chosen, directory=folder, affected=affected)
                checked = turn.check(git, chosen, noted)
                other_work = elsewhere.check(git, chosen, noted) if noted else []
                checked = elsewhere.added_to(checked, other_work)
                decision = stop.decide(checked, event, memory, repeats, only_failures)
                elsewhere.settle(other_work, checked.new.verdict, decision)
    if decision.message and not (decision.send_back or adapter.can_tell_the_person):
        click.echo(decision.message, err=True)  # the agent's log of hooks keeps it
    if reply := adapter.reply(decision):
        click.echo(reply)


def _project_folder(git: Git, event: Event, noted: start.Start | None, project: str | None) -> Path:
    """The chosen project, or the one that the agent is in. At a monorepo's root, the one that it started in."""
    if project:
        if not (git.root / project).is_dir():
            raise UsageError(f"--project: {git.root / project} is not a folder; name the project's folder")
        return git.root / project
    started_in = noted.project if noted and (git.root / noted.project).is_dir() else ""
    return git.root / (project_of(Path(event.cwd), git.root) or started_in)
