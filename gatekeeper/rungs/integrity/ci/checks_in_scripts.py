"""Find the checks that a script runs: run it, make each call fail in turn, and see whether the script then fails."""

from __future__ import annotations

import contextlib
import difflib
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gatekeeper.repo.workflows.files import Files, Unreadable, join
from gatekeeper.repo.workflows.script import Script, simple_commands
from gatekeeper.rungs.integrity.ci import commands, tools
from gatekeeper.rungs.integrity.ci.check import Check
from gatekeeper.rungs.integrity.ci.dry_run import DryRun, DryRunner, Event, files_written
from gatekeeper.system.cache import digest

_MOST_RUNS = 150  # of one script
_DEEPEST = 8
_ONE_COMMAND = re.compile(r"""(?!\w+=)(?:[\w./=:,@+% -]|'[^']*'|"[^"$`\\]*")+""")
_BRANCHES = re.compile(r"\b(if|while|until|trap)\b|\|\||&&|\$\?")
_READS_STATUS = re.compile(r"\$\{?\?|PIPESTATUS")
_KILLED = (124, 137, 143)  # by `timeout`
_ERRORS = (2, 3, 4)  # of pytest, as when a test file cannot be imported; 5, no tests, is often forgiven on purpose
_IGNORED = "its exit status is ignored"
InvertedEvents = frozenset[str]  # the keys of the calls and conditions that give the opposite of their usual answer


@dataclass(eq=False)
class JobScripts:
    """The scripts of one job, in order. What an earlier one exports or alters reaches the later ones."""

    files: Files
    runner: DryRunner
    exported: dict[str, str] = field(default_factory=dict)
    code_edits: frozenset[tuple[str, str]] = frozenset()  # the tool that it misleads ("" for all), and how

    def checks(self, script: Script, depth: int = 0) -> list[Check]:
        """Each check that `script` reaches. Those whose failure would not fail it have `cannot_fail` set."""
        if depth > _DEEPEST:
            raise Unreadable(f"{script.path} calls scripts that are nested too deeply")
        script = replace(script, variables=tuple((self.exported | dict(script.variables)).items()))
        runs = _ScriptRuns(self, script, depth)
        if script.program == "bash" and "-n" not in script.flags and _ONE_COMMAND.fullmatch(script.text.strip()):
            found = runs.checks_of(Event("run", tuple(shlex.split(script.text)), script.folder, script.variables))
        else:
            found = runs.checks() if script.text.strip() else []
        cannot_fail = _IGNORED if script.failure_ignored else ""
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
        runs = _ScriptRuns(self, script, 0)
        return set() if runs.run().error else {runs.run(inverted).status for inverted in runs.branches()}


@dataclass(eq=False)
class _ScriptRuns:
    """The runs of one script."""

    job: JobScripts
    script: Script
    depth: int
    _runs: dict[InvertedEvents, DryRun] = field(default_factory=dict)
    _checks: dict[object, list[Check]] = field(default_factory=dict)

    def run(self, inverted: InvertedEvents = frozenset()) -> DryRun:
        if inverted not in self._runs:
            if len(self._runs) >= _MOST_RUNS:
                raise Unreadable("it has too many branches to try")
            self._runs[inverted] = self.job.runner.run(self.script, inverted)
            if inverted and self.job.runner.seconds_left < 0:
                raise Unreadable("the scripts take too long to try")
        return self._runs[inverted]

    def checks(self) -> list[Check]:
        usual = self.run()
        error = usual.error
        found = self._checks_in(usual)
        self.job.exported = self.job.exported | dict(usual.exported)
        if not error and (found or commands.mentions_a_check(self.script.text)):
            try:
                branches = self.branches() if usual.status or _BRANCHES.search(self.script.text) else [frozenset()]
                branches.sort(key=lambda inverted: self.run(inverted).status)
                reached_by = {
                    check: inverted for inverted in reversed(branches) for check in self._checks_in(self.run(inverted))
                }
                found = self._with_failures_tested(reached_by)
                if self.run(branches[0]).status and not (found and all(check.cannot_fail for check in found)):
                    error = "it fails even when every check passes"
            except Unreadable as cause:
                error = str(cause)
            cases = (event for run in self._runs.values() for event in run.events if event.kind == "case")
            error = next((f"only the runner can decide `{event.words[0].strip()}`" for event in cases), error)
        return self._guessed_from_text(found, error) if error else found

    def branches(self) -> list[InvertedEvents]:
        """What to invert to take each branch: nothing for the usual one, then one more for each condition reached."""
        branches: list[InvertedEvents] = [frozenset()]
        seen: set[str] = set()
        for inverted in branches:
            new = [key for key in self._conditions(inverted) if key not in seen]
            seen.update(new)
            branches += (inverted | {key} for key in new)
        return branches

    def checks_of(self, event: Event) -> list[Check]:
        key = (event.kind, event.words, event.folder, event.variables)
        if key not in self._checks:
            self._checks[key] = self._resolve(event) if event.kind in ("run", "write") else []
        return self._checks[key]

    def _checks_in(self, run: DryRun) -> list[Check]:
        return [check for event in run.events for check in self.checks_of(event)]

    def _conditions(self, inverted: InvertedEvents) -> dict[str, Event]:
        """Everything in this run, other than a check, whose answer could differ on the real runner."""
        events = (event for event in self.run(inverted).events if event.kind in ("run", "condition"))
        places: dict[object, dict[str, Event]] = defaultdict(dict)
        for event in (event for event in events if not self.checks_of(event)):
            places[event.key if self.script.program == "make" else (event.line, event.words[0])][event.key] = event
        return {key: event for found in places.values() for key, event in list(found.items())[:3]}  # of a loop

    def _with_failures_tested(self, reached_by: dict[Check, InvertedEvents]) -> list[Check]:
        """Make each check fail in turn. Of many that a loop makes from one line, try only the first and the last."""
        places: dict[object, list[Check]] = defaultdict(list)
        for check, inverted in reached_by.items():
            places[check.tool, check.path, check.line, check.cannot_fail, inverted].append(check)
        found = []
        for checks in places.values():
            middle = checks[1:-1] if len(checks) > 4 else []
            tried = [
                self._with_failure_tested(check, reached_by[check])
                for check in ([checks[0], checks[-1]] if middle else checks)
            ]
            added = tried[0].restrictions - checks[0].restrictions
            found += [
                *tried,
                *(
                    replace(check, cannot_fail=tried[0].cannot_fail, restrictions=check.restrictions | added)
                    for check in middle
                ),
            ]
        return found

    def _with_failure_tested(self, check: Check, inverted: InvertedEvents) -> Check:
        """The check, with whether it can fail the script, and the conditions under which it cannot."""
        usual = {event.key: event for event in self.run(inverted).events}
        failing = inverted | {key for key, event in usual.items() if check in self.checks_of(event)}
        retries = (event for event in self.run(failing).events if event.key not in usual)
        failing |= {
            event.key for event in retries if any(_is_retry_of(other, check) for other in self.checks_of(event))
        }
        if check.cannot_fail or not self.run(failing).status:
            return replace(check, cannot_fail=check.cannot_fail or _IGNORED)
        if self._is_followed_by_success(check):
            return replace(check, cannot_fail="the next command only reports success")
        restrictions = set(self._forgiven_failures(check, failing))
        if _BRANCHES.search(self.script.text):
            for start in (inverted, failing):
                for key, event in self._conditions(start).items():
                    other = self.run(start ^ {key})
                    if not other.status and (start == failing or check not in self._checks_in(other)):
                        restrictions.add(f"{'unless' if event.status else 'only if'} `{' '.join(event.words)}`")
        return replace(check, restrictions=check.restrictions | restrictions)

    def _forgiven_failures(self, check: Check, failing: InvertedEvents) -> Iterator[str]:
        """A script that reads the exit status can fail for a failed test, and still forgive a time-out or a crash."""
        text = self.script.text
        if not _READS_STATUS.search(text):
            return
        kinds = {
            "a time-out": _KILLED if "timeout" in text else (),
            "an error": _ERRORS if check.tool == "pytest" else (),
        }
        for kind, statuses in kinds.items():
            runs = ((status, self.job.runner.run(self.script, failing, status)) for status in statuses)
            if forgiven := next((status for status, run in runs if not run.status), None):
                yield f"{kind} (exit status {forgiven}) counts as success"

    def _is_followed_by_success(self, check: Check) -> bool:
        """`pytest; exit 0` has one purpose, even where the runner's `bash -e` happens to defeat it."""
        ending = rf"(?m)^{re.escape(check.command)}[;\n]\s*(exit 0|true|:)\s*\Z"
        return self.script.path.endswith((".yml", ".yaml")) and bool(re.search(ending, self.script.text))

    def _guessed_from_text(self, seen: list[Check], error: str) -> list[Check]:
        """What the script seems to run, by its words alone. These checks count only while the script stays as it is."""
        script, found = self.script, list(seen)
        listed = list(simple_commands(script.text))
        for words in listed:
            if words := commands.from_first_check(words, script.program == "make"):
                with contextlib.suppress(Unreadable):
                    found += self.checks_of(Event("run", tuple(words), script.folder, script.variables, line=0))
        script_digest = digest([listed, script.flags, script.arguments])
        return [
            replace(check, unreadable=check.unreadable or error, script_digest=check.script_digest + script_digest)
            for check in found
        ]

    def _resolve(self, event: Event) -> list[Check]:
        job, script, words = self.job, self.script, list(event.words)
        if commands.alters_code(words if event.kind == "run" else [""], files_written(event), event.folder, job.files):
            job.code_edits |= {("", f"after `{' '.join(words)}`")}
        if event.kind != "run":
            return []
        path, line = script.path, script.line + event.line - 1
        if event.path and join(event.folder, event.path) in job.files:
            path, line = join(event.folder, event.path), event.line
        elif script.program == "make" or not event.line:  # neither tells the line, so take the likeliest
            lines = script.text.lower().split("\n")[:2000]
            lines = [each.strip() if script.program == "bash" or each[:1] == "\t" else "" for each in lines]
            nearest = difflib.get_close_matches(" ".join(words), lines, 1, 0)
            line = script.line + lines.index(nearest[0])
        found = commands.resolve(words, Script("", path, line, event.folder, event.variables), job.files)
        if not isinstance(found, Check):
            inner = (replace(each, variables=(*event.variables, *each.variables)) for each in found)
            return [check for each in inner for check in job.checks(each, self.depth + 1)]
        earlier = {why for tool, why in job.code_edits if tool in ("", found.tool)}
        check = replace(
            found, restrictions=found.restrictions | earlier, command=shlex.join(words), path=path, line=line
        )
        if tools.rewrites_files(check):
            job.code_edits |= {(check.tool, f"after `{check.command}`")}
        if own := check.own_script:
            exit_statuses = JobScripts(job.files, job.runner).exit_statuses(own)
            if exit_statuses == {0}:
                return [replace(check, cannot_fail="the script always exits with 0", path=own.path, line=1)]
            if not exit_statuses:
                return [replace(check, unreadable=f"{own.path} cannot be run here", script_digest=digest(own.text))]
        return [check]


def _is_retry_of(other: Check, check: Check) -> bool:
    """What fails once also fails when the script tries it again."""
    again = replace(other, restrictions=other.restrictions - {"--lf", "--last-failed"}, requirements=check.requirements)
    return not other.cannot_fail and check in (other, again)
