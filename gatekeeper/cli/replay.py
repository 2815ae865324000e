"""The `gatekeeper replay` command."""

from __future__ import annotations

import contextlib
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import click

from gatekeeper.cli import options
from gatekeeper.core.settings import AGENT_BRANCHES
from gatekeeper.core.text import count, one_line, sanitize
from gatekeeper.engine import replay
from gatekeeper.engine.replay import Commit, Replayed
from gatekeeper.engine.suggestion import Suggestion
from gatekeeper.errors import UsageError
from gatekeeper.github import scope
from gatekeeper.render.text import COLOURS
from gatekeeper.repo.git import Git
from gatekeeper.report import LADDER, Report, Severity, Status, Verdict, storage
from gatekeeper.rungs.context import Options

_DEFAULT_LAST = 20


@click.command("replay")
@click.argument("names", nargs=-1, metavar="[COMMIT...]")
@click.option("--last", type=click.IntRange(1), metavar="N", help=f"The last N merges. Default: {_DEFAULT_LAST}.")
@click.option("--agents-only", is_flag=True, help="Only commits that carry a coding agent's mark.")
@click.option("--keep-going", is_flag=True, help="Run every rung, even after one has failed.")
@click.option("--up-to", type=click.Choice(LADDER), metavar="RUNG", help="The highest rung to run.")
@click.option("--suggest", is_flag=True, help="Print the settings under which these commits would have gone through.")
@click.option("--format", "form", type=click.Choice(("text", "json")), default="text", help="json lists every report.")
@options.config
@options.python
@options.disposable
def command(
    names: tuple[str, ...],
    last: int | None,
    agents_only: bool,
    keep_going: bool,
    up_to: str | None,
    suggest: bool,
    form: str,
    config: Path | None,
    python: str | None,
    disposable: str | None,
) -> None:
    """Show what the gate would have said of commits that are already merged.

    Each is compared with its first parent, using today's environment. A COMMIT may be a range, as in v1.0..main.
    Exits with 0 whatever the verdicts are. When interrupted, it prints what it has.
    """
    if suggest and form == "json":
        raise UsageError("--suggest prints a gatekeeper.toml; leave out --format json")
    git = Git.find(Path.cwd())
    found = replay.commits(git, names or ("HEAD",), whole_history=bool(last) or not names)
    wanted = (commit for commit in found if not agents_only or _is_by_an_agent(git, commit))
    commits = list(islice(wanted, last or (None if names else _DEFAULT_LAST)))
    if not commits:
        why = "none carries an agent's mark" if agents_only else "the first commit has no parent to be compared with"
        raise UsageError(f"there is no commit to replay; {why}")
    # To know what a relaxed rung would let through, the rungs above it must run too.
    try_relaxing = form == "text"
    chosen = Options(
        config=config, python=python, disposable=disposable, keep_going=keep_going or try_relaxing, up_to=up_to
    )
    history: list[Replayed] = []
    reports: list[Report] = []
    try:
        with _progress_bar(len(commits), to_stderr=suggest or form == "json") as show:
            for commit in commits:
                history.append(each := replay.check(git, commit, chosen, try_relaxing))
                reports.append(each.complete if keep_going else each.report)
                show(_lines(commit, reports[-1]))
    except KeyboardInterrupt:
        click.echo(f"stopped after {len(reports)} of {count(len(commits), 'commit')}", err=True)
        click.echo(_result(history, reports, suggest, form))
        raise
    click.echo(_result(history, reports, suggest, form))


def _result(history: list[Replayed], reports: list[Report], suggest: bool, form: str) -> str:
    if form == "json":
        reasons = ({"needs_a_person": each.needs_a_person} for each in history)
        listed = [json.loads(storage.dumps(report)) | more for report, more in zip(reports, reasons, strict=False)]
        return json.dumps(listed, indent=2)
    suggestion = Suggestion.of(history)
    if suggest:
        return suggestion.as_toml()
    alone = sum(each.would_merge_alone for each in history)
    summary = f'{_summary(reports)}\nWith [human] mode = "auto", {alone} of {len(history)} would have needed no person.'
    if all(report.verdict is Verdict.PASS for report in reports):
        return summary
    return f"{summary}\nThe settings from `gatekeeper replay --suggest` {suggestion.summary}."


def _is_by_an_agent(git: Git, commit: Commit) -> bool:
    branch = re.match(r"Merge pull request #\d+ from [^/\s]+/(\S+)|Merge branch '([^']+)'", commit.subject)
    if branch and any(scope.matches(pattern, branch[1] or branch[2]) for pattern in AGENT_BRANCHES):
        return True
    addresses = re.findall(r"(?im)^\s*(?:author|co-authored-by):[^<\n]*<([^<>\s]+)>", replay.history_of(git, commit))
    return any(scope.is_agents_address(address.lower()) for address in addresses)


@contextlib.contextmanager
def _progress_bar(total: int, to_stderr: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that prints one commit's lines and moves the bar on. Off a terminal there is no bar."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    settings = {"transient": True, "redirect_stdout": False, "disable": not sys.stderr.isatty()}
    with Progress(*columns, console=Console(stderr=True), **settings) as bar:  # type: ignore[arg-type]
        task = bar.add_task("replaying", total=total)

        def show(text: str) -> None:
            bar.advance(task)
            bar.stop()
            click.echo(text, err=to_stderr)
            bar.start()

        yield show


def _reasons(report: Report) -> list[tuple[str, str, str]]:
    """The severity, rule and message of everything that a report says."""
    errors = [("error", rung.name, rung.summary) for rung in report.rungs if rung.status is Status.ERROR]
    return errors + [(found.severity.value, found.rule, found.message) for found in report.findings]


def _lines(commit: Commit, report: Report) -> str:
    verdict = click.style(f"{report.verdict:5}", fg=COLOURS[report.verdict], bold=True)
    first = {rule: text for level, rule, text in reversed(_reasons(report)) if level != Severity.WARN}
    lines = [f"{commit.sha[:9]} {verdict} {sanitize(one_line(commit.subject, 90))}"]
    return "\n".join(lines + [f"    {rule}: {sanitize(one_line(text))}" for rule, text in first.items()])


def _summary(reports: list[Report]) -> str:
    verdicts = Counter(report.verdict for report in reports)
    lines = ["", f"{count(len(reports), 'commit')}: " + ", ".join(f"{n} {v}" for v, n in verdicts.most_common())]
    by_rule = Counter(key for report in reports for key in {reason[:2] for reason in _reasons(report)})
    if by_rule:
        order = ["error", *Severity]
        ranked = sorted(by_rule.items(), key=lambda item: (order.index(item[0][0]), -item[1], item[0]))
        lines += ["", "commits  severity  rule", *(f"{n:7}  {level:8}  {rule}" for (level, rule), n in ranked)]
        lines += [
            "",
            "`gatekeeper explain RULE` explains a rule, and [severity] in gatekeeper.toml changes its effect.",
        ]
    return "\n".join(lines)
