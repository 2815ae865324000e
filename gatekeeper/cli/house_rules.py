"""The commands `gatekeeper verifier draft` and `gatekeeper verifier suggest`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from gatekeeper.cli import options
from gatekeeper.core.text import count, one_line, sanitize
from gatekeeper.drafting import own_agent, sorting
from gatekeeper.drafting.drafting import Drafter, GivenUp, Proven, Refused
from gatekeeper.drafting.folder import Rule
from gatekeeper.drafting.shown import ShownProject
from gatekeeper.engine import standalone
from gatekeeper.errors import UsageError
from gatekeeper.project import instructions
from gatekeeper.render.text import reasons
from gatekeeper.report import Verdict
from gatekeeper.rungs.context import Context, Options
from gatekeeper.rungs.judge.client import Client
from gatekeeper.rungs.judge.prompt import Form
from gatekeeper.rungs.verifiers import looking_back, scaffold

_USUAL_HISTORY = 20  # commits
_LONGEST_SENTENCE = 1000
_MOST_VIOLATIONS_SHOWN = 5


@click.command()
@click.argument("name")
@click.argument("sentence")
@click.option(
    "--history",
    type=click.IntRange(0, 1000),
    default=_USUAL_HISTORY,
    metavar="N",
    help="Commits to look back over. Default: 20.",
)
@options.config
@options.python
def draft(name: str, sentence: str, history: int, config: Path | None, python: str | None) -> None:
    """Have the judge's model write a verifier for a rule, and prove it. Exit 1 if it is refused or not proven."""
    sentence = " ".join(sentence.split())
    if not sentence or len(sentence) > _LONGEST_SENTENCE:
        raise UsageError(
            f'give the rule in 1 to {_LONGEST_SENTENCE} characters, as in "Never call print in the package."'
        )
    with standalone.open_standalone(Options(config=config, python=python)) as context:
        folder = scaffold.new_folder(context.change.root, context.config.verifiers.folder, name)
        rule = Rule(name, folder, sentence, instructions.file_with(context.change.head, sentence))
        if not _has_a_model(context):
            click.echo("No model is configured under [judge], so here is the task for your own agent.\n", err=True)
            click.echo(sanitize(own_agent.brief(rule, history or _USUAL_HISTORY)))
            return
        project = ShownProject(context.layout, context.config.judge)
        drafter = Drafter(rule, project, context.verifiers, lambda form, text: _ask(context, form, text), _progress)
        result = drafter.draft()
        if not isinstance(result, Proven):
            _stop(result, rule, context.config.judge.criteria)
        scaffold.create(context.change.root, scaffold.Draft(folder, result.files))
        _show(result, rule)
        if history:
            past = looking_back.over(context.verifiers.runner, result.proof.verifier, history)
            click.echo(sanitize("\n".join(looking_back.in_words(past))))
    click.echo(
        f"A model wrote this check, and it will run outside the sandbox. Read {sanitize(folder)}/, then commit it."
    )


def _has_a_model(context: Context) -> bool:
    return context.config.judge.enabled and context.config.judge.provider is not None


def _ask(context: Context, form: Form[Any], question: str) -> Any:
    """Each request gets the judge's whole time limit."""
    return Client(context.config.judge, context.change.head, context.cache, context.options.judge_key).ask(
        form, question
    )


def _progress(line: str) -> None:
    click.echo(line, err=True)


def _show(result: Proven, rule: Rule) -> None:
    verifier, old = result.proof.verifier, result.old_violations
    cases = f"{count(len(verifier.bad), 'bad case')}, and accepts {count(len(verifier.good), 'good one')}"
    lines = [f"Made {rule.folder}/. It is proven: it rejects {cases}."]
    if old:
        lines.append(
            f"The project has {count(len(old), 'violation')} today. With `new_only = true`, only new ones count:"
        )
        lines += (f"  {one_line(reason)}" for reason in old[:_MOST_VIOLATIONS_SHOWN])
    else:
        lines.append("The project has no violation today.")
    click.echo(sanitize("\n".join(lines)))


def _stop(result: Refused | GivenUp, rule: Rule, criteria: str | None) -> NoReturn:
    if isinstance(result, Refused):
        place = criteria or "a file of criteria, and name that file as `criteria` under [judge]"
        lines = [
            f"Refused: {one_line(result.why, 500)}",
            f"To have the judge watch for it, add this line to {place}:",
            "",
            f"- {rule.sentence}",
        ]
        click.echo(sanitize("\n".join(lines)))
    else:
        click.echo("\n".join([sanitize(f"Not proven: {one_line(result.why, 500)}"), *reasons(result.faults)]))
        click.echo("Nothing was written. Make the sentence more exact, and try again.")
    sys.exit(Verdict.FAIL.exit_code)


@click.command()
@options.config
def suggest(config: Path | None) -> None:
    """List the rules in the agents' instruction files and CONTRIBUTING.md, and what enforces each."""
    with standalone.open_standalone(Options(config=config)) as context:
        ask = (lambda form, text: _ask(context, form, text)) if _has_a_model(context) else None
        project = ShownProject(context.layout, context.config.judge)
        rules = list(sorting.rules_of(project, context.verifiers.sides.head.values(), ask))
    if not rules:
        click.echo("Found no rule in AGENTS.md, CLAUDE.md, CONTRIBUTING.md or another instruction file.")
        return
    for standing in sorting.Standing:
        if own := [rule for rule in rules if rule.standing is standing]:
            click.echo(click.style(f"{standing} ({len(own)}):", bold=True))
            for rule in own:
                by = f" [{one_line(rule.by)}]" if rule.by else ""
                click.echo(sanitize(f"  {one_line(rule.path)}: {one_line(rule.sentence, _LONGEST_SENTENCE)}{by}"))
            click.echo()
    click.echo("To enforce a rule, run: gatekeeper verifier draft NAME 'SENTENCE'")
