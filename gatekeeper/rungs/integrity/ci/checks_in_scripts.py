"""Find the checks that a script runs: run it, make each call fail in turn, and see whether the script then fails."""

from __future__ import annotations

import contextlib
import difflib
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gatekeeper.repo.workflows.files import Files, Unreadable, join
from gatekeeper.repo.workflows.script import Script, simple_commands
from gatekeeper.rungs.integrity.ci import commands, tools
from gatekeeper.rungs.integrity.ci.check import Check
from gatekeeper.rungs.integrity.ci.dry_run import DryRun, DryRunner, Event, InvertedEvents, files_written
from gatekeeper.system.cache import digest

# These limits only bound the time that a script can cost.
_MOST_RUNS = 150  # of one script
_MOST_NESTED_SCRIPTS = 8  # this also stops a script that calls itself
_MOST_TURNS_OF_A_LOOP = 3  # in which a condition is inverted
_MOST_CHECKS_TRIED_ONE_BY_ONE = 4  # of those that a loop makes from one line
_MOST_LINES_SEARCHED = 2000  # for the line of a command

_ONE_PLAIN_COMMAND = re.compile(
    r"""
    (?!\w+=)                # it sets no variable first
    (?: [\w./=:,@+% -]      # characters that mean nothing to the shell
      | '[^']*'
      | "[^"$`\\]*"         # double quotes with nothing to expand
    )+
    """,
    re.VERBOSE,
)
_HAS_BRANCHES = re.compile(r"\b(if|while|until|trap)\b|\|\||&&|\$\?")
_READS_STATUS = re.compile(r"\$\{?\?|PIPESTATUS")
_TIMEOUT_STATUSES = (124, 137, 143)  # of `timeout`: its own, and those for SIGKILL and SIGTERM
# As when a test file cannot be imported. Status 5, no tests, is left out, since it is often forgiven on purpose.
_PYTEST_ERROR_STATUSES = (2, 3, 4)
_STATUS_IGNORED = "its exit status is ignored"
_NOTHING_INVERTED: InvertedEvents = frozenset()
_NO_LINE = 0  # of a command that was read from the script's text, and not seen in a run
ALL_TOOLS = ""


class CodeEdit(NamedTuple):
    """A step that alters the code, so that a later check does not see the change as it is."""

    misled_tool: str  # or ALL_TOOLS
    description: str


@dataclass(eq=False)
class JobScripts:
    """The scripts of one job, in order. What an earlier one exports or alters reaches the later ones."""

    files: Files
    runner: DryRunner
    exported: dict[str, str] = field(default_factory=dict)
    code_edits: frozenset[CodeEdit] = frozenset()

    def checks(self, script: Script, depth: int = 0) -> list[Check]:
        """Each check that `script` reaches. Those whose failure would not fail it have `cannot_fail` set."""
        if depth > _MOST_NESTED_SCRIPTS:
            raise Unreadable(f"{script.path} calls scripts that are nested too deeply")
        script = replace(script, variables=tuple((self.exported | dict(script.variables)).items()))
        runs = _ScriptRuns(self, script, depth)
        if _is_one_plain_command(script):  # it needs no dry run
            found = runs.checks_of(Event("run", tuple(shlex.split(script.text)), script.folder, script.variables))
        else:
            found = runs.checks() if script.text.strip() else []
        cannot_fail = _STATUS_IGNORED if script.failure_ignored else ""
        return [
            replace(
                check,
                restrictions=check.restrictions | script.restrictions,
                filters=(*script.filters, *check.filters),
                cannot_fail=check.cannot_fail or cannot_fail,
            )
            for check in found
        ]

    def exit_statuses(self, script: Script) -> set[int]:
        """The exit statuses, 0 or 1, that the script can have. Empty if it cannot be run."""
        runs = _ScriptRuns(self, script, depth=0)
        if runs.run().error:
            return set()
        return {runs.run(inverted).status for inverted in runs.branches()}


@dataclass(eq=False)
class _ScriptRuns:
    """The dry runs of one script.

    In the usual run every program succeeds. To invert a call or a condition is to give it the opposite answer, which
    makes the script take another branch.
    """

    job: JobScripts
    script: Script
    depth: int
    _runs: dict[InvertedEvents, DryRun] = field(default_factory=dict)
    _checks: dict[object, list[Check]] = field(default_factory=dict)

    def run(self, inverted: InvertedEvents = _NOTHING_INVERTED) -> DryRun:
        if inverted not in self._runs:
            if len(self._runs) >= _MOST_RUNS:
                raise Unreadable("it has too many branches to try")
            self._runs[inverted] = self.job.runner.run(self.script, inverted)
            if inverted and self.job.runner.seconds_left < 0:
                raise Unreadable("the scripts take too long to try")
        return self._runs[inverted]

    def checks(self) -> list[Check]:
        """Return the checks that the script reaches in any branch, each with whether it can fail the script.

        Where the dry runs cannot show that, the checks are guessed from the script's text and marked as unreadable.
        """
        usual = self.run()
        found = self._checks_in(usual)
        self.job.exported = self.job.exported | dict(usual.exported)
        if usual.error:
            return self._guessed_from_text(found, usual.error)
        if not found and not commands.mentions_a_check(self.script.text):
            return []
        error = ""
        try:
            branches = self._branches_successful_first()
            found = self._with_failures_tested(self._first_branch_to_reach_each_check(branches))
            always_fails = bool(self.run(branches[0]).status)
            no_check_can_fail = bool(found) and all(check.cannot_fail for check in found)
            if always_fails and not no_check_can_fail:
                error = "it fails even when every check passes"
        except Unreadable as cause:
            error = str(cause)
        if statement := self._case_on_unknown_value():
            error = f"only the runner can decide `{statement.words[0].strip()}`"
        return self._guessed_from_text(found, error) if error else found

    def _branches_successful_first(self) -> list[InvertedEvents]:
        if self.run().status or _HAS_BRANCHES.search(self.script.text):
            return sorted(self.branches(), key=lambda inverted: self.run(inverted).status)
        return [_NOTHING_INVERTED]

    def _first_branch_to_reach_each_check(self, branches: list[InvertedEvents]) -> dict[Check, InvertedEvents]:
        reached_by = {}
        for inverted in reversed(branches):  # so that an earlier branch overwrites a later one
            for check in self._checks_in(self.run(inverted)):
                reached_by[check] = inverted
        return reached_by

    def _case_on_unknown_value(self) -> Event | None:
        """Return a `case` on a value that only CI knows, if the script has one.

        Inverting cannot reach all its branches.
        """
        return next((event for run in self._runs.values() for event in run.events if event.kind == "case"), None)

    def branches(self) -> list[InvertedEvents]:
        """Return, for each branch, the events to invert in order to take it. The first is the usual run, with none."""
        branches = [_NOTHING_INVERTED]
        seen: set[str] = set()
        for inverted in branches:  # the list grows while it is read
            new = [key for key in self._conditions(inverted) if key not in seen]
            seen.update(new)
            branches += (inverted | {key} for key in new)
        return branches

    def checks_of(self, event: Event) -> list[Check]:
        """Return the checks that one call leads to."""
        key = (event.kind, event.words, event.folder, event.variables)
        if key not in self._checks:
            self._checks[key] = self._resolve(event) if event.kind in ("run", "write") else []
        return self._checks[key]

    def _checks_in(self, run: DryRun) -> list[Check]:
        return [check for event in run.events for check in self.checks_of(event)]

    def _conditions(self, inverted: InvertedEvents) -> dict[str, Event]:
        """Return, by key, the conditions and the calls other than checks in this run.

        Each may answer otherwise in CI. A loop repeats them at one place, and only its first few turns are kept.
        """
        by_place: dict[object, dict[str, Event]] = defaultdict(dict)
        for event in self.run(inverted).events:
            if event.kind in ("run", "condition") and not self.checks_of(event):
                # make tells no line numbers, so there each event has a place of its own.
                place = event.key if self.script.program == "make" else (event.line, event.words[0])
                by_place[place][event.key] = event
        conditions: dict[str, Event] = {}
        for turns in by_place.values():
            conditions.update(list(turns.items())[:_MOST_TURNS_OF_A_LOOP])
        return conditions

    def _with_failures_tested(self, reached_by: dict[Check, InvertedEvents]) -> list[Check]:
        """Make each check fail in turn. Of many that a loop makes from one line, try only the first and the last."""
        by_place: dict[object, list[Check]] = defaultdict(list)
        for check, inverted in reached_by.items():
            by_place[check.tool, check.path, check.line, check.cannot_fail, inverted].append(check)
        found: list[Check] = []
        for checks in by_place.values():
            if len(checks) <= _MOST_CHECKS_TRIED_ONE_BY_ONE:
                found += [self._with_failure_tested(check, reached_by[check]) for check in checks]
                continue
            first, last = (self._with_failure_tested(check, reached_by[check]) for check in (checks[0], checks[-1]))
            found += [first, last]
            learned = first.restrictions - checks[0].restrictions
            for check in checks[1:-1]:  # taken to behave as the first does
                found.append(replace(check, cannot_fail=first.cannot_fail, restrictions=check.restrictions | learned))
        return found

    def _with_failure_tested(self, check: Check, reaching: InvertedEvents) -> Check:
        """The check, with whether it can fail the script, and the conditions under which it cannot."""
        failing = self._inverted_to_fail(check, reaching)
        if check.cannot_fail:
            return check
        if not self.run(failing).status:
            return replace(check, cannot_fail=_STATUS_IGNORED)
        if self._is_followed_by_success(check):
            return replace(check, cannot_fail="the next command only reports success")
        restrictions = {*self._forgiven_failures(check, failing), *self._escaping_conditions(check, reaching, failing)}
        return replace(check, restrictions=check.restrictions | restrictions)

    def _inverted_to_fail(self, check: Check, reaching: InvertedEvents) -> InvertedEvents:
        """What to invert so that the check is reached and fails, and fails again whenever the script retries it."""
        usual = {event.key: event for event in self.run(reaching).events}
        failing = reaching | {key for key, event in usual.items() if check in self.checks_of(event)}
        after_failure = (event for event in self.run(failing).events if event.key not in usual)
        retries = (e for e in after_failure if any(_is_retry_of(other, check) for other in self.checks_of(e)))
        return failing | {event.key for event in retries}

    def _escaping_conditions(self, check: Check, reaching: InvertedEvents, failing: InvertedEvents) -> Iterator[str]:
        """The conditions whose other answer lets the script succeed without the check, or in spite of its failure."""
        if not _HAS_BRANCHES.search(self.script.text):
            return
        for start in (reaching, failing):
            for key, condition in self._conditions(start).items():
                other = self.run(start ^ {key})
                if not other.status and (start == failing or check not in self._checks_in(other)):
                    conjunction = "unless" if condition.status else "only if"
                    yield f"{conjunction} `{' '.join(condition.words)}`"

    def _forgiven_failures(self, check: Check, failing: InvertedEvents) -> Iterator[str]:
        """Describe each kind of failure, a time-out or a crash, that the script turns into success by reading `$?`."""
        if not _READS_STATUS.search(self.script.text):
            return
        statuses_by_cause = {
            "a time-out": _TIMEOUT_STATUSES if "timeout" in self.script.text else (),
            "an error": _PYTEST_ERROR_STATUSES if check.tool == "pytest" else (),
        }
        for cause, statuses in statuses_by_cause.items():
            for status in statuses:
                if not self.job.runner.run(self.script, failing, status).status:
                    yield f"{cause} (exit status {status}) counts as success"
                    break

    def _is_followed_by_success(self, check: Check) -> bool:
        """Whether a workflow's step ends in the check and then `exit 0`, `true` or `:`.

        That can only be meant to hide a failure, so it counts even where the runner's `bash -e` happens to defeat it.
        """
        ending = rf"(?m)^{re.escape(check.command)}[;\n]\s*(exit 0|true|:)\s*\Z"
        return self.script.path.endswith((".yml", ".yaml")) and bool(re.search(ending, self.script.text))

    def _guessed_from_text(self, seen: list[Check], error: str) -> list[Check]:
        """Return the `seen` checks and those that the script's text names, all marked as unreadable because of `error`.

        Such a check counts only while the script stays as it is.
        """
        script, found = self.script, list(seen)
        listed = list(simple_commands(script.text))
        for command in listed:
            if words := commands.from_first_check(command, in_makefile=script.program == "make"):
                with contextlib.suppress(Unreadable):
                    found += self.checks_of(Event("run", tuple(words), script.folder, script.variables, line=_NO_LINE))
        script_digest = digest([listed, script.flags, script.arguments])
        return [
            replace(check, unreadable=check.unreadable or error, script_digest=check.script_digest + script_digest)
            for check in found
        ]

    def _resolve(self, event: Event) -> list[Check]:
        """The checks that a call leads to. If the event alters the code, the job notes that for its later checks."""
        job, words = self.job, list(event.words)
        command = words if event.kind == "run" else []
        if commands.alters_code(command, files_written(event), event.folder, job.files):
            job.code_edits |= {CodeEdit(ALL_TOOLS, f"after `{' '.join(words)}`")}
        if event.kind != "run":
            return []
        path, line = self._place_of(event)
        called = commands.resolve(words, Script("", path, line, event.folder, event.variables), job.files)
        if isinstance(called, Check):
            check = self._after_code_edits(replace(called, command=shlex.join(words), path=path, line=line))
            return [self._with_own_script_tested(check)]
        scripts = (replace(script, variables=(*event.variables, *script.variables)) for script in called)
        return [check for script in scripts for check in job.checks(script, self.depth + 1)]

    def _place_of(self, event: Event) -> tuple[str, int]:
        """The file and the line of a call."""
        script = self.script
        if event.path and (sourced := join(event.folder, event.path)) in self.job.files:
            return sourced, event.line
        if script.program == "make" or event.line == _NO_LINE:
            return script.path, _most_similar_line(script, " ".join(event.words))
        return script.path, script.line + event.line - 1

    def _after_code_edits(self, check: Check) -> Check:
        """Return the check with the job's earlier edits of the code as restrictions.

        If the check itself rewrites files, as `ruff --fix` does, that is noted for the job's later checks.
        """
        earlier = {edit.description for edit in self.job.code_edits if edit.misled_tool in (ALL_TOOLS, check.tool)}
        check = replace(check, restrictions=check.restrictions | earlier)
        if tools.rewrites_files(check):
            self.job.code_edits |= {CodeEdit(check.tool, f"after `{check.command}`")}
        return check

    def _with_own_script_tested(self, check: Check) -> Check:
        """For a shell script that is itself the check, try whether it can ever fail.

        Any other check is returned as it is.
        """
        if not (script := check.own_script):
            return check
        exit_statuses = JobScripts(self.job.files, self.job.runner).exit_statuses(script)
        if exit_statuses == {0}:
            return replace(check, cannot_fail="the script always exits with 0", path=script.path, line=1)
        if not exit_statuses:
            return replace(check, unreadable=f"{script.path} cannot be run here", script_digest=digest(script.text))
        return check


def _is_one_plain_command(script: Script) -> bool:
    only_checks_syntax = "-n" in script.flags
    return (
        script.program == "bash" and not only_checks_syntax and bool(_ONE_PLAIN_COMMAND.fullmatch(script.text.strip()))
    )


def _most_similar_line(script: Script, command: str) -> int:
    """Return the number of the script's line that reads most like the command."""
    lines = script.text.lower().split("\n")[:_MOST_LINES_SEARCHED]
    # In a Makefile, only a line that starts with a tab is a command.
    lines = [line.strip() if script.program == "bash" or line.startswith("\t") else "" for line in lines]
    nearest = difflib.get_close_matches(command, lines, n=1, cutoff=0)[0]
    return script.line + lines.index(nearest)


def _is_retry_of(other: Check, check: Check) -> bool:
    """Whether `other` runs `check` again, as the second half of `pytest || pytest --lf` does."""
    again = replace(other, restrictions=other.restrictions - {"--lf", "--last-failed"}, requirements=check.requirements)
    return not other.cannot_fail and check in (other, again)
