"""Run a script with the real bash or make, in the sandbox, with every other program replaced by a recorder."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows.files import ROOT, join
from gatekeeper.repo.workflows.script import Script
from gatekeeper.system import process, sandbox
from gatekeeper.system.network.guard import Guard
from gatekeeper.testing.executor import Executor
from gatekeeper.trial.access import Access
from gatekeeper.trial.interpreter import RUNTIME
from gatekeeper.trial.trial import Trial

# A script with no real programs ends almost at once. These limits are only for one that runs away.
_SECONDS_FOR_ONE_RUN = 10
_SECONDS_FOR_ALL_RUNS = 120  # of one side of the change
_MOST_MEMORY_KIB = 100_000
_MOST_FILE_BLOCKS = 50_000
_MOST_ERROR_CHARACTERS = 10_000

_UNKNOWN = "¤"  # in a running script, marks a value that only the real runner knows; see runtime/recorder.bash
_KEY_SEPARATOR = "\x1e"  # between the keys of the inverted events, as the recorder expects
_HARMLESS = ("mkdir", "dirname", "basename", "realpath", "readlink")  # scripts need these to find their way
_SET_BY_BASH = re.compile(r"BASH\w*|(OLD)?PWD|IFS|RANDOM|SECONDS|LINENO|PIPESTATUS|FUNCNAME|OPT\w+|REPLY|E?UID|_")
_SET_BY_DRY_RUN = re.compile(
    r"PATH|HOME|TMPDIR|(OLD)?PWD|SHELL(OPTS)?|SHLVL|_|BASH\w*|GITHUB_(ENV|OUTPUT|PATH|STEP_SUMMARY)"
)
_USES_WHAT_IT_DOES_NOT_NAME = re.compile(
    r"""
      \b(source|eval)\b
    | \$\{!                 # a variable whose name is in another
    | (^|[;&|(]) \s* \.\s   # `. FILE`
    """,
    re.MULTILINE | re.VERBOSE,
)
_ERROR_LINE = re.compile(r".*(Permission denied|not permitted|command not found|syntax error|No such file or dir).*")
_REDIRECTION_TARGET = re.compile(r">\|?\s*['\"]?([^\s&;|<>'\"]+)")
_DOUBLE_BRACKET_TEST = re.compile(r"\[\[ .{0,500}? \]\]")  # bounded, so that an unclosed `[[` is not slow to search
_LOG_FIELD = re.compile(r"(\d+) (\w)([^\0]*)\0")  # a process id, a letter that says what follows, and a value
_FIELD_NAMES = {
    "k": "kind",
    "s": "status",
    "i": "key",
    "d": "folder",
    "f": "path",
    "l": "line",
    "w": "word",
    "v": "variable",
}

InvertedEvents = frozenset[str]  # the keys of the calls and conditions that give the opposite of their usual answer


@dataclass(frozen=True)
class Event:
    """One thing that a script did in a dry run."""

    kind: str  # "run", "condition", "write", "case" (on an unknown value) or "endless"
    words: tuple[str, ...]
    folder: str
    variables: tuple[tuple[str, str], ...] = ()
    status: int = 0
    key: str = ""  # names the event, to invert its answer
    path: str = ""  # of a sourced file
    line: int = 1


@dataclass(frozen=True)
class DryRun:
    status: int  # 0, or 1 for any failure
    events: tuple[Event, ...] = ()
    exported: tuple[tuple[str, str], ...] = ()  # through $GITHUB_ENV
    error: str = ""  # why the run does not show what the real one would do


@dataclass(eq=False)
class DryRunner:
    executor: Executor
    tree: Tree
    cleanup: ExitStack
    differing: frozenset[str] = frozenset()  # names of the files and folders in which the base and the head differ
    known: dict[object, DryRun] = field(default_factory=dict)  # shared by the base and the head
    seconds_left: float = _SECONDS_FOR_ALL_RUNS

    def run(self, script: Script, inverted: InvertedEvents, failure_status: int = 1) -> DryRun:
        """Run the script with every program succeeding, except that the `inverted` events give the opposite answer.

        An inverted program exits with `failure_status`.
        """
        if not sandbox.can_seal():
            return DryRun(1, error="this machine has no sandbox to run it in")
        if missing := [name for name in ("bash", script.program) if name not in self._programs]:
            return DryRun(1, error=f"{missing[0]} is not installed")
        may_use_anything = script.program == "make" or bool(_USES_WHAT_IT_DOES_NOT_NAME.search(script.text))
        # Variables that the script does not use only pass through it, so the jobs of a matrix can share a run.
        unused = {name: value for name, value in script.variables if not (may_use_anything or name in script.text)}
        script = replace(script, variables=tuple(pair for pair in script.variables if pair[0] not in unused))
        depends_on_tree = may_use_anything or self._names_a_differing_file(script)
        key = (replace(script, line=1), inverted, failure_status, self.tree if depends_on_tree else None)
        if key not in self.known:
            if self.seconds_left < 0:
                return DryRun(1, error="the scripts take too long to try")
            self.known[key] = self._run(script, inverted, failure_status)
        found = self.known[key]
        events = (replace(event, variables=(*unused.items(), *event.variables)) for event in found.events)
        return replace(found, events=tuple(events))

    def _names_a_differing_file(self, script: Script) -> bool:
        """Whether the script names a file in which the base and the head differ. A glob may name any file."""
        words = {*re.findall(r"[\w.-]+|\*", script.text), *script.folder.split("/")}
        return "*" in words or not words.isdisjoint(self.differing)

    @cached_property
    def _trial(self) -> Trial:
        """The trial whose copy of the tree the scripts run in.

        They get a stricter sandbox than its own: see `_sandbox`.
        """
        return self.cleanup.enter_context(self.executor.session(self.tree, Access.OFFLINE, "ci")).trial

    @cached_property
    def _programs(self) -> dict[str, str]:
        found = ((name, shutil.which(name)) for name in ("bash", "make", "setpriv", *_HARMLESS))
        return {name: path for name, path in found if path}

    def _run(self, script: Script, inverted: InvertedEvents, failure_status: int) -> DryRun:
        trial = self._trial
        log, exports = (trial.write(trial.spare / name, b"") for name in ("calls", "exports"))
        variables = self._environment(script, exports) | self._recorder_settings(log, inverted, failure_status)
        command = [self._programs["bash"], str(self._write_start_file(script, variables))]
        limits = replace(trial.limits, sandbox=self._sandbox())
        done = process.run(command, Path(self._root), {}, timeout=_SECONDS_FOR_ONE_RUN, limits=limits)
        self.seconds_left -= done.seconds

        events = _events(self._decode(trial.read(log)))
        if any(files_written(event) for event in events) or "mkdir" in script.text:
            trial.copy.sync(trial.sources)  # undo what the script wrote
        if not Path(self._root, script.folder).is_dir():  # an earlier step would have made it
            events = [replace(event, folder=join(script.folder, event.folder)) for event in events]
        if done.timed_out or any(event.kind == "endless" for event in events):
            error = "it does not end"
        else:
            error = _shell_error(self._decode(done.stderr))
        exported = re.findall(r"(?m)^(\w+)=(.*)", _unmark_unknown_values(self._decode(trial.read(exports))))
        return DryRun(0 if done.code == 0 else 1, tuple(events), tuple(exported), error)

    @property
    def _root(self) -> str:
        return str(self._trial.copy.folder)

    @property
    def _tmp(self) -> str:
        return self._trial.variables["TMPDIR"]

    def _decode(self, output: bytes) -> str:
        """Decode the output, without the names of our temporary folders, which differ between base and head."""
        return output.decode(errors="replace").replace(self._root, ROOT).replace(f"{self._tmp}/", "/tmp/")

    def _environment(self, script: Script, exports: Path) -> dict[str, str]:
        variables = {
            name: _mark_unknown_values(value)
            for name, value in _variables(script).items()
            if not _SET_BY_DRY_RUN.fullmatch(name)
        }
        variables |= dict.fromkeys(("GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"), os.devnull)
        return variables | {"HOME": self._tmp, "TMPDIR": self._tmp, "GITHUB_ENV": str(exports), "PATH": "/no-programs"}

    def _recorder_settings(self, log: Path, inverted: InvertedEvents, failure_status: int) -> dict[str, str]:
        recorder = self._trial.write(self._trial.spare / "recorder", (RUNTIME / "recorder.bash").read_bytes())
        return {
            "BASH_ENV": str(recorder),
            "GATEKEEPER_CALLS": str(log),
            "GATEKEEPER_ROOT": self._root,
            "GATEKEEPER_FLIP": _KEY_SEPARATOR.join(["", *inverted, ""]),
            "GATEKEEPER_FAILURE": str(failure_status),
            "GATEKEEPER_REAL": " ".join(self._programs[name] for name in _HARMLESS if name in self._programs),
        }

    def _write_start_file(self, script: Script, variables: dict[str, str]) -> Path:
        """Write a script that sets the step's variables and runs it. They then take effect only in the sandbox."""
        folder = shlex.quote(f"{self._root}/{script.folder}")
        lines = [
            f"ulimit -v {_MOST_MEMORY_KIB}; ulimit -f {_MOST_FILE_BLOCKS}; cd {folder} 2>/dev/null",
            shlex.join(["export", *map("=".join, variables.items())]),
            # Commands in the background inherit descriptor 19, so the assignment waits for them too.
            f"output=$({shlex.join(self._command(script))} 19>&1 >/dev/null)",
        ]
        text = "\n".join(lines).replace(ROOT, self._root)
        return self._trial.write(self._trial.spare / "start", text.encode(errors="replace"))

    def _command(self, script: Script) -> list[str]:
        bash, arguments = self._programs["bash"], list(map(_mark_unknown_values, script.arguments))
        if script.program == "make":
            keeps_its_shell = script.flags == "-"  # the Makefile's SHELL is no Bourne shell
            shell = [] if keeps_its_shell else [f"SHELL={bash} {script.flags}"]
            return [self._programs["make"], *arguments, *shell]
        text = _with_conditions_recorded(script.text).replace("/tmp/", f"{self._tmp}/")
        return [bash, *script.flags.split(), "-c", text, f"{self._root}/{script.path}", *arguments]

    def _sandbox(self) -> sandbox.Sandbox:
        """Return a sandbox that lets only `_programs` start, and the dynamic loaders that they need."""
        trial = self._trial
        loaders = [path for pattern in ("lib*/ld-*", "lib/*/ld-*") for path in Path("/").glob(pattern)]
        programs = (*map(Path, self._programs.values()), *loaders)
        return sandbox.Sandbox((trial.copy.folder, trial.spare, *trial.private), Guard(), programs=programs)


def files_written(event: Event) -> list[str]:
    """The files that a command's output is sent to."""
    targets = _REDIRECTION_TARGET.findall(event.words[0]) if event.kind == "write" else []
    return [target for target in targets if not re.match(r"/dev/|\$\{?GITHUB_", target)]


def _shell_error(stderr: str) -> str:
    """The first sign that the script could not run as it would in CI, without bash's "FILE: line N: "."""
    found = _ERROR_LINE.search(stderr[:_MOST_ERROR_CHARACTERS])
    return re.sub(r"^.*?line \d+: ", "", found[0]) if found else ""


def _variables(script: Script) -> dict[str, str]:
    """The script's environment. A variable that it uses and that nothing sets has an unknown value."""
    text = script.text if script.program == "bash" else ""
    used = set(re.findall(r"\$\{?([A-Za-z_]\w*)", text))
    assigned = re.findall(r"\b(\w+)\+?=", text)
    with_default = re.findall(r"\$\{(\w+):?[-=+]", text)
    own = {*assigned, *with_default}
    unknown = (name for name in used if name not in own or name.startswith(("GITHUB_", "RUNNER_")))
    variables = {name: f"${name}" for name in unknown if not _SET_BY_BASH.fullmatch(name)} | dict(script.variables)
    return {name: value for name, value in variables.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}


def _with_conditions_recorded(text: str) -> str:
    """Make `[[ ]]` report to the recorder, which cannot replace a keyword."""

    def reporting(test: re.Match[str]) -> str:
        words = " ".join(map(_as_harmless_word, re.findall(r"\$\{?\w+|\$\(|[\w./!=*-]+", test[0])))
        return f"{{ {test[0]} && __gk_name=0 || __gk_name=1; __gk_condition $__gk_name {words}; }}"

    text = re.sub(r"BASH_SOURCE(\[0\])?", "0", text)  # under `bash -c`, only $0 holds the script's path
    return _DOUBLE_BRACKET_TEST.sub(reporting, text)


def _as_harmless_word(word: str) -> str:
    """Rewrite a word of a condition so that logging it runs no command again, expands no glob and passes `set -u`."""
    if word == "$(":
        return _UNKNOWN
    if word.startswith("$"):
        return "${" + word.lstrip("${") + "-}"
    return word.replace("*", "\\*")


def _mark_unknown_values(text: str) -> str:
    """Replace each `$` of a value that only CI knows with a marker, so that the running script does not expand it."""
    return text.replace("$(", _UNKNOWN * 2).replace("$", _UNKNOWN)


def _unmark_unknown_values(text: str) -> str:
    return text.replace(_UNKNOWN * 2, "$(").replace(_UNKNOWN, "$")


def _events(log: str) -> list[Event]:
    """Parse the recorder's log. The commands of a pipe write to it at once, so fields are grouped by process id."""
    records: list[dict[str, list[str]]] = []
    latest: dict[str, dict[str, list[str]]] = {}
    for pid, letter, value in _LOG_FIELD.findall(log):
        name = _FIELD_NAMES.get(letter, letter)
        if name == "kind":
            latest[pid] = {}
            records.append(latest[pid])
        if pid in latest:
            # A key goes back to the recorder, so it stays as the recorder wrote it.
            latest[pid].setdefault(name, []).append(value if name == "key" else _unmark_unknown_values(value))
    return [_event(record) for record in records]


def _event(record: dict[str, list[str]]) -> Event:
    def first(name: str) -> str:
        return record.get(name, [""])[0]

    assignments = (text.partition("=") for text in record.get("variable", ()))
    variables = ((name, value) for name, _, value in assignments if not _SET_BY_DRY_RUN.fullmatch(name))
    return Event(
        kind=first("kind"),
        words=tuple(record.get("word", [""])),
        folder=join("", first("folder")),
        variables=tuple(sorted(variables)),
        status=0 if first("status") == "0" else 1,
        key=first("key"),
        path=first("path"),
        line=int(first("line")) if first("line").isdecimal() else 1,
    )
