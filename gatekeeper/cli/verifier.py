"""The `gatekeeper verifier` commands."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from gatekeeper.cli import options
from gatekeeper.core.text import clip, count, one_line, sanitize
from gatekeeper.engine import standalone
from gatekeeper.errors import UsageError
from gatekeeper.render.text import reasons
from gatekeeper.report import Verdict
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Context, Options
from gatekeeper.rungs.verifiers import agent_prompt, completion, real_results, scaffold, scripts
from gatekeeper.rungs.verifiers.proving import Proof, prove
from gatekeeper.rungs.verifiers.verifier import at_head, named


@click.group("verifier")
def command() -> None:
    """Write and try verifiers: the check first, then a bad result, then the prompt."""


@command.command()
@click.argument("name")
@click.option("--kind", type=click.Choice(scaffold.KINDS), help="What it judges against. Default: rule.")
@click.option("--command", "shell", help="An existing check to adopt; {case} stands for a result's path.")
@click.option("--targets", multiple=True, metavar="GLOB", help="The real results that it guards. May be repeated.")
@click.option("--target", metavar="GOAL", help="What the last number printed must satisfy, as in '>= 0.9'.")
@click.option("--pending", is_flag=True, help="The project does not meet it yet: merge it first, then do the work.")
def new(
    name: str, kind: str | None, shell: str | None, targets: tuple[str, ...], target: str | None, pending: bool
) -> None:
    """Make a verifier's folder. It fails until you have filled it in."""
    with standalone.open_standalone(Options()) as context:
        kind = kind or ("target" if target else "rule")
        draft = scaffold.draft(context.config.verifiers.folder, name, kind, shell, targets, target, pending)
        made = scaffold.create(context.change.root, draft)
    click.echo(f"Made {made.folder}/. Next:")
    for number, step in enumerate(made.steps, 1):
        click.echo(f"  {number}. {step}")


@command.command()
@click.argument("name", required=False)
@options.python
@options.disposable
def test(name: str | None, python: str | None, disposable: str | None) -> None:
    """Show each case with the expected answer, the real one and the reason."""
    with standalone.open_standalone(Options(python=python, disposable=disposable)) as context:
        names = [name] if name else list(context.once(at_head))
        if not names:
            raise UsageError("the project has no verifier; make one with `gatekeeper verifier new NAME`")
        proofs = prove(context, [named(context, each) for each in names])
        for proof in proofs:
            click.echo(f"{click.style(sanitize(proof.verifier.name), bold=True)}: {_standing(context, proof)}")
            rows = [
                (
                    click.style("wrong", fg="red") if result.finding else click.style("ok", fg="green"),
                    _plain(result.label),
                    "accept" if result.good else "reject",
                    result.answer.outcome,
                    _plain(result.answer.headline),
                )
                for result in proof.results
            ]
            if rows:
                _table(("", "case", "must", "answer", "reason"), rows, indent="  ")
            click.echo(
                "".join(f"{line}\n" for line in reasons(dict.fromkeys(proof.findings))), nl=proof is not proofs[-1]
            )
        sys.exit(int(any(proof.failures(context) for proof in proofs)))


@command.command()
@click.argument("name")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@options.python
def run(name: str, path: Path | None, python: str | None) -> None:
    """Judge one result; without PATH, all that the verifier guards. Exit 0 accepts, 1 rejects, 3 is a crash."""
    with standalone.open_standalone(Options(python=python)) as context:
        answered = standalone.judge(context, named(context, name), path)
    for what, answer in answered:
        click.echo(f"{click.style(answer.outcome, fg='green' if answer.accepted else 'red')}: {_plain(what)}")
        said = [answer.reason] if answer.accepted or answer.rejected else [answer.headline, answer.detail]
        for line in sanitize(clip("\n".join(said).strip())).splitlines():
            click.echo(f"  {line}")
    sys.exit(standalone.verdict(answer for _, answer in answered).exit_code)


@command.command("list")
@options.python
@options.disposable
def list_(python: str | None, disposable: str | None) -> None:
    """Show what is proven, what is pending and since when, and what is unproven."""
    with standalone.open_standalone(Options(python=python, disposable=disposable)) as context:
        rows = []
        for proof in prove(context, context.once(at_head).values()):
            verifier = proof.verifier
            guards = "the repository" if verifier.whole_tree else ", ".join(verifier.settings.targets) or "-"
            cases = f"{sum(result.good for result in proof.results)} good, {len(verifier.bad)} bad"
            state = _standing(context, proof, True)
            if verifier.pending:
                from gatekeeper.audit.verifier_health import pending_since

                state += f"{', pending' if proof.failures(context) else ''} {pending_since(context, verifier)}"
            elif verifier.empty_targets and not verifier.whole_tree:
                state += f"; no file matches {_plain(', '.join(verifier.empty_targets))}"
            rows.append((_plain(verifier.name), verifier.kind, cases, _plain(guards), state))
        for found in scripts.unproven(context, scripts.files_in_repository(context)):
            standing = f"{click.style('unproven', fg='red')}: no-bad-case"
            rows.append((_plain(found.path or ""), "script", "0 good, 0 bad", "-", standing))
        broken = [verifier.settings_error for verifier in context.once(at_head).values() if verifier.settings_error]
    if rows:
        _table(("verifier", "kind", "cases", "guards", "state"), rows)
        click.echo("".join(f"{sanitize(message)}\n" for message in broken), nl=False)
    else:
        click.echo("The project has no verifier. Make one with `gatekeeper verifier new NAME`.")


@command.command()
@click.argument("name")
@options.python
@options.disposable
def prompt(name: str, python: str | None, disposable: str | None) -> None:
    """Print a prompt for the agent. Exit 1 unless the verifier is proven or pending."""
    with standalone.open_standalone(Options(python=python, disposable=disposable)) as context:
        [proof] = prove(context, [named(context, name)])
        faults = proof.failures(context)
    if faults or not proof.rejections:
        lines = [f"No prompt yet: '{_plain(name)}' is not proven.", *reasons(faults or proof.findings)]
        if any(fault.rule == "verifiers/rejected" for fault in faults):
            lines.append(
                f"If meeting it is the agent's task, add `pending = true` to {_plain(proof.verifier.settings_path)}."
            )
        _stop(*lines)
    click.echo(sanitize(agent_prompt.write(proof)))


@command.command()
@click.argument("name")
@click.option("--base", metavar="REF", help="The branch or commit that lacks the fix. Default: the default branch.")
@click.option("--force", is_flag=True, help="Finish though the verifier was weakened. The gate will ask a person.")
@options.python
@options.disposable
def done(name: str, base: str | None, force: bool, python: str | None, disposable: str | None) -> None:
    """Finish a pending verifier: remove `pending`, and save the patch that undoes the fix as its bad case."""
    chosen = Options(python=python, disposable=disposable)
    with standalone.open_standalone(chosen, base or standalone.branch_start(chosen)) as context:
        verifier = named(context, name)
        if not verifier.runnable or not (verifier.whole_tree or verifier.settings.targets):
            raise UsageError(
                f"verifier '{verifier.name}' judges nothing; give it a program and `targets`, or a `command`"
            )
        who, answer = f"'{_plain(verifier.name)}'", real_results.on_project(context, verifier)
        if not answer.accepted:
            said = "rejects" if answer.rejected else "crashes on"
            _stop(f"Not done: {who} {said} the project: {sanitize(answer.headline)}")
        if not force and (weakened := completion.loosenings(context, verifier)):
            _stop(
                f"Not done: {who} accepts only because it was weakened.",
                *reasons(weakened),
                "If the user agrees that the verifier was wrong, run this again with --force.",
            )
        bad = completion.find_bad_case(context, verifier)
        if bad is None and (needs := context.workspace.unchecked.take()):
            _stop(
                f"Not done: {who} could not be tried on the code from before your change.",
                *reasons([service_hold.of(needs)]),
            )
        if bad is None and (verifier.whole_tree or not verifier.bad):
            _stop(
                f"Not done: {who} does not reject the code from before your change, so nothing shows a fix.",
                "Restore the verifier and its tests if you edited them.",
                "If the fix is older, name a commit before it with --base.",
            )
        completion.save(context, verifier, bad.case if bad else None)
    if bad:
        click.echo(f"Saved {_plain(bad.case.path)}, which {who} rejects: {sanitize(bad.answer.headline)}")
    if verifier.pending:
        click.echo(f"Removed `pending` from {_plain(verifier.settings_path)}.")
    click.echo(f"Commit {_plain(verifier.folder)}/ with the fix.")


@command.command()
@click.argument("name")
@options.python
def pin(name: str, python: str | None) -> None:
    """Record that a person has reviewed the verifier: today's date, and the digests of the verifier's sources."""
    from gatekeeper.audit import pins

    with standalone.open_standalone(Options(python=python)) as context:
        verifier = named(context, name)
        pinned = pins.write(context, verifier)
    click.echo(f"Pinned {count(len(pinned.sources), 'source')} and the date in {verifier.folder}/pin.json. Commit it.")


def _stop(*lines: str) -> NoReturn:
    click.echo("\n".join(lines), err=True)
    sys.exit(Verdict.FAIL.exit_code)


def _standing(context: Context, proof: Proof, why: bool = False) -> str:
    rules = dict.fromkeys(fault.rule.partition("/")[2] for fault in proof.failures(context))
    if not rules:
        return click.style("pending", fg="yellow") if proof.verifier.pending else click.style("proven", fg="green")
    return click.style("unproven", fg="red") + (f": {', '.join(rules)}" if why else "")


def _plain(text: str) -> str:
    return sanitize(one_line(text, 120))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "") -> None:
    lines = [[click.style(cell, dim=True) for cell in header], *rows]
    widths = [max(len(click.unstyle(cell)) for cell in column) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - len(click.unstyle(cell))) for cell, width in zip(line, widths, strict=True))
        click.echo((indent + "  ".join(cells)).rstrip())
