"""The `gatekeeper verifier` commands."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from gatekeeper.cli import house_rules, options
from gatekeeper.core.text import clip, count, one_line, sanitize
from gatekeeper.engine import standalone
from gatekeeper.errors import UsageError
from gatekeeper.render.text import reasons
from gatekeeper.repo.change import Change
from gatekeeper.report import Verdict
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Options
from gatekeeper.rungs.verifiers import agent_prompt, check_scripts, completion, looking_back, scaffold, unproven_scripts
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.trial.unchecked import Need


@click.group("verifier")
def command() -> None:
    """Write and try verifiers: the check first, then a bad result, then the prompt."""


command.add_command(house_rules.draft)
command.add_command(house_rules.suggest)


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
        request = scaffold.Request(name, kind or ("target" if target else "rule"), shell, targets, target, pending)
        made = scaffold.create(context.change.root, scaffold.draft(context.config.verifiers.folder, request))
    click.echo(f"Made {made.folder}/. Next:")
    for number, step in enumerate(made.steps, 1):
        click.echo(f"  {number}. {step}")


@command.command()
@click.argument("name", required=False)
@click.option("--history", type=click.IntRange(1, 1000), metavar="N", help="Also judge the last N commits.")
@options.python
@options.disposable
def test(name: str | None, history: int | None, python: str | None, disposable: str | None) -> None:
    """Show each case with the expected answer, the real one and the reason."""
    with standalone.open_standalone(Options(python=python, disposable=disposable)) as context:
        sides = context.verifiers.sides
        names = [name] if name else list(sides.head)
        if not names:
            raise UsageError("the project has no verifier; make one with `gatekeeper verifier new NAME`")
        proofs = context.verifiers.prover.proofs_of([sides.named(each) for each in names])
        for proof in proofs:
            if proof is not proofs[0]:
                click.echo()
            _show_cases(proof)
            if history and proof.verifier.runnable and proof.verifier.judges_the_project:
                past = looking_back.over(context.verifiers.runner, proof.verifier, history)
                click.echo(sanitize("\n".join(looking_back.in_words(past))))
            elif history:
                click.echo("  It has no `targets` to look for in earlier commits.")
    sys.exit(int(any(proof.failures for proof in proofs)))


def _show_cases(proof: Proof) -> None:
    click.echo(f"{click.style(sanitize(proof.verifier.name), bold=True)}: {_standing(proof)}")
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
    for line in reasons(dict.fromkeys(proof.findings)):
        click.echo(line)


@command.command()
@click.argument("name")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@options.python
def run(name: str, path: Path | None, python: str | None) -> None:
    """Judge one result; without PATH, all that the verifier guards. Exit 0 accepts, 1 rejects, 3 is a crash."""
    chosen = Options(python=python)
    with standalone.open_standalone(chosen, standalone.branch_start(chosen)) as context:  # the base, for `new_only`
        answered = standalone.judge(context.verifiers.runner, context.verifiers.sides.named(name), path)
    for what, answer in answered:
        click.echo(f"{click.style(answer.outcome, fg='green' if answer.accepted else 'red')}: {_plain(what)}")
        said = [answer.reason] if answer.is_yes_or_no else [answer.headline, answer.detail]
        for line in sanitize(clip("\n".join(said).strip())).splitlines():
            click.echo(f"  {line}")
    sys.exit(standalone.verdict(answer for _, answer in answered).exit_code)


@command.command("list")
@options.python
@options.disposable
def list_(python: str | None, disposable: str | None) -> None:
    """Show what is proven, what is pending and since when, and what is unproven."""
    with standalone.open_standalone(Options(python=python, disposable=disposable)) as context:
        sides, prover = context.verifiers.sides, context.verifiers.prover
        proofs = prover.proofs_of(sides.head.values())
        since = _pending_since(context.change, [verifier for verifier in sides.head.values() if verifier.pending])
        rows = [_row_of(proof, since.get(proof.verifier)) for proof in proofs]
        scripts = check_scripts.in_repository(context.change, context.layout, sides.settings.ignore)
        for found in unproven_scripts.check(prover, sides, scripts):
            standing = f"{click.style('unproven', fg='red')}: no-bad-case"
            rows.append((_plain(found.path or ""), "script", "0 good, 0 bad", "-", standing))
        broken = [verifier.settings_error for verifier in sides.head.values() if verifier.settings_error]
    if rows:
        _table(("verifier", "kind", "cases", "guards", "state"), rows)
        click.echo("".join(f"{sanitize(message)}\n" for message in broken), nl=False)
    else:
        click.echo("The project has no verifier. Make one with `gatekeeper verifier new NAME`.")


def _pending_since(change: Change, pending: Sequence[Verifier]) -> dict[Verifier, str]:
    if not pending:
        return {}
    from gatekeeper.audit.history import History  # brings in the whole audit
    from gatekeeper.audit.verifier_health import pending_since

    history = History.of(change)
    return {verifier: pending_since(history, verifier) for verifier in pending}


def _row_of(proof: Proof, pending_since: str | None) -> tuple[str, ...]:
    verifier = proof.verifier
    guards = "the repository" if verifier.whole_tree else ", ".join(verifier.settings.targets) or "-"
    cases = f"{sum(result.good for result in proof.results)} good, {len(verifier.bad)} bad"
    state = _standing(proof)
    if proof.failures:
        state += ": " + ", ".join(dict.fromkeys(fault.rule.partition("/")[2] for fault in proof.failures))
    if pending_since:
        state += f", pending {pending_since}" if proof.failures else f" {pending_since}"
    elif verifier.empty_targets and not verifier.whole_tree:
        state += f"; no file matches {_plain(', '.join(verifier.empty_targets))}"
    return _plain(verifier.name), verifier.kind, cases, _plain(guards), state


@command.command()
@click.argument("name")
@options.python
@options.disposable
def prompt(name: str, python: str | None, disposable: str | None) -> None:
    """Print a prompt for the agent. Exit 1 unless the verifier is proven or pending."""
    with standalone.open_standalone(Options(python=python, disposable=disposable)) as context:
        proof = context.verifiers.prover.proof_of(context.verifiers.sides.named(name))
        base = standalone.unpushed_base(context.change, proof.verifier)
    faults = proof.failures
    if faults or not proof.rejections:
        lines = [f"No prompt yet: '{_plain(name)}' is not proven.", *reasons(faults or proof.findings)]
        if any(fault.rule == "verifiers/rejected" for fault in faults):
            lines.append(
                f"If meeting it is the agent's task, add `pending = true` to {_plain(proof.verifier.settings_path)}."
            )
        _stop(*lines)
    click.echo(sanitize(agent_prompt.write(proof, base)))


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
        sides, runner = context.verifiers.sides, context.verifiers.runner
        verifier = sides.named(name)
        who = f"'{_plain(verifier.name)}'"
        _stop_unless_met(runner, verifier)
        if not force and (weakened := completion.loosenings(context.verifiers.prover, sides, verifier)):
            _stop(
                f"Not done: {who} accepts only because it was weakened.",
                *reasons(weakened),
                "If the user agrees that the verifier was wrong, run this again with --force.",
            )
        bad = completion.find_bad_case(runner, sides, verifier)
        if bad is None:
            _stop_if_it_needs_a_new_bad_case(verifier, context.workspace.unchecked.take())
        completion.save(context.change.root, verifier, bad.case if bad else None)
    if bad:
        click.echo(f"Saved {_plain(bad.case.path)}, which {who} rejects: {sanitize(bad.answer.headline)}")
    if verifier.pending:
        click.echo(f"Removed `pending` from {_plain(verifier.settings_path)}.")
    click.echo(f"Commit {_plain(verifier.folder)}/ with the fix.")


def _stop_unless_met(runner: Runner, verifier: Verifier) -> None:
    if not (verifier.runnable and verifier.judges_the_project):
        raise UsageError(f"{verifier.title} judges nothing; give it a program and `targets`, or a `command`")
    answer = runner.on_project(verifier)
    if not answer.accepted:
        said = "rejects" if answer.rejected else "crashes on"
        _stop(f"Not done: '{_plain(verifier.name)}' {said} the project: {sanitize(answer.headline)}")


def _stop_if_it_needs_a_new_bad_case(verifier: Verifier, unchecked: Sequence[Need]) -> None:
    """None was found. A verifier of results that has a bad case already can do without."""
    who = f"'{_plain(verifier.name)}'"
    if unchecked:
        hold = service_hold.of(unchecked)
        _stop(f"Not done: {who} could not be tried on the code from before your change.", *reasons([hold]))
    if verifier.whole_tree or not verifier.bad:
        _stop(
            f"Not done: {who} does not reject the code from before your change, so nothing shows a fix.",
            "Restore the verifier and its tests if you edited them.",
            "If the fix is older, name a commit before it with --base.",
        )


@command.command()
@click.argument("name")
@options.python
def pin(name: str, python: str | None) -> None:
    """Record that a person has reviewed the verifier: today's date, and the digests of the verifier's sources."""
    from gatekeeper.audit import pins

    with standalone.open_standalone(Options(python=python)) as context:
        verifier = context.verifiers.sides.named(name)
        pinned = pins.write(context.executor, verifier)
    click.echo(f"Pinned {count(len(pinned.sources), 'source')} and the date in {verifier.folder}/pin.json. Commit it.")


def _stop(*lines: str) -> NoReturn:
    click.echo("\n".join(lines), err=True)
    sys.exit(Verdict.FAIL.exit_code)


def _standing(proof: Proof) -> str:
    if proof.failures:
        return click.style("unproven", fg="red")
    return click.style("pending", fg="yellow") if proof.verifier.pending else click.style("proven", fg="green")


def _plain(text: str) -> str:
    return sanitize(one_line(text, 120))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "") -> None:
    lines = [[click.style(cell, dim=True) for cell in header], *rows]
    widths = [max(len(click.unstyle(cell)) for cell in column) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - len(click.unstyle(cell))) for cell, width in zip(line, widths, strict=True))
        click.echo((indent + "  ".join(cells)).rstrip())
