"""Works out what the gate would have said of commits that are already merged. The checkout is only read."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gatekeeper.core.settings import Config
from gatekeeper.engine import gate
from gatekeeper.engine.ladder import not_run, run_rung, stopped_at
from gatekeeper.engine.policy import Policy
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo.change import Change, project_of
from gatekeeper.repo.git import Git
from gatekeeper.report import Report, RungResult, Status, Verdict
from gatekeeper.rungs import needs_a_person
from gatekeeper.rungs.context import Context, Options, open_context
from gatekeeper.trial import ignored_files

_MOST_SEARCHED = 5000


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    subject: str


@dataclass(frozen=True, eq=False)
class Replayed:
    commit: Commit
    complete: Report  # with the rungs above a failure too, unless the caller did not ask for those
    settings: Config = field(default_factory=Config)  # those that the commit leaves behind
    only_crashes: Mapping[str, RungResult] = field(default_factory=dict)  # lint and mypy under block = "crashes"
    needs_a_person: tuple[str, ...] = ()  # the rules that would have held it in auto mode, besides its own findings

    @property
    def would_merge_alone(self) -> bool:
        return self.complete.verdict is Verdict.PASS and not self.needs_a_person

    @property
    def report(self) -> Report:
        """As the gate gives it, which stops at the first failure."""
        rungs: list[RungResult] = []
        for rung in self.complete.rungs:
            rungs.append(not_run(rung.name, f"stopped at {stopper}") if (stopper := stopped_at(rungs)) else rung)
        return replace(self.complete, rungs=tuple(rungs))


def commits(git: Git, names: Sequence[str], whole_history: bool) -> Iterator[Commit]:
    """Newest first. A range, or any name with `whole_history`, gives what was merged into that branch."""
    for name in names:
        if name.startswith("-") or not all(git.commit(end or "HEAD") for end in name.split("..")):
            raise UsageError(f"unknown commit or range '{name}'")
        walks = whole_history or ".." in name
        limit = [f"--max-count={_MOST_SEARCHED if walks else 1}", "--first-parent"]
        for entry in git.names("log", "-z", "--no-show-signature", "--format=%H %P%n%s", *limit, name, "--"):
            header, _, subject = entry.partition("\n")
            sha, *parents = header.split()
            if parents:
                yield Commit(sha, tuple(parents), subject)
            elif not walks:
                raise UsageError(f"{name} has no parent to compare it with; in a shallow clone, fetch more history")


def history_of(git: Git, commit: Commit) -> str:
    """The authors and messages of a commit and, for a merge, of the commits that it brought in."""
    return git.text("log", "--no-show-signature", "--format=Author: <%ae>%n%B", f"{commit.parents[0]}..{commit.sha}")


def check(git: Git, commit: Commit, options: Options, try_relaxing: bool) -> Replayed:
    """The deterministic rungs on one commit, against its first parent, all in the sandbox."""
    project = project_of(options.directory.absolute(), git.root)
    with tempfile.TemporaryDirectory(prefix="gk-") as scratch:
        at_commit = git.with_env(GIT_INDEX_FILE=str(Path(scratch, "index")))
        at_commit.run("read-tree", commit.sha)
        change = Change.between(at_commit, commit.parents[0], commit.sha, project)

        def undecided(error: Exception) -> Replayed:
            setup = RungResult("setup", Status.ERROR, str(error))
            return Replayed(commit, Report(change.base_sha, commit.sha, (setup,), project))

        try:
            policy = Policy.of(change, options.config)
        except (UsageError, GateError) as error:
            return undecided(error)
        as_if_auto = replace(policy.ruling, human=replace(policy.ruling.human, enabled=True, mode="auto"))
        with open_context(options, change, lambda _: as_if_auto) as context:
            context.workspace.always_sandboxed = True
            context.workspace.ignored = ignored_files.ignored(git)  # such as a generated _version.py
            context.workspace.python  # noqa: B018 - a wrong --python is the user's mistake, not this commit's
            try:
                report = gate.examine(context, policy)
            except (UsageError, GateError) as error:
                return undecided(error)
            relaxed = _under_only_crashes(context, policy.ruling, report) if try_relaxing else {}
            rules = _why_a_person(report, context, as_if_auto) if report.has_evidence else ()
            return Replayed(commit, report, policy.proposed or policy.ruling, relaxed, rules)


def _why_a_person(report: Report, context: Context, config: Config) -> tuple[str, ...]:
    reasons = needs_a_person.reasons(report, context.change, context.project, config)
    return tuple(dict.fromkeys(each.rule for each in reasons))


def _under_only_crashes(context: Context, config: Config, report: Report) -> dict[str, RungResult]:
    """The rungs for which that setting can matter: one that blocked, or both if a suppression was added."""
    lint, mypy = (replace(settings, block="crashes") for settings in (config.lint, config.mypy))
    relaxed = context.with_config(replace(config, lint=lint, mypy=mypy))
    suppresses = any(found.rule in ("integrity/suppression", "integrity/finding-hidden") for found in report.findings)
    rungs = (rung for rung in report.rungs if rung.name in ("lint", "mypy"))
    wanted = (rung.name for rung in rungs if rung.status in (Status.FAIL, Status.HOLD) or suppresses)
    return {name: run_rung(name, relaxed) for name in wanted if config.rung(name) != relaxed.config.rung(name)}
