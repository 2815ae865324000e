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
from gatekeeper.trial.interpreter import RUNTIME
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.workspace import Workspace

_SECONDS = 10
_HARMLESS = ("mkdir", "dirname", "basename", "realpath", "readlink")  # scripts need these to find their way
_BASH_SETS = re.compile(r"BASH\w*|(OLD)?PWD|IFS|RANDOM|SECONDS|LINENO|PIPESTATUS|FUNCNAME|OPT\w+|REPLY|E?UID|_")
_RECORDER_SETS = re.compile(
    r"PATH|HOME|TMPDIR|(OLD)?PWD|SHELL(OPTS)?|SHLVL|_|BASH\w*|GITHUB_(ENV|OUTPUT|PATH|STEP_SUMMARY)"
)
_READS_MORE = re.compile(r"(?m)\b(source|eval)\b|\$\{!|(^|[;&|(])\s*\.\s")
_ERROR = re.compile(r".*(Permission denied|not permitted|command not found|syntax error|No such file or dir).*")


@dataclass(frozen=True)
class Event:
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
    status: int
    events: tuple[Event, ...] = ()
    exported: tuple[tuple[str, str], ...] = ()  # through $GITHUB_ENV
    error: str = ""  # why the run does not show what the real one would do


@dataclass(eq=False)
class DryRunner:
    workspace: Workspace
    tree: Tree
    cleanup: ExitStack
    differing: frozenset[str] = frozenset()  # names of the files and folders in which the base and the head differ
    known: dict[object, DryRun] = field(default_factory=dict)  # shared by the base and the head
    seconds_left: float = 120

    def run(self, script: Script, inverted: frozenset[str], failure: int = 1) -> DryRun:
        """Every program succeeds, but the events named in `inverted` give the opposite answer: a program, `failure`."""
        if not sandbox.can_seal():
            return DryRun(1, error="this machine has no sandbox to run it in")
        if missing := [name for name in ("bash", script.program) if name not in self._programs]:
            return DryRun(1, error=f"{missing[0]} is not installed")
        words = {*re.findall(r"[\w.-]+|\*", script.text), *script.folder.split("/")}
        reads_more = script.program == "make" or bool(_READS_MORE.search(script.text))
        # Variables that the script does not use only pass through it, so the jobs of a matrix can share a run.
        unused = {name: value for name, value in script.variables if not (reads_more or name in script.text)}
        script = replace(script, variables=tuple(pair for pair in script.variables if pair[0] not in unused))
        key = (
            replace(script, line=1),
            inverted,
            failure,
            (reads_more or not words.isdisjoint(self.differing | {"*"})) and self.tree,
        )
        if key not in self.known:
            if self.seconds_left < 0:
                return DryRun(1, error="the scripts take too long to try")
            self.known[key] = self._run(script, inverted, failure)
        found = self.known[key]
        events = (replace(event, variables=(*unused.items(), *event.variables)) for event in found.events)
        return replace(found, events=tuple(events))

    @cached_property
    def _trial(self) -> Trial:
        return self.cleanup.enter_context(self.workspace.trial(self.tree, "ci"))

    @cached_property
    def _programs(self) -> dict[str, str]:
        found = ((name, shutil.which(name)) for name in ("bash", "make", "setpriv", *_HARMLESS))
        return {name: path for name, path in found if path}

    def _run(self, script: Script, inverted: frozenset[str], failure: int) -> DryRun:
        trial, bash = self._trial, self._programs["bash"]
        root, tmp = str(trial.copy.folder), trial.variables["TMPDIR"]
        log, exports = (trial.write(trial.spare / name, b"") for name in ("calls", "exports"))
        variables = {
            name: _mark_unknown_values(value)
            for name, value in _variables(script).items()
            if not _RECORDER_SETS.fullmatch(name)
        }
        variables |= dict.fromkeys(("GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"), os.devnull)
        variables |= {"HOME": tmp, "TMPDIR": tmp, "GITHUB_ENV": str(exports), "PATH": "/no-programs"}
        variables |= {
            "BASH_ENV": str(trial.write(trial.spare / "recorder", (RUNTIME / "recorder.bash").read_bytes())),
            "GATEKEEPER_CALLS": str(log),
            "GATEKEEPER_ROOT": root,
            "GATEKEEPER_FLIP": "\x1e".join(["", *inverted, ""]),
            "GATEKEEPER_FAILURE": str(failure),
            "GATEKEEPER_REAL": " ".join(self._programs[name] for name in _HARMLESS if name in self._programs),
        }
        arguments = list(map(_mark_unknown_values, script.arguments))
        if script.program == "make":
            command = [self._programs["make"], *arguments, *[f"SHELL={bash} {script.flags}"] * (script.flags != "-")]
        else:
            text = _with_conditions_recorded(script.text).replace("/tmp/", f"{tmp}/")
            command = [bash, *script.flags.split(), "-c", text, f"{root}/{script.path}", *arguments]
        # The step's variables are set inside the sandbox. The assignment waits for commands in the background.
        start = [
            f"ulimit -v 100000; ulimit -f 50000; cd {shlex.quote(f'{root}/{script.folder}')} 2>/dev/null",
            shlex.join(["export", *map("=".join, variables.items())]),
            f"output=$({shlex.join(command)} 19>&1 >/dev/null)",
        ]
        file = trial.write(trial.spare / "start", "\n".join(start).replace(ROOT, root).encode(errors="replace"))
        loaders = [path for pattern in ("lib*/ld-*", "lib/*/ld-*") for path in Path("/").glob(pattern)]
        allowed = (*map(Path, self._programs.values()), *loaders)
        box = sandbox.Sandbox((trial.copy.folder, trial.spare, *trial.private), Guard(), programs=allowed)
        done = process.run([bash, file], Path(root), {}, timeout=_SECONDS, limits=replace(trial.limits, sandbox=box))

        self.seconds_left -= done.seconds

        def read(data: bytes) -> str:
            return data.decode(errors="replace").replace(root, ROOT).replace(f"{tmp}/", "/tmp/")

        events = _events(read(trial.read(log)))
        if any(files_written(event) for event in events) or "mkdir" in script.text:
            trial.copy.sync(trial.sources)
        if not Path(root, script.folder).is_dir():  # an earlier step would have made it
            events = [replace(event, folder=join(script.folder, event.folder)) for event in events]
        printed = _ERROR.search(read(done.stderr)[:10_000])
        error = re.sub(r"^.*?line \d+: ", "", printed[0]) if printed else ""
        if done.timed_out or any(event.kind == "endless" for event in events):
            error = "it does not end"
        exported = re.findall(r"(?m)^(\w+)=(.*)", _unmark_unknown_values(read(trial.read(exports))))
        return DryRun(int(done.code != 0), tuple(events), tuple(exported), error)


def files_written(event: Event) -> list[str]:
    """The files that a command's output is sent to."""
    targets = re.findall(r">\|?\s*['\"]?([^\s&;|<>'\"]+)", event.words[0]) if event.kind == "write" else []
    return [target for target in targets if not re.match(r"/dev/|\$\{?GITHUB_", target)]


def _variables(script: Script) -> dict[str, str]:
    """The script's environment. A variable that it uses and that nothing sets has an unknown value."""
    text = script.text if script.program == "bash" else ""
    used = set(re.findall(r"\$\{?([A-Za-z_]\w*)", text))
    own = {*re.findall(r"\b(\w+)\+?=", text), *re.findall(r"\$\{(\w+):?[-=+]", text)}
    unknown = (name for name in used if name not in own or re.match("GITHUB_|RUNNER_", name))
    variables = {name: f"${name}" for name in unknown if not _BASH_SETS.fullmatch(name)} | dict(script.variables)
    return {name: value for name, value in variables.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}


def _with_conditions_recorded(text: str) -> str:
    """Make `[[ ]]` report to the recorder, which cannot replace a keyword."""

    def reporting(found: re.Match[str]) -> str:
        words = re.findall(r"\$\{?\w+|\$\(|[\w./!=*-]+", found[0])
        shown = (
            "¤" if word == "$(" else f"${{{word.lstrip('${')}-}}" if word[0] == "$" else word.replace("*", "\\*")
            for word in words
        )
        return f"{{ {found[0]} && __gk_name=0 || __gk_name=1; __gk_condition $__gk_name {' '.join(shown)}; }}"

    return re.sub(r"\[\[ .{0,500}? \]\]", reporting, re.sub(r"BASH_SOURCE(\[0\])?", "0", text))


def _mark_unknown_values(text: str) -> str:
    """In a running script an unknown value is marked with ¤. Everywhere else it keeps its `$`."""
    return text.replace("$(", "¤¤").replace("$", "¤")


def _unmark_unknown_values(text: str) -> str:
    return text.replace("¤¤", "$(").replace("¤", "$")


def _events(log: str) -> list[Event]:
    """Each field of the log is a process id, a space, a letter that says what follows, and a value."""
    records: list[dict[str, list[str]]] = []
    latest: dict[str, dict[str, list[str]]] = {}
    for pid, letter, value in re.findall(r"(\d+) (\w)([^\0]*)\0", log):
        if letter == "k":
            latest[pid] = {}
            records.append(latest[pid])
        latest.get(pid, {}).setdefault(letter, []).append(value if letter == "i" else _unmark_unknown_values(value))
    events = []
    for record in records:
        kind, status, key, folder, path, line = (record.get(letter, [""])[0] for letter in "ksidfl")
        pairs = (pair.partition("=")[::2] for pair in record.get("v", ()))
        variables = tuple(sorted(pair for pair in pairs if not _RECORDER_SETS.fullmatch(pair[0])))
        words, number = tuple(record.get("w", [""])), int(line) if line.isdecimal() else 1
        events.append(Event(kind, words, join("", folder), variables, int(status != "0"), key, path, number))
    return events
