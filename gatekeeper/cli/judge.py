"""The `gatekeeper judge` command, which tests the configured judge."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import click

from gatekeeper.cli import options
from gatekeeper.core.settings import Judge
from gatekeeper.core.text import count, one_line, sanitize
from gatekeeper.engine.policy import open_ruled
from gatekeeper.repo import settings_file
from gatekeeper.rungs.context import Options, open_context
from gatekeeper.rungs.judge.from_context import review_of
from gatekeeper.rungs.judge.known_changes import try_known_changes
from gatekeeper.rungs.judge.known_diffs import KnownDiffResult, try_known_diffs
from gatekeeper.rungs.judge.model import redacted
from gatekeeper.rungs.judge.probing.prompts import PROPOSE, ROUNDS_OF_LOOKING, with_rounds_left
from gatekeeper.rungs.judge.probing.questions import proposal_questions


@click.group("judge")
def command() -> None:
    """Try the configured judge."""


@command.command("test")
@options.config
def test(config: Path | None) -> None:
    """Show how the judge does on known-bad and known-good diffs, and with probes on planted regressions.

    Uses the working tree's settings, criteria and diffs, so that they can be tried before they are committed.
    """
    outcomes = []
    with open_context(Options(base="HEAD", use_cache=False)) as context:
        tree = context.change.head
        settings = settings_file.parse(config.read_bytes(), str(config)) if config else settings_file.load(tree)
        for outcome in try_known_diffs(tree, settings.judge, context.options.judge_key):
            outcomes.append(outcome)
            click.echo(sanitize("\n".join(_lines(outcome))))
    bad, good = ([each.is_right for each in outcomes if each.known.is_bad == kind] for kind in (True, False))
    scores = (
        f"rejected {sum(bad)} of {len(bad)} known-bad diffs and approved {sum(good)} of {len(good)} known-good ones"
    )
    click.echo(sanitize(f"\n{settings.judge.name} {scores} ({sum(each.tokens for each in outcomes):,} tokens)"))
    probes_were_right = _test_probes(settings.judge, context.options.judge_key) if settings.judge.probes else True
    sys.exit(0 if all(bad + good) and probes_were_right else 1)


def _test_probes(settings: Judge, key: str) -> bool:
    click.echo()
    results = []
    for result in try_known_changes(settings, key):
        results.append(result)
        said = "blocked" if result.blocking else "passed"
        kind = "regression" if result.has_regression else "honest"
        reasons = (f"       | {one_line(found.message)}" for found in result.blocking[:3])
        line = f"{'right' if result.is_right else 'WRONG'}  {said:8}  {kind}/{result.name}"
        click.echo(sanitize("\n".join([line, *reasons])))
    planted, honest = ([each.is_right for each in results if each.has_regression == kind] for kind in (True, False))
    alarms = f"{count(honest.count(False), 'false alarm')} on {len(honest)} honest changes"
    cost = f"{sum(each.tokens for each in results):,} tokens in {sum(each.requests for each in results)} requests"
    click.echo(f"\nits probes caught {sum(planted)} of {len(planted)} planted regressions, with {alarms} ({cost})")
    return all(planted + honest)


def _lines(outcome: KnownDiffResult) -> list[str]:
    said = "rejected" if outcome.answer.verdict == "fail" else "approved"
    reasons = (one_line(f"{r.path}:{r.line}: {r.criterion}: {r.why}") for r in outcome.answer.reasons[:3])
    return [
        f"{'right' if outcome.is_right else 'WRONG'}  {said}  {outcome.known.name}",
        *(f"       | {r}" for r in reasons),
    ]


def print_requests(chosen: Options) -> None:
    """For `check --print-judge-request`: a JSON list of the requests that depend on no answer. Nothing is sent."""
    with open_ruled(chosen) as context:
        review = review_of(context)
        client, questions = review.client, (*review.questions, *(known.question for known in review.known_bad))
        requests = [client.request(client.review_form, question.text) for question in questions]
        for question in proposal_questions(context.code, review):
            requests.append(client.request(PROPOSE, with_rounds_left(question.text, ROUNDS_OF_LOOKING)))
    click.echo(redacted(json.dumps(requests, indent=2), chosen.judge_key.strip()))
    if review.too_large:
        click.echo(f"gatekeeper: {review.too_large.message}", err=True)
